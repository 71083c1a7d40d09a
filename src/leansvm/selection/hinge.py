"""The hinge rule: keep a row if the model of the rows kept so far has a loss on it."""

from typing import ClassVar

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.selection.models import Model
from leansvm.selection.online.base import OnlineSelector
from leansvm.selection.online.batches import Batch
from leansvm.selection.online.learners import learner_for

_SHORTEST_LOOK = 32


LONGEST_LOOK = 4096
# A copy of a row on the margin has no loss, whichever way its score was rounded.
_ROUNDING = 1e-9


def exceeds(losses: np.ndarray, threshold: float) -> np.ndarray:
    """Mark the rows that the hinge rule keeps."""
    return losses > threshold + _ROUNDING


class HingeSelector(OnlineSelector):
    """Keep each row of a stream whose hinge loss exceeds a threshold, and retrain at once.

    The first row of every class is kept. With many classes, a row's loss is the worst among the
    binary problems that involve its class. The rule has no budget, and it keeps every mislabelled
    row; `StreamSelector` has neither fault.

    Parameters
    ----------
    estimator : SVC, L1SVC or LinearSVC, default=SVC()
        The model. `gamma="scale"` is resolved on the first 128 rows, which wait until then.
    threshold : float, default=0.1
        The loss 1 - y f(x) that a row has to exceed. At 1, only mistakes are kept.

    Attributes
    ----------
    sample_indices_ : array
        The places in the stream of the kept rows, in ascending order.
    kept_rows_, kept_labels_
        Those rows and their labels.
    estimator_ : SVC, L1SVC or LinearSVC
        The model of the kept rows, with gamma as a number.
    n_samples_seen_ : int
        The length of the stream so far.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from leansvm import SVC
    >>> from leansvm.selection import HingeSelector
    >>> selector = HingeSelector(SVC(kernel="linear", C=10))
    >>> selector = selector.partial_fit([[0], [1], [8]], ["low", "low", "high"])
    >>> selector.partial_fit([[9], [5]], ["high", "high"]).finish().sample_indices_
    array([0, 2, 4])
    >>> selector.predict([[3]]).tolist()
    ['high']
    """

    _rules: ClassVar = {"threshold": check.NOT_NEGATIVE}

    def __init__(self, estimator: Model | None = None, threshold: float = 0.1) -> None:
        self.estimator = estimator
        self.threshold = threshold

    def _start(self, length: int | None) -> None:
        self._learner = learner_for(self._template)
        self._class_count = 0

    def _offer(self, batch: Batch) -> None:
        start, look = 0, _SHORTEST_LOOK
        while start < batch.size:
            # Scores beyond the next kept row are wasted, so look about as far as last time.
            ahead = batch.take(slice(start, start + look))
            passed = self._count_passed(ahead)
            if passed < ahead.size:
                self._keep(ahead.take(slice(passed, passed + 1)))
                self._class_count = max(self._class_count, ahead.codes[passed] + 1)
                if self._class_count > 1:
                    self._learner.train(self._kept.rows, self._labels)
            start += min(passed + 1, ahead.size)
            look = min(max(2 * passed, _SHORTEST_LOOK), LONGEST_LOOK)

    def _count_passed(self, ahead: Batch) -> int:
        """Count the rows before the first that is to be kept."""
        wanted = self._opens_class(ahead)
        if self._class_count > 1:
            # A new class is scored as any other, since its first row is kept whatever the loss.
            codes = np.minimum(ahead.codes, self._class_count - 1)
            wanted |= exceeds(self._learner.losses(ahead.X, codes), self.threshold)
        return int(wanted.argmax()) if wanted.any() else ahead.size
