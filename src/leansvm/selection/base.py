"""The contract that all selectors keep. A subclass only says which rows to choose."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from leansvm import selection
from leansvm.estimators.dask.input import ScoresDask
from leansvm.estimators.fitting import validation as check
from leansvm.model.matrices import Matrix, RowsLike
from leansvm.selection.models import Model, check_estimator

BUDGET = check.Rule(
    lambda value: not isinstance(value, bool) and check.whole_from(1).holds(value),
    "a whole number of rows from 1",
) | check.Rule(
    lambda value: isinstance(value, float | np.floating) and bool(0 < value <= 1),
    "a share of the rows, as a float above 0 and up to 1",
)


def whole(rows: float) -> int:
    """Round down, but not 0.29 of 100 rows to 28."""
    return math.floor(rows + 1e-9)


def rows_allowed(budget: float, rows: int, classes: int) -> int:
    """Turn a count or a share into a count that is at most `rows` and has room for every class."""
    count = int(budget) if isinstance(budget, Integral) else whole(budget * rows)
    if count < classes:
        share = "" if isinstance(budget, Integral) else f" ({budget:g} of {rows})"
        raise ValueError(
            f"A budget of {count} row{'s' * (count != 1)}{share} is below the number of classes, "
            f"{classes}. Every class needs a row."
        )
    return min(count, rows)


class Selector(BaseEstimator):
    """The base of all selectors. A subclass supplies `_select`, and `_rules` for its parameters."""

    _rules: ClassVar[Mapping[str, check.Rule]] = {}

    def _select(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        """Return the indices of the rows to keep, in any order, with a row of every class.

        X is a float64 array or CSR matrix, and `codes` gives each row's place in `classes_`.
        """
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    @check.in_one_step
    def fit(self, X: RowsLike, y: ArrayLike) -> Self:
        """Choose rows, and list them in `sample_indices_`."""
        self._check_parameters()
        X, y = check.training_data(self, X, y)
        self._fit(X, check.encode_labels(y, np.ones(len(y)), None))
        return self

    def fit_resample(self, X: RowsLike, y: ArrayLike) -> tuple[Any, Any]:
        """Return the chosen rows and their labels, in the kind of container that came in."""
        indices = self.fit(X, y).sample_indices_
        return _take(X, indices), _take(y, indices)

    def _check_parameters(self) -> None:
        check.check_parameters(self, self._rules)

    def _fit(self, X: Matrix, labels: check.Labels) -> None:
        self.classes_ = labels.classes
        self.sample_indices_ = np.unique(self._select(X, labels.codes))


class ModelSelector(ScoresDask, ClassifierMixin, Selector):
    """A selector that chooses rows for an estimator, and predicts with the model of those rows.

    A subclass keeps the estimator in `_template`: unfitted, and with gamma as a number. Its
    `class_weight` speaks of labels, so fit a clone to `classes_[codes]`, not to codes.
    """

    estimator: Model | None
    estimator_: Model

    def _check_parameters(self) -> None:
        check_estimator(self)
        super()._check_parameters()

    def _named(self, model: Model) -> Model:
        """Let a model that was fitted to bare arrays check the columns of data frames."""
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        return model

    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows with `estimator_`."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the class of each row, by `estimator_`."""
        check_is_fitted(self)
        return self.estimator_.predict(X)


def selector_named(
    method: str, estimator: Model, count: int | None, classes: int, seed: int
) -> Selector:
    """One of `METHODS`, unfitted, with those of these settings that it takes."""
    selector = getattr(selection, selection.class_name(method))()
    offered = {"estimator": estimator, "budget": count, "random_state": seed}
    offered["per_class"] = count and count // classes
    taken = offered.keys() & selector.get_params()
    if count is not None and not taken & {"budget", "per_class"}:
        raise ValueError(f"{type(selector).__name__} has no parameter for a budget")
    return selector.set_params(**{key: offered[key] for key in taken if offered[key] is not None})


def _take(container: Any, indices: np.ndarray) -> Any:
    if sparse.issparse(container):  # Only some formats can be indexed.
        return container.tocsr()[indices].asformat(container.format)
    return _safe_indexing(container, indices)
