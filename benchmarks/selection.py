"""The selection suite. Each part takes the data folder and a cap on rows, and returns tables."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import make_classification

from benchmarks.contestants import CONTESTANTS
from benchmarks.every_set import SETS, load_set
from benchmarks.runner import best_time
from benchmarks.tables import Row, table
from benchmarks.workloads import HIGHS, WORKLOADS, Data, load
from leansvm import L1SVC, SVC
from leansvm.files import read
from leansvm.selection import CompactSelector, DistanceSelector, HingeSelector, StreamSelector
from leansvm.selection.curves import Point, Trial, usual_budgets

LEVELS = (0.5, 0.65, 0.8, 0.95)
ORDERS = 10
SHARES = (0.005, 0.02, 0.05, 0.2)
MULTIPLIED_SHARE = 0.02
EVERY_SET_ROWS = 5000


def _load(name: str, folder: Path, rows: int | None) -> Data:
    if name == "Gaussian":
        data = read("gaussian")
        return Data(data.X, data.y, data.test.X, data.test.y).head(rows)
    if name == "MNIST 1 v 7":
        raw = _load("l1-mnist-1v7", folder, rows)
        return raw._replace(X=raw.X / 255, X_test=raw.X_test / 255)
    return load("linear-mnist-4v9" if name == "MNIST 4 v 9" else name, folder).head(rows)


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


def _with_spread(point: Point) -> str:
    return f"{point.accuracy:.2%} ± {100 * point.spread:.2f}"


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
    """A data set, and for each selection its budget and its memory, or None if it is offline."""

    data: str
    selections: tuple[tuple[int, int | None], ...]


LINEAR_COSTS = {"MNIST 1 v 7": 0.1, "MNIST 4 v 9": 0.1, "Gaussian": 1.0}
BUDGETED = (
    Budgeted("mnist", ((1200, None), (3000, None))),
    Budgeted("letter", ((1500, None),)),
    Budgeted("ijcnn1", ((500, None),)),
    Budgeted("a9a", ((330, None),)),
    Budgeted("MNIST 1 v 7", ((100, 0), (35, 2000), (10, None))),
    Budgeted("MNIST 4 v 9", ((35, 2000), (20, None))),
    Budgeted("Gaussian", ((100, 0), (20, 2000), (2, None))),
)


def budgeted(folder: Path, rows: int | None) -> list[str]:
    lines = [row for part in side_by_side(_budgeted, BUDGETED, folder, rows) for row in part]
    caption = (
        "The test accuracy of a fresh, unweighted SVC trained on the chosen rows alone. Linear "
        "models have C=0.1 on MNIST and C=1 on the Gaussians; RBF models have the settings of the "
        "kernel suite, with gamma resolved on all rows. Streams are the mean ± deviation of "
        f"{ORDERS} row orders, and random rows of 100 draws for linear models and 5 for RBF."
    )
    lines.sort(key=lambda row: row["Selector"], reverse=True)
    return [table("Selection under a budget", caption, lines)]


def _budgeted(case: Budgeted, folder: Path, rows: int | None) -> list[Row]:
    linear = case.data in LINEAR_COSTS
    settings = (
        {"kernel": "linear", "C": LINEAR_COSTS[case.data]}
        if linear
        else WORKLOADS[case.data].parameters
    )
    trial = Trial(SVC(**settings, n_jobs=1), *_load(case.data, folder, rows))
    return [
        {
            "Selector": "Compact" if memory is None else f"Stream, memory={memory}",
            "Data": f"{case.data}, {'linear' if linear else 'RBF'}",
            "All-rows accuracy": trial.all_rows.accuracy,
            "Budget": f"{budget:,}",
            "Random accuracy": _with_spread(trial.random(100 if linear else 5)(budget)),
            "Accuracy": trial.compact()(budget).accuracy
            if memory is None
            else _with_spread(_over_orders(trial, budget, memory)),
        }
        for budget, memory in case.selections
    ]


def _over_orders(trial: Trial, budget: int, memory: int) -> Point:
    scores = []
    for seed in range(ORDERS):
        order = np.random.default_rng(seed).permutation(len(trial.y))
        selector = StreamSelector(trial.estimator, budget, memory=memory, random_state=seed)
        kept = selector.fit(trial.X[order], trial.y[order]).sample_indices_
        scores.append(trial.score(order[kept]).accuracy)
    return Point(budget, np.mean(scores), np.std(scores))


def every_set(folder: Path, rows: int | None) -> list[str]:
    rows = rows or EVERY_SET_ROWS
    results = side_by_side(_against_random, SETS, folder, rows)
    shares, multiples = (
        [row for part in parts for row in part] for parts in zip(*results, strict=True)
    )
    return [
        table(
            "Selection on every set",
            f"Default settings: automatic scaling and SVC(). At most {rows:,} training rows and as "
            "many test rows, drawn at random and left in their order. A set without test rows "
            "gives up a quarter: its last if it is a stream. Random rows are the mean ± deviation "
            "of 10 draws, and each selector runs once. A result more than two deviations below "
            "random rows is in bold. Budgets below the number of classes are left out.",
            shares,
        ),
        table(
            "Selection against more random rows",
            f"The same runs at a budget of {MULTIPLIED_SHARE:.0%}. StreamSelector stands beside "
            "twice as many random rows, and CompactSelector beside four times as many.",
            multiples,
        ),
    ]


def _against_random(name: str, folder: Path, rows: int) -> tuple[list[Row], list[Row]]:
    trial = Trial(SVC(n_jobs=1), *load_set(name, folder, rows))
    random, stream, compact = trial.random(10), trial.stream(), trial.compact()

    def beside(point: Point, baseline: Point) -> str:
        behind = point.accuracy < baseline.accuracy - 2 * baseline.spread - 1e-12
        return f"**{point.accuracy:.2%}**" if behind else f"{point.accuracy:.2%}"

    shares, multiples = [], []
    for share in SHARES:
        if (budget := int(share * len(trial.y))) < len(trial.classes):
            continue
        start = {
            "Data": name,
            "All-rows accuracy": trial.all_rows.accuracy,
            "Budget": f"{budget:,} ({share:.1%})",
        }
        same = random(budget)
        line = {"Stream": beside(stream(budget), same), "Compact": beside(compact(budget), same)}
        shares.append(start | {"Random": _with_spread(same)} | line)
        if share == MULTIPLIED_SHARE:
            twice, fourfold = random(2 * budget), random(4 * budget)
            line = {
                "Stream": beside(stream(budget), twice),
                "Random, twice": _with_spread(twice),
                "Compact": beside(compact(budget), fourfold),
                "Random, four times": _with_spread(fourfold),
            }
            multiples.append(start | line)
    return shares, multiples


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

    X, y, _, _ = _load("mnist", folder, rows)
    budget = max(len(y) // 50, 10)
    compact = fit_time(CompactSelector(SVC(C=10), budget, random_state=0), X, y)
    full = fit_time(SVC(C=10), X, y)

    X, y = make_classification(rows or 1_000_000, 10, n_informative=5, random_state=0)
    lines = [
        versus("HingeSelector, L1SVC, MNIST 1 v 7", hinge, "HiGHS on the whole dual", highs),
        versus(f"CompactSelector, {budget:,} rows of MNIST", compact, "a fit of all rows", full),
    ]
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
    "selection-every-set": every_set,
    "selection-speed": speed,
}
