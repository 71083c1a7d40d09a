"""Opening files that may be compressed, and replacing files atomically."""

import bz2
import gzip
import io
import lzma
import os
import secrets
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

# Data that unpacks to more than this many bytes may be at most so many times its packed size.
# Real tables and images reach a few dozen times, and deflate cannot go beyond a thousand.
_UNPACKED_FREELY, _MOST_RATIO = 2**27, 500


class _Metered(io.RawIOBase):
    """A stream that knows how far it has been read, and refuses to outgrow its `source`."""

    def __init__(self, stream: Any, source: _Metered | None = None) -> None:
        self._stream, self._source, self._place, self.reach = stream, source, 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = self._stream.seek(offset, whence)
        return self._place

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: 2**20])
        self._place += count
        self.reach = max(self.reach, self._place)
        if self._source and self.reach > max(_UNPACKED_FREELY, _MOST_RATIO * self._source.reach):
            raise OverflowError
        return count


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
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError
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
            if not openers:
                yield stream
                return
            with openers[0](BufferedReader(packed := _Metered(stream))) as unpacked:
                yield BufferedReader(_Metered(unpacked, packed), 2**17)
        except OverflowError:
            raise ValueError(
                f"{path} unpacks to over {_MOST_RATIO} times its size, which is the limit beyond "
                f"{_UNPACKED_FREELY // 2**20} MB; if it is real data, unpack it first"
            ) from None
        except _DAMAGE as error:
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
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while a reader has the target open, which takes a moment for a model."""
    for pause in 0.01, 0.05, 0.2, 0.5, 1, 3:
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    os.replace(draft, target)


def write_packed(path: Path, content: bytes) -> None:
    """Replace a file atomically, through gzip, bzip2, xz or zstd where its name asks for that."""
    write_atomically(path, _COMPRESSORS.get(path.suffix.lower(), bytes)(content))


def _is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, such as /dev/null, which a rename would destroy."""
    return path.exists() and not path.is_file()
