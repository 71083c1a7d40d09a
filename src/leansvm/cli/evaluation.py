"""Measuring accuracy on rows that the model was not trained on."""

from typing import Any, NamedTuple

import numpy as np

from leansvm.cli.labels import accuracy
from leansvm.cli.models import fit_model
from leansvm.cli.options import ModelOptions
from leansvm.cli.output import note
from leansvm.files import Dataset

N_FOLDS = 5
MAX_CROSS_VALIDATED = 5000
MAX_HELD_OUT = 10_000


class Evaluation(NamedTuple):
    """An accuracy, how it was measured, and on how many rows."""

    accuracy: float | None
    evaluation: str | None
    n_evaluated: int

    def __str__(self) -> str:
        if self.accuracy is None:
            return "not measured: every class has only one row"
        return f"{self.accuracy:.2%} on {self.n_evaluated:,} {self.evaluation} rows"


def evaluate(model: Any, data: Dataset, options: ModelOptions) -> Evaluation:
    """Score the model on the test rows or, without any, score models fitted on parts of `data`."""
    assert data.y is not None
    if data.test is not None and data.test.y is not None:
        score = accuracy(data.test.y, model.predict(data.test.X), model.classes_)
        return Evaluation(score, "test", len(data.test.y))

    rows = _rows_by_class(data.y)
    if len(rows) == 0:
        return Evaluation(None, None, 0)
    if len(data.y) <= MAX_CROSS_VALIDATED:
        kind = "cross-validated"
        folds = [rows[start::N_FOLDS] for start in range(min(N_FOLDS, len(rows)))]
    else:
        kind = "held-out"
        folds = [rows[:: max(N_FOLDS, -(-len(rows) // MAX_HELD_OUT))]]
        note(f"No test rows: training once more, with {len(folds[0]):,} rows held out.")
    predicted = []
    for fold in folds:
        rest = np.delete(np.arange(len(data.y)), fold)
        predicted.append(fit_model(options, data.X[rest], data.y[rest]).predict(data.X[fold]))
    labels = data.y[np.concatenate(folds)]
    return Evaluation(
        accuracy(labels, np.concatenate(predicted), model.classes_), kind, len(labels)
    )


def _rows_by_class(y: np.ndarray) -> np.ndarray:
    """Row indices grouped by class and shuffled within it, so that every n-th makes a fair fold.

    The only row of a class is left out: it must stay among the training rows.
    """
    _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts[classes] > 1))
    return rows[np.argsort(classes[rows], kind="stable")]
