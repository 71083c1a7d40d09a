"""The linear kernel, whose sums over columns collapse into one weight vector."""

import numpy as np

from leansvm.kernels.gram import ComputedGram, Kernel
from leansvm.kernels.jit import compiled, inlined, summing
from leansvm.kernels.rows import Matrix, Rows
from leansvm.kernels.simd import element
from leansvm.kernels.threads import Team


class LinearGram(ComputedGram):
    """X X', applied as X (X' by): in float64, and in time that is linear in the rows."""

    def __init__(self, X: Matrix) -> None:
        super().__init__(Kernel("linear"), X)
        # A block saves little when rounds are cheap, and hardly more rows than features are free.
        self.block_sizes = 512, min(512 + 2 * X.shape[1], 8192 if self.rows.dense else 1536)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        return products(self.rows, which, combination(self.rows, columns, by))

    def effort(self, rows: int, columns: int) -> int:
        return rows + columns


def gram_of(kernel: Kernel, X: Matrix) -> ComputedGram:
    """The kernel matrix of these rows, in the form that suits the kernel."""
    return LinearGram(X) if kernel.name == "linear" else ComputedGram(kernel, X)


def combination(rows: Rows, which: np.ndarray, by: np.ndarray) -> np.ndarray:
    """`by @ rows[which]`."""
    _add_rows(rows, which, by, w := np.zeros(rows.width))
    return w


def products(rows: Rows, which: np.ndarray, w: np.ndarray) -> np.ndarray:
    """`rows[which] @ w`."""
    _row_products(rows, which, w, found := np.empty(len(which)))
    return found


@compiled
def _add_rows(rows: Rows, which: np.ndarray, by: np.ndarray, w: np.ndarray) -> None:
    for k, row in enumerate(which):
        if by[k]:
            add_row(rows, row, by[k], w)


@compiled
def _row_products(rows: Rows, which: np.ndarray, w: np.ndarray, found: np.ndarray) -> None:
    for k, row in enumerate(which):
        found[k] = row_product(rows, row, w)


@inlined
def row_product(rows: Rows, row: int, w: np.ndarray) -> float:
    start, stop = element(rows.starts, row), element(rows.starts, row + 1)
    if rows.dense:
        return _dense_product(rows.values, start, w)
    total = 0.0
    for p in range(start, stop):
        total += element(rows.values, p) * w[element(rows.features, p)]
    return total


@summing
def _dense_product(values: np.ndarray, start: int, w: np.ndarray) -> float:
    total = 0.0
    for k in range(len(w)):
        total += element(values, start + k) * w[k]
    return total


@inlined
def add_row(rows: Rows, row: int, factor: float, w: np.ndarray) -> None:
    start, stop = element(rows.starts, row), element(rows.starts, row + 1)
    if rows.dense:
        for k in range(len(w)):
            w[k] += factor * element(rows.values, start + k)
    else:
        for p in range(start, stop):
            w[element(rows.features, p)] += factor * element(rows.values, p)
