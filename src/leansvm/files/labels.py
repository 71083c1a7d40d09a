"""Labels: which rows have one, what type they get, and how one file's are found in another."""

import csv
import math
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from leansvm.files.tables import cells
from leansvm.files.tables.table import Column, Text
from leansvm.words import listing, note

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


def as_known(texts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels that were read as text, as the classes that they spell, if all of them do."""
    known = label_texts(classes)
    if not np.isin(texts, known).all():
        return texts
    order = np.argsort(known)
    return classes[order[np.searchsorted(known, texts, sorter=order)]]


def lone_label(text: str, earlier: Collection[str] = ()) -> float | str:
    """The label in a pipe's cell, where the rest of the column cannot be waited for.

    A number is one however it is written, so that all sensors agree on it. NaN is a missing label.
    """
    text = text.strip()
    if text in cells.markers({text, *earlier}):
        return math.nan
    try:
        return float(cells.plain(text))
    except ValueError:
        return text


def plain_labels(labels: np.ndarray) -> list[Any]:
    """Labels as Python values that JSON can hold, with whole numbers as integers."""

    def plain(label: Any) -> Any:
        if isinstance(label, float) and label.is_integer():
            return int(label)
        return label if isinstance(label, int | float | str) else str(label)

    return [plain(label) for label in labels.tolist()]


def label_texts(labels: np.ndarray) -> np.ndarray:
    """Labels as text, in which form labels from files of different formats can be compared."""
    distinct, places = np.unique(labels, return_inverse=True)
    return np.array([str(label) for label in plain_labels(distinct)])[places]


def spelt(labels: np.ndarray, spellings: dict[Any, str]) -> np.ndarray:
    """Labels as a table wrote them, where that is not how Python writes them."""
    if not spellings:
        return labels
    distinct, places = np.unique(labels, return_inverse=True)
    return np.array([spellings.get(label, str(label)) for label in distinct.tolist()])[places]


def rows_of_classes(labels: np.ndarray, classes: str, *, require_all: bool) -> np.ndarray:
    """A mask of the rows whose label is in a list with commas, and quotes if a label has one."""
    texts, places = np.unique(label_texts(labels), return_inverse=True)
    names = next(csv.reader([" ".join(classes.splitlines())], skipinitialspace=True), [])
    wanted = [name.strip() for name in names if name.strip()]
    numeric = labels.dtype.kind in "iuf"
    found = cells.closest(wanted, texts.tolist(), numeric)
    missing = [name for name, place in zip(wanted, found, strict=True) if place < 0]
    if len(missing) == len(wanted) or (missing and require_all):
        present = listing(label_texts(np.unique(labels)))
        raise ValueError(
            f"--classes: no row has the label {listing(missing) or repr(classes)}; "
            f"the labels are {present}"
        )
    return np.isin(places, found)


def place_of_label(text: str, classes: np.ndarray, option: str) -> int:
    """The place among the classes of one that an option names."""
    texts = label_texts(classes).tolist()
    [place] = cells.closest([text.strip()], texts, classes.dtype.kind in "iuf")
    if place < 0:
        raise ValueError(
            f"{option}: no row has the label {text!r}; the labels are {listing(texts)}"
        )
    return int(place)


def respelt(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A table's labels, each spelt as the only class that is like it, or "" if it is missing."""
    texts, places = np.unique(labels, return_inverse=True)
    known = label_texts(classes).tolist()
    absent = cells.markers({*texts.tolist(), *known}) - set(known)
    if classes.dtype.kind in "iuf":
        absent |= set(filter(cells.is_gap, texts.tolist()))
    spellings, changes = [], []
    found = cells.closest(texts.tolist(), known, numeric=classes.dtype.kind in "iuf")
    for text, place in zip(texts.tolist(), found, strict=True):
        spellings.append("" if text in absent else text if place < 0 else known[place])
        if (
            classes.dtype.kind not in "biuf"
            and spellings[-1]
            and cells.plain(spellings[-1]) != cells.plain(text)
        ):
            changes.append(f"{text!r} to {spellings[-1]!r}")
    if changes:
        note(f"Matched the labels to those of training: {listing(changes)}.")
    return np.array(spellings)[places]


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label as the class that is written like it, or as None, with a warning, if none is."""
    if labels.dtype.kind == "b" and classes.dtype.kind in "iuf":  # LIBSVM's models number them.
        labels = labels.astype(int)
    texts, places = np.unique(label_texts(labels), return_inverse=True)
    found = cells.closest(texts.tolist(), label_texts(classes).tolist(), labels.dtype.kind in "iuf")
    unknown = np.array(found) < 0
    if unknown.any():
        warnings.warn(
            f"{unknown[places].sum():,} of {len(labels):,} rows have a label that the model does "
            f"not know ({listing(texts[unknown])}); they count as errors",
            stacklevel=2,
        )
    return np.array([None if place < 0 else classes[place] for place in found])[places]
