"""Labels and tables as lines of output."""

import csv
import io
import re
from collections.abc import Iterable

import numpy as np

from leansvm.files.labels import label_texts

_FORMULA = re.compile(r"(?![+-]\d+([.,]\d*)?([eE][+-]?\d+)?\Z)\s*[=+\-@]")
_SPECIAL = re.compile(r'[,"=+\-@]|^$')


def csv_line(labels: Iterable[str]) -> str:
    """Labels as a line of CSV. An apostrophe marks text that a spreadsheet would run."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{text}" if _FORMULA.match(text) else text for text in labels)
    return line.getvalue().removesuffix("\r\n")


def csv_lines(columns: dict[str, np.ndarray]) -> list[str]:
    """A header, and a line for each row."""
    cells = [
        ["" if value != value else str(value) for value in each.tolist()]
        if each.dtype.kind == "f" and (each % 1 != 0).any()
        else label_lines(each, as_csv=True)
        for each in columns.values()
    ]
    return [csv_line(columns), *map(",".join, zip(*cells, strict=True))]


def label_lines(labels: np.ndarray, as_csv: bool) -> list[str]:
    """A line for each label. One with a line break is always quoted."""
    texts = label_texts(labels).tolist()
    if labels.dtype.kind in "biuf":
        return texts
    quoted = {
        text: csv_line([text])
        for text in set(texts)
        if (as_csv and _SPECIAL.search(text)) or re.search("[\r\n]", text)
    }
    return [quoted.get(text, text) for text in texts]
