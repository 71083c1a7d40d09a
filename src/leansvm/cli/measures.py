"""Scores of predictions, as each task asks for them."""

from typing import Any, NamedTuple

import numpy as np

from leansvm.cli.labels import accuracy
from leansvm.cli.options import Task

_MEASURES = {
    Task.classify: ("Accuracy", ["accuracy"], "{accuracy:.2%}"),
    Task.regress: ("R^2", ["r2", "rmse"], "{r2:.4f} (RMSE {rmse:.6g})"),
    Task.outliers: ("Flagged", ["flagged"], "{flagged:.2%}"),
}


class Evaluation(NamedTuple):
    """A model's scores, the kind of rows that they were measured on, and how many."""

    task: Task
    values: tuple[float, ...] = ()
    kind: str | None = None
    n_rows: int = 0
    #: The labels of those rows, and the answers that were scored.
    y: Any = None
    predicted: Any = None

    def scores(self) -> dict[str, Any]:
        """The scores by name, or None for each if nothing was measured."""
        names = _MEASURES[self.task][1]
        return dict(zip(names, self.values or [None] * len(names), strict=True))

    def line(self) -> tuple[str, str]:
        """A title and a text."""
        title, _, form = _MEASURES[self.task]
        if not self.values:
            return title, "not measured: no rows could be held out"
        rows = f"{self.kind} rows" if self.kind else "rows"
        link = "of" if self.task == Task.outliers else "on"
        return title, f"{form.format(**self.scores())} {link} {self.n_rows:,} {rows}"


def measure(
    task: Task, model: Any, y: np.ndarray | None, predicted: np.ndarray, kind: str | None = None
) -> Evaluation:
    """Score predictions as the task asks. R² is NaN for a constant target."""
    values: tuple[float, ...]
    if task == Task.outliers:
        values = (float(np.mean(predicted == -1)),)
    elif y is None:
        return Evaluation(task)
    elif task == Task.classify:
        values = (accuracy(y, predicted, model.classes_),)
    else:
        error, spread = float(np.mean((predicted - y) ** 2)), float(np.var(y, dtype=float))
        values = 1 - error / spread if y.min() < y.max() else np.nan, error**0.5
    return Evaluation(task, values, kind, len(predicted), y, predicted)
