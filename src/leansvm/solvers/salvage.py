"""The best model to be had from a fit that stopped short.

The symbols are those of `problem`. Any w and intercepts c, one for each group, have the primal
objective

    |w|^2 / 2 + sum over groups of c sum(start) + sum of max(upper * e, lower * e),   e = t - Xw - c

whether or not they come from feasible coefficients. A dual method that is cut off can be far worse
by this measure than w = 0, the constant model.

With the linear kernel, the usual cause is a column in huge units, whose weight is a tiny difference
of huge terms. That weight costs next to nothing, and still does if the column is *tamed*: moved and
shrunk until the solver can work on it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.model.affine import Affine
from leansvm.model.matrices import Matrix, as_dense, extremes, is_sparse
from leansvm.solvers.problem import Problem, Solution, Status, groups_of, widest_gap

_SHRINKAGES = 1.0, *0.5 ** np.arange(1, 12), 0.0
# At this spread, a column's weight costs about a millionth of one row's error.
_SPREAD = 1e3


class Attempt(NamedTuple):
    """A solution, its scores of the problem's rows less the intercept, and their error bounds."""

    solution: Solution
    scores: np.ndarray
    errors: np.ndarray


def untamed(attempt: Attempt, taming: Affine) -> Attempt:
    """The same linear model, for rows as they were before the `taming`."""
    found, scores, errors = attempt
    assert found.plane is not None
    plane = found.plane / taming.scale
    shift, square = float(np.sum(plane * taming.offset)), float(np.sum(plane * plane))
    found = found._replace(plane=plane, intercept=found.intercept - shift, squared_norm=square)
    return Attempt(found, scores + shift, errors)


def can_be_salvaged(problem: Problem) -> bool:
    """Whether w = 0 is a model. It is not without targets, and has no finite loss at C = inf."""
    return bool(problem.targets.any() and np.isfinite(problem.upper - problem.lower).all())


def salvaged(
    problem: Problem, last: Attempt, X: Matrix | None, attempt: Callable[[Affine], Attempt]
) -> Solution:
    """The best of the `last` point, of attempts on tamed rows, and of all these shrunk toward 0.

    `X` holds rows by which to tame, or is None if that is not to be tried.
    """
    least, best = _shrunk(problem, last)
    for taming in () if X is None else _tamings(X, problem):
        other = untamed(attempt(taming), taming)
        solved = other.solution.status is Status.OPTIMAL
        if solved and (taming.scale == 1).all():  # A move alone leaves the problem as it was.
            return other.solution
        objective, found = _shrunk(problem, other)
        if objective < least:
            least, best = objective, found._replace(gap=best.gap, status=best.status)
        if solved:
            break
    return best


def _tamings(X: Matrix, problem: Problem) -> Iterator[Affine]:
    """First by each column's usual spread, and then by its range, which outliers may set."""
    limit = _SPREAD * np.sqrt(
        np.abs(problem.targets).mean() / np.mean(problem.upper - problem.lower)
    )
    low, high = extremes(X)
    origin, spreads = np.zeros(X.shape[1]), np.zeros((2, X.shape[1]))
    columns = sparse.csc_array(X) if is_sparse(X) else X
    for k in np.flatnonzero(np.maximum(high, -low) > limit):
        column = as_dense(columns[:, [k]])
        origin[k] = np.median(column)
        if len(distances := np.abs(column[column != origin[k]] - origin[k])):
            spreads[:, k] = np.median(distances), distances.max() / 10
    usual, whole = np.maximum(spreads, limit) / limit
    if origin.any() or (usual > 1).any():
        yield Affine(origin, usual)
    if (whole > usual).any():
        yield Affine(origin, np.maximum(whole, usual))


def _shrunk(problem: Problem, attempt: Attempt) -> tuple[float, Solution]:
    """The least objective of a share of the solution, and that share with its best intercepts."""
    _, targets, lower, upper, start, split = problem
    found, scores, errors = attempt
    # Where rounding hides a score, assume the worst.
    unknown = float(np.sum(errors * (upper - lower)))
    options = []
    for share in _SHRINKAGES:
        r = targets - share * scores if share else targets
        objective = share**2 * abs(found.squared_norm) / 2 + share * unknown if share else 0.0
        intercepts = []
        for group in groups_of(split):
            total = start[group].sum() if split else 0.0
            intercepts.append(c := _best_intercept(r[group], lower[group], upper[group], total))
            e = r[group] - c
            objective += c * total + np.maximum(upper[group] * e, lower[group] * e).sum()
        options.append((objective if np.isfinite(objective) else np.inf, -share, intercepts))
    objective, share, intercepts = min(options)
    found = found.scaled(share := -share)
    r, first, last = targets - share * scores, intercepts[0], intercepts[-1]
    gap = widest_gap(lower, upper, found.coefficients, r, share * errors, split)
    return objective, found._replace(
        intercept=(first + last) / 2, offset=(first - last) / 2, gap=gap
    )


def _best_intercept(r: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: float) -> float:
    """The middle of those at which the rows above and below it balance the `total`."""
    used = np.flatnonzero(upper > lower)
    order = used[np.argsort(-r[used])]
    pull = lower.sum() - total + np.cumsum((upper - lower)[order])
    ends = np.searchsorted(pull, np.array([-1e-12, 1e-12]) * (pull[-1] - pull[0]))
    return float(r[order[ends.clip(max=len(order) - 1)]].mean())
