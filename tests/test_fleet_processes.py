"""Nothing is lost or counted twice: real processes and a real broker, on loopback."""

import json
import resource
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from threading import Event

import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.suites.fleet import one_by_one
from leansvm import load
from leansvm.fleet import Broker, Hub, HubService, Recording, Sensor, SensorService, status
from leansvm.fleet.hub.training import Trainer
from leansvm.fleet.sensor.outbox import Outbox
from tests import fleet_helpers
from tests.fleet_helpers import audit, blobs, chosen, lines, serving, stored, until

broker = fleet_helpers.broker
HUB = "hub --state hub --kernel linear --json"


@pytest.fixture
def start(broker, tmp_path):
    """Start a command in the test's folder. None outlives the test."""
    started = []

    def start(command):
        command = f"-m leansvm.cli {command} --broker {broker.url} --topic plant"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path, text=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def connected(process):
    assert any("Connected" in line for line in process.stderr)
    return process


def kill(process):
    assert process.poll() is None, process.stderr.read()
    process.kill()
    process.wait()


def succeeds(process, text=""):
    out, err = process.communicate(text)
    assert process.returncode == 0, err
    return json.loads(out)


def fails(process, text=""):
    err = process.communicate(text)[1]
    assert process.returncode == 1 and "Traceback" not in err, err
    return err


def feed(process, X, y):
    process.stdin.write(lines(X, y))
    process.stdin.flush()


def rows_of(name, tmp_path):
    with suppress(FileNotFoundError, KeyError):
        return status(tmp_path / "hub")["sensors"][name]["rows"]
    return 0


def send(broker, name, X, y, state=None, **rule):
    with Sensor(state, name, Recording(X, y), **rule) as sensor:
        assert SensorService(sensor, Broker(broker.url), "plant").run()


@contextmanager
def listening(broker, topic, on_message):
    client, ready = Client(CallbackAPIVersion.VERSION2), Event()
    client.on_message, client.on_subscribe = on_message, lambda *_: ready.set()
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic)
    client.loop_start()
    try:
        ready.wait()
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.mark.slow
def test_the_hub_has_the_chosen_rows_whoever_is_killed(start, broker, tmp_path):
    (X, y), (Z, z), (L, late) = blobs(3000), blobs(2000, 1), blobs(1000, 2)
    for name, rows in ("file", (X, y)), ("late", (L, late)):
        (tmp_path / f"{name}.csv").write_text(lines(*rows))
    for name in ("file", "live", "late"):
        audit(tmp_path / name, name)
    commands = {
        "file": "sensor file.csv --id file --state file --budget 500 --max-message 300 --json",
        "live": "sensor - --id live --state live --budget 10% --json",
        # The rate keeps the file's sensor in mid-stream for as long as the test needs.
        "hub": f"{HUB} --max-rate 120",
    }

    def progress():
        """Wait for more of the file's rows, which must not be its last."""
        before = rows_of("file", tmp_path)
        until(lambda: rows_of("file", tmp_path) >= before + 20 or file.poll() is not None)
        assert file.poll() is None, file.stderr.read()

    # The sensors come first. One is killed with rows that only its disk has.
    file, live = start(commands["file"]), start(commands["live"])
    feed(live, Z[:500], z[:500])
    until(lambda: len(chosen(tmp_path / "live")) >= 40)
    kill(live)
    with closing(Outbox(tmp_path / "live", "live")) as outbox:
        seen = outbox.find(*outbox.waiting()).position
    hub, live = start(commands["hub"]), start(commands["live"])
    feed(live, Z[seen:1000], z[seen:1000])
    progress()

    kill(hub)
    feed(live, Z[1000:1500], z[1000:1500])
    hub = start(commands["hub"])
    progress()

    broker.kill()
    feed(live, Z[1500:], z[1500:])
    broker.start()
    progress()

    kill(file)
    file = start(commands["file"])
    progress()

    kill(file)
    arrived, before_wipe = rows_of("file", tmp_path), chosen(tmp_path / "file")
    shutil.rmtree(tmp_path / "file")
    audit(tmp_path / "file", "file")
    file = start(f"{commands['file']} --seed 1")
    joiner = start("sensor late.csv --id late --state late --budget 30 --json")
    assert [succeeds(each)["rows_waiting"] for each in (file, live, joiner)] == [0, 0, 0]

    home, after_wipe = tmp_path / "hub", chosen(tmp_path / "file")
    # What the hub had not received at the wipe was lost with it, and is chosen anew.
    assert arrived <= 500 - len(after_wipe) <= len(before_wipe) <= 500 and after_wipe
    assert stored(home, "file", X, y) == before_wipe[: 500 - len(after_wipe)] + after_wipe
    assert stored(home, "live", Z, z) == chosen(tmp_path / "live")
    assert stored(home, "late", L, late) == chosen(tmp_path / "late")
    # The latecomer has the model from its first row on, and so keeps to the boundary.
    assert np.abs(L[chosen(tmp_path / "late"), 0]).mean() < np.abs(L[:, 0]).mean() / 2

    hub.terminate()
    facts = succeeds(hub)
    assert facts["model_rows"] == facts["rows"] == 530 + len(chosen(tmp_path / "live"))
    assert load(home / "model").score(*blobs(1000, 3)) > 0.9


def test_repeated_and_reordered_messages_change_nothing(broker, tmp_path):
    (X, y), random, heard, repeats = blobs(2000), np.random.default_rng(0), {}, []

    def meddle(client, data, message):
        """After each new message, send it again and then any earlier one."""
        if (new := (message.topic, message.payload)) not in heard and len(heard) < 150:
            heard[new] = None
            for again in new, list(heard)[random.integers(len(heard))]:
                repeats.append(client.publish(*again))

    audit(tmp_path / "a", "a")
    with listening(broker, "plant/+/a", meddle), serving(tmp_path / "hub", Broker(broker.url)):
        send(broker, "a", X, y, tmp_path / "a", budget=60)
    assert len(repeats) >= 30
    assert stored(tmp_path / "hub", "a", X, y) == chosen(tmp_path / "a")
    assert rows_of("a", tmp_path) == 60


def test_a_second_hub_is_refused_and_the_first_carries_on(start, broker, tmp_path):
    with serving(tmp_path / "hub", Broker(broker.url)) as first:
        assert "another hub is already running on the state hub" in fails(start(HUB))
        with Hub(None) as other, pytest.raises(OSError, match="another hub already serves"):
            HubService(other, Broker(broker.url), "plant").run()
        send(broker, "a", *blobs(50), budget=1.0)
        assert first.rows == 50


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_a_clear_error_and_loses_nothing(start, broker, tmp_path):
    """A limit on the size of a process's files stands in for the disk."""
    X, y = blobs(20_000)
    (tmp_path / "a.csv").write_text(lines(X, np.zeros_like(y)))
    command = "sensor a.csv --id a --state a --budget 100% --json"

    sensor = connected(start(command))
    resource.prlimit(sensor.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    hub = connected(start(HUB))
    assert "cannot use a/sensor.sqlite: disk I/O error; is the disk full?" in fails(sensor)

    resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (900_000, 900_000))
    sensor = start(command)
    assert "cannot use hub/hub.sqlite: disk I/O error; is the disk full?" in fails(hub)
    assert 0 < rows_of("a", tmp_path) < len(y) and sensor.poll() is None

    with serving(tmp_path / "hub", Broker(broker.url)):
        succeeds(sensor)
    assert stored(tmp_path / "hub", "a", X, np.zeros_like(y)) == list(range(len(y)))


def test_rows_are_stored_while_a_fit_does_not_end(broker, tmp_path, monkeypatch):
    fitting, released, load_rows = Event(), Event(), Trainer.load

    def stall(trainer):
        rows = load_rows(trainer)
        fitting.set()
        released.wait()
        return rows

    monkeypatch.setattr(Trainer, "load", stall)
    with serving(tmp_path / "hub", Broker(broker.url)):
        try:
            send(broker, "a", *blobs(100), budget=1.0)
            fitting.wait()
            send(broker, "b", *blobs(5000), budget=1.0)
            facts = status(tmp_path / "hub")
        finally:
            released.set()
    assert (facts["rows"], facts["model_rows"]) == (5100, 0)
    assert status(tmp_path / "hub")["model_rows"] == 5100


def test_two_hundred_sensors_that_speak_only_hello_and_rows_are_served(broker, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(600, 10)), np.arange(600) % 2
    with serving(tmp_path / "hub", Broker(broker.url)):
        one_by_one(broker, X, y)
    facts = status(tmp_path / "hub")
    assert [each["rows"] for each in facts["sensors"].values()] == [3] * 200
    assert facts["model_rows"] == 600
    assert stored(tmp_path / "hub", "7", X[7::200], y[7::200]) == [0, 1, 2]


def test_rubbish_on_the_broker_is_counted_and_the_hub_carries_on(broker, tmp_path):
    with serving(tmp_path / "hub", Broker(broker.url)), listening(broker, "none", None) as client:
        for name, payload in [("a", b""), ("a", b"{}"), ("", b"x"), ("a", bytes(2**21))]:
            client.publish(f"plant/up/{name}", payload)
        client.publish("plant/hub", b"hello")
        until(lambda: status(tmp_path / "hub")["rejected"] == 4)
        send(broker, "a", *blobs(50), budget=1.0)
    facts = status(tmp_path / "hub")
    counts = {cause: each["count"] for cause, each in facts["rejections"].items()}
    assert (facts["rows"], counts) == (50, {"malformed": 3, "oversized": 1})


def test_a_signal_ends_endless_input_with_all_rows_kept(start, broker, tmp_path):
    X, y = blobs(300)
    audit(tmp_path / "a", "a")
    sensor = start("sensor - --id a --state a --budget 100% --json")
    feed(sensor, X, y)
    until(lambda: len(chosen(tmp_path / "a")) == 300)
    sensor.terminate()
    assert sensor.wait() == 0 and json.load(sensor.stdout)["rows_waiting"] == 300
    with serving(tmp_path / "hub", Broker(broker.url)):
        send(broker, "a", X[:1], y[:1], tmp_path / "a", budget=0)
    assert stored(tmp_path / "hub", "a", X, y) == list(range(300))
