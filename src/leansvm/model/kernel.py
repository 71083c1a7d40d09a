"""A kernel's settings. This module needs no library, so that options can be checked at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

#: The settings that each built-in kernel uses.
KERNEL_SETTINGS = {
    "rbf": ["gamma"],
    "linear": [],
    "poly": ["gamma", "degree", "coef0"],
    "sigmoid": ["gamma", "coef0"],
    "precomputed": [],
}


class Kernel(NamedTuple):
    """A kernel's name or function, and its settings, with the meanings of scikit-learn."""

    name: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 3
