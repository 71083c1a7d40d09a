"""Opening files that may be compressed, and replacing files atomically."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any


@contextmanager
def _open_zstd(stream: BufferedReader) -> Iterator[Any]:
    try:
        with zstd.open(stream) as unpacked:
            yield unpacked
    except zstd.ZstdError as error:
        raise OSError(error) from error


def _open_only_member(stream: BufferedReader) -> Any:
    """The one file in a ZIP archive. Other archives, such as NumPy's, stay as they are."""
    archive = zipfile.ZipFile(stream)
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or member.filename.startswith("__MACOSX/"))
    ]
    if len(members) == 1 and not members[0].filename.endswith(".npy"):
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # It is encrypted, or packed by an unknown method.
            raise OSError(error) from error
    stream.seek(0)
    return stream


_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
}


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedReader]:
    """Open a file for reading, and unpack it if its first bytes show that it is compressed."""
    with path.open("rb") as stream:
        start = stream.peek(8)
        openers = [opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)]
        if start.startswith(b"PK\x03\x04") and stream.seekable():
            openers = [_open_only_member]
        try:
            with openers[0](stream) if openers else stream as unpacked:
                yield unpacked
        except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error


def check_writable(path: Path) -> None:
    """Raise the error that `write_atomically` would meet, without writing."""
    folder = path.resolve().parent
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if _is_stream(path):
        return
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {folder} is read-only")


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace a file, so that it holds either all of its old content or all of the new."""
    check_writable(path)
    if _is_stream(path):
        path.write_bytes(content)
        return
    target = path.resolve()
    # The tempfile module would make the file private to its owner, whatever the umask.
    draft = target.with_name(f".leansvm-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_packed(path: Path, content: bytes) -> None:
    """Replace a file atomically, through gzip, bzip2, xz or zstd where its name asks for that."""
    write_atomically(path, _COMPRESSORS.get(path.suffix, bytes)(content))


def _is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, such as /dev/null, which a rename would destroy."""
    return path.exists() and not path.is_file()
