"""Deciding which columns of a table are learnt from as free text."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.estimators.fitting import folds
from leansvm.files import Dataset, Table
from leansvm.files.tables.prose import candidates
from leansvm.words import note, quoted
from leansvm.workflows.options.common import ModelOptions, Task
from leansvm.workflows.steps import models

# The rows on which a model with the text is compared with one without.
_SAMPLE = 6000
# In standard errors of their difference: how clearly the text has to win.
_CLEARLY = 1.0


def with_free_text(data: Dataset, options: ModelOptions, task: Task) -> Dataset:
    """Mark the columns that look like free text, if there is nothing else or if they help."""
    table = data.X
    if not isinstance(table, Table) or table.prose or not (names := candidates(table)):
        return data
    marked = replace(data, X=table.with_prose(names))
    if table.columns.keys() <= table.identifiers:
        return marked
    if task == Task.outliers or getattr(options, "format", None) == "libsvm":
        return data
    assert data.y is not None
    strata = data.y if task == Task.classify else np.zeros(len(data.y))
    rows = folds.sample(strata, _SAMPLE) if len(strata) > _SAMPLE else np.arange(len(strata))
    parts = folds.folds(strata[rows])
    without, ours = (_losses(each.take(rows), parts, options, task) for each in (data, marked))
    if without is None:
        return marked
    gains = np.zeros(0) if ours is None else without - ours
    if gains.sum() > _CLEARLY * np.linalg.norm(gains):
        return marked
    note(f"The words in {quoted(names)} did not help on held-out rows; --text uses them anyway.")
    return data


def _losses(
    data: Dataset, parts: list[np.ndarray], options: ModelOptions, task: Task
) -> np.ndarray | None:
    """For each held-out row, whether it is wrong or by how much. None if a fit fails."""
    assert data.y is not None
    found = [np.zeros(0)]
    for part in parts:
        rest = data.take(folds.others(part, len(data.y)))
        try:
            with warnings.catch_warnings(action="ignore"):  # The real fit will say what matters.
                steps = [
                    *models.preparation(options, rest.X),
                    ("svc", models.estimator(options, rest.X)),
                ]
                predicted = Pipeline(steps).fit(rest.X, rest.y).predict(data.X[part])
        except ValueError:
            return None
        truth = data.y[part]
        found.append(predicted != truth if task == Task.classify else (predicted - truth) ** 2)
    return np.concatenate(found)
