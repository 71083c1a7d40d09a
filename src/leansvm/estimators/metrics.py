"""The scores of a model's answers, what guessing would score, and how far chance moves them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leansvm.estimators.steps import steps_of
from leansvm.model.metric import Metric

#: The stretches of time that count as independent.
STRETCHES = 20
# A standard error comes from leaving out each of some parts of the rows: of fewer if they are many.
_PARTS, _FEW_PARTS, _MANY_ROWS = 100, 20, 20_000
# In standard errors: half of an interval of 95%.
_WIDTH = 2.05
# The thresholds that are tried, and how many on each side smooth the score of one.
_THRESHOLDS, _SMOOTHING = 200, 5


class Answers(NamedTuple):
    """For each row: the truth and the answer, as targets or as places among some classes."""

    #: A label that is none of the classes is -1.
    truth: np.ndarray
    predicted: np.ndarray
    #: A column for each class, higher where it is more likely.
    scores: np.ndarray | None = None

    @classmethod
    def of(
        cls, model: Any, X: Any, truth: np.ndarray, classes: np.ndarray | None, scored: bool
    ) -> Answers:
        """Those of a model, which may know only some of the `classes`."""
        if classes is None:
            return cls(truth, model.predict(X))
        if not scored:
            return cls(truth, places_of(model.predict(X), classes))
        own = class_scores(model, X)
        scores = np.full((len(own), len(classes)), -1e100)
        scores[:, places_of(model.classes_, classes)] = own
        predicted = classes_by(own, model, X)
        return cls(truth, places_of(predicted, classes), scores)

    @classmethod
    def joined(cls, parts: list[Answers]) -> Answers:
        truth, predicted, scores = zip(*parts, strict=True)
        every = None if scores[0] is None else np.concatenate(scores)
        return cls(np.concatenate(truth), np.concatenate(predicted), every)

    def take(self, rows: np.ndarray | slice) -> Answers:
        scores = None if self.scores is None else self.scores[rows]
        return Answers(self.truth[rows], self.predicted[rows], scores)

    def counts(self, classes: int = 0) -> np.ndarray:
        """For each class: its rows, the answers that name it, and those that are right."""
        size = max(classes, self.truth.max() + 1, self.predicted.max() + 1)
        right = self.truth[self.truth == self.predicted]
        lists = self.truth[self.truth >= 0], self.predicted, right
        return np.array([np.bincount(each, minlength=size) for each in lists])

    def beyond(self, threshold: float) -> Answers:
        """With two classes: the answers if the second needs a score of `threshold`."""
        assert self.scores is not None
        return self._replace(predicted=(self.scores[:, 1] >= threshold).astype(int))


def places_of(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes)
    return order[np.searchsorted(classes, labels, sorter=order)]


def class_scores(model: Any, X: Any) -> np.ndarray:
    """A column for each class: the probabilities, or else the decision values."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    scores = model.decision_function(X)
    if scores.ndim == 1:
        return np.column_stack([-scores, scores])
    if getattr(svm := steps_of(model)[-1], "decision_function_shape", None) == "ovo":
        return svm._contests.votes(scores, graded=True)
    return scores


def classes_by(scores: np.ndarray, model: Any, X: Any) -> np.ndarray:
    """`model.predict(X)`, without a second pass if the `class_scores` of X settle it."""
    if scores.shape[1] > 2 or hasattr(model, "predict_proba") or not scores.all():
        return model.predict(X)
    return model.classes_[scores.argmax(axis=1)]


class Judge(NamedTuple):
    """A metric. Those of one class take the `positive` one, or else the mean over all."""

    metric: Metric
    positive: int | None = None

    def __call__(self, answers: Answers) -> float:
        """NaN where these rows leave it undefined."""
        truth, predicted, _ = answers
        match self.metric:
            case Metric.accuracy:
                return float(np.mean(truth == predicted))
            case Metric.mae:
                return float(np.mean(np.abs(predicted - truth)))
            case Metric.rmse:
                return float(np.mean(np.square(predicted - truth)) ** 0.5)
            case Metric.r2:
                error, spread = np.mean(np.square(predicted - truth)), np.var(truth, dtype=float)
                return float(1 - error / spread) if truth.min() < truth.max() else math.nan
        sizes, named, right = answers.counts((self.positive or 0) + 1)
        if self.metric == Metric.balanced_accuracy:  # Unknown labels are a class that is missed.
            return float(np.sum(right / sizes.clip(1)) / len(np.unique(truth)))
        codes = np.flatnonzero(sizes) if self.positive is None else [self.positive]
        if self.metric == Metric.f1:
            found = (2 * right / (sizes + named).clip(1))[codes]
        else:
            found = np.array([self._ranking(answers, int(code)) for code in codes])
        return float(found.mean()) if len(found) else math.nan

    def merit(self, answers: Answers) -> float:
        """The score, turned so that higher is better."""
        return -self(answers) if self.metric.is_error else self(answers)

    def _ranking(self, answers: Answers, code: int) -> float:
        assert answers.scores is not None
        found, passed = hits(answers.truth == code, answers.scores[:, code])
        if not 0 < found[-1] < passed[-1]:
            return math.nan
        if self.metric == Metric.auc:
            false = passed - found
            return np.trapezoid(np.append(0, found), np.append(0, false)) / (found[-1] * false[-1])
        return np.diff(found, prepend=0) @ (found / passed) / found[-1]

    def baseline(self, truth: np.ndarray) -> float:
        """The score of the best answer that is the same for every row."""
        if self.metric.is_for_regression:
            guess = np.median(truth) if self.metric == Metric.mae else np.mean(truth)
            return round(self(Answers(truth, np.full(len(truth), guess))), 14) + 0.0
        guess = np.bincount(truth[truth >= 0], minlength=1).argmax()
        guess = self.positive if self.metric == Metric.f1 and self.positive is not None else guess
        flat = np.broadcast_to(0.0, (len(truth), max(truth.max(), self.positive or 0) + 1))
        return self(Answers(truth, np.full(len(truth), guess), flat))

    def interval(self, answers: Answers, blocks: np.ndarray | None) -> tuple[float, float]:
        """Where the score on many more such rows lies, with 95% confidence.

        Rows of one of the `blocks` are not independent.
        """
        value, count = self(answers), len(answers.truth)
        low = high = value
        if self.metric in (Metric.accuracy, Metric.balanced_accuracy):
            sizes = np.unique(answers.truth, return_counts=True)[1]
            effective = (
                count if self.metric == Metric.accuracy else len(sizes) ** 2 / np.sum(1 / sizes)
            )
            if self.metric == Metric.accuracy or value == 1:
                low, high = _wilson(value, effective)
        if blocks is not None or self.metric != Metric.accuracy:
            spread = _WIDTH * standard_error(lambda rows: self(answers.take(rows)), count, blocks)
            low, high = np.minimum(low, value - spread), np.maximum(high, value + spread)
        least, most = (
            -np.inf if self.metric == Metric.r2 else 0,
            np.inf if self.metric.is_error else 1,
        )
        return float(np.maximum(low, least)), float(np.minimum(high, most))

    def best_threshold(self, answers: Answers) -> float:
        """With two classes: the score from which to name the second."""
        assert answers.scores is not None
        scores = np.unique(np.quantile(answers.scores[:, 1], np.linspace(0, 1, _THRESHOLDS)))
        if len(thresholds := (scores[1:] + scores[:-1]) / 2) == 0:
            return 0.0
        merits = np.array([self(answers.beyond(each)) for each in thresholds])
        window = np.ones(2 * _SMOOTHING + 1)
        smooth = np.convolve(np.pad(merits, _SMOOTHING, "edge"), window / len(window), "valid")
        # Smoothing finds the hill. A sharp peak on it, as of classes that hardly overlap, is real.
        near = np.abs(np.arange(len(merits)) - smooth.argmax()) <= _SMOOTHING
        return float(thresholds[np.where(near, merits, -np.inf).argmax()])


def hits(own: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the highest score down: how many `own` rows reach each, and how many rows in all."""
    order = np.argsort(-scores)
    passed = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True)) + 1
    return np.cumsum(own[order], dtype=float)[passed - 1], passed


def standard_error(
    figure: Callable[[np.ndarray], float], count: int, blocks: np.ndarray | None
) -> float:
    """That of a figure of so many rows, by the jackknife. `figure` takes a mask of the rows."""
    units = np.arange(count) if blocks is None else np.unique(blocks, return_inverse=True)[1]
    parts = np.random.default_rng(0).permutation(units.max() + 1)[units] % (
        _PARTS if count < _MANY_ROWS else _FEW_PARTS
    )
    if not parts.any():
        return math.nan
    found = np.array([figure(parts != k) for k in range(parts.max() + 1)])
    found = found[np.isfinite(found)]
    return float(np.sqrt((len(found) - 1) * found.var())) if len(found) > 1 else math.nan


def _wilson(share: float, count: float) -> tuple[float, float]:
    pull = 1.96**2 / count
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)
