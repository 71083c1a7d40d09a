"""Choosing the rows that `select` writes, and scoring the choice on rows that it has not seen."""

import time
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.selection.base import rows_allowed, selector_named
from leansvm.selection.curves import Scoring
from leansvm.selection.models import resolved
from leansvm.words import note
from leansvm.workflows.options.select import SelectOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.trials import hold_out, make_trial


class Choice(NamedTuple):
    """The chosen rows, the pipeline that ends in their model, and the time that choosing took."""

    rows: np.ndarray
    model: Pipeline
    seconds: float


class Scores(NamedTuple):
    """The accuracy of chosen rows, of all rows, and of as many random rows."""

    accuracy: float | None = None
    accuracy_all: float | None = None
    accuracy_random: float | None = None
    spread_random: float | None = None
    n_random: int = 0
    evaluation: str | None = None
    n_evaluated: int = 0


def choose_and_score(
    data: Dataset, options: SelectOptions
) -> tuple[Choice, Scores, Scoring | None]:
    """Choose from all rows. Score that on the test rows or, without any, a choice from fewer."""
    assert data.y is not None
    budget, classes = options.parsed_budget(), len(np.unique(data.y))
    count = None if budget is None else rows_allowed(budget, len(data.y), classes)
    note(f"Choosing from {len(data.y):,} rows.")
    choice = scored = _choose(data, count, options)
    split = data if data.test else hold_out(data)
    if split is None or split.test is None:
        return choice, Scores(), None
    kind, size = "test" if data.test else "held-out", split.test.X.shape[0]
    if not data.test:
        note(f"No test rows: choosing once more, with {size:,} rows held out.")
        scored = _choose(split, count, options)
    note("Training on all rows, and on random rows.")
    trial = make_trial(split, scored.model[:-1], options, options.seed)
    predicted, curve = scored.model[-1].predict(trial.X_test), trial.random(options.repeats)
    accuracy, random = float(np.mean(predicted == trial.y_test)), curve(len(scored.rows))
    scores = Scores(
        accuracy, trial.all_rows.accuracy, random.accuracy, random.spread, random.rows, kind, size
    )
    return choice, scores, Scoring(trial, predicted, curve)


def _choose(data: Dataset, count: int | None, options: SelectOptions) -> Choice:
    assert data.y is not None
    preparation = Pipeline(models.preparation(options, data.X))
    X = preparation.fit_transform(data.X).astype(np.float64, copy=False)
    classes, codes = np.unique(data.y, return_inverse=True)
    estimator, start = resolved(models.estimator(options, data.X), X, codes), time.perf_counter()
    selector = selector_named(options.method, estimator, count, len(classes), options.seed)
    rows = selector.set_params(**options.method_settings()).fit(X, data.y).sample_indices_
    seconds = time.perf_counter() - start
    model = getattr(selector, "estimator_", None) or estimator.fit(X[rows], data.y[rows])
    return Choice(rows, Pipeline([*preparation.steps, ("svc", model)]), seconds)
