"""Sensors and a hub in one process, joined by a simulated network on a simulated clock."""

import heapq
import math
from itertools import count
from typing import NamedTuple

import numpy as np

from leansvm.fleet.hub.core import Hub
from leansvm.fleet.sensor.core import Sensor
from leansvm.fleet.wire.headers import Topics, published
from leansvm.fleet.wire.terms import HOLD

#: The bytes of MQTT's headers are those of this topic.
TOPIC = "plant"
# Those of CONNACK and SUBACK.
_REPLIES = 10
# The seconds in which every sensor would read its rows, if it never had to wait.
_READING = 10.0


class Cost(NamedTuple):
    """The rows at the hub, and the bytes of MQTT that have been sent, even if they were lost."""

    rows: int
    up: int
    down: int


class Network:
    """Each message is lost with the chance `loss`, or else takes 0 to 2 times `delay` seconds."""

    def __init__(self, delay: float, loss: float, random: np.random.Generator) -> None:
        self._delay, self._loss, self.random = delay, loss, random
        self._events: list[tuple[float, int, str, bool, bytes | None]] = []
        self._order = count()

    def run(self, hub: Hub, sensors: dict[str, Sensor], most_rows: float = math.inf) -> list[Cost]:
        """Run until the sensors have finished, or the hub has `most_rows`. List the cost so far."""
        costs, up, down = [], 0, 0
        alarms = {name: self.random.random() * _READING / 1000 for name in sensors}
        reading_until = dict(alarms)
        for name, time in alarms.items():
            sensors[name].spend(size := Topics(TOPIC, name).connection(), time, owed=True)
            up, down = up + size - _REPLIES, down + _REPLIES
            self._at(time, name, False, None)
        while self._events and hub.rows < most_rows:
            now, _, name, to_hub, payload = heapq.heappop(self._events)
            if to_hub:
                replies = hub.receive([(name, payload)] if payload else [], now)
                if payload and not replies:  # The reply is held.
                    self._at(now + HOLD, name, True, None)
                demand = hub.trainer.demand
                if hub.behind and (hub.awaited or demand.allowance or demand.lossy):
                    hub.trainer.train(exact=False)
                    replies += hub.receive([], now)
                for name, reply in replies:
                    down += self._send(now, name, False, reply)
                costs.append(Cost(hub.rows, up, down))
                continue
            sensor = sensors[name]
            if payload:
                sensor.receive(payload, now)
            elif now != alarms[name]:
                continue
            if now >= reading_until[name] and not sensor.finished:
                before = sensor.position
                if request := sensor.step(now):
                    up += self._send(now, name, True, request)
                share = (sensor.position - before) / getattr(sensor.source, "size", math.inf)
                reading_until[name] = now + share * _READING
            waits = not sensor.busy and now >= reading_until[name]
            alarms[name] = max(sensor.due if waits else now, reading_until[name])
            if alarms[name] < math.inf and not sensor.finished:
                self._at(alarms[name], name, False, None)
        return [*costs, Cost(hub.rows, up, down)]

    def _send(self, now: float, name: str, to_hub: bool, payload: bytes) -> int:
        if self.random.random() >= self._loss:
            self._at(now + 2 * self._delay * self.random.random(), name, to_hub, payload)
        topics = Topics(TOPIC, name)
        return published(topics.up if to_hub else topics.down, payload)

    def _at(self, time: float, name: str, to_hub: bool, payload: bytes | None) -> None:
        heapq.heappush(self._events, (time, next(self._order), name, to_hub, payload))
