"""Where a sensor's rows come from: a recording that can be read again, or a feed that cannot."""

import warnings
import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from leansvm.files.labels import lone_label
from leansvm.files.tables.table import ROW_NAMES, Table, kind_of
from leansvm.fleet.wire.packing import MAX_WIDTH, canonical, check_values, with_width
from leansvm.fleet.wire.terms import Label, Layout, check_label
from leansvm.model.matrices import well_formed
from leansvm.words import quoted

# Sparse rows that are this full are a table, whose last column would not have gone unused.
_FULL, _LEAST_FOR_FULL = 0.9, 10
_VALUES_AT_ONCE, _NAMES = 2**21, 500_000
#: A row with so many values besides zeros always fits into a message.
MAX_ENTRIES = 80_000


def label_of(text: str, earlier: Collection[str] = ()) -> Label:
    """A `lone_label` that can be sent."""
    if (label := lone_label(text, earlier)) != label:
        raise ValueError("the label is missing")
    check_label(label)
    if isinstance(label, str) and (not label.isprintable() or "\ufffd" in label):
        raise ValueError(f"the label {text!r} is not text in UTF-8")
    return label if isinstance(label, str) else int(label)


def checked(X: Any, y: Any) -> tuple[Any, np.ndarray]:
    X, y = check_array(well_formed(X), accept_sparse="csr", ensure_min_features=0), np.asarray(y)
    y = np.array(y.tolist()) if y.dtype.kind == "O" else y.astype(str) if y.dtype.kind == "S" else y
    if y.shape != (X.shape[0],) or y.dtype.kind not in "biufU":
        raise ValueError("a sensor needs one label for each row, as a number or text")
    for label in np.unique(y).tolist():
        check_label(label)
    if X.size:
        check_values(np.array([X.min(), X.max()], float))
    if X.shape[1] > MAX_ENTRIES and (X != 0).sum(axis=1).max() > MAX_ENTRIES:
        raise ValueError(f"a row has more than {MAX_ENTRIES:,} values besides zeros")
    return X, y


def _layout(
    width: int, exact: bool, first_index: Any, names: Sequence[str] | None, target: str | None
) -> Layout:
    if width > MAX_WIDTH or (exact and not width):
        raise ValueError(f"a sensor sends 1 to {MAX_WIDTH:,} features, not {width:,}")
    if names is None:
        return Layout(width, exact, first_index)
    if not len({*names, target}) - 1 == len(names) == width or sum(map(len, names)) > _NAMES:
        raise ValueError(f"{width:,} features need as many distinct names, of sensible length")
    return Layout(width, exact, first_index, tuple(map(str, names)), target)


class Recording:
    """Rows with an end, which can be read again after a restart.

    Parameters
    ----------
    X, y : arrays
        The rows, dense or sparse, and their labels.
    names : list of str, optional
        The names of the columns, which have to be those of the other sensors.
    target : str, optional
        The name of the label, by which the model finds it in a table.
    first_index : {0, 1}, optional
        For rows of LIBSVM text, the index of the first column. Such rows may be narrower or wider
        than those of other sensors, unless they are as full as a table.

    Examples
    --------
    >>> Recording([[20.5, 0], [23.1, 410]], ["empty", "in use"], names=["heat", "light"]).size
    2
    """

    live = False

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        names: Sequence[str] | None = None,
        target: str | None = None,
        first_index: int | None = None,
    ) -> None:
        self._X, self._y = checked(X, y)
        self.size, width = self._X.shape
        self.labels = set(np.unique(self._y).tolist())
        #: Whether one class follows the other, so that hard rows would have none to balance them.
        self.sorted = 0 < np.count_nonzero(self._y[1:] != self._y[:-1]) < len(self.labels)
        full = self.size >= _LEAST_FOR_FULL and self._X.size > _FULL * self.size * width
        exact = first_index is None or full
        self.layout: Layout | None = _layout(width, exact, first_index, names, target)

    def has(self, position: int) -> bool:
        return position < self.size

    def ended(self, position: int) -> bool:
        return position >= self.size

    def peek(self, position: int, count: int) -> tuple[sparse.csr_array, np.ndarray]:
        """Up to `count` rows from this position on, and one at least."""
        part = slice(
            position, position + min(count, _VALUES_AT_ONCE * self.size // (self._X.size + 1) + 1)
        )
        return canonical(self._X[part]), self._y[part]

    def passed(self, count: int) -> None:
        """Note that the first of the rows last seen are decided."""


def table_recording(table: Table, y: np.ndarray) -> Recording:
    """The numbers of a table. Like `train` it leaves out row numbers, but it fills no cells."""
    for name, column in table.columns.items():
        if (kind := kind_of(column)) != "numbers" and name != ROW_NAMES:
            raise ValueError(
                f"the column {name!r} holds {kind.replace('categories', 'text')}, but a sensor "
                f"sends numbers; --drop {name!r} leaves it out"
            )
    unused = [name for name in table.names if name in table.identifiers or name == ROW_NAMES]
    if not (names := [name for name in table.names if name not in unused]):
        raise ValueError("no column is left to learn from")
    if unused:
        warnings.warn(f"Left out, like identifiers: {quoted(unused)}.", stacklevel=2)
    X = np.column_stack([np.asarray(table.columns[name]) for name in names])
    if (gaps := np.isnan(X)).any():
        where = quoted(np.array(names)[gaps.any(axis=0)].tolist())
        if (broken := gaps.any(axis=1)).all():
            raise ValueError(f"every row lacks a cell in {where}; --drop leaves out a column")
        warnings.warn(f"Skipped {broken.sum():,} rows that lack a cell in {where}.", stacklevel=2)
        X, y = X[~broken], y[~broken]
    if y.dtype.kind == "U":
        texts, codes = np.unique(y, return_inverse=True)
        if all(isinstance(n := lone_label(text), float) and n == n for text in texts.tolist()):
            y = np.array(list(map(label_of, texts.tolist())))[codes]
    if not table.origin.named:
        return Recording(X, y)
    return Recording(X, y, names=names, target=table.origin.target)


class Feed:
    """Rows that arrive while the sensor runs, and cannot be read again.

    Parameters
    ----------
    names, target, first_index
        As in `Recording`. With `first_index`, later rows may be wider than earlier ones.

    Examples
    --------
    >>> feed = Feed()
    >>> feed.put([[20.5, 0]], ["empty"])
    >>> feed.end()
    """

    live, sorted = True, False

    def __init__(
        self,
        *,
        names: Sequence[str] | None = None,
        target: str | None = None,
        first_index: int | None = None,
    ) -> None:
        self.names, self.target, self.first_index = names, target, first_index
        self.layout: Layout | None = None
        #: The most features that the hub takes, as far as is known.
        self.widest = MAX_WIDTH
        self.labels: set[Any] = set()
        self._X, self._y = sparse.csr_array((0, 1)), np.empty(0)
        self._start, self._ended = 0, False
        #: Names the log that the rows come from, if one can be read again, and its rows so far.
        self.origin, self._passed = 0, 0

    def put(self, X: Any, y: Any) -> None:
        """Add rows. Invalid ones raise ValueError, and leave the feed as it was."""
        X, y = checked(X, y)
        exact = self.first_index is None
        layout = _layout(X.shape[1], exact, self.first_index, self.names, self.target)
        if exact and self.layout not in (None, layout):
            raise ValueError(f"these rows have {X.shape[1]:,} features, unlike those before them")
        if self.layout and (y.dtype.kind == "U") != (self._y.dtype.kind == "U"):
            raise ValueError("the labels mix text and numbers")
        self.layout = layout if exact else _layout(0, False, self.first_index, None, None)
        X, width = canonical(X), max(X.shape[1], self._X.shape[1])
        if self.backlog:
            X = sparse.vstack(
                [with_width(each, width) for each in (self._X[self._start :], X)], "csr"
            )
            y = np.concatenate([self._y[self._start :], y])
        self._X, self._y, self._start = with_width(X, width), y, 0

    def end(self) -> None:
        """Say that no more rows will come."""
        self._ended = True

    @property
    def backlog(self) -> int:
        """The rows that are still to be decided."""
        return len(self._y) - self._start

    def has(self, position: int) -> bool:
        if self._X.shape[1] > self.widest:
            X, y = self._X[self._start :], self._y[self._start :]
            fitting = np.diff(X[:, self.widest :].indptr) == 0
            if not fitting.all():
                warnings.warn(
                    f"Skipping rows beyond the hub's {self.widest} features.", stacklevel=2
                )
            self._X, self._y, self._start = X[fitting][:, : self.widest], y[fitting], 0
        return self.backlog > 0

    def ended(self, position: int) -> bool:
        return self._ended and not self.backlog

    def peek(self, position: int, count: int) -> tuple[sparse.csr_array, np.ndarray]:
        part = slice(self._start, self._start + count)
        return self._X[part], self._y[part]

    def passed(self, count: int) -> None:
        self._start, self._passed = self._start + count, self._passed + count

    def begin(self, origin: int) -> None:
        """Say that the next rows come from the start of this log, unless the last came from it."""
        if origin != self.origin:
            self.origin, self._passed = origin, 0

    def skip_to(self, count: int) -> None:
        """Pass over the first so many rows of the log, as far as they have come."""
        self.passed(max(0, min(count - self._passed, self.backlog)))


def checksums(X: sparse.csr_array, y: np.ndarray, position: int, before: int) -> np.ndarray:
    """The checksum of a stream up to and with each of these rows, given that of those before.

    It depends on the values, labels and their places, but not on types, widths or batches.
    """
    distinct, codes = np.unique(y, return_inverse=True)
    texts = (label if isinstance(label, str) else str(int(label)) for label in distinct.tolist())
    labels = np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)[codes]
    entries = _mixed(X.data.view(np.uint64) + _mixed(X.indices.astype(np.uint64)))
    sums = np.diff(np.append(np.uint64(0), entries.cumsum())[X.indptr])
    places = np.arange(position, position + len(y), dtype=np.uint64)
    rows = _mixed(sums + _mixed(labels + _mixed(places)))
    return ((rows.cumsum() + np.uint64(before)) % np.uint64(2**62)).astype(np.int64)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64, under which every bit of a number changes half of the result."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers
