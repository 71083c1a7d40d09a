"""The rules that admit rows of a stream, whether their model is trained here or at a hub.

A rule sees only the losses of the next rows: NaN where no model knows a row's class. It chooses
about `most` of them, and says how many it has passed by then, since the next model should judge
the others.
"""

from typing import NamedTuple

import numpy as np

from leansvm.selection.draws import class_ranks
from leansvm.selection.online.lottery import Lottery, pace

LONGEST_LOOK = 4096
# Without a horizon, a count is spent at first on one row in this many, and then ever more slowly.
_FIRST_GAP = 10
# A copy of a row on the margin has no loss, whichever way its score was rounded.
_ROUNDING = 1e-9


def exceeds(losses: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the rows that the hinge rule keeps."""
    return losses > threshold + _ROUNDING


class Scored(NamedTuple):
    """The next rows of a stream."""

    losses: np.ndarray
    codes: np.ndarray
    positions: np.ndarray
    #: For each row, how many of its class came before it.
    ranks: np.ndarray
    #: How readily to draw each row, or NaN to draw it without the model.
    weights: np.ndarray
    #: The places of the first rows of classes that the model will otherwise lack.
    firsts: np.ndarray

    def until(self, places: np.ndarray, most: int) -> tuple[np.ndarray, int]:
        """Stop at the first row of a class, which is chosen, or at the `most`th of these places."""
        places = np.union1d(places, self.firsts[:1])
        end = min([len(self.losses) - 1, *self.firsts[:1], *places[most - 1 : most]])
        return places[places <= end], int(end) + 1


class Admission:
    #: The most rows that may ever be chosen.
    limit = np.inf

    def wants_model(self, spent: int) -> bool:
        """Whether a model could change the choice."""
        return True

    def look(self, position: int, spent: int, most: int) -> int:
        """How many rows to score, from this place in the stream and with so many chosen."""
        raise NotImplementedError

    def choose(self, rows: Scored, spent: int, most: int, reserve: int) -> tuple[np.ndarray, int]:
        """The places of the chosen rows, in order, and the count of rows that are passed.

        `spent` is below the limit, of which `reserve` rows are needed for classes still to come.
        """
        raise NotImplementedError


class HingeRule(Admission):
    """As `HingeSelector`. Of a class without a model it takes the rows 1, 2, 4, 8 and so on."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold

    def look(self, position: int, spent: int, most: int) -> int:
        return min(2 * most * (position + 1) // (spent + 1) + 32, LONGEST_LOOK)

    def choose(self, rows: Scored, spent: int, most: int, reserve: int) -> tuple[np.ndarray, int]:
        doubling = np.isnan(rows.losses) & (rows.ranks & (rows.ranks + 1) == 0)
        return rows.until(np.flatnonzero(doubling | exceeds(rows.losses, self._threshold)), most)


class BudgetRule(Admission):
    """As `StreamSelector` draws rows, under a share, a count over a horizon, or a bare count.

    Where enough rows are at hand to earn one, it draws among them. Where they trickle in, each
    takes part in a lottery, so that none has to wait. In a stream with an `end`, they never do.
    """

    def __init__(
        self, budget: float, horizon: int | None, end: bool, random: np.random.Generator
    ) -> None:
        self._random, self._rate, self._tapers = random, budget, False
        if isinstance(budget, int):
            self.limit, self._tapers = budget, horizon is None
            self._rate = min(1.0, max(budget, 1) / horizon) if horizon else 1 / _FIRST_GAP
        self._window = 1 if end else min(int(1 / self._rate), LONGEST_LOOK)
        self._lottery = Lottery(self._rate)
        #: For each class, its share of the sampling weight so far less its rows, in rows.
        self._owed = np.zeros(0)

    def wants_model(self, spent: int) -> bool:
        return spent < self.limit and self._rate < 1

    def look(self, position: int, spent: int, most: int) -> int:
        if not self.wants_model(spent):
            return LONGEST_LOOK
        room = self._room(position + np.arange(LONGEST_LOOK - 1), spent, 0)
        return max(int(np.searchsorted(room, most)) + 1, self._window)

    def choose(self, rows: Scored, spent: int, most: int, reserve: int) -> tuple[np.ndarray, int]:
        room = self._room(rows.positions, spent, reserve)
        if len(room) < self._window:
            draws = self._random.random(len(room))
            return rows.until(self._lottery.draw(rows.weights, draws, room, most), most)
        firsts = rows.firsts[: int(min(self.limit - spent, len(room)))]
        quota = np.clip(room[-1], len(firsts), len(room)) - len(firsts)
        return np.union1d(firsts, self._draw(rows, quota, firsts)), len(room)

    def _room(self, positions: np.ndarray, spent: int, reserve: int) -> np.ndarray:
        """How many more rows may have been chosen by each of these places."""
        paced = pace(self._rate, positions)
        if self._tapers:
            paced = np.ceil(paced / (1 + paced / max(self.limit, 1)))
        return np.minimum(paced, self.limit - reserve).astype(np.int64) - spent

    def _draw(self, rows: Scored, quota: int, taken: np.ndarray) -> np.ndarray:
        # A window yields its quota anyway, so it can afford to be choosier than a lottery.
        codes, weights, known = rows.codes, rows.weights**2, ~np.isnan(rows.weights)
        weights[~known] = weights[known].mean() if known.any() else 1
        # Few rows at a time cannot give each class its share, so the rest is carried over.
        owed = np.bincount(codes, weights, len(self._owed)) * (quota / float(weights.sum()))
        owed[: len(self._owed)] += self._owed
        order = np.argsort(self._random.exponential(size=len(codes)) / weights)
        order = order[~np.isin(order, taken)]
        turns = class_ranks(codes[order]) - owed[codes[order]]
        drawn = order[np.argsort(turns, kind="stable")[:quota]]
        self._owed = owed - np.bincount(codes[drawn], minlength=len(owed))
        return drawn
