"""Rows in the form that the compiled loops read: the user's own, or sparse where that pays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.kernels.jit import compiled, inlined, read_only, summing
from leansvm.kernels.simd import element
from leansvm.kernels.threads import Team, parts
from leansvm.model.matrices import Matrix, as_dense, extremes, is_sparse, moved

# A stored entry costs about as much as three dense ones, and a sparse row has a fixed cost too.
_DENSITY = 1 / 3
_ROW_COST = 4
_SAMPLE = 128
# From this width on, a table with a place for each feature is worth avoiding.
_WIDE = 2**16
#: Beyond this half norm a row is *far*: |a|^2 + |b|^2 - 2 a.b would lose too many digits of its
#: distances, so in float64 they are taken from differences.
FAR = 1e3
#: What it costs to read an entry from memory, in multiplications.
READING = 30


class Rows(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`, less the `origin` if dense, times the `scale`.

    The values keep the user's type, so they need no copy. Dense rows leave `features` empty.
    """

    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    half_norms: np.ndarray
    width: int
    dense: bool
    origin: np.ndarray
    scale: float
    #: If not 1, the rows are rounded to multiples of its inverse, and are multiplied as integers.
    zoom: float = 1.0

    def rounded(self, zoom: float, team: Team) -> Rows:
        return self._replace(zoom=zoom)._measured(team)

    def in_pairs(self, team: Team, room: float = 1.0) -> Rows:
        """Rounded as finely as pairs allow, if other rows may be `room` times as long."""
        longest = room * (2 * self.half_norms.max()) ** 0.5
        # A product has to fit an int32, and each entry an int16.
        finest = self.rounded(45_000 / longest, team)
        return finest if finest.half_norms.max() < np.inf else self.rounded(32_000 / longest, team)

    def _measured(self, team: Team) -> Rows:
        count = len(self.starts) - 1
        rows = self._replace(half_norms=np.empty(count))
        tasks = parts(count, READING * len(self.values) / max(count, 1), team)
        team.map(lambda part: _measure(rows, part.start, min(part.stop, count)), tasks)
        return rows


class Frame(NamedTuple):
    """Rows are read as `(x - origin) * scale`. An empty origin is zero.

    The scale is a power of two, which costs no digit.
    """

    origin: np.ndarray
    scale: float
    dense: bool
    #: If there are any, these features come first, in order, and no room is left for unused ones.
    features: np.ndarray = np.empty(0, np.int64)
    #: Whether 64-bit indices are copied as 32-bit ones, which spares compiling the tiles twice.
    narrow: bool = True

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
        sample: np.ndarray = as_dense(X[:: max(1, count // _SAMPLE)]).astype(float)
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

    def store(self, X: Matrix, team: Team | None = None) -> Rows:
        (count, width), team = X.shape, team or Team(1)
        origin = self.origin if len(self.origin) or not self.dense else np.zeros(width)
        if self.dense:
            values, features = np.ravel(as_dense(X)), np.empty(0, np.uint32)
            starts = np.arange(count + 1) * width
        elif is_sparse(X):
            held: sparse.csr_array = moved(X, origin) if origin.any() else X
            if not held.has_canonical_format:
                held = held.astype(float)
                held.sum_duplicates()
            values, starts = held.data[: held.nnz], held.indptr.astype(np.int64, copy=False)
            features = held.indices
            if self.narrow or features.itemsize == 4:
                features = features.astype(np.int32, copy=False).view(np.uint32)
        else:
            values, features, starts = _entries(X, origin if len(origin) else np.zeros(width), team)
        if len(self.features):
            features, width = self._renumbered(features)
        values, features, starts = map(read_only, (values, features, starts))
        rows = Rows(values, features, starts, np.empty(0), width, self.dense, origin, self.scale)
        return rows._measured(team)

    def _renumbered(self, features: np.ndarray) -> tuple[np.ndarray, int]:
        """The features' new numbers, and the width that they need."""
        places = np.searchsorted(self.features, features)
        new = self.features.take(places, mode="clip") != features
        others, ranks = np.unique(features[new], return_inverse=True)
        places[new] = len(self.features) + ranks
        return places.astype(np.uint32), len(self.features) + len(others)


def _entries(X: np.ndarray, origin: np.ndarray, team: Team) -> tuple[np.ndarray, ...]:
    """The values, features and starts of the entries of `X - origin` that are not zero."""
    X, starts = read_only(X), np.zeros(len(X) + 1, np.int64)
    tasks = parts(len(X), READING * X.shape[1], team)
    team.map(lambda part: _count(X[part], origin, starts[1:][part]), tasks)
    np.cumsum(starts, out=starts)
    values = np.empty(starts[-1], float if origin.any() else X.dtype)
    features = np.empty(starts[-1], np.uint32)
    team.map(lambda part: _collect(X[part], origin, starts[part.start :], values, features), tasks)
    return values, features, starts


@compiled
def _count(X: np.ndarray, origin: np.ndarray, counts: np.ndarray) -> None:
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            count += X[i, k] != origin[k]
        counts[i] = count


@compiled
def _collect(
    X: np.ndarray, origin: np.ndarray, starts: np.ndarray, values: np.ndarray, features: np.ndarray
) -> None:
    for i in range(X.shape[0]):
        k, end, stop = np.uint64(0), np.uint64(starts[i]), np.uint64(starts[i + 1])
        while end < stop:  # A zero is overwritten, which is quicker than a branch.
            values[end], features[end] = X[i, k] - origin[k], k
            end, k = end + np.uint64(X[i, k] != origin[k]), k + np.uint64(1)


@inlined
def dense_entry(rows: Rows, start: int, feature: int) -> float:
    return (element(rows.values, start + feature) - element(rows.origin, feature)) * rows.scale


@inlined
def sparse_entry(rows: Rows, place: int) -> float:
    return element(rows.values, place) * rows.scale


@inlined
def zoomed(rows: Rows, entry: float, place: int) -> float:
    """An entry in whole steps. It is rounded by lot, or equal entries would all err one way."""
    mixed = np.uint32(np.uint32(place) * np.uint32(0x9E3779B1))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    return np.floor(entry * rows.zoom + (np.int32(mixed) * 2.0**-32 + 0.5))


@summing
def _measure(rows: Rows, first: int, stop: int) -> None:
    """Fill the half norms. A row that is too large for pairs gets infinity."""
    for i in range(first, stop):
        total, excess, start = 0.0, 0, rows.starts[i]
        for k in range(rows.starts[i + 1] - start):
            entry = dense_entry(rows, start, k) if rows.dense else sparse_entry(rows, start + k)
            if rows.zoom != 1:
                entry = zoomed(rows, entry, start + k)
                excess += abs(entry) >= 2**15
            total += entry * entry
        fits = rows.zoom == 1 or (total < 2**31 and not excess)
        rows.half_norms[i] = total / (2 * rows.zoom**2) if fits else np.inf
