"""From scores to probabilities.

Each binary problem gets a sigmoid, fitted to scores of rows that the model had not seen (Platt,
1999). Pairs of classes are joined by the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from leansvm.kernels.jit import compiled

_CERTAIN = 30.0


def fold_count(classes: int) -> int:
    """Two classes get three folds.

    More classes get two, which cost less and calibrate as well, because each probability then rests
    on several sigmoids.
    """
    return 3 if classes == 2 else 2


def assign_folds(codes: np.ndarray, weights: np.ndarray, seed: int, count: int) -> np.ndarray:
    """Deal each class's rows out to the folds, in random order."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    order = shuffled[np.argsort(np.where(weights > 0, codes, -1)[shuffled], kind="stable")]
    folds = np.empty(len(codes), np.int64)
    folds[order] = np.arange(len(codes)) % count
    return folds


def fit_sigmoid(scores: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope, never negative, and the offset that turn a score into log odds."""
    positives, negatives = np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)
    if not positives or not negatives:
        return 0.0, float(_CERTAIN * np.sign(positives - negatives))
    # Targets short of 0 and 1 keep the slope finite when the scores part the classes.
    targets = np.where(signs > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    shares, centre, spread = weights / weights.sum(), scores.mean(), scores.std() or 1.0
    x = (scores - centre) / spread
    base = np.sum(shares * targets)
    offset = float(np.log(base / (1 - base)))
    if np.sum(shares * (targets - base) * x) <= 0:  # The loss is convex and rises with the slope.
        return 0.0, offset
    slope, offset = _newton(x, targets, shares, offset)
    slope = max(slope, 0.0) / spread
    return float(slope), float(offset - slope * centre)


@compiled
def _newton(
    x: np.ndarray, targets: np.ndarray, shares: np.ndarray, offset: float
) -> tuple[float, float]:
    """Minimise the log loss of slope * x + offset, from a slope of zero."""
    slope = slope_step = offset_step = promised = 0.0
    best = np.inf
    for _ in range(200):
        loss = g0 = g1 = h0 = h1 = h2 = 0.0
        for i in range(len(x)):
            odds = (slope - slope_step) * x[i] + offset - offset_step
            small = np.exp(-abs(odds))
            loss += shares[i] * (max(odds, 0) - targets[i] * odds + np.log1p(small))
            error = shares[i] * ((1 if odds > 0 else small) / (1 + small) - targets[i])
            bend = shares[i] * small / (1 + small) ** 2
            g0, g1 = g0 + error, g1 + error * x[i]
            h0, h1, h2 = h0 + bend, h1 + bend * x[i], h2 + bend * x[i] ** 2
        if loss < best:
            best, slope, offset = loss, slope - slope_step, offset - offset_step
            determinant = h0 * h2 - h1 * h1 + 1e-300
            slope_step = (h0 * g1 - h1 * g0) / determinant
            offset_step = (h2 * g0 - h1 * g1) / determinant
            promised = g1 * slope_step + g0 * offset_step
        else:
            slope_step, offset_step, promised = slope_step / 2, offset_step / 2, promised / 2
        if not promised > 1e-9:
            break
    return slope, offset


def against_rest(log_odds: np.ndarray) -> np.ndarray:
    """Log probabilities of the classes, from each one's log odds against the rest."""
    return log_softmax(log_expit(log_odds), axis=1)


def coupled(log_odds: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Log probabilities of the classes, from the log odds of all pairs.

    With r[i, j] the chance of i against j, p minimises sum((r[j, i] p[i] - r[i, j] p[j])^2).
    Classes that were not `present` in training get next to nothing.
    """
    classes = len(present)
    first, second = np.triu_indices(classes, 1)
    r = np.zeros((len(log_odds), classes, classes))
    r[:, first, second] = expit(np.clip(log_odds, -_CERTAIN, _CERTAIN))
    r[:, second, first] = 1 - r[:, first, second]
    # Adding 1 to the quadratic form changes nothing on sum(p) = 1, and makes it invertible.
    form = 1 - r * r.transpose(0, 2, 1)
    form[:, range(classes), range(classes)] += np.sum(r * r, axis=1)
    form[:, ~present, ~present] = 1e15
    p = np.maximum(np.linalg.solve(form, np.ones(classes)), 1e-15)
    return np.log(p / p.sum(axis=1, keepdims=True))
