"""The precision in which a solution starts: the roughest whose errors are small beside the margin.

`WholePool.verify` climbs from there.
"""

from typing import NamedTuple

import numpy as np

from leansvm.kernels.columns import COARSE, DOUBLE, SINGLE
from leansvm.kernels.gram import LARGE, ComputedGram, Gram
from leansvm.kernels.kept import ROUNDING, KeptValues
from leansvm.kernels.tiles import RBF
from leansvm.solvers.problem import Problem
from leansvm.solvers.tiny import TINY

# Kernel values are kept from this cost on. They get bytes in proportion to the rows' own, within
# limits.
_DEAR = 80
_LEAST_ROOM, _MOST_ROOM = 2e8, 1e9


class Rung(NamedTuple):
    precision: np.ndarray
    #: The least gap that is worth reaching in it.
    noise: float = 0.0
    kept: KeptValues | None = None


def first_rung(gram: Gram, problem: Problem, share: float) -> Rung:
    """`share` is the problem's part of the room for kept values."""
    rows, ranges = problem.rows, problem.upper - problem.lower
    count, largest = len(rows), gram.sizes[rows].max()
    # What float32 does to one term of a residual.
    noise = (gram.rounding(SINGLE)[rows].mean() * largest + 1e-38) * ranges.max()
    if not (count > TINY and noise * count**0.5 < 0.125 and 1e-6 < largest < 1e6):
        return Rung(DOUBLE)
    rung = Rung(SINGLE, 24 * noise)
    if not (isinstance(gram, ComputedGram) and gram.in_memory) or count**2 * gram.cost < LARGE:
        return rung
    length = np.sqrt(np.square(ranges).sum())  # That of b, if all of it were at its bounds.
    if gram.has_pairs and gram.rounding(COARSE)[rows].mean() * length < 1:
        rung = rung._replace(precision=COARSE)
    if gram.activation.kind == RBF and gram.cost > _DEAR and ROUNDING * length < 1:
        room = share * min(_MOST_ROOM, _LEAST_ROOM + 16 * count * gram.cost)
        rung = rung._replace(kept=KeptValues(gram, rung.precision, count, room))
    return rung
