"""What the hub keeps on disk, and how to read it from outside."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from leansvm.fleet.database import Database, Folder, reading
from leansvm.fleet.wire.packing import unpack_rows, with_width

# The judged rows of a sensor that count in full: at least so many, and at most so many.
_LEAST_MEMORY, _MEMORY = 50, 5000
# The rows from which an accuracy is stated, and how much worse than the others' is disagreement.
_LEAST_JUDGED, _WORSE = 20, 0.1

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
CREATE TABLE rejections (cause TEXT PRIMARY KEY, count INTEGER, last TEXT);
CREATE TABLE health (
    name TEXT PRIMARY KEY, heard REAL, budget INTEGER DEFAULT 0, period INTEGER DEFAULT 0,
    used INTEGER DEFAULT 0, judged REAL DEFAULT 0, wrong REAL DEFAULT 0, ever REAL DEFAULT 0
);
CREATE TABLE grids (tag INTEGER PRIMARY KEY, content BLOB)
"""


def fact(connection: sqlite3.Connection, name: str, default: Any = None) -> Any:
    """A value that `set_fact` stored."""
    found = connection.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return default if found is None else json.loads(found[0])


def set_fact(connection: sqlite3.Connection, name: str, value: Any) -> None:
    text = json.dumps(msgspec.to_builtins(value))
    connection.execute("REPLACE INTO facts VALUES (?, ?)", [name, text])


def counts(db: sqlite3.Connection) -> tuple[int, int]:
    """Those of the stored rows, and of the sensors that have some."""
    query = "SELECT coalesce(sum(rows), 0), count(DISTINCT sensor) FROM streams WHERE rows"
    return db.execute(query).fetchone()


def tally(db: sqlite3.Connection, name: str, judged: int, wrong: int) -> None:
    """Count a model's mistakes on a sensor's rows. Older ones fade, since models improve."""
    share = f"min(1, max(?1, {_LEAST_MEMORY}, min(ever / 5, {_MEMORY})) / max(judged, 1))"
    query = f"UPDATE health SET judged = judged * {share} + ?1, wrong = wrong * {share} + ?2"
    db.execute(f"{query}, ever = ever + ?1 WHERE name = ?3", [judged, wrong, name])


def mistakes(db: sqlite3.Connection) -> float:
    """Their recent share among all sensors. Without evidence it is a twentieth."""
    query = "SELECT (total(wrong) + 1) / (total(judged) + 20) FROM health"
    return db.execute(query).fetchone()[0]


def forget(state: Folder, name: str) -> int:
    """Remove a sensor and its rows, and return their count. The hub may be running.

    Examples
    --------
    >>> import tempfile
    >>> from leansvm.fleet import Hub
    >>> with tempfile.TemporaryDirectory() as folder, Hub(folder):
    ...     forget(folder, "door")
    Traceback (most recent call last):
    ValueError: the hub knows no sensor 'door'
    """
    if name not in status(state)["sensors"]:
        raise ValueError(f"the hub knows no sensor {name!r}")
    with closing(Database(state, "hub", SCHEMA, alone=False)) as own, own.transaction() as db:
        db.execute("PRAGMA secure_delete=ON")
        count = db.execute("DELETE FROM rows WHERE sensor = ?", [name]).rowcount
        for table, key in ("streams", "sensor"), ("sensors", "name"), ("health", "name"):
            db.execute(f"DELETE FROM {table} WHERE {key} = ?", [name])
        labels = fact(db, "labels", [])
        used = [code for (code,) in db.execute("SELECT DISTINCT class FROM rows ORDER BY 1")]
        moves = [(new, old) for new, old in enumerate(used) if new != old]
        db.executemany("UPDATE rows SET class = ? WHERE class = ?", moves)
        set_fact(db, "labels", [labels[code] for code in used])
        set_fact(db, "forgotten", fact(db, "forgotten", 0) + 1)
        db.execute("DELETE FROM facts WHERE name = 'layout' AND ?", [not used])
    if len(used) < 2:
        Path(state, "model").unlink(missing_ok=True)
    return count


def _health(db: sqlite3.Connection, sensors: dict[str, dict[str, Any]]) -> float | None:
    """Add what is known of each sensor's state. Return the estimate of the accuracy."""
    known = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'health'").fetchone()
    health = _by_first_column(db, "SELECT * FROM health") if known else {}
    faults, names = fact(db, "faults", {}), [*fact(db, "layout", []), *[None] * 4][3]
    judged, wrong = (sum(each[key] for each in health.values()) for key in ("judged", "wrong"))
    for name, facts in sensors.items():
        own, (left_out, stuck) = defaultdict(int, health.get(name, {})), faults.get(name, (0, None))
        count, others = own["judged"], (wrong - own["wrong"] + 1) / (judged - own["judged"] + 2)
        excess = own["wrong"] - count * max(2 * others, others + _WORSE)
        facts |= {
            "last_heard": own["heard"] or None,
            "budget": own["budget"] or None,
            "budget_period": own["period"] or None,
            "budget_used": own["used"] if own["budget"] else None,
            "accuracy": 1 - own["wrong"] / count if count >= _LEAST_JUDGED else None,
            "rows_left_out": left_out,
            "stuck": None if stuck is None else names[stuck] if names else str(stuck + 1),
            "disagrees": stuck is not None or excess > max(count * others, 1) ** 0.5 * 2,
        }
    return 1 - wrong / judged if judged >= _LEAST_JUDGED else None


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
        accuracy = _health(connection, sensors)
        totals = ("rows", "rows_seen", "bytes_up", "bytes_down")
        has_model = (Path(state) / "model").exists()
        return {
            **{key: sum(sensor[key] for sensor in sensors.values()) for key in totals},
            "rejected": sum(each["count"] for each in rejections.values()),
            "n_features": fact(connection, "layout", [None])[0],
            "classes": sorted(fact(connection, "labels", [])),
            "model_rows": fact(connection, "model_rows", 0) if has_model else 0,
            "accuracy": accuracy,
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
