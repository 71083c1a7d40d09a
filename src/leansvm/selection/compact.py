"""The best rows that a search finds in a whole table."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from sklearn.base import clone

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.validation import Seed
from leansvm.estimators.svc import SVC
from leansvm.model.matrices import Matrix, as_dense
from leansvm.selection.base import BUDGET, rows_allowed
from leansvm.selection.draws import dealt, generator
from leansvm.selection.models import Model, error_costs
from leansvm.selection.random import random_rows
from leansvm.selection.search.greedy import Candidates, Search
from leansvm.selection.search.trials import for_codes
from leansvm.selection.whole import Source, WholeSelector, rows_at

# More rows than this would make the search slower, but hardly better.
_POOL = 100_000
# From this budget on, rows get few swaps each, so the search keeps to the support vectors.
# They are mostly noise, unless their model gets this share of the rows right.
_LARGE_BUDGET, _CLEAN = 2000, 0.998
# A search takes the work of so many fits of all rows, but no less than about a second's, and no
# more than so much for each kept row. A share of it is for growth.
_FITS, _LEAST_WORK, _WORK_A_ROW, _GROWING = 7, 6e8, 8e6, 1 / 8
_MOST_SWAPS = 150
_MOST_HELD_OUT = 20_000


class Compactor:
    """Chooses rows for budgets up to `largest`. The model is as `Search` needs it."""

    def __init__(
        self, model: Model, source: Source, largest: int, random: np.random.Generator
    ) -> None:
        self._model, self._costs = model, error_costs(model, source.sizes)
        self._places = np.sort(source.draw(max(_POOL, 5 * largest), random))
        self._X, self._codes = source.take(self._places)
        self.largest = max(largest, _POOL // 5)

    @cached_property
    def _teacher(self) -> Model:
        return clone(self._model).fit(self._X, self._codes)

    @cached_property
    def _clean(self) -> np.ndarray:
        every, teacher = np.arange(len(self._codes)), self._teacher
        return _without_noise(teacher, self._X, self._codes, every, teacher.support_)

    def rows(self, budget: int, effort: float, random: np.random.Generator) -> np.ndarray:
        if budget >= len(self._places):
            return self._places
        pool, ranked, support = np.arange(len(self._codes)), None, self._teacher.support_
        plenty = _LARGE_BUDGET <= budget < len(support) / 1.5
        if plenty and isinstance(self._teacher, SVC) and len(self._clean) >= _CLEAN * len(pool):
            strengths = np.sum(as_dense(self._teacher.dual_coef_) ** 2, axis=0)
            ranked = support[np.argsort(-strengths, kind="stable")]
        elif len(self._clean) > 1.5 * budget:
            pool = self._clean
        work = effort * _work(self._X, len(support), len(self._costs), budget)
        search = _RowSearch(
            self._model, self._X, self._codes, self._costs, pool, work, random, ranked
        )
        return self._places[search.choose(budget, work)]


def fewest_rows(
    model: Model, source: Source, tolerance: float, effort: float, random: np.random.Generator
) -> np.ndarray:
    """Choose few rows whose model is within `tolerance` of the full one, on rows held out."""
    order, classes = source.draw(4 * _POOL, random), len(source.classes)
    cut = max(classes, len(order) - min(len(order) // 4, _MOST_HELD_OUT))
    if cut == len(order):
        return order
    held = np.sort(order[cut:])
    teacher = source.fit(clone(model), np.arange(classes), without=held)
    (X_held, codes_held), costs = source.take(held), error_costs(model, source.sizes)
    goal = teacher.score(X_held, codes_held, costs[codes_held]) - tolerance
    places = np.union1d(order[:cut], teacher.support_)
    X, codes = source.take(places)

    def suffices(rows: np.ndarray) -> bool:
        fitted = clone(model).fit(X[rows], codes[rows])
        return fitted.score(X_held, codes_held, costs[codes_held]) >= goal

    best = support = np.searchsorted(places, teacher.support_)
    if len(np.unique(codes[best])) < classes or not suffices(best):
        best = np.arange(len(places))
    pool = _without_noise(teacher, X, codes, np.searchsorted(places, np.sort(order[:cut])), support)
    pool = pool[np.sort(random_rows(codes[pool], max(_POOL, 2 * len(best)), random))]
    chooser = _RowSearch(model, X, codes, costs, pool, effort * _LEAST_WORK, random)
    # Sizes triple until one suffices, and then close in on the largest that did not.
    failed, size = classes - 1, classes
    while failed < size < min(len(best) / 1.15, len(pool)):
        work = effort * _work(X, len(support), classes, size) / 3
        if suffices(rows := chooser.choose(size, work)):
            best = rows
        else:
            failed = size
        size = min(3 * failed, round((failed * len(best)) ** 0.5))
    return places[best]


def _work(X: Matrix, vectors: int, classes: int, budget: int) -> float:
    """That of a search for `budget` rows, where the model of all rows has so many vectors."""
    value = 0.9 + X.size / X.shape[0] / 330
    fit = X.shape[0] * vectors * value + 2e5 * classes**2
    return max(_LEAST_WORK, min(_FITS * fit, _WORK_A_ROW * budget * value))


def _without_noise(
    teacher: Model, X: Matrix, codes: np.ndarray, rows: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """Leave out the `rows` that the teacher gets wrong, unless that is a whole class.

    Only its `support` can be wrong.
    """
    right, unsure = np.ones(len(rows), bool), np.flatnonzero(np.isin(rows, support))
    if len(unsure):
        right[unsure] = teacher.predict(X[rows[unsure]]) == codes[rows[unsure]]
    lost = np.bincount(codes[rows], right) == 0
    return rows[right | lost[codes[rows]]]


class _RowSearch:
    """Searches among the rows `pool`, or only among the places `ranked` in it, best first."""

    def __init__(
        self,
        model: Model,
        X: Matrix,
        codes: np.ndarray,
        costs: np.ndarray,
        pool: np.ndarray,
        work: float,
        random: np.random.Generator,
        ranked: np.ndarray | None = None,
    ) -> None:
        self._pool, self._codes, self._costs, self._random = pool, codes[pool], costs, random
        movable = np.ones(len(pool), bool) if ranked is None else np.isin(range(len(pool)), ranked)
        table = Candidates(rows_at(X, pool), self._codes, costs[self._codes], movable)
        self._search = Search(model, table, work, random)
        self._ranked = ranked

    def choose(self, size: int, work: float) -> np.ndarray:
        # The start is not searched: the swaps replace its poor rows for less than growth costs.
        order, count = dealt(self._codes, self._costs[self._codes], self._random), size // 3
        if self._ranked is not None:
            order, count = np.append(self._ranked, order), size // 2
        firsts = order[np.unique(self._codes[order], return_index=True)[1]]
        others = order[~np.isin(order, firsts)]
        start = np.append(firsts, others[: max(0, count - len(firsts))])
        shares = _GROWING * work, (1 - _GROWING) * work
        return self._pool[self._search.run(start, size, *shares, _MOST_SWAPS)]


class CompactSelector(WholeSelector):
    """Keep the rows whose model does best on all the others.

    Rows that the model of all rows gets wrong are set aside as noise. The search starts from random
    rows, or for a large budget from the strongest support vectors. Rows are then added in batches
    and swapped, each chosen by what a refit with it does to the error.

    Parameters
    ----------
    estimator : SVC, L1SVC or LinearSVC, default=SVC()
        The model that the rows are for. `gamma="scale"` is resolved on all rows.
    budget : int or float, optional
        How many rows to keep: a count, or as a float a share of the rows, rounded down. By default,
        few rows that meet `tolerance`.
    tolerance : float, default=0.005
        Without a budget, the accuracy that may be lost beside the model of all rows; 0.005 is half
        a point. Both are measured on a quarter of the rows (at most 20,000) that neither sees.
    effort : float, default=1.0
        A factor on the search's length, which is up to ten fits of all rows, or about a second.
    random_state : int or RandomState, optional
        Makes the choice repeatable.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    estimator_ : SVC, L1SVC or LinearSVC
        The model of the kept rows, with gamma as a number.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from leansvm import SVC
    >>> from leansvm.selection import CompactSelector
    >>> X, y = load_digits(return_X_y=True)
    >>> selector = CompactSelector(SVC(C=10), budget=60, random_state=0).fit(X, y)
    >>> len(selector.sample_indices_), selector.score(X, y) > 0.93
    (60, True)
    """

    _rules: ClassVar = {
        "budget": check.NONE | BUDGET,
        "tolerance": check.number(lambda value: 0 <= value < 1, "a number from 0 and below 1"),
        "effort": check.number(lambda value: 0 < value <= 1000, "a number above 0, up to 1000"),
    }

    def __init__(
        self,
        estimator: Model | None = None,
        budget: float | None = None,
        *,
        tolerance: float = 0.005,
        effort: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.tolerance = tolerance
        self.effort = effort
        self.random_state = random_state

    def _choose(self, source: Source) -> np.ndarray:
        model, random = for_codes(self._template, self.classes_), generator(self.random_state)
        if self.budget is None:
            return fewest_rows(model, source, self.tolerance, self.effort, random)
        budget = rows_allowed(self.budget, int(source.sizes.sum()), len(self.classes_))
        compactor = Compactor(model, source, budget, generator(self.random_state))
        return compactor.rows(budget, self.effort, random)
