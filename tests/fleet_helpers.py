"""Rows for sensors, ways to run them with and without a broker, and an audit of their choices."""

import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from benchmarks.mosquitto import PROGRAM, Mosquitto
from leansvm import SVC
from leansvm.fleet import Feed, Hub, HubService, Sensor, read_rows
from leansvm.fleet.sensor.outbox import Outbox

LINEAR = SVC(kernel="linear")


def blobs(count, seed=0):
    return make_blobs(count, centers=[[-1.5, 0, 9], [1.5, 0, 9]], random_state=seed)


def lines(X, y):
    """Text without a header, in which the values come back exactly."""
    return "".join(
        f"{','.join(map(repr, row))},{label}\n" for row, label in zip(X.tolist(), y, strict=True)
    )


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


def talk(hub, sensor, done=lambda: False, now=0.0):
    """Pass messages at once and without loss, until the sensor has finished. Return the time."""
    for _ in range(100_000):
        if sensor.finished or done():
            return now
        now += 0.05
        request = sensor.step(now)
        if hub.awaited or (hub.behind and hub.trainer.demand.lossy):
            hub.train()
        for name, reply in hub.receive([(sensor.name, request)] if request else [], now):
            if name == sensor.name:
                sensor.receive(reply, now)
    raise AssertionError("the sensor did not finish")


def audit(state, name):
    """Make a sensor's state list every row that it ever chooses, in the same transaction."""
    Outbox(state, name).close()
    with closing(sqlite3.connect(state / "sensor.sqlite")) as db:
        db.executescript(
            "CREATE TABLE audit (position); CREATE TRIGGER listing AFTER INSERT ON outbox "
            "BEGIN INSERT INTO audit VALUES (new.position); END"
        )


def chosen(state):
    with closing(sqlite3.connect(state / "sensor.sqlite")) as db:
        return sorted(position for (position,) in db.execute("SELECT * FROM audit"))


def stored(state, name, X, y):
    """The positions of a sensor's rows at the hub, which must hold the values at those places."""
    rows = read_rows(state)
    own = [place for place, origin in enumerate(rows.origins) if origin[0] == name]
    positions = [rows.origins[place][2] for place in own]
    assert np.array_equal(rows.X[own].toarray(), X[positions])
    assert np.array_equal(rows.y[own], y[positions])
    return sorted(positions)


@contextmanager
def serving(state, broker, estimator=LINEAR):
    """A hub of the topic "plant" on a thread, whose model is up to date afterwards."""
    with Hub(state, estimator) as hub, ThreadPoolExecutor(1) as thread:
        service = HubService(hub, broker, "plant")
        running = thread.submit(service.run)
        try:
            until(lambda: service._link.up or running.done())
            yield hub
        finally:
            service.stop()
            running.result()


@pytest.fixture
def broker(tmp_path):
    """An open broker. Hubs and sensors wait for ever by design, so an alarm ends a stuck test."""
    if PROGRAM is None:
        pytest.skip("Mosquitto is not installed")
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test is stuck"))
    signal.alarm(600)
    with Mosquitto(tmp_path) as broker:
        yield broker
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


def send(hub, source, name="a", state=None, **rule):
    with Sensor(state, name, source, random_state=0, **rule or {"budget": 1.0}) as sensor:
        talk(hub, sensor)
        return sensor.status()


def fed(X, y, **layout):
    feed = Feed(**layout)
    feed.put(X, y)
    feed.end()
    return feed
