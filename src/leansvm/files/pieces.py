"""Files that are too long to hold, cut into small ones of the same format."""

from collections.abc import Callable, Iterable, Iterator
from io import FileIO
from itertools import batched, chain, islice, starmap
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from leansvm.files.libsvm_text import libsvm_lines
from leansvm.files.sources import format_of, open_file, regular_files, root_of
from leansvm.files.storage import open_unpacked
from leansvm.files.tables.database import Connection
from leansvm.files.tables.parquet import ParquetFile, parquet_excerpt
from leansvm.files.tables.reader import blaming
from leansvm.files.tables.settings import Settings
from leansvm.files.tables.text import TextFile

#: The bytes on disk from which plain text counts as long. For other files it is a quarter of that.
LONG = 2**28
# A piece or a sample has about so many bytes of text, and between so many rows.
_BYTES, _LEAST_ROWS, _MOST_ROWS = 2**24, 2000, 100_000


class Extract(NamedTuple):
    content: bytes
    rows: int


class LongFile(Protocol):
    """Each method passes over the whole file."""

    def sample(self, random: np.random.Generator) -> tuple[Extract, int]:
        """Random rows in their order, and the count of all rows."""

    def pieces(self) -> Iterator[Extract]:
        """All rows."""


def long_file(opened: Connection, source: str, settings: Settings) -> LongFile | None:
    """The files of a source, if they are long, and of a format that can be cut."""
    paths = regular_files(source)
    size = sum(path.stat().st_size for path in paths)
    if size < LONG / 4:
        return None
    with open_unpacked(paths[0]) as stream:
        kind, packed = format_of(stream, paths[0], settings)[0], not isinstance(stream.raw, FileIO)
    if size < LONG and not (packed or kind == "parquet"):
        return None
    if kind == "libsvm" and len(paths) == 1:
        return _Lines(lambda: _libsvm(paths[0]), b"".join)
    if kind not in ("text", "parquet"):
        return None
    settings.root = root_of(source)
    files = {path: open_file(opened, path, settings) for path in paths}
    if len({(type(file), *getattr(file, "names", ())) for file in files.values()}) > 1:
        raise ValueError(f"the files of {source} differ in their format or their columns")
    texts = {path: file for path, file in files.items() if isinstance(file, TextFile)}
    if not texts:
        return _Parquet([file for file in files.values() if isinstance(file, ParquetFile)])
    return _Lines(lambda: chain(*starmap(_texts, texts.items())), texts[paths[0]].joined)


def _libsvm(path: Path) -> Iterator[bytes]:
    with open_unpacked(path) as stream:
        yield from libsvm_lines(stream)


def _texts(path: Path, file: TextFile) -> Iterator[str]:
    with blaming(path):
        yield from (record.text for record in file.records())


def _rows_at_once(size: float) -> int:
    return int(np.clip(_BYTES / size, _LEAST_ROWS, _MOST_ROWS))


class _Lines[Text: (str, bytes)]:
    def __init__(
        self, rows: Callable[[], Iterator[Text]], join: Callable[[Iterable[Text]], bytes]
    ) -> None:
        self._rows: Callable[[], Iterator[Text]] = rows
        self._join: Callable[[Iterable[Text]], bytes] = join
        self._step = _rows_at_once(np.mean([1, *map(len, islice(rows(), 100))]))

    def sample(self, random: np.random.Generator) -> tuple[Extract, int]:
        held, keys, count = np.empty(0, object), np.empty(0), 0
        for batch in batched(self._rows(), self._step, strict=False):
            held = np.append(held, np.array(batch, object))
            keys, count = np.append(keys, random.random(len(batch))), count + len(batch)
            lowest = np.sort(np.argsort(keys)[: self._step])
            held, keys = held[lowest], keys[lowest]
        return Extract(self._join(held), len(held)), count

    def pieces(self) -> Iterator[Extract]:
        for batch in batched(self._rows(), self._step, strict=False):
            yield Extract(self._join(batch), len(batch))


class _Parquet:
    def __init__(self, files: list[ParquetFile]) -> None:
        self._files, self._step = files, _rows_at_once(8 * len(files[0].names))

    def sample(self, random: np.random.Generator) -> tuple[Extract, int]:
        count = sum(file.count() for file in self._files)
        rows = np.sort(random.choice(count, min(count, self._step), replace=False))
        return Extract(parquet_excerpt(self._files, rows), len(rows)), count

    def pieces(self) -> Iterator[Extract]:
        for file in self._files:
            for start in range(0, count := file.count(), self._step):
                stop = min(start + self._step, count)
                yield Extract(file.between(start, stop), stop - start)
