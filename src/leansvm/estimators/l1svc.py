"""The linear classifier with an L1 penalty."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators import validation as check
from leansvm.estimators.geometry import record_margins
from leansvm.kernels.rows import Matrix
from leansvm.solvers import l1


def against_the_rest(
    X: Matrix, own: np.ndarray, weights: np.ndarray, alpha: float, start: l1.L1Solution | None
) -> l1.L1Solution:
    """Solve for the rows marked `own` against the others. All weights are positive."""
    if not own.any():  # A class without weight is never predicted.
        lowest = np.finfo(np.float64).min
        return l1.L1Solution(np.zeros(X.shape[1]), lowest, np.empty(0, int), np.empty(0), 0, 0)
    return l1.solve(X, np.where(own, 1.0, -1.0), weights, alpha, start)


class L1SVC(ClassifierMixin, BaseEstimator):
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
    classes_, class_weight_, shape_fit_, n_features_in_, feature_names_in_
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        check.check_parameters(self, self._rules)
        starts = getattr(self, "_solutions", {}) if self.warm_start else {}
        with check.all_or_nothing(self):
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
            positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))
            self._solutions = {
                code: against_the_rest(X, codes == code, weights, alpha, starts.get(code))
                for code in positives
            }
            coef, intercept, support, dual, objective, pivots = zip(
                *self._solutions.values(), strict=True
            )
            self.coef_, self.intercept_ = np.array(coef), np.array(intercept)
            self.objective_, self.n_iter_ = np.array(objective), np.array(pivots)
            self.support_ = rows[np.unique(np.concatenate(support))]
            self.n_support_ = np.bincount(labels.codes[self.support_], minlength=len(self.classes_))
            record_margins(self, np.sum(self.coef_**2, axis=1), dual)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second."""
        check_is_fitted(self, "coef_")
        scores = check.rows_to_score(self, X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(scores >= 0 if scores.ndim == 1 else scores.argmax(axis=1))
