"""How a model turns the outputs of its machine into classes, scores and probabilities."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_expit
from sklearn.base import ClassifierMixin, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from leansvm.estimators.dask.input import ScoresDask, lazy
from leansvm.estimators.fitting import calibration
from leansvm.model.contests import Contests
from leansvm.model.matrices import RowsLike


class Deciding(ScoresDask, ClassifierMixin):
    classes_: np.ndarray
    calibration_: np.ndarray | None
    calibration_weights_: np.ndarray | None
    decision_function_shape: str
    break_ties: bool
    _score: Callable[..., np.ndarray]

    if TYPE_CHECKING:

        @property
        def _contests(self) -> Contests: ...

        @property
        def _calibrates(self) -> bool: ...

        @property
        def _present(self) -> np.ndarray:
            """Which classes had weight in training."""

    def _log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        assert self.calibration_ is not None
        with np.errstate(over="ignore"):  # A class without weight has the lowest score there is.
            odds = scores * self.calibration_[:, 0] + self.calibration_[:, 1]
        if len(self.classes_) == 2:
            return log_expit(odds * [-1, 1])
        if self._contests.pairwise:
            return calibration.coupled(odds, self._present)
        return calibration.against_rest(odds)

    def _class_scores(self, scores: np.ndarray, graded: bool = True) -> np.ndarray:
        """A score for each class, the highest for the predicted one."""
        if self.calibration_ is None:
            return self._contests.votes(scores, graded)
        logs, weights = self._log_probabilities(scores), self.calibration_weights_
        return logs if weights is None else logs + np.log(np.maximum(weights, 1e-300))

    @lazy
    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second.

        With `probability=True` the scores are calibrated: log odds for two classes or for pairs,
        and else log probabilities. Class weights multiply the probabilities first.
        """

        def shape(scores: np.ndarray) -> np.ndarray:
            contests, two = self._contests, len(self.classes_) == 2
            if not two and not (self.decision_function_shape == "ovo" and contests.pairwise):
                return self._class_scores(scores)
            if self.calibration_ is not None:
                logs = self._class_scores(scores)
                scores = logs[:, contests.pairs[0]] - logs[:, contests.pairs[1]]
            return scores[:, 0] if two else scores

        return self._score(X, shape)

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the class of each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def choose(scores: np.ndarray) -> np.ndarray:
            if len(self.classes_) == 2 and self.calibration_ is None:  # The same, sooner.
                return self.classes_.take(scores[:, 0] >= 0)
            return self.classes_.take(self._class_scores(scores, bool(self.break_ties)).argmax(1))

        plain = getattr(self, "calibration_", None) is None
        return self._score(
            X, choose, (lambda scores: self._contests.leads(scores)) if plain else None
        )

    def _wants_probability(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_wants_probability)
    @lazy
    def predict_log_proba(self, X: RowsLike) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        if getattr(self, "calibration_", None) is None:
            raise NotFittedError("Probabilities need a model that is fitted with probability=True.")
        return self._score(X, self._log_probabilities)

    @available_if(_wants_probability)
    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return each class's probability. `predict` takes the largest times its class weight."""
        return np.exp(self.predict_log_proba(X))


class Enclosing(OutlierMixin):
    """What an outlier model derives from its `decision_function`."""

    intercept_: np.ndarray
    decision_function: Callable[..., np.ndarray]

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    @lazy
    def score_samples(self, X: RowsLike) -> np.ndarray:
        """Score rows without the offset. Lower is more unusual."""
        return self.decision_function(X) + self.offset_

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return 1 for each row inside, and -1 for each outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
