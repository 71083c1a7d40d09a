"""Rows in the form that the compiled loops read: moved, scaled, and sparse where that pays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.kernels.jit import compiled, summing
from leansvm.kernels.simd import element
from leansvm.model.matrices import Matrix, as_dense, extremes, is_sparse, moved

# A stored entry costs about as much as three dense ones, and a sparse row has a fixed cost too.
_DENSITY = 1 / 3
_ROW_COST = 4
_SAMPLE = 128
GROUP = 4
# From this width on, a table with a place for each feature is worth avoiding.
_WIDE = 2**16
# Below this share of stored entries, four rows have too few features in common to be grouped.
_SCATTERED = 0.12
#: Beyond this half norm a row is *far*: |a|^2 + |b|^2 - 2 a.b would lose too many digits of its
#: distances, so in float64 they are taken from differences.
FAR = 1e3


class Rows(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`. Dense rows leave `features` empty."""

    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    half_norms: np.ndarray
    width: int
    dense: bool


class Columns(NamedTuple):
    """Rows in groups of four, so that one load of the other operand serves four products.

    Group g uses `features[starts[g]:starts[g + 1]]`, and has four `values` for each of them.
    Rows that share few features are not `grouped`: each is a sparse row, padded to fours.
    """

    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    half_norms: np.ndarray
    grouped: bool


class Frame(NamedTuple):
    """Rows are stored as `(x - origin) * scale`. An empty origin is zero.

    The scale is a power of two, which costs no digit.
    """

    origin: np.ndarray
    scale: float
    dense: bool
    #: If there are any, these features come first, in order, and no room is left for unused ones.
    features: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def suiting(cls, X: Matrix, scale: float, movable: bool) -> Frame:
        """The frame in which rows like a sample of these are quickest to work on.

        Only kernels of distances are `movable`.
        """
        count, width = X.shape
        origin = np.empty(0)
        if is_sparse(X) and X.nnz < _DENSITY * count * width:
            if width > max(_WIDE, X.nnz):
                return cls(origin, scale, False, np.union1d(X.indices, [0]))
            return cls(origin, scale, dense=False)
        sample: np.ndarray = as_dense(X[:: max(1, count // _SAMPLE)])
        if movable and count:
            # The median keeps rounding small. A common lowest value, such as the background of an
            # image or the "no" of an indicator, does too, and turns those entries into zeros.
            ordered = np.sort(sample, axis=0)
            lowest, quartile, median = ordered[[0, len(sample) // 4, len(sample) // 2]]
            origin = np.asarray(np.where(lowest == quartile, lowest, median))
            sample = sample - origin
        stored = np.count_nonzero(sample) + _ROW_COST * len(sample)
        return cls(origin, scale, dense=bool(stored > _DENSITY * sample.size))

    def for_far_rows(self, X: Matrix) -> Frame:
        """The frame that moves only narrow columns. In a wide one, a move could cost digits."""
        if len(self.features):
            return self
        low, high = extremes(X)
        origin = self.origin if len(self.origin) else np.clip(0.0, low, high)
        return self._replace(origin=np.where((high / 2 - low / 2) * self.scale < FAR, origin, 0))

    def store(self, X: Matrix) -> Rows:
        count, width = X.shape
        if is_sparse(X) and not self.dense:
            held: sparse.csr_array = moved(X, self.origin) if self.origin.any() else X
            if not held.has_canonical_format:
                held = held.copy()
                held.sum_duplicates()
            values = np.multiply(held.data[: held.nnz], self.scale, dtype=float)
            features, starts = held.indices.astype(np.uint32), held.indptr.astype(np.int64)
        else:
            # Numba would compile once more for each layout and for writable arrays.
            X = np.ascontiguousarray(as_dense(X)).view()
            X.flags.writeable = False
            origin = self.origin if len(self.origin) else np.zeros(width)
            # Room for every entry saves a counting pass; pages that stay unused are never mapped.
            values, starts = np.empty(X.size + 1), np.zeros(count + 1, np.int64)
            features = np.empty(0 if self.dense else X.size + 1, np.uint32)
            _from_dense(X, origin, self.scale, values, features, starts)
            values, features = values[: starts[-1]], features[: starts[-1]]
        if len(self.features):
            features, width = self._renumbered(features)
        half_norms = np.empty(count)
        _half_norms(values, starts, half_norms)
        return Rows(values, features, starts, half_norms, width, self.dense)

    def _renumbered(self, features: np.ndarray) -> tuple[np.ndarray, int]:
        """The features' new numbers, and the width that they need."""
        places = np.searchsorted(self.features, features)
        new = self.features.take(places, mode="clip") != features
        others, ranks = np.unique(features[new], return_inverse=True)
        places[new] = len(self.features) + ranks
        return places.astype(np.uint32), len(self.features) + len(others)


def interleave(rows: Rows, which: np.ndarray, like: np.ndarray) -> Columns:
    """Copy some rows as columns, in the precision of the array `like`."""
    half_norms = rows.half_norms[which].astype(like.dtype)
    if len(rows.values) < _SCATTERED * len(rows.half_norms) * rows.width:
        starts = np.zeros(len(which) + 1, np.int64)
        np.cumsum(
            (rows.starts[which + 1] - rows.starts[which] + GROUP - 1) & -GROUP, out=starts[1:]
        )
        values, features = np.zeros(starts[-1], like.dtype), np.zeros(starts[-1], np.uint32)
        _copy(rows, which, values, features, starts)
        return Columns(values, features, starts, half_norms, False)
    starts = np.zeros(-(-len(which) // GROUP) + 1, np.int64)
    entries = (len(starts) - 1) * rows.width
    if not rows.dense:
        entries = min(entries, np.sum(rows.starts[which + 1] - rows.starts[which]))
    values, features = np.zeros(entries * GROUP, like.dtype), np.empty(entries + 1, np.uint32)
    _interleave(rows, which, values, features, starts)
    return Columns(values, features, starts, half_norms, True)


@compiled
def _from_dense(
    X: np.ndarray,
    origin: np.ndarray,
    scale: float,
    values: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
) -> None:
    dense, end = len(features) == 0, np.uint64(0)
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            value = (X[i, k] - origin[k]) * scale
            values[end] = value
            if not dense:
                features[end] = k
            end += np.uint64(dense or value != 0)
        starts[i + 1] = end


@summing
def _half_norms(values: np.ndarray, starts: np.ndarray, half_norms: np.ndarray) -> None:
    for i in range(len(half_norms)):
        total = 0.0
        for p in range(starts[i], starts[i + 1]):
            total += element(values, p) ** 2
        half_norms[i] = total / 2


@compiled
def _copy(
    rows: Rows, which: np.ndarray, values: np.ndarray, features: np.ndarray, starts: np.ndarray
) -> None:
    for j, row in enumerate(which):
        for p in range(rows.starts[row], rows.starts[row + 1]):
            place = np.uint64(starts[j] + p - rows.starts[row])
            values[place], features[place] = element(rows.values, p), element(rows.features, p)


@compiled
def _interleave(
    rows: Rows, which: np.ndarray, values: np.ndarray, features: np.ndarray, starts: np.ndarray
) -> None:
    if rows.dense:
        for j, row in enumerate(which):
            group, member = divmod(j, GROUP)
            first, end = rows.starts[row], group * rows.width
            for k in range(rows.width):
                features[np.uint64(end + k)] = k
                values[np.uint64((end + k) * GROUP + member)] = element(rows.values, first + k)
            starts[group + 1] = end + rows.width
        return
    places = np.zeros(rows.width, np.int64)  # One past where each feature was last put.
    end = 0
    for j, row in enumerate(which):
        group, member = divmod(j, GROUP)
        for p in range(rows.starts[row], rows.starts[row + 1]):
            feature = element(rows.features, p)
            new = places[feature] <= starts[group]
            features[np.uint64(end)] = feature
            end += new
            place = end if new else places[feature]
            places[feature] = place
            values[np.uint64((place - 1) * GROUP + member)] = element(rows.values, p)
        starts[group + 1] = end
