"""Decide on each row of a stream at once: draw among the rows inside the margin, at a set pace.

A random share of the rows inside the margin gives the model that the same share of all rows would,
since the others change nothing. So the draw is no worse than random rows, even with noisy labels.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.selection.search import P

# A run of one class means a sorted stream once this many rows of others should have come.
_SORTED = 50


class Sieve:
    """Draws about the share `rate` of the rows, each in proportion to its promise."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._usual = np.zeros(2)

    def draw(self, promises, draws, room, most):
        """Return the places of the rows to keep, at most `most`; the last of those ends the scan.

        `draws` are uniform numbers, and `room[i]` rows may be kept up to row i.
        """
        return _draw(promises, draws, room, most, self._rate, self._usual, P["lag"])


@compiled
def _draw(promises, draws, room, most, rate, usual, lag):
    places, count = np.empty(most, np.int64), 0
    for i in range(len(promises)):
        if not np.isnan(promises[i]):
            usual[0] += (promises[i] - usual[0]) * max(1 / (usual[1] + 1), rate / 8)
            usual[1] += 1
        chance = rate if np.isnan(promises[i]) else rate * promises[i] / usual[0]
        # Unspent room raises the chance, which holds the pace when promising rows are few.
        if draws[i] < chance * (room[i] - count) / lag:
            places[count] = i
            count += 1
            if count == most:
                break
    return places[:count]


class Runs:
    """Counts the classes of a stream, and notices where it is sorted by class."""

    def __init__(self) -> None:
        self.counts = np.zeros(0, int)
        self._code, self._begun = -1, 0

    def sorted(self, codes: np.ndarray) -> np.ndarray:
        """Take the next codes, and mark those that end a run too long for chance."""
        seen = int(self.counts.sum())
        self.counts = np.pad(self.counts, (0, max(0, codes.max() + 1 - len(self.counts))))
        order = np.argsort(codes, kind="stable")
        earlier = np.empty(len(codes), int)
        earlier[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
        positions = seen + np.arange(len(codes))
        others = 1 - (self.counts[codes] + earlier + 1) / (positions + 1)
        turns = np.diff(codes, prepend=self._code) != 0
        begun = np.maximum.accumulate(np.where(turns, positions, self._begun))
        self.counts += np.bincount(codes, minlength=len(self.counts))
        self._code, self._begun = codes[-1], begun[-1]
        return (positions - begun) * others > _SORTED
