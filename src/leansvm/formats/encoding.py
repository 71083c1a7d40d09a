"""Estimators as JSON values plus a list of arrays, and back. docs/model-file.md has the format."""

import inspect
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from leansvm.formats.classes import ADDED, CLASSES, check_consistent, find_class, to_keep
from leansvm.model.matrices import well_formed


class UnknownToThisRelease(Exception):
    """The file names a class or a parameter that only a later release has."""


def encode(value: Any, arrays: list[np.ndarray], template: bool = False) -> Any:
    """Turn a value into JSON data that refers to its arrays by their place in `arrays`.

    Estimators in a `template`, which another estimator clones to fit, keep only their parameters.
    """

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, template) for item in items]

    match value:
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case dict():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": each(value)}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case sparse.csr_matrix() | sparse.csr_array():
            parts = each([value.data, value.indices, value.indptr])
            return {type(value).__name__: parts, "shape": each(value.shape)}
        case np.random.RandomState() | np.random.Generator():
            return None  # Only fitting draws from it.
        case BaseEstimator():
            return _encode_estimator(value if template else to_keep(value), arrays, template)
    raise ValueError(
        f"cannot save {value!r}: a model file holds data, never code such as a callable kernel"
    )


def _encode_estimator(
    model: BaseEstimator, arrays: list[np.ndarray], template: bool
) -> dict[str, Any]:
    name = type(model).__name__
    if find_class(name) is not type(model):
        raise ValueError(
            f"cannot save {type(model).__module__}.{name}: a model file holds only "
            + ", ".join(f"{module}.{known}" for known, (module, _) in CLASSES.items())
        )
    encoded = {
        "class": name,
        "parameters": {
            key: encode(value, arrays, template or key == "estimator")
            for key, value in model.get_params(deep=False).items()
        },
    }
    if template:
        return encoded
    check_is_fitted(model)
    encoded["fitted"] = {
        key: encode(value, arrays)
        for key, value in vars(model).items()
        if _is_fitted_attribute(key)
    }
    # A file that would not load must not replace one that does.
    check_consistent(model)
    return encoded


def decode(value: Any, arrays: list[np.ndarray], template: bool = False) -> Any:
    """Undo `encode`."""

    def each(items: list[Any]) -> list[Any]:
        return [decode(item, arrays, template) for item in items]

    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(each(items))
        case {"dict": pairs}:
            return dict(each(pairs))
        case {"objects": items}:
            return np.array(each(items), dtype=object)
        case {"array": place}:
            return arrays[place]
        case {"csr_matrix": parts, "shape": shape} | {"csr_array": parts, "shape": shape}:
            kind = sparse.csr_array if "csr_array" in value else sparse.csr_matrix
            if any(part.dtype.kind != "i" for part in each(parts[1:])):
                raise ValueError("the indices of a sparse matrix are not whole numbers")
            return well_formed(kind(tuple(each(parts)), shape=tuple(shape)))
        case {"class": name, "parameters": parameters}:
            return _decode_estimator(
                name, parameters, None if template else value["fitted"], arrays
            )
    raise ValueError("it holds a value of an unknown kind")


def _decode_estimator(
    name: str, parameters: dict[str, Any], fitted: dict[str, Any] | None, arrays: list[np.ndarray]
) -> BaseEstimator:
    kind = find_class(name)
    if kind is None:
        raise UnknownToThisRelease(f"the class {name!r}")
    known = parameters.keys() & inspect.signature(kind).parameters.keys()
    # scikit-learn adds and drops options freely; one of our own may change the predictions.
    if known != parameters.keys() and not kind.__module__.startswith("sklearn."):
        raise UnknownToThisRelease(f"the parameter {min(parameters.keys() - known)!r} of {name}")
    model = kind(
        **{
            key: decode(parameters[key], arrays, fitted is None or key == "estimator")
            for key in known
        }
    )
    if fitted is None:
        return model
    for key, value in fitted.items():
        if not _is_fitted_attribute(key):
            raise ValueError(f"{key!r} is not a fitted attribute")
        vars(model)[key] = decode(value, arrays)
    for key, value in ADDED.get(name, {}).items():
        vars(model).setdefault(key, value)
    check_consistent(model)
    return model


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
