"""Each model's dual, stated as a `Problem`."""

import numpy as np

from leansvm.solvers.problem import Problem


def classification(
    rows: np.ndarray, signs: np.ndarray, costs: np.ndarray, guess: np.ndarray | None = None
) -> Problem:
    """The soft margin: minimise |w|^2 / 2 + sum(costs * hinge loss), with a free intercept.

    A `guess` at the coefficients need not be feasible.
    """
    lower, upper = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    start = np.zeros(len(rows)) if guess is None else _balanced(np.clip(guess, lower, upper))
    return Problem(rows, signs, lower, upper, start)


def _balanced(b: np.ndarray) -> np.ndarray:
    """Make the sum zero by emptying the first rows of the heavier side."""
    excess = b.sum()
    heavy = np.maximum(b * np.sign(excess), 0)
    taken = np.clip(abs(excess) - (np.cumsum(heavy) - heavy), 0, heavy)
    return b - np.sign(excess) * np.where(taken > 1e-12 * heavy, taken, 0)
