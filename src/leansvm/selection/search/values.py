"""The kernel values of a table that is searched."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from leansvm.kernels.columns import DOUBLE, SINGLE, interleave
from leansvm.kernels.gram import ComputedGram, fill_lines
from leansvm.kernels.jit import compiled
from leansvm.kernels.space import stride_for
from leansvm.kernels.threads import Team

# All values are held where one costs more than this to compute, for up to so many rows.
_DEAR, _MOST_HELD = 30, 6000
_DIAGONAL_PART = 64


class Values:
    """They are float32, unless `like` is set to another precision."""

    def __init__(self, gram: ComputedGram, team: Team, wanted: float) -> None:
        """`wanted` is about how many values would be computed otherwise."""
        self._gram, count = gram, len(gram.sizes)
        self.like: np.ndarray = SINGLE
        worthwhile = gram.cost > _DEAR and count <= _MOST_HELD and count**2 < 2 * wanted
        self._held = gram.block(np.arange(count), SINGLE, team) if worthwhile else None

    @cached_property
    def diagonal(self) -> np.ndarray:
        gram, count = self._gram, len(self._gram.sizes)
        if gram.definite:
            return gram.sizes**2
        cuts = np.split(np.arange(count), range(_DIAGONAL_PART, count, _DIAGONAL_PART))
        blocks = (gram.lines(interleave(gram.rows, part, DOUBLE), part) for part in cuts)
        return np.concatenate([block.diagonal() for block in blocks])

    def of(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What gives the kernel of these rows and others: a padded line for each of these."""
        gram, held = self._gram, self._held if self.like is SINGLE else None
        columns = interleave(gram.rows, rows, self.like) if held is None else None

        def against(others: np.ndarray) -> np.ndarray:
            values = np.empty((len(rows), stride_for(len(others))), self.like.dtype)
            if columns is None:
                _gather(held, rows, others.astype(np.uint32), values)
            else:
                fill_lines(gram.activation, gram.rows, others, columns, values)
            return values

        return against


@compiled
def _gather(K: np.ndarray, rows: np.ndarray, others: np.ndarray, values: np.ndarray) -> None:
    for i, row in enumerate(rows):
        line, found = K[row], values[i]
        for j in range(len(others)):
            found[j] = line[others[j]]
