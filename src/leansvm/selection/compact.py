"""The best rows that a search finds in a whole table."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from leansvm.estimators import validation as check
from leansvm.estimators.svc import SVC
from leansvm.kernels.rows import Matrix, as_dense
from leansvm.selection.base import BUDGET, ModelSelector, rows_allowed
from leansvm.selection.draws import dealt, generator
from leansvm.selection.models import Model, error_costs
from leansvm.selection.random import random_rows
from leansvm.selection.search import Search, Table
from leansvm.selection.trials import for_codes

# More rows than this would make the search slower, but hardly better.
_POOL = 100_000
_PILOT, _LARGE_BUDGET = 4000, 2000
_WORK_A_ROW, _MOST_WORK, _MOST_SWAPS = 4e5, 5e9, 150
_MOST_HELD_OUT = 20_000


def compact_rows(
    model: Model, X: Matrix, codes: np.ndarray, budget: int, random: np.random.Generator
) -> np.ndarray:
    """Choose `budget` rows. The model is as `Search` needs it."""
    if budget >= len(codes):
        return np.arange(len(codes))
    pool = np.sort(random_rows(codes, max(_POOL, 5 * budget), random))
    if len(pool) <= _PILOT or _looks_noisy(model, X, codes, random):
        teacher = clone(model).fit(_take(X, pool), codes[pool])
        if len(clean := _without_noise(teacher, X, codes, pool)) > 1.5 * budget:
            pool = clean
    elif budget >= _LARGE_BUDGET and isinstance(model, SVC):
        # So many rows get few swaps each, and a full fit is cheap beside them: let it guide them.
        teacher = clone(model).fit(_take(X, pool), codes[pool])
        if len(teacher.support_) > 1.5 * budget:
            strengths = np.sum(as_dense(teacher.dual_coef_) ** 2, axis=0)
            ranked = teacher.support_[np.argsort(-strengths, kind="stable")]
            return _Chooser(model, X, codes, pool, random, ranked).choose(budget, effort=3.0)
    return _Chooser(model, X, codes, pool, random).choose(budget, effort=1.0)


def fewest_rows(
    model: Model, X: Matrix, codes: np.ndarray, tolerance: float, random: np.random.Generator
) -> np.ndarray:
    """Choose few rows whose model is within `tolerance` of the full one, on rows held out."""
    order = random_rows(codes, len(codes), random)
    classes = int(codes.max()) + 1
    cut = max(classes, len(codes) - min(len(codes) // 4, _MOST_HELD_OUT))
    training, held = np.sort(order[:cut]), order[cut:]
    if not len(held):
        return training
    X_held, teacher = X[held], clone(model).fit(X[training], codes[training])
    costs = error_costs(model, np.bincount(codes))[codes[held]]
    goal = teacher.score(X_held, codes[held], costs) - tolerance

    def suffices(rows: np.ndarray) -> bool:
        return clone(model).fit(X[rows], codes[rows]).score(X_held, codes[held], costs) >= goal

    best = training[teacher.support_]
    if len(np.unique(codes[best])) < classes or not suffices(best):
        best = training
    pool = _without_noise(teacher, X, codes, training)
    pool = pool[np.sort(random_rows(codes[pool], max(_POOL, 2 * len(best)), random))]
    chooser = _Chooser(model, X, codes, pool, random)
    # Sizes triple until one suffices, and then close in on the largest that did not.
    failed, size = classes - 1, classes
    while failed < size < min(len(best) / 1.15, len(pool)):
        if suffices(rows := chooser.choose(size, effort=0.25)):
            best = rows
        else:
            failed = size
        size = min(3 * failed, round((failed * len(best)) ** 0.5))
    return best


def _take(X: Matrix, rows: np.ndarray) -> Matrix:
    """`X[rows]` for ascending rows, without a copy if they are all of them."""
    return X if len(rows) == X.shape[0] else X[rows]


def _looks_noisy(model: Model, X: Matrix, codes: np.ndarray, random: np.random.Generator) -> bool:
    """A model that can fit the labels of a sample would find too little noise to repay a fit."""
    pilot = random_rows(codes, _PILOT, random)
    return bool(clone(model).fit(X[pilot], codes[pilot]).score(X[pilot], codes[pilot]) < 0.998)


def _without_noise(teacher: Model, X: Matrix, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Leave out those of its `rows` that the teacher gets wrong, unless that is a whole class."""
    right = np.ones(len(rows), bool)
    doubtful = teacher.support_
    if len(doubtful):
        right[doubtful] = teacher.predict(X[rows[doubtful]]) == codes[rows[doubtful]]
    lost = np.bincount(codes[rows], right) == 0
    return rows[right | lost[codes[rows]]]


class _Chooser:
    """Searches among the rows `pool`, or only among the places `ranked` in it, best first."""

    def __init__(
        self,
        model: Model,
        X: Matrix,
        codes: np.ndarray,
        pool: np.ndarray,
        random: np.random.Generator,
        ranked: np.ndarray | None = None,
    ) -> None:
        self._pool, self._codes, self._random = pool, codes[pool], random
        weights = error_costs(model, np.bincount(codes))[self._codes]
        movable = np.ones(len(pool), bool) if ranked is None else np.isin(range(len(pool)), ranked)
        self._search = Search(model, Table(_take(X, pool), self._codes, weights, movable), random)
        self._ranked = ranked

    def choose(self, size: int, effort: float) -> np.ndarray:
        # The start is not searched: the swaps replace its poor rows for less than growth costs.
        order, count = dealt(self._codes, np.ones(len(self._codes)), self._random), size // 3
        if self._ranked is not None:
            order, count = np.append(self._ranked, order), size // 2
        firsts = order[np.unique(self._codes[order], return_index=True)[1]]
        others = order[~np.isin(order, firsts)]
        start = np.append(firsts, others[: max(0, count - len(firsts))])
        work = effort * min(_WORK_A_ROW * len(self._pool), _MOST_WORK)
        return self._pool[self._search.run(start, size, work, _MOST_SWAPS)]


class CompactSelector(ModelSelector):
    """Keep the rows whose model does best on all the others.

    Rows that the model of all rows gets wrong are set aside as noise. The search starts from random
    rows, or for a large budget from the strongest support vectors. Rows are then added in batches
    and swapped, each chosen by what a refit with it does to the error.

    Parameters
    ----------
    estimator : SVC or L1SVC, default=SVC()
        The model that the rows are for. `gamma="scale"` is resolved on all rows.
    budget : int or float, optional
        How many rows to keep: a count, or as a float a share of the rows, rounded down. By default,
        few rows that meet `tolerance`.
    tolerance : float, default=0.005
        Without a budget, the accuracy that may be lost beside the model of all rows; 0.005 is half
        a point. Both are measured on a quarter of the rows (at most 20,000) that neither sees.
    random_state : int or RandomState, optional
        Makes the choice repeatable.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    estimator_ : SVC or L1SVC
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
    }

    def __init__(
        self,
        estimator: Model | None = None,
        budget: float | None = None,
        *,
        tolerance: float = 0.005,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.tolerance = tolerance
        self.random_state = random_state

    def _select(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        model, random = for_codes(self._template, self.classes_), generator(self.random_state)
        if self.budget is None:
            return fewest_rows(model, X, codes, self.tolerance, random)
        budget = rows_allowed(self.budget, len(codes), len(self.classes_))
        return compact_rows(model, X, codes, budget, random)
