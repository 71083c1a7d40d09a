"""The model file: a ZIP archive of one JSON description and NumPy arrays, with a checksum."""

import hashlib
import io
import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from leansvm.files.libsvm_model import is_model_text, model_text, parse_model
from leansvm.files.model_encoding import UnknownToThisRelease, decode, encode
from leansvm.files.model_export import to_libsvm
from leansvm.files.model_import import LibsvmEstimator, from_libsvm
from leansvm.files.storage import write_atomically

FORMAT = "leansvm-model"
VERSION = 1
_DESCRIPTION = "model.json"
_CHECKSUM_LENGTH = 64


class ModelFile(NamedTuple):
    """The content of a model file."""

    model: Any
    metadata: dict[str, Any]
    #: None for a LIBSVM model, whose format has no version.
    version: int | None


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
    format : {"leansvm", "libsvm"}, default="leansvm"
        "libsvm" is the text that LIBSVM's svm-predict reads, with the scaling folded into the
        model. It keeps no metadata, but numbers features from ``metadata["first_index"]``, or 1.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds another class or a callable kernel, or if the
        format cannot express it exactly.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm import SVC
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/small.model")
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, path) needs an estimator first, not {type(model).__name__}")
    metadata = metadata or {}
    if format == "leansvm":
        write_atomically(Path(path), _pack(model, metadata))
    elif format == "libsvm":
        write_atomically(Path(path), model_text(to_libsvm(model, metadata.get("first_index"))))
    else:
        raise ValueError(f"format must be 'leansvm' or 'libsvm', not {format!r}")


def _pack(model: BaseEstimator, metadata: dict[str, Any]) -> memoryview:
    if isinstance(model, LibsvmEstimator):
        raise ValueError("a model read from a LIBSVM file can be saved only with format='libsvm'")
    arrays: list[np.ndarray] = []
    description = {
        "format": FORMAT,
        "version": VERSION,
        "model": encode(model, arrays),
        "metadata": encode(metadata, arrays),
        "n_arrays": len(arrays),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description, indent=1))
        for place, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{place}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.comment = bytes(_CHECKSUM_LENGTH)
    content = buffer.getbuffer()
    content[-_CHECKSUM_LENGTH:] = _checksum(content)
    return content


def load(path: str | PathLike[str]) -> Any:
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
    return read_model_file(path).model


def read_model_file(path: str | PathLike[str]) -> ModelFile:
    """Read a model, as `load` does, together with its metadata and its format version."""
    content = Path(path).read_bytes()
    if is_model_text(content):
        try:
            model = from_libsvm(parse_model(content))
        except ValueError as error:
            raise ValueError(f"{path} is a damaged or truncated LIBSVM model: {error}") from None
        return ModelFile(model, {"first_index": model.first_index}, None)
    if not content.startswith(b"PK") or _DESCRIPTION.encode() not in content[:100]:
        raise ValueError(
            f"{path} is not a leansvm model file or a LIBSVM model, or its start is damaged"
        )
    try:
        return _unpack(content)
    except UnknownToThisRelease as unknown:
        raise ValueError(
            f"{path} comes from a newer leansvm: it uses {unknown}; upgrade leansvm to read it"
        ) from None
    except Exception as error:
        # Damage can surface as almost any exception of zipfile, json, NumPy or SciPy.
        raise ValueError(f"{path} is a damaged or truncated model file: {error}") from error


def _unpack(content: bytes) -> ModelFile:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if any(member.compress_type for member in archive.infolist()):
            raise ValueError("it has been compressed")
        description = json.loads(archive.read(_DESCRIPTION))
        version = description["version"]
        if description["format"] != FORMAT:
            raise ValueError("its format is not leansvm's")
        # This comes before the checksum, which a later version may compute differently.
        if version > VERSION:
            raise UnknownToThisRelease(f"format version {version} (this release reads {VERSION})")
        if content[-_CHECKSUM_LENGTH:] != _checksum(memoryview(content)):
            raise ValueError("its checksum does not match")
        arrays = [_array(archive.read(f"{place}.npy")) for place in range(description["n_arrays"])]
    model = decode(description["model"], arrays)
    if not isinstance(model, BaseEstimator):
        raise ValueError("it holds no estimator")
    return ModelFile(model, dict(decode(description["metadata"], arrays)), version)


def _array(content: bytes) -> np.ndarray:
    """NumPy would make room for whatever shape the header states."""
    version = np.lib.format.read_magic(stream := io.BytesIO(content))
    shape, _, dtype = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError("an array is shorter than its header says")
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _checksum(content: memoryview) -> bytes:
    """The SHA-256 of everything before the archive's comment, which is where it is kept."""
    return hashlib.sha256(content[:-_CHECKSUM_LENGTH]).hexdigest().encode()
