"""What `compare` measures."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from leansvm.estimators.l1svc import L1SVC
from leansvm.files import Dataset
from leansvm.selection import METHODS, HingeSelector
from leansvm.selection.base import rows_allowed, selector_named
from leansvm.selection.curves import Curve, Trial, usual_budgets
from leansvm.selection.random import random_rows
from leansvm.words import Facts, note
from leansvm.workflows.options.compare import CompareOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.trials import make_trial, plan_for, with_test_rows

LARGEST_BUDGET = 500
# The hinge rule refits for each kept row, so a pass of a sweep stops at this many rows, divided
# by the count of binary problems that a row takes part in. A sweep that was not asked for
# stops sooner.
SWEEP_ROWS, _UNASKED_ROWS = 2500, 200
# A curve takes a dozen searches, so beyond this many rows each one gets less than the usual effort.
_THOROUGH_ROWS, _LEAST_EFFORT = 1000, 0.25


def measure(data: Dataset, options: CompareOptions) -> dict[str, Any]:
    """Run the comparison, and return the object that ``--json`` prints."""
    trial, metric = _trial(data, options)
    size, classes = len(trial.y), len(trial.classes)
    budgets = usual_budgets(classes, min(max(LARGEST_BUDGET, 5 * classes), size // 2))
    if options.budgets is not None:
        budgets = sorted({rows_allowed(budget, size, classes) for budget in options.budget_list()})
    facts: Facts = {
        "n_rows": size,
        "evaluation": "test" if data.test else "held-out",
        "n_evaluated": len(trial.y_test),
        "accuracy_all": trial.all_rows.accuracy,
        "metric": metric,
        "score_all": trial.all_rows.score,
        "repeats": options.repeats,
        "budgets": budgets,
        "levels": options.level_list(),
        "curves": {},
        "rows_needed": {},
    }
    for method in options.method_list():
        note(f"Measuring {method}.")
        if METHODS[method].unbudgeted and method != "hinge":
            point = trial.score_selector(
                selector_named(method, trial.estimator, None, classes, options.seed)
            )
            facts["curves"][method] = [point._asdict()]
            continue
        curve = _curve(trial, method, options, budgets[-1])
        # The distance programme needs many rows, and one more point costs it only a fit.
        searched = {*budgets, *usual_budgets(classes, size)} if method == "distance" else budgets
        facts["curves"][method] = [curve(budget)._asdict() for budget in budgets]
        facts["rows_needed"][method] = [
            curve.rows_needed(level, searched) for level in options.level_list()
        ]
    return facts | _sweeps(trial, options)


def _trial(data: Dataset, options: CompareOptions) -> tuple[Trial, str]:
    split = with_test_rows(data)
    assert split.y is not None
    classes, codes = np.unique(split.y, return_inverse=True)
    if options.max_rows < len(classes):
        raise ValueError(f"--max-rows is below the number of classes, {len(classes):,}")
    if len(codes) > options.max_rows:
        note(
            f"Using {options.max_rows:,} of {len(codes):,} training rows; --max-rows changes that."
        )
        random = np.random.default_rng(options.seed)
        split = split.take(np.sort(random_rows(codes, options.max_rows, random)))
    models.check_pca(options, split.X)
    preparation = Pipeline(models.preparation(options, split.X)).fit(split.X)
    plan = plan_for(options, split)
    return make_trial(split, preparation, plan, options.seed), str(plan.aim.judge.metric)


def _threshold(options: CompareOptions) -> float:
    return options.threshold_list()[0] if options.threshold_list() else HingeSelector().threshold


def _curve(trial: Trial, method: str, options: CompareOptions, largest: int) -> Curve:
    if method == "hinge":
        return trial.hinge(_threshold(options), largest)
    if method == "random":
        return trial.random(options.repeats)
    if method == "compact":
        return trial.compact(np.clip(_THOROUGH_ROWS / len(trial.y), _LEAST_EFFORT, 1))
    return trial.distance() if method == "distance" else trial.budgeted(method)


def _sweeps(trial: Trial, options: CompareOptions) -> dict[str, Any]:
    classes = len(trial.classes)
    rows = SWEEP_ROWS if options.thresholds or options.alphas else _UNASKED_ROWS
    limit = max(rows // (classes - 1), 2 * classes)

    def hinge(threshold: float, estimator: BaseEstimator = None) -> dict[str, Any]:
        seen, kept = trial.hinge_pass(threshold, limit, estimator)
        point = trial.score(kept, estimator)
        return {
            "threshold": threshold,
            "seen": seen,
            "rows": point.rows,
            "accuracy": point.accuracy,
        }

    thresholds, alphas = [], []
    for threshold in options.threshold_list() if "hinge" in options.method_list() else []:
        note(f"Sweeping: threshold {threshold:g}.")
        thresholds.append(hinge(threshold))
    for alpha in options.alpha_list():
        note(f"Sweeping: alpha {alpha:g}.")
        model = L1SVC(alpha, class_weight=trial.estimator.class_weight).fit(trial.X, trial.y)
        features = int(model.coef_.any(axis=0).sum())
        line = {"alpha": alpha, "features": features, "accuracy_all": trial.accuracy(model)}
        alphas.append(
            line | (hinge(_threshold(options), model) if "hinge" in options.method_list() else {})
        )
    return {"thresholds": thresholds, "alphas": alphas}
