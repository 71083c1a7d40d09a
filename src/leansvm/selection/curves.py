"""Accuracy against rows kept: what each method's rows are worth on test rows."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone

from leansvm.estimators.fitting import validation as check
from leansvm.model.matrices import RowsLike
from leansvm.selection.base import rows_allowed, selector_named
from leansvm.selection.distance import DistanceSelector
from leansvm.selection.hinge import HingeSelector
from leansvm.selection.models import Model, resolved
from leansvm.selection.random import random_rows

_HINGE_BATCH = 32


class Point(NamedTuple):
    """A count of rows, the test accuracy of their model, and its deviation among random draws."""

    rows: int
    accuracy: float
    spread: float = 0.0


class Pass(NamedTuple):
    """A pass of the hinge rule: how many rows it saw, and which of them it kept."""

    seen: int
    kept: np.ndarray


class Curve:
    """One method's `Point` at any budget, measured when it is first asked for.

    A point can have fewer rows than its budget: a selector need not use all of it.
    """

    def __init__(self, measure: Callable[[int], Point], smallest: int, resolution: float) -> None:
        self._measure, self._smallest, self._resolution = cache(measure), smallest, resolution

    def __call__(self, budget: int) -> Point:
        return self._measure(budget)

    def rows_needed(self, level: float, budgets: Iterable[int]) -> int | None:
        """The fewest rows found to reach an accuracy, or None if none of the budgets does.

        The search bisects below the first budget that reaches it. Accuracy does not always rise
        with the budget, so a smaller count may exist.
        """
        low = self._smallest - 1
        for high in sorted(budgets):
            if self(high).accuracy >= level:
                while high - low > max(1, self._resolution * high):
                    middle = (low + high) // 2
                    low, high = (low, middle) if self(middle).accuracy >= level else (middle, high)
                return self(high).rows
            low = high
        return None


class Trial:
    """Scores a choice of training rows by the test accuracy of a fresh model of them alone.

    Selectors are shown only the training rows.

    Parameters
    ----------
    estimator : SVC, L1SVC or LinearSVC
        The model. Its gamma is resolved once, on all training rows.
    X, y, X_test, y_test : arrays, or sparse matrices for the rows
    random_state : int, default=0
        Seeds the random draws and the selectors.

    Examples
    --------
    >>> from leansvm import SVC
    >>> from leansvm.files import gaussian
    >>> trial = Trial(SVC(kernel="linear"), *gaussian(500), *gaussian(2000, seed=1))
    >>> trial.compact()(4).accuracy > trial.random(repeats=20)(4).accuracy
    True
    >>> trial.random(repeats=20).rows_needed(0.85, [2, 10, 50]) < 50
    True
    """

    def __init__(
        self,
        estimator: Model,
        X: RowsLike,
        y: ArrayLike,
        X_test: RowsLike,
        y_test: ArrayLike,
        random_state: int = 0,
    ) -> None:
        # Converted once, since each of thousands of fits and predictions would do it again.
        checker = clone(estimator)
        self.X, self.y = check.training_data(checker, X, y)
        self.X_test, self.y_test = check.rows_to_score(checker, X_test), np.asarray(y_test)
        self.classes, self._codes = np.unique(self.y, return_inverse=True)
        self.estimator = resolved(estimator, self.X, self._codes)
        self.random_state = random_state

    def accuracy(self, model: Any) -> float:
        """The share of the test rows that a fitted model gets right."""
        with config_context(assume_finite=True):  # The test rows have been checked.
            return float(np.mean(model.predict(self.X_test) == self.y_test))

    def score(self, rows: np.ndarray, estimator: Model | None = None) -> Point:
        """Fit the trial's estimator, or another, to the training rows with these indices."""
        model = clone(estimator or self.estimator).fit(self.X[rows], self.y[rows])
        return Point(len(rows), self.accuracy(model))

    def score_selector(self, selector: Any) -> Point:
        """Fit a selector, and score its rows with the parameters of its model, if it has one."""
        rows = selector.fit(self.X, self.y).sample_indices_
        return self.score(rows, getattr(selector, "estimator_", None))

    @cached_property
    def all_rows(self) -> Point:
        """The point of the whole training set."""
        return Point(len(self.y), self.accuracy(clone(self.estimator).fit(self.X, self.y)))

    def random(self, repeats: int) -> Curve:
        """The mean of several draws of `RandomSelector`."""

        def measure(count: int) -> Point:
            if count == len(self.y):
                return self.all_rows
            random = np.random.default_rng([self.random_state, count])
            draws = (np.sort(random_rows(self._codes, count, random)) for _ in range(repeats))
            scores = [self.score(rows).accuracy for rows in draws]
            return Point(count, float(np.mean(scores)), float(np.std(scores)))

        return self._curve(measure, resolution=0.05)

    def compact(self) -> Curve:
        """The curve of `CompactSelector`."""
        return self.budgeted("compact")

    def stream(self) -> Curve:
        """The curve of `StreamSelector`, on the rows in their order."""
        return self.budgeted("stream")

    def distance(self) -> Curve:
        """The curve of `DistanceSelector`, with the budget shared equally among the classes."""
        # The distances do not depend on the budget, so one fit serves the whole curve.
        order = np.argsort(DistanceSelector().fit(self.X, self.y).mean_distances_, kind="stable")
        queues = [order[self.y[order] == label] for label in self.classes]

        def measure(count: int) -> Point:
            rows = np.concatenate([queue[: count // len(queues)] for queue in queues])
            return self.score(np.sort(rows))

        return self._curve(measure)

    def hinge(self, threshold: float, limit: int | None = None) -> Curve:
        """The curve of the first rows that `HingeSelector` keeps, up to `limit` of them."""
        kept = self.hinge_pass(threshold, limit).kept
        return self._curve(lambda count: self.score(kept[:count]))

    def hinge_pass(
        self, threshold: float, limit: int | None = None, estimator: Model | None = None
    ) -> Pass:
        """Run the hinge rule until it has kept `limit` rows, since each of them costs a fit."""
        selector = HingeSelector(estimator or self.estimator, threshold)
        for start in range(0, len(self.y), _HINGE_BATCH):
            batch = slice(start, start + _HINGE_BATCH)
            kept = selector.partial_fit(self.X[batch], self.y[batch]).sample_indices_
            if limit is not None and len(kept) >= limit:
                return Pass(int(kept[limit - 1]) + 1, kept[:limit])
        return Pass(len(self.y), selector.finish().sample_indices_[:limit])

    def budgeted(self, method: str) -> Curve:
        """The curve of any selector that takes a budget, by its name in `METHODS`."""

        def measure(count: int) -> Point:
            settings = self.estimator, count, len(self.classes), self.random_state
            return self.score_selector(selector_named(method, *settings))

        # Each point costs a whole selection, so the search for rows needed stops early.
        return self._curve(measure, resolution=0.25)

    def _curve(self, measure: Callable[[int], Point], resolution: float = 0.0) -> Curve:
        size, classes = len(self.y), len(self.classes)
        return Curve(lambda count: measure(rows_allowed(count, size, classes)), classes, resolution)


class Scoring(NamedTuple):
    """A trial, a chosen model's answers for its test rows, and the curve of its random rows."""

    trial: Trial
    predicted: np.ndarray
    random: Curve


def usual_budgets(classes: int, largest: int) -> list[int]:
    """The count of classes, then counts from the series 5, 10, 20, 50 and so on, and `largest`.

    >>> usual_budgets(2, 100)
    [2, 5, 10, 20, 50, 100]
    """
    steps = (digit * 10**power for power in range(len(str(largest))) for digit in (1, 2, 5))
    between = [step for step in steps if 1.5 * classes < step < largest]
    return sorted({classes, *between, max(classes, largest)})
