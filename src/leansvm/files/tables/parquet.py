"""A table in Parquet, whose columns have names and types."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from leansvm.files.tables import column_names
from leansvm.files.tables.columns import Spelling
from leansvm.files.tables.database import Connection, database, first_line, literal
from leansvm.files.tables.table import Column

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_NESTED = re.compile(r".*\]|(STRUCT|MAP|UNION)\(.*|BLOB", re.DOTALL)
# pandas stores its index after the columns, where it would be taken for the label. Its metadata
# names the index; this is for files that have lost that.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def _scan(paths: Sequence[Path]) -> str:
    return f"read_parquet([{', '.join(map(literal, paths))}], hive_partitioning = false)"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def partition_of(path: Path, root: Path | None) -> dict[str, str]:
    """The cells that the folders of a Hive layout stand for, such as year=2024."""
    folders = (
        path.resolve().parent.relative_to(root).parts
        if root and path.resolve().is_relative_to(root)
        else ()
    )
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: "" if cell == "__HIVE_DEFAULT_PARTITION__" else cell for name, cell in pairs}


class ParquetFile:
    """One Parquet file, which `path` holds with no compression around it, and its `partition`."""

    format, named, spelling = "parquet", True, Spelling()

    def __init__(self, database: Connection, path: Path, partition: dict[str, str]) -> None:
        self.database, self.path, self.notes = database, path, list[str]()
        try:
            described = database.run(f"DESCRIBE FROM {_scan([path])}")
            pairs = f"parquet_kv_metadata({literal(path)})"
            query = f"SELECT decode(value) FROM {pairs} WHERE key = 'pandas'"
            index = [
                name
                for (text,) in database.run(query)
                for name in json.loads(text).get("index_columns", [])
            ]
        except database.Error as error:
            raise ValueError(f"it is truncated or damaged: {first_line(error)}") from error
        column_names.check_width(len(described))
        self._columns = [
            (f"#{place}", name, kind)
            for place, (name, kind, *_) in enumerate(described, start=1)
            if not _INDEX.fullmatch(name) and name not in index
        ]
        stored = {name for name, *_ in described}
        self.partition = {name: cell for name, cell in partition.items() if name not in stored}
        for name, cell in self.partition.items():
            self._columns.append(
                (literal(cell), name, "BIGINT" if _WHOLE.fullmatch(cell) else "VARCHAR")
            )
        self.names = column_names.distinct(name for _, name, _ in self._columns)

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        """Some columns, as their types ask."""
        kinds, chosen = [], []
        for at, place in enumerate(places):
            (column, name, stored), kind = self._columns[place], "categories"
            if _NESTED.fullmatch(stored):
                raise ValueError(f"column {name!r} holds lists, records or bytes; --drop it")
            if place in as_text or not (
                _NUMBER.fullmatch(stored) or stored.startswith(("DATE", "TIME"))
            ):
                value = f"coalesce({column}::VARCHAR, '')"
            elif _NUMBER.fullmatch(stored):
                value, kind = f"coalesce({column}::DOUBLE, 'nan')", "numbers"
            else:
                value, kind = f"floor(epoch({column}))", "dates"
            kinds.append(kind)
            chosen.append(f"{value} AS c{at}")
        try:
            return self.database.fetch(
                f"SELECT {', '.join(chosen)} FROM {_scan([self.path])}", kinds
            )
        except self.database.Error as error:
            raise ValueError(f"it is truncated or damaged: {first_line(error)}") from error

    def count(self) -> int:
        return self.database.run(f"SELECT count(*) FROM {_scan([self.path])}")[0][0]

    def whole(self) -> str:
        """A query of all columns, those of the partition included."""
        cells = (
            f", {literal(cell)} AS {_identifier(name)}" for name, cell in self.partition.items()
        )
        return f"SELECT *{''.join(cells)} FROM {_scan([self.path])}"

    def between(self, start: int, stop: int) -> bytes:
        """A file of these rows."""
        wanted = f"file_row_number >= {start} AND file_row_number < {stop}"
        return _written(self.database, f"{self.whole()} WHERE {wanted}")

    def locate(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"row {row + 1}"


def parquet_bytes(columns: dict[str, np.ndarray]) -> bytes:
    """A file of these columns."""
    with database() as opened:
        arrays = (
            each.astype(object) if each.dtype.kind == "U" else each for each in columns.values()
        )
        opened.connection.register(
            "answers", {f"c{k}": np.ascontiguousarray(each) for k, each in enumerate(arrays)}
        )
        chosen = (
            f"c{k}{'::VARCHAR' * (each.dtype.kind in 'OU')} AS {_identifier(name)}"
            for k, (name, each) in enumerate(columns.items())
        )
        return _written(opened, f"SELECT {', '.join(chosen)} FROM answers")


def parquet_excerpt(files: Sequence[ParquetFile], rows: np.ndarray) -> bytes:
    """Some rows of files, with all their columns and types."""
    database, scan = files[0].database, _scan([file.path for file in files])
    if files[0].partition:
        scan = f"({' UNION ALL '.join(file.whole() for file in files)})"
    database.connection.register("wanted", {"place": np.arange(len(rows)), "row": rows})
    return _written(
        database,
        "SELECT numbered.* EXCLUDE (__leansvm_row) FROM "
        f"(SELECT *, row_number() OVER () - 1 AS __leansvm_row FROM {scan}) AS numbered "
        "JOIN wanted ON __leansvm_row = wanted.row ORDER BY wanted.place",
    )


def _written(database: Connection, query: str) -> bytes:
    target = database.scratch()
    database.run(f"COPY ({query}) TO {literal(target)} (FORMAT parquet)")
    content = target.read_bytes()
    target.unlink()
    return content
