"""Kernel matrices that are held in memory: the user's own, and ours when many problems share it."""

from functools import cached_property

import numpy as np

from leansvm.kernels.gram import DOUBLE, SINGLE, Gram, padded_square, parts
from leansvm.kernels.jit import compiled
from leansvm.kernels.threads import Team

# 400 MB in float32.
_MOST_STORED = 10_000


class GivenGram(Gram):
    """A kernel matrix that has been computed already."""

    cost = 60.0

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = np.ascontiguousarray(matrix).view()
        self._matrix.flags.writeable = False

    def block(self, which: np.ndarray, like: np.ndarray, team: Team) -> np.ndarray:
        block = padded_square(len(which), like)
        _gather(self._matrix, which.view(np.uint64), block)
        return block

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        shares = parts(len(which), len(columns) * self.cost, team)
        rows = which.view(np.uint64)
        sums = team.map(lambda part: _combine(self._matrix, rows[part], columns, by), shares)
        return np.concatenate([DOUBLE, *sums])

    def rounding(self, which: np.ndarray, like: np.ndarray) -> np.ndarray:
        return np.full(len(which), np.finfo(like.dtype).eps / 2 * self._largest)

    def lengths(self, which: np.ndarray) -> np.ndarray | float:
        return np.inf

    @cached_property
    def _largest(self) -> float:
        return float(max(self._matrix.max(), -self._matrix.min()))


class _StoredGram(Gram):
    """Looks up the float32 values among some rows, and computes float64 ones as before."""

    cost = GivenGram.cost

    def __init__(self, gram: Gram, rows: np.ndarray, team: Team) -> None:
        self._gram, self._given = gram, GivenGram(gram.block(rows, SINGLE, team))
        self._places = np.zeros(rows.max() + 1, np.int64)
        self._places[rows] = np.arange(len(rows))

    def block(self, which: np.ndarray, like: np.ndarray, team: Team) -> np.ndarray:
        if like is DOUBLE:
            return self._gram.block(which, like, team)
        return self._given.block(self._places[which], like, team)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        if like is DOUBLE:
            return self._gram.apply(which, columns, by, like, team)
        return self._given.apply(self._places[which], self._places[columns], by, like, team)

    def rounding(self, which: np.ndarray, like: np.ndarray) -> np.ndarray:
        return self._gram.rounding(which, like)

    def lengths(self, which: np.ndarray) -> np.ndarray | float:
        return self._gram.lengths(which)


def stored(gram: Gram, rows: np.ndarray, uses: int, team: Team) -> Gram:
    """`gram`, with its values among `rows` in memory if `uses` problems on them would gain."""
    count = len(rows)
    # A problem costs about a third of the whole matrix, unless its kernel has a shortcut.
    saving = uses * gram.effort(count, count) / 3 * (gram.cost - GivenGram.cost)
    if count <= _MOST_STORED and saving > count**2 * gram.cost:
        return _StoredGram(gram, rows, team)
    return gram


@compiled
def _gather(matrix: np.ndarray, which: np.ndarray, block: np.ndarray) -> None:
    for i, row in enumerate(which):
        for j in range(len(which)):
            block[i, j] = matrix[row, which[j]]
        for j in range(len(which), block.shape[1]):
            block[i, j] = 0


@compiled
def _combine(
    matrix: np.ndarray, which: np.ndarray, columns: np.ndarray, by: np.ndarray
) -> np.ndarray:
    """The matrix is symmetric, so each column is read as a line, in the order of memory."""
    sums = np.zeros(len(which))
    for j, column in enumerate(columns):
        factor = by[j]
        for i in range(len(which)):
            sums[i] += matrix[column, which[i]] * factor
    return sums
