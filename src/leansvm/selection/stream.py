"""One pass over a stream, under a budget."""

import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from leansvm.estimators import validation as check
from leansvm.selection.base import BUDGET, rows_allowed
from leansvm.selection.batches import Batch, Store
from leansvm.selection.learners import learner_for
from leansvm.selection.models import Model
from leansvm.selection.online import OnlineSelector
from leansvm.selection.search import P, Table, promise, search
from leansvm.selection.sieve import Runs, Sieve
from leansvm.selection.trials import error_costs, for_codes, generator, trials_for, trial_costs

# Fewer rows than this cannot tell a good choice from a lucky one.
_LEAST_MEMORY = 100
_REFIT_GROWTH = 0.05
_LONGEST_LOOK = 8192


class StreamSelector(OnlineSelector):
    """Keep the most useful rows of a stream, in one pass and within a budget.

    The budget is spent at an even pace. Rows wait in a window, and those are kept whose refit does
    most for the error on all rows in memory. Without memory, or once so many rows are kept that one
    more matters little, rows are drawn from inside the margin, mostly near the boundary.

    Parameters
    ----------
    estimator : SVC or L1SVC, default=SVC()
        The model. `gamma="scale"` is resolved on the first 128 rows, which wait until then.
    budget : int or float, default=0.02
        The most rows to keep: a count over `horizon` rows, or as a float a share of the rows seen so
        far. The first row of each class is kept ahead of the pace, but never beyond a count. Give
        `classes` to `partial_fit` to reserve room for those rows.
    memory : int, default=2000
        The most rows to hold besides the kept ones. Half of them wait for a decision, and the others
        are the latest rows of each class. Below 100, each row is decided at once.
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
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.memory = memory
        self.horizon = horizon
        self.random_state = random_state

    def _open(self, X, y, declared, length) -> None:
        counted = isinstance(self.budget, Integral)
        if counted and not (self.horizon or length):
            raise ValueError(
                f"A budget of {self.budget} rows needs a horizon, the length of the stream. For an "
                "endless stream, give the budget as a share, such as 0.02."
            )
        if counted or length:
            rows_allowed(self.budget, length or 0, 2 if declared is None else len(declared))
        super()._open(X, y, declared, length)

    def _start(self, length: int | None) -> None:
        counted = isinstance(self.budget, Integral)
        self._limit = self.budget if counted else np.inf
        self._rate = min(1.0, self.budget / (self.horizon or length) if counted else self.budget)
        self._random, self._draws = generator(self.random_state).spawn(2)
        self._runs, self._sieve = Runs(), Sieve(self._rate)
        self._learner, self._learned, self._known = learner_for(self._template), 0, 0
        self._classes = 0
        self._waiting, self._recent = self._store(), self._store().rows

    def _store(self, *batches: Batch) -> Store:
        store = Store(self._kept.width, self._kept.dense)
        for batch in batches:
            store.add(batch)
        return store

    def _room(self, positions: np.ndarray) -> np.ndarray:
        """How many more rows may be kept, up to each of these places in the stream."""
        paced = np.floor(self._rate * (positions + 1) + 1e-6).astype(int)
        unseen = 0 if self._declared is None else len(self._declared) - self._classes
        if self._limit == np.inf:
            return paced - unseen - len(self._kept)
        return np.minimum(paced, self._limit - unseen) - len(self._kept)

    def _offer(self, batch: Batch) -> None:
        window = int(self.memory * P["win"]) if self.memory >= _LEAST_MEMORY else 0
        firsts = np.flatnonzero(self._opens_class(batch))
        start = 0
        while start < batch.size:
            if start in firsts:
                self._welcome(batch.take(slice(start, start + 1)))
            stop = firsts[firsts > start].min(initial=batch.size)
            if window:
                stop = min(stop, start + window - len(self._waiting))
                self._waiting.add(batch.take(slice(start, stop)))
                if len(self._waiting) == window:
                    self._drain()
            else:
                part = batch.take(slice(start, stop))
                self._sift(part, self._runs.sorted(part.codes))
            start = stop

    def _welcome(self, first: Batch) -> None:
        if len(self._kept) < self._limit:
            self._keep(first)
            self._classes += 1
        else:
            warnings.warn(
                f"The budget was spent before the class {self._labels.tolist()[first.codes[0]]!r} "
                "appeared, so none of its rows is kept. Pass classes= to reserve room.",
                stacklevel=5,
            )

    def _drain(self) -> None:
        window, self._waiting = self._waiting.rows, self._store()
        if not window.size:
            return
        ordered = self._runs.sorted(window.codes)
        unkept = ~self._opens_class(window)
        quota = min(int(self._room(window.positions[-1])), np.count_nonzero(unkept))
        if quota > 0 and not self._search(window, unkept, quota):
            self._sift(window, ordered, quota)
        held = self._store(self._recent, window).rows
        self._recent = held.take(_latest(held.codes, self.memory - int(self.memory * P["win"])))

    def _search(self, window: Batch, unkept: np.ndarray, quota: int) -> bool:
        kept = self._kept.rows
        if self._classes < 2:
            return False
        width = window.X.size / window.size
        linear = getattr(self._template, "kernel", None) == "linear"
        work = (min(max(P["A"] * width / 10, P["A"]), 2e9) if linear else 2e9) * np.log1p(
            quota / (20 + kept.size)
        )
        count = kept.size + self._recent.size + window.size
        fit, trial = trial_costs(
            self._template, np.bincount(kept.codes), count, width, count * (self._classes - 1)
        )
        if work < 3 * fit + 3 * quota * trial:
            return False
        rows = self._store(kept, self._recent, window).rows
        model = for_codes(self._template, self._labels[: self._classes])
        seen = self._runs.counts
        # Each class weighs as much as it does in the whole stream, however the stream is ordered.
        held = np.bincount(rows.codes[kept.size :], minlength=len(seen)).clip(1)
        weights = (seen / held)[rows.codes]
        weights[: kept.size] = 1e-3
        weights *= error_costs(model, seen)[rows.codes]
        table = Table(
            rows.codes, weights, np.concatenate([np.zeros(count - window.size, bool), unkept])
        )
        trials = trials_for(model, rows.X, rows.codes)
        found = search(
            trials,
            table,
            np.arange(kept.size),
            kept.size + quota,
            work / 2,
            P["swaps"],
            self._random,
        )
        self._keep(rows.take(np.sort(found[found >= kept.size])))
        return True

    def _sift(self, batch: Batch, ordered: np.ndarray, quota: int = 0) -> None:
        draws = np.where(self._opens_class(batch), np.inf, self._draws.random(batch.size))
        start = 0
        while start < batch.size and len(self._kept) < self._limit:
            due = self._learned + max(1, int(_REFIT_GROWTH * self._learned))
            if len(self._kept) >= due or self._known < self._classes:
                self._learned, self._known = len(self._kept), self._classes
                if self._classes > 1:
                    self._learner.train(self._kept.rows, self._labels)
                continue
            most = due - len(self._kept)
            part = slice(start, start + min(int(2 * most / self._rate) + 16, _LONGEST_LOOK))
            ahead = batch.take(part)
            promises = np.full(ahead.size, np.nan)
            if self._classes > 1:
                promises = promise(1 - self._learner.losses(ahead.X, ahead.codes))
                promises[ordered[part]] = np.nan
            places = self._sieve.draw(promises, draws[part], self._room(ahead.positions), most)
            self._keep(ahead.take(places))
            start += places[-1] + 1 if len(places) == most else ahead.size


def _latest(codes: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` rows: the last ones of each class, in numbers as even as can be."""
    order = np.argsort(codes, kind="stable")
    ages = np.cumsum(np.bincount(codes))[codes[order]] - np.arange(len(codes))
    return np.sort(order[np.argsort(ages, kind="stable")[:count]])
