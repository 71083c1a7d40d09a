"""Regression on standardised targets."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_array, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from leansvm.estimators.dask.input import check_columns, is_dask
from leansvm.estimators.extras import with_extra
from leansvm.estimators.fitting import validation as check
from leansvm.model.matrices import RowsLike

_CLUSTER_DATA = "leansvm.estimators.dask.data"


class StandardTargets(RegressorMixin, BaseEstimator):
    """Fit a regressor to targets of zero mean and unit variance, and predict in the original units.

    The default C, epsilon and tol of `SVR` suit such targets only.

    Parameters
    ----------
    estimator : regressor
        Its epsilon is in standard deviations of the targets.

    Attributes
    ----------
    estimator_ : regressor
        The fitted copy.
    mean_, scale_ : float
        The targets' mean and standard deviation. The latter is 1 for a constant target.
    n_features_in_ : int

    Examples
    --------
    >>> from leansvm import SVR
    >>> model = StandardTargets(SVR(kernel="linear", C=10, epsilon=0))
    >>> model.fit([[0], [1], [2]], [1000, 3000, 5000]).predict([[3]]).round()
    array([7000.])
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @check.in_one_step
    def fit(self, X: RowsLike, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        if is_dask(X):
            check_columns(self, X, reset=True)
            y, weights = with_extra("dask", _CLUSTER_DATA).as_array(y), sample_weight
            mean = np.average(y, weights=weights).compute()
            spread = np.average((y - mean) ** 2, weights=weights).compute() ** 0.5
        else:
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            y = check_array(y, dtype=float, ensure_2d=False, input_name="y")
            weights = check.row_weights(sample_weight, len(y))
            scaler = StandardScaler().fit(y[:, None], sample_weight=weights)
            mean, spread = scaler.mean_[0], scaler.scale_[0]
        self.mean_, self.scale_ = float(mean), float(spread) or 1.0
        extra = {} if sample_weight is None else {"sample_weight": weights}
        self.estimator_ = clone(self.estimator).fit(X, (y - mean) / self.scale_, **extra)
        return self

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the estimate for each row, in the units of the training targets."""
        check_is_fitted(model := check.snapshot(self), "estimator_")
        return model.estimator_.predict(X) * model.scale_ + model.mean_
