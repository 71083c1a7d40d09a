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
With a start that is nearly right, setting all this up costs more than the pivots in `l1_repair`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from leansvm.kernels.threads import one_blas_thread
from leansvm.model.matrices import as_dense, is_sparse
from leansvm.solvers.l1.inner import (
    ROUNDING,
    TOLERANCE,
    Dual,
    Floats,
    Unsolved,
    interior_point,
    simplex,
)
from leansvm.solvers.l1.proof import clipped, is_optimal, usual
from leansvm.solvers.l1.repair import repair

type Matrix = Floats | sparse.csr_array | sparse.csr_matrix
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

_SMALLEST_SAMPLE = 400
_SAMPLE_GROWTH = 4
_HEAVY = 20
_BATCH = 32
# Working sets need a few dozen at most. Beyond that, the scale of the objective does not settle.
_MOST_ROUNDS = 200
_MARGIN_WIDTH = 1e-6
# Below this share of nonzero entries, sparse pivots cost less than dense Newton steps.
_SPARSE = 0.1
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


class _Programme(NamedTuple):
    X: Matrix
    signs: Floats
    shares: Floats
    alpha: float


class _Iterate(NamedTuple):
    coef: Floats
    intercept: float
    dual: Floats
    """u / c for every row."""
    slack: Floats
    """1 - y (w.x + b) for every row."""


class _Effort(NamedTuple):
    gap: float
    """The relative gap of the interior-point method, or 0 for the simplex method."""
    spare: float
    """The share of rows, of features and of the objective that may be left on the wrong side."""
    robust: bool = False
    """Whether to scale each feature by its usual size, and not by its largest."""


_ROUGH = _Effort(gap=1e-2, spare=0.3)
_CLOSE = _Effort(gap=1e-6, spare=0.01)
_EXACT = _Effort(gap=0.0, spare=0.0)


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
    problem = _Programme(X, signs, weights / weights.sum(), alpha)
    _count, _width = X.shape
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
        constant = _point(problem, np.zeros(X.shape[1]), side, 1.0 * (signs != side))
        best = min(best or constant, constant, key=partial(_objective, problem))
    support, objective = np.flatnonzero(best.dual), _objective(problem, best)
    return L1Solution(*best[:2], support, best.dual[support], objective, pivots, proven)


def _attempts(
    problem: _Programme, start: L1Solution | None
) -> Iterator[Callable[[], tuple[_Iterate, int]]]:
    """Ways to the optimum and their pivots, from the quickest to those that withstand outliers."""
    count, width = problem.X.shape
    if start is not None and len(start.coef) == width and not np.any(start.support >= count):
        old = _point(
            problem, start.coef, start.intercept, _spread(start.dual, start.support, count)
        )
        yield lambda: _repair(problem, old)
        yield lambda: _improve(problem, _resume(problem, old), _EXACT)
    yield lambda: _improve(problem, _estimate(problem, _CLOSE), _EXACT)

    def from_clipped(reach: float, exact: bool) -> tuple[_Iterate, int]:
        X, kept = clipped(problem.X, reach)
        mild = problem._replace(X=X)
        point, pivots = _improve(mild, _estimate(mild, _CLOSE), _EXACT._replace(robust=True))
        # A row that was cut down needs that much less of u to pull as hard.
        point = _point(
            problem, point.coef, point.intercept, point.dual * np.where(point.dual < 1, kept, 1)
        )
        return _improve(problem, point, _EXACT._replace(robust=True)) if exact else (point, pivots)

    for reach, exact in (1e3, True), (1e8, False), (1e5, False), (1e2, False):
        yield partial(from_clipped, reach, exact)


def _repair(problem: _Programme, old: _Iterate) -> tuple[_Iterate, int]:
    """Return what is likely the optimum, and the pivots to it, if it is near `old`."""
    X, signs, shares, alpha = problem
    # The size of a sparse matrix counts only its stored entries.
    largest = min(_LARGEST_REPAIR, _SMALL_REPAIR + 2 * X.size / _SPARSE)
    if math.prod(X.shape) > largest or np.count_nonzero(_stale(old)) > _BATCH:
        raise Unsolved
    found = repair(as_dense(X), signs, shares, alpha, old, _sums(problem, old))
    if found is None:
        raise Unsolved
    return _point(problem, *found[:3]), found[3]


def _estimate(problem: _Programme, effort: _Effort) -> _Iterate:
    """Solve approximately, from the solution of a sample of the rows."""
    X, signs, shares, alpha = problem
    count = len(signs)
    if count <= _SMALLEST_SAMPLE:
        point = _point(problem, np.zeros(X.shape[1]), 0.0, np.full(count, 0.5))
    else:
        drawn = np.random.default_rng(0).choice(count, count // _SAMPLE_GROWTH, replace=False)
        # Chance must not decide about a row that outweighs many others.
        heavy = shares > _HEAVY / count
        rows = np.flatnonzero(heavy | (np.bincount(drawn, minlength=count) > 0))
        weights = shares[rows] * np.where(heavy[rows], 1, _SAMPLE_GROWTH)
        sample = _Programme(X[rows], signs[rows], weights / weights.sum(), alpha)
        rough = _estimate(sample, _ROUGH)
        point = _point(problem, rough.coef, rough.intercept, _spread(rough.dual, rows, count))
    return _improve(problem, point, effort)[0]


def _resume(problem: _Programme, point: _Iterate) -> _Iterate:
    """Turn an earlier solution into a point that is few pivots from the optimum."""
    stale = np.count_nonzero(_stale(point))
    if stale > _BATCH + _SAMPLE_GROWTH * np.count_nonzero(point.dual):
        return _estimate(problem, _CLOSE)
    # A used feature's pressure was equal to alpha, so their difference tells how far alpha moved.
    pressure = _pressure(problem, point)[point.coef != 0]
    drift = np.sum(np.abs(pressure - problem.alpha) / (pressure + problem.alpha + ROUNDING))
    return point if stale + drift <= _BATCH else _improve(problem, point, _CLOSE)[0]


def _improve(problem: _Programme, point: _Iterate, effort: _Effort) -> tuple[_Iterate, int]:
    """Solve for the rows and features in doubt at `point`, and add those that prove wrong."""
    shares, alpha = problem.shares, problem.alpha
    origin, distance = point, np.abs(point.slack)
    features = point.coef != 0
    used = int(features.sum())
    # Every interior-point round costs as much as the first, so it pays to start generously.
    features = _grow(
        features, -_pressure(problem, point), _BATCH + used * (1.2 if effort.gap else 0.5)
    )
    rows = (point.dual > 0) & (point.dual < 1)
    if effort.gap:
        # About this many rows change sides between a sample's solution and that of all rows.
        band = 2.5 * np.sqrt((features.sum() + 1) * np.count_nonzero(point.slack > 0))
    else:
        band = 2 * used
        rows |= _stale(point)
    rows |= _grow(np.zeros_like(rows), distance, _BATCH + band)
    inside = np.where(distance > _MARGIN_WIDTH, point.slack > 0, point.dual > 0)
    # A centroid lets one row's gain cancel the others' losses, a risk worth taking only for many.
    if np.sum(inside & ~rows) < rows.sum():
        rows |= inside

    objective = float(shares @ point.dual) or 1.0
    pivots = 0
    for _ in range(_MOST_ROUNDS):
        point, count = _solve_part(
            problem, point, rows, inside & ~rows, features, objective, effort
        )
        pivots += count
        safety = np.where(inside, point.slack, -point.slack)
        pressure = _pressure(problem, point)
        wrong = np.flatnonzero(~rows & (safety < -TOLERANCE))
        wrong_rows, missed_loss = len(wrong), -(shares[wrong] @ safety[wrong])
        wrong_features = int(np.sum(~features & (pressure > alpha * (1 + TOLERANCE))))
        guess = objective
        objective = max(float(shares @ point.dual), alpha * np.abs(point.coef).sum()) or guess
        # HiGHS's tolerances are absolute, so its answer counts only if the scale was about right.
        well_scaled = effort.gap or 0.01 < objective / guess < 100
        row_count, feature_count = int(rows.sum()), int(features.sum())
        if (
            well_scaled
            and wrong_rows <= effort.spare * row_count
            and missed_loss <= effort.spare * objective
            and wrong_features <= effort.spare * feature_count
        ):
            return point, pivots

        # Twice as many as are wrong, since the nearly wrong tend to follow in the next round.
        features = _grow(features, -pressure, min(2 * wrong_features, feature_count))
        if wrong_rows <= row_count:
            rows = _grow(rows, safety, 2 * wrong_rows)
        else:
            # So few rows did not hold the solution in place, and the origin is the better guide.
            rows = _grow(_grow(rows, safety, row_count / 4), distance, row_count)
            point = origin
    raise Unsolved


def _solve_part(
    problem: _Programme,
    point: _Iterate,
    rows: Mask,
    inside: Mask,
    features: Mask,
    objective: float,
    effort: _Effort,
) -> tuple[_Iterate, int]:
    """Solve for `rows`, the centroids of `inside` and `features`, scaled for about `objective`."""
    X, signs, shares, alpha = problem
    singles = np.flatnonzero(rows)
    groups = [np.flatnonzero(inside & (signs == sign)) for sign in (-1, 1)]
    members = np.concatenate([singles, *groups])
    sizes = np.append(np.ones_like(singles), [len(group) for group in groups])
    sizes = sizes[sizes > 0]
    starts = np.append(0, sizes.cumsum())
    caps = np.add.reduceat(shares[members], starts[:-1])
    averages = sparse.csr_array(
        (shares[members] / caps.repeat(sizes), members, starts), shape=(len(sizes), len(signs))
    )
    block = sparse.csc_array((averages @ X)[:, features])
    A, shifts, scales = _constraints(block, signs[members[starts[:-1]]], effort.robust)

    # Equal columns, which discrete features give in plenty, make the simplex method stall.
    fingerprints = np.random.default_rng(0).random(A.shape[0]) @ A
    _, distinct, columns = np.unique(fingerprints, return_index=True, return_inverse=True)
    A, columns = A[:, distinct], columns.repeat(sizes)

    unit = objective / len(distinct)
    caps = np.bincount(columns, shares[members]) / unit
    u = np.bincount(columns, (shares[members] * point.dual[members])) / unit
    z = np.append(point.coef[features] * scales, point.intercept + point.coef[features] @ shifts)
    # Bounds far beyond the solution only cost precision. One that binds fails the check on scale.
    ceiling = 1000.0 * len(distinct)
    limits = np.append(np.minimum(alpha / scales / unit, ceiling), 0.0)
    dual = Dual(A, np.minimum(caps, ceiling), limits)
    if effort.gap and A.nnz > _SPARSE * math.prod(A.shape):
        (u, z), pivots = interior_point(dual, z, effort.gap), 0
    else:
        u, z, pivots = simplex(dual, u, z, effort.robust)

    coef = z[:-1] / scales
    return _point(
        problem,
        _spread(coef, features, X.shape[1]),
        float(z[-1] - coef @ shifts),
        _spread((u / caps)[columns], members, len(signs)),
    ), pivots


def _constraints(
    block: sparse.csc_array, signs: Floats, robust: bool
) -> tuple[sparse.csr_array, Floats, Floats]:
    """Return the dual's matrix for the features (x - shifts) / scales, the shifts and scales."""
    count, width = block.shape
    # The intercept is a last feature of ones.
    values = np.append(block.data, np.ones(count))
    indices = np.append(block.indices, np.arange(count))
    starts = np.append(block.indptr, len(values))
    lengths = np.diff(starts)
    lowest, highest = (
        extreme.reduceat(values, starts[:-1]) for extreme in (np.minimum, np.maximum)
    )
    # A feature far from zero is nearly the intercept. It has no zeros, so a shift fills nothing in.
    shifts = np.where(lengths == count, np.clip(0.0, lowest, highest), 0.0)
    shifts[-1] = 0.0
    scales = np.maximum(highest - shifts, shifts - lowest)
    for k in range(width if robust else 0):
        if lengths[k]:
            shifts[k], scales[k] = usual(values[starts[k] : starts[k + 1]], count)
    constant = (lengths == 0) | (scales <= ROUNDING * np.abs(shifts))
    scales[constant] = 1 + np.abs(shifts[constant])
    values = (values - shifts.repeat(lengths)) / scales.repeat(lengths) * signs[indices]
    A = sparse.csr_array((values, indices, starts), shape=(width + 1, count))
    return A, shifts[:-1], scales[:-1]


def _point(problem: _Programme, coef: Floats, intercept: float, dual: Floats) -> _Iterate:
    return _Iterate(coef, intercept, dual, 1 - problem.signs * (problem.X @ coef + intercept))


def _objective(problem: _Programme, point: _Iterate) -> float:
    loss = problem.shares @ np.maximum(point.slack, 0)
    return float(loss + problem.alpha * np.abs(point.coef).sum())


def _pressure(problem: _Programme, point: _Iterate) -> Floats:
    return np.abs(_sums(problem, point))


def _sums(problem: _Programme, point: _Iterate) -> Floats:
    """Return sum_i u_i y_i x_ij for each feature j."""
    rows = np.flatnonzero(point.dual)
    factors = point.dual[rows] * problem.shares[rows] * problem.signs[rows]
    return factors @ problem.X[rows]


def _stale(point: _Iterate) -> Mask:
    """Mark the rows whose dual value contradicts their side of the margin."""
    return (np.abs(point.slack) > _MARGIN_WIDTH) & (point.dual != (point.slack > 0))


def _grow(chosen: Mask, order: Floats, count: float) -> Mask:
    """Return `chosen` with the `count` other entries that are lowest in `order`."""
    if count >= len(chosen) - chosen.sum():
        return np.ones_like(chosen)
    grown, count = chosen.copy(), math.ceil(count)
    if count:
        grown[np.argpartition(np.where(chosen, np.inf, order), count - 1)[:count]] = True
    return grown


def _spread(values: Floats, places: Indices | Mask, length: int) -> Floats:
    spread = np.zeros(length)
    spread[places] = values
    return spread
