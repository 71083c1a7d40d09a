"""A fitted model's sums over its support vectors."""

from functools import cached_property

import numpy as np
from scipy import sparse

from leansvm.kernels.gram import DOUBLE, SINGLE, Kernel, apply, single_weights
from leansvm.kernels.matrices import Matrix, well_formed
from leansvm.kernels.rounding import CAUTION, error_bounds, mixing, roundings, sizes
from leansvm.kernels.rows import Columns, Rows, interleave
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import RBF, Weights

# Most of an RBF model's values are small, which may lower a row's bound by about this factor.
_HOPE = 30


class Expansion:
    """Evaluates `K(X, support) @ weights`, with each kernel value computed once.

    `weights` has a line for each support vector and a column for each output. A row is scored in
    float32 if the bound on its rounding (see `rounding`) is below `error`. That depends on nothing
    but the row, so a score is the same in any batch.
    """

    def __init__(
        self, kernel: Kernel, support: Matrix, weights: sparse.csr_array, error: float
    ) -> None:
        count, self._outputs = well_formed(weights).shape
        if well_formed(support).shape[0] != count:
            raise ValueError(f"The model has {support.shape[0]} vectors, but weights for {count}.")
        self._activation, self._frame, self._support = kernel.stored(support)
        self._order = mixing(count)
        mixed = weights[self._order]
        if self._outputs == 1:
            self._weights = single_weights(mixed.toarray().ravel().astype(float))
        else:
            indices = mixed.indices.astype(np.int64), mixed.indptr.astype(np.int64)
            self._weights = Weights(mixed.data.astype(float), *indices)

        own = sizes(self._activation, self._support.half_norms)
        terms = sparse.diags_array(own) @ weights
        self._terms = abs(terms).max(axis=1).toarray().ravel() if terms.nnz else np.zeros(count)
        self._length, self._peak = _deviation(terms), self._terms.max(initial=0)
        self._repeats = 1.0
        in_range = max(own.max(initial=0), self._support.half_norms.max(initial=0)) < 1e15
        self._error = error if in_range else 0.0
        if self._error and self._length:
            # Equal vectors have equal errors, so their weights add up before they are squared.
            marks = support @ np.random.default_rng(0).random(support.shape[1])
            kinds = np.unique(marks, return_inverse=True)[1]
            merged = sparse.csr_array((np.ones(count), (kinds, np.arange(count)))) @ terms
            self._repeats = max(1.0, _deviation(merged) / self._length)

    @cached_property
    def _single(self) -> Columns:
        return interleave(self._support, self._order, SINGLE)

    @cached_property
    def _double(self) -> Columns:
        return interleave(self._support, self._order, DOUBLE)

    def __call__(self, X: Matrix, team: Team, decisive: float | None = None) -> np.ndarray:
        """The sums. Rounding to float32 never moves the first across a `decisive` value."""
        return self._sums(self._stored(X), team, decisive)[0]

    def with_bounds(self, X: Matrix, team: Team) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and for each row a bound on their errors."""
        sums, bounds = self._sums(rows := self._stored(X), team, None)
        own = sizes(self._activation, rows.half_norms)
        rounding = roundings(self._activation, rows, DOUBLE)
        return sums, bounds + error_bounds(rounding, own, self._terms, mixed=True)

    def _stored(self, X: Matrix) -> Rows:
        if X.shape[1] != self._support.width:
            raise ValueError(f"X has {X.shape[1]} features, and the model {self._support.width}.")
        return self._frame.store(X)

    def _sums(
        self, rows: Rows, team: Team, decisive: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the bounds on what float32 has cost them."""
        every = np.arange(len(rows.half_norms))
        if not self._error:
            return self._apply(rows, every, self._double, self._weights, team), np.zeros(len(every))
        with np.errstate(over="ignore", invalid="ignore"):
            rounding = CAUTION * self._repeats * roundings(self._activation, rows, SINGLE)
            bounds = np.where(rounding < 1e12, rounding * self._length, np.inf)
        if bounds.max() < self._error and decisive is None:
            return self._apply(rows, every, self._single, self._weights, team), bounds

        local, sums = self._activation.kind == RBF, np.empty((len(every), self._outputs))
        if len(tried := np.flatnonzero(bounds < self._error * (_HOPE if local else 1))):
            found = self._apply(
                rows, tried, self._single, self._weights._replace(squares=local), team
            )
            sums[tried] = found[:, : self._outputs]
            if local:
                own = rounding[tried] * self._peak * np.sqrt(found[:, -1])
                bounds[tried] = np.minimum(bounds[tried], own)
            if decisive is not None:
                bounds[tried[np.abs(found[:, 0] - decisive) <= bounds[tried]]] = np.inf
        if len(rest := np.flatnonzero(~(bounds < self._error))):
            sums[rest], bounds[rest] = self._apply(rows, rest, self._double, self._weights, team), 0
        return sums, bounds

    def _apply(
        self, rows: Rows, which: np.ndarray, columns: Columns, weights: Weights, team: Team
    ) -> np.ndarray:
        return apply(self._activation, rows, which, columns, weights, self._outputs, team)


def _deviation(terms: sparse.csr_array) -> float:
    """The largest length of a column."""
    return float(np.sqrt(np.bincount(terms.indices, terms.data**2, minlength=1).max()))
