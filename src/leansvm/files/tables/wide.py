"""The columns of text that is too wide for DuckDB, with the results that its casts would give."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from leansvm.files.tables import cells
from leansvm.files.tables.table import Column, Text

_PADDED = re.compile(r"(?m)^0\d")


def wide_columns(rows: Iterable[list[str]], kinds: dict[int, tuple[str, str]]) -> list[Column]:
    """For each place, its kind and decimal mark. All but numbers come as text."""
    marks = {place: mark for place, (kind, mark) in kinds.items() if kind == "numbers"}
    texts: dict[int, list[str]] = {place: [] for place in kinds if place not in marks}
    plain, lines = set(marks.values()) <= {"."}, []
    for row in rows:
        lines.append(_numbers([row[place] for place in marks], marks.values(), plain))
        for place, column in texts.items():
            column.append(row[place])
    table = np.stack(lines, axis=1) if lines else np.empty((len(marks), 0))
    numbers = dict(zip(marks, table, strict=True))
    return [numbers[place] if place in marks else Text.of(texts[place]) for place in kinds]


def _numbers(texts: list[str], marks: Iterable[str], plain: bool) -> np.ndarray:
    if plain and not _PADDED.search("\n".join(texts)):
        with suppress(ValueError):
            return np.array(texts, float)
    return np.fromiter(map(_number, texts, marks, strict=True), float)


def _number(text: str, mark: str) -> float:
    """NaN for a gap, and infinity for what the reader has to judge as text."""
    if not (_PADDED.match(text) or (mark != "." and "." in text)):
        with suppress(ValueError):
            return float(text.replace(",", ".") if mark == "," else text)
    return math.nan if cells.is_gap(text) else math.inf
