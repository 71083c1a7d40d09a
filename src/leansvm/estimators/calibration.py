"""From scores to probabilities.

Each binary problem gets a sigmoid, fitted to scores of rows that the model had not seen (Platt,
1999). Pairs of classes are joined by the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

_CERTAIN = 30.0


def assign_folds(codes: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """Deal each class's rows out to the folds, in random order.

    Two classes get three folds. More classes get two, which cost less and calibrate as well,
    because each probability then rests on several sigmoids.
    """
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    order = shuffled[np.argsort(np.where(weights > 0, codes, -1)[shuffled], kind="stable")]
    folds = np.empty(len(codes), np.int64)
    folds[order] = np.arange(len(codes)) % (3 if codes.max() == 1 else 2)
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

    def loss(slope: float, offset: float) -> float:
        odds = slope * x + offset
        return float(np.sum(shares * ((1 - targets) * odds - log_expit(odds))))

    base = np.sum(shares * targets)
    slope, offset = 0.0, np.log(base / (1 - base))
    if np.sum(shares * (targets - base) * x) <= 0:  # The loss is convex and rises with the slope.
        return slope, float(offset)
    powers, current = np.array([np.ones_like(x), x, x * x]) * shares, loss(slope, offset)
    for _ in range(100):
        chances = expit(slope * x + offset)
        g0, g1 = np.einsum("ki,i->k", powers[:2], chances - targets)
        h0, h1, h2 = np.einsum("ki,i->k", powers, chances * (1 - chances))
        step = np.array([h0 * g1 - h1 * g0, h2 * g0 - h1 * g1]) / (h0 * h2 - h1 * h1 + 1e-300)
        while g1 * step[0] + g0 * step[1] > 1e-9:
            if (trial := loss(slope - step[0], offset - step[1])) < current:
                break
            step /= 2
        else:
            break
        slope, offset, current = slope - step[0], offset - step[1], trial
    slope = max(slope, 0.0) / spread
    return float(slope), float(offset - slope * centre)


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
