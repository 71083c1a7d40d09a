"""Shifting and scaling columns, and the moments from which that is learnt."""

from typing import NamedTuple

import numpy as np

from leansvm.model.matrices import Matrix, is_sparse, moved

# Values in a batch of rows, which keeps float64 temporaries small.
_BATCH = 2**22


class Affine(NamedTuple):
    """Rows become `(x - offset) / scale`."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def standardising(cls, moments: Moments, scaled: np.ndarray, centred: np.ndarray) -> Affine:
        """Give the columns of one mask unit variance, and those of the other zero mean."""
        scale = np.where(scaled & (moments.deviations > 0), moments.deviations, 1.0)
        return cls(np.where(centred, moments.means, 0.0), scale)

    def __call__(self, X: Matrix, dense: bool = False) -> Matrix:
        """Sparse rows stay so unless `dense`. Bytes and float32 give float32."""
        dtype = np.result_type(X.dtype, np.float32)
        if is_sparse(X) and not dense:
            scaled = (
                type(X)(moved(X, self.offset), dtype=dtype)
                if self.offset.any()
                else X.astype(dtype)
            )
            scaled.data /= self.scale[scaled.indices]
            return scaled
        scaled = X.astype(dtype, copy=False).toarray() if is_sparse(X) else X.astype(dtype)
        if self.offset.any():
            scaled -= self.offset
        scaled /= self.scale
        return scaled


class Moments(NamedTuple):
    """What is known of each column of some rows. Those of two sets of rows can be joined."""

    rows: float = 0
    means: np.ndarray = np.empty(0)
    variances: np.ndarray = np.empty(0)
    #: Above 0 where a value other than 0 and 1 occurs.
    measured: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, X: Matrix) -> Moments:
        count, width = X.shape
        if is_sparse(X):
            means = np.bincount(X.indices, X.data, width) / count
            squares = np.bincount(X.indices, (X.data - means[X.indices]) ** 2, width)
            zeros = count - np.bincount(X.indices, minlength=width)
            measured = np.bincount(X.indices, (X.data != 1) & (X.data != 0), width)
            return cls(count, means, (squares + zeros * means**2) / count, measured)
        moments, size = cls(), _BATCH // max(width, 1) + 1
        for start in range(0, count, size):
            part = X[start : start + size].astype(np.float64)
            measured = ((part != 0) & (part != 1)).sum(axis=0)
            moments = moments.joined(cls(len(part), part.mean(axis=0), part.var(axis=0), measured))
        return moments

    def widened(self, width: int) -> Moments:
        if (missing := width - len(self.means)) <= 0:
            return self
        return Moments(self.rows, *(np.pad(part, (0, missing)) for part in self[1:]))

    def joined(self, other: Moments) -> Moments:
        old, new = self.widened(len(other.means)), other.widened(len(self.means))
        share, shift = new.rows / (old.rows + new.rows), new.means - old.means
        variances = (1 - share) * (old.variances + share * shift**2) + share * new.variances
        measured = old.measured + new.measured
        return Moments(old.rows + new.rows, old.means + share * shift, variances, measured)

    @property
    def deviations(self) -> np.ndarray:
        """0 for a constant column, whatever rounding has made of it."""
        deviations = np.sqrt(self.variances)
        return np.where(deviations > 1e-12 * np.abs(self.means), deviations, 0)
