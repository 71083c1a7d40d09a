"""Dense arrays and sparse matrices, as they come from users."""

from collections.abc import Sequence
from typing import Any, TypeIs

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

#: Rows that have been validated.
type Matrix = np.ndarray | sparse.csr_array | sparse.csr_matrix
#: Rows as users give them. Data frames and Dask's collections pass as arrays.
type RowsLike = ArrayLike | sparse.sparray | sparse.spmatrix

#: Compiled code holds a feature's index in 32 bits.
MAX_FEATURES = 2**31 - 1


def is_sparse(X: object) -> TypeIs[sparse.csr_array]:
    """`sparse.issparse`, for type checkers too."""
    return sparse.issparse(X)


def as_dense(X: Matrix) -> np.ndarray:
    return X.toarray() if is_sparse(X) else X


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """One part below the other, sparse if any is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def moved(X: Matrix, origin: np.ndarray) -> Matrix:
    """`X - origin`. Sparse rows stay sparse where the origin is zero."""
    if not is_sparse(X):
        return X - origin
    return sparse.csr_array(X) - sparse.csr_array(origin[None])[np.zeros(X.shape[0], int)]


def squared_lengths(X: Matrix) -> np.ndarray:
    return np.ravel(X.multiply(X).sum(axis=1)) if is_sparse(X) else np.vecdot(X, X)


def extremes(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each column."""
    low, high = (np.ravel(as_dense(end)).astype(float) for end in (X.min(axis=0), X.max(axis=0)))
    return low, high


def fingerprints(X: Matrix) -> np.ndarray:
    """A number for each row, which only equal rows share. Unlike BLAS, it treats all rows alike."""
    if not is_sparse(X):
        return np.einsum("ij,j->i", X, np.sin(np.arange(X.shape[1]) + 1.0))
    values = X.data * np.sin(X.indices + 1.0)
    return sparse.csr_array((values, X.indices, X.indptr), X.shape).sum(axis=1)


def well_formed[Rows](X: Rows) -> Rows:
    """Refuse a sparse matrix whose indices lead outside its arrays. All else passes.

    SciPy builds such a matrix without a word, and its compiled code trusts it just as ours does.
    So every matrix from outside comes here first, before it is even converted.
    """
    if not is_sparse(X):
        return X
    if X.shape[-1] > MAX_FEATURES:
        raise ValueError(f"The sparse matrix has more than {MAX_FEATURES:,} columns.")
    if fault := _fault(X):
        raise ValueError(f"The sparse matrix is malformed: {fault}.")
    return X


def _fault(X: Any) -> str | None:
    def within(indices: np.ndarray, limit: int) -> bool:
        if indices.ndim != 1 or indices.dtype.kind != "i":
            return False
        return not len(indices) or 0 <= indices.min() <= indices.max() < limit

    outside = "an index lies outside its shape"
    if X.format == "coo":
        if any(index.shape != X.data.shape for index in X.coords):
            return "its indices and values differ in number"
        return None if all(map(within, X.coords, X.shape, strict=True)) else outside
    if X.format == "dia":
        return None if X.data.shape[:-1] == X.offsets.shape else "its offsets do not fit its values"
    if X.format == "lil" and (
        len(X.rows) != X.shape[0] or [*map(len, X.rows)] != [*map(len, X.data)]
    ):
        return "its indices and values differ in number"
    if X.format in ("lil", "dok"):
        return _fault(X.tocsr() if X.format == "lil" else X.tocoo())

    block = X.data.shape[1:] if X.format == "bsr" else ()
    if X.data.shape != X.indices.shape + block:
        return "its indices and values differ in number"
    shape = np.floor_divide((1, *X.shape)[-2:], block or 1)
    lines, length = shape[::-1] if X.format == "csc" else shape
    starts = X.indptr
    if starts.shape != (lines + 1,) or not within(starts, len(X.indices) + 1) or starts[0]:
        return "its indptr does not fit its shape and values"
    if (starts[1:] < starts[:-1]).any():
        return "its indptr decreases"
    return None if within(X.indices[: starts[-1]], length) else outside
