"""Labels as users write them: 1, +1 and 1.0 are one label, which is written as 1."""

import csv
import io
import re
import warnings
from typing import Any

import numpy as np

from leansvm.cli.output import listing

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


def header(classes: np.ndarray) -> str:
    """The classes as a line of CSV. An apostrophe marks text that a spreadsheet would run."""
    cells = [f"'{text}" if _FORMULA.match(text) else text for text in label_texts(classes)]
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def rows_of_classes(labels: np.ndarray, classes: str, *, require_all: bool) -> np.ndarray:
    """A mask of the rows whose label is in a comma-separated list."""
    texts = label_texts(labels)
    wanted = [name.strip() for name in classes.split(",") if name.strip()]
    if labels.dtype.kind in "iuf":
        wanted = [_number_text(name) for name in wanted]
    mask = np.isin(texts, wanted)
    missing = [name for name in wanted if name not in texts]
    if not mask.any() or (missing and require_all):
        present = listing(label_texts(np.unique(labels)))
        raise ValueError(
            f"--classes: no row has the label {listing(missing) or repr(classes)}; "
            f"the labels are {present}"
        )
    return mask


def _number_text(name: str) -> str:
    try:
        return str(int(name) if name.isdecimal() else plain_labels(np.array([float(name)]))[0])
    except ValueError:
        return name


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label as the class that is written like it, or as None, with a warning, if none is."""
    if labels.dtype.kind == "b" and classes.dtype.kind in "iuf":  # LIBSVM's models number them.
        labels = labels.astype(int)
    texts, places = np.unique(label_texts(labels), return_inverse=True)
    known = dict(zip(label_texts(classes), classes, strict=True))
    unknown = ~np.isin(texts, list(known))
    if unknown.any():
        warnings.warn(
            f"{unknown[places].sum():,} of {len(labels):,} rows have a label that the model does "
            f"not know ({listing(texts[unknown])}); they count as errors",
            stacklevel=2,
        )
    return np.array([known.get(text) for text in texts])[places]


def accuracy(labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> float:
    """The share of right predictions, with a warning about labels that the model cannot give."""
    return float(np.mean(as_classes(labels, classes) == predicted))
