"""What a sensor keeps on disk: how far each stream has come, and the rows that the hub lacks."""

import secrets
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from leansvm.fleet.database import Database, Folder
from leansvm.fleet.wire.terms import Label, Layout

# The stored format calls a checksum a mark.
_SCHEMA = """
CREATE TABLE sensor (name TEXT, token INTEGER, model BLOB);
CREATE TABLE streams (stream INTEGER PRIMARY KEY, progress BLOB);
CREATE TABLE outbox (
    stream INTEGER, position INTEGER, mark INTEGER, label BLOB, packed BLOB,
    PRIMARY KEY (stream, position)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB)
"""
_BATCH_ROWS = 4096

#: A chosen row's position, label and packed values, and the stream's checksum up to it.
type Chosen = tuple[int, Label, bytes, int]


class Stream(Struct):
    """How far one input has come."""

    stream: int
    live: bool
    layout: Layout
    #: The rows decided, their checksum, and how many of them were chosen.
    position: int = 0
    checksum: int = msgspec.field(default=0, name="mark")
    spent: int = 0
    #: The hub has all chosen rows before this position.
    acknowledged: int = 0
    #: The bytes that the models have cost, and the rows that were chosen under other live streams.
    model_bytes: int = 0
    elsewhere: int = 0


class Outbox:
    """Each change is one transaction, so a crash leaves positions, budgets and rows in step."""

    def __init__(self, state: Folder | None, name: str) -> None:
        self._database = Database(state, "sensor", _SCHEMA)
        with self._database.transaction() as db:
            query = "INSERT INTO sensor SELECT ?, ?, NULL WHERE NOT EXISTS (SELECT * FROM sensor)"
            db.execute(query, [name, secrets.randbits(62)])
            #: Tells this folder's live streams from those of a folder that was wiped.
            owner, self.token = db.execute("SELECT name, token FROM sensor").fetchone()
            found = db.execute("SELECT * FROM notes")
            self.notes = {name: msgspec.msgpack.decode(value) for name, value in found}
        if owner != name:
            self.close()
            raise ValueError(f"the state {state} belongs to the sensor {owner!r}, not {name!r}")
        self._streams: dict[int, Stream] = {}
        self._saved = b""

    def close(self) -> None:
        self._database.close()

    def find(self, name: int) -> Stream | None:
        """The one record of a stream that has been saved."""
        if name not in self._streams:
            with self._database.transaction() as db:
                query = "SELECT progress FROM streams WHERE stream = ?"
                for (progress,) in db.execute(query, [name]).fetchall():
                    self._streams[name] = msgspec.msgpack.decode(progress, type=Stream)
        return self._streams.get(name)

    def waiting(self) -> dict[int, int]:
        """The count of unacknowledged rows of each stream that has some."""
        with self._database.transaction() as db:
            return dict(db.execute("SELECT stream, count(*) FROM outbox GROUP BY stream"))

    def holds(self, stream: Stream) -> bool:
        with self._database.transaction() as db:
            query = "SELECT EXISTS (SELECT * FROM outbox WHERE stream = ?)"
            return bool(db.execute(query, [stream.stream]).fetchone()[0])

    def save(self, stream: Stream, chosen: Iterable[Chosen] = ()) -> None:
        """Store the progress, add rows by position, and drop those that are not due."""
        name, encode = stream.stream, msgspec.msgpack.encode
        rows = [
            (name, place, checksum, encode(label), row) for place, label, row, checksum in chosen
        ]
        self._streams[name], progress = stream, encode(stream)
        if progress == self._saved:
            return
        with self._database.transaction() as db:
            db.execute("REPLACE INTO streams VALUES (?, ?)", [name, progress])
            db.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", rows)
            query = "DELETE FROM outbox WHERE stream = ? AND position"
            db.execute(f"{query} < ?", [name, stream.acknowledged])
            db.execute(f"{query} >= ?", [name, stream.position])
        self._saved = progress

    def note(self, name: str, value: Any) -> None:
        """Keep a plain value in `notes`, also for the next run."""
        self.notes[name] = value
        with self._database.transaction() as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", [name, msgspec.msgpack.encode(value)])

    def oldest(self, stream: Stream, size: int) -> tuple[list[Chosen], bool]:
        """The first rows that wait, up to about `size` bytes, and whether they are all."""
        self.save(stream)  # Or a feed could reuse positions that the hub has closed.
        rows: list[Chosen] = []
        with self._database.transaction() as db:
            query = "SELECT position, label, packed, mark FROM outbox WHERE stream = ? ORDER BY 1"
            for position, label, packed, checksum in db.execute(query, [stream.stream]):
                size -= len(packed) + 2
                if rows and (size < 0 or len(rows) == _BATCH_ROWS):
                    return rows, False
                rows.append((position, msgspec.msgpack.decode(label), packed, checksum))
        return rows, True
