"""Random draws of rows, tilted toward those that are likely to help."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

# The weight of a row inside the margin: a floor, plus a bell of this spread around the boundary.
_FLOOR, _SPREAD = 0.02, 0.2


def generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))


def sampling_weights(margins: np.ndarray, classes: int) -> np.ndarray:
    """How readily to draw rows with these least margins.

    Rows outside the margin would change nothing, and rows far on the wrong side are often noise.
    With many classes, a class that has too few rows loses all its contests by some way, so mistakes
    count in full down to a margin of -1.
    """
    distances = np.abs(margins) if classes == 2 else np.maximum(margins, -1 - margins).clip(0)
    inside = _FLOOR + np.exp(-0.5 * (distances.clip(max=5) / _SPREAD) ** 2)
    return np.where(margins < 1, inside, 2e-4 / margins.clip(1, 100) ** 4)


def class_ranks(codes: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its class come before it."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def dealt(codes: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Order rows as a weighted draw would, but with each class at its exact share throughout."""
    order = np.argsort(random.exponential(size=len(codes)) / weights)
    turns = (class_ranks(codes[order]) + 0.5) / np.bincount(codes, weights)[codes[order]]
    return order[np.argsort(turns, kind="stable")]
