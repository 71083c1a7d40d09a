"""Accuracy against rows kept: what each method's rows are worth on test rows."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.metrics import Answers, Judge
from leansvm.model.matrices import RowsLike
from leansvm.model.metric import Metric
from leansvm.selection.base import rows_allowed, selector_named
from leansvm.selection.compact import Compactor
from leansvm.selection.distance import DistanceSelector
from leansvm.selection.draws import generator
from leansvm.selection.hinge import HingeSelector
from leansvm.selection.models import Model, resolved
from leansvm.selection.random import random_rows
from leansvm.selection.search.trials import for_codes
from leansvm.selection.whole import InMemory

_HINGE_BATCH = 32
# Where each point costs a whole selection, the search for rows needed stops at this share.
_COSTLY = 0.25


class Point(NamedTuple):
    """A count of rows, the test accuracy of their model, and a deviation among random draws."""

    rows: int
    accuracy: float
    spread: float = 0.0

    @property
    def score(self) -> float:
        return self.accuracy


class Scored(Point):
    """A point with its score by a trial's metric, to which the spread belongs."""

    _score: float

    @property
    def score(self) -> float:
        return self._score

    @classmethod
    def of(cls, rows: int, accuracy: float, score: float, spread: float = 0.0) -> Self:
        point = cls(rows, float(accuracy), float(spread))
        point._score = float(score)
        return point

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"score": self.score}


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
        """The fewest rows found to reach a score, or None if none of the budgets does.

        The search bisects below the first budget that reaches it. The score does not always rise
        with the budget, so a smaller count may exist.
        """
        low = self._smallest - 1
        for high in sorted(budgets):
            if self(high).score >= level:
                while high - low > max(1, self._resolution * high):
                    middle = (low + high) // 2
                    low, high = (low, middle) if self(middle).score >= level else (middle, high)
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
    metric : str, default="accuracy"
        That of each point's `score`: also "balanced_accuracy", "f1", "auc" or "average_precision".
    positive : int, optional
        For the last three, the place of their class among the classes. By default, all count.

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
        metric: str = "accuracy",
        positive: int | None = None,
    ) -> None:
        # Converted once, since each of thousands of fits and predictions would do it again.
        checker = clone(estimator)
        self.X, self.y = check.training_data(checker, X, y)
        self.X_test, self.y_test = check.rows_to_score(checker, X_test), np.asarray(y_test)
        self.classes, self._codes = np.unique(self.y, return_inverse=True)
        self.estimator = resolved(estimator, self.X, self._codes)
        self.random_state, self._judge = random_state, Judge(Metric(metric), positive)
        if self._judge.metric.is_for_regression:
            raise ValueError(f"the metric {metric} does not suit classes")
        places = {label: code for code, label in enumerate(self.classes.tolist())}
        self._truth = np.array([places.get(label, -1) for label in self.y_test.tolist()])

    def accuracy(self, model: Any) -> float:
        """The share of the test rows that a fitted model gets right."""
        return self.point(model, len(self.y)).accuracy

    def point(self, model: Any, rows: int) -> Point:
        """That of a model which was fitted to so many rows."""
        with config_context(assume_finite=True):  # The test rows have been checked.
            found = Answers.of(
                model, self.X_test, self._truth, self.classes, self._judge.metric.ranks
            )
        return Scored.of(rows, Judge(Metric.accuracy)(found), self._judge(found))

    def score(self, rows: np.ndarray, estimator: Model | None = None) -> Point:
        """Fit the trial's estimator, or another, to the training rows with these indices."""
        model = clone(estimator or self.estimator).fit(self.X[rows], self.y[rows])
        return self.point(model, len(rows))

    def score_selector(self, selector: Any) -> Point:
        """Fit a selector, and score its rows with the parameters of its model, if it has one."""
        rows = selector.fit(self.X, self.y).sample_indices_
        return self.score(rows, getattr(selector, "estimator_", None))

    @cached_property
    def all_rows(self) -> Point:
        """The point of the whole training set."""
        return self.point(clone(self.estimator).fit(self.X, self.y), len(self.y))

    def random(self, repeats: int) -> Curve:
        """The mean of several draws of `RandomSelector`."""

        def measure(count: int) -> Point:
            if count == len(self.y):
                return self.all_rows
            random = np.random.default_rng([self.random_state, count])
            draws = (np.sort(random_rows(self._codes, count, random)) for _ in range(repeats))
            accuracies, scores = np.transpose(
                [(p.accuracy, p.score) for p in map(self.score, draws)]
            )
            return Scored.of(count, accuracies.mean(), scores.mean(), scores.std())

        return self._curve(measure, resolution=0.05)

    def compact(self, effort: float = 1.0) -> Curve:
        """The curve of `CompactSelector`. All its points share one model of all rows."""
        source = InMemory(self.X, check.encode_labels(self._codes, np.ones(len(self.y)), None))
        model = for_codes(self.estimator, self.classes)
        compactor = Compactor(model, source, 0, generator(self.random_state))

        def measure(count: int) -> Point:
            random = generator(self.random_state)
            own = (
                compactor if count <= compactor.largest else Compactor(model, source, count, random)
            )
            return self.score(np.sort(own.rows(count, effort, random)))

        return self._curve(measure, _COSTLY)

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

        return self._curve(measure, _COSTLY)

    def _curve(self, measure: Callable[[int], Point], resolution: float = 0.0) -> Curve:
        size, classes = len(self.y), len(self.classes)
        return Curve(lambda count: measure(rows_allowed(count, size, classes)), classes, resolution)


class Scoring(NamedTuple):
    """A trial, the model of some chosen rows, and the curve of its random rows."""

    trial: Trial
    model: Model
    random: Curve


def usual_budgets(classes: int, largest: int) -> list[int]:
    """The count of classes, then counts from the series 5, 10, 20, 50 and so on, and `largest`.

    >>> usual_budgets(2, 100)
    [2, 5, 10, 20, 50, 100]
    """
    steps = (digit * 10**power for power in range(len(str(largest))) for digit in (1, 2, 5))
    between = [step for step in steps if 1.5 * classes < step < largest]
    return sorted({classes, *between, max(classes, largest)})
