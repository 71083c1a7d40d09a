"""One model for each pair of classes, in LIBSVM's layout and with its tie rule.

Pairs come in the order (0, 1), (0, 2), ... (1, 2), ... and a positive score votes for the first
class. Support vectors are sorted by class. One of class c has a coefficient for each other class o,
in line o of `dual_coef_` if o < c, and else in line o - 1.
"""

import numpy as np
from scipy import sparse

from leansvm.kernels.jit import compiled


def pair_weights(dual_coef: np.ndarray, n_support: np.ndarray) -> sparse.csr_array:
    """Turn `dual_coef_` into a line for each support vector and a column for each pair."""
    classes = len(n_support)
    vectors, lines = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(classes), n_support)[vectors]
    first, second = np.minimum(own, lines), np.maximum(own, lines + 1)
    pairs = first * (2 * classes - first - 1) // 2 + second - first - 1
    starts = np.searchsorted(vectors, np.arange(dual_coef.shape[1] + 1))
    shape = dual_coef.shape[1], classes * (classes - 1) // 2
    return sparse.csr_array((dual_coef[lines, vectors], pairs, starts), shape)


def tally(scores: np.ndarray, classes: int, graded: bool) -> np.ndarray:
    """Count each class's votes. If `graded`, add less than a third of a vote for its confidence."""
    if scores.shape[1] != classes * (classes - 1) // 2:
        raise ValueError(f"{scores.shape[1]} scores do not fit the pairs of {classes} classes.")
    _tally(np.ascontiguousarray(scores), graded, votes := np.zeros((len(scores), classes)))
    return votes


@compiled
def _tally(scores: np.ndarray, graded: bool, votes: np.ndarray) -> None:
    classes = votes.shape[1]
    confidence = np.empty(classes)
    for row in range(len(scores)):
        for own in range(classes):
            confidence[own] = 0
        pair = 0
        for first in range(classes):
            for second in range(first + 1, classes):
                score = scores[row, pair]
                # At exactly zero, LIBSVM's vote and scikit-learn's decision function differ.
                won = score >= 0 if graded else score > 0
                votes[row, first] += won
                votes[row, second] += not won
                confidence[first] += score
                confidence[second] -= score
                pair += 1
        for own in range(classes if graded else 0):
            votes[row, own] += confidence[own] / (3 * (abs(confidence[own]) + 1))
