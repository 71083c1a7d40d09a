"""Choosing the rows that `select` writes, and scoring the choice on rows that it has not seen."""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.cli import models
from leansvm.cli.methods import MethodOptions
from leansvm.cli.options import ModelOptions
from leansvm.cli.output import note
from leansvm.cli.trials import hold_out, make_trial
from leansvm.files import Dataset
from leansvm.selection.base import rows_allowed
from leansvm.selection.curves import Curve, Trial
from leansvm.selection.models import resolved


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


class Scoring(NamedTuple):
    """The scores with their trial, the answers for its test rows, and its random rows' curve."""

    scores: Scores
    trial: Trial
    predicted: np.ndarray
    random: Curve


class Chooser:
    """Chooses rows of `data` as the options ask."""

    def __init__(
        self, data: Dataset, method: MethodOptions, options: ModelOptions, seed: int
    ) -> None:
        assert data.y is not None
        self._data, self._method, self._options, self._seed = data, method, options, seed
        self._classes, budget = len(np.unique(data.y)), method.parsed_budget()
        self._count = None if budget is None else rows_allowed(budget, len(data.y), self._classes)

    def choose(self) -> Choice:
        """Choose from all training rows."""
        note(f"Choosing from {self._data.X.shape[0]:,} rows.")
        return self._choose(self._data)

    def score(self, choice: Choice, repeats: int) -> Scoring | None:
        """Score the choice on the test rows or, without any, score a choice from fewer rows."""
        data = self._data if self._data.test else hold_out(self._data)
        if data is None or data.test is None:
            return None
        kind, size = "test" if data is self._data else "held-out", data.test.X.shape[0]
        if data is not self._data:
            note(f"No test rows: choosing once more, with {size:,} rows held out.")
            choice = self._choose(data)
        note("Training on all rows, and on random rows.")
        trial = make_trial(data, choice.model[:-1], self._options, self._seed)
        predicted, curve = choice.model[-1].predict(trial.X_test), trial.random(repeats)
        accuracy, random = float(np.mean(predicted == trial.y_test)), curve(len(choice.rows))
        accuracies = accuracy, trial.all_rows.accuracy, random.accuracy
        scores = Scores(*accuracies, random.spread, random.rows, kind, size)
        return Scoring(scores, trial, predicted, curve)

    def _choose(self, data: Dataset) -> Choice:
        assert data.y is not None
        preparation = Pipeline(models.preparation(self._options, data.X))
        X = preparation.fit_transform(data.X).astype(np.float64, copy=False)
        codes = np.unique(data.y, return_inverse=True)[1]
        estimator = resolved(models.estimator(self._options), X, codes)
        start = time.perf_counter()
        selector = self._method.selector(estimator, self._count, self._classes, self._seed)
        rows = selector.fit(X, data.y).sample_indices_
        seconds = time.perf_counter() - start
        model: Any = getattr(selector, "estimator_", None) or estimator.fit(X[rows], data.y[rows])
        return Choice(rows, Pipeline([*preparation.steps, ("svc", model)]), seconds)
