"""Training on Dask: ``python -m benchmarks.cluster DATA efficiency|memory``.

Each runs in a process of its own, because the driver's peak memory is one of the figures.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, get_task_stream

from benchmarks.fresh import peak_memory
from benchmarks.tables import Row, machine, table
from benchmarks.workloads import WORKLOADS, load
from leansvm import SVC

WORKERS, FEATURES, FILES = 2, 20, 100
# What the estimate assumes: a link of 10 Gbit/s, and the scheduler's time for a task.
BYTES_A_SECOND, TASK_SECONDS = 1.25e9, 0.0005


def _client(**options: object) -> Client:
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=WORKERS, threads_per_worker=1, **local, **options)


def _among_workers(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def _read(path: Path, start: int, stop: int) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def efficiency(folder: Path, rows: int | None) -> str:
    data, parameters = load("covtype-all", folder).head(rows), WORKLOADS["covtype-all"].parameters
    X, y, small = data.X, data.y, data.head(20_000)
    SVC(**parameters).fit(small.X, small.y)
    start = perf_counter()
    local = SVC(**parameters, n_jobs=WORKERS).fit(X, y)
    base = perf_counter() - start
    lines: list[Row] = [{"Run": f"In memory, {WORKERS} threads", "Fit": base}]
    lines[0]["Accuracy"] = local.score(data.X_test, data.y_test)

    with TemporaryDirectory() as name, _client() as client:
        np.save(path := Path(name) / "X.npy", X)
        cuts = np.linspace(0, len(y), 4 * WORKERS + 1, dtype=int)
        chunks = tuple(np.diff(cuts).tolist()), (X.shape[1],)
        lazy = da.map_blocks(
            lambda block_id: _read(path, *cuts[block_id[0] :][:2]), chunks=chunks, meta=X[:0]
        )
        SVC(**parameters).fit(lazy[:20_000], y[:20_000])
        before = _among_workers(client)
        with get_task_stream(client) as stream:
            start = perf_counter()
            model = SVC(**parameters, n_jobs=WORKERS).fit(lazy, y)
            wall = perf_counter() - start
        shared = _among_workers(client) - before
    spans = [span for task in stream.data for span in task["startstops"]]
    busy = sum(span["stop"] - span["start"] for span in spans if span["action"] == "compute")
    line = {
        "Run": f"{WORKERS} workers",
        "Fit": wall,
        "Accuracy": model.score(data.X_test, data.y_test),
        "Time ratio": wall / base,
        "Workers' time": busy,
        **_traffic(model, shared),
    }
    for workers in 8, 64:
        estimate = wall - busy / WORKERS + busy / workers
        estimate += (model.traffic_["bytes"] + shared * (workers - 1)) / BYTES_A_SECOND
        estimate += len(stream.data) * (workers / WORKERS - 1) * TASK_SECONDS
        line[f"Estimate for {workers}: ratio"] = base / estimate
    lines.append(line)
    return table("Efficiency", f"{len(y):,} rows of covtype.", lines)


def _traffic(model: SVC, shared: int) -> Row:
    return {
        "Rounds": f"{model.traffic_['rounds']:,}",
        "Round trips": f"{model.traffic_['round_trips']:,}",
        "To and from the driver": f"{model.traffic_['bytes'] / 1e6:,.0f} MB",
        "Among workers": f"{shared / 1e6:,.0f} MB",
    }


def _write(path: Path, rows: int, seed: int) -> None:
    """Two Gaussians that hardly overlap, so that few rows are support vectors."""
    random = np.random.default_rng(seed)
    y = random.choice([-1, 1], rows)
    X = random.normal(size=(rows, FEATURES)) + y[:, None] * 3.5 / FEATURES**0.5
    pd.DataFrame(X).rename(columns="x{}".format).assign(label=y).to_parquet(path)


def _gap(files: list[Path], model: SVC) -> float:
    """The optimality gap over all rows in float64, a file at a time."""
    b = np.zeros(model.shape_fit_[0])
    b[model.support_] = model.dual_coef_[0]
    w, top, bottom = model.dual_coef_[0] @ model.support_vectors_, -np.inf, np.inf
    for path, part in zip(files, np.split(b, len(files)), strict=True):
        frame = pd.read_parquet(path)
        y = frame.pop("label").to_numpy()
        r = y - frame.to_numpy() @ w
        top = max(top, r[part < np.maximum(y * model.C, 0)].max())
        bottom = min(bottom, r[part > np.minimum(y * model.C, 0)].min())
    return top - bottom


def memory(folder: Path, rows: int | None) -> str:
    rows, limit = rows or 20_000_000, 1.2e9
    with TemporaryDirectory() as name:
        files = [Path(name) / f"part-{k:03}.parquet" for k in range(FILES)]
        with ProcessPoolExecutor(WORKERS, get_context("spawn")) as writers:
            list(writers.map(_write, files, [rows // FILES] * FILES, range(FILES)))
        with _client(memory_limit=limit) as client:
            frame, workers = dd.read_parquet(files), set(client.nthreads())
            start = perf_counter()
            model = SVC(kernel="linear").fit(frame.drop(columns="label"), frame.label)
            line = {
                "Rows": model.shape_fit_[0],
                "Input": 8 * FEATURES * model.shape_fit_[0],
                "Workers' limits": f"{WORKERS} x {limit / 1e6:,.0f} MB",
                "Driver's peak": peak_memory(),
                "Fit": perf_counter() - start,
                "Support vectors": len(model.support_),
                **_traffic(model, _among_workers(client)),
                "Workers restarted": str(len(workers - set(client.nthreads()))),
            }
        line["Gap"] = _gap(files, model)
    return table("Larger than memory", "The driver's process also holds the scheduler.", [line])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster")
    parser.add_argument("folder", type=Path, help="the folder of the public data sets")
    parser.add_argument("name", choices=["efficiency", "memory"])
    parser.add_argument("--rows", type=int, help="use only this many rows, for a quick check")
    options = parser.parse_args()
    print(machine())
    print({"efficiency": efficiency, "memory": memory}[options.name](options.folder, options.rows))
