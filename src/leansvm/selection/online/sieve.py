"""Decide on each row of a stream at once: draw among the rows inside the margin, at a set pace.

Rows outside the margin change nothing, so a random share of those inside it gives the model that
the same share of all rows would. Unlike a choice of the largest losses, it does not collect noise.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.selection.draws import class_ranks, promise
from leansvm.selection.models import Model
from leansvm.selection.online.batches import Batch, Store
from leansvm.selection.online.learners import learner_for

# The model is trained again when the kept rows have grown by this share, or by one.
_GROWTH = 0.05
_LONGEST_LOOK = 8192
# How many rows the draw lags behind the pace when it runs at the set rate.
_LAG = 2.0
# A run of one class means a sorted stream once this many rows of others should have come.
_SORTED = 50


def pace(rate: float, positions: np.ndarray) -> np.ndarray:
    """How many rows an even pace has kept by each of these places in the stream."""
    return np.floor(rate * (positions + 1) + 1e-9).astype(int)


def stride(kept: int) -> int:
    """How many more rows may be kept before the model has to be renewed."""
    return max(1, int(_GROWTH * kept))


class Lottery:
    """Draws about the share `rate` of the rows, each in proportion to its promise."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        # The running mean of the promises, and their count.
        self._usual = np.zeros(2)

    def look(self, most: int) -> int:
        """How many rows to score, to draw `most`. Scores beyond the next model are wasted."""
        return min(int(2 * most / self._rate) + 16, _LONGEST_LOOK)

    def draw(
        self, promises: np.ndarray, draws: np.ndarray, room: np.ndarray, most: int
    ) -> np.ndarray:
        """The places of up to `most` rows, and of at most `room[i]` up to row i."""
        places = np.empty(most, np.int64)
        return places[: _draw(promises, draws, room, self._rate, self._usual, places)]


class Sieve:
    """A lottery on the promises that the model of the kept rows gives."""

    def __init__(self, template: Model, rate: float, random: np.random.Generator) -> None:
        self._learner, self._lottery, self._random = learner_for(template), Lottery(rate), random
        self._due, self._classes = 0, 0

    def sift(
        self, batch: Batch, limits: np.ndarray, blind: np.ndarray, kept: Store, labels: np.ndarray
    ) -> None:
        """Add rows to `kept`, which has a row of each of `labels`.

        With row i, it may have `limits[i]` rows. Rows marked `blind` are drawn without the model.
        """
        draws, start = self._random.random(batch.size), 0
        while start < batch.size:
            if len(kept) >= self._due or len(labels) > self._classes:
                self._due, self._classes = len(kept) + stride(len(kept)), len(labels)
                if len(labels) > 1:
                    self._learner.train(kept.rows, labels)
            most = self._due - len(kept)
            part = slice(start, start + self._lottery.look(most))
            ahead = batch.take(part)
            promises = np.full(ahead.size, np.nan)
            if len(labels) > 1:
                margins = 1 - self._learner.losses(ahead.X, ahead.codes)
                promises = np.where(blind[part], np.nan, promise(margins, len(labels)))
            places = self._lottery.draw(promises, draws[part], limits[part] - len(kept), most)
            kept.add(ahead.take(places))
            start += places[-1] + 1 if len(places) == most else ahead.size


@compiled
def _draw(
    promises: np.ndarray,
    draws: np.ndarray,
    room: np.ndarray,
    rate: float,
    usual: np.ndarray,
    places: np.ndarray,
) -> int:
    """List rows to keep in `places`, and count them. A promise of NaN stands for the usual one."""
    count = 0
    for i in range(len(promises)):
        chance = rate
        if not np.isnan(promises[i]):
            usual[1] += 1
            usual[0] += (promises[i] - usual[0]) * max(1 / usual[1], rate / 8)
            chance *= promises[i] / usual[0]
        # Unspent room raises the chance, which holds the pace when promising rows are few.
        if draws[i] < chance * (room[i] - count) / min(_LAG, 1 / rate):
            places[count] = i
            count += 1
            if count == len(places):
                break
    return count


class Runs:
    """Counts the classes of a stream, and notices where it is sorted by class.

    There, hard rows of one class would have none of the others to balance them.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(0, int)
        self._code, self._begun = -1, 0

    def mark(self, batch: Batch) -> np.ndarray:
        """Take the next rows, and mark those that end a run too long for chance."""
        _, codes, positions = batch
        counts = np.bincount(codes, minlength=len(self.counts))
        before = np.append(self.counts, np.zeros(len(counts) - len(self.counts), int))
        others = 1 - (before[codes] + class_ranks(codes) + 1) / (positions + 1)
        turns = np.diff(codes, prepend=self._code) != 0
        begun = np.maximum.accumulate(np.where(turns, positions, self._begun))
        self.counts, self._code, self._begun = before + counts, codes[-1], begun[-1]
        return (positions - begun) * others > _SORTED
