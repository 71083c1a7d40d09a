"""Rows in partitions on the workers, known to the driver by their places in the whole."""

from dataclasses import dataclass, field, replace
from operator import getitem
from threading import Lock
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import Future

from leansvm.cluster.session import Session
from leansvm.model.matrices import Matrix, stacked

# Bytes of rows that the driver solves for at once, and of those that it keeps for later rounds.
_PART_ROOM, _CACHE_ROOM = 48e6, 160e6
# What the solver holds for a row besides its features.
_ROW_OVERHEAD = 80


def split(places: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(places, np.searchsorted(places, starts[1:-1]))
    return [piece - start for piece, start in zip(pieces, starts, strict=False)]


class _Cache:
    """The rows that came last, in batches. Most candidates were candidates shortly before."""

    def __init__(self) -> None:
        self._batches: list[tuple[np.ndarray, Matrix]] = []
        self._lock = Lock()

    def add(self, places: np.ndarray, X: Matrix) -> None:
        with self._lock:
            batches = [(places, X), *self._batches]
            room = np.cumsum([sizeof(batch) for batch in batches]) <= _CACHE_ROOM
            self._batches = batches[: room.sum()]

    def find(self, wanted: np.ndarray) -> tuple[list[tuple[np.ndarray, Matrix]], np.ndarray]:
        """The batches of wanted rows that are here, and the places of the others."""
        found = []
        for places, X in self._batches:
            if len(wanted):
                spots = np.searchsorted(wanted, places).clip(max=len(wanted) - 1)
                here = np.flatnonzero(wanted[spots] == places)
                found.append((places[here], X[here]))
                wanted = np.delete(wanted, spots[here])
        return found, wanted


@dataclass(frozen=True)
class Partitions:
    """Partition k has the rows from `starts[k]` up to `starts[k + 1]`, and is never empty."""

    session: Session
    #: For each partition, the futures of its float64 rows, its labels and its weights.
    X: list[Future]
    y: list[Future]
    weights: list[Future]
    starts: np.ndarray
    width: int
    #: The mean bytes of a row's features.
    row_size: float
    _cache: _Cache = field(default_factory=_Cache)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.starts[-1]), self.width

    @property
    def room(self) -> int:
        """How many rows the driver takes at once."""
        return max(2000, int(_PART_ROOM / (self.row_size + _ROW_OVERHEAD)))

    def with_rows(self, X: list[Future]) -> Partitions:
        return replace(self, X=X, _cache=_Cache())

    def split(self, places: np.ndarray) -> list[np.ndarray]:
        """Ascending places in the whole, as places in each partition."""
        return split(places, self.starts)

    def joined(self, pieces: list[np.ndarray]) -> np.ndarray:
        """The inverse of `split`."""
        return np.concatenate(
            [piece + start for piece, start in zip(pieces, self.starts, strict=False)]
        )

    def values(self, futures: list[Future], places: np.ndarray) -> Any:
        """Fetch the entries of `X`, `y` or the like at these ascending places."""
        pieces = self.split(places)
        used = [k for k, piece in enumerate(pieces) if len(piece)] or [0]
        return stacked(
            self.session.ask(getitem, [futures[k] for k in used], [pieces[k] for k in used])
        )

    def rows(self, places: np.ndarray) -> Matrix:
        """The rows at these distinct, ascending places. Only those not seen lately travel."""
        found, missing = self._cache.find(places)
        if len(missing) or not found:
            found.append((missing, self.values(self.X, missing)))
            self._cache.add(*found[-1])
        order, parts = zip(*found, strict=True)
        return parts[0] if len(parts) == 1 else stacked(parts)[np.argsort(np.concatenate(order))]

    def __getitem__(self, places: np.ndarray) -> Matrix:
        """The rows at any places."""
        distinct, inverse = np.unique(places, return_inverse=True)
        return self.rows(distinct)[inverse]

    def whole(self, futures: list[Future]) -> np.ndarray:
        """All the labels or the weights."""
        return np.concatenate(self.session.ask(np.asarray, futures))

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """The ascending places of up to `count` random rows."""
        return np.sort(random.choice(self.shape[0], min(count, self.shape[0]), replace=False))
