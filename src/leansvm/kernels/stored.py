"""Kernel matrices that are held in memory: the user's own, and ours when many problems share it."""

from functools import cached_property

import numpy as np

from leansvm.kernels.gram import DOUBLE, Gram, Space, parts
from leansvm.kernels.jit import compiled
from leansvm.kernels.threads import Team


class GivenGram(Gram):
    """A kernel matrix that has been computed already."""

    cost = 60.0

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = np.ascontiguousarray(matrix).view()
        self._matrix.flags.writeable = False

    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        block = (space or Space()).square(len(which), like)
        _gather(self._matrix, which.view(np.uint64), block)
        return block

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        rows, sums = which.view(np.uint64), np.zeros(len(which))
        team.map(
            lambda part: _combine(self._matrix, rows[part], columns, by, sums[part]),
            parts(len(which), len(columns) * self.cost, team),
        )
        return sums

    def rounding(self, which: np.ndarray, like: np.ndarray) -> np.ndarray:
        return np.full(len(which), np.finfo(like.dtype).eps / 2 * self._largest)

    def lengths(self, which: np.ndarray) -> np.ndarray | float:
        return np.inf

    @cached_property
    def _largest(self) -> float:
        return float(max(self._matrix.max(), -self._matrix.min()))


class StoredGram(GivenGram):
    """The values of another kernel matrix among some of its `rows`.

    The block of exactly those rows is the stored matrix itself, in float64, and costs nothing.
    """

    def __init__(self, gram: Gram, rows: np.ndarray, team: Team) -> None:
        self._whole = gram.block(rows, DOUBLE, team)
        super().__init__(self._whole)
        self.rows, self.block_sizes = rows, (len(rows), len(rows))
        self._gram, self.places = gram, np.zeros(rows.max() + 1, np.int64)
        self.places[rows] = np.arange(len(rows))

    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        if np.array_equal(which, self.rows):
            return self._whole
        return super().block(self.places[which], like, team, space)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        return super().apply(self.places[which], self.places[columns], by, like, team)

    def rounding(self, which: np.ndarray, like: np.ndarray) -> np.ndarray:
        return self._gram.rounding(which, like)

    def lengths(self, which: np.ndarray) -> np.ndarray | float:
        return self._gram.lengths(which)


def stored(gram: Gram, rows: np.ndarray, uses: float, room: float, team: Team) -> Gram:
    """`gram`, with its values among `rows` in memory if that pays for `uses` uses of each.

    `room` is the most bytes to spend.
    """
    count = len(rows)
    saving = uses * gram.effort(count, count) * (gram.cost - GivenGram.cost)
    if 8 * count**2 <= room and saving > count**2 * gram.cost:
        return StoredGram(gram, rows, team)
    return gram


@compiled
def _gather(matrix: np.ndarray, which: np.ndarray, block: np.ndarray) -> None:
    for i, row in enumerate(which):
        for j in range(len(which)):
            block[i, j] = matrix[row, which[j]]


@compiled
def _combine(
    matrix: np.ndarray, which: np.ndarray, columns: np.ndarray, by: np.ndarray, sums: np.ndarray
) -> None:
    """The matrix is symmetric, so each column is read as a line, in the order of memory."""
    for j, column in enumerate(columns):
        factor = by[j]
        for i in range(len(which)):
            sums[i] += matrix[column, which[i]] * factor
