"""The outer loop's `Data` on the GPU: many problems at once, with a line of each array for each.

The symbols are those of `solvers.problem`, and the loop sees the worst figures of any problem.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from leansvm.gpu.device import total_memory, uploaded
from leansvm.gpu.smo import PIECE, PIECES, Pieces
from leansvm.gpu.tiles import Products
from leansvm.solvers import outer
from leansvm.solvers.problem import State

# The least rows of a block, and the share of the card's memory that the blocks may take.
_LEAST_BLOCK, _ROOM = 4096, 1 / 8
# The rounds of pieces between two looks at the gap, and those in which it has to fall by half.
_ROUNDS, _PATIENCE = 4, 400
_INNER = 0.5


class Lines(NamedTuple):
    """A problem that has fewer rows than others is padded with rows that cannot move."""

    rows: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor
    b: torch.Tensor
    r: torch.Tensor
    #: Whether a row is in the second group.
    second: torch.Tensor


@dataclass
class DeviceWork:
    """What all parts of the solutions share, and the counts of what each problem has used."""

    products: Products
    groups: int
    steps_left: np.ndarray
    kernel_values: torch.Tensor
    draws: torch.Generator
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))


@dataclass
class DevicePool:
    """Some `problems` of the work, which are the lines `chosen` of the parent, at its `places`."""

    work: DeviceWork
    lines: Lines
    problems: np.ndarray
    chosen: torch.Tensor | None = None
    places: torch.Tensor | None = None

    def __len__(self) -> int:
        return self.lines.b.shape[1]

    def _members(self) -> torch.Tensor:
        """For each group, which rows belong to it."""
        return torch.stack([~self.lines.second, self.lines.second][: self.work.groups])

    def _ends(self, members: torch.Tensor) -> tuple[torch.return_types.max, torch.return_types.min]:
        """Each group's highest residual that can rise and its lowest that can fall, with places."""
        _, lower, upper, b, r, _ = self.lines
        top = torch.where(members & (b < upper), r, -math.inf).max(2)
        return top, torch.where(members & (b > lower), r, math.inf).min(2)

    def survey(self, tol: float) -> State:
        (_, lower, upper, b, r, _), members = self.lines, self._members()
        (top, highest), (bottom, lowest) = self._ends(members)
        rises, falls = b < upper, b > lower
        free = rises & falls
        counts = (own := members & free).sum(2)
        middle = (top + bottom).nan_to_num(0, 0, 0) / 2
        intercepts = torch.where(counts > 0, (r * own).sum(2) / counts, middle)
        pull = r - (members * intercepts[..., None]).sum(0)
        violation = torch.maximum(pull.where(rises, -math.inf), (-pull).where(falls, -math.inf))
        figures = (top - bottom).amax(0), counts.sum(0), (~free & (violation > tol / 2)).sum(1)
        gaps, n_free, violators = torch.stack(figures).cpu().numpy()
        self._open = open = np.flatnonzero(gaps > tol)
        self._ranking = violation, free, torch.cat([highest, lowest]).T, n_free, violators
        most = (int(each[open].max(initial=0)) for each in (n_free, violators))
        return State(float(gaps.max(initial=0)), next(most), next(most), [])

    def candidates(self, size: int, state: State, tol: float) -> DevicePool:
        """Of each problem that the last survey left open, the best rows by `fill_worth`'s rule."""
        violation, free, ends, n_free, violators = self._ranking
        share = np.maximum(size / 2, size - 2 * violators) / np.maximum(n_free, 1)
        draws = torch.rand(free.shape, generator=self.work.draws, device=free.device)
        worth = torch.where(violation > tol / 2, tol + draws.double(), violation)
        worth.masked_fill_(free & (draws < uploaded(share[:, None])), tol + 1)
        chosen = uploaded(self._open)
        worth = worth.scatter_(1, ends, math.inf)[chosen]
        places = worth.argsort(dim=1, descending=True, stable=True)[:, :size].sort().values
        lines = Lines(*(array[chosen[:, None], places] for array in self.lines))
        return DevicePool(self.work, lines, self.problems[self._open], chosen, places)

    def absorb(self, part: DevicePool) -> None:
        """Take over a part's coefficients, and bring the other residuals up to date."""
        assert part.chosen is not None
        (rows, _, _, b, r, _), at = self.lines, (part.chosen[:, None], part.places)
        if len(part) < len(self):
            change = part.lines.b - b[at]
            r[part.chosen] -= self.work.products.apply(rows[part.chosen], part.lines.rows, change)
            self.work.kernel_values[uploaded(part.problems)] += len(self) * (change != 0).sum(1)
        b[at], r[at] = part.lines.b, part.lines.r

    def plan(self, state: State, tol: float) -> tuple[int, outer.Method]:
        room = _ROOM * total_memory() / self.work.products.constants.itemsize
        most = min(int((room / len(self._open)) ** 0.5 / 1.25), int(PIECE * PIECES / 1.25))
        size, nested = outer.part_size(len(self), state, (_LEAST_BLOCK, most))
        if nested:
            return size, lambda part, goal: outer.improve(part, goal, DevicePool.plan)
        return size, DevicePool._solve_blocks

    def _solve_blocks(self, goal: float) -> bool:
        """Close the gap to `goal`. Return False if the steps run out or SMO makes no headway."""
        work, rows, members = self.work, self.lines.rows, self._members()
        work.kernel_values[uploaded(self.problems)] += len(self) ** 2
        K = work.products.block(rows, rows)
        pieces = Pieces(K, self.lines[1:], work.groups, goal * _INNER)
        rounds, best, idle = 1 if pieces.count == 1 else _ROUNDS, math.inf, 0
        while limit := int(work.steps_left[self.problems].min()) // (rounds * pieces.count):
            steps = pieces.improve(rounds, limit, work.random)
            (top, _), (bottom, _) = self._ends(members)
            gaps, steps = torch.stack([(top - bottom).amax(0), steps]).cpu().numpy()
            work.steps_left[self.problems] -= steps.astype(np.int64)
            if (gap := gaps.max()) <= goal:
                return True
            best, idle = (gap, 0) if gap < best / 2 else (best, idle + _ROUNDS)
            if idle > _PATIENCE:
                break
        return False
