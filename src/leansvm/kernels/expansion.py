"""A fitted model's sums over its support vectors."""

from functools import cached_property

import numpy as np
from scipy import sparse

from leansvm.kernels.gram import DOUBLE, SINGLE, Kernel, apply, rounding, single_weights
from leansvm.kernels.rows import Columns, Frame, Matrix, Rows, interleave
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import Weights

# The rounding of float64, as a share of that of float32.
_FINER = 2.0**-29


class Expansion:
    """Evaluates `K(X, support) @ weights`, with each kernel value computed once.

    `weights` has a line for each support vector and a column for each output. A row is scored in
    float32 if the rounding error that this is likely to cause is below `error`. That depends on
    nothing but the row, so a score is the same in any batch.
    """

    def __init__(
        self, kernel: Kernel, support: Matrix, weights: sparse.csr_array, error: float
    ) -> None:
        self._activation = kernel.activation()
        self._frame: Frame = kernel.frame(support)
        self._support: Rows = self._frame.store(support)
        self._largest = self._support.half_norms.max(initial=0)
        self._outputs = weights.shape[1]
        if self._outputs == 1:
            self._weights = single_weights(weights.toarray().ravel())
        else:
            indices = weights.indices.astype(np.int64), weights.indptr.astype(np.int64)
            self._weights = Weights(weights.data, *indices)
        self._size = np.sqrt(np.bincount(weights.indices, weights.data**2, minlength=1).max())
        self._limit = error / max(self._size, 1e-9)

    @cached_property
    def _single(self) -> Columns:
        return interleave(self._support, np.arange(len(self._support.half_norms)), SINGLE)

    @cached_property
    def _double(self) -> Columns:
        return interleave(self._support, np.arange(len(self._support.half_norms)), DOUBLE)

    def __call__(self, X: Matrix, team: Team) -> np.ndarray:
        return self._sums(self._frame.store(X), team)[0]

    def with_errors(self, X: Matrix, team: Team) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and for each row the likely rounding error of one of them."""
        sums, errors = self._sums(self._frame.store(X), team)
        return sums, self._size * np.where(errors < self._limit, errors, errors * _FINER)

    def _sums(self, rows: Rows, team: Team) -> tuple[np.ndarray, np.ndarray]:
        every = np.arange(len(rows.half_norms))
        errors = rounding(self._activation, rows, every, self._largest, SINGLE)
        coarse = errors < self._limit

        def score(which: np.ndarray, columns: Columns) -> np.ndarray:
            return apply(self._activation, rows, which, columns, self._weights, self._outputs, team)

        if coarse.all():
            return score(every, self._single), errors
        sums = np.empty((len(every), self._outputs))
        sums[~coarse] = score(every[~coarse], self._double)
        if coarse.any():
            sums[coarse] = score(every[coarse], self._single)
        return sums, errors
