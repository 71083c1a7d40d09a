"""Grids: the steps to which values are rounded, and the codes that suit them."""

import numpy as np
from scipy import sparse

from leansvm.fleet.device import ESCAPE, Bits, step_of
from leansvm.fleet.wire.packing import as_cells
from leansvm.model.matrices import Matrix

type Grid = tuple[int, int, list[tuple]]

#: Up to this width, a grid may have a step for each column.
NARROW = 256
# With less than this share of entries, listing them takes fewer bits.
_FILLED = 0.35
# The count of values from which their own codes are trusted.
_ENOUGH = 60
_ORDERS = np.arange(16)


def size_of(step: float) -> int:
    """The number of the nearest step that a grid can hold."""
    return int(np.clip(np.round(4 * np.log2(step)), -400, 400))


def fitting_step(values: np.ndarray, step: float) -> float:
    """A step near this one that suits the values. A peak, as of full ink, must not be moved."""
    steps = [step_of(size_of(step) + shift) for shift in (0, -1, 1, -2)]
    return min(steps, key=lambda each: np.sum((values / each - np.round(values / each)) ** 2))


def column_for(values: np.ndarray, step: float, exact: bool = False) -> tuple:
    step = step_of(size := size_of(step))
    steps = np.round(np.append(values, [] if len(values) else 0) / step).clip(-(2**50), 2**50)
    centre = int(np.quantile(steps, 0.5, method="higher"))
    codes = (2 * np.abs(steps - centre) - (steps < centre)).astype(np.int64)
    # Few values have shown only a part of their range.
    highs = (codes * (1 if len(codes) > _ENOUGH or exact else 1.5)).astype(np.int64) >> _ORDERS[
        :, None
    ]
    lengths = np.where(
        highs < ESCAPE,
        highs + 1 + _ORDERS[:, None],
        ESCAPE + 2 + 2 * np.log2(highs + 1) + _ORDERS[:, None],
    )
    return size, centre, int(lengths.sum(axis=1).argmin()), int(exact), step


def grid_for(X: Matrix, steps: np.ndarray | float, open_ended: bool = False) -> Grid:
    """For rows like these. A step of 0 is for a column of whole numbers, which stays exact.

    Rows that are `open_ended` may turn out wider.
    """
    X, width = sparse.csr_array(X), X.shape[1]
    own = np.resize(steps, width)
    X = (
        X.multiply(abs(X) @ sparse.diags_array(2 / np.where(own, own, 1)) > 1)
        if np.isscalar(steps)
        else X
    )
    X = sparse.csr_array(X)
    X.eliminate_zeros()
    X.sort_indices()
    gaps = 0
    if open_ended or (X.nnz < _FILLED * X.shape[0] * width and (np.isscalar(steps) or width > 40)):
        jumps = np.diff(X.indices) - 1
        gaps = int(np.clip(np.log2(np.median(np.append(jumps[jumps > 0], 2))) + 0.5, 1, 15))
    if np.isscalar(steps):
        return width, gaps, [column_for(X.data if gaps else X.toarray().ravel(), own[0])]
    lines = X.toarray().T
    columns = [
        column_for(values[values != 0] if gaps else values, step or 1.0, not step)
        for values, step in zip(lines, own, strict=True)
    ]
    return width, gaps, columns


def written(grid: Grid) -> bytes:
    (bits := Bits()).grid(grid)
    return bits.done()


def row_bytes(grid: Grid, X: sparse.csr_array) -> float:
    """The mean size of these rows on a grid."""
    bits = Bits()
    for cells in as_cells(X):
        bits.row(cells, grid)
    return len(bits.done()) / X.shape[0]
