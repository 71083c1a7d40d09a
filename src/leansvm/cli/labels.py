"""Labels as users write them, and how those of one file are found in another."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from leansvm.cli.output import listing, note
from leansvm.files import cells

_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?\Z)\s*[=+\-@]")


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


def csv_line(labels: Iterable[str]) -> str:
    """Labels as a line of CSV. An apostrophe marks text that a spreadsheet would run."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{text}" if _FORMULA.match(text) else text for text in labels)
    return line.getvalue().removesuffix("\r\n")


def header(classes: np.ndarray) -> str:
    """The classes as a line of CSV."""
    return csv_line(label_texts(classes))


def label_lines(labels: np.ndarray, as_csv: bool) -> list[str]:
    """A line for each label. One with a line break is always quoted."""
    texts = label_texts(labels).tolist()
    if labels.dtype.kind in "biuf":
        return texts
    quoted = {text: csv_line([text]) for text in set(texts) if as_csv or re.search("[\r\n]", text)}
    return [quoted.get(text, text) for text in texts]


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


def accuracy(labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> float:
    """The share of right predictions, with a warning about labels that the model cannot give."""
    return float(np.mean(as_classes(labels, classes) == predicted))
