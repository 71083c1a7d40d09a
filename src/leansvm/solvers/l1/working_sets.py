"""Solves the L1 programme (see `programme`) on the rows and features that are in doubt."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from leansvm.model.matrices import Matrix
from leansvm.solvers.l1.inner import (
    ROUNDING,
    TOLERANCE,
    Dual,
    Floats,
    Unsolved,
    interior_point,
    simplex,
)
from leansvm.solvers.l1.proof import usual

type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

BATCH = 32
# Working sets need a few dozen at most. Beyond that, the scale of the objective does not settle.
_MOST_ROUNDS = 200
_MARGIN_WIDTH = 1e-6
# Below this share of nonzero entries, sparse pivots cost less than dense Newton steps.
SPARSE = 0.15


class Programme(NamedTuple):
    X: Matrix
    signs: Floats
    shares: Floats
    alpha: float


class Iterate(NamedTuple):
    coef: Floats
    intercept: float
    dual: Floats
    """u / c for every row."""
    slack: Floats
    """1 - y (w.x + b) for every row."""


class Effort(NamedTuple):
    gap: float
    """The relative gap of the interior-point method, or 0 for the simplex method."""
    spare: float
    """The share of rows, of features and of the objective that may be left on the wrong side."""
    robust: bool = False
    """Whether to scale each feature by its usual size, and not by its largest."""


def improve(problem: Programme, point: Iterate, effort: Effort) -> tuple[Iterate, int]:
    """Solve for the rows and features in doubt at `point`, and add those that prove wrong."""
    shares, alpha = problem.shares, problem.alpha
    origin, distance = point, np.abs(point.slack)
    features = point.coef != 0
    used = int(features.sum())
    # Every interior-point round costs as much as the first, so it pays to start generously.
    features = _grow(
        features, -pressure_at(problem, point), BATCH + used * (1.2 if effort.gap else 0.5)
    )
    rows = (point.dual > 0) & (point.dual < 1)
    if effort.gap:
        # About this many rows change sides between a sample's solution and that of all rows.
        band = 2.5 * np.sqrt((features.sum() + 1) * np.count_nonzero(point.slack > 0))
    else:
        band = 2 * used
        rows |= stale_rows(point)
    rows |= _grow(np.zeros_like(rows), distance, BATCH + band)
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
        pressure = pressure_at(problem, point)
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
    problem: Programme,
    point: Iterate,
    rows: Mask,
    inside: Mask,
    features: Mask,
    objective: float,
    effort: Effort,
) -> tuple[Iterate, int]:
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
    if effort.gap and A.nnz > SPARSE * math.prod(A.shape):
        (u, z), pivots = interior_point(dual, z, effort.gap), 0
    else:
        u, z, pivots = simplex(dual, u, z, effort.robust)

    coef = z[:-1] / scales
    return point_at(
        problem,
        spread_out(coef, features, X.shape[1]),
        float(z[-1] - coef @ shifts),
        spread_out((u / caps)[columns], members, len(signs)),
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


def point_at(problem: Programme, coef: Floats, intercept: float, dual: Floats) -> Iterate:
    return Iterate(coef, intercept, dual, 1 - problem.signs * (problem.X @ coef + intercept))


def pressure_at(problem: Programme, point: Iterate) -> Floats:
    return np.abs(pulls(problem, point))


def pulls(problem: Programme, point: Iterate) -> Floats:
    """Return sum_i u_i y_i x_ij for each feature j."""
    rows = np.flatnonzero(point.dual)
    factors = point.dual[rows] * problem.shares[rows] * problem.signs[rows]
    return factors @ problem.X[rows]


def stale_rows(point: Iterate) -> Mask:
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


def spread_out(values: Floats, places: Indices | Mask, length: int) -> Floats:
    spread = np.zeros(length)
    spread[places] = values
    return spread
