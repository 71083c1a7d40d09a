"""The smoothed error, and the choice of a batch of trials that lowers it.

The error is counted for each pair of classes. A margin counts through a smooth step whose width is
a share of the pair's mean margin, so that a model gains nothing by being steep.
"""

import heapq

import numpy as np

from leansvm.kernels.jit import summing


class Watch:
    """The watched margins of one pair of classes, as the trials picked so far would leave them."""

    def __init__(self, margins: np.ndarray, weights: np.ndarray, width: float) -> None:
        self._margins, self._weights = margins.astype(np.float32), weights.astype(np.float32)
        self._ratio = float(width / (weights @ np.abs(margins) + 1e-30))
        self.apply(np.zeros((1, len(margins)), np.float32))

    def gains(self, changes: np.ndarray) -> np.ndarray:
        """How far each line of changes would lower the error."""
        return self._wins(changes) - self._now

    def apply(self, change: np.ndarray) -> None:
        self._now = self._wins(change)[0]
        self._margins += change[0]

    def _wins(self, changes: np.ndarray) -> np.ndarray:
        _count_wins(
            self._margins, changes, self._weights, self._ratio, wins := np.empty(len(changes))
        )
        return wins


def smoothed_error(scaled: np.ndarray, weights: np.ndarray) -> float:
    """The error of margins that are given in widths, a line for each row."""
    u = scaled.clip(-1, 1)
    return float(np.sum(weights @ (2 - u * (3 - u * u))))


def pick(
    effects: list[tuple[Watch, np.ndarray, np.ndarray]], groups: np.ndarray, quotas: np.ndarray
) -> list[int]:
    """Pick `quotas[g]` trials of each group g, one by one, as if their changes added up.

    An effect is a watch, the trials that touch it, and their changes. A gain is brought up to date
    only when it is the largest.
    """
    gains = np.zeros(len(groups))
    touched: list[list[tuple[Watch, np.ndarray]]] = [[] for _ in groups]
    for watch, trials, changes in effects:
        gains[trials] += watch.gains(changes)
        for trial, change in zip(trials.tolist(), changes[:, None], strict=True):
            touched[trial].append((watch, change))

    heap = sorted((-gain, trial, 0) for trial, gain in enumerate(gains.tolist()))
    left, wanted = quotas.tolist(), quotas.sum()
    picked: list[int] = []
    while len(picked) < wanted:
        _, trial, as_of = heapq.heappop(heap)
        if left[groups[trial]] and as_of == len(picked):
            left[groups[trial]] -= 1
            picked.append(trial)
            for watch, change in touched[trial]:
                watch.apply(change)
        elif left[groups[trial]]:
            gain = sum(watch.gains(change)[0] for watch, change in touched[trial])
            heapq.heappush(heap, (-gain, trial, len(picked)))
    return picked


@summing
def _count_wins(
    margins: np.ndarray, changes: np.ndarray, weights: np.ndarray, ratio: float, wins: np.ndarray
) -> None:
    """For each line of changes, the weighted sum of the smooth step of the changed margins."""
    one = np.float32(1)
    for i in range(len(changes)):
        size = total = np.float32(0)
        for j in range(len(margins)):
            size += weights[j] * abs(margins[j] + changes[i, j])
        steepness = np.float32(1 / (ratio * size + 1e-9))
        for j in range(len(margins)):
            u = min(max((margins[j] + changes[i, j]) * steepness, -one), one)
            total += weights[j] * u * (np.float32(3) - u * u)
        wins[i] = total
