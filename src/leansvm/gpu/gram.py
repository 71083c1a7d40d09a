"""The kernel matrix of rows that are held on the GPU."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from leansvm.gpu.device import on_gpu, uploaded
from leansvm.gpu.tiles import SHAPES, Products, Side
from leansvm.kernels.gram import Gram, Space, prepared, require_finite
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.rounding import roundings_of, sizes
from leansvm.kernels.rows import FAR, Frame
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import RBF, Activation
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix, is_sparse, moved


class DeviceRows(NamedTuple):
    """Dense rows in float64, with a copy of their half norms on the host."""

    side: Side
    half_norms: np.ndarray

    @classmethod
    def of(cls, frame: Frame, X: Matrix) -> DeviceRows:
        count, width = X.shape
        if is_sparse(X):
            entries = X.tocoo(copy=True)
            entries.sum_duplicates()
            data = uploaded(entries.data.astype(float))
            values = data.new_zeros(count, _padded(width, 8))
            values[uploaded(entries.row), uploaded(entries.col)] = data
        else:
            values = torch.nn.functional.pad(uploaded(X).double(), (0, _padded(width, 8) - width))
        if len(frame.origin):
            values[:, :width] -= uploaded(frame.origin)
        values *= frame.scale
        half_norms = torch.linalg.vecdot(values, values) / 2
        return cls(Side(values, half_norms), half_norms.cpu().numpy())

    def against(self, columns: DeviceRows, activation: Activation) -> Products:
        """Their kernel in float64."""
        far = activation.kind == RBF and bool(columns.half_norms.max() > FAR)
        constants = uploaded(np.array([activation.factor, activation.offset], float))
        return Products(self.side, columns.side, activation, constants, far)


class DeviceGram(Gram):
    """As a `Gram` it works in float64. Rougher `products` serve the search for a solution."""

    #: Computing a value again is quicker than fetching it.
    cost = 1.0

    @on_gpu()
    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        X = X[:, used_columns(X)] if is_sparse(X) else X
        self._activation, _, rows = prepared(kernel, X, DeviceRows.of)
        self._half_norms, self._width = rows.half_norms, X.shape[1]
        self.sizes = sizes(self._activation, rows.half_norms)
        self.definite = self._activation.definite
        require_finite(kernel, rows.half_norms, self.sizes)
        self.double = rows.against(rows, self._activation)
        self._roundings: dict[int, np.ndarray] = {}

    @cached_property
    def single(self) -> Products:
        """About float32, at the speed of the matrix units for float16.

        Each number is the sum of a high and a low float16. A product is then one of three times
        the width: low high + high low + high high, with the small terms first.
        """
        values, half_norms = self.double.left
        width = _padded(self._width, 2)
        # The largest number comes near the top of float16's range, so that few low parts are lost.
        scale = 2.0 ** (14 - math.frexp(max(float(self._half_norms.max()) * 2, 1e-20) ** 0.5)[1])
        parts = values.new_zeros(len(values), 4, width, dtype=torch.float16)
        scaled = values.float().mul_(scale)
        parts[:, 0, : values.shape[1]] = scaled
        parts[:, 1, : values.shape[1]] = scaled.sub_(parts[:, 0, : values.shape[1]])
        parts[:, 2:] = parts[:, :1].clone()
        flat, norms = parts.flatten(1), (half_norms * scale**2).float()
        constants = [self._activation.factor / scale**2, self._activation.offset]
        sides = Side(flat[:, width:], norms), Side(flat[:, :-width], norms)
        return Products(*sides, self._activation, uploaded(np.array(constants, np.float32)))

    @on_gpu()
    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        block, rows = (space or Space()).square(len(which), like), uploaded(which[None])
        block[:, : len(which)] = self.double.block(rows, rows)[0].cpu().numpy()
        return block

    @on_gpu()
    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        if not len(which) * len(columns):
            return np.zeros(len(which))
        lines = (uploaded(array[None]) for array in (which, columns, by))
        return self.double.apply(*lines)[0].cpu().numpy()

    def rounding(self, like: np.ndarray) -> np.ndarray:
        if like.itemsize not in self._roundings:
            self._roundings[like.itemsize] = roundings_of(
                self._activation, self._half_norms, self._width, like, self.double.differences
            )
        return self._roundings[like.itemsize]


class DeviceLinearGram(LinearGram):
    """The GPU searches, and the host checks by way of w, which takes one pass over the rows."""

    def __init__(self, X: Matrix, movable: bool) -> None:
        super().__init__(X, movable)
        self.held = DeviceGram(Kernel("linear"), moved(X, self.origin) if len(self.origin) else X)


def gram_of(kernel: Kernel, X: Matrix, movable: bool) -> Gram:
    """The kernel matrix of these rows, for one of the four built-in kernels."""
    return DeviceLinearGram(X, movable) if kernel.name == "linear" else DeviceGram(kernel, X)


def used_columns(X: sparse.csr_array) -> np.ndarray:
    """The columns of sparse rows that hold an entry, and the first."""
    return np.union1d(X.indices, [0])


def _padded(width: int, itemsize: int) -> int:
    return width + -width % SHAPES[itemsize][2]
