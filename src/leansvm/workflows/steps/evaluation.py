"""Scoring a model, on rows that it was neither trained nor tuned on."""

import sys
import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from leansvm.estimators.fitting import folds
from leansvm.estimators.fitting.progress import steps_bar
from leansvm.files import Dataset
from leansvm.words import note
from leansvm.workflows.options.common import Task
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.measures import Evaluation, measure

MAX_CROSS_VALIDATED = 5000
# Each fold repeats the whole search.
MAX_NESTED = 1000


def score(
    model: BaseEstimator, data: Dataset, options: TrainOptions, fit: models.Fitter
) -> Evaluation:
    """Score the model on the test rows or, without any, score models made from parts of `data`."""
    task = options.task
    if data.test is not None:
        return measure(task, model, data.test.y, model.predict(data.test.X), "test")
    if task == Task.outliers:
        return measure(task, model, None, model.predict(data.X), "training")

    X, y = data.X, data.y
    assert y is not None
    strata = y if task == Task.classify else np.zeros(len(y))
    # Calibration and tuning hold rows out in their turn.
    least = 2 if options.probability or options.searches else 1
    if len(y) <= (MAX_NESTED if options.searches else MAX_CROSS_VALIDATED):
        kind, parts = "cross-validated", folds.folds(strata, least)
    else:
        kind, parts = "held-out", [folds.held_out(strata, least)]
    if not sum(map(len, parts)):
        return Evaluation(task)
    if kind == "held-out":
        work = "tuning and training" if options.searches else "training"
        note(f"No test rows: {work} once more, with {len(parts[0]):,} rows held out.")

    predicted, several = [], len(parts) > 1
    with steps_bar("Cross-validating", len(parts), several and sys.stderr.isatty()) as advance:
        for part in parts:
            rest, asked = data.take(others := folds.others(part, len(y))), X[part]
            if options.kernel == "precomputed":
                rest, asked = replace(rest, X=rest.X[:, others]), asked[:, others]
            try:
                fitted, _ = models.fit_model(options, rest, fit, quiet=several)
            except ValueError as error:  # The model of all rows is still worth saving.
                warnings.warn(f"A part of the rows could not be fitted. {error}", stacklevel=2)
                return Evaluation(task)
            predicted.append(fitted.predict(asked))
            advance()
    return measure(task, model, y[np.concatenate(parts)], np.concatenate(predicted), kind)
