"""Rows from lines of text that never end: LIBSVM text, cells with separators, or JSON."""

import csv
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from leansvm.files.labels import MAX_CLASSES, lone_label
from leansvm.files.lines import (
    Gap,
    JsonLines,
    LibsvmLines,
    Line,
    TableLines,
    WrongHeader,
    format_of,
)
from leansvm.files.tables.settings import Settings
from leansvm.fleet.sensor.sources import MAX_ENTRIES, Feed, label_of
from leansvm.fleet.wire.packing import MAX_VALUE, MAX_WIDTH
from leansvm.fleet.wire.terms import Label
from leansvm.model.matrices import Matrix
from leansvm.words import quoted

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


def is_whole_label(label: str, known: Iterable[str]) -> bool:
    """Whether the last cell of a line without an end is not just the start of another label."""
    return bool(label) and not any(each != label and each.startswith(label) for each in known)


class LineReader:
    """Turns text into batches for a `Feed` as soon as it comes. It skips and counts bad lines.

    The first line shows the format, and is a header if it has cells of which none is a number.

    Parameters
    ----------
    read : function
        Returns up to so many bytes as soon as it has some, and none at the end.
    classes : collection of labels, optional
        Pass over the rows with other labels.
    first_index : {0, 1}, default=1
    watch : function, optional
        Is given the rows of each batch, labelled or not, and which lines they are among its lines.
    feed : Feed, optional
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
        watch: Callable[[Matrix | None, list[bool]], None] | None = None,
        feed: Feed | None = None,
        **settings: Any,
    ) -> None:
        for option in settings.keys() - {"target", "drop", "header", "separator", "decimal"}:
            raise ValueError(f"--{option} is for files, not for standard input")
        self._read, self._watch = read, watch
        self._classes = classes and {*classes, *(lone_label(str(each)) for each in classes)}
        self._first, self._settings = first_index, Settings(**settings)
        self._format: LibsvmLines | TableLines | None = None
        self._kind: type | None = None
        self._labels: dict[str, Label] = {}
        self._number = self._good = self._in_a_row = 0
        self._fault = ""
        #: The feed for these rows, which learns the names of their columns, and the bad lines.
        self.feed, self.skipped = feed or Feed(), 0

    def __iter__(self) -> Iterator[tuple[Matrix, list[Label]]]:
        for lines in self._chunks():
            rows = [self._row(line) for line in filter(self._is_row, lines)]
            found = [row for row in rows if row]
            X = self._format.matrix([row for _, row in found]) if found and self._format else None
            if self._watch and rows:
                self._watch(X, [*map(bool, rows)])
            if labelled := [k for k, (label, _) in enumerate(found) if label is not None]:
                assert X is not None
                yield X[labelled], [found[k][0] for k in labelled]
        if self._fault and not self._good:
            raise ValueError(self._fault)

    def _chunks(self) -> Iterator[list[str]]:
        rest = b""
        while chunk := self._read(_CHUNK):
            whole, ended, rest = (rest + chunk).rpartition(b"\n")
            rest = rest[: MAX_LINE + 1]
            if ended:
                yield whole.decode("utf-8-sig", "replace").split("\n")
        if self._is_whole(last := rest.decode("utf-8-sig", "replace")):
            yield [last]
        elif last.strip():
            log.warning("The last line has no end and may be torn, so it is left out for now.")

    def _is_whole(self, line: str) -> bool:
        """Whether a line without an end shows that nothing of it is missing."""
        if self._format is None or isinstance(self._format, JsonLines):
            return True
        try:
            label = self._format.parse(line)[0].strip()
        except ValueError, csv.Error:
            return False
        return self._format.ends_in_label and is_whole_label(label, self._labels)

    def _is_row(self, line: str) -> bool:
        self._number += 1
        if not (stripped := line.strip()) or stripped[0] == "#":
            return False
        return self._format is not None or not self._open(stripped)

    def _row(self, line: str) -> tuple[Any, Line] | None:
        """A row whose label is None is not to be sent."""
        assert self._format is not None
        try:
            if len(line.encode()) > MAX_LINE:
                raise ValueError(f"it is longer than {MAX_LINE:,} bytes")
            text, columns, values = row = self._format.parse(line)
            _check(columns, values)
            if (label := self._labels.get(text := text.strip())) is None:
                if (value := lone_label(text, self._labels)) != value:
                    self._good, self._in_a_row = self._good + 1, 0
                    self.skipped += self._watch is None
                    return None, row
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
            self._in_a_row += not isinstance(error, Gap)
            self._skip(f"standard input, line {self._number:,}: {error}")
            return None
        self._good, self._in_a_row = self._good + 1, 0
        wanted = self._classes is None or label in self._classes
        return ((text if self._kind is str else label) if wanted else None), row

    def _open(self, line: str) -> bool:
        """Learn the format from the first line, and say whether that is a header."""
        self._format = found = format_of(line, self._settings, self._first)
        if isinstance(found, LibsvmLines):
            self.feed.first_index = self._first
        elif found.named:
            self.feed.names, self.feed.target = found.names, found.target
            if found.identifiers:
                log.warning("Left out, like identifiers: %s.", quoted(found.identifiers))
        return type(found) is TableLines and found.named

    def _skip(self, fault: str) -> None:
        self.skipped, self._fault = self.skipped + 1, fault
        if self._in_a_row >= _PROBATION > self._good:
            raise ValueError(fault)
        if not self.skipped & (self.skipped - 1):  # The log grows with the logarithm of the count.
            log.warning("Skipped %s (%s so far).", fault, f"{self.skipped:,}")
