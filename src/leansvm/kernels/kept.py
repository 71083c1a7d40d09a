"""Dear RBF values, kept from one pass over the rows to the next in two bytes each.

Each round changes the coefficients of nearly the same support vectors, so a later pass computes
only the values of new ones. What is kept is the root of a value, which rounds small ones finely.
"""

from dataclasses import dataclass, field

import numpy as np

from leansvm.kernels.columns import SINGLE, interleave
from leansvm.kernels.gram import ComputedGram, fill_lines
from leansvm.kernels.jit import compiled
from leansvm.kernels.simd import PADDING, accumulate, lanes, load_whole, zeros
from leansvm.kernels.threads import Team, parts

_TOP = 65535
#: The deviation of a kept value's error, at most (see `rounding`).
ROUNDING = 2 * 0.29 / _TOP
# Fewer new columns, or a smaller share of the rows, would cut the values into too many patches.
_LEAST_COLUMNS, _LEAST_SHARE = 32, 1 / 4
# What it costs to use a kept value, in multiplications.
_COST = 8
# The terms that are added up in float32.
_TILE = 32


@dataclass
class _Band:
    """Some columns, and their values with the rows that have met them."""

    columns: np.ndarray
    met: np.ndarray
    #: The rows of each patch, and its values: a strip of rows, a column, a row of the strip.
    patches: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)


class KeptValues:
    """For a problem of `count` rows, in the precision `like`, and in at most `room` bytes."""

    def __init__(self, gram: ComputedGram, like: np.ndarray, count: int, room: float) -> None:
        self._gram, self.like, self._count, self._room = gram, like, count, room
        self._bands: list[_Band] = []

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> tuple[np.ndarray, int]:
        """`Gram.apply` for distinct rows and columns, and the count of values that it computed."""
        weights, sums = np.zeros((2, len(self._gram.sizes)))
        weights[columns], computed = by, 0
        banded = [band.columns for band in self._bands]
        new = np.setdiff1d(columns, np.concatenate([which[:0], *banded]), assume_unique=True)
        # A band has to leave room for all rows.
        fitting = min(len(new), int(self._room / (2 * self._count)))
        if fitting >= _LEAST_COLUMNS and len(which) >= _LEAST_SHARE * self._count:
            self._bands.append(_Band(new[:fitting], np.zeros(len(sums), bool)))
            self._room, new = self._room - 2 * self._count * fitting, new[fitting:]
        for band in self._bands:
            if (own := weights[band.columns]).any():
                if len(unmet := which[~band.met[which]]):
                    band.patches.append((unmet, self._computed(unmet, band.columns, team)))
                    band.met[unmet], computed = True, computed + len(unmet) * len(own)
                for rows, values in band.patches:
                    sums[rows] += _used(values, own, team)[: len(rows)]
        if len(new):
            sums[which] += self._gram.apply(which, new, weights[new], self.like, team)
        return sums[which], computed + len(which) * len(new)

    def _computed(self, which: np.ndarray, columns: np.ndarray, team: Team) -> np.ndarray:
        activation, rows = self._gram.activation, self._gram.read_in(self.like)
        taken = interleave(rows, columns, self.like)
        values = np.empty((-(-len(which) // PADDING), len(columns), PADDING), np.uint16)
        roots = activation._replace(factor=activation.factor / 2)

        def fill(part: slice) -> None:
            strip = np.zeros((len(columns), PADDING), np.float32)
            for start in range(part.start, min(part.stop, len(which)), PADDING):
                fill_lines(roots, rows, which[start : start + PADDING], taken, strip)
                _round(strip.reshape(-1), values[start // PADDING].reshape(-1))

        team.map(fill, parts(len(which), len(columns) * self._gram.cost, team))
        return values


@compiled
def _round(roots: np.ndarray, kept: np.ndarray) -> None:
    for k in range(len(roots)):
        kept[k] = np.int32(roots[k] * np.float32(_TOP) + np.float32(0.5))


def _used(values: np.ndarray, by: np.ndarray, team: Team) -> np.ndarray:
    sums = np.zeros(len(values) * PADDING)
    tasks = parts(len(sums), len(by) * _COST, team)
    team.map(lambda part: _add(values[part.start // PADDING :], by, sums[part], SINGLE), tasks)
    return sums / _TOP**2


@compiled
def _add(values: np.ndarray, by: np.ndarray, sums: np.ndarray, like: np.ndarray) -> None:
    count, flat = len(by), values.reshape(-1)
    for start in range(0, len(sums), PADDING):
        for lane in range(start, start + PADDING, lanes(like)):
            first, total = start * count + lane - start, zeros(like)
            for j in range(count):
                if by[j]:
                    root = load_whole(flat, first + j * PADDING)
                    total = total + root * root * by[j]
                if j % _TILE == 0:
                    accumulate(sums, lane, total, 1.0)
                    total = zeros(like)
            accumulate(sums, lane, total, 1.0)
