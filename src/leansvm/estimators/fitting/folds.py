"""Seeded, stratified ways to set rows aside, which work for classes of any size."""

from typing import NamedTuple

import numpy as np

N_FOLDS = 5
MAX_HELD_OUT = 10_000
# In the order of time, the folds share the later half of the rows.
_FOLD_SHARES, _HELD_SHARE = np.linspace(0.5, 1, N_FOLDS + 1), 0.8

#: The rows to train on, and the rows to score.
type Split = tuple[np.ndarray, np.ndarray]


class Splitter(NamedTuple):
    """Splits rows as later use will: by time if that is known, and never within a group.

    Without times, a stratum of at most `least` groups is never held out.
    """

    #: Each row's class, or the same for all.
    strata: np.ndarray
    #: A number for each row, which only the rows of its group have.
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Splitter:
        strata, groups, times = (None if each is None else each[rows] for each in self)
        assert strata is not None
        return Splitter(strata, groups, times)

    def folds(self, least: int = 1) -> list[Split]:
        """Up to five splits, whose scored rows do not overlap."""
        if self.times is not None:
            return self._forward(_FOLD_SHARES)
        units = _by_class(self._unit_strata(), least)
        return [self._holding(units[k::N_FOLDS]) for k in range(min(N_FOLDS, len(units)))]

    def held_out(self, least: int = 1) -> list[Split]:
        """One split or none. It scores the latest fifth, or any fifth up to `MAX_HELD_OUT` rows."""
        if self.times is not None:
            return self._forward(np.array([_HELD_SHARE, 1]))
        units = _by_class(self._unit_strata(), least)
        step = max(N_FOLDS, -(-len(self.strata) // MAX_HELD_OUT))
        return [self._holding(units[::step])] if len(units) else []

    def sample(self, size: int) -> np.ndarray:
        """About `size` rows, in their order. A rare class keeps a row for each fold."""
        if len(self.strata) <= size:
            return np.arange(len(self.strata))
        rows = _by_class(self.strata, 0)
        _, starts, counts = np.unique(self.strata[rows], return_index=True, return_counts=True)
        ranks = np.arange(len(rows)) - np.repeat(starts, counts)
        quotas = np.maximum(N_FOLDS, np.round(counts * (size / len(rows))))
        return np.sort(rows[ranks < np.repeat(quotas, counts)])

    def blocks(self, count: int) -> np.ndarray | None:
        """A number for each row, shared by rows that are not independent, if there are any.

        Time is cut into about `count` stretches.
        """
        if self.times is None:
            return self.groups
        edges = np.quantile(self.times, np.linspace(0, 1, count + 1)[1:-1], method="lower")
        stretches = np.searchsorted(edges, self.times)
        if self.groups is None:
            return stretches
        _, firsts, units = np.unique(self.groups, return_index=True, return_inverse=True)
        return stretches[firsts][units]

    def _units(self) -> np.ndarray:
        """Each row's group, counted from 0."""
        if self.groups is None:
            return np.arange(len(self.strata))
        return np.unique(self.groups, return_inverse=True)[1]

    def _unit_strata(self) -> np.ndarray:
        """A group counts for the rarest class in it."""
        if self.groups is None:
            return self.strata
        _, codes, counts = np.unique(self.strata, return_inverse=True, return_counts=True)
        order = np.argsort(counts[codes], kind="stable")
        return codes[order[np.unique(self._units()[order], return_index=True)[1]]]

    def _holding(self, units: np.ndarray) -> Split:
        held = np.isin(self._units(), units)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def _forward(self, shares: np.ndarray) -> list[Split]:
        """Each stretch between two shares of the rows, with all before it. No moment is cut."""
        assert self.times is not None
        edges = np.quantile(self.times, shares[:-1], method="higher")
        edges = np.unique(np.maximum(edges, np.unique(self.times)[:2][-1]))
        splits = []
        for start, stop in zip(edges, [*edges[1:], np.inf], strict=True):
            earlier, scored = self.times < start, (self.times >= start) & (self.times < stop)
            if self.groups is not None:
                scored &= ~np.isin(self.groups, self.groups[earlier])
            if earlier.any() and scored.any():
                splits.append((np.flatnonzero(earlier), np.flatnonzero(scored)))
        return splits


def _by_class(labels: np.ndarray, least: int) -> np.ndarray:
    """Indices grouped by class and shuffled within it, so that every n-th makes a fair fold."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts[classes] > least))
    return rows[np.argsort(classes[rows], kind="stable")]
