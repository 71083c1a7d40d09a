"""The baseline: rows drawn at random."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from leansvm.estimators.fitting.validation import Seed
from leansvm.model.matrices import Matrix
from leansvm.selection.base import BUDGET, Selector, rows_allowed


def random_rows(codes: np.ndarray, count: int, random: Any) -> np.ndarray:
    """Draw `count` rows: one of each class, and the others from all that are left."""
    order = random.permutation(len(codes))
    firsts = np.unique(codes[order], return_index=True)[1]
    return np.concatenate([order[firsts], np.delete(order, firsts)[: count - len(firsts)]])


class RandomSelector(Selector):
    """Keep rows drawn at random, with at least one of each class.

    Parameters
    ----------
    budget : int or float, default=0.1
        How many rows to keep: a count, or as a float a share of the rows, rounded down.
    random_state : int or RandomState, optional
        Makes the draw repeatable.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from leansvm.selection import RandomSelector
    >>> rows, labels = RandomSelector(2).fit_resample([[0], [1], [2], [3]], ["a", "a", "a", "b"])
    >>> labels
    ['a', 'b']
    """

    _rules: ClassVar = {"budget": BUDGET}

    def __init__(self, budget: float = 0.1, *, random_state: Seed = None) -> None:
        self.budget = budget
        self.random_state = random_state

    def _select(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        count = rows_allowed(self.budget, len(codes), len(self.classes_))
        return random_rows(codes, count, check_random_state(self.random_state))
