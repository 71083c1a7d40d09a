"""A sample of margins, and what trials do to it, laid out for compiled loops."""

from typing import NamedTuple

import numpy as np


class Watch(NamedTuple):
    """Margins in the order of their pairs of classes. Those of pair p begin at `starts[p]`."""

    firsts: np.ndarray
    seconds: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    rivals: np.ndarray
    #: In float32, as are the scores. Both are negated for the rows of a pair's second class.
    weights: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        rivals: np.ndarray,
        weights: np.ndarray,
        codes: np.ndarray,
        margins: np.ndarray,
    ) -> Watch:
        """From ascending rows, each with a rival and a weight, and all rows' codes and margins."""
        names = pair_names(codes[rows], rivals, classes := margins.shape[1])
        order = np.argsort(names.astype(np.min_scalar_type(classes**2)), kind="stable")
        names, starts = np.unique(names[order], return_index=True)
        rows, rivals = rows[order], rivals[order]
        signs = np.sign(rivals - codes[rows])
        figures = signs * weights[order], signs * margins[rows, rivals]
        pairs = *np.divmod(names, classes), np.append(starts, len(rows))
        return cls(*pairs, rows, rivals, *(each.astype(np.float32) for each in figures))


class Room:
    """Memory that is used again, since fresh pages would cost as much as filling them."""

    def __init__(self) -> None:
        self._held = np.empty(0, np.float32)

    def take(self, count: int) -> np.ndarray:
        if count > len(self._held):
            self._held = np.empty(count * 3 // 2, np.float32)
        return self._held[:count]


class Effects(NamedTuple):
    """A *line* for each trial and pair that it touches, in the order of the pairs.

    Line k changes the watched scores of its pair by `changes[starts[k]:starts[k + 1]]`.
    """

    pairs: np.ndarray
    trials: np.ndarray
    starts: np.ndarray
    changes: np.ndarray

    @classmethod
    def blank(cls, watch: Watch, pairs: np.ndarray, trials: np.ndarray, room: Room) -> Effects:
        order = np.argsort(pairs.astype(np.min_scalar_type(len(watch.firsts))), kind="stable")
        starts = np.append(0, np.cumsum(np.diff(watch.starts)[pairs[order]]))
        return cls(pairs[order], trials[order], starts, room.take(starts[-1]))

    def block(self, lines: slice) -> np.ndarray:
        """The changes of some lines of one pair, as a matrix."""
        own = self.changes[self.starts[lines.start] : self.starts[lines.stop]]
        return own.reshape(lines.stop - lines.start, -1)


def pair_names(one: np.ndarray, other: np.ndarray, classes: int) -> np.ndarray:
    return np.minimum(one, other) * classes + np.maximum(one, other)
