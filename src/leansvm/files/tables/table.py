"""Rows with named columns of numbers, dates and text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

MAX_COLUMNS = 25_000
#: The name that pandas gives a first column without one, which holds the names of the rows.
ROW_NAMES = "Unnamed: 0"


class NoRows(ValueError):
    """A table has columns, but no rows."""


@dataclass(frozen=True)
class Text:
    """A column of text, as each row's place in the distinct `values`. An empty cell is ""."""

    codes: np.ndarray
    values: np.ndarray
    #: What has been worked out about the values, for all columns that are cut from this one.
    shared: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Text:
        """The column with these cells."""
        cells = list(texts)
        # Sorting their hashes is the quickest way to learn that no two names are alike.
        start = cells[:1000]
        if len(set(start)) == len(start):
            hashes = np.sort(np.fromiter(map(hash, cells), np.int64, len(cells)))
            if np.diff(hashes).all():
                return cls(np.arange(len(cells), dtype=np.int32), np.fromiter(cells, object))
        places = dict(zip(dict.fromkeys(cells), count()))
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return cls(codes, np.fromiter(places, object))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Text:
        return Text(self.codes[rows], self.values, self.shared)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def renamed(self, values: Iterable[str]) -> Text:
        """The column with a new text for each value. Values that become equal are merged."""
        merged = Text.of(values)
        return merged[self.codes]

    def tolist(self) -> list[str]:
        """The cells."""
        return self.values[self.codes].tolist()


#: Numbers are float64 with NaN for a missing cell, and dates are datetime64[s] with NaT.
type Column = np.ndarray | Text


class Origin(NamedTuple):
    """The layout of a table's file, by which a later file without a header is understood."""

    #: All its columns, with the target and those that were dropped.
    columns: tuple[str, ...] = ()
    target: str | None = None
    named: bool = True


class Schema(NamedTuple):
    """The columns that a model needs."""

    #: "numbers", "categories", "dates" or "text" for each name, or None if it is not used.
    kinds: dict[str, str | None]
    origin: Origin
    #: "dmy" or "mdy" for each column whose dates were written in that order.
    date_orders: dict[str, str]
    #: Whether times with a zone are turned into UTC. Models of the first release ignore the zone.
    utc: bool = True

    @property
    def stored_kinds(self) -> dict[str, str]:
        """The columns that are used, each with its `kind_of`."""
        used = {name: kind for name, kind in self.kinds.items() if kind}
        return {name: "categories" if kind == "text" else kind for name, kind in used.items()}


@dataclass(frozen=True)
class Table:
    """The feature columns of a table, with their values as stored.

    ``table[rows]`` takes rows by indices, a slice or a mask. `TableEncoder` turns a table into
    numbers.

    Attributes
    ----------
    columns : dict
        For each name, an array of float64 or datetime64, or `Text`.
    identifiers : frozenset of str
        The columns that only tell rows apart. Some rows of a table may no longer show that.
    literal : frozenset of str
        The columns in which a text such as "NA" is a category, not a missing cell.
    date_orders : dict
        "dmy" or "mdy" for each column whose dates were written in that order.
    origin : Origin
    prose : frozenset of str
        The columns that are learnt from as free text.
    trends : dict
        The columns that only grow with time, and for each whether that growth is a feature.

    Examples
    --------
    >>> table = Table({"size": np.array([1.0, 2.5]), "colour": Text.of(["red", "blue"])})
    >>> table.shape, table.names, table[[1]].columns["colour"].tolist()
    ((2, 2), ['size', 'colour'], ['blue'])
    """

    columns: dict[str, Column]
    identifiers: frozenset[str] = frozenset()
    literal: frozenset[str] = frozenset()
    date_orders: dict[str, str] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    prose: frozenset[str] = frozenset()
    trends: dict[str, bool] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self.columns)

    @property
    def is_mixed(self) -> bool:
        """Whether there are categories or dates to learn from."""
        used = (each for name, each in self.columns.items() if name not in self.identifiers)
        return any(kind_of(column) != "numbers" for column in used)

    def with_prose(self, names: Iterable[str]) -> Table:
        """The table with these columns as free text too."""
        prose = self.prose | frozenset(names)
        return replace(self, prose=prose, identifiers=self.identifiers - prose)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, rows: Any) -> Table:
        if isinstance(rows, tuple):  # scikit-learn's splitters ask for [rows, ...].
            rows = rows[0]
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else slice(0)
        return replace(self, columns={name: each[rows] for name, each in self.columns.items()})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The table as a matrix, if it holds nothing but numbers."""
        matrix = np.empty(self.shape, dtype)
        for place, (name, column) in enumerate(self.columns.items()):
            if kind_of(column) != "numbers":
                raise ValueError(f"column {name!r} holds {kind_of(column)}, not numbers")
            if np.isnan(column).any():  # type: ignore[arg-type]
                raise ValueError(f"column {name!r} has missing cells")
            matrix[:, place] = column
        return matrix


def kind_of(column: Column) -> str:
    """One of "numbers", "categories" and "dates"."""
    if isinstance(column, Text):
        return "categories"
    return "dates" if column.dtype.kind == "M" else "numbers"


def as_times(column: np.ndarray) -> np.ndarray:
    """Dates or numbers as floats. A missing one counts as the earliest."""
    values = np.where(np.isnan(column), np.nan, column.astype(float))
    return np.nan_to_num(values, nan=np.nanmin(values))


def joined(parts: Sequence[Any]) -> Column:
    """Columns of one kind, end to end."""
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], Text):
        return np.concatenate(parts)
    starts = np.cumsum([0] + [len(part.values) for part in parts])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
    return Text.of(value for part in parts for value in part.values)[codes]
