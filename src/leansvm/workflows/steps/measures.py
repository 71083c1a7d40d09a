"""Scores of predictions, as each task asks for them, with what is needed to judge them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leansvm.estimators.metrics import Answers, Judge, places_of
from leansvm.files import Dataset
from leansvm.files.labels import as_classes, label_texts, place_of_label, plain_labels
from leansvm.model.metric import Metric
from leansvm.workflows.options.common import MetricOptions, Task

_OF_CLASSES = Metric.accuracy, Metric.balanced_accuracy
_OF_ONE_CLASS = Metric.f1, Metric.auc, Metric.average_precision
_OF_TARGETS = Metric.r2, Metric.rmse, Metric.mae


class Aim(NamedTuple):
    """The main score, and the classes that its places refer to."""

    judge: Judge
    classes: np.ndarray | None = None

    @classmethod
    def of(
        cls, options: MetricOptions, classes: np.ndarray | None, sizes: np.ndarray, weighted: bool
    ) -> Aim:
        """A model with class weights is not meant for plain accuracy."""
        if classes is None:
            return cls(Judge(options.metric or Metric.r2))
        positive = int(sizes[1] <= sizes[0]) if len(classes) == 2 else None
        if options.positive is not None:
            positive = place_of_label(options.positive, classes, "--positive")
        return cls(Judge(options.metric or _OF_CLASSES[weighted], positive), classes)

    def answers(self, model: Any, data: Dataset, scored: bool = False) -> Answers:
        """The model's, for labelled rows. They have scores if those are needed or asked for."""
        assert data.y is not None
        scored |= self.judge.metric.ranks or (self.classes is not None and len(self.classes) == 2)
        return Answers.of(model, data.X, truth_of(data.y, self.classes), self.classes, scored)


@dataclass(frozen=True)
class Evaluation:
    """A model's answers, and the kind of rows that they were given for."""

    task: Task
    aim: Aim | None = None
    answers: Answers | None = None
    kind: str | None = None
    #: Rows with the same number are not independent.
    blocks: np.ndarray | None = None
    #: Each model that gave some of the answers, with its rows.
    trials: list[tuple[Any, Dataset]] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return 0 if self.answers is None else len(self.answers.predicted)

    def scores(self) -> dict[str, Any]:
        """The facts. Without answers, the task's own scores are None."""
        if self.task == Task.outliers:
            return {"flagged": self.answers and float(np.mean(self.answers.predicted == -1))}
        metrics = [*(_OF_TARGETS if self.task == Task.regress else _OF_CLASSES)]
        if self.answers is None or self.aim is None:
            return dict.fromkeys([*map(str, metrics), "baseline"])
        (judge, classes), answers = self.aim, self.answers
        if classes is not None and len(classes) == 2:
            metrics += _OF_ONE_CLASS
        judges = {str(each): judge._replace(metric=each) for each in [*metrics, judge.metric]}
        baselines = {name: each.baseline(answers.truth) for name, each in judges.items()}
        low, high = judge.interval(answers, self.blocks)
        bar = baselines[judge.metric]
        facts: dict[str, Any] = {name: each(answers) for name, each in judges.items()}
        facts |= {
            "metric": str(judge.metric),
            "interval": [low, high],
            "baseline": baselines[metrics[0]],
        }
        # Rows that are all alike cannot tell a model from a guess.
        telling = answers.truth.min() < answers.truth.max() and not np.isnan(low)
        beaten = high < bar if judge.metric.is_error else low > bar
        facts |= {"baselines": baselines, "beats_baseline": bool(beaten) if telling else None}
        return facts if classes is None else facts | _by_class(answers, classes, judge.positive)


def truth_of(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Labels as places among the classes, or as -1."""
    if classes is None:
        return y
    labels, truth = as_classes(y, classes), np.full(len(y), -1)
    known = labels != None  # noqa: E711
    truth[known] = places_of(labels[known].astype(classes.dtype), classes)
    return truth


def _by_class(answers: Answers, classes: np.ndarray, positive: int | None) -> dict[str, Any]:
    sizes, named, right = answers.counts(len(classes))
    texts = label_texts(classes).tolist()
    with np.errstate(invalid="ignore"):
        shares = {"precision": right / named, "recall": right / sizes}
    facts = {name: dict(zip(texts, each.tolist(), strict=True)) for name, each in shares.items()}
    return facts | {"positive": None if positive is None else plain_labels(classes)[positive]}


def flagged(predicted: np.ndarray, kind: str | None) -> Evaluation:
    """That of an outlier detector, which needs no labels."""
    return Evaluation(Task.outliers, None, Answers(predicted, predicted), kind)
