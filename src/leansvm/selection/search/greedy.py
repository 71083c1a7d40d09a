"""The search behind the budgeted selectors: add and drop rows to lower a smoothed error.

Rows join and leave in batches. Each candidate is tried by itself, on a sample of the margins, and a
batch is picked from those trials. The larger the batch beside the work allowed, the fewer the
trials, until the batch is simply drawn.
"""

from typing import Any, NamedTuple

import numpy as np

from leansvm.kernels.threads import Team, one_blas_thread, thread_count
from leansvm.model.matrices import Matrix
from leansvm.selection.draws import dealt, sampling_weights
from leansvm.selection.models import Model, error_costs
from leansvm.selection.search.pair_trials import PairTrials
from leansvm.selection.search.smoothed import Smoothed
from leansvm.selection.search.trials import Costs, RefitTrials, in_pairs

# A batch, as a share of the kept rows: while they grow, and at the first swap.
_GROWTH, _SWAP = 0.4, 0.25
# Where the work allows, so many rows are tried for each that is wanted, and so many at the least.
_TRIES_A_ROW, _LEAST_TRIES = 20, 1000
# The search ends after so many swaps without a gain.
_PATIENCE = 30
# Trials are cut so that the work pays for about so many swaps.
_LEAST_SWAPS = 6
# The margins to watch: a base, and more for each kept row and each pair of classes.
_WATCHED, _WATCHED_A_ROW, _WATCHED_A_PAIR = 2000, 6, 150
# The most changes of margins to hold at once.
_ROOM = 2**25


class Candidates(NamedTuple):
    """The rows of a search. Every code from 0 has some."""

    X: Matrix
    codes: np.ndarray
    #: What an error on each row costs. All are positive.
    weights: np.ndarray
    #: Marks the rows that may be added and dropped.
    movable: np.ndarray


def search_costs(model: Model, sizes: np.ndarray, rows: int, width: float) -> Costs:
    """The work of the parts of a search, with so many kept rows of each class."""
    return _trials_class(model, len(sizes)).costs(sizes, rows, width, _watch_count(sizes, rows))


def _trials_class(model: Any, classes: int) -> Any:
    return PairTrials if in_pairs(model, classes) and not callable(model.kernel) else RefitTrials


def _watch_count(sizes: np.ndarray, rows: int) -> int:
    pairs = len(sizes) * (len(sizes) - 1) // 2
    wanted = _WATCHED + _WATCHED_A_ROW * int(sizes.sum()) + _WATCHED_A_PAIR * pairs
    return min(wanted, 8000 * pairs, rows * (len(sizes) - 1))


class Search:
    """Searches a table. The model's gamma is a number, and its `class_weight` speaks of codes."""

    def __init__(
        self, model: Model, table: Candidates, work: float, random: np.random.Generator
    ) -> None:
        """`work` is about that of all runs."""
        self._model, self._table, self._random = model, table, random
        self._classes = int(table.codes.max()) + 1
        self._team = Team(thread_count(getattr(model, "n_jobs", None)))
        trials = _trials_class(model, self._classes)
        self._trials = trials(model, table.X, table.codes, self._team, work)
        sizes = np.bincount(table.codes, table.movable).clip(1)
        self._class_costs = error_costs(model, sizes)

    @one_blas_thread
    def run(
        self, start: np.ndarray, size: int, growth: float, work: float, most_swaps: int
    ) -> np.ndarray:
        """Grow the rows `start` to `size`, and then swap rows, with about so much work for each."""
        self._fit(start)
        rounds = 1 + np.log(size / len(start)) / np.log1p(_GROWTH)
        while (missing := size - len(self._kept)) > 0:
            self._add(min(missing, max(1, int(_GROWTH * len(self._kept)))), growth / rounds)

        movable = np.count_nonzero(self._table.movable[self._kept])
        # A swap adds before it drops, so that it can keep every row that it had.
        batch = min(max(1, int(_SWAP * movable)), np.sum(self._table.movable) - movable)
        costs, tries = self._costs(), self._tries((batch + 1) // 2, work / _LEAST_SWAPS)
        swap_work = 2 * (costs.fit + costs.setup) + (tries + movable) * costs.trial
        swaps = min(most_swaps, int(work / swap_work)) if 0 < batch < tries else 0
        best = self._smoothed.error, self._kept, 0
        for swap in range(swaps):
            if swap > best[2] + _PATIENCE:
                break
            self._add(max(1, int(batch * (1 - swap / swaps))), work / _LEAST_SWAPS)
            self._drop(len(self._kept) - size)
            if self._smoothed.error < best[0]:
                best = self._smoothed.error, self._kept, swap
        return best[1]

    def _fit(self, kept: np.ndarray) -> None:
        codes = self._table.codes
        self._kept, self._sizes = kept, np.bincount(codes[kept])
        self._margins = self._trials.fit(kept)
        self._smoothed = Smoothed(self._margins, codes, self._table.weights)

    def _costs(self) -> Costs:
        rows = len(self._margins)
        return search_costs(self._model, self._sizes, rows, self._table.X.size / rows)

    def _tries(self, count: int, work: float) -> int:
        """How many rows to try, to choose `count` of them."""
        room = _ROOM * self._classes / (2 * _watch_count(self._sizes, len(self._margins)))
        return int(min(max(_LEAST_TRIES, _TRIES_A_ROW * count), work / self._costs().trial, room))

    def _add(self, count: int, work: float) -> None:
        unused = self._table.movable.copy()
        unused[self._kept] = False
        rows = np.flatnonzero(unused)
        weights = sampling_weights(self._margins.min(axis=1)[rows], self._classes)
        weights *= self._class_costs[self._table.codes[rows]]
        rows = rows[dealt(self._table.codes[rows], weights, self._random)]
        tries = self._tries(count, work)
        added = self._best(rows[:tries], count) if tries > 1.5 * count else rows[:count]
        self._fit(np.concatenate([self._kept, added]))

    def _drop(self, count: int) -> None:
        _, codes, _, movable = self._table
        rows = self._kept[movable[self._kept] & (self._sizes[codes[self._kept]] > 1)]
        rows = rows[dealt(codes[rows], np.ones(len(rows)), self._random)]
        # No class may be dealt all its rows, so each one's last row goes to the back.
        lasts = np.zeros(len(rows), bool)
        lasts[len(rows) - 1 - np.unique(codes[rows[::-1]], return_index=True)[1]] = True
        lasts &= (np.bincount(codes[rows], minlength=self._classes) == self._sizes)[codes[rows]]
        dropped = self._best(rows[np.argsort(lasts, kind="stable")], count)
        self._fit(self._kept[~np.isin(self._kept, dropped)])

    def _best(self, tried: np.ndarray, count: int) -> np.ndarray:
        """Choose `count` rows. A batch has as many of each class as the first `count` rows do."""
        if len(tried) <= count:
            return tried
        watch = self._smoothed.watch(_watch_count(self._sizes, len(self._margins)), self._random)
        if not len(watch.rows):
            return tried[:count]
        groups = self._table.codes[tried] if count > 1 else np.zeros(len(tried), int)
        quotas = np.bincount(groups[:count], minlength=self._classes)
        effects = self._trials.changes(tried, watch)
        return tried[self._smoothed.pick(watch, effects, groups, quotas, self._team)]
