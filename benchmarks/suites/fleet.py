"""The fleet suite. Each part takes the data folder and a cap on rows, and returns tables.

Throughput and memory run the real commands against a Mosquitto of their own, on loopback.
"""

import json
import math
import re
import selectors
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.mosquitto import Mosquitto
from benchmarks.selection import side_by_side
from benchmarks.tables import Row, table
from benchmarks.workloads import Data, libsvm_rows
from leansvm import SVC
from leansvm.files import gaussian, read
from leansvm.fleet import Broker, Recording, Sensor, SensorService, device, simulate, status
from leansvm.fleet.simulation.baselines import Yardstick
from leansvm.fleet.wire.packing import canonical, pack_rows

SENSORS, FEATURES = 200, 10
COMMAND = [sys.executable, "-m", "leansvm.cli"]


#: Each set's kernel, and two budgets that are short of full accuracy. Constants were chosen on
#: the last four, and the rule for rows in the order of time on occupancy.
SETS = {
    "occupancy": ("linear", "2.5kB", "4kB"),
    "cod-rna": ("rbf", "4kB", "12kB"),
    "ijcnn1": ("rbf", "8kB", "30kB"),
    "shuttle": ("rbf", "4kB", "12kB"),
    "letter": ("rbf", "10kB", "40kB"),
    "mnist-1v7": ("linear", "8kB", "26kB"),
    "mnist": ("rbf", "100kB", "400kB"),
    "svmguide1": ("rbf", "2.5kB", "5kB"),
    "skin": ("rbf", "3kB", "8kB"),
    "usps": ("rbf", "30kB", "100kB"),
    "mnist-4v9": ("linear", "10kB", "40kB"),
}
_FILES = {
    "cod-rna": ["cod-rna_std.gz"],
    "ijcnn1": ["ijcnn1.bz2", "ijcnn1.t.bz2"],
    "letter": ["letter.scale.gz", "letter.scale.t.gz"],
    "svmguide1": ["svmguide1", "svmguide1.t"],
    "skin": ["skin_nonskin_scale.gz"],
    "usps": ["usps.gz", "usps.t.gz"],
}
SEEDS, FEW_SEEDS, MOST_ROWS = 10, 3, 16_000


def rows_of(name: str, folder: Path) -> Data:
    """Raw rows, as sensors would see them."""
    if name == "occupancy":
        files = folder / "streams" / "occupancy"
        parts = [read(files / file) for file in ("datatraining.txt", "datatest2.txt")]
        names = "Temperature", "Humidity", "Light", "CO2", "HumidityRatio"
        X, X_test = (np.column_stack([part.X.columns[each] for each in names]) for part in parts)
        return Data(X, parts[0].y, X_test, parts[1].y)
    if name.startswith("mnist"):
        train, digits = read(folder / "mnist"), [*map(int, name[6::2])] or range(10)
        first, second = (
            part.take(np.flatnonzero(np.isin(part.y, digits))) for part in (train, train.test)
        )
        return Data(first.X, first.y, second.X, second.y)
    if name == "shuttle":
        tables = [np.loadtxt(folder / "tables" / f"shuttle.{end}") for end in ("trn", "tst")]
        X, y, X_test, y_test = (part for t in tables for part in (t[:, :-1], t[:, -1].astype(int)))
    else:
        X, y, X_test, y_test = libsvm_rows(folder, *_FILES[name])
    train, test = (np.random.default_rng(0).permutation(len(each)) for each in (y, y_test))
    test = test[::-1][:10_000]  # Without a test file, these are other rows of the same order.
    return Data(X[train[:MOST_ROWS]], y[train[:MOST_ROWS]], X_test[test], y_test[test])


def _simulated(case: tuple[str, str, int], folder: Path, rows: int | None) -> Row:
    name, budget, sensors = case
    data, model = rows_of(name, folder).head(rows), SVC(kernel=SETS[name][0])
    runs = [
        simulate(*data, model, sensors=sensors, budget=budget, baselines=["packed"], random_state=k)
        for k in range(1 if rows else FEW_SEEDS if name == "mnist" else SEEDS)
    ]
    accuracy, total = np.mean([run["accuracy"] for run in runs]), runs[0]["budget"]
    trial, random = Yardstick(*data, model, "auto"), np.random.default_rng(0)
    worth = 0
    for factor in 1, 2, 3, 5, 8, 13, 20, 40:
        if (point := trial.plain(factor * total, random))["accuracy"] > accuracy:
            break
        worth = factor
        if point["rows"] == trial.size:
            break
    return {
        "Data": name,
        "Sensors": str(sensors),
        "Budget": budget,
        "Sent rows": int(np.mean([run["rows_sent"] for run in runs])),
        "Downward": f"{np.mean([run['bytes_down'] for run in runs]) / total:.0%}",
        "Accuracy": accuracy,
        "Packed random rows' accuracy": np.mean(
            [r["curves"]["packed"][-1]["accuracy"] for r in runs]
        ),
        "Plain rows need": f"{worth}x",
    }


def cost(folder: Path, rows: int | None) -> list[str]:
    cases = [(name, budget, 4) for name, (_, *budgets) in SETS.items() for budget in budgets]
    caption = (
        f"Means over {SEEDS} seeds, and {FEW_SEEDS} for mnist. Random plain rows are no better for "
        "so many times the bytes, among the factors 1, 2, 3, 5, 8, 13, 20 and 40."
    )
    return [table("Fleet: cost", caption, side_by_side(_simulated, cases, folder, rows))]


@contextmanager
def _hub(*options: str) -> Iterator[tuple[Mosquitto, Path, subprocess.Popen]]:
    with TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        state = Path(folder) / "hub"
        command = [*COMMAND, "hub", "--broker", broker.url, "--topic", "plant", "--state", state]
        with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as hub:
            try:
                if not any("Connected" in line for line in hub.stderr):
                    raise RuntimeError("the hub did not start")
                yield broker, state, hub
            finally:
                hub.kill()


def _noisy(count: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Classes that overlap widely, so that fits are long."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, FEATURES)).astype(np.float32)
    return X, (X[:, 0] + random.normal(size=count) > 0) % classes


class _Firmware:
    """Sends each row in a message of its own, as soon as the one before is acknowledged."""

    def __init__(self, name: int, port: int, rows: list[tuple[int, bytes]]) -> None:
        self._up, self._rows, self.waits = f"plant/up/{name}", rows, list[float]()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = self._arrived
        self.client.connect("127.0.0.1", port)
        self.client.subscribe(f"plant/down/{name}")
        hello = {"kind": device.HELLO, "ticket": 1, "live": 1, "width": FEATURES, "exact": 1}
        self.client.publish(self._up, device.encode(hello))

    def _arrived(self, client: Client, data: None, message: Any) -> None:
        if (reply := device.decode(message.payload))["kind"] == device.RECEIPT:
            self.waits.append(perf_counter() - self._sent)
        else:
            self._session = reply["session"]
        if (done := len(self.waits)) < len(self._rows):
            report = {"kind": device.REPORT, "ticket": done + 2, "session": self._session}
            report |= {"start": done, "span": 1, "rows": [(done, *self._rows[done])]}
            self._sent = perf_counter()
            client.publish(self._up, device.encode(report))


def one_by_one(broker: Mosquitto, X: np.ndarray, y: np.ndarray) -> Row:
    rows = list(zip(y.tolist(), pack_rows(canonical(X)), strict=True))
    fleet = [_Firmware(name, broker.port, rows[name::SENSORS]) for name in range(SENSORS)]
    with selectors.DefaultSelector() as sockets:
        for each in fleet:
            sockets.register(each.client.socket(), selectors.EVENT_READ, each.client)
        while sum(len(each.waits) for each in fleet) < len(rows):
            if not (ready := sockets.select(60)):
                raise RuntimeError("the hub has stopped answering")
            for key, _ in ready:
                key.data.loop_read()
                key.data.loop_write()
    for each in fleet:
        each.client.disconnect()
    waits = np.concatenate([each.waits for each in fleet])
    return {"Median reply time": np.median(waits), "Longest reply time": waits.max()}


def _from_files(broker: Mosquitto, X: np.ndarray, y: np.ndarray) -> Row:
    with ExitStack() as opened, ThreadPoolExecutor(SENSORS) as threads:
        services = []
        for name in range(SENSORS):
            source = Recording(X[name::SENSORS], y[name::SENSORS])
            sensor = opened.enter_context(Sensor(None, str(name), source, budget=1.0))
            services.append(SensorService(sensor, Broker(broker.url), "plant"))
        list(threads.map(SensorService.run, services))
    return {}


def throughput(folder: Path, rows: int | None) -> list[str]:
    lines, count = [], rows or 50_000
    for title, drive, classes in [
        ("A row a message, nothing to train", one_by_one, 1),
        ("A row a message", one_by_one, 2),
        ("SensorService, every row of a file", _from_files, 2),
    ]:
        with _hub("-C", "100") as (broker, state, _):
            data, start = _noisy(count, classes), perf_counter()
            waits = drive(broker, *data)
            speed, facts = count / (perf_counter() - start), status(state)
        counts = {"Stored rows": facts["rows"], "Model's rows": facts["model_rows"]}
        lines.append({"Sensors": title, **counts, "Rows a second": f"{speed:,.0f}", **waits})
    X, y = _noisy(min(count, 10_000))
    start = perf_counter()
    SVC(C=100).fit(X, y)
    caption = (
        f"{SENSORS} connections send rows of {FEATURES} float32 values to a hub that trains an RBF "
        "model with C = 100. Sensors, broker and hub share the machine. The model's rows are those "
        f"at the end. One fit of {len(y):,} of these rows takes {perf_counter() - start:.1f} s."
    )
    return [table("Fleet: throughput", caption, lines)]


def hub_memory(folder: Path, rows: int | None) -> list[str]:
    count, lines = rows or 10_000_000, []
    with _hub("--kernel", "linear", "--max-rate", "1e9") as (broker, state, hub):
        for name in range(10):
            X, y = _noisy(math.ceil(count / 10))
            with Sensor(None, str(name), Recording(X + name / 1000, y), budget=1.0) as sensor:
                SensorService(sensor, Broker(broker.url), "plant").run()
            if name in (0, 4, 9):
                lines.append({"Stored rows": status(state)["rows"], "Peak": _peak(hub)})
    caption = f"The peak resident memory of a linear hub, for rows of {FEATURES} values."
    return [table("Fleet: a hub's memory", caption, lines)]


def _peak(process: subprocess.Popen) -> int:
    """On Linux only."""
    page = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(*re.findall(r"VmHWM:\s*(\d+)", page))


def memory(folder: Path, rows: int | None) -> list[str]:
    count, lines = rows or 10_000_000, []
    page = math.ceil(count / 100)
    with _hub("--kernel", "linear") as (broker, state, _):
        command = [*COMMAND, "sensor", "-", "--broker", broker.url, "--topic", "plant", "--id", "a"]
        command += ["--state", state / "a", "--budget", "0.1%", "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sensor:
            for turn in range(1, 101):
                values = np.column_stack(gaussian(page, seed=turn)).ravel().tolist()
                sensor.stdin.write(b"%.4f,%.4f,%d\n" * page % tuple(values))
                if turn in (10, 25, 50, 100):
                    lines.append({"Rows": turn * page, "Peak": _peak(sensor)})
            facts = json.loads(sensor.communicate()[0])
    caption = (
        "The peak resident memory of `leansvm sensor - --budget 0.1%` so far (Linux only), on rows "
        f"of two overlapping Gaussians. It saw {facts['rows_seen']:,} rows and sent "
        f"{facts['rows_chosen']:,} to a linear hub."
    )
    return [table("Fleet: a sensor's memory", caption, lines)]


PARTS = {
    "fleet-cost": cost,
    "fleet-throughput": throughput,
    "fleet-memory": memory,
    "fleet-hub-memory": hub_memory,
}
