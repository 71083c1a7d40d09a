"""A sensor: chooses rows by the hub's model, and sends each until the hub has it."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.fleet.database import Folder
from leansvm.fleet.sensor.chooser import Chooser, replay
from leansvm.fleet.sensor.delivery import Delivery, live_stream, recorded_stream
from leansvm.fleet.sensor.exchange import Exchange
from leansvm.fleet.sensor.outbox import Outbox
from leansvm.fleet.sensor.sources import Feed, Recording
from leansvm.fleet.wire import messages
from leansvm.fleet.wire.messages import (
    Ack,
    Answer,
    Ask,
    ChosenRows,
    Hello,
    Refusal,
    Remedy,
    Request,
    Training,
    Welcome,
)
from leansvm.fleet.wire.sensor_model import SensorModel, updated
from leansvm.fleet.wire.summaries import Summariser
from leansvm.selection.base import BUDGET, whole
from leansvm.selection.online.rules import Admission, BudgetRule, HingeRule

# In seconds: how long a feed waits for the hub, how long a recording of one class waits for
# another sensor to bring a second, and the pause that a busy hub is given.
_PATIENCE, _LONELY, _PAUSE = 3.0, 10.0, 0.25
# A message above this size gives way to a hello when it goes unanswered twice.
_LARGE = 2000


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
    budget : int or float, optional
        The most rows to send: a count, or as a float a share of the rows.
    threshold : float, optional
        In place of a budget: send the rows whose hinge loss exceeds this.
    horizon : int, optional
        The rows of a feed over which a count is spent evenly. Without it, the pace tapers off.
    downlink : float, default=0.75
        Under a budget, models may cost this share of the bytes that the unsent rows save.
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
        budget: float | None = None,
        threshold: float | None = None,
        horizon: int | None = None,
        downlink: float = 0.75,
        random_state: Any = None,
    ) -> None:
        messages.check_name(name)
        self.name, self.source = name, source
        # Sensors that share a seed must not all choose at the same places.
        seed = None if random_state is None else [random_state, *name.encode()]
        self._rule = _rule(source, budget, threshold, horizon, seed)
        if not downlink >= 0:
            raise ValueError(f"downlink must be a share from 0, not {downlink!r}")
        self._downlink = downlink if threshold is None else math.inf
        self._outbox, self._exchange = Outbox(state, name), Exchange()
        self._sensor_model = SensorModel(self._outbox.model) if self._outbox.model else None
        self._delivery = Delivery(self._outbox, name)
        self._chooser: Chooser | None = None
        self._scale, self._pause = "auto", 0.0
        self._greeted = self._closed = self._just_sent = False
        self._waiting_since = self._lonely_since = math.inf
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
        return self._exchange.due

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
        }

    def hurry(self) -> None:
        """Repeat the current request at the next step, since the hub may have come into reach."""
        self._exchange.hurry()

    def step(self, now: float, connected: bool = True) -> bytes | None:
        """Decide some rows if that is possible, and return a message for the hub if one is due."""
        if self._chooser is None and self.source.layout is not None:
            self._open()
        self.busy = self._may_choose(now)
        if self._chooser and (self.busy or self._closing()):
            self._choose(self._chooser)
        exchange = self._exchange
        if self.unanswered > 0 and now >= exchange.due and exchange.size > _LARGE:
            self._delivery.session = 0
            exchange.cancel()
        if exchange.request is None and (request := self._next_request()):
            exchange.start(request, now + self._pause)
        self.finished = exchange.request is None and self.source.ended(self.position)
        return exchange.outgoing(now) if connected else None

    def receive(self, payload: bytes, now: float) -> None:
        """Take a message from the hub. If the hub will never take these rows, raise ValueError."""
        match self._exchange.incoming(payload, now):
            case _, Refusal(remedy=Remedy.NONE, reason=reason):
                shown = "".join(filter(str.isprintable, reason))
                raise ValueError(f"the hub refuses the sensor {self.name!r}: {shown}")
            case request, Refusal(remedy=Remedy.WAIT):
                self._exchange.start(request, now + _PAUSE)
            case _, Refusal():
                self._delivery.session = 0
            case Hello(), Welcome() as welcome:
                self._welcomed(welcome)
            case ChosenRows() as rows, Ack():
                self._delivery.acknowledged(rows)
            case Ask(), Answer() as answer:
                self._answered(answer, len(payload), now)

    def _open(self, after: int | None = None) -> None:
        if isinstance(self.source, Feed):
            stream = live_stream(self._outbox, self.source)
            summariser = Summariser(stream.summary)
        else:
            stream, summariser = recorded_stream(self._outbox, self.source, after)
        self._chooser = Chooser(self.source, stream, self._rule, summariser)

    def _may_choose(self, now: float) -> bool:
        if self._chooser is None or not self.source.has(self.position):
            return False
        if not self.source.live:  # Its rows can wait for as long as the hub takes.
            return self._greeted and not self._chooser.stale
        if self._chooser.stale:
            self._waiting_since = min(self._waiting_since, now)
        return not self._chooser.stale or now >= self._waiting_since + _PATIENCE

    def _closing(self) -> bool:
        ready = self._greeted or self.source.live
        return ready and not self._closed and self.source.ended(self.position)

    def _choose(self, chooser: Chooser) -> None:
        chosen = chooser.choose(self._sensor_model) if self.busy else []
        self._closed = self.source.ended(self.position)
        if chosen or self._closed:
            if summary := chooser.summariser.news(self._scale, self._closed):
                chooser.stream.summary, chooser.stream.told = summary, False
            self._outbox.save(chooser.stream, chosen)

    def _next_request(self) -> Request | None:
        chooser, delivery, ticket = self._chooser, self._delivery, self._exchange.ticket
        request: Request | None = None
        asks = chooser and chooser.stale and self.source.has(self.position)
        # A feed that has gone on without a new model may never run out of rows to send.
        if not (asks and self.source.live and self._just_sent and delivery.session):
            request = delivery.request(chooser.stream if chooser else None, self._closed, ticket)
        if request is None and chooser and asks:
            allowance = self._downlink * max(chooser.bytes_saved, 1) - chooser.stream.model_bytes
            held = self._sensor_model.model.version if self._sensor_model else 0
            request = Ask(ticket(), delivery.session, held, int(min(max(allowance, 0), 2**31)))
        self._just_sent = isinstance(request, ChosenRows)
        return request

    def _welcomed(self, welcome: Welcome) -> None:
        stream, forgotten = self._delivery.welcomed(welcome)
        self._scale = welcome.scale
        if self._chooser is None or stream is not self._chooser.stream:
            return
        self._greeted, summariser = True, self._chooser.summariser
        if isinstance(self.source, Feed):
            self.source.widest = welcome.width
            stream.position = max(stream.position, welcome.stop)
        elif forgotten or welcome.stop > stream.position:
            checksum, summariser = replay(self.source, welcome.stop)
            if checksum != welcome.checksum:  # The hub knows other rows under this name.
                self._greeted = False
                self._open(after=stream.stream)
                return
            stream.position, stream.checksum, stream.spent = welcome.stop, checksum, welcome.rows
            stream.model_bytes, stream.summary, self._closed = 0, None, False
        if forgotten or summariser is not self._chooser.summariser:
            self._chooser = Chooser(self.source, stream, self._rule, summariser)
        self._outbox.save(stream)

    def _answered(self, answer: Answer, size: int, now: float) -> None:
        assert self._chooser is not None
        self._pause, waits = 0.0, answer.training is Training.BEHIND
        if answer.model:
            try:
                self._sensor_model = SensorModel(
                    updated(self._sensor_model.model if self._sensor_model else None, answer.model)
                )
            except ValueError as error:
                raise ValueError(f"the hub sent a model that cannot be used: {error}") from None
            self._chooser.stream.model_bytes += size
            self._outbox.save_model(self._sensor_model.model)
        if answer.training is Training.ONE_CLASS:
            self._sensor_model = None
            if len(self.source.labels) == 1 and self._chooser.spent:
                self._lonely_since = min(self._lonely_since, now)
                waits = now < self._lonely_since + _LONELY
                self._pause = waits * (0.05 + (now - self._lonely_since) / 3)
        if self.source.live or not waits:
            self._chooser.renew()
            self._waiting_since = math.inf


def _rule(
    source: Recording | Feed, budget: Any, threshold: Any, horizon: Any, random_state: Any
) -> Admission:
    if (budget is None) == (threshold is None):
        raise ValueError("a sensor needs a budget or a threshold, but not both")
    counted = isinstance(budget, Integral)
    if horizon is not None and not (source.live and counted and check.whole_from(1).holds(horizon)):
        raise ValueError("a horizon is a count of rows, for live rows whose budget is a count")
    if budget is None:
        if not check.NOT_NEGATIVE.holds(threshold):
            raise ValueError(f"the threshold must be a number from 0, not {threshold!r}")
        return HingeRule(threshold)
    if not (BUDGET.holds(budget) or (counted and budget == 0)):
        raise ValueError(f"the budget must be a count of rows or a share up to 1, not {budget!r}")
    random = np.random.default_rng(random_state)
    if isinstance(source, Feed):
        return BudgetRule(int(budget) if counted else float(budget), horizon, False, random)
    count = int(budget) if counted else whole(budget * source.size)
    return BudgetRule(count, source.size, True, random)
