"""The format "python": one module for CPython and MicroPython, with the standard library alone."""

import base64
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from leansvm.files.labels import plain_labels
from leansvm.files.tables.cells import FLAGS, GAPS
from leansvm.formats.exports.portable import Portable
from leansvm.formats.exports.source import rendered

# MicroPython's compiler holds a whole literal several times over.
_LINE = 3072


def write(model: BaseEstimator, metadata: dict[str, Any], name: str) -> bytes:
    portable = Portable.of(model, "Python")
    filters = {"reals": partial(_packed, code="d" if portable.double else "f"), "plain": ascii}
    filters |= {"doubles": partial(_packed, code="d"), "wholes": _wholes}
    words = dict.fromkeys(sorted(GAPS)) | {word: k for pair in FLAGS for k, word in enumerate(pair)}
    features = [(column, int(reading), *more) for column, reading, *more in portable.features]
    classes = plain_labels(portable.classes)
    return rendered(
        "model.py.jinja", portable, filters, classes=classes, features=features, words=words
    )


def _wholes(values: np.ndarray) -> str:
    return _packed(values, "H" if values.max(initial=0) < 2**16 else "i")


def _packed(values: ArrayLike, code: str) -> str:
    """Literals would each be an object, of several times the size."""
    text = base64.b64encode(np.asarray(values, f"<{code}").tobytes()).decode()
    lines = "".join(f'    "{text[k : k + _LINE]}",\n' for k in range(0, len(text), _LINE))
    return f'_numbers("{code}", (\n{lines}))'
