"""What classifiers report about their margins."""

import numpy as np
from sklearn.base import BaseEstimator


def record_margins(
    model: BaseEstimator, squared_norms: np.ndarray, n_free: np.ndarray, n_bound: np.ndarray
) -> None:
    """Record each binary problem's margin, from its |w|^2, and its counts of support vectors."""
    with np.errstate(divide="ignore"):
        widths = 2 / np.sqrt(np.where(squared_norms > 0, squared_norms, 0.0))
    model.margin_ = float(widths[0]) if len(widths) == 1 else widths
    model.n_on_margin_, model.n_inside_margin_ = np.array(n_free), np.array(n_bound)
