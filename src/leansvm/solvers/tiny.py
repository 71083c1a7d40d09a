"""A short cut for tiny problems, which would spend most of their time on the outer loop's set-up.

A model of a hundred classes has thousands of them.
"""

import numpy as np

from leansvm.kernels.gram import DOUBLE, Gram
from leansvm.kernels.threads import Team
from leansvm.solvers.block import AIM
from leansvm.solvers.problem import Problem, Solution, Status, snap, solution, survey_groups
from leansvm.solvers.smo import smo

#: Up to this many rows, float64 and a solution to full precision cost next to nothing.
TINY = 200
FULL_PRECISION = 1e-11


def solve_small(
    gram: Gram, problem: Problem, goal: float, tol: float, team: Team, steps_a_row: int = 20
) -> Solution | None:
    """The solution, if one short run of SMO reaches the `goal`, and `tol` despite rounding."""
    rows, targets, lower, upper, start, split = problem
    count, b = len(rows), start.copy()
    K = gram.block(rows, DOUBLE, team)

    def residuals() -> np.ndarray:
        return targets - np.einsum("i,ij", b, K[:, :count])  # BLAS would wake its threads.

    steps = smo(K, lower, upper, b, residuals(), split, (0.0, 0.0), AIM * goal, steps_a_row * count)
    snap(b, lower, upper, gram.sizes[rows], 0.0)
    state = survey_groups(lower, upper, b, r := residuals(), split, goal)
    error = gram.error_bounds(rows, rows, b).max()
    if not (state.gap <= goal and state.gap + 2 * error <= tol):
        return None
    return solution(
        problem, b, r, state, steps, gram.effort(count, count), Status.OPTIMAL, 2 * error
    )
