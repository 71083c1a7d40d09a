"""The compiled loop behind every kernel value.

One vector's worth of rows is transposed into a *panel*, a row to a lane. The other rows, the
*columns*, stream past it, so each lane's arithmetic is the same whatever its neighbours are. A
*tile* of values is used while it is still in the first-level cache. The precision is that of the
columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from leansvm.kernels.columns import GROUP, Columns, pack, panel_height, unpack
from leansvm.kernels.jit import compiled, inlined, internal
from leansvm.kernels.rows import FAR, Rows
from leansvm.kernels.simd import (
    LINE,
    accumulate,
    add_square,
    aligned,
    element,
    exceeds,
    exp2,
    item_bytes,
    lanes,
    larger,
    load,
    prefetch,
    real,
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
    #: Whether float64 takes the distances of dense rows directly, since |a|^2 + |b|^2 - 2 a.b can
    #: cancel to noise.
    differences: bool = False


class Block(NamedTuple):
    """Where `sweep` puts kernel values: K[i, j] at `values[j * stride + offset + i]`.

    If `mirrored`, the rows are the columns from `offset` on. They meet only the columns up to
    themselves, and each value is put on both sides of the diagonal.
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
    stride, like = block.stride, columns.half_norms
    count, width = len(like), lanes(like)
    tile, half_norms = aligned(_TILE * width, like), aligned(width, like)
    totals = aligned(sums.shape[1] * width, rows.half_norms)
    slots = np.zeros(rows.width, np.uint32)
    panel = aligned(panel_height(rows, which, width) * width, columns.values)
    exact = activation.kind == RBF and item_bytes(like) == 8
    differences = exact and activation.differences
    scattered = np.zeros(len(panel) // width)

    for first in range(0, len(which), width):
        members = which[first : first + width]
        height = pack(rows, members, panel, slots, half_norms)
        far = exact and not rows.dense and exceeds(load(half_norms, 0), FAR)
        for k in range(len(totals)):
            totals[k] = 0
        place = block.offset + first
        end = place + len(members) if block.mirrored else count
        for start in range(0, end, _TILE):
            stop = min(start + _TILE, end)
            if stride:
                _announce(block, place, len(members), start, stop)
            _products(panel, slots, columns, start, stop, differences, tile)
            if far:
                _mend(panel, slots, half_norms, columns, start, stop, scattered[:height], tile)
            if activation.kind != RBF:
                _activate(activation, stop - start, tile)
            elif differences or far:
                _from_distances(activation.factor * (1 if far else -0.5), stop - start, tile)
            else:
                _from_products(activation.factor, rows.zoom, half_norms, like, start, stop, tile)
            if stride:
                _put(tile, start, stop, block, place, len(members))
            else:
                _weigh(tile, start, stop, weights, len(members), totals)

        for lane in range(len(members)):
            for output in range(sums.shape[1]):
                sums[first + lane, output] = totals[output * width + lane]
        unpack(rows, members, panel, slots)


@inlined
def _from_products(
    factor: float,
    zoom: float,
    own: np.ndarray,
    half_norms: np.ndarray,
    start: int,
    stop: int,
    tile: np.ndarray,
) -> None:
    """Turn a tile's products into RBF values, given the half norms of its rows and columns."""
    of_norms, of_products = zeros(tile) + factor, factor / zoom**2
    of_rows = load(own, 0) * of_norms
    for j in range(start, stop):
        at, both = (j - start) * lanes(tile), of_rows + of_norms * element(half_norms, j)
        store(tile, at, _decay(load(tile, at) * of_products - both))


@inlined
def _from_distances(factor: float, count: int, tile: np.ndarray) -> None:
    for at in range(0, count * lanes(tile), lanes(tile)):
        store(tile, at, _decay(load(tile, at) * factor))


@inlined
def _decay(exponent: Any) -> Any:
    return exp2(smaller(larger(exponent, _LOWEST_EXPONENT), 0.0))


@inlined
def _activate(activation: Activation, count: int, tile: np.ndarray) -> None:
    """Turn a tile's products into values of the kernels that are no RBF."""
    for at in range(0, count * lanes(tile), lanes(tile)):
        base = load(tile, at) * activation.factor + activation.offset
        if activation.kind == POWER:
            value, power = zeros(tile) + 1.0, activation.degree
            while power:
                if power & 1:
                    value = value * base
                base, power = base * base, power >> 1
        else:
            value = larger(base * (2 / math.log(2)), _LOWEST_EXPONENT)
            value = exp2(smaller(value, -_LOWEST_EXPONENT))
            value = (value - 1.0) / (value + 1.0)
        store(tile, at, value)


@inlined
def _weigh(
    tile: np.ndarray, start: int, stop: int, weights: Weights, count: int, totals: np.ndarray
) -> None:
    """Add the tile times its columns' weights to the `totals` of `count` rows."""
    width, total = lanes(tile), zeros(tile)
    if not len(weights.starts):
        for j in range(start, stop):
            total = total + load(tile, (j - start) * width) * element(weights.values, j)
        accumulate(totals, 0, total, 1.0)
    for j in range(start, stop if len(weights.starts) else 0):
        at = (j - start) * width
        for p in range(element(weights.starts, j), element(weights.starts, j + 1)):
            output, weight = element(weights.outputs, p) * width, element(weights.values, p)
            if count == 1:  # Spare a lone row the other lanes.
                totals[np.uint64(output)] += np.float64(element(tile, at)) * weight
            else:
                accumulate(totals, output, load(tile, at), weight)
    if weights.squares:
        squares = zeros(tile)
        for at in range(0, (stop - start) * width, width):
            squares = add_square(squares, load(tile, at) + _NEGLIGIBLE)
        accumulate(totals, len(totals) - width, squares, 1.0)


@inlined
def _put(tile: np.ndarray, start: int, stop: int, block: Block, place: int, count: int) -> None:
    """Store the tile of `count` rows."""
    width = lanes(tile)
    for j in range(start, stop):
        store(block.values, j * block.stride + place, load(tile, (j - start) * width))
    for lane in range(count if block.mirrored else 0):
        for j in range(start, stop):
            copy = element(tile, (j - start) * width + lane)
            block.values[np.uint64((place + lane) * block.stride + j)] = copy


@inlined
def _announce(block: Block, place: int, count: int, start: int, stop: int) -> None:
    """Fetch the places of a tile's values. Stores that miss the cache would wait one by one."""
    step = LINE // item_bytes(block.values)
    for j in range(start, stop):
        for k in range(0, lanes(block.values), step):
            prefetch(block.values, j * block.stride + place + k)
    for lane in range(count if block.mirrored else 0):
        for j in range(0, _TILE + step - 1, step):
            prefetch(block.values, (place + lane) * block.stride + start + j)


@internal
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
            total = zeros(tile) + absent
            for k in range(len(scattered)):
                total = add_square(total, real(load(panel, k * width)) - scattered[k])
                scattered[k] = 0
            value = where_larger(own, FAR, total * -0.5, value)
        store(tile, (j - start) * width, value)


@internal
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
            store(tile, (j - start) * width, real((a + b) + (c + d)))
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
        store(tile, (j - start) * width, real(a))
        store(tile, (j - start + 1) * width, real(b))
        store(tile, (j - start + 2) * width, real(c))
        store(tile, (j - start + 3) * width, real(d))
