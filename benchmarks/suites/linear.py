"""Linear SVC against LIBLINEAR, each timed to the same distance from its own optimum.

The two problems differ, as LIBLINEAR penalises the intercept, and so do the meanings of `tol`.
"""

import math
from dataclasses import replace
from typing import Any

from benchmarks.contestants import CONTESTANTS, Parameters
from benchmarks.runner import Findings, Result, in_child, measure
from benchmarks.scorer import liblinear_objective, score
from benchmarks.suites.comparison import Comparison, detail, detail_rows, speed_rows, versus
from benchmarks.tables import Row, geometric_means, table
from benchmarks.workloads import WORKLOADS, Data

TARGET_EXCESS = 1e-4
LADDER = [step / 10**power for power in range(6) for step in (1, 0.5, 0.2)]
TIGHT_TOL = 1e-6
# Where LIBLINEAR cannot reach the target, both contestants run with their defaults.
CAPPED_PEER = "liblinear-1000"


def run(data: Data, parameters: Parameters, peers: list[str]) -> Comparison:
    ours = measure("leansvm", data, parameters)
    details = [_detail(replace(ours, note="default tol"), data)]
    if "liblinear" in peers:
        ours, our_row = _measure_at_target("leansvm", data, parameters)
        peer, peer_row = _measure_at_target("liblinear", data, parameters)
        results = [peer]
        details += [our_row, peer_row]
    else:
        results = [measure(name, data, parameters) for name in peers]
        details += [_detail(result, data) for result in results]
    return Comparison(versus(ours, results, "fit") | versus(ours, results, "predict"), details)


def tables(outcomes: dict[str, Comparison]) -> list[str]:
    rows = speed_rows(outcomes)
    matched = [row for row in rows if CAPPED_PEER not in WORKLOADS[row["Workload"]].peers]
    return [
        table(
            "Linear SVC: speed",
            "Against liblinear, each runs at the loosest `tol` that brings its primal objective "
            f"within {TARGET_EXCESS:g} of its own optimum. Against {CAPPED_PEER} (at most 1,000 "
            "passes) or alone, leansvm runs at its default `tol`.",
            rows + geometric_means(f"Geometric mean of {len(matched)} at the target", matched),
        ),
        table(
            "Linear SVC: every contestant",
            "Primal objectives; LIBLINEAR's penalises the intercept. The excess is relative to a "
            f"run at `tol={TIGHT_TOL:g}`: to its dual bound for leansvm, and to its primal "
            "objective for LIBLINEAR, which does not show its dual.",
            detail_rows(outcomes),
        ),
    ]


def _measure_at_target(name: str, data: Data, parameters: Parameters) -> tuple[Result, Row]:
    found = in_child(_loosest_tol, name, data, parameters)
    result = measure(name, data, parameters | {"tol": found["tol"]})
    return result, _detail(result, data, found["tol"], found["optimum"])


def _loosest_tol(name: str, data: Data, parameters: Parameters) -> Findings:
    def solve(tol: float) -> Any:
        contestant = CONTESTANTS[name](parameters | {"tol": tol})
        contestant.fit(contestant.convert(data.X, data.y))
        return contestant.solution()

    tight = solve(TIGHT_TOL)
    optimum = score(tight, data.X, data.y).dual if name == "leansvm" else _primal(name, tight, data)
    target = optimum * (1 + TARGET_EXCESS)
    tol = next((tol for tol in LADDER if _primal(name, solve(tol), data) <= target), TIGHT_TOL)
    yield {"tol": tol, "optimum": optimum}


def _primal(name: str, solution: Any, data: Data) -> float:
    if name == "leansvm":
        return score(solution, data.X, data.y).primal
    return liblinear_objective(solution, data.X, data.y)


def _detail(result: Result, data: Data, tol: float = math.nan, optimum: float = math.nan) -> Row:
    if result.solution is None:
        return detail(result, {})
    primal = _primal(result.name, result.solution, data)
    marks = {"tol": tol, "Objective": primal, "Excess": primal / optimum - 1}
    if result.name == "leansvm":
        marks["Gap"] = score(result.solution, data.X, data.y).gap
    return detail(result, marks)
