"""L1SVC against general solvers of the same linear programme."""

import numpy as np

from benchmarks.contestants import Parameters
from benchmarks.runner import Result, measure, race
from benchmarks.scorer import dense, l1_objective
from benchmarks.suites.comparison import Comparison, detail, detail_rows, speed_rows, versus
from benchmarks.tables import Row, table
from benchmarks.workloads import Data

TIME_LIMIT = 120.0


def run(data: Data, parameters: Parameters, peers: list[str]) -> Comparison:
    ours = measure("leansvm", data, parameters)
    results = race([name for name in peers if name != "cvxpy"], data, parameters, TIME_LIMIT)
    speeds = versus(ours, results, "fit")
    if "cvxpy" in peers:  # outside the race, as its own time is wanted
        cvxpy = measure("cvxpy", data, parameters, TIME_LIMIT)
        speeds |= {"cvxpy fit": cvxpy.fit, "cvxpy ratio": cvxpy.fit / ours.fit}
        results.append(cvxpy)
    return Comparison(speeds, [detail(result, _marks(result, data)) for result in [ours, *results]])


def tables(outcomes: dict[str, Comparison]) -> list[str]:
    return [
        table(
            "L1SVC: speed",
            "HiGHS solves the whole dual, with the best of the settings in the next table. "
            "cvxpy solves the primal with its default solver.",
            speed_rows(outcomes),
        ),
        table(
            "L1SVC: every contestant",
            "The objective is recomputed in float64. highs-simplex and highs-ipm run without "
            f"presolve. A peer is stopped after {TIME_LIMIT:g} s, and a setting of HiGHS once it "
            "is clearly slower than another. A set without test rows is tested on its "
            "training rows.",
            detail_rows(outcomes),
        ),
    ]


def _marks(result: Result, data: Data) -> Row:
    if result.solution is None:
        return {}
    return {
        "Objective": l1_objective(result.solution, data.X, data.y),
        "Nonzero features": np.count_nonzero(dense(result.solution.coef_)),
    }
