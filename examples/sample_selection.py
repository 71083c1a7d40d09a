"""Sample selection: how few rows train a good linear model, on Gaussians and on digits 1 v 7."""

from typing import Any, NamedTuple

import numpy as np
from study import Study

from leansvm import L1SVC
from leansvm.files import gaussian
from leansvm.report import plot_boundary, plot_images, plot_rows_kept, plot_sweep
from leansvm.selection import CompactSelector, DistanceSelector, SupportSelector
from leansvm.selection.curves import Curve, Point, Trial, usual_budgets

LEVELS = 0.5, 0.65, 0.8, 0.95


class Case(NamedTuple):
    """A trial, with the published threshold and rows a class."""

    trial: Trial
    threshold: float
    per_class: int


def main(arguments: list[str] | None = None) -> None:
    study = Study("sample-selection", __doc__, arguments)
    rows, test_rows = (300, 1000) if study.quick else (12_000, 100_000)
    bells = Trial(L1SVC(0.001), *gaussian(rows), *gaussian(test_rows, seed=1))
    digits = Trial(L1SVC(0.03), *study.digits([1, 7]))
    cases = {
        "Gaussians": Case(bells, 0.3, 27 if study.quick else 1080),
        "Digits 1 v 7": Case(digits, 0.1, 10 if study.quick else 2000),
    }
    curves = compare(study, cases)
    sweep(study, cases)
    jump(study, bells, curves["Gaussians"]["distance"])

    kept = CompactSelector(digits.estimator, 20, random_state=0).fit_resample(digits.X, digits.y)
    nearest = DistanceSelector(10).fit_resample(digits.X, digits.y)
    with study.figure("images", "Twenty digits chosen by two methods", (10, 1.4)) as figure:
        choices = {"CompactSelector": kept, "The distance programme": nearest}
        for ax, (name, choice) in zip(figure.subplots(1, 2), choices.items(), strict=True):
            plot_images(*choice, study.shape, ax=ax).set_title(name)


def compare(study: Study, cases: dict[str, Case]) -> dict[str, dict[str, Curve]]:
    """Accuracy against rows kept, and the rows needed for each level."""
    draws, budgets = (3, [2, 5, 10]) if study.quick else (1000, [2, 5, 10, 20, 50])
    curves, points, results, needed = {}, {}, [], []
    for name, (trial, threshold, per_class) in cases.items():
        curves[name] = methods = {
            "compact": trial.compact(),
            "stream": trial.stream(),
            "hinge": trial.hinge(threshold),
            "distance": trial.distance(),
            "random": trial.random(draws),
        }
        size, budget = len(trial.y), budgets[-2]
        chosen = {
            "all rows": trial.all_rows,
            f"hinge rule, threshold {threshold}": methods["hinge"](size),
            "distance programme": methods["distance"](2 * per_class),
            f"random, {draws:,} draws": methods["random"](budget),
            "SupportSelector": trial.score_selector(SupportSelector(trial.estimator)),
            "StreamSelector": methods["stream"](budget),
            "CompactSelector": methods["compact"](budget),
        }
        results += [{"Data": name, "Method": key, **cells(point)} for key, point in chosen.items()]

        # The published methods need, or keep, many rows; another point costs them only a fit.
        every = [*usual_budgets(2, size), 2 * per_class]
        tried = dict.fromkeys(methods, budgets) | {"hinge": every, "distance": every}
        points[name] = {key: list(map(methods[key], tried[key])) for key in methods}
        for key, curve in methods.items():
            counts = {f"{level:.0%}": curve.rows_needed(level, tried[key]) for level in LEVELS}
            texts = {level: f"{count:,}" if count else "-" for level, count in counts.items()}
            needed.append({"Data": name, "Method": key, **texts})

    study.table("methods", results)
    study.table("rows needed", needed)
    with study.figure("curves", "Accuracy against rows kept", (11, 8)) as figure:
        for (top, bottom), (name, case) in zip(figure.subplots(2, 2).T, cases.items(), strict=True):
            all_rows = case.trial.all_rows.accuracy
            plot_rows_kept(points[name], all_rows, ax=top).set_title(name)
            few = {
                key: map(curve, budgets) for key, curve in curves[name].items() if key != "distance"
            }
            plot_rows_kept(few, all_rows, ax=bottom).set_title(f"{name}, up to {budgets[-1]} rows")
    return curves


def sweep(study: Study, cases: dict[str, Case]) -> None:
    """The hinge rule at other thresholds, and at other penalties."""
    thresholds = [0.1, 1] if study.quick else [0, 0.1, 0.3, 0.5, 0.7, 1]
    factors = [1, 10] if study.quick else [0.1, 1, 10, 100]
    lines: dict[str, list[dict[str, Any]]] = {"Threshold": [], "Alpha": []}
    with study.figure("sweeps", "The hinge rule by threshold and by alpha", (11, 7)) as figure:
        for column, (name, case) in zip(figure.subplots(2, 2).T, cases.items(), strict=True):
            trial, alpha = case.trial, case.trial.estimator.alpha
            sweeps = {
                "Threshold": {value: (value, trial.estimator) for value in thresholds},
                "Alpha": {f * alpha: (case.threshold, L1SVC(f * alpha)) for f in factors},
            }
            for ax, (setting, runs) in zip(column, sweeps.items(), strict=True):
                points = []
                for value, (threshold, model) in runs.items():
                    points.append(trial.score(trial.hinge_pass(threshold, None, model).kept, model))
                    line = {"Data": name, setting: f"{value:g}", **cells(points[-1])}
                    if setting == "Alpha":
                        model.fit(trial.X, trial.y)
                        line["With all rows"] = f"{trial.accuracy(model):.2%}"
                        line["Features of that model"] = str(np.count_nonzero(model.coef_))
                    lines[setting].append(line)
                rows, accuracies, _ = zip(*points, strict=True)
                plot_sweep(list(runs), accuracies, rows, name=setting, ax=ax).set_title(name)
    study.table("thresholds", lines["Threshold"])
    study.table("alphas", lines["Alpha"])


def jump(study: Study, trial: Trial, curve: Curve) -> None:
    """Where the distance programme's model turns round."""
    turn = (curve.rows_needed(0.5, usual_budgets(2, len(trial.y))) or len(trial.y)) // 2
    near = np.unique(np.round(turn * np.linspace(0.94, 1.06, 5 if study.quick else 61)).astype(int))
    points = [curve(2 * count) for count in near.tolist()]
    shown = points[:: max(1, len(points) // 6)]
    study.table("jump", [{"A class": f"{point.rows // 2:,}", **cells(point)} for point in shown])
    with study.figure("jump", "The distance programme around its jump", (12, 4.3)) as figure:
        before, middle, after = figure.subplots(1, 3)
        plot_rows_kept({"distance": points}, trial.all_rows.accuracy, ax=middle)
        for ax, count in (before, turn // 2), (after, 2 * turn):
            X, y = DistanceSelector(count).fit_resample(trial.X, trial.y)
            model = L1SVC(trial.estimator.alpha).fit(X, y)
            plot_boundary(model, X, y, support=False, ax=ax)
            ax.set_title(f"{len(y):,} kept rows: {trial.accuracy(model):.1%}")


def cells(point: Point) -> dict[str, str]:
    spread = f" ± {100 * point.spread:.2f}" if point.spread else ""
    return {"Rows kept": f"{point.rows:,}", "Test accuracy": f"{point.accuracy:.2%}{spread}"}


if __name__ == "__main__":
    main()
