"""Each model's dual, stated as a `Problem`."""

import numpy as np

from leansvm.solvers.problem import Problem, rebalanced


def classification(
    rows: np.ndarray, signs: np.ndarray, costs: np.ndarray, guess: np.ndarray | None = None
) -> Problem:
    """The soft margin: minimise |w|^2 / 2 + sum(costs * hinge loss), with a free intercept.

    A `guess` at the coefficients need not be feasible.
    """
    lower, upper = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    start = np.zeros(len(rows)) if guess is None else rebalanced(guess, lower, upper)
    return Problem(rows, signs, lower, upper, start)


def nu_classification(
    rows: np.ndarray, signs: np.ndarray, weights: np.ndarray, nu: float
) -> Problem:
    """Each class's coefficients add up to nu / 2 of all weight. The positive rows come first.

    The margin lies at f(x) = -offset, not at 1.
    """
    split, total = np.count_nonzero(signs > 0), nu * weights.sum() / 2
    start = np.concatenate([_filled(weights[:split], total), -_filled(weights[split:], total)])
    lower, upper = np.minimum(signs * weights, 0), np.maximum(signs * weights, 0)
    return Problem(rows, np.zeros(len(rows)), lower, upper, start, int(split))


def regression(rows: np.ndarray, y: np.ndarray, costs: np.ndarray, epsilon: float) -> Problem:
    """Minimise |w|^2 / 2 + sum(costs * max(0, |y - f(x)| - epsilon)).

    Every row appears twice: to pull f up, and then to pull it down.
    """
    none = np.zeros(len(rows))
    targets = np.concatenate([y - epsilon, y + epsilon])
    lower, upper = np.concatenate([none, -costs]), np.concatenate([costs, none])
    return Problem(np.tile(rows, 2), targets, lower, upper, np.tile(none, 2))


def nu_regression(rows: np.ndarray, y: np.ndarray, costs: np.ndarray, nu: float) -> Problem:
    """Regression in which each direction pulls with nu / 2 of all cost. Epsilon is the offset."""
    start = _filled(costs, nu * costs.sum() / 2)
    problem = regression(rows, y, costs, 0.0)
    return problem._replace(start=np.concatenate([start, -start]), split=len(rows))


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    """Part the rows from the origin, with coefficients that add up to nu of all weight."""
    none = np.zeros(len(rows))
    return Problem(rows, none, none, weights, _filled(weights, nu * weights.sum()))


def _filled(bounds: np.ndarray, total: float) -> np.ndarray:
    """Fill rows to their bounds until the total is reached, in an order that suits sorted data."""
    order = np.argsort(np.arange(len(bounds)) * 0.6180339887 % 1)
    filled = np.empty(len(bounds))
    filled[order] = np.clip(total - (np.cumsum(bounds[order]) - bounds[order]), 0, bounds[order])
    return filled
