"""A hub and a sensor at work on a broker."""

import math
import queue
import secrets
import time
from collections.abc import Iterable
from threading import Event, Thread
from typing import Any

from leansvm.fleet.hub.core import Hub
from leansvm.fleet.mqtt import Broker, Link, check_topic, log
from leansvm.fleet.sensor.core import Sensor
from leansvm.fleet.sensor.sources import Feed
from leansvm.fleet.wire.messages import MAX_REPLY, MAX_REQUEST, VERSION
from leansvm.selection.online.rules import LONGEST_LOOK

# In seconds: the longest sleep, and how long a hub that is stopped waits for its last fit.
_TICK, _FAREWELL = 0.1, 8.0
# After a fit that no sensor waits for, training rests for so many times as long as it took.
_REST = 3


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
        self._link = Link(broker, [f"{topic}/up/+", f"{topic}/hub"], MAX_REQUEST)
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
                if hub.awaited and not last:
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
        self._up, self._down = (f"{topic}/{way}/{sensor.name}" for way in ("up", "down"))
        self._link = Link(broker, [self._down, f"{topic}/hub"], MAX_REPLY)
        self._batches: queue.Queue[Any] = queue.Queue(2)

    def stop(self) -> None:
        """Make `run` return. What is unacknowledged stays on disk for the next run."""
        self._stopped = True

    def run(self, batches: Iterable[tuple[Any, Any]] | None = None) -> bool:
        """Send until the source has ended and all is acknowledged, or until `stop`, and say which.

        For a sensor with a `Feed`, `batches` gives pairs of rows and labels. It is read on another
        thread, so it may block for as long as it likes.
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
                if request := sensor.step(time.monotonic(), connected=link.up):
                    link.publish(self._up, request)
                if sensor.unanswered > 2 and not noted:
                    log.warning("Waiting for the hub. Is it running, and may this sensor publish?")
                noted = sensor.unanswered > 2
                for topic, payload in link.receive(0 if sensor.busy or sensor.finished else _TICK):
                    if topic == self._down:
                        sensor.receive(payload, time.monotonic())
                    else:
                        sensor.hurry()
        while sensor.source.live and (self._refill() or sensor.source.has(sensor.position)):
            sensor.step(math.inf, connected=False)  # These rows will not come again.
        return sensor.finished

    def _refill(self) -> bool:
        feed = self._sensor.source
        if not isinstance(feed, Feed) or feed.backlog >= LONGEST_LOOK or self._batches.empty():
            return False
        if isinstance(batch := self._batches.get(), BaseException):
            raise batch
        feed.end() if batch is None else feed.put(*batch)
        return True

    def _read(self, batches: Iterable[tuple[Any, Any]]) -> None:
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
