"""Kernel matrices that are held in memory: the user's own, and ours when many problems share it."""

from typing import Any

import numpy as np

from leansvm.kernels.columns import DOUBLE
from leansvm.kernels.gram import Gram
from leansvm.kernels.jit import compiled, read_only
from leansvm.kernels.rounding import unit
from leansvm.kernels.space import Space
from leansvm.kernels.threads import Team, parts
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import as_dense, well_formed


class GivenGram(Gram):
    """A kernel matrix that has been computed already."""

    cost = 60.0

    def __init__(self, matrix: np.ndarray) -> None:
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. "
                f"Input is a {len(matrix)}x{matrix.shape[-1]} matrix."
            )
        self._matrix = read_only(matrix)
        peaks = np.zeros(len(matrix))
        asymmetry = _inspect(self._matrix, peaks)
        if asymmetry > 1e-3 * peaks.max():
            raise ValueError("The kernel matrix of the training rows is not symmetric.")
        if not peaks.max() < 1e144:
            raise ValueError("The kernel overflows on these rows. Scale it, or the features.")
        # Lines are read for columns, so more than a last digit's difference has to be undone.
        self._grains = 1 + asymmetry / (unit(DOUBLE) * (np.median(peaks) or 1))
        if self._grains > 64:
            self._matrix = read_only(matrix.T)
            self._grains = 1
        self.sizes = np.sqrt(peaks)

    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        block, _ = (space or Space()).square(which, like)
        _gather(self._matrix, which.view(np.uint64), block)
        return block

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        if 4 * len(which) > (count := len(self._matrix)):  # Whole lines are read as vectors.
            sums = np.zeros(count)
            tasks = parts(count, len(columns) * self.cost / 4, team)
            team.map(
                lambda part: _add_lines(self._matrix, part.start, columns, by, sums[part]), tasks
            )
            return sums[which]
        rows, sums = which.view(np.uint64), np.zeros(len(which))
        team.map(
            lambda part: _combine(self._matrix, rows[part], columns, by, sums[part]),
            parts(len(which), len(columns) * self.cost, team),
        )
        return sums

    def rounding(self, like: np.ndarray) -> np.ndarray:
        return max(unit(like), self._grains * unit(DOUBLE)) * self.sizes


class StoredGram(GivenGram):
    """The values of another kernel matrix among some of its `rows`.

    The block of exactly those rows is the stored matrix itself, in float64, and costs nothing.
    """

    def __init__(self, gram: Gram, rows: np.ndarray, team: Team) -> None:
        self._whole = gram.block(rows, DOUBLE, team)
        self._matrix = read_only(self._whole)
        self.sizes, self.definite = gram.sizes, gram.definite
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

    def rounding(self, like: np.ndarray) -> np.ndarray:
        return self._gram.rounding(like)


def called(kernel: Kernel, A: Any, B: Any) -> np.ndarray:
    """The values of a kernel that is a function."""
    assert callable(kernel.name)
    matrix = np.asarray(as_dense(well_formed(kernel.name(A, B))), float)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise ValueError("The kernel must return a matrix without NaN or infinity.")
    return matrix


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
def _inspect(matrix: np.ndarray, peaks: np.ndarray) -> float:
    """Find the largest magnitude of each row and its column, and return the largest asymmetry."""
    asymmetry, count = 0.0, len(matrix)
    for start in range(0, count, 16):  # A strip of rows meets its columns within the cache.
        for j in range(start, count):
            for i in range(start, min(start + 16, count)):
                peak = max(abs(matrix[i, j]), abs(matrix[j, i]))
                peaks[i], peaks[j] = max(peaks[i], peak), max(peaks[j], peak)
                asymmetry = max(asymmetry, abs(matrix[i, j] - matrix[j, i]))
    return asymmetry


@compiled
def _gather(matrix: np.ndarray, which: np.ndarray, block: np.ndarray) -> None:
    for i, row in enumerate(which):
        for j in range(len(which)):
            block[i, j] = matrix[row, which[j]]


@compiled
def _add_lines(
    matrix: np.ndarray, start: int, columns: np.ndarray, by: np.ndarray, sums: np.ndarray
) -> None:
    for j, column in enumerate(columns):
        line, factor = matrix[column, start:], by[j]
        for i in range(len(sums)):
            sums[i] += line[i] * factor


@compiled
def _combine(
    matrix: np.ndarray, which: np.ndarray, columns: np.ndarray, by: np.ndarray, sums: np.ndarray
) -> None:
    """The matrix is symmetric, so each column is read as a line, in the order of memory."""
    for j, column in enumerate(columns):
        factor = by[j]
        for i in range(len(which)):
            sums[i] += matrix[column, which[i]] * factor
