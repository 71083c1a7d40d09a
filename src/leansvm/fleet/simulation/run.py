"""What a fleet achieves on a data set and what that costs, beside the simpler ways."""

import math
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import numpy as np

from leansvm.fleet.budgets import LEAST, Traffic
from leansvm.fleet.hub.admission import MAX_CLASSES, Limits
from leansvm.fleet.hub.core import Hub
from leansvm.fleet.hub.training import scaler_for
from leansvm.fleet.sensor.core import Sensor
from leansvm.fleet.sensor.sources import Recording
from leansvm.fleet.simulation.baselines import Point, Yardstick
from leansvm.fleet.simulation.network import Cost, Network
from leansvm.fleet.simulation.splits import SPLITS, byte_shares, shares, split_rows
from leansvm.selection.base import rows_allowed
from leansvm.selection.hinge import HingeSelector

BASELINES = ("all", "random", "packed", "plain", "hinge", "averaging")
#: The hinge rule has no budget, so its run stops at the budget or this count, if that is more.
HINGE_ROWS = 1000
_POINTS = 8


def simulate(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    estimator: Any = None,
    *,
    sensors: int = 8,
    budget: float | str = 0.02,
    split: str = "random",
    delay: float = 0.0,
    loss: float = 0.0,
    scale: str = "auto",
    downlink: float = 0.75,
    lossless: bool = False,
    baselines: Collection[str] = BASELINES,
    random_state: int | None = None,
) -> dict[str, Any]:
    """Run sensors and a hub on the real messages, and return accuracy against cost.

    Parameters
    ----------
    X, y, X_test, y_test : arrays
        Raw rows and labels. Each sensor sees its rows in the order that they have here.
    estimator, scale
        As in `Hub`.
    sensors : int, default=8
    budget : int, float or str, default=0.02
        The rows that all sensors together may send, or as a float their share. Text such as "20kB"
        limits the bytes of both directions, with MQTT's headers.
    split : {"random", "class", "region"}, default="random"
    delay, loss : float, default=0
        The mean seconds that a message takes, and the chance that it never arrives.
    downlink, lossless
        As in `Sensor`.
    baselines : some of "all", "random", "packed", "plain", "hinge" and "averaging"
    random_state : int, optional

    Returns
    -------
    dict
        The object that ``leansvm simulate --json`` prints.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from leansvm import SVC
    >>> X, y = make_blobs(4000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> parts = X[:3000], y[:3000], X[3000:], y[3000:]
    >>> result = simulate(*parts, SVC(kernel="linear"), budget=40, baselines=[], random_state=0)
    >>> result["rows_sent"], result["accuracy"] > 0.96
    (40, True)
    """
    if split not in SPLITS or set(baselines) - set(BASELINES):
        raise ValueError(f"split must be one of {SPLITS}, and baselines some of {BASELINES}")
    if not (0 <= delay <= 1000 and 0 <= loss <= 0.9):
        raise ValueError("the delay must be from 0 to 1000 seconds, and the loss from 0 to 0.9")
    random = np.random.default_rng(random_state)
    trial = Yardstick(X, y, X_test, y_test, estimator, scale)
    if not 1 <= sensors <= min(trial.size, Limits().sensors):
        raise ValueError(f"there can be 1 to {min(trial.size, Limits().sensors):,} sensors")
    traffic = Traffic.of(budget) if isinstance(budget, str) else None
    if isinstance(budget, str) and (traffic is None or traffic.period):
        raise ValueError(f"a simulation takes a budget of rows or of bytes in all, not {budget!r}")
    total = traffic.limit if traffic else rows_allowed(budget, trial.size, trial.n_classes)  # type: ignore[arg-type]
    parts = split_rows(split, trial.scaled, trial.codes, sensors, random)
    if traffic and total < LEAST * len(parts):
        raise ValueError(
            f"{len(parts):,} sensors need a budget of at least {LEAST * len(parts):,} bytes"
        )

    def fleet(budgets: list[Any], **settings: Any) -> tuple[Cost, list[Point]]:
        each = [
            {"budget": budget, "lossless": lossless or not traffic} | settings for budget in budgets
        ]
        return _run(trial, parts, each, Network(delay, loss, random), math.inf)

    budgets = byte_shares(total, parts) if traffic else shares(total, parts)
    cost, curve = fleet(budgets, downlink=downlink)
    curves, everything = {"leansvm": curve}, sum(map(trial.bytes_of, parts))
    if "all" in baselines:
        accuracy = trial.accuracy(trial.X, trial.y)
        curves["all"] = [{"rows": trial.size, "bytes": everything, "accuracy": accuracy}]
    if "random" in baselines:
        curves["random"] = [trial.random(point["rows"], random) for point in curve]
    if "packed" in baselines:
        size = total if traffic else max(cost.up + cost.down, LEAST * len(parts))
        curves["packed"] = fleet(byte_shares(size, parts), downlink=0)[1]
    if "plain" in baselines:
        curves["plain"] = [trial.plain(point["bytes"], random) for point in curve]
    hinge_rows = max(HINGE_ROWS, 0 if traffic else total)
    if "hinge" in baselines:
        rule = [{"threshold": HingeSelector().threshold}] * len(parts)
        curves["hinge"] = _run(trial, parts, rule, Network(delay, loss, random), hinge_rows)[1]
    if "averaging" in baselines and (point := trial.averaging(parts)):
        curves["averaging"] = [point]
    return {
        "sensors": len(parts),
        "split": split,
        "budget": total,
        "budget_unit": "bytes" if traffic else "rows",
        "delay": delay,
        "loss": loss,
        "n_rows": trial.size,
        "n_evaluated": len(y_test),
        "accuracy": curve[-1]["accuracy"],
        "accuracy_all": curves["all"][0]["accuracy"] if "all" in curves else None,
        "rows_sent": cost.rows,
        "bytes_up": cost.up,
        "bytes_down": cost.down,
        "bytes_all": everything,
        "hinge_stopped": "hinge" in curves and curves["hinge"][-1]["rows"] >= hinge_rows,
        "curves": curves,
    }


def _run(
    trial: Yardstick,
    parts: list[np.ndarray],
    settings: list[Any],
    network: Network,
    most_rows: float,
) -> tuple[Cost, list[Point]]:
    """The whole cost of a fleet, and its accuracy at some points on the way."""
    with ExitStack() as opened:
        limits = Limits(classes=MAX_CLASSES, rate=math.inf)
        hub = opened.enter_context(Hub(None, trial.steps, scale=trial.scaler.method, limits=limits))
        sensors = {}
        for name, (rows, setting) in enumerate(zip(parts, settings, strict=True)):
            source, seed = Recording(trial.X[rows], trial.y[rows]), network.random.integers(2**31)
            sensor = Sensor(None, str(name), source, random_state=seed, **setting)
            sensors[sensor.name] = opened.enter_context(sensor)
        costs = network.run(hub, sensors, most_rows)
        held = hub.trainer.load()
    X, y, good = held.X, held.y, ~held.faults.rows
    counts = [cost.rows for cost in costs]
    wanted = np.geomspace(max(1, min(counts[-1], 2 * trial.n_classes)), max(1, counts[-1]), _POINTS)
    places = np.unique(np.searchsorted(counts, wanted[:-1].round()))

    def point(cost: Cost) -> Point:
        rows = np.flatnonzero(good & (held.numbers <= cost.rows))
        scaler = scaler_for(trial.scaler.method, X[rows]) if len(rows) else None
        accuracy = trial.accuracy(X[rows], y[rows], scaler)
        return {"rows": cost.rows, "bytes": cost.up + cost.down, "accuracy": accuracy}

    earlier = [costs[k] for k in places[places < len(costs)] if counts[k] < counts[-1]]
    return costs[-1], [*map(point, earlier), point(costs[-1])]
