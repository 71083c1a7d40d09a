"""Exactly once, limits and the hub's model, without a broker."""

import contextlib
import gc
import math
import shutil
import sqlite3
import tempfile
import tracemalloc
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.svm import SVC as Reference

from leansvm import SVC, load
from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet import Feed, Hub, Limits, Recording, Sensor, device, forget, read_rows, status
from leansvm.fleet.hub import sample
from leansvm.fleet.wire.packing import canonical, pack_rows
from tests.fleet_helpers import LINEAR, audit, blobs, chosen, stored, talk


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hub", LINEAR) as hub:
        yield hub


def send(hub, source, name="a", state=None, **rule):
    with Sensor(state, name, source, random_state=0, **rule or {"budget": 1.0}) as sensor:
        talk(hub, sensor)
        return sensor.status()


def fed(X, y, **layout):
    feed = Feed(**layout)
    feed.put(X, y)
    feed.end()
    return feed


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
    assert costs[1] - costs[0] <= 0.006 * 30 * len(y) < costs[2] - costs[0]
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


def pack(values):
    return pack_rows(canonical([values]))[0]


@pytest.mark.parametrize(
    ("cause", "rows"),
    [
        ("malformed", [(0, 0, b"\x06" + np.float64("nan").tobytes())]),
        ("malformed", [(0, 0, b"\x06" + np.float64(1e300).tobytes())]),
        ("malformed", [(0, "", pack([1]))]),
        ("malformed", [(1000, 0, pack([1]))]),
        ("oversized", [(0, 0, bytes(2**20))]),
        ("width", [(0, 0, pack([1, 2, 3, 4]))]),
        ("labels", [(0, 0, pack([1])), (1, "one", pack([1]))]),
        ("classes", [(label, label, pack([1])) for label in range(257)]),
    ],
)
def test_a_bad_message_is_counted_and_the_hub_carries_on(hub, tmp_path, cause, rows):
    hello = device.encode({"kind": device.HELLO, "ticket": 1, "width": 3, "exact": 1})
    session = device.decode(hub.receive([("b", hello)], 0)[0][1])["session"]
    report = {"kind": device.REPORT, "ticket": 2, "session": session, "span": 1000, "rows": rows}
    hub.receive([("b", device.encode(report))], 0)
    send(hub, Recording(*blobs(20)))
    facts = status(tmp_path / "hub")
    assert (facts["rows"], facts["sensors"]["b"]["rejected"]) == (20, 1)
    assert list(facts["rejections"]) == [cause]


def test_a_refused_sensor_is_told_why_and_keeps_its_rows(tmp_path):
    X, y = blobs(30)
    with Hub(None, limits=Limits(sensors=1, classes=2)) as hub:
        send(hub, Recording(X, y, names=["p", "q", "r"]))
        refused = {
            "limit of 1 sensors": ("b", Recording(X, y)),
            "feature 1 is 'q', and the hub's is 'p'": ("a", Recording(X, y, names=["q", "p", "r"])),
            "have 2 features, and the hub's 3": ("a", Recording(X[:, :2], y)),
        }
        for reason, (name, source) in refused.items():
            with pytest.raises(ValueError, match=reason):
                send(hub, source, name)
        with pytest.raises(ValueError, match="limit of 2 classes"):
            send(hub, fed(X, y + 1), state=tmp_path)
    with Hub(None) as roomier:
        send(roomier, Recording(X, y), state=tmp_path)
        assert roomier.rows == 60


def test_the_rate_limit_slows_a_sensor_down_and_loses_nothing(tmp_path):
    with Hub(tmp_path, limits=Limits(rate=1000)) as hub:
        with Sensor(None, "a", Recording(*blobs(9000)), budget=1.0) as sensor:
            assert talk(hub, sensor) > 7
        assert hub.rows == 9000 and status(tmp_path)["rejections"]["rate"]["count"] > 0


def test_sparse_rows_may_differ_in_width_but_not_in_their_first_index(hub, tmp_path):
    for width in (40, 90, 60):
        X = sparse.random(30, width, 0.2, format="csr", random_state=width)
        send(hub, Recording(X, np.arange(30) % 2, first_index=1), f"s{width}", budget=10)
    assert hub.train().n_features_in_ == 90
    with pytest.raises(ValueError, match="--first-index"):
        send(hub, Recording(X, np.arange(30) % 2, first_index=0))


@pytest.mark.parametrize("loader", [load_wine, load_digits])
def test_the_model_is_the_exact_fit_of_the_stored_rows(tmp_path, loader):
    X, codes = loader(return_X_y=True)
    y = np.array(list("jihgfedcba"))[codes]
    with Hub(tmp_path, LINEAR) as hub:
        spent = [send(hub, Recording(X[y == c], y[y == c]), c, budget=12) for c in set(y.tolist())]
    with Hub(tmp_path, SVC(C=5)) as restarted:
        restarted.train()
    model, rows = load(tmp_path / "model"), read_rows(tmp_path)
    scaler = AutoScaler(AutoScaler().fit(X).method_).fit(rows.X.toarray())
    assert np.allclose(model[0].transform(X), scaler.transform(X), atol=1e-4)
    reference = Reference(C=5).fit(scaler.transform(rows.X.toarray()), rows.y)
    assert np.mean(model.predict(X) == reference.predict(scaler.transform(X))) > 0.995
    facts = status(tmp_path)
    assert facts["model_rows"] == facts["rows"] == 12 * len(spent)
    for way in ("bytes_up", "bytes_down"):
        assert facts[way] == sum(each[way] for each in spent)


def test_the_scaling_follows_a_column_that_was_constant_at_first(hub):
    X, y = blobs(2000)
    X[:1000, 1], X[1000:, 1] = 0, 400 + 50 * X[1000:, 1]
    feed = Feed()
    feed.put(X, y)
    with Sensor(None, "a", feed, budget=0.05, random_state=0) as sensor:
        talk(hub, sensor, lambda: sensor.position > 1500)
    assert 100 < hub.train()[0].scale_[1] < 250


def test_the_hub_stores_all_rows_and_holds_a_sample_with_the_rare_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 1000)
    X, y = blobs(9000)
    y[5000:5007] = 2
    with Hub(tmp_path, LINEAR) as hub:
        send(hub, Recording(X, y))
        held = hub.trainer.load()
        assert 400 < len(held.y) < 2000 and np.sum(held.y == 2) == 7
        assert hub.train().score(X, y) > 0.9 and len(read_rows(tmp_path).y) == 9000


def test_a_fit_that_fails_in_any_way_is_logged_and_rows_keep_arriving(hub, tmp_path, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("the solver gave up")

    monkeypatch.setattr(SVC, "fit", fail)
    send(hub, Recording(*blobs(300)), budget=30)
    hub.train()
    assert hub.rows == 30 and status(tmp_path / "hub")["training_error"] == "the solver gave up"


def test_forgetting_the_first_sensor_frees_the_layout_while_the_hub_runs(hub, tmp_path):
    X, y = blobs(100)
    send(hub, Recording(np.column_stack([X, y])[:2], ["x", "z"]), "hasty")
    hub.train()
    with pytest.raises(ValueError, match="wrong width"):
        send(hub, Recording(X, y), "b")
    assert forget(tmp_path / "hub", "hasty") == 2 and not (tmp_path / "hub" / "model").exists()
    send(hub, Recording(X[:5], [-1] * 5), "a")
    send(hub, Recording(X, y), "b")
    assert hub.train().classes_.tolist() == [-1, 0, 1] and forget(tmp_path / "hub", "a") == 5
    assert hub.train().classes_.tolist() == status(tmp_path / "hub")["classes"] == [0, 1]
    assert stored(tmp_path / "hub", "b", X, y) == list(range(100))


@pytest.mark.parametrize("fault", [65535, 1e20, "stuck", "flipped"])
def test_a_faulty_sensor_is_pointed_out_and_spoils_no_model(hub, tmp_path, fault):
    X, y = blobs(1000, 9)
    if fault == "stuck":
        X[:, 0] = 2.5
    elif fault != "flipped":
        X[0, 0], y[0] = fault, 0
    for seed in range(1 if fault != "flipped" else 3):
        send(hub, Recording(*blobs(1000, seed)), f"good{seed}", budget=100)
    send(
        hub,
        Recording(X, 1 - y if fault == "flipped" else y),
        "bad",
        budget=100 - 70 * (fault == "flipped"),
    )
    assert hub.train().score(*blobs(3000, 5)) > 0.92
    facts = status(tmp_path / "hub")["sensors"]
    assert facts["bad"]["disagrees"] == isinstance(fault, str) and not facts["good0"]["disagrees"]
    assert facts["bad"]["stuck"] == ("1" if fault == "stuck" else None)


def test_a_sensor_of_the_first_protocol_is_told_to_upgrade(hub):
    old = bytes.fromhex("01 95 00 01 07 c3 95 02 c3 c0 c0 c0 9c 59 d9 3a")
    [(_, reply)] = hub.receive([("a", old)], 0)
    assert reply[0] == 1 and reply[-4:] == zlib.crc32(reply[:-4]).to_bytes(4, "little")
    *head, reason = msgspec.msgpack.decode(reply[1:-4])
    assert head == [6, 1, 2] and "upgrade leansvm" in reason


def test_rows_that_cannot_be_fitted_are_still_stored(tmp_path):
    with Hub(tmp_path, SVC(kernel="linear", C=math.inf)) as hub:
        send(hub, Recording(*blobs(300)), budget=150)
        hub.train()
    assert status(tmp_path)["rows"] == 150
    assert "cannot be separated" in status(tmp_path)["training_error"]
