"""Proving a solution of the L1 programme on the rows as they were given, and coping with outliers.

The programme and its symbols are in `l1`. Its solvers scale each feature by its largest value and
have absolute tolerances, so one huge cell can hide the rest of its column from them.
"""

import numpy as np
from scipy import sparse

from leansvm.kernels.linear import exact_origin
from leansvm.kernels.matrices import Matrix, as_dense
from leansvm.kernels.rounding import UNIT
from leansvm.solvers.l1_inner import Floats

#: The duality gap to accept, as a share of the objective. A constraint of the dual may be broken by
#: this share of its terms, as it would be if the cells were that much different.
PRECISION = 1e-6


def is_optimal(
    X: Matrix,
    signs: Floats,
    shares: Floats,
    alpha: float,
    coef: Floats,
    intercept: float,
    dual: Floats,
) -> bool:
    """Whether u = `dual * shares` is feasible, and has the objective of the model, in float64."""
    rows = np.flatnonzero(dual)
    u, support = dual[rows] * shares[rows], X[rows]
    if not len(rows):
        return not alpha * np.abs(coef).sum() and bool(
            np.all(signs * (X @ coef + intercept) > 1 - PRECISION)
        )
    # A column far from zero would lend its size to the allowance, and hide its own constraint.
    if len(origin := exact_origin(support)):
        shift = (
            sparse.csr_array(origin[None])[np.zeros(len(rows), int)]
            if sparse.issparse(X)
            else origin
        )
        support = support - shift
    magnitudes = abs(support)
    pressure, terms = np.abs((u * signs[rows]) @ support), u @ magnitudes
    feasible = np.all(pressure <= alpha + PRECISION * (alpha + terms))

    used, slack = np.flatnonzero(coef), 1 - signs * (X @ coef + intercept)
    # Each slack is off by at most this, which counts against the rows that may have a loss.
    errors = (len(used) + 2) * UNIT * (abs(X[:, used]) @ np.abs(coef[used]) + abs(intercept) + 1)
    objective = shares @ np.maximum(slack + errors, 0) + alpha * np.abs(coef).sum()
    return bool(
        feasible
        and abs(u @ signs[rows]) <= PRECISION * u.sum()
        and abs(objective - u.sum()) <= PRECISION * objective + 1e-9
    )


def usual(values: Floats, count: int) -> tuple[float, float]:
    """A centre and a spread that outliers do not move, from a column's non-zero `values`.

    The centre is zero unless all `count` rows are among them.
    """
    centre = float(np.median(values)) if len(values) == count else 0.0
    distances = np.abs(values[values != centre] - centre)
    return centre, float(np.quantile(distances, 0.25, method="lower")) if len(distances) else 0.0


def clipped(X: Matrix, reach: float) -> tuple[Matrix, Floats]:
    """Rows with cells within `reach` usual spreads, and the least share that each row keeps."""
    columns, kept = sparse.csc_array(X, copy=True), np.ones(X.shape[0])
    for start, stop in zip(columns.indptr, columns.indptr[1:], strict=False):
        values, rows = columns.data[start:stop], columns.indices[start:stop]
        centre, spread = usual(values, X.shape[0])
        if len(far := np.flatnonzero(np.abs(values - centre) > reach * spread)):
            share = reach * spread / np.abs(values[far] - centre)
            values[far] = centre + share * (values[far] - centre)
            kept[rows[far]] = np.minimum(kept[rows[far]], share)
    return columns.tocsr() if sparse.issparse(X) else np.ascontiguousarray(as_dense(columns)), kept
