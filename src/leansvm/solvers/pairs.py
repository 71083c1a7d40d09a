"""The soft margin between each pair of many small classes, without a Python call for each pair.

A thousand classes have half a million pairs. Each is solved and checked as in `tiny`.
"""

from typing import NamedTuple

import numpy as np

from leansvm.kernels.columns import DOUBLE, interleave
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.jit import compiled
from leansvm.kernels.rounding import bound_factors
from leansvm.kernels.simd import aligned, lanes
from leansvm.kernels.threads import Team
from leansvm.solvers.problem import OUTCOME, measure
from leansvm.solvers.tiny import FULL_PRECISION, STEPS_A_ROW, TINY, settle


class SmallClasses(NamedTuple):
    """Rows in the order of their classes. Those of class c begin at `starts[c]`."""

    starts: np.ndarray
    costs: np.ndarray
    sizes: np.ndarray
    roundings: np.ndarray
    #: Each row's kernel values with the rows of its own class.
    within: np.ndarray


class Bulk(NamedTuple):
    """Many problems that were solved at once. One that is left has a gap of NaN."""

    #: Those of all rows, in the layout of `dual_coef_`.
    coefficients: np.ndarray
    #: An `OUTCOME` for each problem.
    outcomes: np.ndarray


def solve_pairs(
    gram: ComputedGram,
    members: list[np.ndarray],
    costs: np.ndarray,
    tol: float,
    team: Team,
    aim: float = FULL_PRECISION,
) -> Bulk:
    """Solve the pairs of classes with these rows, the first class positive.

    A pair is left if it is not tiny, or if one run of SMO does not bring its gap to the `aim`.
    """
    count = len(members)
    members = [own if len(own) < TINY else own[:0] for own in members]
    rows, starts = np.concatenate(members), np.cumsum([0, *map(len, members)])
    within = np.zeros((len(rows), max(map(len, members))))
    for own, start in zip(members, starts, strict=False):
        within[start : start + len(own), : len(own)] = gram.lines(
            interleave(gram.rows, own, DOUBLE), own
        )
    figures = (each[rows] for each in (costs, gram.sizes, gram.rounding(DOUBLE)))
    classes = SmallClasses(starts, next(figures), next(figures), next(figures), within)
    coefficients = np.zeros((count - 1, len(costs)))
    outcomes = np.zeros(count * (count - 1) // 2, OUTCOME)
    outcomes["gap"] = np.nan
    shares = np.split(outcomes, np.cumsum(np.arange(count - 1, 1, -1)))

    def against_later(first: int) -> None:
        if len(own := members[first]) and len(later := rows[starts[first + 1] :]):
            across = np.ascontiguousarray(gram.lines(interleave(gram.rows, own, DOUBLE), later))
            _against_later(
                classes, first, across, min(tol, aim), tol, rows, coefficients, shares[first]
            )

    team.map(against_later, range(count - 1))
    return Bulk(coefficients, outcomes)


@compiled
def _against_later(
    classes: SmallClasses,
    first: int,
    across: np.ndarray,
    goal: float,
    tol: float,
    rows: np.ndarray,
    coefficients: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Solve the pairs of the class `first`, whose kernel values with later rows are `across`."""
    starts, own, width = classes.starts, len(across), lanes(across)
    room = aligned(TINY * (TINY + width), across)
    places, figures = np.empty(TINY, np.int64), np.empty((6, TINY))
    for second in range(first + 1, len(starts) - 1):
        count = own + starts[second + 1] - starts[second]
        if not own < count <= TINY:
            continue
        stride, shift = count + -count % width, starts[second] - starts[first + 1] - own
        K = room[: count * stride].reshape((count, stride))
        targets, lower, upper = figures[0, :count], figures[1, :count], figures[2, :count]
        b, r, sizes = figures[3, :count], figures[4, :count], figures[5, :count]
        for i in range(count):
            place = places[i] = starts[first] + i if i < own else starts[second] + i - own
            targets[i], b[i], sizes[i] = 1 if i < own else -1, 0, classes.sizes[place]
            bound = targets[i] * classes.costs[place]
            lower[i], upper[i] = min(bound, 0), max(bound, 0)
            for j in range(count, stride):
                K[i, j] = 0
            for j in range(count):
                if (i < own) == (j < own):
                    K[i, j] = classes.within[place, j if j < own else j - own]
                else:
                    K[i, j] = across[min(i, j), shift + max(i, j)]

        steps = settle(K, targets, lower, upper, b, r, 0, sizes, goal, STEPS_A_ROW * count)
        gap, intercept, _, _, free, _ = measure(lower, upper, b, r, goal)
        of_rounding, of_size = bound_factors(b * sizes, False)
        error = square = used = 0.0
        for i in range(count):
            error = max(error, of_rounding * classes.roundings[places[i]] + of_size * sizes[i])
            square, used = square + b[i] * (targets[i] - r[i]), used + (b[i] != 0)
        if gap <= goal and gap + 2 * error <= tol:
            for i in range(count):
                coefficients[second - 1 if i < own else first, rows[places[i]]] = b[i]
            outcome = outcomes[second - first - 1]
            outcome.intercept, outcome.gap, outcome.squared_norm = intercept, gap, square
            outcome.steps, outcome.n_free, outcome.n_bound = steps, free, used - free
            outcome.kernel_values, outcome.one_pass = count * count, count * used
