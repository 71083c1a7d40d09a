"""IDX files, the format of MNIST: images in one file, their labels in another."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from leansvm.files.dataset import Dataset, check_arrays
from leansvm.files.storage import open_unpacked

_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_COMPRESSION = re.compile(r"\.(gz|bz2|xz)$")


def is_idx(start: bytes) -> bool:
    """Whether a file that starts with these bytes is in the IDX format."""
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _TYPES


def read_idx(stream: BinaryIO, path: Path) -> Dataset:
    """Read an images file, with the labels file beside it if there is one."""
    images = _read_array(stream, path)
    if images.ndim == 1:
        raise ValueError(f"{path} holds labels; give the images file or its folder")
    wanted = _plain_name(labels_path(path))
    for other in sorted(path.parent.iterdir()):
        if _plain_name(other) == wanted != _plain_name(path) and other.is_file():
            with open_unpacked(other) as labels:
                return check_arrays(images, _read_array(labels, other), (path, other), "idx")
    return check_arrays(images, None, (path,), "idx")


def is_images_file(path: Path) -> bool:
    return path.is_file() and bool(re.match(r"(?!\.).*images.(idx|ubyte)", _plain_name(path)))


def read_idx_folder(folder: Path) -> Dataset:
    """Read a folder's training pair, with its ``t10k`` or ``test`` pair as the test rows."""
    pairs: dict[bool, Path] = {}
    for path in sorted(folder.iterdir()):
        name = _plain_name(path)
        if is_images_file(path):
            chosen = pairs.setdefault(bool(re.search("t10k|test", name)), path)
            if _plain_name(chosen) != name:
                raise ValueError(f"{folder} holds both {chosen.name} and {path.name}; give one")
    parts = []
    for _, path in sorted(pairs.items()):
        with open_unpacked(path) as stream:
            parts.append(read_idx(stream, path))
    if len(parts) == 1:
        return parts[0]
    train, test = parts
    return replace(train, test=test, files=train.files + test.files)


def labels_path(images: Path) -> Path:
    """The usual name of the labels that belong to an images file."""
    return images.with_name(re.sub(r"idx\d", "idx1", images.name.replace("images", "labels")))


def idx_excerpt(stream: BinaryIO, path: Path, rows: np.ndarray) -> bytes:
    """An IDX file of some images or labels of another, with their stored shape and type."""
    array = _read_array(stream, path)[rows]
    code = next(code for code, name in _TYPES.items() if name[1:] == array.dtype.str[1:])
    header = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(_TYPES[code]).tobytes()


def _plain_name(path: Path) -> str:
    """The name without what differs among copies: compression, and dots for hyphens."""
    return _COMPRESSION.sub("", path.name).replace(".", "-")


def _read_array(stream: BinaryIO, path: Path) -> np.ndarray:
    content = stream.read()
    if not is_idx(content[:4]):
        raise ValueError(f"{path} is not an IDX file")
    dtype, start = np.dtype(_TYPES[content[2]]), 4 + 4 * content[3]
    shape = [int.from_bytes(content[place : place + 4]) for place in range(4, start, 4)]
    size = start + math.prod(shape) * dtype.itemsize
    if len(content) != size:
        raise ValueError(
            f"{path} is truncated or damaged: it has {len(content):,} bytes, "
            f"but its header promises {size:,}"
        )
    return (
        np.frombuffer(content, dtype, offset=start).reshape(shape).astype(dtype.newbyteorder("="))
    )
