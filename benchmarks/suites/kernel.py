"""Kernel SVC against scikit-learn, scikit-learn-intelex and LIBSVM."""

import math
from typing import Any

from benchmarks.contestants import Parameters, ScikitLearn
from benchmarks.runner import Findings, Result, in_child, measure, one_row_time, race
from benchmarks.scorer import score
from benchmarks.suites.comparison import Comparison, detail, detail_rows, speed_rows, versus
from benchmarks.tables import Row, geometric_means, table
from benchmarks.workloads import WORKLOADS, Data

# A float32 coefficient can miss its bound by a few roundings.
PEER_SLACK = 1e-6


def run(data: Data, parameters: Parameters, peers: list[str]) -> Comparison:
    ours = measure("leansvm", data, parameters)
    results = race(peers, data, parameters)
    their_row = math.nan
    if "scikit-learn" in peers:
        their_row = in_child(_scikit_learn_row, data, parameters, ours.solution)["one_row"]
    speeds = {
        **versus(ours, results, "fit"),
        **versus(ours, results, "predict"),
        "leansvm, one row": ours.one_row,
        "scikit-learn, one row": their_row,
        "One-row ratio": their_row / ours.one_row,
    }
    details = [detail(ours, _marks(ours, data, slack=0.0))]
    details += [detail(peer, _marks(peer, data, PEER_SLACK)) for peer in results]
    return Comparison(speeds, details)


def tables(outcomes: dict[str, Comparison]) -> list[str]:
    rows = speed_rows(outcomes)
    large = [row for row in rows if WORKLOADS[row["Workload"]].in_mean]
    return [
        table(
            "Kernel SVC: speed",
            "Warm times. A ratio is the peer's time over leansvm's. Prediction is on the test "
            "rows, or the training rows of a set that has none. For one row, scikit-learn is "
            "given leansvm's support vectors.",
            rows + geometric_means(f"Geometric mean of the first {len(large)}", large),
        ),
        table(
            "Kernel SVC: every contestant",
            "The dual objective (higher is better) and the optimality gap are recomputed in "
            "float64 over all rows and class pairs. A peer is stopped once it is clearly slower "
            "than another; one stopped in its fit is not timed at prediction.",
            detail_rows(outcomes),
        ),
    ]


def _marks(result: Result, data: Data, slack: float) -> Row:
    if result.solution is None:
        return {}
    marks = score(result.solution, data.X, data.y, slack=slack)
    return {
        "Support vectors": len(result.solution.support_),
        "Passes": getattr(result.solution, "n_passes_", None),
        "Objective": marks.dual,
        "Gap": marks.gap,
    }


def _scikit_learn_row(data: Data, parameters: Parameters, solution: Any) -> Findings:
    contestant = ScikitLearn(parameters)
    contestant.adopt(solution, data.X, data.y)
    yield {"one_row": one_row_time(contestant, data)}
