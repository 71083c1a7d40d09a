"""Free vectors in float32, and their products with batches of rows.

Rows get two more columns, which make the exponent of an RBF kernel one product:
(x, -|x|^2 / 2, 1) . (z, 1, -|z|^2 / 2) = -|x - z|^2 / 2.
"""

import numpy as np
from scipy import sparse

from leansvm.model.matrices import Matrix, as_dense, is_sparse, squared_lengths

_ROUNDS = 4
# The cells of the table of distances that is held at once.
_CELLS = 2**22


def extended(X: Matrix) -> Matrix:
    """Rows with their two more columns."""
    ends = np.column_stack([-squared_lengths(X) / 2, np.ones(X.shape[0])])
    if is_sparse(X):
        return sparse.hstack([X, sparse.csr_array(ends)], "csr", np.float32)
    return np.hstack([X, ends], dtype=np.float32)


def nearest(X: Matrix, centres: Matrix) -> np.ndarray:
    """The nearest centre of each row."""
    halves, size = squared_lengths(centres) / 2, _CELLS // centres.shape[0] + 1
    parts = (as_dense(X[k : k + size] @ centres.T) for k in range(0, X.shape[0], size))
    return np.concatenate([(part - halves).argmax(axis=1) for part in parts])


def cluster_means(X: Matrix, count: int, random: np.random.Generator) -> Matrix:
    """A few rounds of k-means. A centre that loses its rows starts again at a row."""
    size = X.shape[0]
    centres = X[seeds := random.choice(size, count, replace=count > size)]
    for _ in range(_ROUNDS):
        own = nearest(X, centres)
        empty = np.setdiff1d(np.arange(count), own)
        own, rows = np.append(own, empty), np.append(np.arange(size), seeds[empty])
        shares = (1 / np.bincount(own)[own]).astype(np.float32)
        centres = sparse.csr_array((shares, (own, rows)), (count, size)) @ X
    return centres


class FreeVectors:
    """`values` has a line for each vector. Its last two entries are those of the extra columns."""

    def __init__(self, centres: np.ndarray) -> None:
        self.values = extended(centres)

    def products(self, X: Matrix, values: np.ndarray) -> np.ndarray:
        """`X @ values.T`."""
        self._X = X
        return X @ values.T

    def pulls(self, by: np.ndarray) -> np.ndarray:
        """`by.T @ X` for the X of the last products, in the shape of `values`."""
        return by.T @ self._X

    def matrix(self) -> Matrix:
        return self.values[:, :-2].astype(float)


class SparseVectors(FreeVectors):
    """Each has the same number of entries, in the columns where its centre is largest."""

    def __init__(self, centres: sparse.csr_array, entries: int) -> None:
        count, self._width = centres.shape
        # Where a centre has too few entries, those of all centres lend their columns.
        common = 1e-6 * np.ravel(abs(centres).mean(axis=0))
        lines = (as_dense(centres[[k]])[0] for k in range(count))
        chosen = [np.sort(np.argpartition(abs(z) + common, -entries)[-entries:]) for z in lines]
        self._columns = np.array(chosen)
        super().__init__(as_dense(centres[np.arange(count)[:, None], self._columns]))
        ends = np.broadcast_to(self._width + np.arange(2), (count, 2))
        self._every = np.hstack([self._columns, ends])

    def _among(self, X: Matrix) -> tuple[Matrix, np.ndarray]:
        """The rows in the columns that they use, after one for all others, and each entry's place.

        That is its place in a table with a line for each such column, and a column a vector.
        """
        assert is_sparse(X)
        used = np.zeros(self._width + 2, bool)
        used[X.indices] = True
        numbers, count = np.cumsum(used, dtype=np.int32) * used, len(self.values)
        rows = sparse.csr_array(
            (X.data, numbers[X.indices], X.indptr), (X.shape[0], numbers.max() + 1)
        )
        return rows, numbers[self._every] * np.int64(count) + np.arange(count)[:, None]

    def products(self, X: Matrix, values: np.ndarray) -> np.ndarray:
        rows, places = self._last = self._among(X)
        table = np.zeros((rows.shape[1], len(values)), np.float32)
        table.ravel()[places] = values
        return rows @ table

    def pulls(self, by: np.ndarray) -> np.ndarray:
        rows, places = self._last
        return (rows.T @ by).take(places)

    def matrix(self) -> Matrix:
        count, entries = self._columns.shape
        parts = super().matrix().ravel(), self._columns.ravel(), entries * np.arange(count + 1)
        return sparse.csr_array(parts, (count, self._width))
