"""Where estimators meet Dask arrays and data frames. Importing this does not import Dask."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from importlib import import_module
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from leansvm.estimators.extras import with_extra
from leansvm.estimators.fitting import validation as check


def is_dask(X: Any) -> bool:
    """Whether this is a Dask collection, or rows that were taken from one for the workers."""
    return type(X).__module__.startswith(("dask.", "leansvm.cluster."))


def belongs_on_cluster(model: Any, X: Any) -> bool:
    """For estimators that otherwise bring Dask data into memory."""
    if not is_dask(X) or callable(model.kernel) or model.kernel == "precomputed":
        return False
    try:
        return import_module("distributed").get_client() is not None
    except ModuleNotFoundError, ValueError:
        return False


@check.in_one_step
def fit_on_cluster(model: Any, recipe: str, X: Any, y: Any, sample_weight: Any) -> Any:
    """Fit by the function of `fits` that is named."""
    check.check_parameters(model, model._rules)
    fits = with_extra("dask", "leansvm.estimators.dask.fits")
    with fits.partitioned(model, X, y, sample_weight) as data:
        getattr(fits, recipe)(model, data)
        model.traffic_ = dict(data.session.traffic)
    return model


def check_columns(model: Any, X: Any, reset: bool) -> None:
    """Record or check the width and the column names, without computing anything."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected rows with columns, got a Dask collection of {X.ndim} dimension."
        )
    if hasattr(X, "columns"):
        blank = import_module("pandas").DataFrame(np.zeros((1, X.shape[1])), columns=X.columns)
    else:
        blank = np.zeros((1, X.shape[1]))
    validate_data(model, blank, reset=reset)


def as_lazy_array(values: Any) -> Any:
    """A Dask array, from one or from a Dask data frame or series."""
    if not hasattr(values, "map_partitions"):
        return values
    # Dask's own conversion would turn nullable and categorical numbers into objects.
    return values.map_partitions(methodcaller("to_numpy"))


class ScoresDask:
    """Lets `score` take Dask data, whose length need not be known."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R^2 of a regressor."""
        from sklearn.metrics import accuracy_score, r2_score

        y, predicted, weights = (
            each.compute() if is_dask(each) else each
            for each in (y, self.predict(X), sample_weight)
        )
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, predicted, sample_weight=weights)


def lazy(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Let a method score rows by one state of the model, and lazily if they are Dask's."""

    @wraps(method)
    def score(self: Any, X: Any) -> Any:
        self = check.snapshot(self)
        if not is_dask(X):
            return method(self, X)
        from dask import delayed

        check_is_fitted(self)
        check_columns(self, X, reset=False)
        # The copy outlives a later fit, and leaves the choice of threads to Dask.
        model = copy(self)
        vars(model).pop("feature_names_in_", None)
        model.n_jobs = 1
        empty = method(model, np.zeros((1, X.shape[1])))[:0]
        rows = as_lazy_array(X).rechunk({1: -1})
        shape = (
            {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (rows.chunks[0], empty.shape[1:])}
        )
        shared = delayed(model, traverse=False)
        return rows.map_blocks(_score_block, shared, method.__name__, empty, meta=empty, **shape)

    return score


def _score_block(X: Any, model: Any, name: str, empty: np.ndarray) -> np.ndarray:
    return getattr(model, name)(X) if X.shape[0] else empty
