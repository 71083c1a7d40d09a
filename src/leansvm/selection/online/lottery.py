"""Decide on each row of a stream at once: draw among the rows inside the margin, at a set pace.

Rows outside the margin change nothing, so a random share of those inside it gives the model that
the same share of all rows would. Unlike a choice of the largest losses, it does not collect noise.
"""

import numpy as np

from leansvm.kernels.jit import compiled

# The model is trained again when the kept rows have grown by this share, or by one.
_GROWTH = 0.05
_LONGEST_LOOK = 8192
# How many rows the draw lags behind the pace when it runs at the set rate.
_LAG = 2.0


def pace(rate: float, positions: np.ndarray) -> np.ndarray:
    """How many rows an even pace has kept by each of these places in the stream."""
    return np.floor(rate * (positions + 1) + 1e-9).astype(int)


def stride(kept: int) -> int:
    """How many more rows may be kept before the model has to be renewed."""
    return max(1, int(_GROWTH * kept))


class Lottery:
    """Draws about the share `rate` of the rows, each in proportion to its sampling weight."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        # The running mean of the weights, and their count.
        self._usual = np.zeros(2)

    def look(self, most: int) -> int:
        """How many rows to score, to draw `most`. Scores beyond the next model are wasted."""
        return min(int(2 * most / self._rate) + 16, _LONGEST_LOOK)

    def draw(
        self, weights: np.ndarray, draws: np.ndarray, room: np.ndarray, most: int
    ) -> np.ndarray:
        """The places of up to `most` rows, and of at most `room[i]` up to row i."""
        places = np.empty(most, np.int64)
        return places[: _draw(weights, draws, room, self._rate, self._usual, places)]


@compiled
def _draw(
    weights: np.ndarray,
    draws: np.ndarray,
    room: np.ndarray,
    rate: float,
    usual: np.ndarray,
    places: np.ndarray,
) -> int:
    """List rows to keep in `places`, and count them. A weight of NaN stands for the usual one."""
    count = 0
    for i in range(len(weights)):
        chance = rate
        if not np.isnan(weights[i]):
            usual[1] += 1
            usual[0] += (weights[i] - usual[0]) * max(1 / usual[1], rate / 8)
            chance *= weights[i] / usual[0]
        # Unspent room raises the chance, which holds the pace when heavy rows are few.
        if draws[i] < chance * (room[i] - count) / min(_LAG, 1 / rate):
            places[count] = i
            count += 1
            if count == len(places):
                break
    return count
