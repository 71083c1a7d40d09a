"""The format "libsvm"."""

import re
from typing import Any

from sklearn.base import BaseEstimator

from leansvm.formats.libsvm.estimators import from_libsvm
from leansvm.formats.libsvm.export import to_libsvm
from leansvm.formats.libsvm.text import model_text, parse_model
from leansvm.formats.saving import ModelFile


def write(model: BaseEstimator, metadata: dict[str, Any], name: str) -> bytes:
    return model_text(to_libsvm(model, metadata.get("first_index")))


def recognises(content: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*svm_type\s", content) is not None


def read(content: bytes) -> ModelFile:
    try:
        model = from_libsvm(parse_model(content))
    except ValueError as error:
        raise ValueError(f"is a damaged or truncated LIBSVM model: {error}") from None
    return ModelFile(model, {"first_index": model.first_index}, None)
