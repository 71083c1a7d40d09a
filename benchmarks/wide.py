"""Inputs and settings far from the usual ones: ``python -m benchmarks.wide DATA [CASE ...]``.

Each case runs on a tenth of its rows and on all of them, beside the fastest peer.
"""

import argparse
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from benchmarks.contestants import CONTESTANTS, chosen_peers
from benchmarks.runner import GRACE_SECONDS, Findings, best_time, in_child
from benchmarks.tables import Row, machine, ratio, table
from benchmarks.workloads import Data
from leansvm.files import gaussian, read

# A peer is stopped once it has taken this many times as long as leansvm.
ENOUGH = 3
KERNEL_PEERS = ("intelex-float32", "libsvm", "scikit-learn")
PYTHON_PEERS = ("intelex-float32", "scikit-learn")
LINEAR_PEERS = ("liblinear-1000",)
HIGHS = ("highs-simplex", "highs-ipm")
PREDICTED = 5000


def _file(
    folder: Path,
    name: str,
    rows: int = 50_000,
    classes: tuple[int, ...] = (),
    form: str = "standard",
    in_order: bool = False,
) -> tuple[Any, np.ndarray]:
    """Random rows of a file. `form` is "standard", "dense" as stored, "pixels" or "sparse"."""
    data = read(folder / name)
    X, y = data.X if sparse.issparse(data.X) else np.asarray(data.X), data.y
    chosen = np.flatnonzero(np.isin(y, classes)) if classes else np.arange(len(y))
    chosen = np.random.default_rng(1).permutation(chosen)[:rows]
    if in_order:
        chosen = chosen[np.argsort(y[chosen], kind="stable")]
    X, y = X[chosen].astype(float), y[chosen]
    if len(labels := np.unique(y)) == 2:
        y = np.where(y == labels[1], 1, -1)
    if form == "sparse":
        X = sparse.csr_matrix(X)
        return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape), y
    X = X.toarray() if sparse.issparse(X) else X
    if form == "standard":
        return StandardScaler().fit_transform(X), y
    return X / 255 if form == "pixels" else X, y


def _noise(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(1)
    return random.normal(size=(20_000, 20)), random.choice([-1, 1], 20_000)


def _imbalanced(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = gaussian(200_000, seed=2)
    kept = (y == y[0]) | (np.arange(len(y)) % 100 == 0)
    return X[kept], y[kept]


class Case(NamedTuple):
    prepare: Callable[[Path], tuple[Any, np.ndarray]]
    parameters: dict[str, Any]
    peers: tuple[str, ...] = KERNEL_PEERS
    #: "weights", "one thread", "grid" or "".
    twist: str = ""


def _libsvm(name: str, **options: Any) -> Callable[[Path], tuple[Any, np.ndarray]]:
    return partial(_file, name=f"libsvm/{name}", **options)


_digits = partial(_file, name="mnist", form="pixels")
_skin = _libsvm("skin_nonskin_scale.gz", rows=250_000, form="dense")
_w8a, _sector = _libsvm("w8a.gz", form="sparse"), _libsvm("sector.scale.bz2", form="sparse")
_usps, _abalone = _libsvm("usps.gz", form="dense"), _libsvm("abalone_scale.bz2", form="dense")
_shuttle = partial(_file, name="tables/shuttle.trn")
_forest = partial(_libsvm, "covtype.gz", classes=(1, 3, 7), rows=30_000)
_pair = partial(_libsvm, "covtype.gz", classes=(1, 2), rows=20_000)
_rna = _libsvm("cod-rna_std.gz", rows=20_000)
LINEAR = {"kernel": "linear"}

CASES = {
    "mnist 3 v 8": Case(partial(_digits, classes=(3, 8)), {}),
    "mnist 0 v 1": Case(partial(_digits, classes=(0, 1)), {}),
    "skin": Case(_skin, {}),
    "w8a": Case(_w8a, {}),
    "shuttle": Case(_shuttle, {}),
    "sector": Case(_sector, {}),
    "usps": Case(_usps, {}),
    "usps, cubic": Case(_usps, {"kernel": "poly", "coef0": 1}),
    "cod-rna, degree 5": Case(_rna, {"kernel": "poly", "degree": 5, "coef0": 1}),
    "w8a, sigmoid": Case(_w8a, {"kernel": "sigmoid", "gamma": 0.01}),
    "cod-rna, sigmoid": Case(_rna, {"kernel": "sigmoid"}),
    "covtype, C=1e-4": Case(_pair(), {"C": 1e-4}),
    "covtype, C=1e4": Case(_pair(rows=10_000), {"C": 1e4}),
    "cod-rna, C=1e4": Case(_rna, {"C": 1e4}),
    "covtype, gamma=1e-6": Case(_pair(), {"gamma": 1e-6}),
    "covtype, gamma=100": Case(_pair(), {"gamma": 100}),
    "covtype, unscaled": Case(_forest(form="dense"), {}),
    "shuttle, unscaled": Case(partial(_shuttle, form="dense"), {"C": 100}),
    "gaussian, 1 in 100": Case(_imbalanced, {}),
    "shuttle, balanced": Case(_shuttle, {"class_weight": "balanced"}, PYTHON_PEERS),
    "covtype, sorted by class": Case(_forest(in_order=True), {}),
    "noise, all rows support": Case(_noise, {}),
    "covtype, weights": Case(_pair(), {"gamma": 0.02}, PYTHON_PEERS, "weights"),
    "mnist 3 v 8, one thread": Case(partial(_digits, classes=(3, 8)), {}, twist="one thread"),
    "usps, in GridSearchCV": Case(_usps, {}, PYTHON_PEERS, "grid"),
    "NuSVC, usps": Case(_usps, {"estimator": "NuSVC", "nu": 0.1}),
    "SVR, abalone": Case(_abalone, {"estimator": "SVR", "C": 10}),
    "SVR, abalone, linear": Case(_abalone, {"estimator": "SVR", **LINEAR}),
    "NuSVR, abalone": Case(_abalone, {"estimator": "NuSVR", "C": 10}),
    "OneClassSVM, shuttle": Case(_shuttle, {"estimator": "OneClassSVM"}, KERNEL_PEERS[1:]),
    "SVCCV, cod-rna": Case(
        _rna, {"estimator": "SVCCV", "Cs": [1, 10], "gammas": [0.03, 0.3]}, PYTHON_PEERS
    ),
    "probability, w8a": Case(_w8a, {"probability": True}, PYTHON_PEERS),
    "linear, mnist 3 v 8": Case(partial(_digits, classes=(3, 8)), LINEAR, LINEAR_PEERS),
    "linear, skin": Case(_skin, LINEAR, LINEAR_PEERS),
    "linear, w8a": Case(_w8a, LINEAR, LINEAR_PEERS),
    "linear, usps": Case(_usps, LINEAR, LINEAR_PEERS + KERNEL_PEERS),
    "linear, sector": Case(_sector, {**LINEAR, "multi_class": "ovr"}, LINEAR_PEERS),
    "linear, covtype, unscaled": Case(_pair(form="dense"), LINEAR, LINEAR_PEERS),
    "L1SVC, mnist 3 v 8": Case(partial(_digits, classes=(3, 8)), {"alpha": 1e-3}, HIGHS),
    "L1SVC, w8a": Case(_w8a, {"alpha": 1e-4}, HIGHS),
    "L1SVC, skin": Case(_skin, {"alpha": 1e-3}, HIGHS),
}


def _contest(name: str, data: Data, case: Case, limits: tuple[float, float]) -> Findings:
    warnings.simplefilter("ignore")
    parameters = case.parameters
    if case.twist == "one thread":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.environ["OMP_NUM_THREADS"] = "1"
    contestant = CONTESTANTS[name](parameters)
    if case.twist == "grid":
        contestant.model = GridSearchCV(contestant.model, {"C": [1, 10, 100]}, n_jobs=2)
    rows, asked = contestant.convert(data.X, data.y), contestant.convert(data.X_test, data.y_test)
    if case.twist == "weights":
        rows = *rows, np.random.default_rng(1).lognormal(size=len(data.y))
    if name == "leansvm" or case.twist == "grid":  # Load the compiled code, and start the workers.
        contestant.fit(rows)
    yield {"fit": best_time(lambda: contestant.fit(rows), limits[0]), "note": contestant.note()}
    yield {"predict": best_time(lambda: contestant.predict(asked), limits[1])}


def _lines(name: str, case: Case, folder: Path, peers: list[str]) -> Iterator[Row]:
    X, y = case.prepare(folder)
    for step in 10, 1:
        data = Data(X[::step].copy(), y[::step].copy(), X[:PREDICTED], y[:PREDICTED])
        ours = in_child(_contest, "leansvm", data, case, (math.inf, math.inf))
        line: Row = {"Case": name, "Rows": len(data.y)}
        best = {stage: (ENOUGH * ours[stage] + GRACE_SECONDS, "") for stage in ("fit", "predict")}
        for peer in [peer for peer in case.peers if peer in peers]:
            found = in_child(_contest, peer, data, case, (best["fit"][0], best["predict"][0]))
            title = f"{peer} ({found['note']})" if found.get("note") else peer
            for stage in set(best) & set(found):
                best[stage] = min(best[stage], (found[stage], title))
        for stage, (seconds, peer) in best.items():
            line[f"leansvm {stage}"], line[f"Fastest at {stage}"] = ours[stage], peer
            # A peer that was stopped in its fit has not been asked to predict.
            bound = f"> {ratio(seconds / ours[stage])}" if stage == "fit" else None
            line[f"{stage.capitalize()} ratio"] = seconds / ours[stage] if peer else bound
        del line["Fastest at predict"]
        yield line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide")
    parser.add_argument("folder", type=Path, help="the folder of the public data sets")
    parser.add_argument("names", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--peers", help="'none', or a comma-separated choice (default: all)")
    options = parser.parse_intermixed_args()
    peers = chosen_peers(options.peers, {peer for case in CASES.values() for peer in case.peers})
    print(machine())
    lines = []
    for name, case in CASES.items():
        if not options.names or any(part in name for part in options.names):
            lines += _lines(name, case, options.folder, peers)
            print(table("", "", lines[-2:]).split("---")[-1][2:], end="", file=sys.stderr)
    print(table("Wide", f"Peers are stopped at {ENOUGH} times leansvm's time.", lines))
