"""What classifiers report about their margins."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def record_margins(model: Any, squared_norms: Iterable[float], fills: Sequence[np.ndarray]) -> None:
    """Set `margin_`, `n_on_margin_` and `n_inside_margin_`.

    Each binary problem gives its |w|^2, and its support vectors' coefficients as shares of their
    bounds.
    """
    widths = [2 / float(square) ** 0.5 if square > 0 else np.inf for square in squared_norms]
    model.margin_ = widths[0] if len(widths) == 1 else np.array(widths)
    model.n_inside_margin_ = np.array([np.count_nonzero(fill == 1) for fill in fills])
    model.n_on_margin_ = np.array([np.count_nonzero(fill < 1) for fill in fills])
