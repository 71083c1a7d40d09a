"""Memory for one kernel block after another, which keeps the values that they share."""

import math

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.rows import READING
from leansvm.kernels.simd import LINE, PADDING, line_start
from leansvm.kernels.threads import Team, parts

# A block that keeps values gets lines for so many times its rows, as it is likely to grow again.
_HEADROOM = 1.1
# In multiplications: what it costs to keep a value, and what all of a block's have to save.
_MOVE_COST, _WORTH_KEEPING = 25, 1e8
# Past the first size in bytes, it reserves room for the largest block. Unused pages cost nothing.
_SMALL, _MOST_ROWS = 2**24, 10_400


class Space:
    """Memory that has been free for a moment can cost more to touch than values cost to compute."""

    def __init__(self) -> None:
        self._bytes, self._block = np.empty(0, np.uint8), np.empty((0, 0))
        self._source: object = None
        self._rows = np.empty(0, np.int64)

    @property
    def known(self) -> int:
        """The rows that it has values for."""
        return len(self._rows)

    def order(self, source: object, rows: np.ndarray, cost: float, team: Team) -> np.ndarray | None:
        """The order for the next block's rows in which most values are known, if that pays.

        The `source` stands for a kernel matrix in one precision, and a value has this `cost`.
        """
        if source is not self._source or len(rows) ** 2 * (cost - _MOVE_COST) < _WORTH_KEEPING:
            return None
        _, slots, places = np.intersect1d(self._rows, rows, return_indices=True)
        if (kept := len(slots)) < max(len(rows) / 4, PADDING):
            return None
        # The last rows that stay fill the gaps, so that few values move.
        origins, holder = np.arange(kept), np.full(len(self._rows), -1)
        holder[slots] = places
        origins[gaps := np.flatnonzero(holder[:kept] < 0)] = np.sort(slots[slots >= kept])
        if len(gaps):
            tasks = parts(kept, READING * min(kept, 8 * len(gaps)), team)
            team.map(lambda part: _close(self._block, origins, gaps, part.start, part.stop), tasks)
        self._rows = self._rows[origins]
        return np.concatenate([holder[origins], np.delete(np.arange(len(rows)), places)])

    def square(
        self, rows: np.ndarray, like: np.ndarray, source: object = None
    ) -> tuple[np.ndarray, int]:
        """Room for a block in place of the last, and how many of the first rows it has values for.

        It starts on a cache line, and its lines are padded with zeros to whole vectors.
        """
        count, old, known = len(rows), self._block, len(self._rows)
        same = source is self._source is not None and np.array_equal(rows[:known], self._rows)
        known = (count if known == count else known - known % PADDING) if same else 0
        grows = known > 0 and count > old.shape[1]
        stride = stride_for(int(count * _HEADROOM)) if grows else stride_for(count)
        stride = old.shape[1] if known and not grows else stride
        if len(self._bytes) < (size := count * stride * like.itemsize) + LINE:
            room = 2 * size if size < _SMALL else _MOST_ROWS**2 * like.itemsize
            self._bytes = np.empty((max(room, size) if len(old) else size) + LINE, np.uint8)
        block = self._bytes[line_start(self._bytes) :][:size].view(like.dtype).reshape(-1, stride)
        if known and (grows or block.ctypes.data != old.ctypes.data):
            _widen(old, block, known)
        block[:count, count : count + -count % PADDING] = 0
        self._block, self._source, self._rows = block, source, rows.copy()
        return block, known


def stride_for(count: int) -> int:
    # An odd number of vectors to a line keeps the lines from sharing cache sets.
    return PADDING * (math.ceil(count / PADDING) | 1)


def _widen(old: np.ndarray, new: np.ndarray, count: int) -> None:
    """Copy the first values to longer lines, which may lie in the same memory."""
    for start in reversed(range(0, count, 16)):
        lines = slice(start, min(start + 16, count))
        new[lines, :count] = old[lines, :count]


@compiled
def _close(block: np.ndarray, origins: np.ndarray, gaps: np.ndarray, first: int, stop: int) -> None:
    """Give some lines the values of the rows that now stand at each place."""
    for i in range(first, min(stop, len(origins))):
        line, source = block[i], block[origins[i]]
        for j in range(len(origins) if origins[i] != i else 0):
            line[j] = source[j]
        for j in gaps:
            line[np.uint64(j)] = source[np.uint64(origins[j])]
