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
from typing import Any, NamedTuple

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.mosquitto import Mosquitto
from benchmarks.selection import side_by_side
from benchmarks.tables import Row, table
from benchmarks.workloads import Data
from leansvm import SVC
from leansvm.files import gaussian, read
from leansvm.fleet import Broker, Recording, Sensor, SensorService, simulate, status
from leansvm.fleet.wire.messages import Ack, ChosenRows, Hello, Layout, decode_reply, encode
from leansvm.fleet.wire.packing import canonical, pack_rows

SENSORS, FEATURES = 200, 10
COMMAND = [sys.executable, "-m", "leansvm.cli"]


class Case(NamedTuple):
    data: str
    budget: float
    options: dict[str, Any]
    #: The accuracy to reach, or if negative, the most to lose against all rows.
    target: float
    seeds: int = 30


CASES = [
    Case("MNIST 1 v 7", 100, {}, 0.99),
    Case("MNIST 1 v 7", 100, {"delay": 0.5, "loss": 0.2}, 0.99),
    Case("MNIST 1 v 7", 200, {"split": "class"}, -0.005),
    Case("MNIST 1 v 7", 200, {"split": "region"}, -0.005),
    Case("Occupancy", 0.02, {}, -0.005),
    Case("Occupancy", 0.02, {"sensors": 1}, -0.005),
    Case("MNIST, RBF", 3000, {}, 0.97, seeds=3),
    Case("MNIST, RBF", 3000, {"downlink": 0.25}, 0.97, seeds=3),
]


def _load(name: str, folder: Path) -> Data:
    """Raw rows, as sensors would see them."""
    if name == "Occupancy":
        files = folder / "streams" / "occupancy"
        parts = [read(files / file) for file in ("datatraining.txt", "datatest2.txt")]
        names = "Temperature", "Humidity", "Light", "CO2", "HumidityRatio"
        X, X_test = (np.column_stack([part.X.columns[each] for each in names]) for part in parts)
        return Data(X, parts[0].y, X_test, parts[1].y)
    train, digits = read(folder / "mnist"), (1, 7) if name == "MNIST 1 v 7" else range(10)
    first, second = (
        part.take(np.flatnonzero(np.isin(part.y, digits))) for part in (train, train.test)
    )
    return Data(first.X, first.y, second.X, second.y)


def _simulated(case: Case, folder: Path, rows: int | None) -> Row:
    data = _load(case.data, folder).head(rows)
    model = SVC() if "RBF" in case.data else SVC(kernel="linear")
    runs = [
        simulate(
            *data,
            model,
            budget=case.budget,
            baselines=["random", "all"][: 1 + (seed == 0)],
            random_state=seed,
            **case.options,
        )
        for seed in range(case.seeds)
    ]
    accuracies = [run["accuracy"] for run in runs]
    shares = [(run["bytes_up"] + run["bytes_down"]) / run["bytes_all"] for run in runs]
    target = case.target + runs[0]["accuracy_all"] * (case.target < 0)
    return {
        "Data": case.data,
        "Setting": ", ".join(f"{key} {value}" for key, value in case.options.items()),
        "ChosenRows": max(run["rows_sent"] for run in runs),
        "Mean accuracy": np.mean(accuracies),
        "Lowest accuracy": min(accuracies),
        "Target": f"{target:.2%}",
        "Seeds at target": f"{sum(each >= target for each in accuracies)} of {case.seeds}",
        "All rows' accuracy": runs[0]["accuracy_all"],
        "Random rows' accuracy": np.mean([run["curves"]["random"][-1]["accuracy"] for run in runs]),
        "Most bytes": f"{max(shares):.1%}",
    }


def cost(folder: Path, rows: int | None) -> list[str]:
    caption = (
        "Eight sensors, a random split and a linear model unless stated. Bytes count both "
        "directions, as a share of sending every row, in the dearest run."
    )
    return [table("Fleet: cost", caption, side_by_side(_simulated, CASES, folder, rows))]


@contextmanager
def _hub(*options: str) -> Iterator[tuple[Mosquitto, Path]]:
    with TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        state = Path(folder) / "hub"
        command = [*COMMAND, "hub", "--broker", broker.url, "--topic", "plant", "--state", state]
        with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as hub:
            try:
                if not any("Connected" in line for line in hub.stderr):
                    raise RuntimeError("the hub did not start")
                yield broker, state
            finally:
                hub.kill()


def _noisy(count: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Classes that overlap widely, so that fits are long."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, FEATURES)).astype(np.float32)
    return X, (X[:, 0] + random.normal(size=count) > 0) % classes


class _Firmware:
    """Sends each row in a message of its own, as soon as the one before is acknowledged."""

    def __init__(self, name: int, port: int, rows: list[tuple[int, int, bytes]]) -> None:
        self._up, self._rows, self.waits = f"plant/up/{name}", rows, list[float]()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = self._arrived
        self.client.connect("127.0.0.1", port)
        self.client.subscribe(f"plant/down/{name}")
        self.client.publish(self._up, encode(Hello(0, 1, True, Layout(FEATURES))))

    def _arrived(self, client: Client, data: None, message: Any) -> None:
        if isinstance(reply := decode_reply(message.payload), Ack):
            self.waits.append(perf_counter() - self._sent)
        else:
            self._session = reply.session
        if (done := len(self.waits)) < len(self._rows):
            request = ChosenRows(done + 1, self._session, done, done + 1, 0, [self._rows[done]])
            self._sent = perf_counter()
            client.publish(self._up, encode(request))


def one_by_one(broker: Mosquitto, X: np.ndarray, y: np.ndarray) -> Row:
    rows = list(zip([0] * len(y), y.tolist(), pack_rows(canonical(X)), strict=True))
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
        with _hub("-C", "100") as (broker, state):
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


def memory(folder: Path, rows: int | None) -> list[str]:
    count, lines = rows or 10_000_000, []
    page = math.ceil(count / 100)
    with _hub("--kernel", "linear") as (broker, state):
        command = [*COMMAND, "sensor", "-", "--broker", broker.url, "--topic", "plant", "--id", "a"]
        command += ["--state", state / "a", "--budget", "0.1%", "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sensor:
            for turn in range(1, 101):
                values = np.column_stack(gaussian(page, seed=turn)).ravel().tolist()
                sensor.stdin.write(b"%.4f,%.4f,%d\n" * page % tuple(values))
                if turn in (10, 25, 50, 100):
                    peak = re.findall(
                        r"VmHWM:\s*(\d+)", Path(f"/proc/{sensor.pid}/status").read_text()
                    )
                    lines.append({"ChosenRows": turn * page, "Peak": 1024 * int(*peak)})
            facts = json.loads(sensor.communicate()[0])
    caption = (
        "The peak resident memory of `leansvm sensor - --budget 0.1%` so far (Linux only), on rows "
        f"of two overlapping Gaussians. It saw {facts['rows_seen']:,} rows and sent "
        f"{facts['rows_chosen']:,} to a linear hub."
    )
    return [table("Fleet: a sensor's memory", caption, lines)]


PARTS = {"fleet-cost": cost, "fleet-throughput": throughput, "fleet-memory": memory}
