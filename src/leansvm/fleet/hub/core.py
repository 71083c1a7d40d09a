"""The hub: takes requests as bytes, stores rows, and gives replies as bytes."""

import math
import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace
from sklearn.pipeline import Pipeline

from leansvm.estimators.scaling import METHODS
from leansvm.fleet import device
from leansvm.fleet.database import Database, Folder
from leansvm.fleet.hub.admission import Limits, joined_labels, joined_layout
from leansvm.fleet.hub.news import is_worth_waiting, news
from leansvm.fleet.hub.store import SCHEMA, counts, fact, set_fact, tally
from leansvm.fleet.hub.training import ADVISING_ROWS, Trainer, as_pipeline, log
from leansvm.fleet.wire.packing import MAX_WIDTH, from_cells, pack_rows, unpack_rows
from leansvm.fleet.wire.terms import (
    HOLD,
    MAX_NAME,
    MAX_REQUEST,
    Layout,
    Message,
    Rejected,
    check_name,
)
from leansvm.selection.models import check_estimator

_TAGS, _NO_LAYOUT = 2**20, Layout(0)


@dataclass
class _Peer:
    """What the hub remembers of a sensor only while it runs."""

    hello: Message | None = None
    layout: Layout = _NO_LAYOUT
    session: int = 0
    last_used: int = 0
    #: That of its last report, whose counts a repetition must not add again.
    ticket: int = 0
    #: The time until which its rows so far have used up its rate.
    paid_until: float = -math.inf


class Hub:
    """Stores each row that sensors send exactly once, and tells them its model.

    It knows nothing of sockets or clocks: `HubService` runs it against a broker. Call `train`
    from time to time, on any one thread.

    Parameters
    ----------
    state : str, path or None
        The folder for the rows and for the file ``model``. With None, nothing is kept.
    estimator : SVC, L1SVC, or a Pipeline of PCA and one of them, default=SVC()
    scale : {"auto", "none", "standard", "max"}, default="auto"
        As in `AutoScaler`, for all rows that the sensors have seen.
    limits : Limits, optional

    Examples
    --------
    >>> from leansvm import SVC
    >>> from leansvm.fleet import Recording, Sensor
    >>> sensor = Sensor(None, "door", Recording([[0], [1], [8], [9]], list("aabb")), budget=1.0)
    >>> hub = Hub(None, SVC(kernel="linear"))
    >>> while not sensor.finished:
    ...     if request := sensor.step(now=0):
    ...         for _, reply in hub.receive([("door", request)], now=0):
    ...             sensor.receive(reply, now=0)
    >>> hub.train().predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        state: Folder | None,
        estimator: Any = None,
        *,
        scale: str = "auto",
        limits: Limits | None = None,
    ) -> None:
        self.estimator = as_pipeline(estimator)[-1]
        check_estimator(self)
        if callable(getattr(self.estimator, "kernel", None)):
            raise ValueError("a kernel that is a function cannot be sent to sensors")
        if scale not in METHODS:
            raise ValueError(f"scale must be one of {', '.join(METHODS)}, not {scale!r}")
        self._limits, self._database = limits or Limits(), Database(state, "hub", SCHEMA)
        path = None if state is None else Path(state) / "model"
        self.trainer = Trainer(self._database, estimator, scale, path)
        #: Counts the changes that call for a new model.
        self.changes = self._generation = -1
        self._peers: dict[str, _Peer] = {}
        #: Requests that wait for training, with their deadlines.
        self._asks: dict[str, tuple[Message, float]] = {}
        self._namings: dict[int, bytes] = {}
        self._reported: set[str] = set()
        with self._database.transaction() as db:
            self._refresh(db)
        self.changes = int(self.rows > 0)

    def _refresh(self, db: sqlite3.Connection) -> None:
        """Read what the store has, at the start and whenever a sensor has been forgotten."""
        if (generation := fact(db, "forgotten", 0)) != self._generation:
            self._generation, self.changes, self.rows = generation, self.changes + 1, counts(db)[0]
            names = [name for (name,) in db.execute("SELECT name FROM sensors")]
            self._peers = {name: self._peers.get(name) or _Peer() for name in names}
            self._asks = {name: ask for name, ask in self._asks.items() if name in self._peers}
            self._layout = msgspec.convert(fact(db, "layout"), Layout | None)
            self._codes = {label: code for code, label in enumerate(fact(db, "labels", []))}
            self._grids: dict[int, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the state folder."""
        self._database.close()

    def train(self) -> Pipeline | None:
        """Fit all rows, write the model file, and return the model. It takes two classes."""
        self.trainer.train()
        return self.trainer.model

    @property
    def behind(self) -> bool:
        """Whether `train` would renew the advice to the sensors."""
        advice = self.trainer.advice
        return self.rows >= max(advice.due, 1) or len(self._codes) > advice.classes

    @property
    def awaited(self) -> bool:
        """Whether a sensor is waiting for `train`."""
        return bool(self._asks) and self.behind

    def receive(self, requests: Iterable[tuple[str, bytes]], now: float) -> list[tuple[str, bytes]]:
        """Take messages, each with its sensor's name, and return the replies that are due.

        The rows are on disk before this returns. After an OSError, the hub is of no further use.
        """
        with self._database.transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            self._refresh(db)
            replies = [(name, self._take(db, name, payload, now)) for name, payload in requests]
            for name, (ask, deadline) in list(self._asks.items()):
                if now >= deadline or not self._should_wait(ask):
                    del self._asks[name]
                    replies.append((name, device.encode(self._receipt(db, name, ask))))
            sent = [(name, reply) for name, reply in replies if reply]
            query = "UPDATE sensors SET bytes_down = bytes_down + ? WHERE name = ?"
            db.executemany(query, [(len(payload), name) for name, payload in sent])
        return sent

    def _take(self, db: sqlite3.Connection, name: str, payload: bytes, now: float) -> bytes | None:
        request, rejected = None, False
        try:
            check_name(name)
            if len(payload) > MAX_REQUEST:
                raise Rejected("oversized", f"the message is longer than {MAX_REQUEST:,} bytes")
            if len(payload) > 4 and payload[0] != device.VERSION and payload[0] < 32:
                raise Rejected(
                    "version",
                    f"the message has version {payload[0]}, but this release speaks "
                    f"{device.VERSION}; upgrade leansvm on the sensors and the hub together",
                )
            request = device.decode(payload, lambda tag: self._grid(db, tag))
            reply = self._serve(db, name, request, now)
            return reply and device.encode(reply | {"ticket": request["ticket"]})
        except ValueError as error:
            rejected, cause = True, getattr(error, "cause", "malformed")
            self._count(db, cause, f"{name[:MAX_NAME]!r}: {error}")
            if request is None:
                return _first_refusal(payload, str(error)) if cause == "version" else None
            refusal = (
                _refusal(device.WAIT) if cause == "rate" else _refusal(device.STOP, str(error))
            )
            return device.encode(refusal | {"ticket": request["ticket"]})
        finally:
            if name in self._peers:
                query = "UPDATE sensors SET bytes_up = bytes_up + ?, rejected = rejected + ?"
                db.execute(f"{query} WHERE name = ?", [len(payload), rejected, name])
                db.execute("UPDATE health SET heard = ? WHERE name = ?", [time.time(), name])

    def _count(self, db: sqlite3.Connection, cause: str, reason: str) -> None:
        query = "INSERT INTO rejections VALUES (?1, 1, ?2)"
        db.execute(
            f"{query} ON CONFLICT (cause) DO UPDATE SET count = count + 1, last = ?2",
            [cause, reason],
        )
        if cause not in self._reported:  # A flood must not fill the log.
            self._reported.add(cause)
            log.warning("Rejected a message from %s. The status counts others like it.", reason)

    def _grid(self, db: sqlite3.Connection, tag: int) -> Any:
        if tag not in self._grids:
            for (content,) in db.execute("SELECT content FROM grids WHERE tag = ?", [tag]):
                self._grids = dict(list(self._grids.items())[-20:])
                self._grids[tag] = device.Bits(content).grid(0)
        return self._grids.get(tag)

    def _serve(self, db: sqlite3.Connection, name: str, request: Message, now: float) -> Any:
        if request["kind"] not in (device.HELLO, device.REPORT):
            raise ValueError("the message is no request")
        peer = self._peers.get(name) or _Peer()
        if peer.paid_until > now:
            raise Rejected("rate", f"over the rate of {self._limits.rate:g} rows a second")
        # A second's worth may come at once.
        cost = max(1, len(request.get("rows", ()))) / self._limits.rate
        peer.paid_until = max(peer.paid_until, now - 1) + cost
        self._note_wishes(request)
        if request["kind"] == device.HELLO:
            return self._welcome(db, name, peer, request)
        if peer.hello is None or request["session"] != peer.session:
            return _refusal(device.GREET)
        if "rows" not in request:
            return _refusal(device.REGRID)
        peer.last_used = peer.session
        if not self._store(db, name, peer, request):
            return _refusal(device.GREET)
        db.execute("UPDATE health SET used = ? WHERE name = ?", [request["used"], name])
        if peer.ticket != request["ticket"] and request["wrong"] <= request["judged"] > 0:
            tally(db, name, request["judged"], request["wrong"])
        peer.ticket = request["ticket"]
        if not self._should_wait(request):
            return self._receipt(db, name, request)
        if request["span"]:  # Rows are acknowledged at once, and the sensor may ask again.
            return self._receipt(db, name, request | {"allowance": 0}) | {"again": True}
        if name not in self._asks or self._asks[name][0]["ticket"] != request["ticket"]:
            self._asks[name] = request, now + HOLD
        return None

    def _note_wishes(self, request: Message) -> None:
        known, allowance = self.trainer.demand, min(request["allowance"], MAX_REQUEST)
        wanted = known._replace(lossy=known.lossy or bool(request["lossy"]))
        if allowance and request["choosy"]:
            wanted = wanted._replace(allowance=max(allowance, known.allowance * 9 // 10))
        if allowance and request["needy"]:
            wanted = wanted._replace(needed=min(allowance, known.needed * 2 or allowance))
        if [*map(bool, wanted)] != [*map(bool, known)]:
            self.trainer.advice = self.trainer.advice._replace(due=0)
        self.trainer.demand = wanted

    def _should_wait(self, request: Message) -> bool:
        if len(self._codes) < 2 and request.get("patient"):
            return True
        advice = self.trainer.advice
        # With many rows, fits are long and change little.
        early = self.rows <= ADVISING_ROWS or not advice.due
        return early and self.behind and is_worth_waiting(advice, request, self.rows)

    def _news(self, db: sqlite3.Connection, request: Message, sent: int, width: int) -> Message:
        found = news(self.trainer.advice, request, sent, width, self.rows)
        if grid := found.get("new_grid"):
            query = "INSERT OR IGNORE INTO grids VALUES (?, ?)"
            db.execute(query, [tag := device.tag_of(grid), grid])
            if self._grid(db, tag) != device.Bits(grid).grid(0):  # An older one has this tag.
                del found["new_grid"]
        return found

    def _receipt(self, db: sqlite3.Connection, name: str, request: Message) -> Message:
        stop, _, count = _progress(db, name, peer := self._peers[name])
        receipt = {"kind": device.RECEIPT, "ticket": request["ticket"], "stop": stop}
        lonely = len(self._codes) < 2 and request["patient"]
        return receipt | self._news(db, request, count, peer.layout.width) | {"again": lonely}

    def _welcome(self, db: sqlite3.Connection, name: str, peer: _Peer, hello: Message) -> Message:
        stored = self._layout.naming if self._layout else b""
        naming = hello["names"] or self._namings.get(
            hello["digest"], stored if hello["digest"] else b""
        )
        if device.tag_of(naming) != hello["digest"] and not hello["names"]:
            return _refusal(device.NAME)
        layout = joined_layout(self._layout, own := Layout.of(hello, naming))
        self._namings = {device.tag_of(naming): naming} if naming else self._namings
        if name not in self._peers:
            if len(self._peers) >= self._limits.sensors:
                raise Rejected("sensors", f"the hub's limit of {len(self._peers):,} sensors is met")
            db.execute("INSERT INTO sensors (name) VALUES (?)", [name])
            self._peers[name] = peer
        if peer.hello is None or hello["ticket"] != peer.hello["ticket"]:
            # From here on, rows that an earlier run of the sensor has in flight are refused.
            peer.hello, peer.layout, peer.session = hello, own, 1 + secrets.randbelow(_TAGS - 1)
            self._asks.pop(name, None)
        db.execute("INSERT OR IGNORE INTO health (name) VALUES (?)", [name])
        query = "SELECT used FROM health WHERE name = ?1 AND (NOT ?2 OR heard > ?3 - ?2)"
        used = db.execute(query, [name, hello["period"], time.time()]).fetchone()
        query = "UPDATE health SET budget = ?, period = ? WHERE name = ?"
        db.execute(query, [hello["budget"], hello["period"], name])
        query = "SELECT total(rows) FROM streams WHERE sensor = ? AND stream != ? AND live AND ?"
        (elsewhere,) = db.execute(query, [name, hello["stream"], hello["live"]]).fetchone()
        stop, checksum, count = _progress(db, name, peer)
        return self._news(db, hello, count, own.width) | {
            "kind": device.WELCOME,
            "session": peer.session,
            "stop": stop,
            "checksum": checksum % _TAGS,
            "count": count,
            "elsewhere": int(elsewhere),
            "last_used": peer.last_used,
            "used": used[0] if used else 0,
            "width": layout.width if layout.exact else MAX_WIDTH,
            "again": self._should_wait(hello),
        }

    def _store(self, db: sqlite3.Connection, name: str, peer: _Peer, sent: Message) -> bool:
        """Return False if rows before these are missing."""
        assert peer.hello is not None
        start, rows, own = sent["start"], sent["rows"], peer.layout
        if (stop := start + sent["span"]) > 2**48 or (rows and rows[-1][0] >= stop):
            raise ValueError("the rows lie beyond the stop")
        positions, labels, packed = map(list, zip(*rows, strict=True)) if rows else ([], [], [])
        packed = pack_rows(from_cells(packed, MAX_WIDTH)) if sent["packed"] else packed
        width = max(unpack_rows(packed).shape[1], own.width) if rows else own.width
        if own.exact and width > own.width:
            raise Rejected("width", f"wrong width: {width:,} features, not {own.width:,}")
        layout = joined_layout(self._layout, replace(own, width=width))
        known, _, count = _progress(db, name, peer)
        if start != known or start == stop:
            return start <= known
        codes, stream = (
            joined_labels(self._codes, labels, self._limits.classes),
            peer.hello["stream"],
        )
        lines = zip(positions, labels, packed, strict=True)
        db.executemany(
            "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?)",
            [(name, stream, position, codes[label], row) for position, label, row in lines],
        )
        if rows and not sent["judged"]:
            (last,) = db.execute("SELECT max(id) FROM rows").fetchone()
            self.trainer.fair.extend(range(last + 1 - len(rows), last + 1))
        progress = peer.hello["live"], stop, sent["checksum"], count + len(rows)
        db.execute("REPLACE INTO streams VALUES (?,?,?,?,?,?,NULL)", [name, stream, *progress])
        if layout != self._layout and rows:
            set_fact(db, "layout", layout)
            self._layout = layout
        if codes is not self._codes:
            set_fact(db, "labels", list(codes))
        self._codes, self.rows = codes, self.rows + len(rows)
        self.changes += bool(rows)
        return True


def _progress(db: sqlite3.Connection, name: str, peer: _Peer) -> tuple[int, int, int]:
    assert peer.hello is not None
    query = "SELECT stop, mark, rows FROM streams WHERE sensor = ? AND stream = ?"
    return db.execute(query, [name, peer.hello["stream"]]).fetchone() or (0, 0, 0)


def _refusal(remedy: int, reason: str = "") -> Message:
    return {"kind": device.REFUSAL, "remedy": remedy, "reason": reason.encode()}


def _first_refusal(payload: bytes, reason: str) -> bytes | None:
    """What makes a sensor of the protocol's first version stop and show the reason."""
    with suppress(
        msgspec.DecodeError, LookupError, TypeError, ValueError, OverflowError, RecursionError
    ):
        ticket = msgspec.msgpack.decode(payload[1:-4])[1]
        content = b"\x01" + msgspec.msgpack.encode([6, int(ticket), 2, reason])
        return content + zlib.crc32(content).to_bytes(4, "little")
    return None
