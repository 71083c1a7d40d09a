"""Rows of numbers from single lines, for a pipe, whose end cannot be waited for."""

import csv
import json
import math
from contextlib import suppress
from operator import itemgetter

import numpy as np
from scipy import sparse

from leansvm.files.libsvm_text import is_libsvm, parse_line
from leansvm.files.tables import cells
from leansvm.files.tables.column_names import choose, choose_all, distinct, numbered
from leansvm.files.tables.columns import names_rows
from leansvm.files.tables.layout import SEPARATORS
from leansvm.files.tables.records import SPACES
from leansvm.files.tables.settings import Settings
from leansvm.files.tables.table import ROW_NAMES

# A lone letter may well be a category.
_FLAGS = {word: float(k) for pair in cells.FLAGS for k, word in enumerate(pair) if len(word) > 1}

#: A row's label as it is written, its columns unless it has all, and its values.
type Line = tuple[str, list[int], list[float]]


class WrongHeader(ValueError):
    """Unlike a bad line, this would spoil all that follow."""


class Gap(ValueError):
    """A line lacks a reading, as lines may for a while in any stream."""


def format_of(first: str, settings: Settings, first_index: int) -> LibsvmLines | TableLines:
    """What reads the lines that start with this one."""
    if first.startswith("{"):
        return JsonLines(first, settings)
    if settings == Settings() and is_libsvm(first):
        return LibsvmLines(first_index)
    return TableLines(first, settings)


class LibsvmLines:
    def __init__(self, first_index: int) -> None:
        self._first, self.ends_in_label = first_index, False

    def parse(self, line: str) -> Line:
        label, indices, values = parse_line(line)
        if indices and indices[0] < self._first:
            raise ValueError(f"indices run from {self._first} (see --first-index)")
        return label, [index - self._first for index in indices], values

    def matrix(self, lines: list[Line]) -> sparse.csr_array:
        starts = np.cumsum([0, *(len(columns) for _, columns, _ in lines)])
        columns = [column for _, own, _ in lines for column in own]
        values = [value for _, _, own in lines for value in own]
        return sparse.csr_array((values, columns, starts), (len(lines), max([0, *columns]) + 1))


class TableLines:
    """The first line is a header if none of its cells is a number."""

    def __init__(self, first: str, settings: Settings) -> None:
        separator = settings.separator or next((c for c in SEPARATORS if c in first), SPACES)
        self._separator = None if separator == SPACES else separator
        self._settings, self._mark = settings, settings.decimal or "."
        self._trailing = first.endswith(separator) and first.count(separator) > 1
        texts = self._cells(first)
        self.named = (
            not any(map(cells.is_number, texts)) if settings.header is None else settings.header
        )
        self._name(distinct(texts) if self.named else numbered(len(texts)))
        self._settled = not self.named

    def _name(self, columns: list[str]) -> None:
        dropped = choose_all(self._settings.drop, columns, "--drop") | {ROW_NAMES}
        self.names = [name for name in columns if name not in dropped]
        if len(self.names) < 2:
            raise ValueError("the lines need a label and at least one feature")
        self.target = choose(self._settings.target or self.names[-1], columns, "--target")
        self.names = [name for name in self.names if name != self.target]
        #: Without the rest of a column, only its name can show that it numbers the rows.
        self.identifiers = [name for name in self.names if names_rows(name)]
        self.identifiers *= len(self.identifiers) < len(self.names)
        self.names = [name for name in self.names if name not in self.identifiers]
        self.ends_in_label = self.target == columns[-1]
        self._width, places = len(columns), {name: place for place, name in enumerate(columns)}
        self._pick = itemgetter(*(places[name] for name in [self.target, *self.names]))
        self._columns = columns

    def _cells(self, line: str) -> list[str]:
        if self._trailing:
            line = line.rstrip("\r ").removesuffix(self._separator or "")
        if '"' not in line:
            return line.split(self._separator)
        return next(csv.reader([line], delimiter=self._separator or " ", skipinitialspace=True))

    def _settle(self, line: str, texts: list[str]) -> None:
        """Check the header against the first line after it that has numbers or no gap."""
        self._settled = any(map(cells.is_number, texts))
        if not self._settled and not any(cells.is_gap(text.strip()) for text in texts):
            raise WrongHeader("the header must be one line, with nothing above it")
        # R names no column of row names. A line that is merely too long has no quotation marks.
        if len(texts) == self._width + 1 and (line.startswith('"') or not self._separator):
            self._name([ROW_NAMES, *self._columns])

    def parse(self, line: str) -> Line:
        texts = self._cells(line)
        if not self._settled:
            self._settle(line, texts)
        if len(texts) != self._width:
            raise ValueError(f"expected {self._width:,} cells, found {len(texts):,}")
        label, *texts = self._pick(texts)
        if self._mark == ".":
            with suppress(ValueError):  # Plain numbers are read many times sooner.
                if not math.isnan(sum(values := list(map(float, texts)))):
                    return label, [], values
        return label, [], list(map(self._number, self.names, texts, strict=True))

    def _number(self, name: str, text: str) -> float:
        if cells.is_gap(text.strip()):
            raise Gap(f"it lacks a cell in {name!r}")
        if (word := text.strip().lower()) in _FLAGS:
            return _FLAGS[word]
        # One line cannot show whether a comma marks decimals or thousands.
        ambiguous = "," in text and not self._settings.decimal
        if math.isnan(value := cells.number(text, self._mark)) or ambiguous:
            raise ValueError(
                f"{name!r} holds {text[:40]!r}, but a sensor sends numbers; "
                "see --drop, --target and --decimal"
            )
        return value

    def matrix(self, lines: list[Line]) -> np.ndarray:
        return np.array([values for *_, values in lines])


class JsonLines(TableLines):
    """An object on each line. The first one names the columns, and may lack the `target`."""

    def __init__(self, first: str, settings: Settings) -> None:
        self._settings, self._mark, self._settled, self.named = settings, ".", True, True
        self._separator, self._keys = None, list(self._object(first))
        absent = isinstance(settings.target, str) and settings.target.casefold() not in map(
            str.casefold, self._keys
        )
        self._keys += [str(settings.target)] * absent
        self._name(distinct(self._keys))
        self.ends_in_label = False

    def _object(self, line: str) -> dict[str, object]:
        try:
            if isinstance(found := json.loads(line), dict):
                return found
        except RecursionError:
            pass
        raise ValueError("it is no JSON object")

    def _cells(self, line: str) -> list[str]:
        found = self._object(line)
        return ["" if (cell := found.get(key)) is None else str(cell) for key in self._keys]
