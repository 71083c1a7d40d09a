"""Rows of a stream: passing by in batches, or gathered in a store."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.model.matrices import Matrix, is_sparse


class Batch(NamedTuple):
    """Some rows of a stream. They may be the caller's own arrays: a `Store` makes a copy."""

    X: Matrix
    #: Classes are numbered as they first appear, so that a new one changes no other's code.
    codes: np.ndarray
    #: Each row's place in the stream, from 0.
    positions: np.ndarray

    @property
    def size(self) -> int:
        return len(self.codes)

    def take(self, which: slice | np.ndarray) -> Batch:
        return Batch(self.X[which], self.codes[which], self.positions[which])


class Growing:
    """An array to which lines are appended, at a constant cost each on average."""

    def __init__(self, start: np.ndarray) -> None:
        self._room, self._size = start.copy(), len(start)

    @property
    def array(self) -> np.ndarray:
        return self._room[: self._size]

    def extend(self, lines: np.ndarray) -> None:
        size = self._size + len(lines)
        if size > len(self._room):
            room = np.zeros((size + size // 2, *self._room.shape[1:]), self._room.dtype)
            room[: self._size] = self.array
            self._room = room
        self._room[self._size : size] = lines
        self._size = size


class Store:
    """Copies of rows, dense or sparse, in the order in which they were added."""

    def __init__(self, width: int, dense: bool) -> None:
        self.width, self.dense = width, dense
        self._values = Growing(np.empty((0, width) if dense else 0))
        self._features, self._starts = Growing(np.empty(0, int)), Growing(np.zeros(1, int))
        self._codes, self._positions = Growing(np.empty(0, int)), Growing(np.empty(0, int))

    def __len__(self) -> int:
        return len(self._codes.array)

    def add(self, batch: Batch) -> None:
        if not is_sparse(batch.X):
            self._values.extend(batch.X)
        else:
            self._starts.extend(self._starts.array[-1] + batch.X.indptr[1:])
            self._values.extend(batch.X.data)
            self._features.extend(batch.X.indices)
        self._codes.extend(batch.codes)
        self._positions.extend(batch.positions)

    @property
    def rows(self) -> Batch:
        """All rows, without a copy."""
        X = self._values.array
        if not self.dense:
            parts = X, self._features.array, self._starts.array
            X = sparse.csr_array(parts, shape=(len(self), self.width))
        return Batch(X, self._codes.array, self._positions.array)
