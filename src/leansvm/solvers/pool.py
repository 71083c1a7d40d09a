"""A problem's rows in memory, with their coefficients b and residuals r (see `problem`)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leansvm.kernels.columns import COARSE, DOUBLE, SINGLE, floats
from leansvm.kernels.gram import Gram
from leansvm.kernels.jit import compiled
from leansvm.kernels.kept import ROUNDING, KeptValues
from leansvm.kernels.rounding import CAUTION, UNIT, bound_factors
from leansvm.kernels.space import Space
from leansvm.kernels.threads import Team
from leansvm.solvers.problem import (
    Problem,
    State,
    Status,
    groups_of,
    snap,
    survey_groups,
    widest_gap,
)
from leansvm.solvers.ranking import fill_slack, fill_worth

# A gap of up to so many tolerances is closed in the precision that left it.
_SLIGHT = 30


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
    kept: KeptValues | None
    steps: int = 0
    kernel_values: int = 0
    draws: int = 0
    #: The blocks that began near their own rounding, with a tolerance below it.
    blind_rounds: int = 0
    #: The sum of (change * size)^2 over all that has been applied to residuals since their check.
    applied: float = 0.0

    def rounding(self, like: np.ndarray) -> np.ndarray:
        return self.gram.rounding(like) + (ROUNDING if self.kept else 0.0)

    def obstacle(self, b: np.ndarray) -> Status | None:
        """The limit that has been reached, if any."""
        if np.abs(b).max() >= self.ceiling:
            return Status.DIVERGED
        return Status.STEP_LIMIT if self.steps >= self.step_limit else None

    def apply(self, which: np.ndarray, columns: np.ndarray, by: np.ndarray) -> np.ndarray:
        """`K[which][:, columns] @ by`."""
        which, columns, by, repeats = self._merged(which, columns, by)
        if not len(which) * len(columns):
            return np.zeros(len(which))[repeats]
        if self.kept:
            sums, computed = self.kept.apply(which, columns, by, self.team)
            self.kernel_values += computed - self.gram.effort(len(which), len(columns))
            return sums[repeats]
        return self.gram.apply(which, columns, by, self.precision, self.team)[repeats]

    def check(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same in float64, and bounds on its errors."""
        which, columns, by, repeats = self._merged(which, columns, by)
        sums = errors = np.zeros(len(which))
        if len(columns):
            sums, errors = self.gram.check(which, columns, by, tol, self.team)
        return sums[repeats], errors[repeats]

    def _merged(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | slice]:
        """The distinct rows, the columns that count, their weights, and each row's place."""
        repeats: np.ndarray | slice = slice(None)
        if self.repeats:
            which, repeats = distinct(which)
            columns, merged = distinct(columns)
            by = np.bincount(merged, by)
        columns, by = columns[by != 0], by[by != 0]
        self.kernel_values += self.gram.effort(len(which), len(columns)) if len(columns) else 0
        return which, columns, by, repeats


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
        split = int(np.searchsorted(places, self.split))
        return Pool(self.work, *self._at(places), split, places)

    def block(self) -> np.ndarray:
        """The kernel values among these rows, which may change their order for it."""
        work, new = self.work, len(self)
        means = work.precision, work.team, work.space
        if not self.split and (order := work.gram.order(self.rows, *means)) is not None:
            self.rows, self.lower, self.upper, self.b, self.r = self._at(order)
            self.places, new = self.places[order], new - work.space.known
        work.kernel_values += work.gram.effort(new, len(self))
        return work.gram.block(self.rows, *means)

    def _at(
        self, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return (
            self.rows[places],
            self.lower[places],
            self.upper[places],
            self.b[places],
            self.r[places],
        )

    def _groups(self, *more: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        arrays = self.lower, self.upper, self.b, self.r, *more
        return [tuple(array[group] for array in arrays) for group in groups_of(self.split)]

    def _for_rows(self, fill: Callable[..., None], state: State, *more: Any) -> np.ndarray:
        """A figure for each row, from a function of a group's arrays and survey."""
        figures = np.empty(len(self))
        for arrays, group in zip(self._groups(figures), state.groups, strict=True):
            fill(*arrays, group, *more)
        return figures

    def absorb(self, part: Pool) -> None:
        """Take over a part's coefficients, and bring the other residuals up to date."""
        change = part.b - self.b[part.places]
        self.work.applied += np.square(change * self.work.gram.sizes[part.rows]).sum()
        if len(part) < len(self):
            others = np.flatnonzero(self._affected(part, change))
            self.r[others] -= self.work.apply(self.rows[others], part.rows, change)
        self.b[part.places], self.r[part.places] = part.b, part.r

    def _affected(self, part: Pool, change: np.ndarray) -> np.ndarray:
        affected = np.ones(len(self), bool)
        affected[part.places] = False
        return affected


class WholePool(Pool):
    """All of a problem's rows.

    No parent needs its residuals, so one may be wrong by its bound in `errors`, as long as that is
    less than the row's *slack*: the distance from where it would affect the gap.
    """

    def __init__(self, work: Work, problem: Problem, noise: float) -> None:
        rows, self.targets, lower, upper, start, split = problem
        r = self.targets - work.apply(rows, rows, start)
        super().__init__(work, rows, lower, upper, start.copy(), r, split, rows[:0])
        self.errors, self.noise, self._sizes = np.zeros(len(rows)), noise, work.gram.sizes[rows]
        # What the last check found.
        self._checked_b, self._checked_r = np.zeros(len(rows)), self.targets

    def obstacle(self) -> Status | None:
        return self.work.obstacle(self.b)

    def verify(self, tol: float) -> float:
        work, first = self.work, not self._checked_b.any()
        reached = first and work.precision is not DOUBLE and self.survey(tol).gap <= tol
        self.errors += self._new_errors()
        # A correction aims at half of the tolerance, which leaves room for slight errors.
        slight = 0.0 if first or work.precision is DOUBLE else tol / 4
        rough = np.ones(len(self), bool)
        while len(unsure := np.flatnonzero(rough & ~self._harmless(slight))):
            sums, bounds = work.check(self.rows[unsure], self.rows, self.b, tol)
            exact, rough[unsure] = self.targets[unsure] - sums, False
            if (factor := underestimate(exact - self.r[unsure], self.errors[unsure], tol)) > 1:
                self.errors[rough] *= factor
            self.r[unsure], self.errors[unsure] = exact, bounds
        self._checked_b, self._checked_r, work.applied = self.b.copy(), self.r.copy(), 0.0
        gap = widest_gap(self.lower, self.upper, self.b, self.r, self.errors, self.split)
        # A slight correction has slight errors, so the rough values that are at hand can make it.
        stays = reached and gap <= _SLIGHT * tol
        if not stays:
            work.precision, work.kept = SINGLE if work.precision is COARSE else DOUBLE, None
        if stays or work.precision is DOUBLE:
            self.noise = 0.0
        return gap

    def _harmless(self, slight: float) -> np.ndarray:
        harmless = self.errors < self._slack(self)
        if slight:  # The rows at the very ends are checked all the same, as they make the gap.
            inside = self._slack(self, widely=False) > self.errors * (2 / CAUTION)
            harmless |= inside & (self.errors < slight)
        return harmless

    def _new_errors(self) -> np.ndarray:
        """Bounds on what rounding has done to the residuals since the last check."""
        work = self.work
        moved = snap(self.b, self.lower, self.upper, self._sizes, 0.0)
        by = self.b - self._checked_b
        of_values = bound_factors(by * self._sizes, False)[0]
        of_size = bound_factors(self.b * self._sizes, False)[1]
        applied = max(of_values, CAUTION * work.applied**0.5)
        errors = applied * work.rounding(floats(work.precision))
        if work.precision is COARSE:  # Rounded rows are wrong in the same way each time.
            square = abs(np.sum(by * (self._checked_r - self.r)))
            errors += np.hypot(of_values, CAUTION * square**0.5) * work.gram.rounding(COARSE)
        return errors[self.rows] + (moved + of_size) * self._sizes

    def _affected(self, part: Pool, change: np.ndarray) -> np.ndarray:
        affected = super()._affected(part, change)
        if self.work.gram.definite:
            # By Cauchy and Schwarz, f(x) moves by at most |change of w| sqrt(K(x, x)).
            square = abs(np.sum(change * (self.r[part.places] - part.r)))
            distance = np.sqrt(square + self._hidden(part, change))
            if 0 < distance < 1:
                errors = self.errors + distance * self._sizes
                safe = affected & (self.b == 0) & (self._slack(part) > 1.25 * errors)
                np.copyto(self.errors, errors, where=safe)
                affected &= ~safe
        return affected

    def _hidden(self, part: Pool, change: np.ndarray) -> float:
        """How much of |change of w|^2 the rounding of the part's residuals can hide."""
        rounding = self.work.rounding(self.work.precision)[part.rows]
        of_values = bound_factors(change * self._sizes[part.places], False)[0]
        of_sums = CAUTION * UNIT * np.abs(change * part.r).sum()
        return of_values * np.sqrt(np.square(change * rounding).sum()) + of_sums

    def _slack(self, judge: Pool, widely: bool = True) -> np.ndarray:
        return self._for_rows(fill_slack, judge.survey(0.0), widely)


@compiled
def underestimate(errors: np.ndarray, bounds: np.ndarray, tol: float) -> float:
    """If these errors come near their bounds, the factor by which to widen all others.

    The bounds take errors to be independent, and those of equal rows are not. An error far below
    `tol` says nothing about the bounds that are large enough to matter.
    """
    factor = 1.0
    for i in range(len(errors)):
        factor = max(factor, 2 * abs(errors[i]) / (bounds[i] + tol / 100))
    return factor


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without a sort."""
    present = np.bincount(rows) > 0
    return np.flatnonzero(present), np.cumsum(present)[rows] - 1
