"""What the order of a stream shows: runs of one class, time order, and drift."""

import numpy as np
from scipy import sparse

from leansvm.selection.draws import class_ranks
from leansvm.selection.online.batches import Batch

# A run of one class means a sorted stream once this many rows of others should have come.
_SORTED = 50
# Rows are in time order if neighbours have this correlation, and more than chance gives.
_SERIAL, _CHANCE = 0.15, 4.5
# The squared shift of a mean, over what chance gives. Chance passes this less than once in 100,000.
_DRIFT, _LEAST_FOR_DRIFT = 20, 60
# And the least share of the squared distance between two rows that the shift has to account for.
_SIZE = 0.1


class Runs:
    """Counts the classes of a stream, and notices where it is sorted by class.

    There, hard rows of one class would have none of the others to balance them.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(0, int)
        self._code, self._begun = -1, 0

    def sorted_rows(self, codes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Take the next rows, and mark those that end a run too long for chance."""
        counts = np.bincount(codes, minlength=len(self.counts))
        before = np.append(self.counts, np.zeros(len(counts) - len(self.counts), int))
        others = 1 - (before[codes] + class_ranks(codes) + 1) / (positions + 1)
        turns = np.diff(codes, prepend=self._code) != 0
        begun = np.maximum.accumulate(np.where(turns, positions, self._begun))
        self.counts, self._code, self._begun = before + counts, codes[-1], begun[-1]
        return (positions - begun) * others > _SORTED


def is_serial(X: sparse.csr_array) -> bool:
    """Whether each row correlates with the next, in the columns that are often used and vary."""
    used = np.flatnonzero(np.bincount(X.indices, minlength=1) > X.shape[0] / 5)
    columns = X[:, used[:: len(used) // 100 + 1]].toarray()
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if not columns.size:
        return False
    columns = (columns - columns.mean(axis=0)) / np.ptp(columns, axis=0)
    correlation = np.mean((columns[1:] * columns[:-1]).sum(axis=0) / (columns**2).sum(axis=0))
    return bool(correlation > max(_SERIAL, _CHANCE / X.shape[0] ** 0.5))


def drifts(rows: Batch) -> bool:
    """Whether the largest class's later half of rows lies away from its earlier half."""
    members = np.flatnonzero(rows.codes == np.bincount(rows.codes).argmax())
    if len(members) < _LEAST_FOR_DRIFT:
        return False
    half = len(members) // 2
    # Differences of pairs have no large mean to cancel, in sparse rows or dense ones.
    steps = rows.X[members[half : 2 * half]] - rows.X[members[:half]]
    shift = np.sum(np.square(steps.sum(axis=0)))
    return bool(shift > max(_DRIFT, _SIZE * half) * (steps * steps).sum())
