"""A head start for the linear kernel, by coordinate descent.

The problem and its symbols are in `problem`, with K = X X' and w = X'b. A step of `coordinates`
breaks the constraint on the sum. So the excess s of the sum is penalised by
intercept * s + rho * s^2 / 2, and the intercept follows the method of multipliers. The rows are
centred on their mean m, which changes nothing at s = 0 and allows longer steps.

This finds most rows' side of the margin quickly, and leaves the slow end to the outer loop.
"""

import numpy as np

from leansvm.kernels.linear import LinearGram, combination, products
from leansvm.kernels.threads import Team
from leansvm.solvers.coordinates import B, Descent
from leansvm.solvers.problem import Problem, rebalanced, survey

# Sweeps allowed for the worst violation to halve.
_PATIENCE = 30


def head_start(
    gram: LinearGram, problem: Problem, tol: float, team: Team
) -> tuple[np.ndarray, int]:
    """Return feasible coefficients near the optimum, and the count of rows visited."""
    rows, which, count = gram.rows, problem.rows, len(problem.rows)
    w, total = combination(rows, which, problem.start), float(problem.start.sum())
    r = problem.targets - products(rows, which, w) if w.any() else problem.targets
    state = survey(problem.lower, problem.upper, problem.start, r, tol)
    if state.violators < gram.block_sizes[0] / 2:  # A warm start that one block will finish.
        return problem.start, count
    sample = which[:: max(1, count // 1000)].copy()
    mean = combination(rows, sample, np.full(len(sample), 1 / len(sample)))
    along, square = products(rows, which, mean), np.sum(mean * mean)
    curvature = np.maximum(2 * rows.half_norms[which] - 2 * along + square, 0)
    rho = 0.03 * curvature.mean() + 1e-12 * square or 1.0
    limits, none = (problem.targets, problem.lower, problem.upper), np.zeros(count)
    table = np.column_stack([*limits, along, none, 1 / (curvature + rho), none, problem.start])
    descent = Descent(rows, which, table, w, np.arange(count), stiffness=square + rho)
    descent.w_mean = float(np.sum(w * mean))
    intercept = state.intercept + descent.w_mean  # For the centred rows.
    best, deadline = np.inf, _PATIENCE
    # A block takes over when it would cost no more than the sweeps so far, or when they stall.
    while descent.sweeps < min((len(descent.active) / 120) ** 2, deadline):
        team.check()
        whole = len(descent.active) == count
        descent.sweep(intercept)
        intercept += rho * descent.excess
        if descent.worst < best / 2:
            best, deadline = descent.worst, descent.sweeps + _PATIENCE
        if descent.worst <= tol / 10:
            if whole:
                break
            descent.active = np.arange(count)
    return rebalanced(table[:, B], problem.lower, problem.upper, total), descent.visits
