"""Rows from lines of text that never end: LIBSVM text, or numbers with separators and a label."""

import csv
import logging
import re
from collections.abc import Callable, Collection, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.files.tables.column_names import choose, choose_all, distinct, numbered
from leansvm.files.tables.table import ROW_NAMES
from leansvm.fleet.sensor.sources import MAX_ENTRIES, Feed, label_of
from leansvm.fleet.wire.messages import Label
from leansvm.fleet.wire.packing import MAX_VALUE, MAX_WIDTH

MAX_LINE = 2**22
_CHUNK = 2**18
# This many bad lines in a row, before as many good ones have come, mean that an option is wrong.
_PROBATION = 20
_LIBSVM = re.compile(r"[-+.\deE]+(\s+\d+:[^\s:,;]+)*\s*(#.*)?")

log = logging.getLogger("leansvm.fleet")


class _WrongHeader(ValueError):
    """Unlike a bad line, this would spoil all that follow."""


class _Libsvm:
    def __init__(self, first_index: int) -> None:
        self._first = first_index

    def parse(self, line: str) -> tuple[str, Any]:
        label, *fields = line.partition("#")[0].split()
        try:
            pairs = [field.split(":") for field in fields]
            columns = [int(index) - self._first for index, _ in pairs]
            values = [float(value) for _, value in pairs]
        except ValueError:
            raise ValueError("expected 'label index:value ...'") from None
        if isinstance(label_of(label), str) or columns != sorted(set(columns)):
            raise ValueError("expected a number, and then indices that increase")
        if columns and not 0 <= columns[0] <= columns[-1] < MAX_WIDTH:
            raise ValueError(f"indices run from {self._first} (see --first-index) to {MAX_WIDTH:,}")
        _check(values)
        return label, (columns, values)

    def matrix(self, rows: list[Any]) -> Any:
        starts = np.cumsum([0, *(len(columns) for columns, _ in rows)])
        columns, values = ([each for row in rows for each in row[part]] for part in (0, 1))
        return sparse.csr_array((values, columns, starts), (len(rows), max([0, *columns]) + 1))


class _Delimited:
    def __init__(self, first: str, settings: dict[str, Any]) -> None:
        separator = settings.get("separator") or next((c for c in "\t;,|" if c in first), "space")
        self._separator = {"tab": "\t", "space": None}.get(separator, separator)
        self._settings, self._comma = settings, settings.get("decimal") in ("comma", ",")
        cells = self._cells(first)
        self.named = settings.get("header", not any(map(self._is_number, cells)))
        self._name(distinct(cells) if self.named else numbered(len(cells)))
        self._settled = not self.named

    def _name(self, columns: list[str]) -> None:
        dropped = choose_all(self._settings.get("drop", []), columns, "--drop") | {ROW_NAMES}
        self.names = [name for name in columns if name not in dropped]
        if len(self.names) < 2:
            raise ValueError("the lines need a label and at least one feature")
        self.target = choose(self._settings.get("target", self.names[-1]), columns, "--target")
        self.names = [name for name in self.names if name != self.target]
        self._width, places = len(columns), {name: place for place, name in enumerate(columns)}
        self._pick = itemgetter(*(places[name] for name in [self.target, *self.names]))
        self._columns = columns

    def _cells(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split(self._separator)
        return next(csv.reader([line], delimiter=self._separator or " ", skipinitialspace=True))

    def _is_number(self, cell: str) -> bool:
        try:
            float(cell.replace(",", ".") if self._comma else cell)
        except ValueError:
            return False
        return True

    def _settle(self, cells: list[str]) -> None:
        """Check the header against the line after it."""
        self._settled = True
        if not any(map(self._is_number, cells)):
            raise _WrongHeader("the header must be one line, with nothing above it")
        if len(cells) == self._width + 1:  # R names no column of row names.
            self._name([ROW_NAMES, *self._columns])

    def parse(self, line: str) -> tuple[str, Any]:
        cells = self._cells(line)
        if not self._settled:
            self._settle(cells)
        if len(cells) != self._width:
            raise ValueError(f"expected {self._width:,} cells, found {len(cells):,}")
        label, *texts = self._pick(cells)
        try:
            values = list(
                map(float, [t.replace(",", ".") for t in texts] if self._comma else texts)
            )
        except ValueError:
            name, text = next(
                e for e in zip(self.names, texts, strict=True) if not self._is_number(e[1])
            )
            raise ValueError(
                f"{name!r} holds {text[:40]!r}, but a sensor sends numbers; "
                "see --drop, --target and --decimal"
            ) from None
        _check(values)
        return label, values

    def matrix(self, rows: list[Any]) -> Any:
        return np.array(rows)


def _check(values: list[float]) -> None:
    if not sum(map(abs, values)) <= MAX_VALUE or len(values) > MAX_ENTRIES:
        raise ValueError(f"a value is NaN, infinite or beyond {MAX_VALUE:g}, or they are too many")


class LineReader:
    """Turns text into batches for a `Feed` as soon as it comes. It skips and counts bad lines.

    The first line shows the format, and is a header if none of its cells is a number.

    Parameters
    ----------
    read : function
        Returns up to so many bytes as soon as it has some, and none at the end.
    classes : collection of labels, optional
        Pass over the rows with other labels.
    first_index : {0, 1}, default=1
    **settings
        `target`, `drop`, `header`, `separator` and `decimal`, as in `leansvm.files.read`.

    Examples
    --------
    >>> from io import BytesIO
    >>> reader = LineReader(BytesIO(b"heat,state\\n20.5,empty\\n").read1)
    >>> next(iter(reader)), reader.feed.names
    ((array([[20.5]]), ['empty']), ['heat'])
    """

    def __init__(
        self,
        read: Callable[[int], bytes],
        *,
        classes: Collection[Label] | None = None,
        first_index: Any = 1,
        **settings: Any,
    ) -> None:
        for option in settings.keys() - {"target", "drop", "header", "separator", "decimal"}:
            raise ValueError(f"--{option} is for files, not for standard input")
        self._read, self._classes = read, classes
        self._first, self._settings = first_index, settings
        self._format: _Libsvm | _Delimited | None = None
        self._kind: type | None = None
        self._number = self._good = self._in_a_row = 0
        self._fault = ""
        #: The feed for these rows, which learns the names of their columns, and the bad lines.
        self.feed, self.skipped = Feed(), 0

    def __iter__(self) -> Iterator[tuple[Any, list[Label]]]:
        for lines in self._chunks():
            if found := [row for line in lines if (row := self._row(line))]:
                assert self._format is not None
                yield self._format.matrix([row for _, row in found]), [label for label, _ in found]
        if self._fault and not self._good:
            raise ValueError(self._fault)

    def _chunks(self) -> Iterator[list[str]]:
        rest = b""
        while chunk := self._read(_CHUNK):
            whole, ended, rest = (rest + chunk).rpartition(b"\n")
            rest = rest[: MAX_LINE + 1]
            if ended:
                yield whole.decode("utf-8-sig", "replace").split("\n")
        yield [rest.decode("utf-8-sig", "replace")]

    def _row(self, line: str) -> tuple[Label, Any] | None:
        self._number += 1
        if not (stripped := line.strip()) or stripped[0] == "#":
            return None
        if self._format is None and self._open(stripped):
            return None
        assert self._format is not None
        try:
            if len(line.encode()) > MAX_LINE:
                raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
            text, row = self._format.parse(line)
            label = label_of(text)
            self._kind = self._kind or type(label)
            if self._kind is int and isinstance(label, str):
                raise ValueError(f"the label {label!r} is not a number, as the earlier ones were")
        except _WrongHeader as error:
            raise ValueError(
                f"standard input, line {self._number} has no number: {error}"
            ) from None
        except (ValueError, csv.Error) as error:
            self._skip(f"standard input, line {self._number:,}: {error}")
            return None
        self._good, self._in_a_row = self._good + 1, 0
        if self._classes is None or label in self._classes:
            return (text.strip() if self._kind is str else label), row
        return None

    def _open(self, line: str) -> bool:
        """Learn the format from the first line, and say whether that is a header."""
        if not self._settings and _LIBSVM.fullmatch(line):
            self._format, self.feed.first_index = _Libsvm(self._first), self._first
            return False
        self._format = table = _Delimited(line, self._settings)
        if table.named:
            self.feed.names, self.feed.target = table.names, table.target
        return table.named

    def _skip(self, fault: str) -> None:
        self.skipped, self._in_a_row, self._fault = self.skipped + 1, self._in_a_row + 1, fault
        if self._in_a_row >= _PROBATION > self._good:
            raise ValueError(fault)
        if not self.skipped & (self.skipped - 1):  # The log grows with the logarithm of the count.
            log.warning("Skipped %s (%s so far).", fault, f"{self.skipped:,}")
