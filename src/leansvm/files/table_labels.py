"""The label column of a table: which rows have a label, and what type the labels get."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from leansvm.files import cells
from leansvm.files.table import Column, Text

# One-vs-one training solves a problem for each pair: half a million at this limit.
MAX_CLASSES = 1000
# Up to this many labels are believed to be classes, however few rows they have.
FEW_CLASSES = 20
SKIPPED = "Skipped {:,} of {:,} rows without a label."


def missing_labels(column: Column, literal: bool) -> np.ndarray:
    """A mask of the rows without a label."""
    if not isinstance(column, Text):
        return np.isnan(column)
    absent = {""}
    if not literal:
        filled = [text for text in column.values[:1000] if not cells.is_gap(text)]
        numeric = len(filled) > 1 and all(map(cells.is_number, filled))
        absent = set(filter(cells.is_gap, column.values)) if numeric else set()
        absent |= cells.markers(column.values)
    return np.array([text in absent for text in column.values], dtype=bool)[column.codes]


def are_classes(numbers: np.ndarray) -> bool:
    """Whether numbers are whole and recur, as classes do and measurements do not."""
    values = np.unique(numbers[: 100 * MAX_CLASSES])
    if len(values) > MAX_CLASSES or (numbers != np.floor(numbers)).any():
        return False
    numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    return len(values) <= FEW_CLASSES or len(numbers) >= (2 if numbered else 20) * len(values)


def typed_labels(column: Text, numeric: bool, literal: bool) -> tuple[np.ndarray, dict[Any, str]]:
    """Labels as integers or booleans if all plainly are, or else as text, and their spellings.

    If they are `numeric`, 1 and 1.0 are one label, with the spelling that more rows have.
    """
    counts = column.counts
    used = np.flatnonzero(counts)
    texts = column.values[used].tolist()
    keys: list[Any] = texts
    if not literal and {text.lower() for text in texts} <= {"true", "false"}:
        keys = [text.lower() == "true" for text in texts]
    elif numeric:
        keys = list(map(cells.plain, texts))
        if all(re.fullmatch(r"-?\d+\.000", text) for text in texts):  # Not thousands, but a format.
            keys = [text[:-4] for text in texts] if "0.000" in texts or "-1.000" in texts else keys
        if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", key) for key in keys):
            keys = list(map(int, keys))
    spellings = {keys[place]: texts[place] for place in np.argsort(counts[used])}
    if isinstance(keys[0], str):
        keys, spellings = [spellings[key] for key in keys], {}
    # So many labels are a mistake, and may be long texts that a fixed width would multiply.
    labels = np.array(keys, object if len(keys) > MAX_CLASSES else None)
    unusual = {key: text for key, text in spellings.items() if text != str(key)}
    return labels[np.cumsum(counts > 0) - 1][column.codes], unusual


def typed_like(texts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Labels that were read as text, with the type that some of them got, if all can have it."""
    if labels.dtype.kind == "b":
        return np.strings.lower(texts) == "true"
    if labels.dtype.kind in "if":
        with suppress(ValueError):
            return texts.astype(np.int64)
        with suppress(ValueError):
            numbers = texts.astype(float)
            return numbers if (numbers % 1).any() else numbers.astype(np.int64)
    return texts
