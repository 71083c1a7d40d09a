"""Whole commands, and the selectors, at two sizes: ``python -m benchmarks.commands DATA``."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

from benchmarks.runner import best_time
from benchmarks.tables import Row, machine, table
from benchmarks.wide import CASES
from leansvm import SVC, selection

SIZES = 200, 2_000, 20_000
COMMANDS = (
    "--help",
    "train rows.svm --test rows.svm -o svm.model",
    "predict svm.model rows.svm -o labels",
    "train rows.csv --test rows.csv -o csv.model",
    "predict csv.model rows.csv -o labels",
    "train rows.csv --tune",
    "train rows.csv --report page.html",
    "inspect csv.model",
    "select rows.csv --budget 100 -o few.csv",
    "compare rows.csv",
    "simulate rows.csv --sensors 8 --budget 100",
)
# The same jobs, as a user of scikit-learn would write them.
_LOAD = {
    "svm": "from sklearn.datasets import load_svmlight_file as load; X, y = load('rows.svm')\n"
    "X = X.toarray()\n",
    "csv": "import pandas; X = pandas.read_csv('rows.csv'); y = X.pop('label')\n",
}
_PEER = {
    "train": "from sklearn import pipeline, preprocessing, svm; import joblib\n"
    "model = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()).fit(X, y)\n"
    "print(model.score(X, y)); joblib.dump(model, 'peer')",
    "predict": "import joblib, numpy; numpy.savetxt('labels', joblib.load('peer').predict(X))",
}


def _time(folder: str, *arguments: str) -> float:
    command = [sys.executable, *arguments]
    return best_time(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))


def commands(X: np.ndarray, y: np.ndarray) -> str:
    lines: dict[str, Row] = {command: {"Command": f"`{command}`"} for command in COMMANDS}
    for size in SIZES[:1] + SIZES:  # The first round fills the compile cache.
        with TemporaryDirectory() as folder:
            dump_svmlight_file(X[:size], y[:size], f"{folder}/rows.svm", zero_based=False)
            frame = pd.DataFrame(X[:size]).add_prefix("x").assign(label=y[:size])
            frame.to_csv(f"{folder}/rows.csv", index=False)
            for command, line in lines.items():
                name, *rest = command.split()
                ours = line[f"{size:,} rows: time"] = _time(
                    folder, "-m", "leansvm.cli", name, *rest
                )
                if name in _PEER and "-o" in rest:
                    script = _LOAD["csv" if "rows.csv" in rest else "svm"] + _PEER[name]
                    line[f"{size:,} rows: ratio"] = _time(folder, "-c", script) / ours
    caption = (
        "New processes on rows of cod-rna. A ratio is the time of a script that does the same "
        "with scikit-learn, over the command's."
    )
    return table("Commands", caption, list(lines.values()))


def _selectors() -> Iterator[tuple[str, object]]:
    yield "SVC on all rows", SVC()
    yield "CompactSelector", selection.CompactSelector(SVC(), 200, random_state=0)
    yield "StreamSelector", selection.StreamSelector(SVC(), 200, random_state=0)
    yield "StreamSelector, memory=0", selection.StreamSelector(SVC(), 200, memory=0)
    yield "SupportSelector", selection.SupportSelector(SVC())
    yield "HingeSelector", selection.HingeSelector(SVC(), 1.0)
    yield "DistanceSelector", selection.DistanceSelector(20)
    yield "RandomSelector", selection.RandomSelector(200, random_state=0)


def selectors(folder: Path) -> str:
    lines: dict[str, Row] = {}
    for case in "skin", "w8a", "usps":
        X, y = CASES[case].prepare(folder)
        for step in 10, 1:
            rows = X[::step].copy(), y[::step]
            for name, selector in _selectors():
                seconds = best_time(lambda: selector.fit(*rows))  # noqa: B023
                lines.setdefault(name, {"Selector": name})[f"{case}, {len(rows[1]):,}: time"] = (
                    seconds
                )
    caption = "RBF models, budgets of 200 rows, a threshold of 1, and 20 rows a class by distance."
    return table("Selectors", caption, list(lines.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands")
    parser.add_argument("folder", type=Path, help="the folder of the public data sets")
    folder = parser.parse_args().folder
    print(machine())
    print(commands(*CASES["cod-rna, sigmoid"].prepare(folder)), flush=True)
    print(selectors(folder))
