"""The selection suite. Each part takes the data folder and a cap on rows, and returns tables."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import make_classification

from benchmarks import rivals
from benchmarks.contestants import CONTESTANTS
from benchmarks.every_set import load_set
from benchmarks.runner import best_time
from benchmarks.tables import Row, table
from benchmarks.workloads import HIGHS, WORKLOADS, Data, load
from leansvm import L1SVC, SVC
from leansvm.files import read
from leansvm.selection import CompactSelector, DistanceSelector, HingeSelector, StreamSelector
from leansvm.selection.curves import Trial, usual_budgets

LEVELS = (0.5, 0.65, 0.8, 0.95)
SEEDS, SMALL_ROWS = 10, 5000


def _load(name: str, folder: Path, rows: int | None) -> Data:
    if name == "Gaussian":
        data = read("gaussian")
        return Data(data.X, data.y, data.test.X, data.test.y).head(rows)
    if name == "MNIST 1 v 7":
        raw = _load("l1-mnist-1v7", folder, rows)
        return raw._replace(X=raw.X / 255, X_test=raw.X_test / 255)
    return load(name, folder).head(rows)


def side_by_side(job: Callable[..., Any], cases: Iterable[Any], *arguments: Any) -> list[Any]:
    """Run jobs that are not timed, a process for each core."""
    return Parallel(n_jobs=-1, batch_size=1)(
        delayed(_logged)(job, case, *arguments) for case in cases
    )


def _logged(job: Callable[..., Any], case: Any, *arguments: Any) -> Any:
    start = perf_counter()
    result = job(case, *arguments)
    print(f"  {getattr(case, 'data', case)}: {perf_counter() - start:.0f} s", file=sys.stderr)
    return result


class Published(NamedTuple):
    title: str
    data: str
    alpha: float
    threshold: float
    per_class: tuple[int, ...]


PUBLISHED = (
    Published("MNIST 1 v 7", "l1-mnist-1v7", 0.03, 0.1, (2000,)),
    Published("Gaussian", "Gaussian", 0.001, 0.3, (1080, 1000)),
)


def published(folder: Path, rows: int | None) -> list[str]:
    ends, needs = zip(*side_by_side(_published, PUBLISHED, folder, rows), strict=True)
    return [
        table(
            "Selection: the published methods",
            "L1SVC, with alpha=0.03 on raw MNIST pixels and 0.001 on the Gaussians. The hinge rule "
            "takes the rows in their order.",
            [row for part in ends for row in part],
        ),
        table(
            "Selection: rows needed by the published methods",
            "The same models. Random rows are the mean of 100 draws, up to 200 rows. Every "
            "selection has a row of each class, so none has fewer than 2.",
            [row for part in needs for row in part],
        ),
    ]


def _published(case: Published, folder: Path, rows: int | None) -> tuple[list[Row], list[Row]]:
    trial = Trial(L1SVC(case.alpha), *_load(case.data, folder, rows))
    size, hinge, distance = len(trial.y), trial.hinge(case.threshold), trial.distance()
    points = {"all rows": trial.all_rows, f"hinge rule, threshold {case.threshold}": hinge(size)}
    for count in case.per_class:
        selector = DistanceSelector(min(count, size // 4))
        points[f"distance programme, {selector.per_class:,} a class"] = trial.score_selector(
            selector
        )
    ends = [
        {"Data": case.title, "Method": name, "Rows": point.rows, "Test accuracy": point.accuracy}
        for name, point in points.items()
    ]
    searches = {
        "hinge rule": (hinge, size),
        "random": (trial.random(100), 200),
        "distance programme": (distance, size),
    }
    needs = [
        {"Data": case.title, "Method": name}
        | {
            f"{level:.0%}: rows": curve.rows_needed(level, usual_budgets(2, most))
            for level in LEVELS
        }
        for name, (curve, most) in searches.items()
    ]
    return ends, needs


class Budgeted(NamedTuple):
    """A workload, or with `small` a set cut to `SMALL_ROWS` and left in its order."""

    data: str
    budget: int
    small: bool = False


LINEAR_COSTS = {"MNIST 1 v 7": 0.1, "Gaussian": 1.0}
BUDGETED = (
    *(Budgeted("mnist", budget) for budget in (3000, 1200)),
    Budgeted("letter", 1500),
    Budgeted("ijcnn1", 500),
    Budgeted("a9a", 330),
    Budgeted("MNIST 1 v 7", 25),
    Budgeted("Gaussian", 20),
    *(
        Budgeted(name, 100, True)
        for name in ("letter", "reuters", "shuttle", "bank", "skin", "elec")
    ),
)


def budgeted(folder: Path, rows: int | None) -> list[str]:
    caption = (
        f"The test accuracy of a fresh `SVC` of the chosen rows alone, as the mean ± deviation of "
        f"{SEEDS} seeds. Whole sets have the settings of the kernel suite, or a linear kernel with "
        f"C=0.1 (1 v 7) or 1, and are streamed in random order. Sets cut to {SMALL_ROWS:,} rows "
        "have default settings, and are streamed in the order of their files."
    )
    lines = side_by_side(_budgeted, BUDGETED, folder, rows)
    if find_spec("vowpalwabbit"):
        trial, random = _trial(Budgeted("MNIST 1 v 7", 0), folder, rows), np.random.default_rng(0)
        runs = [rivals.vowpal_wabbit(trial, random.permutation(len(trial.y))) for _ in range(SEEDS)]
        vectors, accuracy = np.mean(runs, axis=0)
        caption += (
            f" On 1 v 7, Vowpal Wabbit's `--ksvm` has {accuracy:.2%} with {vectors:.0f} vectors."
        )
    return [table("Selection under a budget", caption, lines)]


def _trial(case: Budgeted, folder: Path, rows: int | None, n_jobs: int | None = 1) -> Trial:
    if case.small:
        return Trial(SVC(n_jobs=n_jobs), *load_set(case.data, folder, rows or SMALL_ROWS))
    if case.data in LINEAR_COSTS:
        settings = {"kernel": "linear", "C": LINEAR_COSTS[case.data]}
    else:
        settings = WORKLOADS[case.data].parameters
    return Trial(SVC(**settings, n_jobs=n_jobs), *_load(case.data, folder, rows))


def _budgeted(case: Budgeted, folder: Path, rows: int | None) -> Row:
    trial = _trial(case, folder, rows)
    size, budget = len(trial.y), min(case.budget, len(trial.y) // 2)

    def streamed(trial: Trial, count: int, seed: int) -> np.ndarray:
        order = np.arange(size) if case.small else np.random.default_rng(seed).permutation(size)
        selector = StreamSelector(trial.estimator, count, random_state=seed)
        return order[selector.fit(trial.X[order], trial.y[order]).sample_indices_]

    def compact(trial: Trial, count: int, seed: int) -> np.ndarray:
        selector = CompactSelector(trial.estimator, count, random_state=seed)
        return selector.fit(trial.X, trial.y).sample_indices_

    ways = {"Stratified": rivals.stratified, "Medoids": rivals.medoids}
    ways |= {"Uncertainty": rivals.uncertain, "Stream": streamed, "Compact": compact}
    line = {"Data": case.data, "Kept": f"{budget:,} of {size:,}"}
    line["All rows' accuracy"] = trial.all_rows.accuracy
    for name, way in ways.items():
        scores = [trial.score(way(trial, budget, seed)).accuracy for seed in range(SEEDS)]
        line[name] = f"{np.mean(scores):.2%} ± {100 * np.std(scores):.2f}"
    return line


def speed(folder: Path, rows: int | None) -> list[str]:
    def fit_time(model: Any, X: np.ndarray, y: np.ndarray) -> float:
        model.fit(X[:3000], y[:3000])  # so that compiling is not counted
        return best_time(partial(model.fit, X, y))

    def versus(job: str, ours: float, yardstick: str, theirs: float) -> Row:
        times = {"Time": ours, "Yardstick": yardstick, "Its time": theirs}
        return {"Job": job, **times, "Time ratio": ours / theirs}

    X, y, _, _ = _load("l1-mnist-1v7", folder, rows)
    hinge = fit_time(HingeSelector(L1SVC(0.03), 0.1), X, y)
    solvers = [CONTESTANTS[name]({"alpha": 0.03}) for name in HIGHS]
    highs = min(best_time(partial(solver.fit, solver.convert(X, y))) for solver in solvers)

    lines = [versus("HingeSelector, L1SVC, MNIST 1 v 7", hinge, "HiGHS on the whole dual", highs)]
    for case in BUDGETED[1:5] + BUDGETED[7:11:3]:
        trial = _trial(case, folder, rows, None)
        budget, data = min(case.budget, len(trial.y) // 2), (trial.X, trial.y)
        compact = fit_time(CompactSelector(trial.estimator, budget, random_state=0), *data)
        job = f"CompactSelector, {budget:,} of {len(trial.y):,} rows of {case.data}"
        lines.append(versus(job, compact, "a fit of all rows", fit_time(trial.estimator, *data)))

    X, y = make_classification(rows or 1_000_000, 10, n_informative=5, random_state=0)
    for memory in (0, 2000):
        selector = StreamSelector(SVC(kernel="linear"), 100, memory=memory, random_state=0)
        time = fit_time(selector, X, y)
        job = f"StreamSelector, linear, 100 of {len(y):,} rows of 10 features, memory={memory}"
        lines.append({"Job": job, "Time": time, "Rows a second": f"{len(y) / time:,.0f}"})
    caption = "Warm times. HiGHS has the fastest of its three settings in the L1 suite."
    return [table("Selection: speed", caption, lines)]


PARTS = {
    "selection-published": published,
    "selection-budgeted": budgeted,
    "selection-speed": speed,
}
