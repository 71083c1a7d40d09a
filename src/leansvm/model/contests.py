"""Which classes meet in which binary problem, and how the problems' scores become a class.

Pairs come in the order (0, 1), (0, 2), ... (1, 2), ... and a positive score speaks for the first
class, as in LIBSVM. With two classes it speaks for the second, as in scikit-learn.

Both keep a classifier's coefficients in `dual_coef_`, with the vectors sorted by class. Against the
rest, it has a line for each problem. In pairs, a vector of class c has a coefficient for each other
class o, in line o if o < c, and else in line o - 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Contest(NamedTuple):
    """The classes of one binary problem. A `negative` of None is all the others."""

    positive: int
    negative: int | None


@dataclass(frozen=True)
class Contests:
    """The problems of classes numbered from 0: each pair, or each class against the rest."""

    n_classes: int
    pairwise: bool

    @classmethod
    def of(cls, n_classes: int, scheme: str) -> Contests:
        """For "ovo" or "ovr". Two classes are one pair in either."""
        return cls(n_classes, n_classes == 2 or scheme == "ovo")

    def __len__(self) -> int:
        return self.n_classes * (self.n_classes - 1) // 2 if self.pairwise else self.n_classes

    def __getitem__(self, problem: int) -> Contest:
        if not self.pairwise:
            return Contest(range(self.n_classes)[problem], None)
        return Contest(*(int(side[problem]) for side in self.pairs))

    def __iter__(self) -> Iterator[Contest]:
        return map(self.__getitem__, range(len(self)))

    @property
    def n_lines(self) -> int:
        """The lines of `dual_coef_`, and the problems that a class takes part in."""
        return self.n_classes - self.pairwise

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The positive and the negative class of each pair."""
        first, second = np.triu_indices(self.n_classes, 1)
        return (second, first) if self.n_classes == 2 else (first, second)

    @cached_property
    def signs(self) -> np.ndarray:
        """The sign of each class (a line) in each problem (a column), or 0 if it is left out."""
        identity = np.eye(self.n_classes)
        if not self.pairwise:
            return 2 * identity - 1
        return identity[:, self.pairs[0]] - identity[:, self.pairs[1]]

    def margins(self, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """y f(x) for rows of these classes in each problem, and infinity where one has no part."""
        signs = self.signs[codes]
        return np.where(signs == 0, np.inf, signs * scores.reshape(signs.shape))

    def losses(self, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """1 - y f(x), at its worst among the problems of each row's class."""
        return 1 - self.margins(scores, codes).min(axis=1)

    def between(self, own: np.ndarray | int, rivals: np.ndarray | int) -> np.ndarray:
        """The pair in which two different classes meet."""
        first, second = np.minimum(own, rivals), np.maximum(own, rivals)
        return first * (2 * self.n_classes - first - 1) // 2 + second - first - 1

    def lines(self, contest: Contest, codes: np.ndarray) -> np.ndarray:
        """The line of `dual_coef_` in which vectors of these classes count for a problem."""
        if contest.negative is None:
            return np.full(len(codes), contest.positive)
        rivals = contest.positive + contest.negative - codes
        return rivals - (rivals > codes)

    def weights(self, dual_coef: np.ndarray, codes: np.ndarray) -> sparse.csr_array:
        """`dual_coef_` as a line for each vector, of these classes, and a column a problem."""
        if dual_coef.shape != (self.n_lines, len(codes)):
            raise ValueError("The model's coefficients do not fit its classes and support vectors.")
        vectors, lines = np.nonzero(dual_coef.T)
        own, starts = codes[vectors], np.searchsorted(vectors, np.arange(len(codes) + 1))
        problems = self.between(own, lines + (lines >= own)) if self.pairwise else lines
        return sparse.csr_array(
            (dual_coef[lines, vectors], problems, starts), (len(codes), len(self))
        )

    def dual_coef(self, weights: sparse.csr_array, codes: np.ndarray) -> np.ndarray:
        """The inverse of `weights`, for pairs."""
        entries, dual_coef = weights.tocoo(), np.zeros((self.n_lines, len(codes)))
        rivals = np.add(*self.pairs)[entries.col] - (own := codes[entries.row])
        dual_coef[rivals - (rivals > own), entries.row] = entries.data
        return dual_coef

    def owners(self, weights: sparse.csr_array) -> np.ndarray:
        """For pairs: the class that each vector speaks for, or 0 if it has no weight."""
        entries, codes = weights.tocoo(), np.zeros(weights.shape[0], int)
        (positive, negative), used = self.pairs, entries.data != 0
        sides = np.where(entries.data > 0, positive[entries.col], negative[entries.col])
        codes[entries.row[used]] = sides[used]
        return codes

    def votes(self, scores: np.ndarray, graded: bool = False) -> np.ndarray:
        """A figure for each class, the highest for the winner. A tie goes to the first.

        If `graded`, a class's confidence adds less than a third of a vote.
        """
        if not self.pairwise:
            return scores
        if self.n_classes == 2:
            return np.column_stack([scores[:, 0] < 0, scores[:, 0] >= 0])
        # At exactly zero, LIBSVM's vote and scikit-learn's decision function differ.
        wins = self._balance(scores >= 0 if graded else scores > 0, np.int32)
        votes = wins + np.arange(self.n_classes)
        if not graded:
            return votes
        confidence = self._balance(scores, np.float64)
        return votes + confidence / (3 * (np.abs(confidence) + 1))

    def worst(self, scores: np.ndarray) -> np.ndarray:
        """For each of many classes, its lowest score in any of its problems."""
        if not self.pairwise:
            return scores
        found = np.full((self.n_classes, len(scores)), np.inf)
        lines, stop = np.ascontiguousarray(scores.T), 0
        for first in range(self.n_classes - 1):
            own = lines[stop : (stop := stop + self.n_classes - 1 - first)]
            found[first] = np.minimum(found[first], own.min(axis=0))
            found[first + 1 :] = np.minimum(found[first + 1 :], -own)
        return found.T

    def leads(self, scores: np.ndarray) -> np.ndarray:
        """For each row, how far all scores may move while the winner stays. It may be negative."""
        if self.n_classes == 2:
            return np.abs(scores[:, 0])
        if not self.pairwise:
            return np.diff(np.partition(scores, -2)[:, -2:])[:, 0] / 2
        winners, rivals = self.votes(scores).argmax(1)[:, None], np.arange(self.n_classes - 1)
        rivals = rivals + (rivals >= winners)
        own = np.take_along_axis(scores, self.between(winners, rivals), 1)
        return np.where(winners < rivals, own, -own).min(axis=1)

    def _balance(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """For each class, the sum of the pairs where it is first, less those where it is not."""
        totals: np.ndarray = np.zeros((self.n_classes, len(values)), dtype)
        lines, stop = np.ascontiguousarray(values.T), 0
        for first in range(self.n_classes - 1):
            own = lines[stop : (stop := stop + self.n_classes - 1 - first)]
            totals[first] += own.sum(axis=0, dtype=dtype)
            totals[first + 1 :] -= own
        return totals.T
