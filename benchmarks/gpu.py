"""The GPU beside its own host: ``python -m benchmarks.gpu DATA devices|threads [WORKLOAD ...]``."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.tables import Row, machine, table
from benchmarks.workloads import WORKLOADS, Data, load
from leansvm import SVC
from leansvm.kernels.threads import thread_count

NAMES = "mnist", "mnist-parity", "a9a", "ijcnn1", "cod-rna", "letter", "covtype-50k", "covtype-all"
THREADS = 1, 2, 4, 8, 16


def median_time(run: Callable[[], object], patience: float = 2.0) -> float:
    """Of up to five runs, and of fewer once they have taken so many seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < patience:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def card_rates() -> tuple[float, float]:
    """Multiplications a second in float64, and bytes a second from ordinary host memory."""
    import torch

    square = torch.rand(8192, 8192, dtype=torch.float64)
    held = square.cuda()
    product = median_time(lambda: (held @ held, torch.cuda.synchronize()))
    return len(held) ** 3 / product, square.nbytes / median_time(square.cuda)


def checked(model: SVC, data: Data) -> tuple[float, int]:
    """The gap by plain PyTorch in float64, and the kernel values in one pass over each pair."""
    import torch

    X, gap, values = torch.tensor(data.X, device="cuda"), 0.0, 0
    codes, classes = np.searchsorted(model.classes_, data.y), len(model.classes_)
    lines = np.zeros((classes - 1, len(codes)))
    lines[:, model.support_] = model.dual_coef_
    for first, second in zip(*np.triu_indices(classes, 1), strict=True):
        rows = np.flatnonzero((codes == first) | (codes == second))
        own = codes[rows] == first
        b = lines[np.where(own, second - 1, first), rows]
        signs = np.where(own == (classes > 2), 1.0, -1.0)
        vectors, by = X[rows[b != 0]], torch.tensor(b[b != 0], device="cuda")
        scores = [
            torch.cdist(part, vectors).square_().mul_(-model.gamma_).exp_() @ by
            for part in X[rows].split(4096)
        ]
        r, bounds = signs - torch.cat(scores).cpu().numpy(), signs * model.C
        top, bottom = r[b < np.maximum(bounds, 0)].max(), r[b > np.minimum(bounds, 0)].min()
        gap, values = max(gap, top - bottom), values + len(rows) * len(by)
    return gap, values


def devices(names: list[str], folder: str) -> Iterator[Row]:
    multiplications, transfer = card_rates()
    print(f"A second: {multiplications:.3g} float64 multiplications, or {transfer:.3g} bytes in.")
    for name in names:
        data, times = load(name, folder), {}
        for device in "cpu", "cuda":
            model = SVC(device=device, **WORKLOADS[name].parameters)
            warming = data.head(20_000) if device == "cpu" else data
            model.fit(warming.X, warming.y).predict(data.X_test[:1000])
            fit = median_time(partial(model.fit, data.X, data.y), 2 if device == "cpu" else 10)
            times[device] = fit, median_time(partial(model.predict, data.X_test[:100_000]))
        gap, values = checked(model, data)
        floor = data.X.nbytes / transfer + values * data.X.shape[1] / multiplications
        (cpu_fit, cpu_predict), (gpu_fit, gpu_predict) = times.values()
        yield {
            "Workload": name,
            "CPU fit": cpu_fit,
            "GPU fit": gpu_fit,
            "Fit ratio": cpu_fit / gpu_fit,
            "Floor time": floor,
            "CPU predict": cpu_predict,
            "GPU predict": gpu_predict,
            "Gap": gap,
            "Accuracy": model.score(data.X_test, data.y_test),
        }


def threads(names: list[str], folder: str) -> Iterator[Row]:
    for name in names:
        data, model = load(name, folder), SVC(**WORKLOADS[name].parameters)
        model.fit(*data.head(20_000)[:2])
        one, *more = (
            median_time(partial(model.set_params(n_jobs=count).fit, data.X, data.y))
            for count in THREADS
            if count <= thread_count(None)
        )
        ratios = {
            f"{count}: ratio": one / each for count, each in zip(THREADS[1:], more, strict=False)
        }
        yield {"Workload": name, "One thread: time": one} | ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("table", choices=["devices", "threads"])
    parser.add_argument("workloads", nargs="*", choices=NAMES)
    arguments = parser.parse_args()
    measure = devices if arguments.table == "devices" else threads
    rows = list(measure(arguments.workloads or NAMES, arguments.data))
    print(table(arguments.table.capitalize(), machine(), rows))
