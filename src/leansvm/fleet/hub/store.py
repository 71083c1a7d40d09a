"""What the hub keeps on disk, and how to read it from outside."""

import json
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from leansvm.fleet.database import Folder, reading
from leansvm.fleet.wire.packing import unpack_rows, with_width

# The stored format calls a checksum a mark.
SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sensors (
    name TEXT PRIMARY KEY, bytes_up INTEGER DEFAULT 0, bytes_down INTEGER DEFAULT 0,
    rejected INTEGER DEFAULT 0
);
CREATE TABLE streams (
    sensor TEXT, stream INTEGER, live INTEGER, stop INTEGER, mark INTEGER, rows INTEGER,
    summary BLOB, PRIMARY KEY (sensor, stream)
);
CREATE TABLE rows (
    id INTEGER PRIMARY KEY, sensor TEXT, stream INTEGER, position INTEGER, class INTEGER,
    packed BLOB, UNIQUE (sensor, stream, position)
);
CREATE TABLE rejections (cause TEXT PRIMARY KEY, count INTEGER, last TEXT)
"""


def fact(connection: sqlite3.Connection, name: str, default: Any = None) -> Any:
    """A value that `set_fact` stored."""
    found = connection.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return default if found is None else json.loads(found[0])


def set_fact(connection: sqlite3.Connection, name: str, value: Any) -> None:
    text = json.dumps(msgspec.to_builtins(value))
    connection.execute("REPLACE INTO facts VALUES (?, ?)", [name, text])


def _by_first_column(connection: sqlite3.Connection, query: str) -> dict[str, dict[str, Any]]:
    found = connection.execute(query)
    _, *names = (column[0] for column in found.description)
    return {key: dict(zip(names, values, strict=True)) for key, *values in found}


def status(state: Folder) -> dict[str, Any]:
    """Report the rows and bytes of each sensor, and what was rejected. The hub may be running.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm.fleet import Hub
    >>> with tempfile.TemporaryDirectory() as folder, Hub(folder) as hub:
    ...     hub.receive([("door", b"nonsense")], now=0), status(folder)["rejected"]
    ([], 1)
    """
    with reading(state, "hub") as connection:
        query = """
            SELECT name, coalesce(sum(rows), 0) AS rows, coalesce(sum(stop), 0) AS rows_seen,
                bytes_up, bytes_down, rejected
            FROM sensors LEFT JOIN streams ON sensor = name GROUP BY name ORDER BY name
        """
        sensors = _by_first_column(connection, query)
        rejections = _by_first_column(connection, "SELECT * FROM rejections ORDER BY cause")
        totals = ("rows", "rows_seen", "bytes_up", "bytes_down")
        has_model = (Path(state) / "model").exists()
        return {
            **{key: sum(sensor[key] for sensor in sensors.values()) for key in totals},
            "rejected": sum(each["count"] for each in rejections.values()),
            "n_features": fact(connection, "layout", [None])[0],
            "classes": sorted(fact(connection, "labels", [])),
            "model_rows": fact(connection, "model_rows", 0) if has_model else 0,
            "training_error": fact(connection, "training_error"),
            "sensors": sensors,
            "rejections": rejections,
        }


class StoredRows(NamedTuple):
    """The hub's rows in the order of their arrival, and where each came from."""

    X: sparse.csr_array
    y: np.ndarray
    #: Each row's sensor, stream and position.
    origins: list[tuple[str, int, int]]


def read_rows(state: Folder) -> StoredRows:
    """Read the rows that a hub has stored, with their values as the sensors saw them.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm.fleet import Hub
    >>> with tempfile.TemporaryDirectory() as folder, Hub(folder):
    ...     read_rows(folder).origins
    []
    """
    with reading(state, "hub") as connection:
        query = "SELECT packed, class, sensor, stream, position FROM rows ORDER BY id"
        found = connection.execute(query).fetchall()
        labels, layout = fact(connection, "labels", []), fact(connection, "layout", [0])
    X = with_width(unpack_rows([row[0] for row in found]), layout[0])
    return StoredRows(X, np.array(labels)[[row[1] for row in found]], [row[2:] for row in found])
