"""The L1 programme: a linear SVM with an L1 penalty and a free intercept, solved exactly.

    minimise over w, b    sum_i c_i max(0, 1 - y_i (w.x_i + b)) + alpha ||w||_1

The rows x_i have signs y_i and positive shares c_i that sum to one. The dual is

    maximise  sum_i u_i   subject to   0 <= u_i <= c_i,   sum_i u_i y_i = 0,
                                       |sum_i u_i y_i x_ij| <= alpha  for each feature j.

A row outside the margin has u_i = 0, a row inside it has u_i = c_i, and a feature whose constraint
is slack has w_j = 0. So only the rows near the margin and the features near their limit are solved
for, and the others join them when they turn out to be on the wrong side. The rows inside the margin
are merged into one centroid a class, which keeps u = 0 feasible however wrong the guess is.

Without a start, the guess comes from an interior-point method on ever larger samples of the rows.
With a start that is nearly right, setting all this up costs more than the pivots in `repair`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from leansvm.kernels.threads import one_blas_thread
from leansvm.model.matrices import Matrix, as_dense, is_sparse
from leansvm.solvers.l1.inner import (
    ROUNDING,
    Floats,
    Unsolved,
)
from leansvm.solvers.l1.proof import clipped, is_optimal
from leansvm.solvers.l1.repair import repair
from leansvm.solvers.l1.working_sets import (
    BATCH,
    SPARSE,
    Effort,
    Indices,
    Iterate,
    Programme,
    improve,
    point_at,
    pressure_at,
    pulls,
    spread_out,
    stale_rows,
)

_SMALLEST_SAMPLE = 400
_SAMPLE_GROWTH = 4
_HEAVY = 20
# Pivots on all of X, made dense, beat working sets up to this many entries: always, and at best.
_SMALL_REPAIR, _LARGEST_REPAIR = 2**18, 2**22


class L1Solution(NamedTuple):
    """A solution of the L1 programme, which can also start another solve."""

    coef: Floats
    """w, exactly zero for the features that are not used."""
    intercept: float
    support: Indices
    """The rows with u > 0, in ascending order."""
    dual: Floats
    """u / c for the support rows: in (0, 1], and exactly 1 inside the margin."""
    objective: float
    iterations: int
    """The number of simplex pivots."""
    proven: bool = True
    """Whether duality shows, on the rows as they were given, that this is the optimum."""


_ROUGH = Effort(gap=0.05, spare=0.6)
_CLOSE = Effort(gap=1e-4, spare=0.1)
_EXACT = Effort(gap=0.0, spare=0.0)


@one_blas_thread
def solve(
    X: Matrix, signs: Floats, weights: Floats, alpha: float, start: L1Solution | None = None
) -> L1Solution:
    """Minimise the weighted mean hinge loss plus `alpha` times the L1 norm of the coefficients.

    Parameters
    ----------
    X : float64 array or CSR matrix of shape (rows, features)
    signs : array of -1 and +1, one a row
    weights : array of positive numbers, one a row
    alpha : float, zero or more
    start : L1Solution, optional
        An earlier solution. It saves time if rows were appended or `alpha` has changed since, and
        the result is optimal whatever it came from.

    Returns
    -------
    L1Solution
        If none can be proven, the best that was found, which is no worse than a constant.

    Examples
    --------
    >>> X = np.array([[0.0, 1.0], [2.0, 1.5]])
    >>> solution = solve(X, np.array([-1.0, 1.0]), np.ones(2), alpha=0.1)
    >>> solution.coef, solution.intercept
    (array([1., 0.]), -1.0)
    """
    if not is_sparse(X):
        X = np.ascontiguousarray(X)  # Each sparse product would copy any other layout.
    problem = Programme(X, signs, weights / weights.sum(), alpha)
    best, pivots, proven = None, 0, False
    for attempt in _attempts(problem, start):
        try:
            point, more = attempt()
        except Unsolved:
            continue
        pivots, proven = pivots + more, is_optimal(X, signs, problem.shares, alpha, *point)
        if proven or best is None or _objective(problem, point) < _objective(problem, best):
            best = point
        if proven:
            break
    if best is None or not proven:
        side = 1.0 if problem.shares @ signs > 0 else -1.0
        constant = point_at(problem, np.zeros(X.shape[1]), side, 1.0 * (signs != side))
        best = min(best or constant, constant, key=partial(_objective, problem))
    support, objective = np.flatnonzero(best.dual), _objective(problem, best)
    return L1Solution(*best[:2], support, best.dual[support], objective, pivots, proven)


def _attempts(
    problem: Programme, start: L1Solution | None
) -> Iterator[Callable[[], tuple[Iterate, int]]]:
    """Ways to the optimum and their pivots, from the quickest to those that withstand outliers."""
    count, width = problem.X.shape
    if start is not None and len(start.coef) == width and not np.any(start.support >= count):
        old = point_at(
            problem, start.coef, start.intercept, spread_out(start.dual, start.support, count)
        )
        yield lambda: _repair(problem, old)
        yield lambda: improve(problem, _resume(problem, old), _EXACT)
    yield lambda: improve(problem, _estimate(problem, _CLOSE), _EXACT)

    def from_clipped(reach: float, exact: bool) -> tuple[Iterate, int]:
        X, kept = clipped(problem.X, reach)
        mild = problem._replace(X=X)
        point, pivots = improve(mild, _estimate(mild, _CLOSE), _EXACT._replace(robust=True))
        # A row that was cut down needs that much less of u to pull as hard.
        point = point_at(
            problem, point.coef, point.intercept, point.dual * np.where(point.dual < 1, kept, 1)
        )
        return improve(problem, point, _EXACT._replace(robust=True)) if exact else (point, pivots)

    for reach, exact in (1e3, True), (1e8, False), (1e5, False), (1e2, False):
        yield partial(from_clipped, reach, exact)


def _repair(problem: Programme, old: Iterate) -> tuple[Iterate, int]:
    """Return what is likely the optimum, and the pivots to it, if it is near `old`."""
    X, signs, shares, alpha = problem
    # The size of a sparse matrix counts only its stored entries.
    largest = min(_LARGEST_REPAIR, _SMALL_REPAIR + 2 * X.size / SPARSE)
    if math.prod(X.shape) > largest or np.count_nonzero(stale_rows(old)) > BATCH:
        raise Unsolved
    found = repair(as_dense(X), signs, shares, alpha, old, pulls(problem, old))
    if found is None:
        raise Unsolved
    return point_at(problem, *found[:3]), found[3]


def _estimate(problem: Programme, effort: Effort) -> Iterate:
    """Solve approximately, from the solution of a sample of the rows."""
    X, signs, shares, alpha = problem
    count = len(signs)
    if count <= _SMALLEST_SAMPLE:
        point = point_at(problem, np.zeros(X.shape[1]), 0.0, np.full(count, 0.5))
    else:
        drawn = np.random.default_rng(0).choice(count, count // _SAMPLE_GROWTH, replace=False)
        # Chance must not decide about a row that outweighs many others.
        heavy = shares > _HEAVY / count
        rows = np.flatnonzero(heavy | (np.bincount(drawn, minlength=count) > 0))
        weights = shares[rows] * np.where(heavy[rows], 1, _SAMPLE_GROWTH)
        sample = Programme(X[rows], signs[rows], weights / weights.sum(), alpha)
        rough = _estimate(sample, _ROUGH)
        point = point_at(problem, rough.coef, rough.intercept, spread_out(rough.dual, rows, count))
    return improve(problem, point, effort)[0]


def _resume(problem: Programme, point: Iterate) -> Iterate:
    """Turn an earlier solution into a point that is few pivots from the optimum."""
    stale = np.count_nonzero(stale_rows(point))
    if stale > BATCH + _SAMPLE_GROWTH * np.count_nonzero(point.dual):
        return _estimate(problem, _CLOSE)
    # A used feature's pressure was equal to alpha, so their difference tells how far alpha moved.
    pressure = pressure_at(problem, point)[point.coef != 0]
    drift = np.sum(np.abs(pressure - problem.alpha) / (pressure + problem.alpha + ROUNDING))
    return point if stale + drift <= BATCH else improve(problem, point, _CLOSE)[0]


def _objective(problem: Programme, point: Iterate) -> float:
    loss = problem.shares @ np.maximum(point.slack, 0)
    return float(loss + problem.alpha * np.abs(point.coef).sum())
