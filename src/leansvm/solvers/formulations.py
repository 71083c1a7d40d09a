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
