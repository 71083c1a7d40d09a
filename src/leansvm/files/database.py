"""Loading columns with DuckDB. No name from a user's file ever becomes part of a query."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from leansvm.files.columns import as_dates
from leansvm.files.table import Column, Text


class Database:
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
        return connection.execute("SET enable_progress_bar = false")

    @property
    def Error(self) -> type[Exception]:
        """What DuckDB raises."""
        import duckdb

        return duckdb.Error

    def scratch(self) -> Path:
        """A new name in the scratch folder."""
        self._n_files += 1
        return self._folder / str(self._n_files)

    def local(self, stream: BinaryIO, path: Path) -> Path:
        """The file itself if DuckDB can read it by name, or else a copy of its content."""
        name = path.resolve()
        stored = getattr(stream, "raw", None) is not None and path.is_file()
        if stored and not re.search(r"[*?\[\\]|[^\x20-\ud7ff]", name.as_posix()):
            return name
        with (copy := self.scratch()).open("wb") as target:
            shutil.copyfileobj(stream, target)
        return copy

    def fetch(self, source: str, kinds: dict[str, str]) -> list[Column]:
        """Columns of a table or view. Numbers are DOUBLE there, and so are dates, in seconds."""
        run, expressions, values = self.connection.execute, [], {}
        for column, kind in kinds.items():
            if kind == "categories":
                # Codes reach NumPy many times faster than strings do.
                run(f"CREATE OR REPLACE TYPE e{column} AS ENUM (SELECT {column} FROM {source})")
                listed = run(f"SELECT unnest(enum_range(NULL::e{column})) AS v").fetchnumpy()
                values[column] = np.asarray(listed["v"], dtype=object)
                column = f"enum_code({column}::e{column})"
            expressions.append(column)
        arrays = run(f"SELECT {', '.join(expressions)} FROM {source}").fetchnumpy().values()
        columns: list[Column] = []
        for (column, kind), array in zip(kinds.items(), arrays, strict=True):
            if kind == "categories":
                columns.append(Text(np.asarray(array), values[column]))
            else:
                numbers = np.ma.filled(array, np.nan)
                dated = kind == "dates" and not np.isinf(numbers).any()
                columns.append(as_dates(numbers) if dated else numbers)
        return columns


@contextmanager
def database() -> Iterator[Database]:
    """A database that leaves nothing behind."""
    with ExitStack() as stack:
        try:
            yield Database(stack)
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
