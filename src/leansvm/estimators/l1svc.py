"""The linear classifier with an L1 penalty."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.dask.input import ScoresDask, fit_on_cluster, is_dask, lazy
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.geometry import record_margins
from leansvm.model.contests import Contests
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, RowsLike
from leansvm.solvers.l1 import programme as l1


def never_predicted(width: int) -> l1.L1Solution:
    """The solution for a class without weight."""
    lowest = np.finfo(np.float64).min
    return l1.L1Solution(np.zeros(width), lowest, np.empty(0, int), np.empty(0), 0, 0)


def against_the_rest(
    X: Matrix, own: np.ndarray, weights: np.ndarray, alpha: float, start: l1.L1Solution | None
) -> l1.L1Solution:
    """Solve for the rows marked `own` against the others. All weights are positive."""
    if not own.any():
        return never_predicted(X.shape[1])
    return l1.solve(X, np.where(own, 1.0, -1.0), weights, alpha, start)


class L1SVC(ScoresDask, ClassifierMixin, BaseEstimator):
    """Linear SVM that minimises mean hinge loss + alpha * ||w||_1 exactly, with a free intercept.

    With many classes, each is set against the rest.

    Parameters
    ----------
    alpha : float, default=0.01
        The penalty. A larger one keeps fewer features. It is in the units of the features.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows in the mean.
    warm_start : bool, default=False
        Start from the last fit. That saves time after rows are appended or `alpha` changes.

    Attributes
    ----------
    classes_, class_weight_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in `SVC`.
    coef_ : array of shape (1, features), or (classes, features) with many classes
        Exactly zero for the features that are not used.
    intercept_, objective_, n_iter_ : array with an entry for each line of `coef_`
        The intercept, the minimum, and the count of simplex pivots.
    support_ : array
        The rows that decide the solution, in ascending order.
    n_support_ : array
        How many of them each class has.
    margin_, n_on_margin_, n_inside_margin_
        As in `SVC`, for each line of `coef_`.

    Examples
    --------
    >>> from leansvm import L1SVC
    >>> model = L1SVC(alpha=0.1).fit([[0, 1], [2, 1.5], [5, 0]], ["no", "yes", "yes"])
    >>> model.coef_, model.support_
    (array([[1., 0.]]), array([0, 1]))
    """

    _rules: ClassVar = {
        "alpha": check.NOT_NEGATIVE,
        "class_weight": check.CLASS_WEIGHT,
        "warm_start": check.FLAG,
    }

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.class_weight = class_weight
        self.warm_start = warm_start

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @check.in_one_step
    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times.

        Dask arrays and data frames are fitted on the current client's cluster.
        """
        if is_dask(X):
            return fit_on_cluster(self, "fit_l1svc", X, y, sample_weight)
        check.check_parameters(self, self._rules)
        starts = self._starts() if self.warm_start else {}
        X, y = check.training_data(self, X, y)
        weights = check.row_weights(sample_weight, len(y))
        labels = check.encode_labels(y, weights, self.class_weight)
        self.classes_, self.class_weight_ = labels.classes, labels.class_weights
        self.shape_fit_ = X.shape
        weights = weights * labels.class_weights[labels.codes]
        rows = np.flatnonzero(weights)
        if len(rows) < len(y):
            X, weights = X[rows], weights[rows]

        codes, alpha = labels.codes[rows], float(self.alpha)
        solutions = [
            against_the_rest(X, codes == code, weights, alpha, starts.get(code))
            for code in self._positives()
        ]
        self.support_ = rows[self._assemble(solutions)]
        self.n_support_ = np.bincount(labels.codes[self.support_], minlength=len(self.classes_))
        return self

    @property
    def _contests(self) -> Contests:
        return Contests.of(len(self.classes_), "ovr")

    def _positives(self) -> list[int]:
        """The classes that are set against the rest."""
        return [contest.positive for contest in self._contests]

    def _machine(self) -> Machine:
        return Machine.of_planes(self.coef_, self.intercept_)

    def _starts(self) -> dict[int, l1.L1Solution]:
        if not hasattr(self, "_duals"):
            return {}
        lines = zip(self._positives(), self.coef_, self.intercept_, self._duals, strict=True)
        return {code: l1.L1Solution(w, b, *dual, 0, 0) for code, w, b, dual in lines}

    def _assemble(self, solutions: list[l1.L1Solution]) -> np.ndarray:
        """Set the attributes that the solutions decide, and return the rows that they rest on."""
        coef, intercept, support, dual, objective, pivots, proven = zip(*solutions, strict=True)
        self._duals = list(zip(support, dual, strict=True))
        self.coef_, self.intercept_ = np.array(coef), np.array(intercept)
        self.objective_, self.n_iter_ = np.array(objective), np.array(pivots)
        self.fit_status_ = int(not all(proven))
        if self.fit_status_:
            warnings.warn(
                "This is the best model found, but float64 cannot prove it optimal. Consider "
                "scaling the features, as StandardScaler does, and removing extreme values.",
                ConvergenceWarning,
                stacklevel=4,
            )
        counts = np.array([[np.sum(fills < 1), np.sum(fills == 1)] for fills in dual])
        record_margins(self, np.sum(self.coef_**2, axis=1), *counts.T)
        return np.unique(np.concatenate(support))

    @lazy
    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second."""
        check_is_fitted(self, "coef_")
        scores = check.rows_to_score(self, X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(self._contests.votes(scores.reshape(len(scores), -1)).argmax(1))
