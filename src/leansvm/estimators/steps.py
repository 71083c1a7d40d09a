"""Looking inside a fitted model."""

import sys

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline


def is_pca(step: BaseEstimator) -> bool:
    """Whether a step is scikit-learn's PCA, found out without the slow import of its module."""
    return isinstance(step, getattr(sys.modules.get("sklearn.decomposition"), "PCA", ()))


def steps_of(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that rows pass through, without the pipelines and wrappers around them."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    for name in ("best_estimator_", "estimator_"):
        if hasattr(model, name):
            return steps_of(getattr(model, name))
    return [] if model in (None, "passthrough") else [model]
