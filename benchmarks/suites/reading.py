"""Reading and encoding a table, against DuckDB loading the same file.

It makes its own files, so it also runs alone: ``python -m benchmarks.suites.reading [ROWS]``.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.tables import Row, table
from leansvm.files import TableEncoder, read
from leansvm.files.tables.database import literal

RUNS = 3
_NUMBER = "round(random() * 100, 4)"
_CATEGORIES = [f"'kind ' || floor(random() * {size})::INT" for size in (2, 3, 5, 8, 12)]
_GAPS = f"CASE WHEN random() > 0.1 THEN {_NUMBER} END"
_DATE = "TIMESTAMP '2024-01-01' + to_seconds(floor(random() * 3e7)::INT)"
_LABEL = "CASE WHEN random() < 0.3 THEN 'yes' ELSE 'no' END"
COLUMNS = {
    "numbers": [*[_NUMBER] * 19, "(random() < 0.3)::INT"],
    "mixed": [*[_NUMBER] * 12, _GAPS, _GAPS, *_CATEGORIES, _LABEL],
    "mixed, with names and dates": [
        *("range", "'customer ' || hash(range)", _DATE),
        *[_NUMBER] * 10,
        *(_GAPS, *_CATEGORIES, _LABEL),
    ],
}


def _best_time(work: Callable[[Path], object], path: Path) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work(path)
        times.append(time.perf_counter() - start)
    return min(times)


def _load(path: Path) -> None:
    with duckdb.connect() as connection:
        connection.execute(f"CREATE TABLE loaded AS FROM {literal(path)}")


def _encode(path: Path) -> None:
    TableEncoder().fit_transform(read(path).X)


def measure(n_rows: int = 1_000_000) -> list[Row]:
    """A row of times for each kind of table in each format."""
    rows = []
    with TemporaryDirectory() as folder, duckdb.connect() as connection:
        connection.execute("SET threads = 1; SELECT setseed(0)")
        for name, columns in COLUMNS.items():
            chosen = ", ".join(f"{column} AS x{place}" for place, column in enumerate(columns))
            connection.execute(
                f"CREATE OR REPLACE TABLE made AS SELECT {chosen} FROM range({n_rows})"
            )
            for format in ("CSV", "Parquet"):
                path = Path(folder) / f"table.{format.lower()}"
                connection.execute(f"COPY made TO {literal(path)}")
                theirs, ours = _best_time(_load, path), _best_time(_encode, path)
                times = {"DuckDB time": theirs, "leansvm time": ours, "Time ratio": ours / theirs}
                rows.append({"Columns": name, "Format": format, "Rows": n_rows, **times})
    return rows


def tables(outcomes: dict[str, list[Row]]) -> list[str]:
    caption = (
        "Twenty columns. DuckDB loads the file into a table of its own; leansvm reads it, fits a "
        f"`TableEncoder` and encodes every row. Each time is the best of {RUNS}."
    )
    return [table("Reading tables", caption, [row for rows in outcomes.values() for row in rows])]


if __name__ == "__main__":
    print(*tables({"": measure(*map(int, sys.argv[1:]))}))
