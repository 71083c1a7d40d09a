"""Budgets in bytes, small brokers and slow links, logs, and the sensor for devices."""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.mosquitto import OPEN, Mosquitto
from leansvm import load
from leansvm.fleet import (
    Broker,
    Feed,
    Hub,
    Recording,
    Sensor,
    SensorService,
    device,
    read_rows,
    simulate,
    status,
)
from leansvm.fleet.hub.metrics import offered
from leansvm.fleet.sensor.logs import Follower
from tests import fleet_helpers
from tests.conftest import program
from tests.fleet_helpers import LINEAR, blobs, lines, serving, stored, talk, until

broker = fleet_helpers.broker


def wide(count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 20)) * np.logspace(-2, 2, 20) + 50
    return X, ((X - 50) / np.logspace(-2, 2, 20)).sum(axis=1) > 0


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.2]), st.integers(2000, 9000))
def test_a_simulation_keeps_its_budget_and_uses_most_of_it(seed, loss, budget):
    options = {"sensors": 2, "loss": loss, "delay": loss, "baselines": ["plain"]}
    facts = simulate(
        *wide(3000), *wide(500, 1), LINEAR, budget=f"{budget}B", random_state=seed, **options
    )
    assert (0.1 if loss else 0.85) * budget < facts["bytes_up"] + facts["bytes_down"] <= budget
    assert loss or facts["accuracy"] > facts["curves"]["plain"][-1]["accuracy"]


@pytest.mark.parametrize("lossless", [False, True])
def test_the_hub_has_the_chosen_rows_within_a_step_or_exactly(tmp_path, lossless):
    X, y = wide(300)
    X[200, 3] = 1e12
    source = Recording(X, y)
    with (
        Hub(tmp_path, LINEAR) as hub,
        Sensor(None, "a", source, budget="1MB", lossless=lossless) as sensor,
    ):
        talk(hub, sensor)
    rows = read_rows(tmp_path)
    assert np.array_equal(rows.y, y)
    assert (np.abs(rows.X.toarray() - X) <= np.logspace(-2, 2, 20) * 0.5 * (not lossless)).all()


def test_a_daily_budget_holds_in_every_day_and_across_restarts(tmp_path):
    (X, y), spent = wide(6000), []
    with Hub(None, LINEAR) as hub:
        for hour in range(0, 72, 6):
            with Sensor(
                tmp_path, "a", feed := Feed(), budget="5kB/day", random_state=hour
            ) as sensor:
                for k in range(60):
                    now, part = (
                        3600 * hour + 360 * k + 1,
                        slice(start := hour * 80 + 8 * k, start + 8),
                    )
                    feed.put(X[part], y[part])
                    for _ in range(6):
                        if hub.behind:
                            hub.train()
                        sent = [("a", request)] if (request := sensor.step(now)) else []
                        for _, payload in sent + (replies := hub.receive(sent, now)):
                            spent.append((now, len(payload) + 16))
                        for _, reply in replies:
                            sensor.receive(reply, now)
        times, sizes = np.transpose(spent)
        assert max(sizes[(times > end - 86400) & (times <= end)].sum() for end in times) <= 5000
        assert sizes.sum() > 9000 and hub.train().score(*wide(1000, 1)) > 0.9


def test_a_slow_link_carries_the_queue_once():
    X, y = blobs(1500)
    with Hub(None) as hub, Sensor(None, "a", Recording(X, y), budget=1.0) as sensor:
        now, free, flying = 0.0, 0.0, []
        while not sensor.finished:
            if request := sensor.step(now := now + 0.5):
                flying.append((free := max(free, now) + len(request) / 250, request))
            while flying and flying[0][0] <= now:
                for _, reply in hub.receive([("a", flying.pop(0)[1])], now):
                    sensor.receive(reply, now)
        assert hub.rows == 1500 and sensor.status()["bytes_up"] < 28 * 1500


def test_rows_pass_a_broker_s_size_limit(broker, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("leansvm.fleet.sensor.exchange._SHORTEST", 0.2)
    (X, y), folder = blobs(300), tmp_path / "small"
    folder.mkdir()
    with Mosquitto(folder, f"{OPEN}\nmessage_size_limit 1024") as small:
        with (
            serving(tmp_path / "hub", Broker(small.url)),
            Sensor(None, "a", Recording(X, y), budget=1.0) as sensor,
        ):
            assert SensorService(sensor, Broker(small.url, client_id="thing-1"), "plant").run()
        assert "as thing-1" in (folder / "broker.log").read_text()
    assert stored(tmp_path / "hub", "a", X, y) == list(range(300))
    assert "bytes does not get through" in caplog.text


@contextmanager
def proxy(port):
    """Yield a URL that leads to this port of loopback, and a list of the sizes that pass."""
    sizes = []

    def carry(source, target):
        with suppress(OSError), source, target:
            while content := source.recv(65536):
                sizes.append(len(content))
                target.sendall(content)

    def accept(server):
        with suppress(OSError):
            while near := server.accept()[0]:
                far = socket.create_connection(("127.0.0.1", port))
                for ends in (near, far), (far, near):
                    Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=accept, args=[server], daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}", sizes
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("budget", ["6kB", 60])
def test_a_simulation_counts_what_a_proxy_does(broker, tmp_path, budget):
    X, y = wide(3000)
    facts = simulate(X, y, X, y, LINEAR, sensors=1, budget=budget, baselines=[], random_state=0)
    with (
        serving(tmp_path / "hub", Broker(broker.url)),
        proxy(broker.port) as (url, sizes),
        Sensor(None, "0", Recording(X, y), budget=budget, random_state=0) as sensor,
    ):
        assert SensorService(sensor, Broker(url), "plant").run()
    assert sum(sizes) == pytest.approx(facts["bytes_up"] + facts["bytes_down"], rel=0.1)
    if budget == "6kB":
        assert sum(sizes) <= 6000 - sensor.purse.left(0) <= 6000
        with offered(tmp_path / "hub", "0") as address:
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
        assert address.startswith("http://127.0.0.1:") and b'_budget{sensor="0"} 6000.0' in page


def test_a_tls_broker_that_hangs_up_is_waited_for(monkeypatch):
    monkeypatch.setattr("leansvm.fleet.services._SHORTEST", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        url = f"mqtts://127.0.0.1:{server.getsockname()[1]}"
        with Sensor(None, "a", Recording(*blobs(9)), budget=2) as sensor:
            running = thread.submit((service := SensorService(sensor, Broker(url), "plant")).run)
            server.settimeout(60)
            try:
                for _ in range(5):
                    server.accept()[0].close()
            finally:
                service.stop()
                server.close()
            assert running.result() is False


def test_a_followed_log_is_sent_once_across_restarts_and_rotations(broker, tmp_path):
    (X, y), log = blobs(400), tmp_path / "log.csv"

    def write(start, stop, mode="a"):
        with log.open(mode) as file:
            file.write("a,b,c,y\n" * (mode == "w") + lines(X[start:stop], y[start:stop]))

    @contextmanager
    def following(rows):
        follower = Follower(log)
        with (
            Sensor(tmp_path / "a", "a", follower.feed, budget=1.0) as sensor,
            ThreadPoolExecutor(1) as thread,
        ):
            running = thread.submit(
                (service := SensorService(sensor, Broker(broker.url), "plant")).run, follower
            )
            try:
                yield
                until(lambda: hub.rows >= rows or running.done(), 30)
            finally:
                service.stop()
                running.result()

    with serving(tmp_path / "hub", Broker(broker.url)) as hub:
        write(0, 100, "w")
        with following(100):
            pass
        write(100, 150)
        with following(400):
            until(lambda: hub.rows >= 150, 30)
            write(150, 200)
            log.rename(tmp_path / "log.1")
            write(200, 300, "w")
            until(lambda: hub.rows >= 300, 30)
            write(300, 400, "w")
    assert stored(tmp_path / "hub", "a", X, y) == list(range(400))


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs users")
def test_the_status_needs_no_right_to_write():
    with tempfile.TemporaryDirectory() as folder:
        Hub(folder).close()
        Path(folder).chmod(0o555)
        other = 65534 if os.geteuid() == 0 else os.geteuid()
        before = os.geteuid()
        os.seteuid(other)
        try:
            assert status(folder)["rows"] == 0
        finally:
            os.seteuid(before)


def test_the_device_needs_only_the_standard_library():
    code = "import sys, leansvm.fleet.device; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_device_does_as_well_as_the_full_sensor(tmp_path):
    scores = []
    for seed in range(4):
        random.seed(seed)
        (X, y), now, replies = wide(6000, seed), [1.0], []
        with Hub(None, LINEAR) as hub:

            def send(payload, hub=hub, replies=replies):
                replies += hub.receive([("a", payload)], 0)
                if hub.behind:
                    hub.train()
                replies += hub.receive([], 0)

            own = device.Device(
                str(tmp_path / str(seed)),
                send,
                lambda replies=replies: replies.pop()[1],
                6000,
                clock=lambda now=now: now[0],
                overhead=17,
            )
            for row, label in zip(X.tolist(), y.tolist(), strict=True):
                now[0] += 12
                own.observe(row, label)
            own.sync()
            used, small = 6000 - own.purse.left(now[0]), hub.train().score(*wide(5000, 9))
            now[0] += 86400  # The last rows may have had to wait for the budget.
            assert own.sync() and used > 4500
            assert np.mean([own.observe(row) for row in X[:300].tolist()] == y[:300]) > 0.9
        options = {"sensors": 1, "budget": f"{used}B", "baselines": [], "random_state": seed}
        scores.append(small - simulate(X, y, *wide(5000, 9), LINEAR, **options)["accuracy"])
    assert np.mean(scores) > -0.01


def test_the_device_runs_on_micropython_in_64_kb_and_outlives_kills(broker, tmp_path):
    python, (X, y) = program("micropython"), wide(1500)
    subprocess.run(
        [program("mpy-cross"), "-o", tmp_path / "device.mpy", device.__file__], check=True
    )
    for name in "main.py", "link.py":
        shutil.copy(Path(__file__).parents[1] / "examples" / "device" / name, tmp_path)
    command = [
        python,
        "-X",
        "heapsize=64k",
        "main.py",
        "127.0.0.1",
        str(broker.port),
        "door",
        "10000000",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with serving(tmp_path / "hub", Broker(broker.url)) as hub:
        for part in slice(500), slice(500, 1000), slice(1000, 1500):
            with subprocess.Popen(command, **pipes) as process:
                answers = []
                for line in lines(X[part], y[part] * 1).splitlines(keepends=True):
                    process.stdin.write(line)
                    process.stdin.flush()
                    answers.append(process.stdout.readline().strip())
                    assert answers[-1], "\n".join(answers[-9:])
                process.kill() if part.stop < 1500 else process.stdin.close()
        assert process.returncode == 0 and hub.rows > 100
    rows = read_rows(tmp_path / "hub")
    nearest = np.abs((rows.X.toarray()[:, None] - X) / X.std(axis=0)).max(axis=2).argmin(axis=1)
    assert nearest.tolist() == list(range(1500)) and np.array_equal(rows.y == "1", y)
    assert np.mean(np.array(answers) == y[1000:].astype(int).astype(str)) > 0.9
    assert load(tmp_path / "hub" / "model").score(X, y.astype(int).astype(str)) > 0.95
