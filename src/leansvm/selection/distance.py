"""The distance programme: keep the rows that lie nearest to the other classes.

    minimise  M'x  over x in {0, 1}, with at least `per_class` rows of each class

M_i is the sum of the Euclidean distances from row i to all rows of the other classes. Relaxed to
0 <= x <= 1, the programme has a whole optimum: the `per_class` smallest M_i of each class. Scaling
M, for all classes or for each, does not move it.
"""

from numbers import Integral
from typing import ClassVar

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.kernels.jit import summing
from leansvm.model.matrices import Matrix, as_dense, is_sparse
from leansvm.selection.base import BUDGET, Selector, whole

_TILE = 512
# Below this share of nonzero entries, sparse products cost less than dense ones.
_SPARSE = 0.05


class DistanceSelector(Selector):
    """Keep the rows of each class with the least total distance to the other classes.

    Where classes overlap, those rows lie deep in the wrong class, and a model of them can be far
    worse than chance. `lower_bound` leaves them out; `CompactSelector` needs no such care.

    Parameters
    ----------
    per_class : int or float, default=100
        How many rows to keep of each class: a count, or as a float a share of the class. A class
        that has fewer keeps them all.
    lower_bound : float, default=0.0
        Leave out the rows whose entry in `mean_distances_` is below this.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    mean_distances_ : array with an entry for each row
        The mean Euclidean distance to the rows of the other classes.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from leansvm.selection import DistanceSelector
    >>> X, y = [[0], [2], [8], [7], [9]], ["a", "a", "a", "b", "b"]
    >>> DistanceSelector(1).fit_resample(X, y)
    ([[8], [7]], ['a', 'b'])
    >>> DistanceSelector(1, lower_bound=2).fit_resample(X, y)
    ([[2], [7]], ['a', 'b'])
    """

    _rules: ClassVar = {"per_class": BUDGET, "lower_bound": check.NOT_NEGATIVE}

    def __init__(self, per_class: float = 100, *, lower_bound: float = 0.0) -> None:
        self.per_class = per_class
        self.lower_bound = lower_bound

    def _select(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        self.mean_distances_ = distance_sums(X, codes) / (len(codes) - np.bincount(codes)[codes])
        chosen = []
        for code, label in enumerate(self.classes_.tolist()):
            members = np.flatnonzero(codes == code)
            distances = self.mean_distances_[members]
            order = np.argsort(distances, kind="stable")
            allowed = members[order[distances[order] >= self.lower_bound]]
            if not len(allowed):
                raise ValueError(
                    f"lower_bound={self.lower_bound:g} leaves no row of the class {label!r}, "
                    f"whose largest mean distance is {distances.max():g}."
                )
            scale = 1 if isinstance(self.per_class, Integral) else len(members)
            chosen.append(allowed[: max(1, whole(self.per_class * scale))])
        return np.concatenate(chosen)


def distance_sums(X: Matrix, codes: np.ndarray) -> np.ndarray:
    """Return M, with each distance computed once and none of them stored."""
    order = np.argsort(codes, kind="stable")
    X = X[order]
    if is_sparse(X) and X.nnz < _SPARSE * X.shape[0] * X.shape[1]:
        norms = np.ravel(X.multiply(X).sum(axis=1))
    else:
        X = as_dense(X)
        X -= X.mean(axis=0)  # Far from the origin, |a|^2 + |b|^2 - 2 a.b would cancel to noise.
        norms = np.einsum("ij,ij->i", X, X)
    if not np.isfinite(4 * norms.max()):
        raise ValueError("The squares of these features overflow. Scale them.")
    sums, ends = np.zeros(len(codes)), np.bincount(codes).cumsum()
    for begin, end in zip([0, *ends], ends[:-1], strict=False):
        for start in range(begin, end, _TILE):
            own = slice(start, min(start + _TILE, end))
            columns = X[own].T.tocsr() if is_sparse(X) else X[own].T
            for other in (slice(k, k + _TILE) for k in range(end, len(codes), _TILE)):
                products = as_dense(X[other] @ columns)
                _add_distances(products, norms[other], norms[own], sums[other], sums[own])
    return sums[np.argsort(order)]


@summing
def _add_distances(
    products: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    for i in range(len(row_norms)):
        total = 0.0
        for j in range(len(column_norms)):
            square = row_norms[i] + column_norms[j] - 2 * products[i, j]
            distance = np.sqrt(square if square > 0 else 0.0)
            total += distance
            column_sums[j] += distance
        row_sums[i] += total
