"""Scores of predictions, as each task asks for them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from leansvm.files.labels import as_classes
from leansvm.workflows.options.common import Task

_SCORES = {Task.classify: ["accuracy"], Task.regress: ["r2", "rmse"], Task.outliers: ["flagged"]}


class Evaluation(NamedTuple):
    """A model's scores, the kind of rows that they were measured on, and how many."""

    task: Task
    values: tuple[float, ...] = ()
    kind: str | None = None
    n_rows: int = 0
    #: The labels of those rows, and the answers that were scored.
    y: np.ndarray | None = None
    predicted: np.ndarray | None = None

    def scores(self) -> dict[str, Any]:
        """The scores by name, or None for each if nothing was measured."""
        names = _SCORES[self.task]
        return dict(zip(names, self.values or [None] * len(names), strict=True))


def measure(
    task: Task,
    model: BaseEstimator,
    y: np.ndarray | None,
    predicted: np.ndarray,
    kind: str | None = None,
) -> Evaluation:
    """Score predictions as the task asks. R² is NaN for a constant target."""
    values: tuple[float, ...]
    if task == Task.outliers:
        values = (float(np.mean(predicted == -1)),)
    elif y is None:
        return Evaluation(task)
    elif task == Task.classify:
        values = (float(np.mean(as_classes(y, model.classes_) == predicted)),)
    else:
        error, spread = float(np.mean((predicted - y) ** 2)), float(np.var(y, dtype=float))
        values = 1 - error / spread if y.min() < y.max() else np.nan, error**0.5
    return Evaluation(task, values, kind, len(predicted), y, predicted)
