"""Choosing the rows that `select` writes, and scoring the choice on rows that it has not seen."""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.model.matrices import Matrix
from leansvm.selection.base import rows_allowed, selector_named
from leansvm.selection.curves import Point, Scoring
from leansvm.selection.models import resolved
from leansvm.words import Facts, note
from leansvm.workflows.options.select import CHEAP_ROWS, SelectOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.trials import estimator_for, hold_out, make_trial


class Choice(NamedTuple):
    """The chosen rows, the pipeline that ends in their model, and the time that choosing took."""

    rows: np.ndarray
    model: Pipeline
    seconds: float


def choose(data: Dataset, plan: models.Plan, options: SelectOptions) -> Choice:
    """Choose from all rows."""
    prepared = selector_for(data, data.X.shape[0], plan, options)
    note(f"Choosing from {data.X.shape[0]:,} rows.")
    return _choose(data, plan, *prepared)


def score(
    choice: Choice, data: Dataset, plan: models.Plan, options: SelectOptions
) -> tuple[Facts, Scoring | None]:
    """Score a choice on the test rows or, without any, a second choice from fewer rows."""
    split, metric = data if data.test else hold_out(data), str(plan.aim.judge.metric)
    if split is None or split.test is None:
        return _facts(metric, None, None, None) | {"evaluation": None, "n_evaluated": 0}, None
    kind, size = "test" if data.test else "held-out", split.test.X.shape[0]
    if not data.test:
        note(f"No test rows: choosing once more, with {size:,} rows held out.")
        choice = _choose(split, plan, *selector_for(split, data.X.shape[0], plan, options))
    with_all = data.X.shape[0] <= CHEAP_ROWS if options.with_all is None else options.with_all
    note(f"Training {'on all rows, and ' * with_all}on random rows.")
    trial, model = make_trial(split, choice.model[:-1], plan, options.seed), choice.model[-1]
    curve, count = trial.random(options.repeats), len(choice.rows)
    every = trial.all_rows if with_all else None
    facts = _facts(metric, trial.point(model, count), every, curve(count))
    return facts | {"evaluation": kind, "n_evaluated": size}, Scoring(trial, model, curve)


def _facts(metric: str, chosen: Point | None, every: Point | None, random: Point | None) -> Facts:
    facts: Facts = {"metric": metric, "spread_random": random and random.spread}
    facts |= {"n_random": random.rows if random else 0}
    for end, point in ("", chosen), ("_all", every), ("_random", random):
        facts[f"accuracy{end}"] = point and point.accuracy
        facts[f"{metric}{end}"] = point and point.score
    return facts


def selector_for(
    data: Dataset, size: int, plan: models.Plan, options: SelectOptions
) -> tuple[Pipeline, Matrix, Any]:
    """The fitted preparation, the rows after it, and a selector with the budget of `size` rows."""
    assert data.y is not None
    preparation = Pipeline(models.preparation(options, data.X))
    X = preparation.fit_transform(data.X).astype(np.float64, copy=False)
    classes, codes = np.unique(data.y, return_inverse=True)
    estimator, budget = resolved(estimator_for(plan, data), X, codes), options.parsed_budget()
    count = None if budget is None else rows_allowed(budget, size, len(classes))
    selector = selector_named(options.method, estimator, count, len(classes), options.seed)
    return preparation, X, selector.set_params(**options.method_settings())


def _choose(
    data: Dataset, plan: models.Plan, preparation: Pipeline, X: Matrix, selector: Any
) -> Choice:
    assert data.y is not None
    start = time.perf_counter()
    rows = selector.fit(X, data.y).sample_indices_
    seconds = time.perf_counter() - start
    if (model := getattr(selector, "estimator_", None)) is None:
        codes = np.unique(data.y, return_inverse=True)[1]
        model = resolved(estimator_for(plan, data), X, codes).fit(X[rows], data.y[rows])
    return Choice(rows, Pipeline([*preparation.steps, ("svc", model)]), seconds)
