"""Files that are still being written: followed as they grow, or read without a torn last line."""

import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from leansvm.fleet.sensor.lines import MAX_LINE, LineReader

# In seconds.
_POLL = 0.1


class Follower:
    """The batches of a log for `SensorService.run`, without end.

    A log is known by its first two lines, so that the next run passes over the rows that this one
    has decided. When it is rotated, it is read to its end before the new file is.
    """

    def __init__(self, path: Path, **settings: Any) -> None:
        self._path, self._settings = path, settings
        path.stat()
        self._reader = LineReader(bytes, **settings)
        self.feed, self._skipped = self._reader.feed, 0

    @property
    def skipped(self) -> int:
        return self._skipped + self._reader.skipped

    def __iter__(self) -> Iterator[Any]:
        while True:
            try:
                with self._path.open("rb") as file:
                    if (start := file.readline(MAX_LINE) + file.readline(MAX_LINE)).count(
                        b"\n"
                    ) > 1:
                        file.seek(0)
                        yield zlib.crc32(start) + 1
                        self._skipped = self.skipped
                        self._reader = LineReader(
                            self._tail(file, start), feed=self.feed, **self._settings
                        )
                        yield from self._reader
            except FileNotFoundError:  # It is being rotated.
                pass
            time.sleep(_POLL)

    def _tail(self, file: BinaryIO, start: bytes) -> Callable[[int], bytes]:
        def read(size: int) -> bytes:
            while True:
                replaced = self._path.exists() and not os.path.samestat(
                    self._path.stat(), os.fstat(file.fileno())
                )
                place = os.lseek(descriptor := file.fileno(), 0, os.SEEK_CUR)
                os.lseek(descriptor, 0, os.SEEK_SET)
                if os.read(descriptor, len(start)) != start or os.fstat(descriptor).st_size < place:
                    return b""  # It has been emptied.
                os.lseek(descriptor, place, os.SEEK_SET)
                if (content := os.read(descriptor, size)) or replaced:
                    return content
                time.sleep(_POLL)

        os.lseek(file.fileno(), 0, os.SEEK_SET)
        return read


@contextmanager
def whole_lines(path: Path) -> Iterator[Path | None]:
    """A copy of a text file without its last line if that has no end, or else None."""
    content = path.read_bytes() if path.is_file() else b"\n"
    text, ended, last = content.rpartition(b"\n")
    if not (ended and last.strip()) or b"\0" in content:
        yield None
        return
    with TemporaryDirectory() as folder:
        Path(folder, path.name).write_bytes(text + ended)
        yield Path(folder, path.name)
