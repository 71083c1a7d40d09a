"""The bytes on the wire: lossless, documented, and harmless whatever they are."""

import contextlib
import random
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits, load_wine

from leansvm import L1SVC, SVC
from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet import Hub, Recording, Sensor, device
from leansvm.fleet.hub import publishing
from leansvm.fleet.hub.grids import grid_for
from leansvm.fleet.wire.packing import (
    as_cells,
    canonical,
    from_cells,
    pack_rows,
    unpack_rows,
    with_width,
)
from leansvm.fleet.wire.sensor_model import SensorModel
from tests.fleet_helpers import blobs, talk

PROTOCOL = (Path(__file__).parents[1] / "docs" / "protocol.md").read_text("utf-8")
NUMBERS = st.one_of(
    st.sampled_from([0.0, 0.0, 1.0, 255.0, 256.0, -128.0, -129.0, 2.0**15, 2.0**31, 0.5, 5e-324]),
    st.floats(-1e30, 1e30),
)


def flipped(content, data):
    damaged = bytearray(content)
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[1 + data.draw(st.integers(0, 999)) % (len(damaged) - 1)] ^= data.draw(
            st.integers(1, 255)
        )
    return bytes(damaged)


def sealed(content):
    return content + struct.pack("<H", zlib.crc32(content) & 0xFFFF)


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
        assert pack_rows(canonical([row])) == [bytes.fromhex(content)]


def test_the_documented_messages_are_what_is_sent():
    examples = re.findall(r"^(\{.*\})\n([0-9a-f ]+)$", PROTOCOL, re.MULTILINE)
    assert len(examples) >= 3
    for meaning, content in examples:
        assert device.encode(eval(meaning)).hex(" ") == content
    for form in *device.FORMS, device.MODEL:
        assert all(f"`{field.partition(':')[0]}`" in PROTOCOL for field in form.split())


@given(st.lists(st.integers(-(2**53), 2**53) | st.booleans() | st.text(max_size=5)))
def test_labels_come_back_with_their_types(labels):
    (bits := device.Bits()).each(labels, bits.label)
    found = (bits := device.Bits(bits.done())).each(0, bits.label)
    assert [*map(repr, found)] == [*map(repr, labels)]


@settings(max_examples=100)
@given(
    arrays(float, st.tuples(st.integers(1, 9), st.just(6)), elements=NUMBERS, fill=st.just(0.0)),
    st.sampled_from([0.3, np.array([1, 0, 1e-3, 7, 0, 1e9])]),
    st.booleans(),
)
def test_a_grid_moves_no_value_by_more_than_half_a_step_however_far_out(X, steps, open_ended):
    grid, bits = grid_for(X[:3], steps, open_ended), device.Bits()
    bits.grid(grid)
    bits.each(as_cells(canonical(X)), lambda row: bits.row(row, grid))
    reader = device.Bits(bits.done())
    assert reader.grid(0) == grid
    found = from_cells(reader.each(0, lambda row: reader.row(row, grid)), 6).toarray()
    halves = [column[4] / 2 for column in grid[2]]
    assert (np.abs(found - X) <= np.maximum(halves, 1e-7 * np.abs(X)) * 1.000001).all()


def test_normal_values_take_about_their_entropy():
    X, bits = np.random.default_rng(0).normal(100, 8, (500, 10)), device.Bits()
    grid = grid_for(X, np.full(10, 2.0))
    for row in as_cells(canonical(X)):
        bits.row(row, grid)
    assert 8 * len(bits.done()) / X.size < np.log2(4 * np.sqrt(2 * np.pi * np.e)) + 0.3


@settings(max_examples=300)
@given(st.binary(max_size=40))
def test_any_bytes_are_a_message_or_refused(body):
    with pytest.raises(ValueError):
        device.decode(b"\x02" + body + bytes([sealed(b"\x02" + body)[-2] ^ 1, 0]))
    with contextlib.suppress(ValueError):
        assert device.decode(sealed(b"\x02" + body), lambda tag: None)["kind"] < 5


@settings(max_examples=100)
@given(st.data())
def test_the_hub_outlives_any_bits_in_a_request(data):
    source = Recording(*blobs(200), names=list("abc"))
    with (
        Hub(None, SVC(kernel="linear")) as hub,
        Sensor(None, "a", source, budget="2kB", random_state=0) as sensor,
    ):
        for _ in range(data.draw(st.integers(0, 7))):
            hub.train()
            for _, reply in hub.receive([("a", sent)] if (sent := sensor.step(0)) else [], 0):
                sensor.receive(reply, 0)
        if sent := sensor.step(0):
            replies = hub.receive([("a", sealed(flipped(sent[:-2], data)))], 0)
            assert all(device.decode(reply) for _, reply in replies)
        assert np.isfinite(hub.trainer.load().X.data).all()


def published(model, X, y, count=40):
    X, frame = canonical(X), publishing.frame_for(AutoScaler().fit(X))
    model.fit(Z := publishing.scaled(frame, X), y)
    machine = publishing.small_machine(model, Z, y, count)
    return publishing.rounded(machine, frame, model.classes_.tolist(), X, 0.05), frame


@pytest.fixture(scope="module")
def content():
    return published(SVC(), *blobs(20))[0].content


@settings(max_examples=200)
@given(data=st.data())
def test_any_bits_in_a_model_give_scores_or_are_refused(content, data):
    X, y = blobs(5)
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        assert len(SensorModel(flipped(content, data)).margins(canonical(X), y)) == 5


@pytest.mark.parametrize("load", [load_wine, load_digits])
@pytest.mark.parametrize(
    "model",
    [SVC(C=10), SVC(kernel="linear"), SVC(kernel="poly", multi_class="ovr"), L1SVC()],
    ids=str,
)
def test_both_sensors_give_the_scores_of_the_hubs_model(load, model):
    X, y = load(return_X_y=True)
    (X, y), (sent, frame) = (X[1::2][:200], y[1::2][:200]), published(model, X[::2], y[::2])
    theirs = model.predict(publishing.scaled(frame, canonical(X)))
    assert np.mean(sent.predict(canonical(X)) == theirs) > 0.93
    own = device.Bits(sent.content).model({}, device._dense)
    scores = [device.scores(own, row) for row in X[:20].tolist()]
    np.testing.assert_allclose(scores, sent.scores(canonical(X[:20])), atol=0.03)


def test_a_model_goes_only_where_it_is_new_and_allowed():
    with Hub(None, SVC(kernel="linear")) as hub:
        with Sensor(None, "a", Recording(*blobs(900)), budget=30, predicts=True) as sensor:
            talk(hub, sensor)

        def ask(held, allowance):
            hub.train()
            hello = {"kind": device.HELLO, "ticket": 1, "width": 3, "exact": 1, "needy": 1}
            hello = device.encode(hello | {"model": device.tag_of(held), "allowance": allowance})
            return device.decode(hub.receive([("b", hello)], 0)[0][1])["new_model"]

        assert not ask(b"", 10) and (model := ask(b"", 1000)) and not ask(model, 1000)


def test_the_draw_follows_the_weights_and_keeps_the_pace():
    draw = device.Draw(random.Random(0).getrandbits)
    drawn = [draw.offer(k % 4 + 1, k % 4 + 1, 0.25, 1) for k in range(20_000)]
    shares = np.bincount(list(filter(None, drawn)))[1:] / 5000
    assert all(drawn[3::4]) and shares == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.02)
