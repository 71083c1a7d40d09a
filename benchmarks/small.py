"""Small models: ``python -m benchmarks.small DATA compress|exports [WORKLOAD ...]``."""

import argparse
import runpy
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from benchmarks.runner import measure
from benchmarks.tables import Row, machine, table
from benchmarks.workloads import WORKLOADS, load
from leansvm import SVC, LinearSVC, compress, save

#: Nothing was tuned on the sizes of None, which stand for a fiftieth of the support vectors.
SIZES = {"a9a": [10], "ijcnn1": [50], "mnist": [100, 300], "letter": [300], "covtype-50k": [400]}
SIZES |= {name: [None] for name in ("gauss-50k", "svmguide1", "dense512-noisy")}
_MAIN = """#include <stdio.h>
#include "m.h"
int main(void) {
    float row[m_n_inputs];
    while (fread(row, sizeof row, 1, stdin)) putchar(m_predict(row));
}
"""


def timed(run: Callable[[], Any], times: int = 1) -> tuple[Any, float]:
    """The result, and the least time."""
    seconds = []
    for _ in range(times):
        start, result = perf_counter(), run()
        seconds.append(perf_counter() - start)
    return result, min(seconds)


def compression(name: str, folder: Path, peer: str) -> Iterator[Row]:
    data, parameters = load(name, folder), WORKLOADS[name].parameters
    model = SVC(**parameters).fit(*data.head(5000)[:2])
    _, fit = timed(partial(model.fit, data.X, data.y))
    theirs = measure(peer, data, parameters).predict if name in ("a9a", "mnist") and peer else None
    exact = model.score(data.X_test, data.y_test)
    for size in SIZES[name]:
        size = size or len(model.support_) // 50
        small, seconds = timed(partial(compress, model, data.X, size))
        answers, predict = timed(partial(small.predict, data.X_test), 5)
        features = Nystroem(gamma=model.gamma_, n_components=size, random_state=0)
        rival = make_pipeline(features, LinearSVC(C=model.C)).fit(data.X, data.y)
        yield {
            "Workload": name,
            "Exact vectors": len(model.support_),
            "Exact accuracy": exact,
            "Vectors": size,
            "Accuracy": np.mean(answers == data.y_test),
            "Nystroem's accuracy": rival.score(data.X_test, data.y_test),
            "Time": seconds,
            "Exact fit": fit,
            "Predict ratio": theirs and theirs / predict,
        }


def exports(name: str, folder: Path, peer: str) -> Iterator[Row]:
    import onnxruntime

    data = load(name, folder)
    exact = SVC(**WORKLOADS[name].parameters).fit(data.X, data.y)
    rows = data.X_test[:5000].astype(np.float32)
    for model in exact, compress(exact, data.X, SIZES[name][0] or len(exact.support_) // 50):
        with TemporaryDirectory() as place:
            paths = {"onnx": "m.onnx", "c": "m.h", "python": "m.py"}
            for format, file in paths.items():
                save(model, Path(place, file), format=format)
            build = ["gcc", "-std=c99", "-O2", "-xc", "-", "-lm"]
            subprocess.run(build, input=_MAIN, text=True, cwd=place, check=True)
            session = onnxruntime.InferenceSession(f"{place}/m.onnx")
            c = partial(subprocess.check_output, f"{place}/a.out", input=rows.tobytes())
            python = runpy.run_path(f"{place}/m.py")["predict"]
            runs = {
                "leansvm": partial(model.predict, rows),
                "ONNX": partial(session.run, ["label"], {"X": rows}),
                "C": c,
                "Python": partial(list, map(python, rows[:200].tolist())),
            }
            line: Row = {"Workload": name, "Vectors": model.support_vectors_.shape[0]}
            wanted = model.predict(rows)
            for title, run in runs.items():
                found, seconds = timed(run)
                found = model.classes_[list(found)] if title == "C" else np.ravel(found)
                line[f"{title}: a row"] = f"{1e6 * seconds / len(found):,.1f} µs"
                share = np.mean(found == wanted[: len(found)])
                line["Least agreement"] = min(line.get("Least agreement", 1), share)
        yield line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=["compress", "exports"])
    parser.add_argument("workloads", nargs="*", choices=SIZES, metavar="workload")
    parser.add_argument("--peer", default="intelex-float32", help="whose exact model predicts")
    given = parser.parse_args()
    part = compression if given.table == "compress" else exports
    lines = [row for name in given.workloads or SIZES for row in part(name, given.data, given.peer)]
    print(machine())
    print(table(given.table.capitalize(), "On test rows.", lines))
