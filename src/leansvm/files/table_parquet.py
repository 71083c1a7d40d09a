"""A table in Parquet, whose columns have names and types."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from leansvm.files import table_names
from leansvm.files.database import Database, first_line, literal
from leansvm.files.table import Column

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*")
_NESTED = re.compile(r".*\]|(STRUCT|MAP|UNION)\(.*|BLOB", re.DOTALL)
# pandas stores its index after the columns, where it would be taken for the label.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def _scan(paths: Sequence[Path]) -> str:
    return f"read_parquet([{', '.join(map(literal, paths))}], hive_partitioning = false)"


class ParquetFile:
    """One Parquet file, which `path` holds with no compression around it."""

    named, decimal, doubtful_point = True, None, False

    def __init__(self, database: Database, path: Path) -> None:
        self.database, self.path, self.notes = database, path, list[str]()
        try:
            described = database.run(f"DESCRIBE FROM {_scan([path])}")
        except database.Error as error:
            raise ValueError(f"it is truncated or damaged: {first_line(error)}") from error
        table_names.check_width(len(described))
        self._columns = [
            (place, name, kind)
            for place, (name, kind, *_) in enumerate(described, start=1)
            if not _INDEX.fullmatch(name)
        ]
        self.names = table_names.distinct(name for _, name, _ in self._columns)
        kinds = zip(self.names, self._columns, strict=True)
        self.booleans = {name for name, (_, _, kind) in kinds if kind == "BOOLEAN"}

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        """Some columns, as their types ask."""
        kinds, chosen = [], []
        for at, place in enumerate(places):
            position, name, stored = self._columns[place]
            column, kind = f"#{position}", "categories"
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

    def locate(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"row {row + 1}"


def parquet_excerpt(files: Sequence[ParquetFile], rows: np.ndarray) -> bytes:
    """Some rows of files, with all their columns and types."""
    database = files[0].database
    target, scan = database.scratch(), _scan([file.path for file in files])
    database.connection.register("wanted", {"place": np.arange(len(rows)), "row": rows})
    database.run(
        f"COPY (SELECT numbered.* EXCLUDE (__leansvm_row) FROM "
        f"(SELECT *, row_number() OVER () - 1 AS __leansvm_row FROM {scan}) AS numbered "
        "JOIN wanted ON __leansvm_row = wanted.row ORDER BY wanted.place) "
        f"TO {literal(target)} (FORMAT parquet)"
    )
    return target.read_bytes()
