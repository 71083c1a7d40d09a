"""A sensor: chooses rows by the hub's advice, and sends each until the hub has it."""

import math
from random import Random
from typing import Any, Self

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.fleet import device
from leansvm.fleet.database import Folder
from leansvm.fleet.sensor.chooser import Chooser, replay
from leansvm.fleet.sensor.delivery import TAGS, Delivery, live_stream, recorded_stream
from leansvm.fleet.sensor.exchange import Exchange
from leansvm.fleet.sensor.outbox import Outbox, Stream
from leansvm.fleet.sensor.pacing import pace_for
from leansvm.fleet.sensor.sources import Feed, Recording
from leansvm.fleet.sensor.wishes import Wishes
from leansvm.fleet.wire.headers import Topics
from leansvm.fleet.wire.packing import as_cells, canonical, unpack_rows
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.fleet.wire.terms import MAX_REQUEST, Message, check_name

# In seconds: how long a feed waits for the hub, and the pause that a busy hub is given.
_PATIENCE, _PAUSE = 3.0, 0.25
# How often a recording of one class asks whether another sensor has brought a second.
_LONELY = 5
#: Below the limits of common brokers.
MAX_MESSAGE = 64_000


class Sensor:
    """Chooses rows of one source, and delivers each to the hub exactly once.

    It knows nothing of sockets or clocks: `SensorService` runs it against a broker. Call `step`
    while it is `busy`, after `receive`, when a feed has new rows, and at the time `due`.

    Parameters
    ----------
    state : str, path or None
        The folder for its progress and its unacknowledged rows. With None, nothing is kept.
    name : str
    source : Recording or Feed
    budget : int, float or str, optional
        The most to send: a count of rows, as a float their share, or as text such as "20kB" or
        "5kB/day" the bytes of both directions. For a period, `now` must be that of ``time.time``.
    threshold : float, optional
        In place of a budget: send the rows whose hinge loss exceeds this.
    horizon : int, optional
        The rows of a feed over which a count is spent evenly. Without it, the pace tapers off.
    downlink : float, default=0.75
        Under a budget, models may cost this share of the bytes that the unsent rows save.
    lossless : bool, default=False
        Send exact values under a budget in bytes too.
    max_message : int, default=64000
        The most bytes of a message, in either direction.
    predicts : bool, default=False
        Fetch models for `predict`, even where they would not pay for choosing rows.
    random_state : int, optional

    Examples
    --------
    See `Hub` for a sensor at work.

    >>> with Sensor(None, "door", Recording([[0], [9]], [0, 1]), budget=2) as sensor:
    ...     len(sensor.step(now=0)) < 40, sensor.finished
    (True, False)
    """

    def __init__(
        self,
        state: Folder | None,
        name: str,
        source: Recording | Feed,
        *,
        budget: float | str | None = None,
        threshold: float | None = None,
        horizon: int | None = None,
        downlink: float = 0.75,
        lossless: bool = False,
        max_message: int = MAX_MESSAGE,
        predicts: bool = False,
        random_state: Any = None,
    ) -> None:
        check_name(name)
        if (budget is None) == (threshold is None):
            raise ValueError("a sensor needs a budget or a threshold, but not both")
        if threshold is not None and not check.NOT_NEGATIVE.holds(threshold):
            raise ValueError(f"the threshold must be a number from 0, not {threshold!r}")
        if not downlink >= 0:
            raise ValueError(f"downlink must be a share from 0, not {downlink!r}")
        if not check.whole_from(100, MAX_REQUEST).holds(max_message):
            raise ValueError(f"max_message must be from 100 to {MAX_REQUEST:,} bytes")
        rule = 1.0 if budget is None else budget, getattr(source, "size", None), horizon
        pace_for(*rule, None)  # A bad budget must leave no state behind.
        self.name, self.source, self._threshold, self._longest = (
            name,
            source,
            threshold,
            max_message,
        )
        # Sensors that share a seed must not all choose at the same places.
        self._random = Random(None if random_state is None else f"{random_state} {name}")
        self._outbox = Outbox(state, name)
        self._pace = pace_for(*rule, self._outbox.notes.get("purse"))
        self.purse, self._delivery = self._pace.purse, Delivery(self._outbox, name)
        self.use(Topics("plant", name))
        lossy = self.purse is not None and not lossless
        self._wishes = Wishes(lossy, predicts or threshold is not None, downlink)
        self._exchange = Exchange(self.purse, max_message, self._save_purse)
        self._chooser: Chooser | None = None
        self._model = SensorModel(kept) if (kept := self._outbox.notes.get("model")) else None
        self._greeted = self._closed = self._again = False
        self._waiting_since, self._resting_until, self._lonely = math.inf, math.inf, 0
        self._asked_at = 0
        #: Whether `step` may have more to do at once, and whether it has nothing left to do.
        self.busy = self.finished = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the state folder."""
        self._outbox.close()

    @property
    def due(self) -> float:
        """The time at which `step` has something to do, if nothing arrives before."""
        return self._resting_until if self._exchange.request is None else self._exchange.due

    @property
    def unanswered(self) -> int:
        """How often the current request has been repeated."""
        return self._exchange.repetitions if self._exchange.request else 0

    @property
    def position(self) -> int:
        """The rows of the stream that are decided."""
        return self._chooser.stream.position if self._chooser else 0

    def status(self) -> dict[str, int]:
        """The rows of this stream, the rows of any stream that wait, and the bytes of this run."""
        return {
            "rows_seen": self.position,
            "rows_chosen": self._chooser.stream.spent if self._chooser else 0,
            "rows_waiting": sum(self._outbox.waiting().values()),
            "bytes_up": self._exchange.bytes_up,
            "bytes_down": self._exchange.bytes_down,
        } | ({"budget_used": sum(size for _, size in self.purse.slots)} if self.purse else {})

    def predict(self, X: Any) -> np.ndarray | None:
        """The labels by the latest model from the hub, or None while there is none."""
        return self._model.predict(canonical(X)) if self._model else None

    def use(self, topics: Topics) -> None:
        """Count the headers of MQTT for these topics."""
        if self.purse:
            self.purse.overhead = topics.overhead

    def spend(self, size: int, now: float, owed: bool = False) -> bool:
        """Pay for other traffic, such as a connection, if the budget allows or it is `owed`."""
        if self.purse:
            # It is of no use unless the request can follow it.
            exchange = self._exchange
            price = self.purse.price(exchange.request, exchange.size) if exchange.request else 0
            if not owed and size + price > self.purse.left(now):
                exchange.starved = True
                return False
            self.purse.charge(size, now)
            self._save_purse()
        return True

    def hurry(self) -> None:
        """Repeat the current request at the next step, since the hub may have come into reach."""
        self._exchange.hurry()

    def silence(self, now: float) -> float:
        """For how long the request has gone unanswered, beyond what a slow link would need."""
        exchange = self._exchange
        return now - exchange.begun - exchange.size / 100 if self.unanswered > 0 else 0.0

    def step(self, now: float, connected: bool = True) -> bytes | None:
        """Decide some rows if that is possible, and return a message for the hub if one is due."""
        if self._chooser is None and self.source.layout is not None:
            self._open()
        chooser, exchange = self._chooser, self._exchange
        if chooser and isinstance(self.source, Feed) and self.source.origin:
            self._resume(chooser, self.source)
        self.busy = chooser is not None and self._may_choose(chooser, now)
        if chooser and (self.busy or self._closing()):
            chosen = chooser.choose(now) if self.busy else []
            self._closed = self.source.ended(self.position)
            if chosen or self._closed:
                self._outbox.save(chooser.stream, chosen)
                self._save_purse()
        if exchange.request is None and not now < self._resting_until < math.inf:
            self._resting_until = math.inf
            self._start_request(now)
        payload = exchange.outgoing(now) if connected else None
        idle = exchange.request is None and self._resting_until == math.inf
        spent = exchange.starved and not self.source.live
        self.finished = spent or ((idle or exchange.starved) and self.source.ended(self.position))
        return payload

    def drain(self, now: float) -> None:
        """Decide a feed's next rows without waiting for the hub."""
        self._waiting_since = -math.inf
        self.step(now, connected=False)

    def receive(self, payload: bytes, now: float) -> None:
        """Take a message from the hub. If the hub will never take these rows, raise ValueError."""
        if (both := self._exchange.incoming(payload, now)) is None:
            return
        request, reply = both
        if reply["kind"] == device.REFUSAL:
            return self._refused(reply, now)
        if reply["kind"] != request["kind"] + 1:
            return
        if reply["kind"] == device.WELCOME:
            self._welcomed(reply, now)
        else:
            self._delivery.acknowledged(reply["stop"])
        if (chooser := self._chooser) and self._delivery.stream is chooser.stream:
            self._advised(chooser, request, reply)

    def _save_purse(self) -> None:
        if purse := self.purse:
            self._outbox.note("purse", [[purse.limit, purse.period], purse.state()])

    def _open(self, after: int | None = None) -> None:
        source, outbox = self.source, self._outbox
        if isinstance(source, Feed):
            self._choose_from(live_stream(outbox, source))
        else:
            self._choose_from(recorded_stream(outbox, source, after))

    def _choose_from(self, stream: Stream) -> None:
        self._chooser = Chooser(self.source, stream, self._pace, self._threshold, self._random)
        self._chooser.lossy, self._chooser.model = self._wishes.lossy, self._model
        self._set_grid(self._outbox.notes.get("grid", b""))

    def _set_grid(self, content: bytes) -> None:
        if content != self._outbox.notes.get("grid", b""):
            self._outbox.note("grid", content)
        if chooser := self._chooser:
            chooser.grid = device.Bits(content).grid(0) if content and chooser.lossy else None
            chooser.measure()

    def _resume(self, chooser: Chooser, feed: Feed) -> None:
        """Pass over the rows of a log that an earlier run has decided."""
        origin, start = self._outbox.notes.get("log", (None, 0))
        if origin != (own := [chooser.stream.stream, feed.origin]):
            self._outbox.save(chooser.stream)
            self._outbox.note("log", [own, start := self.position])
        feed.skip_to(self.position - start)

    def _is_stale(self, chooser: Chooser, now: float) -> bool:
        """Whether to ask for advice. One that needs a model asks even while it sends little."""
        since = (
            self._asked_at
            if self._closed and self._threshold is None
            else 2 * self._asked_at + 1000
        )
        lagging = self._wishes.needy and self.position > since
        return self._again or lagging or chooser.is_due(now)

    def _may_choose(self, chooser: Chooser, now: float) -> bool:
        if not self.source.has(self.position):
            return False
        waits = not self._greeted or self._is_stale(chooser, now)
        if not self.source.live:  # Its rows can wait for as long as the hub takes.
            # A request on its way has been charged the most that its reply can cost.
            return not (waits or (self.purse and self._exchange.request))
        self._waiting_since = min(self._waiting_since, now) if waits else math.inf
        return not waits or now >= self._waiting_since + _PATIENCE

    def _closing(self) -> bool:
        ready = self._greeted or self.source.live
        return ready and not self._closed and self.source.ended(self.position)

    def _start_request(self, now: float) -> None:
        chooser, delivery, exchange = self._chooser, self._delivery, self._exchange
        if (stream := delivery.earlier() or (chooser.stream if chooser else None)) is None:
            return
        own = chooser if chooser and stream is chooser.stream else None
        closed, asks = bool(own) and self._closed, True
        room = min(
            exchange.up.size,
            self.purse.left(now) - 2 * self.purse.overhead - 20 if self.purse else math.inf,
        )
        if (request := delivery.hello(stream)) is None:
            asks = bool(own and self._is_stale(own, now)) and (not closed or self._wishes.needy)
            # Under a budget in rows, a feed's rows go as soon as no more are at hand.
            prompt = not self.purse and self.source.live and not self.source.has(self.position)
            urgent = closed or prompt or delivery.earlier()
            untold = closed and not self.purse and stream.acknowledged < stream.position
            if not (asks or untold or (urgent and self._outbox.holds(stream))):
                return
            grid = own and own.grid
            request, whole = delivery.report(int(room * (40 if grid else 1)), closed)
            asks = asks and (whole or self.source.live)
            self._complete(request, own, now)
        elif self.purse:
            request |= {"budget": self.purse.limit, "period": self.purse.period}
        request |= {"ticket": exchange.ticket(), "asks": asks}
        request |= {"grid": device.tag_of(own and own.grid and self._outbox.notes["grid"])}
        request |= self._wishes.fields(own if asks else None, self._model, exchange.down.size, now)
        payload = device.fitted(request, own and own.grid, int(room))
        if len(payload) > self._longest and self._longest < MAX_MESSAGE:
            raise ValueError(
                f"a message takes {len(payload):,} bytes, which is above --max-message"
            )
        if len(payload) > MAX_REQUEST:
            raise ValueError(f"the names of the columns take over {MAX_REQUEST:,} bytes")
        exchange.start(request, payload)

    def _complete(self, report: Message, chooser: Chooser | None, now: float) -> None:
        """Give a report's rows their form, and add the sensor's own figures."""
        if self.purse:
            report["used"] = max(0, self.purse.limit - self.purse.left(now))
        if chooser is None:
            return
        if report["rows"] and chooser.lossy:
            X = unpack_rows([row[2] for row in report["rows"]])
            values = as_cells(X) if chooser.grid else chooser.packed(X)
            pairs = zip(report["rows"], values, strict=True)
            report["rows"] = [(*row[:2], each, row[3]) for row, each in pairs]
        lonely = len(self.source.labels) == 1 and self._lonely < _LONELY and not self.purse
        report |= {"packed": bool(chooser.grid), "patient": lonely and self._wishes.downlink > 0}
        report |= {"judged": chooser.judged, "wrong": chooser.wrong}

    def _refused(self, refusal: Message, now: float) -> None:
        if (remedy := refusal["remedy"]) == device.WAIT:
            self._resting_until = now + _PAUSE
        elif remedy == device.REGRID:
            self._set_grid(b"")
        elif remedy in (device.GREET, device.NAME):
            self._delivery.session, self._delivery.named = 0, remedy == device.NAME
        else:
            shown = "".join(filter(str.isprintable, refusal["reason"].decode(errors="replace")))
            raise ValueError(f"the hub refuses the sensor {self.name!r}: {shown}")

    def _welcomed(self, welcome: Message, now: float) -> None:
        forgotten, stream = self._delivery.welcomed(welcome), self._delivery.stream
        if (
            self.purse
            and (unknown := welcome["used"] - self.purse.limit + self.purse.left(now)) > 0
        ):
            self.spend(unknown, now, owed=True)  # The state was wiped.
        if self._chooser is None or stream is not self._chooser.stream:
            return
        self._greeted, stop = True, welcome["stop"]
        if isinstance(self.source, Feed):
            self.source.widest, stream.position = welcome["width"], max(stream.position, stop)
        elif forgotten or stop > stream.position:
            if (checksum := replay(self.source, stop)) is None or checksum % TAGS != welcome[
                "checksum"
            ]:
                self._greeted = False  # The hub knows other rows under this name.
                return self._open(after=stream.stream)
            stream.position, stream.checksum, stream.spent = stop, checksum, welcome["count"]
            stream.model_bytes, self._closed = 0, False
            self._choose_from(stream)
        self._outbox.save(stream)

    def _advised(self, chooser: Chooser, request: Message, reply: Message) -> None:
        if request.get("judged"):
            chooser.judged -= request["judged"]
            chooser.wrong -= request["wrong"]
        if (
            waiting := self._outbox.waiting().get(chooser.stream.stream, 0)
        ) * chooser.size < chooser.queued:
            sent, chooser.queued = chooser.queued - waiting * chooser.size, waiting * chooser.size
            chooser.since = chooser.since if waiting else math.inf
            if self.purse:  # These bytes were taken from the savings when the rows were drawn.
                self.purse.saved += sent
        try:
            if reply["new_model"]:
                self._model = chooser.model = SensorModel(reply["new_model"])
                self._outbox.note("model", reply["new_model"])
                chooser.stream.model_bytes += len(reply["new_model"])
            if reply["new_grid"]:
                self._set_grid(reply["new_grid"])
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"the hub sent advice that cannot be used: {error}") from None
        if request["asks"]:
            self._lonely += bool(request.get("patient"))
            self._again = bool(reply["again"])
            if not self._again:
                chooser.batch, chooser.guided = max(reply["batch"], 1), bool(reply["guided"])
                chooser.waiting, self._asked_at = waiting if self.purse else 0, self.position
