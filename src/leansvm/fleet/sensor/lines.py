"""Rows from lines of text that never end: LIBSVM text, or numbers with separators and a label."""

import csv
import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any

from leansvm.files.labels import MAX_CLASSES, lone_label
from leansvm.files.lines import LibsvmLines, Line, TableLines, WrongHeader, format_of
from leansvm.files.tables.settings import Settings
from leansvm.fleet.sensor.sources import MAX_ENTRIES, Feed, label_of
from leansvm.fleet.wire.messages import Label
from leansvm.fleet.wire.packing import MAX_VALUE, MAX_WIDTH
from leansvm.model.matrices import Matrix

MAX_LINE = 2**22
_CHUNK = 2**18
# This many bad lines in a row, before as many good ones have come, mean that an option is wrong.
_PROBATION = 20

log = logging.getLogger("leansvm.fleet")


def _check(columns: list[int], values: list[float]) -> None:
    if not sum(map(abs, values)) <= MAX_VALUE or len(values) > MAX_ENTRIES:
        raise ValueError(f"a value is NaN, infinite or beyond {MAX_VALUE:g}, or they are too many")
    if columns and columns[-1] >= MAX_WIDTH:
        raise ValueError(f"a sensor sends at most {MAX_WIDTH:,} features")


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
        first_index: int = 1,
        **settings: Any,
    ) -> None:
        for option in settings.keys() - {"target", "drop", "header", "separator", "decimal"}:
            raise ValueError(f"--{option} is for files, not for standard input")
        self._read = read
        self._classes = classes and {*classes, *(lone_label(str(each)) for each in classes)}
        self._first, self._settings = first_index, Settings(**settings)
        self._format: LibsvmLines | TableLines | None = None
        self._kind: type | None = None
        self._labels: dict[str, Label] = {}
        self._number = self._good = self._in_a_row = 0
        self._fault = ""
        #: The feed for these rows, which learns the names of their columns, and the bad lines.
        self.feed, self.skipped = Feed(), 0

    def __iter__(self) -> Iterator[tuple[Matrix, list[Label]]]:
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

    def _row(self, line: str) -> tuple[Label, Line] | None:
        self._number += 1
        if not (stripped := line.strip()) or stripped[0] == "#":
            return None
        if self._format is None and self._open(stripped):
            return None
        assert self._format is not None
        try:
            if len(line.encode()) > MAX_LINE:
                raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
            text, columns, values = row = self._format.parse(line)
            _check(columns, values)
            if (label := self._labels.get(text := text.strip())) is None:
                label = label_of(text, self._labels)
                if len(self._labels) < MAX_CLASSES:
                    self._labels[text] = label
            self._kind = self._kind or type(label)
            if self._kind is int and isinstance(label, str):
                raise ValueError(f"the label {label!r} is not a number, as the earlier ones were")
        except WrongHeader as error:
            raise ValueError(
                f"standard input, line {self._number} has no number: {error}"
            ) from None
        except (ValueError, csv.Error) as error:
            self._skip(f"standard input, line {self._number:,}: {error}")
            return None
        self._good, self._in_a_row = self._good + 1, 0
        if self._classes is None or label in self._classes:
            return (text if self._kind is str else label), row
        return None

    def _open(self, line: str) -> bool:
        """Learn the format from the first line, and say whether that is a header."""
        self._format = found = format_of(line, self._settings, self._first)
        if isinstance(found, LibsvmLines):
            self.feed.first_index = self._first
        elif found.named:
            self.feed.names, self.feed.target = found.names, found.target
        return self.feed.names is not None

    def _skip(self, fault: str) -> None:
        self.skipped, self._in_a_row, self._fault = self.skipped + 1, self._in_a_row + 1, fault
        if self._in_a_row >= _PROBATION > self._good:
            raise ValueError(fault)
        if not self.skipped & (self.skipped - 1):  # The log grows with the logarithm of the count.
            log.warning("Skipped %s (%s so far).", fault, f"{self.skipped:,}")
