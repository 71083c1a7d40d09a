"""What a hub refuses, holds and trains."""

import math
import zlib

import msgspec
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.svm import SVC as Reference

from leansvm import SVC, load
from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet import Feed, Hub, Limits, Recording, Sensor, device, forget, read_rows, status
from leansvm.fleet.hub import sample
from leansvm.fleet.wire.packing import canonical, pack_rows
from tests.fleet_helpers import LINEAR, blobs, fed, send, stored, talk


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
