"""The SQLite file in a state folder: durable, versioned, and written by one process only."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from threading import RLock

VERSION = 1
type Folder = str | PathLike[str]


class Database:
    """The state of a hub or a sensor, as `role` says. Without a folder it is held in memory.

    Unless it is opened `alone`, its owner may be running.
    """

    def __init__(self, folder: Folder | None, role: str, schema: str, alone: bool = True) -> None:
        self._path = ":memory:" if folder is None else _path(folder, role)
        self._turn = RLock()
        with ExitStack() as opened, _explained(self._path):
            if folder is not None and alone:
                Path(folder).mkdir(parents=True, exist_ok=True)
                opened.enter_context(_locked(Path(folder), role))
            self._connection = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            opened.callback(self._connection.close)
            version = _version(self._connection, self._path)
            # On macOS, only fullfsync gets a commit past the drive's own cache.
            self._connection.executescript(
                "PRAGMA fullfsync=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
            )
            # A state of this version may lack tables that hold nothing which it needs.
            schema = schema.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS")
            self._connection.executescript(
                f"BEGIN; {schema}; PRAGMA user_version={version or VERSION}; COMMIT"
            )
            self._opened = opened.pop_all()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All that is done inside is on disk afterwards, or else none of it."""
        with self._turn, _explained(self._path), self._connection:
            yield self._connection

    def close(self) -> None:
        with self._turn:
            self._opened.close()


@contextmanager
def reading(folder: Folder, role: str) -> Iterator[sqlite3.Connection]:
    """One consistent view of a state, which may be in use."""
    path = _path(folder, role)
    missing = FileNotFoundError(f"{folder} is not the state folder of a {role}")
    if not path.is_file():
        raise missing
    address = f"{path.resolve().as_uri()}?mode=ro"
    if (
        not os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
        and not Path(f"{path}-wal").exists()
    ):
        address += "&immutable=1"  # No one has it open, and SQLite could not make its index file.
    with _explained(path), closing(sqlite3.connect(address, timeout=60, uri=True)) as connection:
        connection.execute("BEGIN")
        if not _version(connection, path):
            raise missing
        yield connection


def _path(folder: Folder, role: str) -> Path:
    return Path(folder) / f"{role}.sqlite"


def _version(connection: sqlite3.Connection, path: object) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise ValueError(
            f"{path} comes from a newer leansvm: it has format version {version}, and this release "
            f"reads {VERSION}"
        )
    return version


@contextmanager
def _locked(folder: Path, role: str) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with its process, however that ends."""
    path = folder / f"{role}.lock"
    with closing(sqlite3.connect(path, timeout=0.5, check_same_thread=False)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise OSError(f"another {role} is already running on the state {folder}") from None
            raise
        yield


@contextmanager
def _explained(path: object) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # Only some ways of running out of room are reported as such.
        failed = getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR")
        raise OSError(f"cannot use {path}: {error}{'; is the disk full?' * failed}") from error
