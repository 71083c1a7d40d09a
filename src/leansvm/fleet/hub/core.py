"""The hub: takes requests as bytes, stores rows, and gives replies as bytes."""

import math
import secrets
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from sklearn.pipeline import Pipeline

from leansvm.estimators.scaling import METHODS
from leansvm.fleet.database import Database, Folder
from leansvm.fleet.hub.admission import Limits, joined_labels, joined_layout
from leansvm.fleet.hub.publishing import difference
from leansvm.fleet.hub.store import SCHEMA, fact, set_fact
from leansvm.fleet.hub.training import GROWTH, SENSOR_MODEL_ROWS, Trainer, as_pipeline, log
from leansvm.fleet.wire import messages
from leansvm.fleet.wire.messages import (
    Ack,
    Answer,
    Ask,
    ChosenRows,
    Hello,
    Layout,
    Model,
    Refusal,
    Rejected,
    Remedy,
    Reply,
    Training,
    Welcome,
)
from leansvm.fleet.wire.packing import MAX_WIDTH, unpack_rows
from leansvm.fleet.wire.summaries import summary_width
from leansvm.selection.models import check_estimator

#: The most seconds for which an answer waits for the model that is being trained.
HOLD = 2.0


@dataclass
class _Peer:
    """What the hub remembers of a sensor only while it runs."""

    hello: Hello | None = None
    session: int = 0
    last_used: int = 0
    #: The time until which its rows so far have used up its rate.
    paid_until: float = -math.inf
    #: The models that it may hold, by version, and the rows that are their vectors.
    models: dict[int, tuple[Model, np.ndarray]] = field(default_factory=dict)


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
        self._scale: Any = scale
        self._limits, self._database = limits or Limits(), Database(state, "hub", SCHEMA)
        path = None if state is None else Path(state) / "model"
        self.trainer = Trainer(self._database, estimator, scale, path)
        with self._database.transaction() as db:
            (self.rows,) = db.execute("SELECT coalesce(max(id), 0) FROM rows").fetchone()
            self._peers = {name: _Peer() for (name,) in db.execute("SELECT name FROM sensors")}
            self._layout = msgspec.convert(fact(db, "layout"), Layout | None)
            self._codes = {label: code for code, label in enumerate(fact(db, "labels", []))}
        #: Counts the changes that call for a new model.
        self.changes = int(self.rows > 0)
        self._asks: dict[str, tuple[Ask, float, int, int]] = {}
        self._reported: set[str] = set()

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
    def awaited(self) -> bool:
        """Whether a sensor is waiting for `train`."""
        waits = list(self._asks.values())
        return any(self._training(*wait[2:]) is Training.BEHIND for wait in waits)

    def receive(self, requests: Iterable[tuple[str, bytes]], now: float) -> list[tuple[str, bytes]]:
        """Take messages, each with its sensor's name, and return the replies that are due.

        The rows are on disk before this returns. After an OSError, the hub is of no further use.
        """
        with self._database.transaction() as db:
            replies = [(name, self._take(db, name, payload, now)) for name, payload in requests]
            for name, (ask, deadline, *needs) in list(self._asks.items()):
                if (training := self._training(*needs)) != Training.BEHIND or now >= deadline:
                    del self._asks[name]
                    replies.append((name, Answer(ask.ticket, training, self._news(name, ask))))
            sent = [(name, messages.encode(reply)) for name, reply in replies if reply]
            query = "UPDATE sensors SET bytes_down = bytes_down + ? WHERE name = ?"
            db.executemany(query, [(len(payload), name) for name, payload in sent])
        return sent

    def _take(self, db: sqlite3.Connection, name: str, payload: bytes, now: float) -> Reply | None:
        request, rejected = None, False
        try:
            messages.check_name(name)
            request = messages.decode_request(payload)
            return self._serve(db, name, request, now)
        except ValueError as error:
            rejected, cause = True, getattr(error, "cause", "malformed")
            self._count(db, cause, f"{name[: messages.MAX_NAME]!r}: {error}")
            ticket = request.ticket if request else getattr(error, "ticket", None)
            remedy = Remedy.WAIT if cause == "rate" else Remedy.NONE
            return None if ticket is None else Refusal(ticket, remedy, str(error))
        finally:
            if name in self._peers:
                query = "UPDATE sensors SET bytes_up = bytes_up + ?, rejected = rejected + ?"
                db.execute(f"{query} WHERE name = ?", [len(payload), rejected, name])

    def _count(self, db: sqlite3.Connection, cause: str, reason: str) -> None:
        query = "INSERT INTO rejections VALUES (?1, 1, ?2)"
        db.execute(
            f"{query} ON CONFLICT (cause) DO UPDATE SET count = count + 1, last = ?2",
            [cause, reason],
        )
        if cause not in self._reported:  # A flood must not fill the log.
            self._reported.add(cause)
            log.warning("Rejected a message from %s. The status counts others like it.", reason)

    def _serve(
        self, db: sqlite3.Connection, name: str, request: Hello | ChosenRows | Ask, now: float
    ) -> Reply | None:
        peer = self._peers.get(name) or _Peer()
        if peer.paid_until > now:
            raise Rejected("rate", f"over the rate of {self._limits.rate:g} rows a second")
        # A second's worth may come at once.
        cost = max(1, len(getattr(request, "rows", ()))) / self._limits.rate
        peer.paid_until = max(peer.paid_until, now - 1) + cost
        if isinstance(request, Hello):
            return self._welcome(db, name, peer, request)
        if peer.hello is None or request.session != peer.session:
            return Refusal(request.ticket, Remedy.HELLO)
        peer.last_used = peer.session
        if isinstance(request, ChosenRows):
            return self._store(db, name, peer.hello, request)
        if name not in self._asks or self._asks[name][0].ticket < request.ticket:
            self._asks[name] = request, now + HOLD, self.rows, len(self._codes)
        return None

    def _welcome(self, db: sqlite3.Connection, name: str, peer: _Peer, hello: Hello) -> Welcome:
        layout = joined_layout(self._layout, hello.layout)
        if name not in self._peers:
            if len(self._peers) >= self._limits.sensors:
                raise Rejected("sensors", f"the hub's limit of {len(self._peers):,} sensors is met")
            db.execute("INSERT INTO sensors (name) VALUES (?)", [name])
            self._peers[name] = peer
        if hello != peer.hello:
            # From here on, rows that an earlier run of the sensor has in flight are refused.
            peer.hello, peer.session = hello, 2**16 + secrets.randbelow(2**31)
            self._asks.pop(name, None)
        query = "SELECT total(rows) FROM streams WHERE sensor = ? AND stream != ? AND live AND ?"
        (elsewhere,) = db.execute(query, [name, hello.stream, hello.live]).fetchone()
        width = layout.width if layout.exact else MAX_WIDTH
        stop, checksum, rows, _ = _progress(db, name, hello)
        parts = int(elsewhere), peer.last_used, width, self._scale
        return Welcome(hello.ticket, peer.session, stop, checksum, rows, *parts)

    def _store(self, db: sqlite3.Connection, name: str, hello: Hello, sent: ChosenRows) -> Reply:
        labels, packed = [row[1] for row in sent.rows], [row[2] for row in sent.rows]
        ends = list(accumulate((row[0] + 1 for row in sent.rows), initial=sent.start))
        if ends[-1] > sent.stop or sent.stop > 2**48:
            raise ValueError("the rows lie beyond the stop")
        width = max(
            unpack_rows(packed).shape[1], summary_width(sent.summary) if sent.summary else 0
        )
        if hello.layout.exact and width > hello.layout.width:
            raise Rejected("width", f"wrong width: {width:,} features, not {hello.layout.width:,}")
        width = max(width, hello.layout.width)
        layout = joined_layout(self._layout, replace(hello.layout, width=width))
        stop, _, count, summary = _progress(db, name, hello)
        if sent.stop <= stop and sent.start < stop:
            return Ack(sent.ticket)
        if sent.start != stop:
            return Refusal(sent.ticket, Remedy.HELLO)
        codes = joined_labels(self._codes, labels, self._limits.classes)

        db.executemany(
            "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?)",
            [
                (name, hello.stream, end - 1, codes[label], row)
                for end, label, row in zip(ends[1:], labels, packed, strict=True)
            ],
        )
        summary = msgspec.msgpack.encode(sent.summary) if sent.summary else summary
        progress = hello.live, sent.stop, sent.checksum, count + len(packed), summary
        db.execute("REPLACE INTO streams VALUES (?,?,?,?,?,?,?)", [name, hello.stream, *progress])
        if layout != self._layout:
            set_fact(db, "layout", layout)
        if codes is not self._codes:
            set_fact(db, "labels", list(codes))
        self._layout, self._codes, self.rows = layout, codes, self.rows + len(packed)
        self.changes += bool(packed or sent.summary)
        return Ack(sent.ticket)

    def _training(self, rows: int, classes: int) -> Training:
        """How training stands for a sensor that asked when the hub had these rows and classes."""
        published = self.trainer.published
        if len(self._codes) < 2:
            return Training.ONE_CLASS
        # Fits are long by now, and change little.
        if published.classes >= 2 and rows > SENSOR_MODEL_ROWS:
            return Training.CURRENT
        recent = rows < GROWTH * published.rows and published.classes >= max(classes, 2)
        return Training.CURRENT if recent else Training.BEHIND

    def _news(self, name: str, ask: Ask) -> Model | None:
        """What the sensor lacks of the sensor model, if it can afford that."""
        peer, (sensor_model, vectors, *_) = self._peers[name], self.trainer.published
        if sensor_model is None:
            return None
        peer.models = {held: each for held, each in peer.models.items() if held == ask.held}
        model = sensor_model
        if ask.held in peer.models:
            model = difference(*peer.models[ask.held], model, vectors)
        # Its vectors are not needed again, and would keep every old sensor model in memory.
        peer.models[model.version] = replace(sensor_model, vectors=(), weights=b""), vectors
        if model.version == ask.held:
            return None
        fits = len(msgspec.msgpack.encode(model)) <= min(ask.allowance, messages.MAX_REPLY - 100)
        return model if fits else None


def _progress(db: sqlite3.Connection, name: str, hello: Hello) -> tuple[int, int, int, Any]:
    query = "SELECT stop, mark, rows, summary FROM streams WHERE sensor = ? AND stream = ?"
    return db.execute(query, [name, hello.stream]).fetchone() or (0, 0, 0, None)
