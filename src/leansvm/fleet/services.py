"""A hub and a sensor at work on a broker."""

import math
import queue
import secrets
import time
from collections.abc import Iterable
from threading import Event, Thread
from typing import Any

from leansvm.fleet.device import VERSION
from leansvm.fleet.hub.core import Hub
from leansvm.fleet.mqtt import Broker, Link, check_topic, log
from leansvm.fleet.sensor.core import Sensor
from leansvm.fleet.sensor.sources import Feed
from leansvm.fleet.wire.headers import Topics, published
from leansvm.fleet.wire.terms import MAX_REQUEST
from leansvm.selection.hinge import LONGEST_LOOK

# In seconds: the longest sleep, and how long a hub that is stopped waits for its last fit.
_TICK, _FAREWELL = 0.1, 8.0
# After a fit that no sensor waits for, training rests for so many times as long as it took.
_REST = 3
# In seconds: the silence after which a sensor takes its connection for dead, and the bounds of the
# pause between connections that fail. Under a budget in bytes it grows further.
_SILENCE, _SHORTEST, _LONGEST, _THRIFTY = 60.0, 0.5, 8.0, 3600.0


class HubService:
    """Runs a `Hub` on a broker, and trains on a thread of its own.

    Parameters
    ----------
    hub : Hub
    broker : Broker
    topic : str
        The start of the fleet's topics.

    Examples
    --------
    >>> with Hub(None) as hub:
    ...     service = HubService(hub, Broker("mqtt://localhost"), "plant")

    ``service.run()`` then serves until another thread or a signal calls ``service.stop()``.
    """

    def __init__(self, hub: Hub, broker: Broker, topic: str) -> None:
        check_topic(topic)
        self._hub, self._topic = hub, topic
        # A second hub must not take the first one's connection before it is told to leave.
        name = Topics(topic, f"hub-{secrets.token_hex(2)}").client_id
        self._link = Link(broker, [f"{topic}/up/+", f"{topic}/hub"], MAX_REQUEST, name)
        self._stopped, self._work, self._failure = False, Event(), list[BaseException]()

    def stop(self) -> None:
        """Make `run` bring the model up to date and return."""
        self._stopped = True

    def run(self) -> None:
        """Serve until `stop`. A full disk, or a broker that bars the way, raises OSError."""
        trainer = Thread(target=self._train, daemon=True)
        trainer.start()
        try:
            with self._link:
                self._serve()
        finally:
            self._stopped = True
            self._work.set()
            trainer.join(_FAREWELL)
        if self._failure:
            raise self._failure[0]
        if trainer.is_alive():
            log.warning("The model lacks the latest rows until the hub runs again.")

    def _serve(self) -> None:
        link, connections, call, requests = self._link, 0, b"", f"{self._topic}/up/"
        while not (self._stopped or self._failure):
            arrived = link.receive(_TICK)
            if link.connections > connections:
                # Sensors then need not wait for their next repetition, and another hub can object.
                connections, call = link.connections, bytes([VERSION]) + secrets.token_bytes(8)
                link.publish(f"{self._topic}/hub", call)
            named = []
            for topic, payload in arrived:
                if topic.startswith(requests):
                    named.append((topic.removeprefix(requests), payload))
                elif payload == call + b"!":
                    raise OSError(f"another hub already serves the topic {self._topic}")
                elif payload != call and len(payload) == len(call):
                    link.publish(topic, payload + b"!")
            for name, reply in self._hub.receive(named, time.monotonic()):
                link.publish(f"{self._topic}/down/{name}", reply)
            if named:
                self._work.set()

    def _train(self) -> None:
        hub, done, rested, last = self._hub, 0, 0.0, False
        try:
            while not last:
                self._work.clear()
                last, start = self._stopped, time.monotonic()
                if hub.behind and not last and (hub.awaited or hub.trainer.demand.lossy):
                    hub.trainer.train(exact=False)
                    self._link.nudge()
                if hub.changes > done and (last or start >= rested):
                    done, start = hub.changes, time.monotonic()
                    hub.train()
                    self._link.nudge()
                    rested = time.monotonic() + _REST * (time.monotonic() - start)
                self._work.wait(0 if self._stopped else _TICK)
        except Exception as failure:
            self._failure.append(failure)


class SensorService:
    """Runs a `Sensor` on a broker.

    Parameters
    ----------
    sensor : Sensor
    broker, topic
        As in `HubService`.

    Examples
    --------
    >>> from leansvm.fleet import Recording
    >>> with Sensor(None, "door", Recording([[0], [9]], [0, 1]), budget=2) as sensor:
    ...     service = SensorService(sensor, Broker("mqtt://localhost"), "plant")

    ``service.run()`` then returns when the hub has acknowledged every chosen row.
    """

    def __init__(self, sensor: Sensor, broker: Broker, topic: str) -> None:
        check_topic(topic)
        self._sensor, self._stopped = sensor, False
        self._topics = topics = Topics(topic, sensor.name)
        sensor.use(topics)
        name = broker.client_id or topics.client_id
        self._link = Link(broker, [topics.down, topics.call], MAX_REQUEST, name, thrifty=True)
        self._price = topics.connection(name, broker.username, broker.password)
        self._opened, self._pause = -math.inf, 0.0
        self._batches: queue.Queue[Any] = queue.Queue(2)

    def stop(self) -> None:
        """Make `run` return. What is unacknowledged stays on disk for the next run."""
        self._stopped = True

    def run(self, batches: Iterable[Any] | None = None) -> bool:
        """Send until the source has ended and all is acknowledged, or until `stop`, and say which.

        For a sensor with a `Feed`, `batches` gives pairs of rows and labels, and before those of a
        log the number for `Feed.begin`. It is read on another thread, so it may block.
        """
        sensor, link, connections, noted = self._sensor, self._link, 0, False
        if batches is not None:
            Thread(target=self._read, args=[batches], daemon=True).start()
        with link:
            while not (self._stopped or sensor.finished):
                if link.connections > connections:
                    connections = link.connections
                    sensor.hurry()
                while self._refill():
                    pass
                self._connect(now := time.time())
                if request := sensor.step(now, connected=link.up):
                    link.publish(self._topics.up, request)
                if sensor.unanswered > 2 and not noted:
                    log.warning(
                        "Waiting for the hub. Does this release run there, and may we publish?"
                    )
                noted = sensor.unanswered > 2
                for topic, payload in link.receive(0 if sensor.busy or sensor.finished else _TICK):
                    if topic == self._topics.down:
                        sensor.receive(payload, time.time())
                        self._pause = 0.0
                    else:
                        sensor.spend(published(topic, payload), time.time(), owed=True)
                        sensor.hurry()
        while sensor.source.live and (self._refill() or sensor.source.has(sensor.position)):
            sensor.drain(time.time())  # These rows will not come again.
        return sensor.finished

    def _connect(self, now: float) -> None:
        """Connect if there is something to send, and no connection that seems alive."""
        sensor, link = self._sensor, self._link
        dead = link.closed or min(sensor.silence(now), now - self._opened) > _SILENCE
        wanted = sensor.due <= now or (link.closed and not sensor.purse and sensor.unanswered > 0)
        if dead and wanted and now >= self._opened + self._pause and sensor.spend(self._price, now):
            longest = _THRIFTY if sensor.purse else _LONGEST
            self._opened, self._pause = now, min(2 * self._pause + _SHORTEST, longest)
            link.open()

    def _refill(self) -> bool:
        feed = self._sensor.source
        if not isinstance(feed, Feed) or feed.backlog >= LONGEST_LOOK or self._batches.empty():
            return False
        if feed.backlog and isinstance(self._batches.queue[0], int):
            return False
        if isinstance(batch := self._batches.get(), BaseException):
            raise batch
        if isinstance(batch, int):
            feed.begin(batch)
            return True
        feed.end() if batch is None else feed.put(*batch)
        return True

    def _read(self, batches: Iterable[Any]) -> None:
        try:
            for batch in batches:
                self._batches.put(batch)
                self._link.nudge()
                if self._stopped:
                    return
            self._batches.put(None)
        except BaseException as failure:
            self._batches.put(failure)
        self._link.nudge()
