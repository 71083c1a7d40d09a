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
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedReader]:
    """Open a file for reading, through gzip, bzip2 or xz where its first bytes ask for that."""
    with path.open("rb") as stream:
        start = stream.peek(8)
        openers = [opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)]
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
    """Replace a file atomically, through gzip, bzip2 or xz where its name asks for that."""
    write_atomically(path, _COMPRESSORS.get(path.suffix, bytes)(content))


def _is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, such as /dev/null, which a rename would destroy."""
    return path.exists() and not path.is_file()
