"""Sweeps of coordinate descent over the coefficients of linear rows (Hsieh et al., 2008).

    minimise    |X'b|^2 / 2 - t'b + sum(softness * b^2) / 2 + epsilon |b|_1
    subject to  lower <= b <= upper

A step moves one coefficient, which costs one row's product with w = X'b. The sum of b may be held
near its start: its *excess* s then costs intercept * s + stiffness * s^2 / 2.
"""

from dataclasses import dataclass

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.linear import add_row, row_product
from leansvm.kernels.rows import Rows
from leansvm.kernels.simd import prefetch
from leansvm.solvers.chance import shuffle

#: The columns of the table. What a step needs of its row lies together, because the rows come in
#: random order. ALONG is the row's product with a mean m, if the rows are centred on one, and REACH
#: is the inverse of the curvature. LAST is the violation that the last visit mended.
TARGET, LOWER, UPPER, ALONG, SOFTNESS, REACH, LAST, B = range(8)
# A focus is on the rows within this share of the worst violation, if they are few.
_HOT, _FEW = 0.2, 0.05


@dataclass
class Descent:
    """Improves `w` and the table's B in place, for the rows `which`."""

    rows: Rows
    which: np.ndarray
    table: np.ndarray
    w: np.ndarray
    #: The places in the table of the rows that are still visited.
    active: np.ndarray
    epsilon: float = 0.0
    stiffness: float = 0.0
    #: A row that does not move is kept if it is within this share of the worst violation of moving.
    near: float = 0.25
    excess: float = 0.0
    #: w.m
    w_mean: float = 0.0
    #: The largest violation in the last sweep.
    worst: float = np.inf
    sweeps: int = 0
    visits: int = 0

    def sweep(self, intercept: float = 0.0) -> None:
        """Visit the active rows in random order, and keep those that remain in doubt."""
        self.sweeps, self.visits = self.sweeps + 1, self.visits + len(self.active)
        kept, self.worst = self._run(self.active, intercept, self.worst * self.near, 1)
        self.active = self.active[:kept]

    def focus(self, intercept: float) -> None:
        """Spend a sweep's work on the worst few rows. Near copies pass a violation to and fro."""
        hot = self.active[self.table[self.active, LAST] > _HOT * self.worst]
        if 0 < len(hot) < _FEW * len(self.active):
            self._run(hot, intercept, np.inf, min(len(self.active) // len(hot), 10_000))

    def _run(
        self, active: np.ndarray, intercept: float, safe: float, times: int
    ) -> tuple[int, float]:
        arrays = self.rows, self.which, self.table, active, self.w
        terms, sums = (self.epsilon, self.stiffness, float(intercept)), (self.excess, self.w_mean)
        kept, worst, self.excess, self.w_mean = _sweep(
            *arrays, terms, sums, safe, self.sweeps, times
        )
        return kept, worst


@compiled
def _sweep(
    rows: Rows,
    which: np.ndarray,
    table: np.ndarray,
    active: np.ndarray,
    w: np.ndarray,
    terms: tuple[float, float, float],
    sums: tuple[float, float],
    safe: float,
    seed: int,
    times: int,
) -> tuple[int, float, float, float]:
    shuffle(active, seed)
    (epsilon, stiffness, intercept), (excess, w_mean) = terms, sums
    kept, worst, last = 0, 0.0, len(active) - 1
    k = -1
    for _ in range(times * len(active)):
        k, kept = (0, 0) if k == last else (k + 1, kept)
        i = active[k]
        far, near = active[min(k + 8, last)], rows.starts[which[active[min(k + 4, last)]]]
        prefetch(table, table.shape[1] * far + TARGET)
        prefetch(table, table.shape[1] * far + B)
        prefetch(rows.starts, which[far])
        for line in range(3):
            prefetch(rows.values, near + 8 * line)
            prefetch(rows.features, near + 8 * line)

        along, reach, b = table[i, ALONG], table[i, REACH], table[i, B]
        score = row_product(rows, which[i], w) - w_mean + excess * (stiffness - along) + intercept
        residual = table[i, TARGET] - score - table[i, SOFTNESS] * b
        wish = b + residual * reach
        wish -= min(max(wish, -epsilon * reach), epsilon * reach)
        moved = min(max(wish, table[i, LOWER]), table[i, UPPER])
        violation = abs(residual - (epsilon * np.sign(b if b else residual)))
        table[i, LAST] = violation if moved != b else 0
        if moved != b:
            table[i, B] = moved
            add_row(rows, which[i], moved - b, w)
            excess, w_mean = excess + moved - b, w_mean + (moved - b) * along
            worst = max(worst, violation)
        if moved != b or violation <= safe:
            active[kept], active[k] = i, active[kept]
            kept += 1
    return kept, worst, excess, w_mean
