"""From scores to probabilities.

Each binary problem gets a sigmoid, fitted to scores of rows that the model had not seen (Platt,
1999). Few rows say little, and models without them can even get them all wrong. So the sigmoid
leaves the model's own boundary only as far as the evidence is clear, and its slope stays positive.

Pairs of classes are joined by the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from leansvm.kernels.jit import compiled
from leansvm.model.contests import Contests

_CERTAIN = 30.0
# The slope that a model has without evidence, at which its margin means 95%, and that belief's
# weight in rows.
_OWN_SLOPE, _OWN_ROWS = 3.0, 8
# The boundary starts to move once that lowers the deviance by this much. Chance alone gives 1.
_EVIDENCE = 3.0


def fold_count(classes: int) -> int:
    """Two classes get three folds.

    More classes get two, which cost less and calibrate as well, because each probability then rests
    on several sigmoids.
    """
    return 3 if classes == 2 else 2


def assign_folds(
    codes: np.ndarray, weights: np.ndarray, seed: int, count: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Deal each class's rows out to the folds, in random order. A group follows its first row."""
    units = np.arange(len(codes))
    strata = np.where(weights > 0, codes, -1)
    if groups is not None:
        _, firsts, units = np.unique(groups, return_index=True, return_inverse=True)
        strata = strata[firsts]
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    folds = np.empty(len(strata), np.int64)
    folds[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % count
    return folds[units]


def fit_sigmoid(
    scores: np.ndarray, signs: np.ndarray, weights: np.ndarray, costs: np.ndarray
) -> tuple[float, float]:
    """The slope and the offset that turn a score into log odds among rows of these `weights`.

    The model was trained with the `costs`, which have class weights in them too.
    """
    positive, count = signs > 0, len(signs)
    if not 0 < (positives := np.count_nonzero(positive)) < count:
        return 0.0, float(_CERTAIN * np.sign(2 * positives - count))
    # Targets short of 0 and 1 keep the slope finite when the scores part the classes.
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (count - positives + 2))
    shares, spread = weights / weights.sum(), float(np.median(np.abs(scores))) or 1.0
    x, ones = scores / spread, np.ones(count)

    def log_odds(of: np.ndarray) -> float:
        return float(np.log(of[positive].sum() / of[~positive].sum()))

    def least(direction: np.ndarray, base: np.ndarray) -> tuple[float, float]:
        """The step along a direction that gives the odds the least loss, and that loss."""
        return _newton(direction, np.zeros(count), base, targets, shares)[::2]

    # At this offset, the largest probability times class weight changes where the score is 0.
    own = log_odds(weights) - log_odds(costs)
    anchored, anchored_loss = least(x, own * ones)
    if anchored < 0:
        anchored, anchored_loss = 0.0, least(0 * x, own * ones)[1]
    free, _, loss = _newton(x - np.median(x), ones, log_odds(weights) * ones, targets, shares)
    if free < 0:
        free, loss = 0.0, least(ones, 0 * x)[1]
    trust = 1 - _EVIDENCE / max(2 * count * (anchored_loss - loss), _EVIDENCE)
    slope = (trust * free + (1 - trust) * anchored) / spread
    slope = (count * slope + _OWN_ROWS * _OWN_SLOPE / max(spread, 1)) / (count + _OWN_ROWS)
    if not trust:
        return slope, own
    start = log_odds(weights) - slope * float(np.median(scores))
    return slope, own + trust * (start + least(ones, slope * scores + start)[0] - own)


@compiled
def _newton(
    x: np.ndarray, z: np.ndarray, base: np.ndarray, targets: np.ndarray, shares: np.ndarray
) -> tuple[float, float, float]:
    """The a and c that give the log odds base + a x + c z the least loss, and that loss."""
    a = c = a_step = c_step = promised = 0.0
    best = np.inf
    for _ in range(200):
        loss = gx = gz = hxx = hxz = hzz = 0.0
        for i in range(len(x)):
            odds = base[i] + (a - a_step) * x[i] + (c - c_step) * z[i]
            small = np.exp(-abs(odds))
            loss += shares[i] * (max(odds, 0) - targets[i] * odds + np.log1p(small))
            error = shares[i] * ((1 if odds > 0 else small) / (1 + small) - targets[i])
            bend = shares[i] * small / (1 + small) ** 2
            gx, gz = gx + error * x[i], gz + error * z[i]
            hxx, hxz, hzz = hxx + bend * x[i] ** 2, hxz + bend * x[i] * z[i], hzz + bend * z[i] ** 2
        if loss < best:
            best, a, c = loss, a - a_step, c - c_step
            hxx, hzz = hxx * (1 + 1e-12) + 1e-30, hzz * (1 + 1e-12) + 1e-30
            determinant = hxx * hzz - hxz * hxz
            a_step = (hzz * gx - hxz * gz) / determinant
            c_step = (hxx * gz - hxz * gx) / determinant
            promised = gx * a_step + gz * c_step
        else:
            a_step, c_step, promised = a_step / 2, c_step / 2, promised / 2
        if not promised > 1e-9:
            break
    return a, c, best


def against_rest(log_odds: np.ndarray) -> np.ndarray:
    """Log probabilities of the classes, from each one's log odds against the rest."""
    return log_softmax(log_expit(log_odds), axis=1)


def coupled(log_odds: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Log probabilities of the classes, from the log odds of all pairs.

    With r[i, j] the chance of i against j, p minimises sum((r[j, i] p[i] - r[i, j] p[j])^2).
    Classes that were not `present` in training get next to nothing.
    """
    classes = len(present)
    first, second = Contests(classes, pairwise=True).pairs
    r = np.zeros((len(log_odds), classes, classes))
    r[:, first, second] = expit(np.clip(log_odds, -_CERTAIN, _CERTAIN))
    r[:, second, first] = 1 - r[:, first, second]
    # Adding 1 to the quadratic form changes nothing on sum(p) = 1, and makes it invertible.
    form = 1 - r * r.transpose(0, 2, 1)
    form[:, range(classes), range(classes)] += np.sum(r * r, axis=1)
    form[:, ~present, ~present] = 1e15
    p = np.maximum(np.linalg.solve(form, np.ones(classes)), 1e-15)
    return np.log(p / p.sum(axis=1, keepdims=True))
