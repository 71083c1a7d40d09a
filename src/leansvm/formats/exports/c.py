"""The format "c": one C99 header, which allocates nothing and needs only math.h."""

import re
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from leansvm.files.labels import label_texts, spelt
from leansvm.formats.exports.portable import Portable
from leansvm.formats.exports.source import rendered


def write(model: BaseEstimator, metadata: dict[str, Any], name: str) -> bytes:
    portable = Portable.of(model, "C")
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name.rpartition(".")[0] or name).strip("_")
    filters = {"reals": partial(_reals, double=portable.double), "wholes": _lines, "text": _text}
    return rendered(
        "model.h.jinja",
        portable,
        filters,
        S=stem if stem[:1].isalpha() else f"model_{stem}".rstrip("_"),
        real="double" if portable.double else "float",
        f="" if portable.double else "f",
        names=label_texts(spelt(portable.classes, metadata.get("spellings", {}))).tolist(),
    )


def _reals(values: ArrayLike, double: bool) -> str:
    numbers = np.ravel(np.asarray(values, np.float64 if double else np.float32))
    return _lines([f"{each!s}{'' if double else 'f'}" for each in numbers])


def _lines(values: Any) -> str:
    """C has no empty arrays."""
    items = [str(each) for each in values] or ["0"]
    return ",\n    ".join(", ".join(items[k : k + 8]) for k in range(0, len(items), 8))


def _text(text: str) -> str:
    """A string literal, in which no sign can end a comment or make a trigraph."""
    escaped = re.sub(rb"[^\w .,:;=+()<>-]", lambda m: b"\\%03o" % m[0][0], text.encode())
    return f'"{escaped.decode()}"'
