"""A problem's rows in memory, with their coefficients b and residuals r (see `problem`)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leansvm.kernels.gram import DOUBLE, Gram
from leansvm.kernels.jit import compiled
from leansvm.kernels.threads import Team
from leansvm.solvers.chance import chance
from leansvm.solvers.problem import Problem, State, Status, Survey, survey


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
            which, repeats = _distinct(which)
            columns, merged = _distinct(columns)
            by = np.bincount(merged, by)
        columns, by = columns[by != 0], by[by != 0]
        if not len(which) * len(columns):
            return np.zeros(len(which))[repeats]
        self.kernel_values += self.gram.effort(len(which), len(columns))
        return self.gram.apply(which, columns, by, self.precision, self.team)[repeats]

    def block(self, which: np.ndarray) -> np.ndarray:
        self.kernel_values += self.gram.effort(len(which), len(which))
        return self.gram.block(which, self.precision, self.team)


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
        groups = [survey(lower, upper, b, r, tol) for lower, upper, b, r in self._groups()]
        gaps, free, violators = zip(*((s.gap, s.free, s.violators) for s in groups), strict=True)
        return State(max(gaps), sum(free), sum(violators), groups)

    def candidates(self, size: int, state: State, tol: float) -> "Pool":
        """The `size` rows that are most worth solving for."""
        if size >= len(self):
            places = np.arange(len(self))
        else:
            self.work.draws += 1
            # Free rows leave half of the room to violators if those need it.
            share = max(size / 2, size - 2 * state.violators) / max(state.free, 1)
            worth = self._for_rows(_worth, state, share, tol, self.work.draws)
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

    def absorb(self, part: "Pool") -> None:
        """Take over a part's coefficients, and bring the other residuals up to date."""
        change = part.b - self.b[part.places]
        others = np.flatnonzero(self._affected(part, change))
        self.r[others] -= self.work.apply(self.rows[others], part.rows, change)
        self.b[part.places], self.r[part.places] = part.b, part.r

    def _affected(self, part: "Pool", change: np.ndarray) -> np.ndarray:
        affected = np.ones(len(self), bool)
        affected[part.places] = False
        return affected


class WholePool(Pool):
    """All of a problem's rows.

    No parent needs its residuals, so one may be wrong by its `doubt`, as long as that is less than
    the row's *slack*: the distance from where it would affect the gap.
    """

    def __init__(self, work: Work, problem: Problem) -> None:
        rows, self.targets, lower, upper, start, split = problem
        r = self.targets - work.apply(rows, rows, start)
        super().__init__(work, rows, lower, upper, start.copy(), r, split, rows[:0])
        self.doubt = np.zeros(len(rows))

    def snap(self) -> None:
        """Bind the coefficients that only rounding keeps free, lest they pin the intercept."""
        reach = 1e-13 * np.abs(self.b).max()
        for bound in self.lower, self.upper:
            np.copyto(
                self.b,
                bound,
                where=np.abs(self.b - bound) < np.minimum(reach, (self.upper - self.lower) / 2),
            )

    def verify(self, doubt: np.ndarray) -> None:
        """Add to the doubt, and recompute in float64 the residuals that it makes uncertain."""
        self.work.precision = DOUBLE
        self.doubt += doubt
        while len(unsure := np.flatnonzero(self.doubt > self._slack(self))):
            exact = self.targets[unsure] - self.work.apply(self.rows[unsure], self.rows, self.b)
            # Rounding errors are estimates. Where one proves too low, all the others are raised.
            excess = np.max(np.abs(exact - self.r[unsure]) / self.doubt[unsure])
            self.r[unsure], self.doubt[unsure] = exact, 0
            self.doubt *= max(1, 2 * excess)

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
        return self._for_rows(_slack, judge.survey(0.0))


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without a sort."""
    present = np.bincount(rows) > 0
    return np.flatnonzero(present), np.cumsum(present)[rows] - 1


@compiled
def _slack(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    slack: np.ndarray,
    state: Survey,
) -> None:
    top, bottom = min(state.top, state.intercept), max(state.bottom, state.intercept)
    for i in range(len(b)):
        below = top - r[i] if b[i] < upper[i] else np.inf
        above = r[i] - bottom if b[i] > lower[i] else np.inf
        slack[i] = max(min(below, above), 0.0)


@compiled
def _worth(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    worth: np.ndarray,
    state: Survey,
    share: float,
    tol: float,
    seed: int,
) -> None:
    """Rank rows: the pair that makes the gap, free rows, violators, and then the nearest others.

    The worst violators lie close together and add few support vectors, so violators are drawn at
    random, and so is the `share` of the free rows that is sure of a place.
    """
    highest = lowest = 0
    for i in range(len(b)):
        draw = chance(seed, i)
        rises, falls = b[i] < upper[i], b[i] > lower[i]
        violation = max(
            r[i] - state.intercept if rises else -np.inf,
            state.intercept - r[i] if falls else -np.inf,
        )
        worth[i] = tol + draw if violation > tol / 2 else violation
        if rises & falls & (draw < share):
            worth[i] = tol + 1
        if rises & (r[i] == state.top):
            highest = i
        if falls & (r[i] == state.bottom):
            lowest = i
    worth[highest] = worth[lowest] = np.inf
