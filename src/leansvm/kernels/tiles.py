"""The compiled loop behind every kernel value.

One vector's worth of rows is transposed into a *panel*, a row to a lane. The other rows, the
*columns*, stream past it, so each lane's arithmetic is the same whatever its neighbours are. A
*tile* of values is used while it is still in the first-level cache. The precision is that of the
columns.
"""

import math
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.rows import FAR, GROUP, Columns, Rows
from leansvm.kernels.simd import (
    accumulate,
    add_square,
    aligned,
    element,
    exceeds,
    exp2,
    lanes,
    larger,
    load,
    prefetch,
    smaller,
    store,
    where_larger,
    zeros,
)

RBF, POWER, TANH = range(3)
_TILE = 24
_AHEAD = 512
# Smaller values would be lost in any sum, and would make denormal numbers, which are slow.
_LOWEST_EXPONENT, _NEGLIGIBLE = -70.0, 1e-15


class Activation(NamedTuple):
    """What turns stored rows a, b into a kernel value.

    With p = factor * a.b + offset, POWER is p^degree and TANH is tanh(p).
    RBF is 2^(-factor * |a - b|^2 / 2).
    """

    kind: int
    factor: float
    offset: float
    degree: int


class Block(NamedTuple):
    """Where `sweep` puts kernel values: K[i, j] at `values[j * stride + offset + i]`.

    If `mirrored`, the rows are the columns from `offset` on, and half of the values are copies.
    """

    values: np.ndarray
    stride: int = 0
    offset: int = 0
    mirrored: bool = False


class Weights(NamedTuple):
    """A CSR matrix with a line for each column; or, with no `starts`, one weight for each."""

    values: np.ndarray
    outputs: np.ndarray
    starts: np.ndarray
    #: Whether the last output is instead the sum of the squares of the RBF values.
    squares: bool = False


@compiled
def sweep(
    activation: Activation,
    rows: Rows,
    which: np.ndarray,
    columns: Columns,
    weights: Weights,
    sums: np.ndarray,
    block: Block,
) -> None:
    """Evaluate the kernel K of `rows[which]` and `columns`, in one of two ways.

    If the block has a stride, fill it, in whole vectors. If not, set `sums = K @ weights`.
    """
    stride = block.stride
    like = columns.values
    count, width = len(columns.half_norms), lanes(like)
    tile = aligned(_TILE * width, like)
    half_norms = aligned(width, like)
    totals = aligned(sums.shape[1] * width, rows.values)
    slots = np.zeros(rows.width, np.uint32)
    panel = aligned(_panel_height(rows, which, width) * width, like)
    # In float64 the distance is taken directly, since |a|^2 + |b|^2 - 2 a.b can cancel to noise.
    exact = activation.kind == RBF and like.itemsize == 8
    differences, factor = exact and rows.dense, activation.factor
    scattered = np.zeros(len(panel) // width)

    for first in range(0, len(which), width):
        members = which[first : first + width]
        height = _pack(rows, members, panel, slots, half_norms)
        far = exact and not rows.dense and exceeds(load(half_norms, 0), FAR)
        for k in range(len(totals)):
            totals[k] = 0
        place = block.offset + first
        for start in range(place if block.mirrored else 0, count, _TILE):
            stop = min(start + _TILE, count)
            _products(panel, slots, columns, start, stop, differences, tile)
            if far:
                _mend(panel, slots, half_norms, columns, start, stop, scattered[:height], tile)
            total = squares = zeros(like)
            own = load(half_norms, 0) * factor
            for j in range(start, stop):
                value = load(tile, (j - start) * width)
                if activation.kind == RBF:
                    if differences or far:
                        value = value * (factor if far else -0.5 * factor)
                    else:
                        value = value * factor - (own + element(columns.half_norms, j) * factor)
                    value = exp2(smaller(larger(value, _LOWEST_EXPONENT), 0.0))
                elif activation.kind == POWER:
                    base, value = value * factor + activation.offset, zeros(like) + 1.0
                    power = activation.degree
                    while power:
                        if power & 1:
                            value = value * base
                        base, power = base * base, power >> 1
                else:
                    value = (value * factor + activation.offset) * (2 / math.log(2))
                    value = exp2(smaller(larger(value, _LOWEST_EXPONENT), -_LOWEST_EXPONENT))
                    value = (value - 1.0) / (value + 1.0)

                if weights.squares:
                    squares = add_square(squares, value + _NEGLIGIBLE)
                if stride:
                    store(block.values, j * stride + place, value)
                    store(tile, (j - start) * width, value)
                elif len(weights.starts) and len(members) == 1:  # Spare a lone row the other lanes.
                    store(tile, (j - start) * width, value)
                    lone = np.float64(element(tile, (j - start) * width))
                    for p in range(weights.starts[j], weights.starts[j + 1]):
                        slot = np.uint64(element(weights.outputs, p) * width)
                        totals[slot] += lone * element(weights.values, p)
                elif len(weights.starts):
                    for p in range(weights.starts[j], weights.starts[j + 1]):
                        output = element(weights.outputs, p)
                        accumulate(totals, output * width, value, element(weights.values, p))
                else:
                    total = total + value * element(weights.values, j)
            if not stride:
                accumulate(totals, 0, total, 1.0)
            if weights.squares:
                accumulate(totals, len(totals) - width, squares, 1.0)
            for lane in range(len(members) if block.mirrored else 0):
                for j in range(start, stop):
                    copy = element(tile, (j - start) * width + lane)
                    block.values[np.uint64((place + lane) * stride + j)] = copy

        for lane, row in enumerate(members):
            for output in range(sums.shape[1]):
                sums[first + lane, output] = totals[output * width + lane]
            if not rows.dense:
                for p in range(rows.starts[row], rows.starts[row + 1]):
                    slots[element(rows.features, p)] = 0


@compiled
def _panel_height(rows: Rows, which: np.ndarray, width: int) -> int:
    longest = 0
    for row in which:
        longest = max(longest, rows.starts[row + 1] - rows.starts[row])
    return min(rows.width, longest * width) + 1


@compiled
def _pack(
    rows: Rows, members: np.ndarray, panel: np.ndarray, slots: np.ndarray, half_norms: np.ndarray
) -> int:
    """Transpose rows into the panel, and return the count of lines that sparse ones take.

    Sparse rows get a line only for the features that they use, and `slots` gives its offset. All
    other features share the first line, which stays zero.
    """
    width = lanes(panel)
    for k in range(rows.width if rows.dense else 1):
        slots[k] = k * width
        store(panel, k * width, zeros(panel))
    store(half_norms, 0, zeros(panel))
    used = 0
    for lane, row in enumerate(members):
        half_norms[lane] = rows.half_norms[row]
        start = rows.starts[row]
        if rows.dense:
            for k in range(rows.width):
                panel[np.uint64(k * width + lane)] = element(rows.values, start + k)
        else:
            for p in range(start, rows.starts[row + 1]):
                feature = element(rows.features, p)
                if not slots[feature]:
                    used += width
                    slots[feature] = used
                    store(panel, used, zeros(panel))
                panel[np.uint64(slots[feature] + lane)] = element(rows.values, p)
    return used // width + 1


@compiled
def _mend(
    panel: np.ndarray,
    slots: np.ndarray,
    half_norms: np.ndarray,
    columns: Columns,
    start: int,
    stop: int,
    scattered: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Turn products into -|a - b|^2 / 2, from differences where a far row may be near a column.

    `scattered` has a zero for each line of the panel.
    """
    width, own = lanes(panel), load(half_norms, 0)
    for j in range(start, stop):
        both = own + element(columns.half_norms, j)
        value = load(tile, (j - start) * width) - both
        # The products are trusted to nine digits, and the activation's factor is at least a half.
        if exceeds(where_larger(own, FAR, value + both * 1e-9, -np.inf), 2 * _LOWEST_EXPONENT):
            line, member, step = (j // GROUP, j % GROUP, GROUP) if columns.grouped else (j, 0, 1)
            absent = 0.0
            for p in range(columns.starts[line], columns.starts[line + 1]):
                entry = element(columns.values, p * step + member)
                slot = slots[element(columns.features, p)]
                if slot:
                    scattered[slot // width] += entry
                else:
                    absent += entry * entry
            total = zeros(panel) + absent
            for k in range(len(scattered)):
                total = add_square(total, load(panel, k * width) - scattered[k])
                scattered[k] = 0
            value = where_larger(own, FAR, total * -0.5, value)
        store(tile, (j - start) * width, value)


@compiled
def _products(
    panel: np.ndarray,
    slots: np.ndarray,
    columns: Columns,
    start: int,
    stop: int,
    differences: bool,
    tile: np.ndarray,
) -> None:
    width, values = lanes(panel), columns.values
    if not columns.grouped:
        features = columns.features
        for j in range(start, stop):
            a = b = c = d = zeros(panel)
            for p in range(element(columns.starts, j), element(columns.starts, j + 1), GROUP):
                a = a + load(panel, slots[element(features, p)]) * element(values, p)
                b = b + load(panel, slots[element(features, p + 1)]) * element(values, p + 1)
                c = c + load(panel, slots[element(features, p + 2)]) * element(values, p + 2)
                d = d + load(panel, slots[element(features, p + 3)]) * element(values, p + 3)
            store(tile, (j - start) * width, (a + b) + (c + d))
        return
    for j in range(start, stop, GROUP):
        a = b = c = d = zeros(panel)
        group = j // GROUP
        entries = range(element(columns.starts, group), element(columns.starts, group + 1))
        if differences:
            for p in entries:
                prefetch(values, GROUP * p + _AHEAD)
                line = load(panel, slots[element(columns.features, p)])
                a = add_square(a, line - element(values, GROUP * p))
                b = add_square(b, line - element(values, GROUP * p + 1))
                c = add_square(c, line - element(values, GROUP * p + 2))
                d = add_square(d, line - element(values, GROUP * p + 3))
        else:
            for p in entries:
                prefetch(values, GROUP * p + _AHEAD)
                line = load(panel, slots[element(columns.features, p)])
                a = a + line * element(values, GROUP * p)
                b = b + line * element(values, GROUP * p + 1)
                c = c + line * element(values, GROUP * p + 2)
                d = d + line * element(values, GROUP * p + 3)
        store(tile, (j - start) * width, a)
        store(tile, (j - start + 1) * width, b)
        store(tile, (j - start + 2) * width, c)
        store(tile, (j - start + 3) * width, d)
