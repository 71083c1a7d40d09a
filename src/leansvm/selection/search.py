"""The search behind the budgeted selectors: add and drop rows to lower a smoothed error.

The error is counted for each pair of classes, on margins divided by their mean size, so that a
model gains nothing by being steep. Rows join and leave in batches. Each row is tried by itself, and
a batch is then picked greedily, as if the changes that its rows make to the margins added up.
"""

import heapq
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import summing
from leansvm.selection.trials import Trials

P = dict(
    width=0.5,
    watch0=3000,
    watch1=15,
    watch2=300,
    growth=0.2,
    per=20,
    least=300,
    swap=0.25,
    spread=0.5,
    base=0.1,
    start=3,
    work=1.5e5,
    most=6e9,
    win=0.5,
    A=1e8,
    sw=0.5,
    lag=2.0,
    swaps=4,
    swidth=0.5,
)
# The most changes of margins to hold at once.
_ROOM = 2**25


def promise(margins: np.ndarray) -> np.ndarray:
    """How readily to draw rows with these least margins.

    Rows outside the margin would change nothing, and rows far on the wrong side are often noise.
    """
    inside = P["base"] + np.exp(-0.5 * (margins.clip(-9, 9) / P["spread"]) ** 2)
    return np.where(margins < 1, inside, 1e-3 / margins.clip(1) ** 4)


class Table(NamedTuple):
    """The rows of a search. Every class from 0 has some, with positive weights."""

    codes: np.ndarray
    #: What an error on each row costs.
    weights: np.ndarray
    #: The rows that may be added and dropped.
    open: np.ndarray


def search(
    trials: Trials,
    table: Table,
    start: np.ndarray,
    size: int,
    work: float,
    most_swaps: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Grow the rows `start` to `size`, and then swap rows, for about twice `work` in all."""
    state = _State(trials, table, random)
    state.fit(start)
    rounds = np.log(size / len(start)) / P["growth"]
    while (missing := size - len(state.kept)) > 0:
        state.add(min(missing, max(1, int(P["growth"] * len(state.kept)))), work / (1 + rounds))

    batch = max(1, P["swap"] * np.count_nonzero(table.open[state.kept]))
    fit, trial = state.costs()
    tries = state.tries(int(batch / 2), work / 6)
    swaps = (
        min(most_swaps, int(work / (2 * fit + (tries + 4 * batch) * trial))) if tries > batch else 0
    )
    best = state.error, state.kept
    for swap in range(swaps):
        state.add(max(1, int(batch * (1 - swap / swaps))), work / 6)
        state.drop(len(state.kept) - size)
        if state.error < best[0]:
            best = state.error, state.kept
    return best[1]


class _State:
    """Some kept rows, and the margins and the smoothed error of their model."""

    def __init__(self, trials: Trials, table: Table, random: np.random.Generator) -> None:
        self._trials, self._table, self._random = trials, table, random
        self._classes = table.codes.max() + 1
        self._members = (table.codes == np.arange(self._classes)[:, None]) * table.weights

    def fit(self, kept: np.ndarray) -> None:
        codes, weights, _ = self._table
        self.kept, self._margins = kept, self._trials.fit(kept)
        sizes = np.abs(self._margins)
        sizes[np.arange(len(codes)), codes] = 0
        sums, totals = self._members @ sizes, self._members.sum(axis=1)
        self._widths = P["width"] * (sums + sums.T) / (totals + totals[:, None]) + 1e-9
        self._scaled = self._margins / self._widths[codes]
        u = self._scaled.clip(-1, 1)
        self.error = float(np.sum(weights @ (2 - u * (3 - u * u))))

    def costs(self) -> tuple[float, float]:
        return self._trials.costs(np.bincount(self._table.codes[self.kept]), self._watch_count())

    def tries(self, count: int, work: float) -> int:
        """How many rows to try, to choose `count` of them."""
        room = _ROOM * self._classes / (2 * self._watch_count())
        return int(min(max(P["least"], P["per"] * count), work / self.costs()[1], room))

    def _watch_count(self) -> int:
        pairs = self._classes * (self._classes - 1) // 2
        wanted = P["watch0"] + P["watch1"] * len(self.kept) + P["watch2"] * pairs
        return min(wanted, 8000 * pairs, len(self._margins) * (self._classes - 1))

    def add(self, count: int, work: float) -> None:
        unused = self._table.open.copy()
        unused[self.kept] = False
        rows = np.flatnonzero(unused)
        keys = self._random.exponential(size=len(rows)) / promise(self._margins.min(axis=1)[rows])
        tries = self.tries(count, work)
        tried = rows[np.argsort(keys)[: tries if tries > 1.5 * count else count]]
        self.fit(np.concatenate([self.kept, self._best(tried, count)]))

    def drop(self, count: int) -> None:
        order = self._random.permutation(self.kept)
        order = order[np.argsort(self._table.open[order], kind="stable")]
        # One row of each class is safe, by preference one that could not be dropped anyway.
        tried = np.delete(order, np.unique(self._table.codes[order], return_index=True)[1])
        dropped = self._best(tried[self._table.open[tried]], count)
        self.fit(self.kept[~np.isin(self.kept, dropped)])

    def _best(self, tried: np.ndarray, count: int) -> np.ndarray:
        """Pick rows one by one. A gain is brought up to date only when it is the largest."""
        if not 0 < count < len(tried):
            return tried[:count]
        rows, rivals, weights = self._sample()
        margins, widths = self._margins[rows, rivals], self._widths[self._table.codes[rows], rivals]
        gains = np.zeros(len(tried))
        touched: list[list[tuple[_Watch, np.ndarray]]] = [[] for _ in tried]
        for trials, watched, changes in self._trials.effects(tried, rows, rivals):
            watch = _Watch(margins[watched], weights[watched], widths[watched[0]])
            gains[trials] += watch.gains(changes)
            for trial, change in zip(trials.tolist(), changes[:, None], strict=True):
                touched[trial].append((watch, change))

        heap = sorted((-gain, trial, 0) for trial, gain in enumerate(gains.tolist()))
        chosen: list[int] = []
        while len(chosen) < count:
            _, trial, as_of = heapq.heappop(heap)
            if as_of == len(chosen):
                chosen.append(trial)
                for watch, change in touched[trial]:
                    watch.apply(change)
            else:
                gain = sum(watch.gains(change)[0] for watch, change in touched[trial])
                heapq.heappush(heap, (-gain, trial, len(chosen)))
        return tried[chosen]

    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw margins to watch, mostly small ones, with weights that undo that bias."""
        weights, wanted = self._table.weights, self._watch_count()
        far = np.abs(self._scaled).clip(1)
        chances = weights[:, None] / np.where(self._scaled > 0, far * far * far, far)
        for _ in range(3):
            chances = np.minimum(chances * (wanted / chances.sum()), 1)
        rows, rivals = np.nonzero(self._random.random(chances.shape) < chances)
        return rows, rivals, weights[rows] / chances[rows, rivals]


class _Watch:
    """The watched margins of one pair of classes, as the rows picked so far would leave them."""

    def __init__(self, margins: np.ndarray, weights: np.ndarray, width: float) -> None:
        self._margins, self._weights = margins.astype(np.float32), weights.astype(np.float32)
        self._ratio = width / (weights @ np.abs(margins) + 1e-9)
        self.apply(np.zeros((1, len(margins)), np.float32))

    def gains(self, changes: np.ndarray) -> np.ndarray:
        return _wins(self._margins, changes, self._weights, self._ratio) - self._now

    def apply(self, change: np.ndarray) -> None:
        self._now = _wins(self._margins, change, self._weights, self._ratio)[0]
        self._margins += change[0]


@summing
def _wins(
    margins: np.ndarray, changes: np.ndarray, weights: np.ndarray, ratio: float
) -> np.ndarray:
    """For each line of changes, the weighted sum of a smooth step of the changed margins."""
    wins, one = np.empty(len(changes)), np.float32(1)
    for i in range(len(changes)):
        size = total = np.float32(0)
        for j in range(len(margins)):
            size += weights[j] * abs(margins[j] + changes[i, j])
        steepness = np.float32(1 / (ratio * size + 1e-9))
        for j in range(len(margins)):
            u = min(max((margins[j] + changes[i, j]) * steepness, -one), one)
            total += weights[j] * u * (np.float32(3) - u * u)
        wins[i] = total
    return wins
