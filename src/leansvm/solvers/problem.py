"""The problem behind every kernel model, and its optimality conditions.

    minimise    b'Kb / 2 - t'b
    subject to  lower <= b <= upper,  sum(b) = sum(start)

K is the kernel matrix of `rows`, t the targets and b the signed coefficients. The residuals are
r = t - Kb. At the optimum no row that can rise has a larger residual than a row that can fall; the
*gap* is the largest such difference. The model is f(x) = sum(b[i] K(x, rows[i])) + intercept, and
the intercept is the residual that all *free* rows, those strictly within their bounds, share.

With a `split`, the rows before it and the rows from it on are two *groups*. Each keeps its own sum,
and so has its own gap and intercept.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import compiled


class Problem(NamedTuple):
    rows: np.ndarray
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    split: int = 0


def rebalanced(b: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: float = 0) -> np.ndarray:
    """Coefficients near `b` that are within the bounds and add up to `total`."""
    b = np.clip(b, lower, upper)
    excess = b.sum() - total
    # Coefficients give way toward zero where that can suffice, and else toward their other bound.
    ends = lower if excess > 0 else upper
    if total * excess >= 0:
        ends = np.where(b * excess > 0, 0.0, b)
    room, free = b - ends, (b > lower) & (b < upper)
    # The free ones give a little each. If that is not enough, as few others go as it takes.
    spare = room[free].sum()
    if abs(spare) > abs(excess):
        b[free] -= room[free] * (excess / spare)
    elif excess:
        b[free] = ends[free]
        rest = np.flatnonzero(~free & (room != 0))
        kept = np.clip((np.cumsum(room[rest]) - (excess - spare)) / room[rest], 0, 1)
        b[rest] = ends[rest] + kept * room[rest]
    return b


@compiled
def snap(
    b: np.ndarray, lower: np.ndarray, upper: np.ndarray, sizes: np.ndarray, scale: float
) -> float:
    """Bind the coefficients that only rounding keeps free, lest they pin the intercept.

    `sizes` are those of the rows. A large row keeps a tiny coefficient, which may be all that it
    needs. `scale` is that of any larger numbers that the coefficients were computed from. Return
    the sum of the changes times the sizes.
    """
    largest = moved = 0.0
    for i in range(len(b)):
        scale, largest = max(scale, abs(b[i])), max(largest, sizes[i])
    for i in range(len(b)):
        bound = lower[i] if b[i] - lower[i] < upper[i] - b[i] else upper[i]
        change = abs(b[i] - bound)
        if change < 1e-13 * scale and change * sizes[i] * largest < 1e-6:
            b[i], moved = bound, moved + change * sizes[i]
    return moved


class Solution(NamedTuple):
    coefficients: np.ndarray
    #: With two groups, the mean of their intercepts.
    intercept: float
    #: Half of the first group's intercept less the last's.
    offset: float
    gap: float
    #: b'Kb, the squared length of the weight vector in feature space.
    squared_norm: float
    steps: int
    kernel_values: int
    #: Why the solver stopped where it did.
    status: Status
    #: The highest that the residual of a row of the first group can be, if the row can rise.
    top: float = 0.0
    #: With the linear kernel, w in the user's units, where the coefficients give it too roughly.
    plane: np.ndarray | None = None

    def scaled(self, factor: float) -> Solution:
        """The solution whose scores are this many times as large."""
        return self._replace(
            coefficients=self.coefficients * factor,
            intercept=self.intercept * factor,
            offset=self.offset * factor,
            gap=self.gap * abs(factor),
            squared_norm=self.squared_norm * factor**2,
            plane=None if self.plane is None else self.plane * factor,
        )


#: What a model records of each of its problems.
OUTCOME = np.dtype(
    [(name, float) for name in ("intercept", "gap", "squared_norm")]
    + [(name, np.int64) for name in ("steps", "kernel_values", "one_pass", "n_free", "n_bound")]
)


class Status(Enum):
    OPTIMAL = auto()
    STEP_LIMIT = auto()
    #: Rounding hides the rest of the gap.
    PRECISION_LIMIT = auto()
    #: The coefficients grow until rounding would hide the margin itself.
    DIVERGED = auto()


class Survey(NamedTuple):
    """The optimality conditions of a group. Its gap is `top` less `bottom`."""

    gap: float
    intercept: float
    top: float
    bottom: float
    free: int
    violators: int


class State(NamedTuple):
    """The optimality conditions of a whole problem."""

    gap: float
    free: int
    violators: int
    groups: list[Survey]

    @property
    def intercepts(self) -> tuple[float, float]:
        """Those of the first and the last group."""
        return self.groups[0].intercept, self.groups[-1].intercept


def survey(
    lower: np.ndarray, upper: np.ndarray, b: np.ndarray, r: np.ndarray, tol: float
) -> Survey:
    """Measure the conditions. Violators are at a bound, and over `tol` / 2 off the intercept."""
    return Survey(*measure(lower, upper, b, r, tol))


def survey_groups(
    lower: np.ndarray, upper: np.ndarray, b: np.ndarray, r: np.ndarray, split: int, tol: float
) -> State:
    """The `survey` of all rows, or of those on each side of a `split`."""
    if not split:
        whole = survey(lower, upper, b, r, tol)
        return State(whole.gap, whole.free, whole.violators, [whole])
    first = survey(lower[:split], upper[:split], b[:split], r[:split], tol)
    last = survey(lower[split:], upper[split:], b[split:], r[split:], tol)
    free, violators = first.free + last.free, first.violators + last.violators
    return State(max(first.gap, last.gap), free, violators, [first, last])


def groups_of(split: int) -> list[slice]:
    return [slice(split), slice(split, None)] if split else [slice(None)]


def widest_gap(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    errors: np.ndarray,
    split: int,
) -> float:
    """The most that the gap can be, if each residual is within its error bound."""
    ends = (widest_ends(lower[g], upper[g], b[g], r[g], errors[g]) for g in groups_of(split))
    return max(0.0, *(top - bottom for top, bottom in ends))


@compiled
def widest_ends(
    lower: np.ndarray, upper: np.ndarray, b: np.ndarray, r: np.ndarray, errors: np.ndarray
) -> tuple[float, float]:
    """The highest that a group's `top` can be, and the lowest for its `bottom`."""
    top, bottom = -np.inf, np.inf
    for i in range(len(b)):
        if not abs(r[i]) + errors[i] < np.inf:
            return np.inf, -np.inf
        top = max(top, r[i] + errors[i] if b[i] < upper[i] else -np.inf)
        bottom = min(bottom, r[i] - errors[i] if b[i] > lower[i] else np.inf)
    return top, bottom


def solution(
    problem: Problem,
    b: np.ndarray,
    r: np.ndarray,
    state: State,
    steps: int,
    kernel_values: int,
    status: Status,
    error: float,
) -> Solution:
    """The record of a solver's last point. `error` bounds that of the highest residual."""
    (first, last), squared_norm = state.intercepts, float((b * (problem.targets - r)).sum())
    intercept, offset = (first + last) / 2, (first - last) / 2
    counts, top = (steps, kernel_values), state.groups[0].top + error
    return Solution(b, intercept, offset, state.gap, squared_norm, *counts, status, top)


@compiled
def measure(
    lower: np.ndarray, upper: np.ndarray, b: np.ndarray, r: np.ndarray, tol: float
) -> tuple[float, float, float, float, int, int]:
    """The fields of `survey`, for compiled callers."""
    top, bottom, total, free = -np.inf, np.inf, 0.0, 0
    for i in range(len(b)):
        rises, falls = b[i] < upper[i], b[i] > lower[i]
        top = max(top, r[i] if rises else -np.inf)
        bottom = min(bottom, r[i] if falls else np.inf)
        if rises & falls:
            total, free = total + r[i], free + 1
    intercept = centre(top, bottom, total, free)
    violators = count_violators(lower, upper, b, r, intercept, tol)
    return max(top - bottom, 0.0), intercept, top, bottom, free, violators


@compiled
def centre(top: float, bottom: float, total: float, free: int) -> float:
    """The intercept: the mean residual of the free rows, or else the middle of its range."""
    if free:
        return total / free
    if top > -np.inf and bottom < np.inf:
        return (top + bottom) / 2
    return top if top > -np.inf else bottom


@compiled
def count_violators(
    lower: np.ndarray, upper: np.ndarray, b: np.ndarray, r: np.ndarray, intercept: float, tol: float
) -> int:
    violators = 0
    for i in range(len(b)):
        rises, falls = b[i] < upper[i], b[i] > lower[i]
        violators += (rises != falls) & ((r[i] - intercept) * (rises - falls) > tol / 2)
    return violators
