"""Dealing the rows of a data set, and a budget, to simulated sensors."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from leansvm.fleet.budgets import LEAST

SPLITS = ("random", "class", "region")
_SAMPLE = 5000


def split_rows(
    split: str, scaled: Any, codes: np.ndarray, sensors: int, random: np.random.Generator
) -> list[np.ndarray]:
    """The rows of each sensor that gets some, in their order."""
    turns, classes = random.permutation(len(codes)), codes.max() + 1
    if split == "random":
        owners = turns % sensors
    elif split == "region":
        sample = scaled[np.flatnonzero(turns < max(_SAMPLE, sensors))]
        regions = KMeans(sensors, n_init=1, max_iter=20, random_state=random.integers(2**31))
        # Repeated rows may leave too few regions, which the count of sensors then shows.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            owners = regions.fit(sample).predict(scaled)
    elif sensors < classes:
        warnings.warn(
            f"{sensors} sensors are too few for {classes} classes, so each sees several classes",
            stacklevel=3,
        )
        owners = codes % sensors
    else:
        owners = codes + classes * (turns % ((sensors - 1 - codes) // classes + 1))
    return [np.flatnonzero(owners == owner) for owner in np.unique(owners)]


def shares(total: int, parts: list[np.ndarray]) -> list[int]:
    """A row for each sensor as far as the total goes, and the rest in proportion to their rows."""
    first = np.arange(len(parts)) < total
    others = np.cumsum(np.array(list(map(len, parts))) - first)
    return (
        first + np.diff(others * (total - first.sum()) // max(others[-1], 1), prepend=0)
    ).tolist()


def byte_shares(total: int, parts: list[np.ndarray]) -> list[str]:
    """The least that a sensor needs, and the rest in proportion to their rows."""
    sizes = np.array(list(map(len, parts)))
    rest = (total - LEAST * len(parts)) * sizes // sizes.sum()
    return [f"{LEAST + each}B" for each in rest]
