"""The outputs of a `Machine`: the one way in which rows are scored."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from leansvm.kernels.columns import COARSE, DOUBLE, SINGLE, Columns, interleave
from leansvm.kernels.gram import apply, lines, prepared, single_weights
from leansvm.kernels.plain import Plain
from leansvm.kernels.rounding import (
    CAUTION,
    error_bounds,
    mixing,
    roundings,
    sizes,
    suits_pairs,
)
from leansvm.kernels.rows import Frame, Rows
from leansvm.kernels.stored import called
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import RBF, Weights
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, as_dense, fingerprints

# Most of an RBF model's values are small, which may lower a row's bound by about this factor.
_HOPE = 30
# By how many times their own error the sums of a tile of equal terms add to it.
_ONE_SIGN = 4
# With more outputs, the sums of one vector of rows no longer fit into the cache.
_MANY_OUTPUTS = 20_000
# Numbers held for one batch of rows, and those that each row needs beside its features and outputs.
_BATCH, _OVERHEAD = 2**22, 16
# Fewer rows do not pay for a rough first try. It leaves room for rows longer than any vector.
_WORTH_A_TRY, _ROOM = 256, 1.1

#: For each row, how far all its outputs may move before that changes what is made of them.
type Leeway = Callable[[np.ndarray], np.ndarray]


class Scorer:
    """Computes a machine's outputs, with each kernel value computed once.

    A row is scored in float32 if the bound on its rounding (see `rounding`) is below `error`. That
    depends on nothing but the row, so a score is the same in any batch. With `signed`, float32
    never changes the sign of the first output either.
    """

    def __init__(self, machine: Machine, error: float = 0.0, signed: bool = False) -> None:
        self.machine, self._error = machine, error
        self._decisive = -machine.intercepts[0] if signed else None
        kernel, vectors, outputs = machine.kernel, machine.vectors, len(machine.intercepts)
        self._columns = None
        # For many wide, sparse classes the planes would take gigabytes.
        if kernel.name == "linear" and outputs * vectors.shape[1] <= 2 * _BATCH + 10 * vectors.size:
            self._columns = np.ascontiguousarray(as_dense(machine.planes).T)
        # A function makes a value for each vector. Else a row may be converted.
        held = machine.weights.shape[0] if callable(kernel.name) else min(vectors.shape[1], 1024)
        self._batch = _BATCH // (outputs + held + _OVERHEAD) + 8

    @cached_property
    def _expansion(self) -> _Expansion:
        return _Expansion(
            self.machine, 0.0 if self.machine.kernel.name == "linear" else self._error
        )

    @cached_property
    def _many_outputs(self) -> _ManyOutputs:
        return _ManyOutputs(self.machine)

    def __call__(
        self,
        X: Matrix,
        team: Team,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
        leeway: Leeway | None = None,
    ) -> np.ndarray:
        """The outputs. They pass through `finish` in batches, so that memory stays flat.

        With a `leeway`, they are only as precise as `finish` needs to give the same result.
        """
        count, size, results = X.shape[0] if hasattr(X, "shape") else len(X), self._batch, []
        for start in range(0, max(count, 1), size):
            outputs = self._sums(X if count <= size else X[start : start + size], team, leeway)
            outputs += self.machine.intercepts
            if not np.isfinite(outputs).all():
                raise ValueError(
                    "The kernel overflows on these rows. Are they scaled as in training?"
                )
            results.append(finish(outputs))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def with_bounds(self, X: Matrix, team: Team) -> tuple[np.ndarray, np.ndarray]:
        """The outputs of a built-in kernel, and for each row a bound on their errors."""
        sums, bounds = self._expansion.sums(rows := self._expansion.stored(X, team), team, None)
        return sums + self.machine.intercepts, bounds + self._expansion.float64_bounds(rows)

    def _sums(self, X: Matrix, team: Team, leeway: Leeway | None) -> np.ndarray:
        kernel, weights = self.machine.kernel, self.machine.weights
        if self._columns is not None:
            return X @ self._columns
        if not weights.shape[0]:
            return np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), weights.shape[1]))
        if callable(kernel.name):
            return called(kernel, X, self.machine.vectors) @ weights
        if Plain.allowance > 0 and Plain.takes(self.machine, X):
            return Plain.sums(self.machine, X)
        if weights.shape[1] > _MANY_OUTPUTS:
            return self._many_outputs(X, team)
        expansion = self._expansion
        rows = expansion.stored(X, team)
        if leeway and X.shape[0] >= _WORTH_A_TRY and (rough := expansion.rough_sums(rows, team)):
            sums, bounds = rough
            room = leeway(sums + self.machine.intercepts)
            if len(unsure := np.flatnonzero(~(bounds + self._error < room))):
                sums[unsure] = self._sums(X[unsure], team, None)
            return sums
        return expansion.sums(rows, team, self._decisive)[0]


def plane_scores(X: Matrix, planes: Matrix) -> np.ndarray:
    """`X @ planes.T`, without a copy of all of X in float64."""
    if X.dtype == np.float64 or X.size <= _BATCH:
        return as_dense(X @ planes.T)
    size = _BATCH * X.shape[0] // X.size + 1
    return np.vstack([as_dense(X[k : k + size] @ planes.T) for k in range(0, X.shape[0], size)])


class _ManyOutputs:
    """Kernel values first, and then each output's few terms, in float64."""

    def __init__(self, machine: Machine) -> None:
        self._activation, self._frame, support = prepared(machine.kernel, machine.vectors, Team(1))
        self._columns = interleave(support, np.arange(len(support.half_norms)), DOUBLE)
        self._weights, self._width = sparse.csr_array(machine.weights.T), machine.vectors.shape[1]

    def __call__(self, X: Matrix, team: Team) -> np.ndarray:
        rows = _stored(X, self._frame, self._width, team)
        values = lines(self._activation, rows, np.arange(X.shape[0]), self._columns)
        return (self._weights @ values).T


class _Expansion:
    """`K(X, vectors) @ weights` in the compiled loop."""

    def __init__(self, machine: Machine, error: float) -> None:
        support, weights = machine.vectors, machine.weights
        (count, self._outputs), self._width = weights.shape, support.shape[1]
        self._activation, self._frame, self._support = prepared(machine.kernel, support, Team(1))
        self._order = mixing(count)
        if self._outputs == 1:
            self._weights = single_weights(weights.toarray().ravel()[self._order].astype(float))
        else:
            mixed = weights[self._order]
            indices = mixed.indices.astype(np.int64), mixed.indptr.astype(np.int64)
            self._weights = Weights(mixed.data.astype(float), *indices)

        # SciPy's own operations would take longer than scoring a thousand rows.
        own = sizes(self._activation, self._support.half_norms)
        vectors = np.repeat(np.arange(count), np.diff(weights.indptr))
        terms, self._terms = weights.data * own[vectors], np.zeros(count)
        np.maximum.at(self._terms, vectors, np.abs(terms))
        self._length, self._peak = _longest(weights.indices, terms), self._terms.max(initial=0)
        self._repeats = 1.0
        # No support vector lies beyond its margin, so |w|^2 is at most the sum of the weights.
        self._reach = _longest(weights.indices, np.sqrt(np.abs(terms)))
        in_range = max(own.max(initial=0), self._support.half_norms.max(initial=0)) < 1e15
        self._error = error if in_range else 0.0
        if self._error and self._length:
            # Equal vectors have equal errors, so their weights add up before they are squared.
            if len(np.unique(self._support.half_norms)) < count:
                kinds = np.unique(fingerprints(support), return_inverse=True)[1]
                merged = sparse.csr_array((terms, (kinds[vectors], weights.indices)), weights.shape)
                self._repeats = max(1.0, _longest(merged.indices, merged.data) / self._length)
            if self._outputs == 1:
                # A tile is added up in float32. Terms of one sign make its partial sums large.
                self._repeats *= 1 + _ONE_SIGN * abs(terms.sum()) / self._terms.sum()

    @cached_property
    def _coarse(self) -> tuple[Columns, float]:
        """The vectors in pairs, and their zoom."""
        rounded = self._support.in_pairs(Team(1), _ROOM)
        return interleave(rounded, self._order, COARSE), rounded.zoom

    @cached_property
    def _single(self) -> Columns:
        return interleave(self._support, self._order, SINGLE)

    @cached_property
    def _double(self) -> Columns:
        return interleave(self._support, self._order, DOUBLE)

    def float64_bounds(self, rows: Rows) -> np.ndarray:
        own = sizes(self._activation, rows.half_norms)
        return error_bounds(roundings(self._activation, rows, DOUBLE), own, self._terms, mixed=True)

    def stored(self, X: Matrix, team: Team) -> Rows:
        return _stored(X, self._frame, self._width, team)

    def rough_sums(self, rows: Rows, team: Team) -> tuple[np.ndarray, np.ndarray] | None:
        """The sums of a classifier and their bounds, if there is a quicker way than `sums`."""
        if not self._error:
            return None
        if coarse := suits_pairs(self._activation, self._support):
            rows = rows.rounded(self._coarse[1], team)
            bounds = self._rounding(rows, COARSE) * np.hypot(self._length, self._reach)
        elif (bounds := self._rounding(rows, SINGLE) * self._length).max() < self._error:
            return None
        if not np.median(bounds) < 0.25:  # Too many rows would be unsure of their side.
            return None
        columns = self._coarse[0] if coarse else self._single
        sums = self._apply(rows, np.arange(len(bounds)), columns, self._weights, team)
        sums[~np.isfinite(sums)] = 0
        return sums, bounds

    def _rounding(self, rows: Rows, like: np.ndarray) -> np.ndarray:
        """For each row, the bound on its error if the weights have a length of 1."""
        with np.errstate(over="ignore", invalid="ignore"):
            rounding = CAUTION * self._repeats * roundings(self._activation, rows, like)
        return np.where(rounding < 1e12, rounding, 1e100)

    def sums(self, rows: Rows, team: Team, decisive: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the bounds on what float32 has cost them."""
        every = np.arange(len(rows.half_norms))
        if not self._error:
            return self._apply(rows, every, self._double, self._weights, team), np.zeros(len(every))
        rounding = self._rounding(rows, SINGLE)
        bounds = np.where(rounding < 1e100, rounding * self._length, np.inf)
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


def _stored(X: Matrix, frame: Frame, width: int, team: Team) -> Rows:
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} features, and the model {width}.")
    return frame.store(X, team)


def _longest(columns: np.ndarray, terms: np.ndarray) -> float:
    """The largest length of a column."""
    return float(np.sqrt(np.bincount(columns, terms**2, minlength=1).max()))
