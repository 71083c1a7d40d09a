"""The smoothed error, and the choice of a batch of trials that lowers it.

A margin counts through a smooth step whose width is a share of its pair's mean margin, so that a
model gains nothing by being steep. A row's *losses* are the sum of those steps over its rivals, and
its error grows ever less with them, since a row that is wrong anyway cannot go wrong twice.
"""

import heapq

import numpy as np

from leansvm.kernels.jit import compiled, summing
from leansvm.kernels.threads import Team, parts
from leansvm.selection.search.watch import Effects, Watch

# The width of the step, as a share of the mean margin, and how soon a row's error levels off.
_WIDTH, _LEVELLING = 0.5, 0.5


class Smoothed:
    """The error of a model with these margins, and how much each of them matters to it."""

    def __init__(self, margins: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        self._margins, self._codes, classes = margins, codes, margins.shape[1]
        sums, totals = np.zeros((classes, classes)), np.bincount(codes, weights, classes)
        _add_lengths(margins, codes, weights, sums)
        self._widths = _WIDTH * (sums + sums.T) / (totals + totals[:, None]) + 1e-9
        self._stakes, self._nearness = np.empty((2, *margins.shape), np.float32)
        self.error = _assess(
            margins, codes, weights, 1 / self._widths, _LEVELLING, self._stakes, self._nearness
        )

    def watch(self, count: int, random: np.random.Generator) -> Watch:
        """Draw about so many margins, mostly small ones, with weights that undo that bias."""
        chances = self._stakes * self._nearness
        for _ in range(3):
            np.minimum(chances * np.float32(count / chances.sum()), 1, out=chances)
        drawn = np.flatnonzero(random.random(chances.shape, np.float32) < chances)
        weights = self._stakes.flat[drawn] / chances.flat[drawn]
        return Watch.of(*np.divmod(drawn, chances.shape[1]), weights, self._codes, self._margins)

    def pick(
        self, watch: Watch, effects: Effects, groups: np.ndarray, quotas: np.ndarray, team: Team
    ) -> np.ndarray:
        """Pick `quotas[g]` trials of each group g, one by one, as if their changes added up.

        A row shifts all scores toward its class. In a batch those shifts mostly cancel, so they are
        left out of the trials. Judged with them, the rows of a class that already wins everything
        look harmless, and take the whole budget.
        """
        sizes = np.add.reduceat(np.abs(watch.weights * watch.scores), watch.starts[:-1])
        ratios = self._widths[watch.firsts, watch.seconds] / (sizes + 1e-30)
        wins, count = np.empty(len(effects.trials)), int(quotas.sum())

        def judge(part: slice) -> None:
            _judge(watch, effects, ratios, count > 1, part.start, wins[part])

        team.map(judge, parts(len(wins), 20 * len(effects.changes) / max(len(wins), 1), team))
        order, picked = np.argsort(effects.trials, kind="stable"), np.empty(count, int)
        starts = np.searchsorted(effects.trials[order], np.arange(len(groups) + 1))
        _pick(watch, effects, ratios, wins, order, starts, groups, quotas.copy(), picked)
        return picked


@summing
def _add_lengths(
    margins: np.ndarray, codes: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    for row, code in enumerate(codes):
        for rival in range(margins.shape[1]):
            sums[code, rival] += weights[row] * abs(margins[row, rival]) if rival != code else 0


@summing
def _assess(
    margins: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    steepness: np.ndarray,
    levelling: float,
    stakes: np.ndarray,
    nearness: np.ndarray,
) -> float:
    """Return the error. Fill in what it would cost to lose each margin, and how near that is."""
    error, steps = 0.0, np.empty(margins.shape[1])
    for row, code in enumerate(codes):
        losses = 0.0
        for rival in range(len(steps)):
            scaled = margins[row, rival] * steepness[code, rival]
            u, far = min(max(scaled, -1.0), 1.0), max(abs(scaled), 1.0)
            nearness[row, rival] = 1 / (far * far * far if scaled > 0 else far)
            steps[rival] = (2 - u * (3 - u * u)) / 4
            losses += steps[rival]
        for rival in range(len(steps)):
            stakes[row, rival] = weights[row] / (1 + levelling * (losses - steps[rival])) ** 2
        error += weights[row] * losses / (1 + levelling * max(losses - 1, 0.0))
    return error


@summing
def _wins(watch: Watch, pair: int, changes: np.ndarray, ratio: float) -> float:
    """The weighted sum of the smooth step of a pair's changed margins."""
    own = slice(watch.starts[pair], watch.starts[pair + 1])
    scores, weights, one = watch.scores[own], watch.weights[own], np.float32(1)
    size = total = np.float32(0)
    for j in range(len(scores)):
        size += abs(weights[j] * (scores[j] + changes[j]))
    steepness = np.float32(1 / (ratio * size + 1e-9))
    for j in range(len(scores)):
        u = min(max((scores[j] + changes[j]) * steepness, -one), one)
        total += weights[j] * u * (np.float32(3) - u * u)
    return float(total)


@summing
def _judge(
    watch: Watch, effects: Effects, ratios: np.ndarray, centred: bool, first: int, wins: np.ndarray
) -> None:
    """Fill in the wins of the lines from `first` on, after taking out their shifts if `centred`."""
    for line in range(first, first + len(wins)):
        pair = effects.pairs[line]
        changes = effects.changes[effects.starts[line] : effects.starts[line + 1]]
        weights = watch.weights[watch.starts[pair] :]
        if centred:
            shift = total = np.float32(0)
            for j in range(len(changes)):
                shift, total = shift + changes[j] * abs(weights[j]), total + abs(weights[j])
            shift /= total
            for j in range(len(changes)):
                changes[j] -= shift
        wins[line - first] = _wins(watch, pair, changes, ratios[pair])


@compiled
def _pick(
    watch: Watch,
    effects: Effects,
    ratios: np.ndarray,
    wins: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    left: np.ndarray,
    picked: np.ndarray,
) -> None:
    """Trial t has the lines `order[starts[t]:starts[t + 1]]`. Only the largest gain is renewed."""
    now, still = np.empty(len(ratios)), np.zeros(len(watch.rows), np.float32)
    for pair in range(len(now)):
        now[pair] = _wins(watch, pair, still, ratios[pair])
    heap, count = [(0.0, 0, 0) for _ in range(0)], 0
    for trial in range(len(groups)):
        loss = 0.0
        for line in order[starts[trial] : starts[trial + 1]]:
            loss += now[effects.pairs[line]] - wins[line]
        heapq.heappush(heap, (loss, trial, 0))
    while count < len(picked):
        _, trial, as_of = heapq.heappop(heap)
        if not left[groups[trial]]:
            continue
        loss = 0.0
        for line in order[starts[trial] : starts[trial + 1]]:
            pair = effects.pairs[line]
            changes = effects.changes[effects.starts[line] : effects.starts[line + 1]]
            if as_of < count:
                wins[line] = _wins(watch, pair, changes, ratios[pair])
                loss += now[pair] - wins[line]
            else:
                now[pair], scores = wins[line], watch.scores[watch.starts[pair] :]
                for j in range(len(changes)):
                    scores[j] += changes[j]
        if as_of < count:
            heapq.heappush(heap, (loss, trial, count))
        else:
            picked[count], count = trial, count + 1
            left[groups[trial]] -= 1
