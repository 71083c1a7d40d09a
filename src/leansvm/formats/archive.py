"""The model file: a ZIP archive of one JSON description and NumPy arrays, with a checksum."""

import hashlib
import io
import json
import math
import zipfile
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from leansvm.formats.encoding import UnknownToThisRelease, decode, encode
from leansvm.formats.libsvm.estimators import LibsvmEstimator
from leansvm.formats.saving import ModelFile

FORMAT = "leansvm-model"
VERSION = 1
_DESCRIPTION = "model.json"
_CHECKSUM_LENGTH = 64


def write(model: BaseEstimator, metadata: dict[str, Any], name: str) -> memoryview:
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


def recognises(content: bytes) -> bool:
    return content.startswith(b"PK") and _DESCRIPTION.encode() in content[:100]


def read(content: bytes) -> ModelFile:
    try:
        return _unpack(content)
    except UnknownToThisRelease as unknown:
        raise ValueError(
            f"comes from a newer leansvm: it uses {unknown}; upgrade leansvm to read it"
        ) from None
    except Exception as error:
        # Damage can surface as almost any exception of zipfile, json, NumPy or SciPy.
        raise ValueError(f"is a damaged or truncated model file: {error}") from error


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
