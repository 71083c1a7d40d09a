"""One pass over a stream, under a budget."""

import warnings
from numbers import Integral
from typing import ClassVar

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.validation import Seed
from leansvm.model.matrices import Matrix
from leansvm.selection.base import BUDGET, rows_allowed
from leansvm.selection.draws import generator
from leansvm.selection.models import Model, error_costs
from leansvm.selection.online.base import OnlineSelector
from leansvm.selection.online.batches import Batch, Store
from leansvm.selection.online.lottery import pace
from leansvm.selection.online.order import Runs, drifts
from leansvm.selection.online.sieve import Sieve
from leansvm.selection.online.typical import typical_rows
from leansvm.selection.online.window import lowest, window_rows, window_work
from leansvm.selection.search.greedy import Candidates
from leansvm.selection.search.trials import for_codes

# Fewer rows than this cannot tell a good choice from a lucky one.
_LEAST_MEMORY = 100
# In a drift, searched rows suit the past too well. Beyond so many rows, ever fewer are.
_SEARCHED = 100


class StreamSelector(OnlineSelector):
    """Keep the most useful rows of a stream, in one pass and within a budget.

    The budget is spent at an even pace. Rows wait in a window, and those are kept whose refit does
    most for the error on all rows in memory. Without memory, or once so many rows are kept that one
    more matters little, rows are drawn from inside the margin, mostly near the boundary. Once
    the stream shows a drift, or is sorted by class, the memory holds a fair sample of all of it,
    and most rows of a large budget are simply typical ones.

    Parameters
    ----------
    estimator : SVC, L1SVC or LinearSVC, default=SVC()
        The model. `gamma="scale"` is resolved on the first 128 rows, which wait until then.
    budget : int or float, default=0.02
        The most rows to keep: a count over `horizon` rows, or as a float a share of the rows seen
        so far. The first row of each class is kept ahead of the pace, but never beyond a count.
        Give `classes` to `partial_fit` to reserve room for those rows.
    memory : int, default=2000
        The most rows to hold besides the kept ones. Half of them wait for a decision, and the
        others are earlier rows of each class. Below 100, each row is decided at once.
    horizon : int, optional
        The length of stream over which a count is spent. `fit` takes the length of its input by
        default, and `partial_fit` needs it. A share does not use it.
    random_state : int or RandomState, optional
        Makes the choice repeatable.

    Attributes
    ----------
    sample_indices_, kept_rows_, kept_labels_, estimator_, n_samples_seen_
        As in `HingeSelector`.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from leansvm import SVC
    >>> from leansvm.selection import StreamSelector
    >>> X, y = make_blobs(3000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> selector = StreamSelector(SVC(kernel="linear"), budget=12, horizon=3000, random_state=0)
    >>> for start in range(0, 3000, 500):
    ...     selector = selector.partial_fit(X[start : start + 500], y[start : start + 500])
    >>> len(selector.finish().sample_indices_), selector.score(X, y) > 0.97
    (12, True)
    """

    _rules: ClassVar = {
        "budget": BUDGET,
        "memory": check.whole_from(0),
        "horizon": check.NONE | check.whole_from(1),
    }

    def __init__(
        self,
        estimator: Model | None = None,
        budget: float = 0.02,
        memory: int = 2000,
        horizon: int | None = None,
        *,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.memory = memory
        self.horizon = horizon
        self.random_state = random_state

    def _open(
        self, X: Matrix, y: np.ndarray, declared: np.ndarray | None, length: int | None
    ) -> None:
        counted = isinstance(self.budget, Integral)
        if counted or length:
            rows_allowed(self.budget, length or 0, 2 if declared is None else len(declared))
        if not counted:
            self._limit, self._rate = np.inf, float(self.budget)
        elif horizon := self.horizon or length:
            self._limit, self._rate = self.budget, min(1.0, self.budget / horizon)
        else:
            raise ValueError(
                f"A budget of {self.budget} rows needs a horizon, the length of the stream. For an "
                "endless stream, give the budget as a share, such as 0.02."
            )
        super()._open(X, y, declared, length)

    def _start(self, length: int | None) -> None:
        self._random, draws = generator(self.random_state).spawn(2)
        self._runs, self._sieve = Runs(), Sieve(self._template, self._rate, draws)
        self._window = self.memory // 2 if self.memory >= _LEAST_MEMORY else 0
        self._waiting, self._recent = self._store(), self._store().rows
        self._class_count, self._drifting = 0, False

    def _store(self, *batches: Batch) -> Store:
        store = Store(self._kept.width, self._kept.dense)
        for batch in batches:
            store.add(batch)
        return store

    def _offer(self, batch: Batch) -> None:
        firsts, start = np.flatnonzero(self._opens_class(batch)), 0
        while start < batch.size:
            if start in firsts:
                self._welcome(batch.take(slice(start, start + 1)))
            stop = int(firsts[firsts > start].min(initial=batch.size))
            if self._window:
                stop = min(stop, start + self._window - len(self._waiting))
                self._waiting.add(batch.take(slice(start, stop)))
                if len(self._waiting) == self._window:
                    self._drain()
            else:
                self._decide(batch.take(slice(start, stop)))
            start = stop

    def _welcome(self, first: Batch) -> None:
        if len(self._kept) < self._limit:
            self._keep(first)
            self._class_count += 1
        else:
            warnings.warn(
                f"The budget was spent before the class {self._labels.tolist()[first.codes[0]]!r} "
                "appeared, so none of its rows is kept. Pass classes= to reserve room.",
                stacklevel=5,
            )

    def _drain(self) -> None:
        window, self._waiting = self._waiting.rows, self._store()
        if window.size:
            self._decide(window)
            held = self._store(self._recent, window).rows
            keys = -held.positions
            if self._drifting:  # The rows in memory stay a fair sample of the whole stream.
                keys = self._random.random(held.size) / self._standing(held.codes, window.size)
            self._recent = held.take(lowest(held.codes, keys, self.memory - self._window))

    def _standing(self, codes: np.ndarray, waiting: int) -> np.ndarray:
        """For how many rows of the stream each one in memory stands. The last are `waiting`."""
        seen, cut = self._runs.counts, len(codes) - waiting * self._drifting
        older, new = (np.bincount(part, minlength=len(seen)) for part in np.split(codes, [cut]))
        each = ((seen - new) / older.clip(1)).clip(1)
        return np.append(each[codes[:cut]], np.ones(len(codes) - cut))

    def _decide(self, batch: Batch) -> None:
        blind = self._runs.sorted_rows(batch.codes, batch.positions)
        firsts = self._opens_class(batch)
        if firsts.any():
            batch, blind = batch.take(~firsts), blind[~firsts]
        if not batch.size or len(self._kept) >= self._limit:
            return
        limits, labels = self._limits(batch.positions), self._labels[: self._class_count]
        quota = min(int(limits[-1]) - len(self._kept), batch.size)
        if self._window and not self._drifting:
            self._drifting = bool(blind.any()) or drifts(self._store(self._recent, batch).rows)
        if self._drifting and quota > 0:
            goal, share = len(self._kept) + quota, _SEARCHED / (len(self._kept) + quota)
            if searched := min(quota, int(share * quota + self._random.random())):
                self._search(batch, searched, labels)
            self._fill(batch, goal)
        elif not self._window or (quota > 0 and not self._search(batch, quota, labels)):
            self._sieve.sift(batch, limits, blind, self._kept, labels)

    def _fill(self, window: Batch, goal: int) -> None:
        """Keep typical rows, until there are `goal` rows, with each class near its share."""
        seen, kept = self._runs.counts, self._kept.rows
        if kept.size < goal:
            owed = seen / seen.sum() * goal - np.bincount(kept.codes, minlength=len(seen))
            window = window.take(~np.isin(window.positions, kept.positions))
            self._keep(window.take(typical_rows(window, goal - kept.size, owed)))

    def _limits(self, positions: np.ndarray) -> np.ndarray:
        """How many rows may have been kept by each of these places in the stream."""
        paced = pace(self._rate, positions)
        unseen = 0 if self._declared is None else len(self._declared) - self._class_count
        return paced - unseen if self._limit == np.inf else paced.clip(max=self._limit - unseen)

    def _search(self, window: Batch, quota: int, labels: np.ndarray) -> bool:
        """Keep `quota` rows of the window, unless a search is not worth its work."""
        if len(labels) < 2:
            return False
        kept, width = self._kept.rows, window.X.size / window.size
        count = kept.size + self._recent.size + window.size
        if work := window_work(self._template, np.bincount(kept.codes), quota, count, width):
            model = for_codes(self._template, labels)
            rows = self._store(kept, self._recent, window).rows
            # The kept rows are no fair sample, but may be all that there is of a class.
            weights = np.full(rows.size, 1e-3)
            weights[kept.size :] = self._standing(rows.codes[kept.size :], window.size)
            weights *= error_costs(model, self._runs.counts)[rows.codes]
            table = Candidates(rows.X, rows.codes, weights, np.arange(count) >= count - window.size)
            found = window_rows(model, table, kept.size, quota, work, self._random)
            self._keep(rows.take(found))
        return bool(work)
