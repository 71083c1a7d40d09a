"""A row of numbers as bytes, without loss and in the narrowest form. docs/protocol.md has it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

MAX_WIDTH = 2**20
#: The squares of larger values, summed over a stream, could overflow.
MAX_VALUE = 1e30

_DENSE, _BITMAP, _SHORT_INDICES, _LONG_INDICES = range(4)
_INDEX_TYPES: dict[int, np.dtype] = {
    _SHORT_INDICES: np.dtype("<u2"),
    _LONG_INDICES: np.dtype("<u4"),
}
# In order of size. Type 0 takes no bytes: every value that is listed is 1.
_TYPES = [np.dtype(name) for name in ("V0", "u1", "i1", "<i2", "<i4", "<f4", "<f8")]
_SIZES = np.array([each.itemsize for each in _TYPES])


def canonical(X: Any) -> sparse.csr_array:
    """A copy of the rows in float64 CSR form, with sorted indices and no stored zeros."""
    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def with_width(X: sparse.csr_array, width: int) -> sparse.csr_array:
    """The same rows with columns of zeros added, or with their last columns cut off."""
    if width < X.shape[1]:
        return X[:, :width]
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))


def pack_rows(X: sparse.csr_array) -> list[bytes]:
    """Pack each of some canonical rows."""
    counts = np.diff(X.indptr).astype(np.int64)
    spans = np.where(counts, np.append(0, X.indices)[X.indptr[1:]] + 1, 0)
    types = _narrowest(X)
    sizes, map_sizes = _SIZES[types], (spans + 7) // 8
    lengths = [
        spans * sizes.clip(1),
        np.where(map_sizes < 2**16, 2 + map_sizes + counts * sizes, np.inf),
        np.where(spans <= 2**16, counts * (2 + sizes), np.inf),
        counts * (4 + sizes),
    ]
    plans = np.argmin(lengths, axis=0), types, spans, X.indptr[:-1], X.indptr[1:]
    return [
        _pack(layout, kind, span, X.indices[start:stop], X.data[start:stop])
        for layout, kind, span, start, stop in zip(*(plan.tolist() for plan in plans), strict=True)
    ]


def _narrowest(X: sparse.csr_array) -> np.ndarray:
    """For each row, the first type that holds all its values."""
    types = np.full(X.shape[0], len(_TYPES) - 1)
    for kind in reversed(range(len(_TYPES) - 1)):
        with np.errstate(invalid="ignore", over="ignore"):
            misfits = X.data != (X.data.astype(_TYPES[kind]) if kind else 1)
        types[np.diff(np.append(0, misfits.cumsum())[X.indptr]) == 0] = kind
    return types


def _pack(layout: int, kind: int, span: int, columns: np.ndarray, values: np.ndarray) -> bytes:
    if layout == _DENSE:
        line = np.zeros(span, _TYPES[kind := kind or 1])
        line[columns] = values
        return bytes([kind]) + line.tobytes()
    if layout == _BITMAP:
        used = np.zeros(span, bool)
        used[columns] = True
        places = ((span + 7) // 8).to_bytes(2, "little") + _pack_bits(used)
    else:
        places = columns.astype(_INDEX_TYPES[layout]).tobytes()
    numbers = values.astype(_TYPES[kind]).tobytes() if kind else b""
    return bytes([layout << 4 | kind]) + places + numbers


def unpack_rows(rows: Sequence[bytes], limit: int = MAX_WIDTH) -> sparse.csr_array:
    """Undo `pack_rows`. The result is as wide as its last entry needs, and at most `limit`."""
    parts = [(np.empty(0, np.int64), np.empty(0)), *map(_unpack, rows)]
    starts = np.cumsum([len(columns) for columns, _ in parts])
    with np.errstate(invalid="ignore"):  # A signalling NaN is refused below, like any other.
        columns, values = map(np.concatenate, zip(*parts, strict=True))
    check_values(values)
    if (width := int(columns.max(initial=-1)) + 1) > limit:
        raise ValueError(f"a row has the wrong width: {width:,} features, not {limit:,}")
    X = sparse.csr_array((values, columns, starts), shape=(len(rows), width))
    if not X.has_canonical_format:
        raise ValueError("the indices of a row do not increase")
    X.eliminate_zeros()
    return X


def _unpack(row: bytes) -> tuple[np.ndarray, np.ndarray]:
    layout, kind = divmod(row[0], 16) if row else (_DENSE, 0)
    if layout > _LONG_INDICES or kind >= len(_TYPES) or (layout, kind) == (_DENSE, 0):
        raise ValueError("a row has an unknown form")
    size = _TYPES[kind].itemsize
    if layout == _DENSE:
        columns, start = np.arange((len(row) - 1) // size), 1
    elif layout == _BITMAP:
        start = 3 + int.from_bytes(row[1:3], "little")
        columns = np.flatnonzero(_unpack_bits(row[3:start]))
    else:
        index = _INDEX_TYPES[layout]
        columns = np.frombuffer(row, index, (len(row) - 1) // (index.itemsize + size), 1)
        start = 1 + columns.nbytes
    if len(row) != start + size * len(columns):
        raise ValueError("a row's length does not fit its form")
    return columns, np.frombuffer(row[start:], _TYPES[kind]) if kind else np.ones(len(columns))


def check_values(values: np.ndarray) -> None:
    """Refuse values that no model could be trained on."""
    if not (np.abs(values) <= np.float64(MAX_VALUE)).all():
        raise ValueError(f"a value is NaN, infinite or beyond {MAX_VALUE:g}")


def as_cells(X: sparse.csr_array) -> list[dict[int, float]]:
    """Each row as `Bits.row` takes it."""
    columns, values, starts = X.indices.tolist(), X.data.tolist(), X.indptr.tolist()
    return [dict(zip(columns[a:b], values[a:b], strict=True)) for a, b in pairwise(starts)]


def from_cells(rows: Sequence[dict[int, float]], width: int) -> sparse.csr_array:
    """Undo `as_cells`, for rows of at most this width."""
    columns = [column for row in rows for column in row]
    if max(columns, default=0) >= width:
        raise ValueError(f"a row has the wrong width: over {width:,} features")
    values = np.array([value for row in rows for value in row.values()], float)
    check_values(values)
    starts = np.cumsum([0, *map(len, rows)])
    return canonical(sparse.csr_array((values, np.array(columns, int), starts), (len(rows), width)))


def _pack_bits(bits: np.ndarray) -> bytes:
    """Eight flags to a byte, the first in the lowest bit."""
    return np.packbits(bits, bitorder="little").tobytes()


def _unpack_bits(content: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(content, np.uint8), bitorder="little")
