"""The classes that a model file may hold, and what a consistent instance of each looks like.

Compiled prediction code trusts the shapes and indices that it is given, so they are checked here.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse


def _require(condition: Any, subject: str) -> None:
    if not condition:
        raise ValueError(f"{subject} does not fit the rest of the model")


def _require_numbers(model: Any, name: str, *shape: int, kinds: str = "biuf") -> None:
    value = getattr(model, name)
    numbers = value.data if sparse.issparse(value) else np.asarray(value)
    fits = np.shape(value) == shape and numbers.dtype.kind in kinds
    _require(fits and np.isfinite(numbers).all(), name)


def _check_classifier(model: Any) -> tuple[int, int]:
    """Return the numbers of classes and of support vectors."""
    n_classes, n_support = len(model.classes_), len(model.support_)
    _require(n_classes >= 2 and np.unique(model.classes_).shape == (n_classes,), "classes_")
    _require_numbers(model, "support_", n_support, kinds="iu")
    _require(((model.support_ >= 0) & (model.support_ < model.shape_fit_[0])).all(), "support_")
    _require_numbers(model, "n_support_", n_classes, kinds="iu")
    counts = model.n_support_.tolist()
    _require(min(counts) >= 0 and sum(counts) == n_support, "n_support_")
    return n_classes, n_support


def _check_l1svc(model: Any) -> None:
    n_classes, _ = _check_classifier(model)
    n_outputs = 1 if n_classes == 2 else n_classes
    _require_numbers(model, "coef_", n_outputs, model.n_features_in_)
    _require_numbers(model, "intercept_", n_outputs)


def _check_svc(model: Any) -> None:
    n_classes, n_support = _check_classifier(model)
    _require(model.kernel in ("linear", "poly", "rbf", "sigmoid", "precomputed"), "kernel")
    _require(isinstance(model.degree, int | np.integer) and model.degree >= 0, "degree")
    _require_numbers(model, "gamma_")
    _require_numbers(model, "coef0")
    _require_numbers(model, "dual_coef_", n_classes - 1, n_support)
    _require_numbers(model, "intercept_", n_classes * (n_classes - 1) // 2)
    if model.kernel == "precomputed":
        _require(model.shape_fit_[0] == model.n_features_in_, "shape_fit_")
    else:
        _require_numbers(model, "support_vectors_", n_support, model.n_features_in_)


def _check_pca(model: Any) -> None:
    _require_numbers(model, "components_", model.n_components_, model.n_features_in_)
    _require_numbers(model, "explained_variance_", model.n_components_)
    _require_numbers(model, "mean_", model.n_features_in_)


def _one_a_column(*names: str) -> Callable[[Any], None]:
    def check(model: Any) -> None:
        for name in names:
            if getattr(model, name) is not None:
                _require_numbers(model, name, model.n_features_in_)

    return check


def _check_pipeline(model: Any) -> None:
    width = None
    for name, step in model.steps:
        if step not in (None, "passthrough"):
            _require(width in (None, step.n_features_in_), f"the width of step {name!r}")
            width = getattr(step, "n_components_", step.n_features_in_)
    _require(width is not None, "the list of steps")


# Files hold only these names, so classes can move between modules without breaking old files.
CLASSES: dict[str, tuple[str, Callable[[Any], None]]] = {
    "SVC": ("leansvm", _check_svc),
    "L1SVC": ("leansvm", _check_l1svc),
    "AutoScaler": ("leansvm.estimators.scaling", _one_a_column("offset_", "scale_")),
    "Pipeline": ("sklearn.pipeline", _check_pipeline),
    "PCA": ("sklearn.decomposition", _check_pca),
    "StandardScaler": ("sklearn.preprocessing", _one_a_column("mean_", "scale_")),
    "MinMaxScaler": ("sklearn.preprocessing", _one_a_column("min_", "scale_")),
    "MaxAbsScaler": ("sklearn.preprocessing", _one_a_column("scale_")),
}


def find_class(name: str) -> Any:
    """The allowed class of this name, or None."""
    return getattr(import_module(CLASSES[name][0]), name) if name in CLASSES else None


def check_consistent(model: Any) -> None:
    """Raise unless the fitted attributes of an instance of an allowed class fit together."""
    CLASSES[type(model).__name__][1](model)
