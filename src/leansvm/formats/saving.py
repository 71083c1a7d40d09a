"""Saving a model in any format, and loading one whatever its format."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from leansvm.files.storage import write_atomically
from leansvm.formats import FORMATS, LOADABLE


class ModelFile(NamedTuple):
    """The content of a model file."""

    model: BaseEstimator
    metadata: dict[str, Any]
    #: None for a format that has no version.
    version: int | None
    format: str = ""


def save(
    model: BaseEstimator,
    path: str | PathLike[str],
    *,
    metadata: dict[str, Any] | None = None,
    format: str = "leansvm",
) -> None:
    """Write a fitted model to one file, atomically and without pickle.

    Parameters
    ----------
    model : estimator
        A fitted leansvm estimator, or a Pipeline that ends in one. Its other steps may be
        leansvm's TableEncoder and AutoScaler, and scikit-learn's PCA, StandardScaler, MinMaxScaler
        and MaxAbsScaler. Of an `SVCCV`, the best estimator is kept.
    path : str or path
        An existing file is replaced only once the new one is complete.
    metadata : dict, optional
        Plain values to keep with the model.
    format : {"leansvm", "libsvm", "onnx", "c", "python"}, default="leansvm"
        "libsvm" is the text that LIBSVM's svm-predict reads, with the scaling folded into the
        model. It keeps no metadata, but numbers features from ``metadata["first_index"]``, or 1.
        The last three run without leansvm, and cannot be loaded. docs/small-models.md has them.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds another class or a callable kernel, or if the
        format cannot express it.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm import SVC
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/small.model")
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, path) needs an estimator first, not {type(model).__name__}")
    if format not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(map(repr, FORMATS))}, not {format!r}")
    write_atomically(Path(path), _module(format).write(model, metadata or {}, Path(path).name))


def load(path: str | PathLike[str]) -> BaseEstimator:
    """Read a model written by `save`, ``leansvm train`` or LIBSVM. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It takes raw rows, and returns labels of the type that it was trained on.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or comes from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm import SVC
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/small.model")
    ...     load(f"{folder}/small.model").predict([[0.9]]).tolist()
    ['yes']
    """
    return opened(path).model


def opened(model: str | PathLike[str] | BaseEstimator) -> ModelFile:
    """A model file's content, with its metadata and version. A fitted model has neither."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
        return ModelFile(model, {}, None)
    if not isinstance(model, str | PathLike):
        raise TypeError("the model must be a path or a fitted estimator, such as result.model")
    content = Path(model).read_bytes()
    for format in LOADABLE:
        if (module := _module(format)).recognises(content):
            try:
                return module.read(content)._replace(format=format)
            except ValueError as error:
                raise ValueError(f"{model} {error}") from error.__cause__
    raise ValueError(
        f"{model} is not a leansvm model file or a LIBSVM model, or its start is damaged"
    )


def _module(format: str) -> ModuleType:
    return import_module(f"leansvm.formats.{FORMATS[format]}")
