"""A problem's rows in memory, with their coefficients b and residuals r (see `problem`)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leansvm.kernels.gram import DOUBLE, Gram, Space
from leansvm.kernels.threads import Team
from leansvm.solvers.problem import Problem, State, Status, snap, survey_groups
from leansvm.solvers.ranking import fill_slack, fill_worth


@dataclass
class Work:
    """What all parts of one solution share: their means, and the count of what they have used."""

    gram: Gram
    team: Team
    precision: np.ndarray
    step_limit: int
    #: No coefficient may grow beyond this size.
    ceiling: float
    #: Whether a row may have several coefficients, whose kernel values are then computed once.
    repeats: bool
    space: Space
    steps: int = 0
    kernel_values: int = 0
    draws: int = 0

    def obstacle(self, b: np.ndarray) -> Status | None:
        """The limit that has been reached, if any."""
        if np.abs(b).max() >= self.ceiling:
            return Status.DIVERGED
        return Status.STEP_LIMIT if self.steps >= self.step_limit else None

    def apply(self, which: np.ndarray, columns: np.ndarray, by: np.ndarray) -> np.ndarray:
        """`K[which][:, columns] @ by`."""
        repeats: Any = slice(None)
        if self.repeats:
            which, repeats = distinct(which)
            columns, merged = distinct(columns)
            by = np.bincount(merged, by)
        columns, by = columns[by != 0], by[by != 0]
        if not len(which) * len(columns):
            return np.zeros(len(which))[repeats]
        self.kernel_values += self.gram.effort(len(which), len(columns))
        return self.gram.apply(which, columns, by, self.precision, self.team)[repeats]

    def block(self, which: np.ndarray) -> np.ndarray:
        self.kernel_values += self.gram.effort(len(which), len(which))
        return self.gram.block(which, self.precision, self.team, self.space)


@dataclass
class Pool:
    """Rows whose residuals are kept current. `places` are their positions in the parent pool."""

    work: Work
    rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    b: np.ndarray
    r: np.ndarray
    split: int
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def survey(self, tol: float) -> State:
        return survey_groups(self.lower, self.upper, self.b, self.r, self.split, tol)

    def candidates(self, size: int, state: State, tol: float) -> Pool:
        """The `size` rows that are most worth solving for."""
        if size >= len(self):
            places = np.arange(len(self))
        else:
            self.work.draws += 1
            # Free rows leave half of the room to violators if those need it.
            share = max(size / 2, size - 2 * state.violators) / max(state.free, 1)
            worth = self._for_rows(fill_worth, state, share, tol, self.work.draws)
            places = np.sort(np.argpartition(worth, -size)[-size:])
        rows, lower, upper, b, r = (
            array[places] for array in (self.rows, self.lower, self.upper, self.b, self.r)
        )
        split = int(np.searchsorted(places, self.split))
        return Pool(self.work, rows, lower, upper, b, r, split, places)

    def _groups(self, *more: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        arrays = self.lower, self.upper, self.b, self.r, *more
        if not self.split:
            return [arrays]
        return list(zip(*(np.split(array, [self.split]) for array in arrays), strict=True))

    def _for_rows(self, fill: Callable[..., None], state: State, *more: Any) -> np.ndarray:
        """A figure for each row, from a function of a group's arrays and survey."""
        figures = np.empty(len(self))
        for arrays, group in zip(self._groups(figures), state.groups, strict=True):
            fill(*arrays, group, *more)
        return figures

    def absorb(self, part: Pool) -> None:
        """Take over a part's coefficients, and bring the other residuals up to date."""
        change = part.b - self.b[part.places]
        others = np.flatnonzero(self._affected(part, change))
        self.r[others] -= self.work.apply(self.rows[others], part.rows, change)
        self.b[part.places], self.r[part.places] = part.b, part.r

    def _affected(self, part: Pool, change: np.ndarray) -> np.ndarray:
        affected = np.ones(len(self), bool)
        affected[part.places] = False
        return affected


class WholePool(Pool):
    """All of a problem's rows.

    No parent needs its residuals, so one may be wrong by its `doubt`, as long as that is less than
    the row's *slack*: the distance from where it would affect the gap.
    """

    def __init__(self, work: Work, problem: Problem, noise: float) -> None:
        rows, self.targets, lower, upper, start, split = problem
        r = self.targets - work.apply(rows, rows, start)
        super().__init__(work, rows, lower, upper, start.copy(), r, split, rows[:0])
        self.doubt, self.noise = np.zeros(len(rows)), noise
        self._start_size = np.sqrt(np.sum(start**2))

    def obstacle(self) -> Status | None:
        return self.work.obstacle(self.b)

    def verify(self, tol: float) -> None:
        """Add rounding to the doubt, and recompute the residuals that it makes uncertain."""
        snap(self.b, self.lower, self.upper)
        size = np.sqrt(np.sum(self.b**2)) + self._start_size
        self.doubt += 32 * size * self.work.gram.rounding(self.rows, self.work.precision)
        self.work.precision, self.noise = DOUBLE, 0.0
        while len(unsure := np.flatnonzero(self.doubt > self._slack(self))):
            exact = self.targets[unsure] - self.work.apply(self.rows[unsure], self.rows, self.b)
            factor = underestimate(exact - self.r[unsure], self.doubt[unsure], tol)
            self.r[unsure], self.doubt[unsure] = exact, 0
            self.doubt *= factor

    def _affected(self, part: Pool, change: np.ndarray) -> np.ndarray:
        affected = super()._affected(part, change)
        if len(part) < len(self):
            # By Cauchy and Schwarz, f(x) moves by at most |change of w| sqrt(K(x, x)).
            distance = np.sqrt(abs(np.sum(change * (self.r[part.places] - part.r))))
            if 0 < distance < 1:
                doubt = self.doubt + distance * self.work.gram.lengths(self.rows)
                safe = affected & (self.b == 0) & (self._slack(part) > 1.25 * doubt)
                np.copyto(self.doubt, doubt, where=safe)
                affected &= ~safe
        return affected

    def _slack(self, judge: Pool) -> np.ndarray:
        return self._for_rows(fill_slack, judge.survey(0.0))


def underestimate(errors: np.ndarray, doubts: np.ndarray, tol: float) -> float:
    """Doubts are estimates. If these errors show that some were low, the factor for all others.

    An error far below `tol` says nothing about the doubts that are large enough to matter.
    """
    return max(1.0, 2 * np.max(np.abs(errors) / (doubts + tol / 100), initial=0))


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without a sort."""
    present = np.bincount(rows) > 0
    return np.flatnonzero(present), np.cumsum(present)[rows] - 1
