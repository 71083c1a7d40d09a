"""Exactly once, limits and the hub's model, without a broker."""

import contextlib
import gc
import math
import shutil
import sqlite3
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from leansvm import SVC, load
from leansvm.fleet import Feed, Hub, Recording, Sensor, device, read_rows, status
from tests.fleet_helpers import LINEAR, audit, blobs, chosen, fed, send, stored, talk


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([{"budget": 40}, {"threshold": 0.5}]), st.booleans())
def test_the_hub_has_the_chosen_rows_despite_loss_repeats_reordering_and_crashes(seed, rule, wipes):
    random, (X, y) = np.random.default_rng(seed), blobs(300)
    with tempfile.TemporaryDirectory() as folder:
        home, own = Path(folder) / "hub", Path(folder) / "a"
        audit(own, "a")
        hub, sensor = (
            Hub(home, LINEAR),
            Sensor(own, "a", Recording(X, y), **rule, random_state=seed),
        )
        flying, now = [], 0.0
        while not sensor.finished:
            now, luck = now + 0.3, random.random()
            if request := sensor.step(now):
                flying.append((True, request))
            if luck < 0.01:
                hub.close()
                hub = Hub(home, LINEAR)
            elif luck < 0.02:
                sensor.close()
                if wipes:
                    shutil.rmtree(own)
                sensor = Sensor(own, "a", Recording(X, y), **rule, random_state=seed + len(flying))
            elif flying and luck < 0.9:
                # Mostly the newest, but any message that was ever sent may come again.
                up, payload = flying[-1 if luck < 0.8 else random.integers(len(flying))]
                if up:
                    if hub.awaited:
                        hub.train()
                    flying += [(False, reply) for _, reply in hub.receive([("a", payload)], now)]
                else:
                    sensor.receive(payload, now)
        positions, counted = stored(home, "a", X, y), sensor.status()["rows_chosen"]
        assert len(set(positions)) == len(positions) == counted == rule.get("budget", counted)
        assert wipes or positions == chosen(own)
        hub.close()
        sensor.close()


def test_rows_in_flight_from_before_a_wipe_are_refused(hub, tmp_path):
    X, y = blobs(300)
    with Sensor(None, "a", Recording(X, y), budget=30, random_state=1) as old:
        talk(hub, old, lambda: hub.rows >= 10)
        while not device.decode(late := old.step(99))["rows"]:
            hub.train()
            old.receive(hub.receive([("a", late)], 99)[0][1], 99)
    before = hub.rows
    audit(tmp_path / "a", "a")
    with Sensor(tmp_path / "a", "a", Recording(X, y), budget=30, random_state=2) as new:
        new.receive(hub.receive([("a", new.step(99))], 99)[0][1], 99)
        assert device.decode(hub.receive([("a", late)], 99)[0][1])["kind"] == device.REFUSAL
        talk(hub, new, now=99)
    assert stored(tmp_path / "hub", "a", X, y)[before:] == chosen(tmp_path / "a")
    assert hub.rows == 30


@pytest.mark.parametrize("wiped", [False, True])
def test_a_file_is_known_again_also_when_longer_but_not_when_changed(hub, tmp_path, wiped):
    X, y = blobs(200)
    state = None if wiped else tmp_path / "a"
    for size in (100, 100, 150):
        send(hub, Recording(X[:size], y[:size]), state=state)
        assert stored(tmp_path / "hub", "a", X, y) == list(range(size))
    X[70, 0] += 1
    for _ in range(2):
        send(hub, Recording(X, y), state=state)
        assert hub.rows == 350


def test_a_wiped_sensor_does_not_judge_the_end_of_its_file_again(hub):
    source = Recording(*blobs(500))
    first = send(hub, source, threshold=1.0)
    assert send(hub, source, threshold=0.0)["rows_chosen"] == first["rows_chosen"] == hub.rows


def test_models_keep_to_their_share_of_the_saved_bytes():
    X, y = blobs(1000)
    costs, distances = [], []
    for share in 0, 0.006, 0.75:
        with Hub(None) as hub:
            costs.append(send(hub, Recording(X, y), budget=40, downlink=share)["bytes_down"])
            distances.append(np.abs(hub.trainer.load().X.toarray()[:, 0]).mean())
    # A row takes 30 bytes. Without a model, the replies alone come down and the rows are random.
    # With one, a few more receipts do too.
    assert costs[1] - costs[0] <= 0.006 * 30 * len(y) + 100 < costs[2] - costs[0]
    assert distances[2] < 0.75 * distances[0]


def test_a_wiped_hub_gets_the_file_again(hub, tmp_path):
    source = Recording(*blobs(300))
    send(hub, source, state=tmp_path / "a", budget=20)
    with Hub(None, LINEAR) as new:
        send(new, source, state=tmp_path / "a", budget=20)
        assert new.rows == 20


def test_a_feed_queues_without_a_hub_and_a_later_run_delivers(hub, tmp_path):
    (X, y), state = blobs(3000), tmp_path / "a"
    audit(state, "a")
    for part in (slice(1000), slice(1000, 2000)):
        with Sensor(state, "a", fed(X[part], y[part]), budget=0.05) as sensor:
            for now in range(20):
                sensor.step(now)
            assert not sensor.finished and sensor.status()["rows_waiting"] == part.stop // 20
    send(hub, fed(X[2000:], y[2000:]), state=state, budget=0.05)
    assert stored(tmp_path / "hub", "a", X, y) == chosen(state)
    assert 147 <= hub.rows <= 150


def test_a_trickle_is_sent_row_by_row_within_its_share(hub):
    (X, y), feed, now = blobs(400), Feed(), 0.0
    with Sensor(None, "a", feed, budget=0.1, random_state=0) as sensor:
        for row in range(400):
            feed.put(X[[row]], y[[row]])
            now = talk(hub, sensor, lambda: not feed.backlog and sensor.due == math.inf, now)
            assert hub.rows == sensor.status()["rows_chosen"] <= max(2, (row + 1) // 10)
    assert hub.rows >= 30


def test_a_sensors_memory_does_not_grow_with_its_stream(hub, tmp_path):
    (X, y), feed, held = blobs(10_000), Feed(), []
    with Sensor(tmp_path, "a", feed, budget=0.001, random_state=0) as sensor:
        feed.put(X, y)
        now = talk(hub, sensor, lambda: not feed.backlog)
        tracemalloc.start()
        try:
            for _ in range(30):  # The hub is away, so that the chosen rows queue up.
                feed.put(X, y)
                while feed.backlog:
                    sensor.step(now := now + 1)
                if sensor.position in (60_000, 310_000):
                    gc.collect()
                    held.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
        assert sensor.status()["rows_waiting"] > 290
    assert held[1] - held[0] < 50_000


def test_a_wiped_feed_does_not_spend_its_count_again(hub):
    for seed in range(3):
        send(hub, fed(*blobs(2000, seed)), budget=25, horizon=1000)
    assert hub.rows == 25


def test_two_sensors_with_one_name_end_the_earlier(hub):
    first, second = (Sensor(None, "a", Recording(*blobs(300, k)), budget=30) for k in (0, 1))
    with first, second:
        talk(hub, first, lambda: hub.rows > 5)
        talk(hub, second, lambda: hub.rows > 12)
        with pytest.raises(ValueError, match="another sensor has taken over the name 'a'"):
            talk(hub, first, now=99)
        talk(hub, second, now=99)


def test_a_state_has_one_owner(hub, tmp_path):
    with pytest.raises(OSError, match="another hub is already running"):
        Hub(tmp_path / "hub")
    source = Recording(*blobs(9))
    with Sensor(tmp_path, "a", source, budget=2), pytest.raises(OSError, match="another sensor"):
        Sensor(tmp_path, "a", source, budget=2)
    with pytest.raises(ValueError, match="belongs to the sensor 'a'"):
        Sensor(tmp_path, "b", source, budget=2)


@pytest.fixture
def released(tmp_path):
    """A hub's and a sensor's state of format 1, in mid-stream. Never write them again."""
    return shutil.copytree(Path(__file__).with_name("fleet_format_1"), tmp_path / "state")


def test_states_of_format_1_go_on_where_they_stopped(released):
    places = np.arange(200)
    X = np.column_stack([places * 37 % 101 / 4, places * 11 % 23])
    y = np.where(X[:, 0] > X[:, 1], "warm", "cold")
    earlier, waiting = [0, 5, 20, 35, 45, 58, 67, 72, 80, 99], 108
    assert stored(released, "door", X, y) == earlier
    counts = {"rows": 10, "rows_seen": 100, "bytes_up": 786, "bytes_down": 1061, "rejected": 1}
    assert status(released)["sensors"]["door"].items() >= counts.items()
    with Hub(released) as hub:
        source = Recording(X, y, names=["heat", "light"], target="state")
        send(hub, source, "door", released, budget=20)
        assert hub.train().predict({"light": [2, 20], "heat": [20, 2]}).tolist() == ["warm", "cold"]
    positions = stored(released, "door", X, y)
    assert positions[:11] == [*earlier, waiting] and len(set(positions)) == len(positions) == 20


def test_states_of_format_1_with_a_kernel_model_go_on_too(released):
    state, places = released / "rbf", np.arange(300)
    X = np.column_stack([places * 37 % 101 / 4, places * 11 % 23, (places % 7 == 0) * places])
    X, y = np.column_stack([X, places % 2]), np.digitize(X[:, 0] - X[:, 1], [-4, 6])
    earlier = stored(state, "roof", X, y)
    assert (len(earlier), earlier[-1], status(state)["bytes_down"]) == (35, 173, 2425)
    assert load(state / "model").predict(X[:10]).tolist() == [1, 1, 1, 0, 0, 2, 0, 2, 1, 1]
    with Hub(state, SVC(C=10)) as hub:
        send(hub, Recording(sparse.csr_array(X), y), "roof", state, budget=60)
        assert hub.train().score(X, y) > 0.9
    positions = stored(state, "roof", X, y)
    assert positions[:35] == earlier and len(set(positions)) == len(positions) == 60


def test_a_newer_state_is_refused_and_left_alone(released):
    for path in released.glob("*.sqlite"):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version=2")
    before = {path: path.read_bytes() for path in released.glob("*.sqlite")}
    for use in Hub, status, read_rows, lambda state: Sensor(state, "door", Feed(), budget=2):
        with pytest.raises(ValueError, match="comes from a newer leansvm: it has format version 2"):
            use(released)
    assert before == {path: path.read_bytes() for path in before}


def test_a_full_disk_is_an_error_and_loses_nothing(tmp_path):
    X, y = blobs(9000)
    with Sensor(None, "a", Recording(X, y), budget=1.0) as sensor:
        with Hub(tmp_path, LINEAR) as hub, pytest.raises(OSError, match="disk is full"):
            with hub._database.transaction() as db:
                db.execute("PRAGMA max_page_count=100")
            talk(hub, sensor)
        assert 0 < status(tmp_path)["rows"] < 9000
        with Hub(tmp_path, LINEAR) as hub:
            talk(hub, sensor, now=99)
    assert stored(tmp_path, "a", X, y) == list(range(9000))
