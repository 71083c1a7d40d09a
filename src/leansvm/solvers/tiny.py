"""A short cut for tiny problems, which would spend their time on the outer loop's set-up."""

import numpy as np

from leansvm.kernels.columns import DOUBLE
from leansvm.kernels.gram import Gram
from leansvm.kernels.jit import compiled
from leansvm.kernels.threads import Team
from leansvm.solvers.block import AIM
from leansvm.solvers.problem import Problem, Solution, Status, snap, solution, survey_groups
from leansvm.solvers.smo import smo

#: Up to this many rows, float64 and a solution to full precision cost next to nothing.
TINY = 200
FULL_PRECISION = 1e-11
STEPS_A_ROW = 20


def solve_small(
    gram: Gram,
    problem: Problem,
    goal: float,
    tol: float,
    team: Team,
    steps_a_row: int = STEPS_A_ROW,
) -> Solution | None:
    """The solution, if one short run of SMO reaches the `goal`, and `tol` despite rounding."""
    rows, targets, lower, upper, start, split = problem
    count, b, r = len(rows), start.copy(), np.empty(len(rows))
    K = gram.block(rows, DOUBLE, team)
    steps = settle(
        K, targets, lower, upper, b, r, split, gram.sizes[rows], goal, steps_a_row * count
    )
    state = survey_groups(lower, upper, b, r, split, goal)
    error = gram.error_bounds(rows, rows, b).max()
    if not (state.gap <= goal and state.gap + 2 * error <= tol):
        return None
    return solution(
        problem, b, r, state, steps, gram.effort(count, count), Status.OPTIMAL, 2 * error
    )


@compiled
def settle(
    K: np.ndarray,
    targets: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    sizes: np.ndarray,
    goal: float,
    max_steps: int,
) -> int:
    """Improve `b` by SMO, fill `r` with its residuals computed afresh, and return the steps."""
    _residuals(K, targets, b, r)
    steps = smo(K, lower, upper, b, r, split, (0.0, 0.0), AIM * goal, max_steps)
    snap(b, lower, upper, sizes, 0.0)
    _residuals(K, targets, b, r)
    return steps


@compiled
def _residuals(K: np.ndarray, targets: np.ndarray, b: np.ndarray, r: np.ndarray) -> None:
    for j in range(len(b)):
        r[j] = 0
    for i in range(len(b)):
        for j in range(len(b) if b[i] else 0):
            r[j] += b[i] * K[i, j]
    for j in range(len(b)):
        r[j] = targets[j] - r[j]
