"""Compressing a whole model, with the steps and wrappers around its SVM."""

from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from leansvm.compression.estimators import CompressedOneClassSVM, CompressedSVC, CompressedSVR
from leansvm.estimators.fitting.validation import Seed
from leansvm.estimators.targets import StandardTargets


def compress(
    model: BaseEstimator,
    X: Any,
    n_vectors: int | None = None,
    tolerance: float | None = None,
    *,
    random_state: Seed = 0,
    verbose: bool | None = None,
) -> Any:
    """Make a model of few vectors that answers nearly as this one does. It needs no labels.

    A linear model becomes its weights. A model that has few enough vectors keeps them.

    Parameters
    ----------
    model : estimator
        A fitted classifier, regressor or outlier model of leansvm, or a pipeline that ends in one.
    X : rows, as the model takes them
        The training rows, or others like those that it will be asked about. A tenth, and at most
        5,000, are held out to measure the agreement.
    n_vectors : int, optional
    tolerance : float, default=0.01
        In place of `n_vectors`: take about the fewest vectors that change at most this share of
        the held-out answers, and so cost at most this much accuracy. For regression it is the
        share of the answers' variance.
    random_state : int, default=0
    verbose : bool, optional
        Show a progress bar on standard error; by default, on a terminal.

    Returns
    -------
    estimator
        Of the same form as the model, which is not changed. Its SVM has `agreement_` and
        `n_vectors_`, and `leansvm.describe` shows them.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from leansvm import SVC
    >>> X, y = make_moons(2000, noise=0.3, random_state=0)
    >>> small = compress(SVC().fit(X, y), X, n_vectors=8)
    >>> small.n_original_vectors_ > 400, small.n_vectors_, small.agreement_ > 0.97
    (True, 8, True)
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"compress needs a fitted estimator first, not {type(model).__name__}")
    settings = {"n_vectors": n_vectors, "tolerance": tolerance, "random_state": random_state}
    return _compressed(model, X, settings | {"verbose": verbose})


def _compressed(model: Any, X: Any, settings: dict[str, Any]) -> Any:
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        small = _compressed(last, model[:-1].transform(X) if before else X, settings)
        return Pipeline([*deepcopy(before), (name, small)])
    if hasattr(model, "best_estimator_"):
        return _compressed(model.best_estimator_, X, settings)
    if isinstance(model, StandardTargets):
        small = _compressed(model.estimator_, X, settings)
        wrapper = StandardTargets(clone(small))
        wrapper.__dict__ = vars(model) | {"estimator": wrapper.estimator, "estimator_": small}
        return wrapper
    if not hasattr(model, "_machine"):
        kind = type(model)
        raise TypeError(f"compress takes an SVM of leansvm, not {kind.__module__}.{kind.__name__}")
    other = CompressedSVR if is_regressor(model) else CompressedOneClassSVM
    # A model from a LIBSVM file has no settings to be trained by.
    template = None if hasattr(model, "first_index") else clone(model)
    return (CompressedSVC if is_classifier(model) else other)(template, **settings).imitate(
        model, X
    )
