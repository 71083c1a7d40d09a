"""Mark fitted models in float64, with none of leansvm's own code.

A binary problem has signs s, coefficients 0 <= alpha <= bound, and the values
f = K (s * alpha) of the rows without the intercept. A model is any object with
scikit-learn's parameters and fitted attributes.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import gen_batches

TILE_ROWS = 1024


class Score(NamedTuple):
    """The objectives, summed over the binary problems, and the largest optimality gap."""

    dual: float
    primal: float
    gap: float


def optimality_gap(model: Any, X: Any, y: Any, weights: Any = None, *, slack: float = 0.0) -> float:
    """Return LIBSVM's maximal violation m(alpha) - M(alpha), over all rows and class pairs.

    It is infinite if the coefficients break a constraint. A coefficient counts as being at its
    bound, ``C * class weight * row weight``, within the fraction ``slack``: by default, exactly.
    """
    return score(model, X, y, weights, slack=slack).gap


def score(model: Any, X: Any, y: Any, weights: Any = None, *, slack: float = 0.0) -> Score:
    """Mark a one-vs-one SVC on its training rows. See `optimality_gap` for the arguments."""
    classes = np.searchsorted(model.classes_, np.asarray(y))
    weights = np.ones(len(classes)) if weights is None else np.asarray(weights, dtype=float)
    class_weights = np.asarray(model.class_weight_, dtype=float)[classes]
    # A row without weight takes no part, even when C is infinite.
    bounds = np.where(class_weights * weights > 0, float(model.C), 0.0) * class_weights * weights

    # Column j of a row belongs to its problem against the j-th of the other classes.
    count = len(model.classes_)
    orientation = -1.0 if count == 2 else 1.0  # scikit-learn turns a binary model round
    coefficients = np.zeros((len(classes), count - 1))
    coefficients[model.support_] = orientation * dense(model.dual_coef_).T
    values = _own_values(model, _as_rows(model, X), classes, coefficients)

    scores, members = [], [np.flatnonzero(classes == own) for own in range(count)]
    intercepts = orientation * dense(model.intercept_)
    for (first, second), intercept in zip(combinations(range(count), 2), intercepts, strict=True):
        rows = np.concatenate([members[first], members[second]])
        positive = classes[rows] == first
        cells = rows, np.where(positive, second - 1, first)
        signs = np.where(positive, 1.0, -1.0)
        alpha = signs * coefficients[cells]
        scores.append(_score_binary(signs, alpha, bounds[rows], values[cells], intercept, slack))
    duals, primals, gaps = np.transpose(scores)
    return Score(float(duals.sum()), float(primals.sum()), float(gaps.max()))


def liblinear_objective(model: Any, X: Any, y: Any) -> float:
    """Return LIBLINEAR's primal objective, which penalises the intercept."""
    penalty = (np.square(model.coef_).sum() + np.square(model.intercept_).sum()) / 2
    return float(penalty + model.C * _hinge_losses(model, X, y).sum())


def linear_objective(
    settings: dict[str, Any], model: Any, X: Any, y: Any, weights: Any = 1
) -> float:
    """Return what `LinearSVC` or `LinearSVR` minimises, summed over the classes.

    `settings` are scikit-learn's parameters, and `weights` include those of the classes.
    """
    W = np.atleast_2d(dense(model.coef_))
    scores = X @ W.T + model.intercept_
    bias = (model.intercept_ + np.zeros(len(W))) / settings["intercept_scaling"]
    W, squared = np.column_stack([W, bias]), settings["loss"].startswith("squared")
    penalty = np.square(W).sum() / 2
    if "epsilon" in settings:
        excess = np.abs(y[:, None] - scores) - settings["epsilon"]
    elif settings["multi_class"] == "ovr":
        positives = model.classes_[-len(W) :]
        excess = 1 - np.where(y[:, None] == positives, scores, -scores)
        penalty = np.abs(W).sum() if settings["penalty"] == "l1" else penalty
    else:
        if len(W) == 1:
            scores, penalty = scores * [-0.5, 0.5], penalty / 2
        own, squared = y[:, None] == model.classes_, False
        excess = (1 + np.where(own, -np.inf, scores).max(axis=1) - scores[own])[:, None]
    losses = (np.maximum(excess, 0) ** (1 + squared)).sum(axis=1)
    return float(penalty + settings["C"] * np.sum(weights * losses))


def l1_objective(model: Any, X: Any, y: Any) -> float:
    """Return the mean hinge loss plus ``alpha`` times the L1 norm of the coefficients."""
    return float(_hinge_losses(model, X, y).mean() + model.alpha * abs(dense(model.coef_)).sum())


def accuracy(predictions: Any, y: Any) -> float:
    return float(np.mean(predictions == y))


def dense(array: Any) -> np.ndarray:
    return np.asarray(array.toarray() if sparse.issparse(array) else array, dtype=float)


def _hinge_losses(model: Any, X: Any, y: Any) -> np.ndarray:
    signs = np.where(y == np.max(y), 1.0, -1.0)
    return np.maximum(0, 1 - signs * (X @ dense(model.coef_).ravel() + model.intercept_))


def _score_binary(
    signs: np.ndarray,
    alpha: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
    intercept: float,
    slack: float,
) -> Score:
    half_norm = (signs * alpha) @ values / 2
    losses = 1 - signs * (values + intercept)
    primal = half_norm + bounds[losses > 0] @ losses[losses > 0]

    can_grow, can_shrink = alpha < bounds * (1 - slack), alpha > 0
    residuals = signs - values
    upper = residuals[np.where(signs > 0, can_grow, can_shrink)].max(initial=-np.inf)
    lower = residuals[np.where(signs > 0, can_shrink, can_grow)].min(initial=np.inf)
    in_box = np.all((alpha >= 0) & (alpha <= bounds * (1 + slack)))
    balanced = abs(signs @ alpha) <= (1e-9 + 10 * slack) * alpha.sum()
    gap = np.maximum(upper - lower, 0.0) if in_box and balanced else np.inf
    return Score(alpha.sum() - half_norm, primal, gap)


def _as_rows(model: Any, X: Any) -> Any:
    if sparse.issparse(X):
        return X.tocsr().astype(float)
    if callable(model.kernel):
        return np.asarray(X)
    X = dense(X)
    # Distances come from norms and products, which cancel far from the origin.
    return X - X.mean(axis=0) if model.kernel == "rbf" else X


def _own_values(model: Any, X: Any, classes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return f for each row in each of its own problems, laid out like `coefficients`."""
    support = np.asarray(model.support_)
    owners = classes[support]
    values = np.zeros_like(coefficients)
    for own in np.unique(classes):
        expansion = np.where((owners == own)[:, None], coefficients[support], 0.0)
        others = np.flatnonzero(owners != own)
        later = owners[others] > own
        expansion[others, owners[others] - later] = coefficients[support[others], own - 1 + later]
        rows = np.flatnonzero(classes == own)
        if model.kernel == "linear":
            values[rows] = (X @ (X[support].T @ expansion))[rows]
            continue
        for down, across in _tiles(len(rows), len(support)):
            values[rows[down]] += _block(model, X, rows[down], support[across]) @ expansion[across]
    return values


def _tiles(height: int, width: int) -> Iterator[tuple[slice, slice]]:
    for down in gen_batches(height, TILE_ROWS):
        for across in gen_batches(width, TILE_ROWS) if width else ():
            yield down, across


def _block(model: Any, X: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if model.kernel == "precomputed":
        return dense(X[np.ix_(rows, columns)])
    if callable(model.kernel):
        return dense(model.kernel(X[rows], X[columns]))
    gamma = model.gamma_ if hasattr(model, "gamma_") else model._gamma
    settings = {"gamma": float(gamma), "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(X[rows], X[columns], model.kernel, filter_params=True, **settings)
