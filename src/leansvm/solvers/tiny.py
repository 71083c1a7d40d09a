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
_STEPS_A_ROW = 20


def solve_tiny(gram: Gram, problem: Problem, tol: float, team: Team) -> Solution | None:
    """The solution to full precision, if one short run of SMO reaches it."""
    rows, targets, lower, upper, start, split = problem
    count, goal, b = len(rows), min(tol, FULL_PRECISION), start.copy()
    K = gram.block(rows, DOUBLE, team)

    def residuals() -> np.ndarray:
        return targets - np.einsum("i,ij", b, K[:, :count])  # BLAS would wake its threads.

    steps = smo(
        K, lower, upper, b, residuals(), split, (0.0, 0.0), AIM * goal, _STEPS_A_ROW * count
    )
    snap(b, lower, upper, gram.sizes[rows], 0.0)
    state = survey_groups(lower, upper, b, r := residuals(), split, goal)
    error = gram.error_bounds(rows, rows, b).max()
    if not (state.gap <= goal and state.gap + 2 * error <= tol):
        return None
    return solution(
        problem, b, r, state, steps, gram.effort(count, count), Status.OPTIMAL, 2 * error
    )
