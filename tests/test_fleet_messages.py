"""The bytes on the wire: lossless, documented, and harmless whatever they are."""

import re
import struct
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits, load_wine

from leansvm import L1SVC, SVC
from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet import Hub, Recording, Sensor
from leansvm.fleet.hub.publishing import difference, rounded
from leansvm.fleet.wire import messages
from leansvm.fleet.wire.packing import canonical, pack, pack_rows, unpack, unpack_rows, with_width
from leansvm.fleet.wire.sensor_model import SensorModel, updated
from tests.fleet_helpers import blobs, talk

PROTOCOL = (Path(__file__).parents[1] / "docs" / "protocol.md").read_text("utf-8")
NUMBERS = st.one_of(
    st.sampled_from([0.0, 0.0, 1.0, 255.0, 256.0, -128.0, -129.0, 2.0**15, 2.0**31, 0.5, 5e-324]),
    st.floats(-1e30, 1e30),
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.integers(0, 9)
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=12)
    | st.lists(NUMBERS, min_size=1, max_size=5).map(pack),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=6,
)


def sealed(body, version=1):
    content = bytes([version]) + body
    return content + struct.pack("<I", zlib.crc32(content))


def damaged(payload, data):
    """The same message with one field, at any depth, replaced, and a checksum that fits."""
    whole = part = msgspec.msgpack.decode(payload[1:-4])
    while True:
        place = data.draw(st.integers(0, len(part) - 1))
        if not (isinstance(part[place], list) and part[place] and data.draw(st.integers(0, 5))):
            part[place] = data.draw(VALUES)
            return sealed(msgspec.msgpack.encode(whole))
        part = part[place]


@settings(max_examples=100)
@given(
    arrays(
        float, st.tuples(st.integers(1, 4), st.integers(1, 40)), elements=NUMBERS, fill=st.just(0.0)
    )
)
def test_rows_come_back_exactly_and_no_longer_than_plain(X):
    rows = pack_rows(canonical(X))
    assert np.array_equal(with_width(unpack_rows(rows), X.shape[1]).toarray(), X)
    assert max(map(len, rows)) <= 1 + 8 * X.shape[1]


@settings(max_examples=300)
@given(st.sampled_from(range(0x40)), st.binary(max_size=20))
def test_any_bytes_are_a_finite_row_or_refused(form, rest):
    try:
        X = unpack_rows([bytes([form]) + rest], 100)
    except ValueError:
        return
    assert np.isfinite(X.data).all() and X.shape[1] <= 100
    X.check_format()


def test_the_documented_rows_are_what_is_sent():
    examples = re.findall(r"^\| `(\{.*\})` \| `([0-9a-f ]+)` \|", PROTOCOL, re.MULTILINE)
    assert len(examples) >= 6
    for text, content in examples:
        entries = eval(text)
        row = np.bincount(list(entries), list(entries.values()))
        assert pack(row) == bytes.fromhex(content)
        assert np.array_equal(unpack(bytes.fromhex(content), len(row)), row)


def test_the_documented_conversation_is_what_the_hub_says(monkeypatch):
    monkeypatch.setattr("leansvm.fleet.hub.core.secrets.randbelow", lambda limit: 0)
    steps = re.findall(r"^(up|down) +([0-9a-f \n]+?)\n +(\[.*\])$", PROTOCOL, re.MULTILINE)
    assert len(steps) == 8
    with Hub(None, SVC(kernel="linear"), scale="none") as hub:
        for way, content, meaning in steps:
            payload = bytes.fromhex(content)
            assert payload == sealed(msgspec.msgpack.encode(eval(meaning)))
            if way == "up":
                hub.train()
                replies = hub.receive([("door", payload)], 0)
            else:
                assert replies == [("door", payload)]


@settings(max_examples=200)
@given(st.binary(max_size=40), st.integers(0, 2))
def test_any_bytes_are_a_message_or_rejected(body, version):
    for decode in (messages.decode_request, messages.decode_reply):
        with pytest.raises(messages.Rejected):
            decode(sealed(body)[:-1] + bytes([sealed(body)[-1] ^ 1]))
        try:
            message = decode(sealed(body, version))
        except messages.Rejected:
            continue
        assert version == 1 and decode(messages.encode(message)) == message


@settings(max_examples=200)
@given(st.data())
def test_the_hub_outlives_any_field_in_a_request(data):
    X, y = blobs(40)
    with Hub(None, SVC(kernel="linear")) as hub:
        turn = data.draw(st.sampled_from([0, 1, 2, 2, 2, 2]))  # Hello, ask and rows.
        with Sensor(None, "a", Recording(X, y, names=list("abc")), budget=20) as sensor:
            for _ in range(turn):
                sensor.receive(hub.receive([("a", sensor.step(0))], 0)[0][1], 0)
            replies = hub.receive([("a", damaged(sensor.step(0), data))], 0)
        assert all(messages.decode_reply(reply) for _, reply in replies)
        hub.train()
        assert np.isfinite(hub.trainer.load()[0].data).all()


def fitted(model, X, y):
    X, scaler = canonical(X), AutoScaler().fit(X)
    return rounded(model.fit(scaler.transform(X), y), scaler, X, y), scaler


@pytest.fixture(scope="module")
def answer():
    (model, *_), _ = fitted(SVC(), *blobs(20))
    return messages.encode(messages.Answer(1, messages.Training.CURRENT, model))


@settings(max_examples=200)
@given(data=st.data())
def test_any_field_in_a_model_gives_scores_or_is_refused(answer, data):
    X, y = blobs(5)
    try:
        model = getattr(messages.decode_reply(damaged(answer, data)), "model", None)
        with np.errstate(all="ignore"):
            assert (
                model is None or len(SensorModel(updated(None, model)).losses(canonical(X), y)) == 5
            )
    except ValueError:
        pass


@pytest.mark.parametrize("load", [load_wine, load_digits])
@pytest.mark.parametrize(
    "model",
    [SVC(C=100), SVC(kernel="linear"), SVC(kernel="poly", multi_class="ovr"), L1SVC()],
    ids=str,
)
def test_a_change_gives_sensors_the_losses_of_the_hubs_model(load, model):
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    (old, held, old_rows), _ = fitted(model, X[:120], y[:120])
    (new, _, new_rows), scaler = fitted(model, X[:130], y[:130])
    change = difference(old, old_rows, new, new_rows)
    assert len(change.vectors) == len(set(new_rows) - set(old_rows))

    X, y, classes = X[130:300], y[130:300], np.arange(y.max() + 1)
    if getattr(model, "multi_class", "ovr") == "ovo":
        model.set_params(decision_function_shape="ovo")
        first, second = np.triu_indices(len(classes), 1)
        signs = (y[:, None] == first) * 1.0 - (y[:, None] == second)
    else:
        signs = 2.0 * (y[:, None] == classes) - 1
    scores = model.decision_function(scaler.transform(X))
    expected = 1 - np.where(signs == 0, np.inf, signs * scores).min(axis=1)
    losses = SensorModel(updated(held.model, change)).losses(canonical(X), y)
    assert np.abs(losses - expected).mean() < 0.04


def test_an_unchanged_model_is_not_sent_again():
    with Hub(None) as hub, Sensor(None, "a", Recording(*blobs(300)), budget=30) as sensor:
        talk(hub, sensor)
        hello = messages.encode(messages.Hello(1, 1, True, messages.Layout(3)))
        session = messages.decode_reply(hub.receive([("b", hello)], 0)[0][1]).session
        hub.train()

        def ask(ticket, held, allowance):
            request = messages.encode(messages.Ask(ticket, session, held, allowance))
            return messages.decode_reply(hub.receive([("b", request)], 0)[0][1]).model

        assert ask(2, 0, 50) is None
        assert ask(4, ask(3, 0, 10**6).version, 10**6) is None
