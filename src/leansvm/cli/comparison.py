"""What `compare` measures."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.cli import models
from leansvm.cli.methods import Method
from leansvm.cli.options import ModelOptions
from leansvm.cli.output import note
from leansvm.cli.trials import hold_out, make_trial
from leansvm.estimators.l1svc import L1SVC
from leansvm.files import Dataset
from leansvm.selection import HingeSelector, SupportSelector
from leansvm.selection.base import rows_allowed
from leansvm.selection.curves import Curve, Trial, usual_budgets
from leansvm.selection.random import random_rows

LARGEST_BUDGET = 500
# The hinge rule refits for each kept row, so a pass of a sweep stops at this many rows, divided
# by the count of binary problems that a row takes part in.
SWEEP_ROWS = 2500


class Plan(NamedTuple):
    """The parsed options of `compare`."""

    methods: list[Method]
    budgets: list[float] | None
    levels: list[float]
    thresholds: list[float]
    alphas: list[float]
    repeats: int
    max_rows: int
    seed: int


def measure(data: Dataset, plan: Plan, options: ModelOptions) -> dict[str, Any]:
    """Run the comparison, and return the object that ``--json`` prints."""
    trial = _trial(data, plan, options)
    size, classes = len(trial.y), len(trial.classes)
    budgets = usual_budgets(classes, min(max(LARGEST_BUDGET, 5 * classes), size // 2))
    if plan.budgets is not None:
        budgets = sorted({rows_allowed(budget, size, classes) for budget in plan.budgets})
    facts: dict[str, Any] = {
        "n_rows": size,
        "evaluation": "test" if data.test else "held-out",
        "n_evaluated": len(trial.y_test),
        "accuracy_all": trial.all_rows.accuracy,
        "repeats": plan.repeats,
        "budgets": budgets,
        "levels": plan.levels,
        "curves": {},
        "rows_needed": {},
    }
    for method in plan.methods:
        note(f"Measuring {method}.")
        if method == Method.support:
            point = trial.score_selector(SupportSelector(trial.estimator))
            facts["curves"][method] = [point._asdict()]
            continue
        curve = _curve(trial, method, plan, budgets[-1])
        # The distance programme needs many rows, and one more point costs it only a fit.
        searched = {*budgets, *usual_budgets(classes, size)} if method == "distance" else budgets
        facts["curves"][method] = [curve(budget)._asdict() for budget in budgets]
        facts["rows_needed"][method] = [curve.rows_needed(level, searched) for level in plan.levels]
    return facts | _sweeps(trial, plan)


def _trial(data: Dataset, plan: Plan, options: ModelOptions) -> Trial:
    split = data if data.test else hold_out(data)
    if split is None or split.y is None:
        raise ValueError("no row can be held out, since every class has only one; give --test")
    classes, codes = np.unique(split.y, return_inverse=True)
    if plan.max_rows < len(classes):
        raise ValueError(f"--max-rows is below the number of classes, {len(classes):,}")
    if len(codes) > plan.max_rows:
        note(f"Using {plan.max_rows:,} of {len(codes):,} training rows; --max-rows changes that.")
        random = np.random.default_rng(plan.seed)
        split = split.take(np.sort(random_rows(codes, plan.max_rows, random)))
    models.check_pca(options, split.X)
    preparation = Pipeline(models.preparation(options, split.X)).fit(split.X)
    return make_trial(split, preparation, options, plan.seed)


def _threshold(plan: Plan) -> float:
    return plan.thresholds[0] if plan.thresholds else HingeSelector().threshold


def _curve(trial: Trial, method: Method, plan: Plan, largest: int) -> Curve:
    if method == Method.hinge:
        return trial.hinge(_threshold(plan), largest)
    return trial.random(plan.repeats) if method == Method.random else getattr(trial, method)()


def _sweeps(trial: Trial, plan: Plan) -> dict[str, Any]:
    classes = len(trial.classes)
    limit = max(SWEEP_ROWS // (classes - 1), 2 * classes)

    def hinge(threshold: float, estimator: Any = None) -> dict[str, Any]:
        seen, kept = trial.hinge_pass(threshold, limit, estimator)
        point = trial.score(kept, estimator)
        return {
            "threshold": threshold,
            "seen": seen,
            "rows": point.rows,
            "accuracy": point.accuracy,
        }

    thresholds, alphas = [], []
    for threshold in plan.thresholds if Method.hinge in plan.methods else []:
        note(f"Sweeping: threshold {threshold:g}.")
        thresholds.append(hinge(threshold))
    for alpha in plan.alphas:
        note(f"Sweeping: alpha {alpha:g}.")
        model = L1SVC(alpha).fit(trial.X, trial.y)
        features = int(model.coef_.any(axis=0).sum())
        line = {"alpha": alpha, "features": features, "accuracy_all": trial.accuracy(model)}
        alphas.append(
            line | (hinge(_threshold(plan), model) if Method.hinge in plan.methods else {})
        )
    return {"thresholds": thresholds, "alphas": alphas}
