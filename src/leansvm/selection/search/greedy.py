"""The search behind the budgeted selectors: add and drop rows to lower a smoothed error.

Rows join and leave in batches. Each candidate is tried by itself, on a sample of the margins, and a
batch is picked from those trials. The larger the batch beside the work allowed, the fewer the
trials, until the batch is simply drawn.
"""

from typing import Any, NamedTuple

import numpy as np

from leansvm.kernels.threads import one_blas_thread
from leansvm.model.matrices import Matrix
from leansvm.selection.draws import dealt, sampling_weights
from leansvm.selection.models import Model, error_costs
from leansvm.selection.search.pair_trials import PairTrials
from leansvm.selection.search.smoothed import Watch, pick, smoothed_error
from leansvm.selection.search.trials import Costs, RefitTrials, Watched, in_pairs

# A batch, as a share of the kept rows: while they grow, and at the first swap.
_GROWTH, _SWAP = 0.2, 0.25
# Where the work allows, so many rows are tried for each that is wanted, and so many at the least.
_TRIES_A_ROW, _LEAST_TRIES = 20, 1000
# The search ends after so many swaps without a gain.
_PATIENCE = 30
# The width of the smooth step, as a share of the mean margin.
_WIDTH = 0.5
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
    wanted = 3000 + 15 * int(sizes.sum()) + 300 * pairs
    return min(wanted, 8000 * pairs, rows * (len(sizes) - 1))


class Search:
    """Searches a table. The model's gamma is a number, and its `class_weight` speaks of codes."""

    def __init__(self, model: Model, table: Candidates, random: np.random.Generator) -> None:
        self._model, self._table, self._random = model, table, random
        self._classes = int(table.codes.max()) + 1
        self._trials = _trials_class(model, self._classes)(model, table.X, table.codes)
        sizes = np.bincount(table.codes, table.movable).clip(1)
        self._class_costs = error_costs(model, sizes)
        self._members = (table.codes == np.arange(self._classes)[:, None]) * table.weights

    @one_blas_thread
    def run(self, start: np.ndarray, size: int, work: float, most_swaps: int) -> np.ndarray:
        """Grow the rows `start` to `size`, and then swap rows, for up to about `work` each."""
        self._fit(start)
        rounds = 1 + np.log(size / len(start)) / _GROWTH
        while (missing := size - len(self._kept)) > 0:
            self._add(min(missing, max(1, int(_GROWTH * len(self._kept)))), work / rounds)

        movable = np.count_nonzero(self._table.movable[self._kept])
        # A swap adds before it drops, so that it can keep every row that it had.
        batch = min(max(1, int(_SWAP * movable)), np.sum(self._table.movable) - movable)
        costs, tries = self._costs(), self._tries((batch + 1) // 2, work / 6)
        swap_work = 2 * (costs.fit + costs.setup) + (tries + movable) * costs.trial
        swaps = min(most_swaps, int(work / swap_work)) if 0 < batch < tries else 0
        best = self._error, self._kept, 0
        for swap in range(swaps):
            if swap > best[2] + _PATIENCE:
                break
            self._add(max(1, int(batch * (1 - swap / swaps))), work / 6)
            self._drop(len(self._kept) - size)
            if self._error < best[0]:
                best = self._error, self._kept, swap
        return best[1]

    def _fit(self, kept: np.ndarray) -> None:
        codes = self._table.codes
        self._kept, self._sizes = kept, np.bincount(codes[kept])
        self._margins = self._trials.fit(kept)
        lengths = np.abs(self._margins)
        lengths[np.arange(len(codes)), codes] = 0
        sums, totals = self._members @ lengths, self._members.sum(axis=1)
        self._widths = _WIDTH * (sums + sums.T) / (totals + totals[:, None]) + 1e-9
        self._scaled = self._margins / self._widths[codes]
        self._error = smoothed_error(self._scaled, self._table.weights)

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
        """Choose `count` rows. A batch has as many of each class as the first `count` rows have.

        A row shifts all scores toward its class. In a batch those shifts mostly cancel, so they are
        left out of the trials. Judged with them, the rows of a class that already wins everything
        look harmless, and take the whole budget.
        """
        if len(tried) <= count or not (sample := self._sample()):
            return tried[:count]
        effects = []
        results = self._trials.changes(tried, [pair for pair, _ in sample])
        for (pair, weights), (trials, changes) in zip(sample, results, strict=True):
            if len(trials):
                changes[tried[trials, None] == pair.rows] = 0  # No row vouches for itself.
                if count > 1:
                    signs = np.where(pair.rivals == pair.second, 1, -1).astype(np.float32)
                    shares = (signs * weights / weights.sum()).astype(np.float32)
                    changes -= np.outer(changes @ shares, signs)
                width = self._widths[pair.first, pair.second]
                watch = Watch(self._margins[pair.rows, pair.rivals], weights, width)
                effects.append((watch, trials, changes))
        groups = self._table.codes[tried] if count > 1 else np.zeros(len(tried), int)
        return tried[pick(effects, groups, np.bincount(groups[:count], minlength=self._classes))]

    def _sample(self) -> list[tuple[Watched, np.ndarray]]:
        """Draw margins to watch, mostly small ones, with weights that undo that bias."""
        _, codes, weights, _ = self._table
        far = np.abs(self._scaled).clip(1)
        chances = weights[:, None] / np.where(self._scaled > 0, far * far * far, far)
        wanted = _watch_count(self._sizes, len(codes))
        for _ in range(3):
            chances = np.minimum(chances * (wanted / chances.sum()), 1)
        rows, rivals = np.nonzero(self._random.random(chances.shape) < chances)
        weights = weights[rows] / chances[rows, rivals]
        names = np.minimum(codes[rows], rivals) * self._classes + np.maximum(codes[rows], rivals)
        order = np.argsort(names, kind="stable")
        names, starts = np.unique(names[order], return_index=True)
        firsts, seconds = (part.tolist() for part in np.divmod(names, self._classes))
        return [
            (Watched(first, second, rows[part], rivals[part]), weights[part])
            for first, second, part in zip(
                firsts, seconds, np.split(order, starts)[1:], strict=True
            )
        ]
