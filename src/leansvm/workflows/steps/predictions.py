"""A model's answers for some rows, in the forms that `predict` gives."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from leansvm.estimators.metrics import Answers, class_scores, classes_by, places_of
from leansvm.estimators.steps import steps_of
from leansvm.files import Dataset
from leansvm.files.labels import label_texts, plain_labels, spelt
from leansvm.files.storage import write_packed
from leansvm.files.tables.column_names import distinct
from leansvm.files.tables.parquet import parquet_bytes
from leansvm.files.tables.table import Text
from leansvm.report.text.predictions import csv_lines, label_lines
from leansvm.workflows.options.common import MetricOptions, Task
from leansvm.workflows.steps.data import labelled_rows
from leansvm.workflows.steps.description import weights_of
from leansvm.workflows.steps.measures import Aim, Evaluation, flagged, truth_of


class Predictions:
    """`spellings` say how the training file wrote its labels."""

    def __init__(self, model: Any, task: Task, data: Dataset, spellings: dict[Any, str]) -> None:
        self._model, self._task, self._data, self._spellings = model, task, data, spellings
        self._calibrated = hasattr(model, "predict_proba")
        scored = task == Task.classify and data.y is not None and len(model.classes_) == 2
        self._predicted = (
            classes_by(self._scores, model, data.X) if scored else model.predict(data.X)
        )

    @cached_property
    def _scores(self) -> np.ndarray:
        return class_scores(self._model, self._data.X)

    def evaluation(self, options: MetricOptions, name: str) -> Evaluation:
        """Of the rows that have labels."""
        task, y = self._task, self._data.y
        if task == Task.outliers:
            return flagged(self._predicted, None)
        if y is None or not len(y := y[(rows := _or_all(labelled_rows(self._data, name)))]):
            return Evaluation(task)
        if task == Task.regress:
            aim = Aim.of(options, None, np.empty(0), False)
            return Evaluation(task, aim, Answers(y, self._predicted[rows]))
        classes, svm = self._model.classes_, steps_of(self._model)[-1]
        truth = truth_of(y, classes)
        sizes = np.bincount(truth[truth >= 0], minlength=len(classes))
        aim = Aim.of(options, classes, sizes, weights_of(svm) is not None)
        scores = self._scores[rows] if len(classes) == 2 or aim.judge.metric.ranks else None
        return Evaluation(
            task, aim, Answers(truth, places_of(self._predicted[rows], classes), scores)
        )

    def facts(self, proba: bool, scores: bool) -> dict[str, Any]:
        facts: dict[str, Any] = {"labels": plain_labels(self._predicted)}
        if self._task == Task.classify and (proba or scores):
            facts["classes"] = plain_labels(self._model.classes_)
            facts["probabilities" if self._calibrated else "scores"] = self._scores
        elif self._task == Task.outliers and scores:
            facts["scores"] = self._model.decision_function(self._data.X)
        kept = {name: _cells(column) for name, column in self._data.kept.items()}
        return facts | ({"kept": kept} if kept else {})

    def text(self, proba: bool, scores: bool, as_csv: bool = False) -> str:
        if scores or self._data.kept:
            return "\n".join(csv_lines(self._columns(proba or scores, self._spelt())))
        if proba:
            return "\n".join(csv_lines(dict(zip(self._names(), self._scores.T, strict=True))))
        return "\n".join(label_lines(self._spelt(), as_csv))

    def write(self, path: Path, proba: bool, scores: bool) -> None:
        """As Parquet, if the name says so."""
        endings = [each.lower() for each in path.suffixes[-2:]]
        if {".parquet", ".pq"} & {*endings}:
            write_packed(path, parquet_bytes(self._columns(proba or scores, self._predicted)))
        else:
            write_packed(path, f"{self.text(proba, scores, '.csv' in endings)}\n".encode())

    def _spelt(self) -> np.ndarray:
        return spelt(self._predicted, self._spellings)

    def _names(self) -> list[str]:
        return label_texts(spelt(self._model.classes_, self._spellings)).tolist()

    def _columns(self, scored: bool, predicted: np.ndarray) -> dict[str, np.ndarray]:
        own = {"prediction": predicted}
        if scored and self._task == Task.classify:
            kind, table = "probability" if self._calibrated else "score", self._scores
            own |= {
                f"{kind}_{name}": each for name, each in zip(self._names(), table.T, strict=True)
            }
        elif scored and self._task == Task.outliers:
            own["score"] = self._model.decision_function(self._data.X)
        kept = self._data.kept
        values = [*map(_cells, kept.values()), *own.values()]
        return dict(zip(distinct([*kept, *own]), values, strict=True))


def _or_all(rows: np.ndarray | None) -> np.ndarray | slice:
    return slice(None) if rows is None else rows


def _cells(column: Text | np.ndarray) -> np.ndarray:
    if isinstance(column, Text):
        return column.values[column.codes]
    return column.astype(np.int64) if not (column % 1 != 0).any() else column
