"""Teaches small machines to imitate a large one, on the user's rows and on points between them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.compression.descent import BATCH, STAGES, Lesson, Link, Pupil
from leansvm.compression.vectors import (
    FreeVectors,
    SparseVectors,
    cluster_means,
    extended,
    nearest,
)
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, as_dense, is_sparse, squared_lengths, stacked

# Rows of at most this many used columns, or with this share of entries, are handled dense.
_NARROW, _FILLED = 256, 0.1
# Sparse vectors may have this share of the original's entries, and each at least so many.
_SHARE, _LEAST_ENTRIES = 0.5, 64
# Extra points fill the rows up to so many for each number that is learnt. More would draw the pupil
# away from real rows. They take at most a share of the work, and so many cells.
_ROWS_A_NUMBER, _EXTRA_WORK, _EXTRA_CELLS = 4, 0.25, 2**25
# An extra point lies this share of the way from a row to another of its neighbourhood.
_BETWEEN, _NEIGHBOURS = (-0.2, 0.5), 64
# More steps than these, and so many for each vector, gain next to nothing.
_STEPS, _STEPS_A_VECTOR = 2000, 100
# An RBF kernel starts so wide that the nearest vector of a row has at least e to minus this.
_WIDER = 0.5
# In kernel widths. Float32 cannot hold the distances of rows that lie further out.
_FAR = 300


class Teacher(NamedTuple):
    """What is to be imitated. The other fields are as in a `Lesson`."""

    machine: Machine
    targets: Callable[[Matrix], np.ndarray]
    #: The last is taken, unless a trial speaks for another.
    links: list[Link]
    fixed: np.ndarray | None = None


def row_price(machine: Machine) -> float:
    """What it costs to score a row, in multiplications."""
    vectors = machine.vectors
    filled = vectors.nnz if is_sparse(vectors) else np.count_nonzero(vectors)
    return (
        min(2.5 * filled, np.prod(vectors.shape)) + 20 * vectors.shape[0] + 10 * machine.weights.nnz
    )


class School:
    """Has extra points for `most` vectors. `work` counts multiplications, those for them too.

    `advance` is told each share of the work that has been done.
    """

    def __init__(
        self,
        teacher: Teacher,
        X: Matrix,
        most: int,
        work: float,
        random: np.random.Generator,
        advance: Callable[[float], None],
    ) -> None:
        self._machine, self._random = teacher.machine, random
        vectors, self._used = teacher.machine.vectors, np.arange(X.shape[1])
        if is_sparse(X):
            vectors = sparse.csr_array(vectors)
            self._used = np.union1d(X.indices, np.append(vectors.indices, 0))
        else:
            vectors = as_dense(vectors)
        width = len(self._used)
        self._dense = width <= _NARROW or _entries(X) >= _FILLED * width
        self._origin = np.zeros(width)
        if self._dense and teacher.machine.kernel.name == "rbf":
            self._origin = np.median(as_dense(self._in_use(_some(vectors))), axis=0).astype(float)
        self._zoom = teacher.machine.kernel.gamma**0.5 or 1.0

        price, targets = row_price(teacher.machine), teacher.targets(X)
        self._support, self._n_real = self._narrowed(vectors), X.shape[0]
        lacking = self._rows_for(most, targets.shape[1]) - X.shape[0]
        limits = _EXTRA_WORK * work / price, lacking, _EXTRA_CELLS / _entries(X)
        own = self._narrowed(X)
        extra = self._blends(own, teacher.links[0](targets), int(min(limits))) @ X
        targets = np.vstack([targets, teacher.targets(extra)], dtype=np.float32)
        rows = stacked([extended(own), extended(self._narrowed(extra))])
        self._lesson = Lesson(rows, targets, teacher.links[0], teacher.fixed)
        self._work, self._advance, self.work_left = work, advance, work
        self._spend(min(price * len(targets), work / 2))

    def taught(self, count: int, work: float, link: Link, share: float = 1.0) -> Machine:
        """A machine of so many vectors, from a `share` of the steps that this work allows."""
        (X, targets, *_), kernel = self._lesson, self._machine.kernel
        used = slice(self._rows_for(count, targets.shape[1]))
        lesson, entries = (
            self._lesson._replace(X=X[used], targets=targets[used], link=link),
            self._entries(count),
        )
        centres = cluster_means(self._support, count, self._random)
        vectors = SparseVectors(centres, entries) if is_sparse(centres) else FreeVectors(centres)
        some = _some(self._support)
        distances = squared_lengths(some - centres[nearest(some, centres)])
        distance = max(_usual(distances), 0.01 * _usual(squared_lengths(some)), 1e-12)
        kernel = kernel._replace(gamma=min(1, _WIDER / distance) if kernel.name == "rbf" else 1)
        pupil = Pupil(kernel, vectors, lesson, (distance / entries) ** 0.5)

        outputs, meetings = targets.shape[1], _entries(X) * (1 if self._dense else 12)
        price = (8e6 if self._dense else 3e7) + count * (
            BATCH * (100 + 2.5 * meetings + 4 * outputs) + entries * (150 if self._dense else 600)
        )
        price += 4 * count**2 * (outputs + 4) + BATCH * outputs * 300
        steps = share * min(work / price, _STEPS + _STEPS_A_VECTOR * count)
        with np.errstate(all="ignore"):
            pupil.learn(int(steps), self._random, lambda: self._spend(steps * price / STAGES))
        return self._widened(pupil.machine())

    def _spend(self, work: float) -> None:
        self.work_left -= work
        self._advance(work / self._work)

    def _entries(self, count: int) -> int:
        """Those of each of so many vectors."""
        share = max(_LEAST_ENTRIES, int(_SHARE * self._support.size / count))
        return len(self._used) if self._dense else min(len(self._used), share)

    def _rows_for(self, count: int, outputs: int) -> int:
        return max(self._n_real, _ROWS_A_NUMBER * count * (self._entries(count) + outputs))

    def _in_use(self, X: Matrix) -> Matrix:
        if not is_sparse(X):
            return X
        parts = X.data, np.searchsorted(self._used, X.indices), X.indptr
        return sparse.csr_array(parts, (X.shape[0], len(self._used)))

    def _narrowed(self, X: Matrix) -> Matrix:
        """Rows as a pupil takes them: the columns in use, in units that make gamma 1."""
        X = self._in_use(X)
        X = (as_dense(X) - self._origin if self._dense else X) * self._zoom
        np.clip(cells := X.data if is_sparse(X) else X, -_FAR, _FAR, out=cells)
        return X.astype(np.float32)

    def _widened(self, machine: Machine) -> Machine:
        """A pupil's machine for the rows as they came."""
        vectors = machine.vectors / self._zoom
        vectors = vectors + self._origin if self._dense else vectors
        kernel = machine.kernel._replace(gamma=machine.kernel.gamma * self._zoom**2)
        if len(self._used) < (width := self._machine.vectors.shape[1]):
            own = sparse.csr_array(vectors)
            vectors = sparse.csr_array(
                (own.data, self._used[own.indices], own.indptr), (own.shape[0], width)
            )
        return replace(machine, kernel=kernel, vectors=vectors)

    def _blends(self, rows: Matrix, answers: np.ndarray, count: int) -> sparse.csr_array:
        """Weights that make points near the rows, most of all where `answers` are in doubt."""
        random, size = self._random, rows.shape[0]
        doubt = (answers * (1 - answers)).clip(0).sum(axis=1, dtype=float)
        doubt += 0.3 * doubt.mean() + 1e-30
        cells = nearest(rows, rows[random.integers(size, size=min(size // _NEIGHBOURS + 1, 256))])
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        first = random.choice(size, count + 1, p=doubt / doubt.sum())
        second = order[np.cumsum(sizes)[cells[first]] - 1 - random.integers(sizes[cells[first]])]
        shares = random.uniform(*_BETWEEN, count + 1)
        ends = np.tile(np.arange(count + 1), 2), np.append(first, second)
        return sparse.csr_array((np.append(1 - shares, shares), ends), (count + 1, size))


def _entries(X: Matrix) -> float:
    return max(1, X.size / X.shape[0])


def _some(X: Matrix) -> Matrix:
    return X[:: X.shape[0] // 2000 + 1]


def _usual(values: np.ndarray) -> float:
    """The mean, without the pull of a few huge values."""
    return float(np.minimum(values, np.quantile(values, 0.9)).mean())
