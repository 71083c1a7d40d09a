"""A head start for the linear kernel, by coordinate descent (Hsieh et al., 2008).

The problem and its symbols are in `problem`, with K = X X' and w = X'b. A step moves one
coefficient, which costs one row's product with w but breaks the constraint on the sum. So the
excess s of the sum is penalised by intercept * s + rho * s^2 / 2, and the intercept follows the
method of multipliers. The rows are centred on their mean m, which changes nothing at s = 0 and
allows longer steps.

This finds most rows' side of the margin quickly, and leaves the slow end to the outer loop.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.linear import LinearGram, add_row, combination, products, row_product
from leansvm.kernels.rows import Rows
from leansvm.kernels.simd import prefetch
from leansvm.kernels.threads import Team
from leansvm.solvers.chance import chance
from leansvm.solvers.problem import Problem, rebalanced, survey

# The columns of the table of rows.
_TARGET, _LOWER, _UPPER, _ALONG, _REACH, _B = range(6)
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
    # What a step needs of its row lies together, because the rows come in random order.
    limits = problem.targets, problem.lower, problem.upper
    table = np.column_stack([*limits, along, 1 / (curvature + rho), problem.start])

    order = np.arange(count)
    w_mean = float(np.sum(w * mean))
    sums, intercept = (0.0, w_mean), state.intercept + w_mean  # For the centred rows.
    active, worst, sweeps, visits = count, np.inf, 0, 0
    best, deadline = np.inf, _PATIENCE
    # A block takes over when it would cost no more than the sweeps so far, or when they stall.
    while sweeps < min((active / 120) ** 2, deadline):
        team.check()
        whole, sweeps, visits = active == count, sweeps + 1, visits + active
        active, worst, sums = _sweep(
            rows, which, table, order[:active], w, sums, square + rho, intercept, worst / 4, sweeps
        )
        intercept += rho * sums[0]
        if worst < best / 2:
            best, deadline = worst, sweeps + _PATIENCE
        if worst <= tol / 10:
            if whole:
                break
            active = count
    return rebalanced(table[:, _B], problem.lower, problem.upper, total), visits


@compiled
def _sweep(
    rows: Rows,
    which: np.ndarray,
    table: np.ndarray,
    active: np.ndarray,
    w: np.ndarray,
    sums: tuple[float, float],
    stiffness: float,
    intercept: float,
    safe: float,
    seed: int,
) -> tuple[int, float, tuple[float, float]]:
    """Visit the active rows in random order, and move to the front those that remain in doubt.

    `sums` holds s and w.m. Return the count in doubt, the worst violation, and the new sums.
    """
    for k in range(len(active)):
        other = int(chance(seed, k) * (k + 1))
        active[k], active[other] = active[other], active[k]
    excess, w_mean = sums
    kept, worst, last = 0, 0.0, len(active) - 1
    for k, i in enumerate(active):
        far, near = active[min(k + 8, last)], rows.starts[which[active[min(k + 4, last)]]]
        prefetch(table, table.shape[1] * far + _TARGET)
        prefetch(table, table.shape[1] * far + _B)
        prefetch(rows.starts, which[far])
        for line in range(3):
            prefetch(rows.values, near + 8 * line)
            prefetch(rows.features, near + 8 * line)

        along, b = table[i, _ALONG], table[i, _B]
        score = row_product(rows, which[i], w) - w_mean + excess * (stiffness - along) + intercept
        residual = table[i, _TARGET] - score
        moved = min(max(b + residual * table[i, _REACH], table[i, _LOWER]), table[i, _UPPER])
        if moved != b:
            table[i, _B] = moved
            add_row(rows, which[i], moved - b, w)
            excess, w_mean = excess + moved - b, w_mean + (moved - b) * along
            worst = max(worst, abs(residual))
        if moved != b or abs(residual) <= safe:
            active[kept], active[k] = i, active[kept]
            kept += 1
    return kept, worst, (excess, w_mean)
