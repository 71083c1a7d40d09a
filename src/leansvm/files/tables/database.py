"""Loading columns with DuckDB. Text from a user's file enters a query only in quotes."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import BufferedReader, FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from leansvm.files.tables.columns import as_dates
from leansvm.files.tables.table import Column, Text

_TEXT = "categories"
_HEAD_ROWS = 10_000
_WIDE = 200


class Connection:
    """A connection, and a scratch folder for files that DuckDB cannot read where they are."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._n_files = stack, 0

    # Both are made on first use, so that other formats need neither.
    @cached_property
    def _folder(self) -> Path:
        return Path(self._stack.enter_context(TemporaryDirectory(prefix="leansvm-")))

    @cached_property
    def connection(self) -> Any:
        """DuckDB, which never loads or downloads an extension."""
        import duckdb

        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(self._folder / "spill"),
        }
        connection = self._stack.enter_context(duckdb.connect(config=settings))
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'").fetchall()
        return connection

    def run(self, query: str) -> list[Any]:
        """Carry out a statement, to its end, and return its rows."""
        return self.connection.execute(query).fetchall()

    @property
    def Error(self) -> type[Exception]:
        """What DuckDB raises."""
        import duckdb

        return duckdb.Error

    def scratch(self) -> Path:
        """A new name in the scratch folder."""
        self._n_files += 1
        return self._folder / str(self._n_files)

    def local(self, path: Path, start: bytes, rest: BufferedReader) -> Path:
        """The file itself if DuckDB can read it by name, or else a copy of its content."""
        name = path.resolve()
        stored = isinstance(rest.raw, FileIO) and name.is_file()
        if stored and not re.search(r"[*?\[\\]|[^\x20-\ud7ff]", name.as_posix()):
            return name
        with (copy := self.scratch()).open("wb") as target:
            target.write(start)
            shutil.copyfileobj(rest, target)
        return copy

    def fetch(self, query: str, kinds: list[str]) -> list[Column]:
        """The columns c0, c1... of a query, in one pass. Numbers and dates are DOUBLE there.

        Codes reach NumPy many times faster than strings do. So a text that the first rows have
        comes as its place among them, and only the others come as strings.
        """
        # DuckDB's optimiser takes time that grows with the square of the number of columns.
        wide = len(kinds) > _WIDE
        self.run(f"PRAGMA {'disable' if wide else 'enable'}_optimizer")
        texts = [at for at, kind in enumerate(kinds) if kind == _TEXT]
        known = {} if wide or not texts else self._first_texts(query, texts)
        chosen = []
        for at, kind in enumerate(kinds):
            if kind != _TEXT:
                chosen.append(f"c{at}")
            elif at in known:
                chosen.append(f"enum_code(try_cast(c{at} AS e{at})) AS k{at}")
                chosen.append(f"CASE WHEN k{at} IS NULL THEN c{at} END AS t{at}")
            else:
                chosen.append(f"c{at} AS t{at}")
        found = self.connection.sql(f"SELECT {', '.join(chosen)} FROM ({query})").fetchnumpy()
        columns: list[Column] = []
        for at, kind in enumerate(kinds):
            if kind == _TEXT:
                strings = np.asarray(found.pop(f"t{at}"), dtype=object)
                columns.append(_text(strings, found.get(f"k{at}"), known.get(at, [])))
            else:
                numbers = np.ma.filled(found[f"c{at}"], np.nan)
                dated = kind == "dates" and not np.isinf(numbers).any()
                columns.append(as_dates(numbers) if dated else numbers)
        return columns

    def _first_texts(self, query: str, places: list[int]) -> dict[int, list[str]]:
        """Make a type e0, e1... of the first texts in each column whose texts recur."""
        run, columns = self.run, ", ".join(f"c{at}" for at in places)
        run(f"CREATE OR REPLACE TABLE head AS SELECT {columns} FROM ({query}) LIMIT {_HEAD_ROWS}")
        if run("SELECT count(*) FROM head")[0][0] < _HEAD_ROWS:
            return {}
        known = {}
        for at in places:
            run(f"CREATE OR REPLACE TYPE e{at} AS ENUM (SELECT c{at} FROM head)")
            texts = run(f"SELECT enum_range(NULL::e{at})")[0][0]
            if 2 * len(texts) < _HEAD_ROWS:
                known[at] = texts
        return known


def _text(strings: np.ndarray, codes: Any, known: list[str]) -> Text:
    """A column without spaces around its cells, from the strings of the rows that have no code."""
    if codes is None:
        return Text.of(map(str.strip, strings.tolist()))
    uncoded = np.flatnonzero(np.ma.getmaskarray(codes))
    merged = Text.of(map(str.strip, [*known, *strings[uncoded].tolist()]))
    codes = merged.codes[np.ma.filled(codes, 0)]
    codes[uncoded] = merged.codes[len(known) :]
    return Text(codes, merged.values)


@contextmanager
def database() -> Iterator[Connection]:
    """A database that leaves nothing behind."""
    with ExitStack() as stack:
        try:
            yield Connection(stack)
        except RuntimeError as error:
            if "interrupted" in str(error):  # DuckDB's form of Ctrl-C.
                raise KeyboardInterrupt from None
            raise


def literal(text: object) -> str:
    """Text as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def first_line(error: Exception) -> str:
    """The part of DuckDB's message that names the cause."""
    return str(error).partition("\n")[0]
