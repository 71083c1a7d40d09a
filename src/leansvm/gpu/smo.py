"""SMO on kernel blocks on the GPU. The problem and the steps are those of `solvers.smo`.

One run of SMO can use only one of the card's multiprocessors. So in each round a large block is
cut into *pieces* of rows that lie close together, and all pieces are solved at once, each as if the
others stood still. With d[a] the change that piece a proposes, accepting a set of them lowers the
objective by

    sum_a d[a]'r - sum_ab d[a]'K d[b] / 2

Pieces are accepted one by one, the best first, for as long as that grows. Pieces that are far
apart hardly overlap, so most are accepted. The next round cuts the block elsewhere.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from leansvm.gpu.device import uploaded

#: The rows of a piece, and the most pieces. Larger pieces take fewer rounds, but slower steps.
PIECE, PIECES = 1024, 64
# A block of up to this many rows is not cut.
_UNCUT = 4096
# A piece joins about this many neighbourhoods, which lets sums of coefficients travel among them.
_CELLS = 2
_TILE, _CHUNK = 256, 16
_LANES = 128
_STEPS = 1.0
_COUNTS = ["count", "pieces", "length", "groups", "limit"]


class Pieces:
    """Improves `b` and `r` in place. All arrays have a line for each problem."""

    def __init__(
        self, K: torch.Tensor, arrays: tuple[torch.Tensor, ...], groups: int, goal: float
    ) -> None:
        """`arrays` are lower, upper, b, r, and whether a row is in the second of the `groups`."""
        self._K, self._arrays, self._groups = K, arrays, groups
        problems, count = (b := arrays[2]).shape
        self._size = _UNCUT if PIECE < count <= _UNCUT else PIECE
        self.count = pieces = triton.cdiv(count, self._size)
        self._goal, self._proposed = b.new_full((1,), goal), torch.empty_like(b)
        self._owners = b.new_empty(problems, count, dtype=torch.int32)
        # For each piece: the rows that it changes, their count, d, K d, and d'K d[b] and d'r.
        self._changed = self._owners.new_empty(problems, pieces, self._size)
        self._lengths = self._owners.new_empty(problems, pieces)
        self._d = b.new_empty(problems, pieces, self._size)
        self._effects = b.new_empty(problems, pieces, count)
        self._overlaps = b.new_empty(problems, pieces, PIECES + 1)

    def improve(self, rounds: int, most_steps: int, random: np.random.Generator) -> torch.Tensor:
        """Run some rounds, of at most so many steps a piece. Return each problem's steps."""
        K, pieces, (_, _, b, r, _) = self._K, self.count, self._arrays
        problems, count = b.shape
        steps, tiles = self._owners.new_zeros(problems), triton.cdiv(count, _TILE)
        changes = self._changed, self._lengths, self._d
        limit = min(most_steps, int(_STEPS * self._size))
        for order in self._orders(rounds, random):
            _solve[pieces, problems](
                K, K.stride(1), count, order, triton.cdiv(count, pieces), *self._arrays,
                self._groups, self._goal, limit, self._proposed, self._owners, *changes,
                self._overlaps, steps, self._size, PIECES, num_warps=min(32, self._size // _LANES),
            )  # fmt: skip
            common = count, pieces, self._effects
            _spread[tiles, pieces, problems](
                K, K.stride(1), *common, *changes, self._size, _CHUNK, _TILE
            )
            _overlap[pieces, problems](*common, *changes, self._overlaps, self._size, PIECES)
            _accept[tiles, problems](
                *common, self._overlaps, self._proposed, self._owners, b, r, PIECES, _TILE
            )
        return steps

    def _orders(self, rounds: int, random: np.random.Generator) -> torch.Tensor:
        """For each round, the rows in the order of their nearest among some random centres."""
        K, (problems, count, _) = self._K, self._K.shape
        if self.count == 1:
            every = torch.arange(count, device=K.device).repeat(problems, 1)
            return every.expand(rounds, problems, count)
        centres = uploaded(random.integers(count, size=(rounds, int(_CELLS * self.count))))
        nearness = K[:, centres] - K.diagonal(0, 1, 2)[:, centres, None] / 2
        cells = nearness.argmax(2).to(torch.int16).transpose(0, 1).contiguous()
        return torch.argsort(cells, stable=True)


# fmt: off
@triton.jit
def _higher(
    offer: tl.tensor, row: tl.tensor, other_offer: tl.tensor, other_row: tl.tensor
) -> tl.tensor:
    first = (offer > other_offer) | ((offer == other_offer) & (row > other_row))
    return tl.where(first, offer, other_offer), tl.where(first, row, other_row)


@triton.jit
def _partner(
    offer: tl.tensor, row: tl.tensor, step: tl.tensor, slope: tl.tensor, room: tl.tensor,
    other_offer: tl.tensor, other_row: tl.tensor, other_step: tl.tensor, other_slope: tl.tensor,
    other_room: tl.tensor,
) -> tl.tensor:
    """Each reduction waits for all threads, so one finds all that a step needs."""
    offer, best = _higher(offer, row, other_offer, other_row)
    step = tl.where(best == row, step, other_step)
    return offer, best, step, tl.maximum(slope, other_slope), tl.maximum(room, other_room)


@triton.jit(do_not_specialize=_COUNTS, do_not_specialize_on_alignment=["order"])
def _solve(
    K: tl.tensor, stride: tl.tensor, count: tl.tensor, order: tl.tensor, length: tl.tensor,
    lower: tl.tensor, upper: tl.tensor, b: tl.tensor, r: tl.tensor, second: tl.tensor,
    groups: tl.tensor, goal: tl.tensor, limit: tl.tensor, proposed: tl.tensor, owners: tl.tensor,
    changed: tl.tensor, lengths: tl.tensor, d: tl.tensor, overlaps: tl.tensor, all_steps: tl.tensor,
    SIZE: tl.constexpr, PIECES: tl.constexpr,
) -> None:
    """Solve one piece, and list the changes that it proposes."""
    piece, problem, lanes = tl.program_id(0), tl.program_id(1), tl.arange(0, SIZE)
    real = (lanes < length) & (piece * length + lanes < count)
    first = problem.to(tl.int64) * count
    own = tl.load(order + first + piece * length + lanes, real, -1).to(tl.int32)
    low, high = tl.load(lower + first + own, real, 0), tl.load(upper + first + own, real, 0)
    start, residuals = tl.load(b + first + own, real, 0), tl.load(r + first + own, real, 0)
    group = tl.load(second + first + own, real, 0).to(tl.int32)
    K += first * stride
    diagonal = tl.load(K + own.to(tl.int64) * stride + own, real, 0)
    tol = tl.load(goal).to(diagonal.dtype)
    flat = tl.max(tl.abs(diagonal)) * (1e-7 if diagonal.dtype == tl.float32 else 1e-15) + 1e-30

    # The search uses the precision of K. Residuals lose the least to it near zero.
    up, down, moved = high - start, start - low, tl.zeros_like(start)
    for each in range(groups):
        free = (group == each) & (up > 0) & (down > 0)
        centre = tl.sum(tl.where(free, residuals, 0)) / tl.maximum(tl.sum(free.to(tl.int32)), 1)
        residuals -= tl.where(group == each, centre, 0)
    near = residuals.to(diagonal.dtype)

    steps, finished, side = 0, 0, 0
    while (finished < groups) & (steps < limit):
        side = groups - 1 - side
        offers = tl.where((up > 0) & (group == side), near, -float("inf"))
        top, i = tl.reduce((offers, own), 0, _higher)
        line = K + i.to(tl.int64) * stride
        with_i = tl.load(line + own, real, 0)
        curvature = tl.maximum(diagonal + tl.load(line + i) - 2 * with_i, flat)
        slope = tl.where((down > 0) & (group == side), tl.maximum(top - near, 0), 0)
        reach = slope / curvature
        wanted, rooms = tl.minimum(reach.to(tl.float64), down), tl.where(own == i, up, 0)
        _, j, step, gap, room = tl.reduce((slope * reach, own, wanted, slope, rooms), 0, _partner)
        going = gap > tol
        step = tl.where(going, tl.minimum(step, room), 0)
        near -= step.to(near.dtype) * (with_i - tl.load(K + j.to(tl.int64) * stride + own, real, 0))
        change = tl.where(own == i, step, 0) - tl.where(own == j, step, 0)
        up, down, moved = up - change, down + change, moved + change
        steps, finished = steps + going.to(tl.int32), tl.where(going, 0, finished + 1)

    end = tl.minimum(tl.maximum(start + moved, low), high)
    end = tl.where(up <= 0, high, tl.where(down <= 0, low, end))
    tl.store(proposed + first + own, end, real)
    tl.store(owners + first + own, piece, real)
    differs, slot = (end != start).to(tl.int32), problem * tl.num_programs(0) + piece
    places = slot * SIZE + tl.cumsum(differs) - 1
    tl.store(changed + places, own, differs != 0)
    tl.store(d + places, end - start, differs != 0)
    tl.store(lengths + slot, tl.sum(differs))
    tl.store(overlaps + slot * (PIECES + 1) + PIECES, tl.sum((end - start) * residuals))
    tl.atomic_add(all_steps + problem, steps)


@triton.jit(do_not_specialize=_COUNTS)
def _spread(
    K: tl.tensor, stride: tl.tensor, count: tl.tensor, pieces: tl.tensor, effects: tl.tensor,
    changed: tl.tensor, lengths: tl.tensor, d: tl.tensor,
    SIZE: tl.constexpr, CHUNK: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """A tile of K d for one piece."""
    problem = tl.program_id(2).to(tl.int64)
    slot, across = problem * pieces + tl.program_id(1), tl.program_id(0) * TILE + tl.arange(0, TILE)
    length, total = tl.load(lengths + slot), tl.zeros((CHUNK, TILE), tl.float64)
    for start in range(0, length, CHUNK):
        some = start + tl.arange(0, CHUNK)
        rows = problem * count + tl.load(changed + slot * SIZE + some, some < length, 0)
        values = tl.load(K + rows[:, None] * stride + across[None, :], across[None, :] < stride, 0)
        total += values.to(tl.float64) * tl.load(d + slot * SIZE + some, some < length, 0)[:, None]
    tl.store(effects + slot * count + across, tl.sum(total, 0), across < count)


@triton.jit(do_not_specialize=_COUNTS)
def _overlap(
    count: tl.tensor, pieces: tl.tensor, effects: tl.tensor, changed: tl.tensor, lengths: tl.tensor,
    d: tl.tensor, overlaps: tl.tensor, SIZE: tl.constexpr, PIECES: tl.constexpr,
) -> None:
    """For one piece: d'K d[b] for each piece b."""
    problem, others = tl.program_id(1).to(tl.int64), tl.arange(0, PIECES)
    slot = problem * pieces + tl.program_id(0)
    length, lines = tl.load(lengths + slot), (problem * pieces + others[:, None]) * count
    total = tl.zeros((PIECES, 64), tl.float64)
    for start in range(0, length, 64):
        some = start + tl.arange(0, 64)
        rows = tl.load(changed + slot * SIZE + some, some < length, 0)
        by = tl.load(d + slot * SIZE + some, some < length, 0)
        total += tl.load(effects + lines + rows[None, :], others[:, None] < pieces, 0) * by[None, :]
    tl.store(overlaps + slot * (PIECES + 1) + others, tl.sum(total, 1))


@triton.jit(do_not_specialize=_COUNTS)
def _accept(
    count: tl.tensor, pieces: tl.tensor, effects: tl.tensor, overlaps: tl.tensor,
    proposed: tl.tensor, owners: tl.tensor, b: tl.tensor, r: tl.tensor,
    PIECES: tl.constexpr, TILE: tl.constexpr,
) -> None:
    """Apply the accepted pieces to a tile of rows. Every tile makes the same choice."""
    problem, others = tl.program_id(1).to(tl.int64), tl.arange(0, PIECES)
    across = tl.program_id(0) * TILE + tl.arange(0, TILE)
    real, at = across < count, problem * count + across
    lines, present = overlaps + (problem * pieces + others) * (PIECES + 1), others < pieces
    gains = tl.load(lines + PIECES, present, -1) - tl.load(lines + others, present, 0) / 2
    owner, residuals = tl.load(owners + at, real, -1), tl.load(r + at, real, 0)
    taken = owner < 0
    gain, best = tl.reduce((gains, others), 0, _higher)
    while gain > 0:
        residuals -= tl.load(effects + (problem * pieces + best) * count + across, real, 0)
        taken |= owner == best
        gains = tl.where(others == best, -float("inf"), gains - tl.load(lines + best, present, 0))
        gain, best = tl.reduce((gains, others), 0, _higher)
    tl.store(r + at, residuals, real)
    tl.store(b + at, tl.load(proposed + at, real, 0), real & taken)
# fmt: on
