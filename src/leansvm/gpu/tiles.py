"""Kernel values on the matrix units, a tile at a time.

Each function serves several problems in one launch. Rows and columns come as indices, with a line
for each problem.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from leansvm.kernels import tiles as host

_RBF, _POWER = tl.constexpr(host.RBF), tl.constexpr(host.POWER)
_COUNTS = ["n_rows", "n_columns", "degree"]
# For the bytes of a number: a tile's rows, its columns, the features of one product, and warps.
SHAPES = {2: (128, 128, 64, 8), 8: (64, 64, 16, 4)}
# Programs enough to fill any card.
_PROGRAMS = 2048


class Side(NamedTuple):
    """One side of the products: rows, which are padded to whole products, and their half norms."""

    values: torch.Tensor
    half_norms: torch.Tensor


class Products(NamedTuple):
    """The kernel of two sides. It has the precision of the half norms."""

    left: Side
    right: Side
    activation: host.Activation
    #: The activation's factor and offset. Triton would take plain numbers as float32.
    constants: torch.Tensor
    #: Whether distances are taken from differences, as those of far rows must be.
    differences: bool = False

    def block(self, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        """K[rows][:, columns] for each problem. Its lines are padded in memory."""
        (problems, n_rows), n_columns = rows.shape, columns.shape[1]
        height, width, *_ = SHAPES[self.left.values.itemsize]
        grid = triton.cdiv(n_rows, height), triton.cdiv(n_columns, width), problems
        block = self.constants.new_empty(problems, n_rows, grid[1] * width)
        self._launch(_block[grid], rows, columns, block, block.stride(1))
        return block[..., :n_columns]

    def apply(self, rows: torch.Tensor, columns: torch.Tensor, by: torch.Tensor) -> torch.Tensor:
        """K[rows][:, columns] @ by for each problem, in float64. Zeros in `by` cost nothing."""
        (problems, n_rows), used = rows.shape, by != 0
        height, width, *_ = SHAPES[self.left.values.itemsize]
        first = torch.argsort(~used, stable=True)
        # Where rows are few, several programs share the columns.
        tiles = triton.cdiv(n_rows, height)
        shares = max(1, min(_PROGRAMS // (tiles * problems), columns.shape[1] // (8 * width)))
        sums = by.new_empty(problems, shares, n_rows)
        weights = by.gather(1, first).to(self.constants.dtype)
        more = weights, used.sum(1, dtype=torch.int32), sums
        self._launch(_apply[tiles, shares, problems], rows, columns.gather(1, first), *more)
        return sums.sum(1)

    def _launch(
        self, program: triton.JITFunction, rows: torch.Tensor, columns: torch.Tensor, *more: object
    ) -> None:
        height, width, step, warps = SHAPES[self.left.values.itemsize]
        values, (kind, _, _, degree) = self.left.values, self.activation
        program(
            *self.left, *self.right, values.stride(0), values.shape[1], self.constants, degree,
            rows.contiguous(), columns.contiguous(), rows.shape[1], columns.shape[1], *more,
            kind, self.differences, height, width, step, num_warps=warps,
        )  # fmt: skip


# fmt: off
@triton.jit
def _tile(
    left: tl.tensor, left_norms: tl.tensor, right: tl.tensor, right_norms: tl.tensor,
    stride: tl.tensor, features: tl.tensor, constants: tl.tensor, degree: tl.tensor,
    i: tl.tensor, j: tl.tensor, KIND: tl.constexpr, DIFFERENCES: tl.constexpr, STEP: tl.constexpr,
) -> tl.tensor:
    """The kernel of the rows i and the columns j (see `Activation`)."""
    factor, offset = tl.load(constants), tl.load(constants + 1)
    total = tl.zeros((i.shape[0], j.shape[0]), factor.dtype)
    a, b = left + i[:, None] * stride, right + j[None, :] * stride
    if DIFFERENCES:
        for k in range(features):
            difference = tl.load(a + k) - tl.load(b + k)
            total -= 0.5 * difference * difference
    else:
        some = tl.arange(0, STEP)
        for k in range(0, features, STEP):
            x, z = tl.load(a + k + some[None, :]), tl.load(b + k + some[:, None])
            total = tl.dot(x, z, total, out_dtype=factor.dtype)
    if KIND == _RBF:
        if not DIFFERENCES:
            total -= tl.load(left_norms + i)[:, None] + tl.load(right_norms + j)[None, :]
        value = tl.exp2(tl.where(total > 0, 0.0, total) * factor)
    elif KIND == _POWER:
        base, value, power = total * factor + offset, tl.zeros_like(total) + 1, degree
        while power > 0:
            value = tl.where(power % 2 == 1, value * base, value)
            base, power = base * base, power // 2
    else:
        value = 1 - 2 / (tl.exp(2 * (total * factor + offset)) + 1)
    return value


@triton.jit(do_not_specialize=_COUNTS)
def _block(
    left: tl.tensor, left_norms: tl.tensor, right: tl.tensor, right_norms: tl.tensor,
    stride: tl.tensor, features: tl.tensor, constants: tl.tensor, degree: tl.tensor,
    rows: tl.tensor, columns: tl.tensor, n_rows: tl.tensor, n_columns: tl.tensor,
    block: tl.tensor, line: tl.tensor, KIND: tl.constexpr, DIFFERENCES: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, STEP: tl.constexpr,
) -> None:
    problem = tl.program_id(2).to(tl.int64)
    down = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    across = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    i = tl.load(rows + problem * n_rows + down, down < n_rows, 0)
    j = tl.load(columns + problem * n_columns + across, across < n_columns, 0)
    value = _tile(
        left, left_norms, right, right_norms, stride, features, constants, degree,
        i, j, KIND, DIFFERENCES, STEP,
    )
    places = (problem * n_rows + down[:, None]) * line + across[None, :]
    tl.store(block + places, value, down[:, None] < n_rows)


@triton.jit(do_not_specialize=_COUNTS)
def _apply(
    left: tl.tensor, left_norms: tl.tensor, right: tl.tensor, right_norms: tl.tensor,
    stride: tl.tensor, features: tl.tensor, constants: tl.tensor, degree: tl.tensor,
    rows: tl.tensor, columns: tl.tensor, n_rows: tl.tensor, n_columns: tl.tensor,
    by: tl.tensor, used: tl.tensor, sums: tl.tensor, KIND: tl.constexpr, DIFFERENCES: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, STEP: tl.constexpr,
) -> None:
    share, shares, problem = tl.program_id(1), tl.num_programs(1), tl.program_id(2).to(tl.int64)
    down = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    i = tl.load(rows + problem * n_rows + down, down < n_rows, 0)
    count, total = tl.load(used + problem), tl.zeros((HEIGHT,), tl.float64)
    for start in range(share * WIDTH, count, shares * WIDTH):
        across = start + tl.arange(0, WIDTH)
        j = tl.load(columns + problem * n_columns + tl.minimum(across, count - 1))
        weights = tl.load(by + problem * n_columns + across, across < count, 0)
        value = _tile(
            left, left_norms, right, right_norms, stride, features, constants, degree,
            i, j, KIND, DIFFERENCES, STEP,
        )
        total += tl.sum(value * weights[None, :], 1).to(tl.float64)
    tl.store(sums + (problem * shares + share) * n_rows + down, total, down < n_rows)
# fmt: on
