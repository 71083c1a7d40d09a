"""Proving a solution of the L1 programme on the rows as they were given, and coping with outliers.

The programme and its symbols are in `l1`. Its solvers scale each feature by its largest value and
have absolute tolerances, so one huge cell can hide the rest of its column from them.
"""

import numpy as np
from scipy import sparse

from leansvm.kernels.linear import exact_origin
from leansvm.kernels.rounding import UNIT
from leansvm.model.matrices import Matrix, as_dense, is_sparse, moved
from leansvm.solvers.l1.inner import Floats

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
    slack: Floats,
) -> bool:
    """Whether u = `dual * shares` is feasible, and has the objective of the model, in float64."""
    u, length = dual * shares, np.abs(coef).sum()
    # Most rows of a wide set have no u, and most of a tall one would be slow to pick.
    rows = np.flatnonzero(u) if 8 * np.count_nonzero(u) < len(u) or X.shape[1] > 8 else slice(None)
    pulls, support = (u * signs)[rows], X[rows]
    # A column far from zero would lend its size to the allowance, and hide its own constraint.
    if len(pulls) and len(origin := exact_origin(support)):
        support = moved(support, origin)
    excess = np.abs(pulls @ support) - alpha * (1 + PRECISION)
    if len(over := np.flatnonzero(excess > 0)):
        excess[over] -= PRECISION * (np.abs(pulls) @ abs(support[:, over]))

    objective, total = shares @ np.maximum(slack, 0) + alpha * length, u.sum()
    allowed = PRECISION * objective + 1e-9 - abs(objective - total)
    # A slack is off by at most the grain times its terms, which counts where there may be a loss.
    grain, used = (np.count_nonzero(coef) + 2) * UNIT, np.flatnonzero(coef)
    values = X.data if is_sparse(X) else X[:, used] if 8 * len(used) < len(coef) else X
    largest = max(values.max(initial=0), -values.min(initial=0))
    if (hidden := grain * (largest * length + abs(intercept) + 1)) > allowed:
        errors = grain * (abs(X[:, used]) @ np.abs(coef[used]) + abs(intercept) + 1)
        hidden = shares @ (np.maximum(slack + errors, 0) - np.maximum(slack, 0))
    return bool(excess.max() <= 0 and abs(pulls.sum()) <= PRECISION * total and hidden <= allowed)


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
    return columns.tocsr() if is_sparse(X) else np.ascontiguousarray(as_dense(columns)), kept
