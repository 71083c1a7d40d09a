"""Rows laid out as the two operands of a tile: as a panel, and as the columns that stream past it.

Both have the precision of an array `like`. With pairs (see `simd`), two features share an element.
"""

from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import compiled, inlined, internal
from leansvm.kernels.rows import Rows, dense_entry, sparse_entry, zoomed
from leansvm.kernels.simd import depth, element, lanes, put, store, zeros

#: An empty array stands for its precision, because compiled functions dispatch quickly on it.
#: The coarse one is pairs, for `Rows.rounded`. Its kernel values are float32.
COARSE, SINGLE, DOUBLE = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float64)
GROUP = 4
# Below this share of stored entries, four rows have too few features in common to be grouped.
_SCATTERED = 0.12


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


def floats(like: np.ndarray) -> np.ndarray:
    """The precision of the kernel values."""
    return SINGLE if like is COARSE else like


def are_scattered(rows: Rows) -> bool:
    return len(rows.values) < _SCATTERED * len(rows.half_norms) * rows.width


def interleave(rows: Rows, which: np.ndarray, like: np.ndarray) -> Columns:
    """Copy some rows as columns."""
    half_norms = rows.half_norms[which].astype(floats(like).dtype)
    if are_scattered(rows):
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


@inlined
def _place(rows: Rows, p: int, values: np.ndarray, at: int) -> None:
    """Put an entry of sparse rows into its cell of the element `at`."""
    cell = at * depth(values) + element(rows.features, p) % depth(values)
    entry = sparse_entry(rows, p)
    put(values, cell, entry if depth(values) == 1 else zoomed(rows, entry, p))


@internal
def _fill(rows: Rows, row: int, line: np.ndarray) -> None:
    start = rows.starts[row]
    for k in range(rows.width):
        entry = dense_entry(rows, start, k)
        put(line, k, entry if depth(line) == 1 else zoomed(rows, entry, start + k))


@compiled
def _copy(
    rows: Rows, which: np.ndarray, values: np.ndarray, features: np.ndarray, starts: np.ndarray
) -> None:
    for j, row in enumerate(which):
        for p in range(rows.starts[row], rows.starts[row + 1]):
            place = starts[j] + p - rows.starts[row]
            features[np.uint64(place)] = element(rows.features, p) // depth(values)
            _place(rows, p, values, place)


@compiled
def _interleave(
    rows: Rows, which: np.ndarray, values: np.ndarray, features: np.ndarray, starts: np.ndarray
) -> None:
    if rows.dense:
        line = np.zeros(-(-rows.width // depth(values)), values.dtype)
        for j, row in enumerate(which):
            group, member = divmod(j, GROUP)
            end = group * len(line)
            _fill(rows, row, line)
            for k in range(len(line)):
                features[np.uint64(end + k)] = k
                values[np.uint64((end + k) * GROUP + member)] = line[k]
            starts[group + 1] = end + len(line)
        return
    places = np.zeros(rows.width, np.int64)  # One past where each feature was last put.
    end = 0
    for j, row in enumerate(which):
        group, member = divmod(j, GROUP)
        for p in range(rows.starts[row], rows.starts[row + 1]):
            feature = np.uint64(element(rows.features, p) // depth(values))
            new = places[feature] <= starts[group]
            features[np.uint64(end)] = feature
            end += new
            place = end if new else places[feature]
            places[feature] = place
            _place(rows, p, values, (place - 1) * GROUP + member)
        starts[group + 1] = end


@internal
def panel_height(rows: Rows, which: np.ndarray, width: int) -> int:
    longest = 0
    for row in which:
        longest = max(longest, rows.starts[row + 1] - rows.starts[row])
    return min(rows.width, longest * width) + 1


@internal
def pack(
    rows: Rows, members: np.ndarray, panel: np.ndarray, slots: np.ndarray, half_norms: np.ndarray
) -> int:
    """Transpose rows into the panel, and return the count of lines that sparse ones take.

    Sparse rows get a line only for the features that they use, and `slots` gives its offset. All
    other features share the first line, which stays zero.
    """
    width = lanes(panel)
    line = np.zeros(-(-rows.width // depth(panel)) if rows.dense else 1, panel.dtype)
    for k in range(len(line)):
        slots[k] = k * width
        store(panel, k * width, zeros(panel))
    store(half_norms, 0, zeros(half_norms))
    used = 0
    for lane, row in enumerate(members):
        half_norms[lane] = rows.half_norms[row]
        if rows.dense:
            _fill(rows, row, line)
            for k in range(len(line)):
                panel[np.uint64(k * width + lane)] = line[k]
        else:
            for p in range(rows.starts[row], rows.starts[row + 1]):
                feature = np.uint64(element(rows.features, p) // depth(panel))
                if not slots[feature]:
                    used += width
                    slots[feature] = used
                    store(panel, used, zeros(panel))
                _place(rows, p, panel, slots[feature] + lane)
    return used // width + 1


@inlined
def unpack(rows: Rows, members: np.ndarray, panel: np.ndarray, slots: np.ndarray) -> None:
    """Free the lines that sparse rows took."""
    for row in members[: 0 if rows.dense else len(members)]:
        for p in range(rows.starts[row], rows.starts[row + 1]):
            slots[np.uint64(element(rows.features, p) // depth(panel))] = 0
