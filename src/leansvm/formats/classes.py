"""The classes that a model file may hold, and what a consistent instance of each looks like.

Compiled prediction code trusts the shapes and indices that it is given, so they are checked here.
"""

from collections.abc import Callable
from copy import copy
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.fitting.validation import check_parameters
from leansvm.files.tables.features import is_sound
from leansvm.model.matrices import MAX_FEATURES, well_formed


def _require(condition: Any, subject: str) -> None:
    if not condition:
        raise ValueError(f"{subject} does not fit the rest of the model")


def _require_numbers(
    model: Any, name: str, *shape: int, kinds: str = "iuf", unbounded: bool = False
) -> None:
    value = getattr(model, name)
    may_be_sparse = name in ("support_vectors_", "dual_coef_", "coef_") and (
        any(hasattr(model, sign) for sign in ("kernel", "kernel_", "sparsify"))
    )
    if shape:
        _require(isinstance(value, np.ndarray) or (may_be_sparse and sparse.issparse(value)), name)
    numbers = well_formed(value).data if sparse.issparse(value) else np.asarray(value)
    _require(np.shape(value) == shape and numbers.dtype.kind in kinds, name)
    _require(not np.isnan(numbers).any() if unbounded else np.isfinite(numbers).all(), name)


def _require_count(value: Any, name: str) -> None:
    _require(type(value) is int or isinstance(value, np.integer), name)
    _require(0 < value <= MAX_FEATURES, name)


def _check_margins(model: Any, n_outputs: int) -> None:
    _require_numbers(model, "margin_", *[n_outputs] * (n_outputs > 1), unbounded=True)
    for name in "n_on_margin_", "n_inside_margin_":
        _require_numbers(model, name, n_outputs, kinds="iu")


def _check_support(model: Any, n_groups: int) -> int:
    """Return the number of support vectors, which `n_support_` counts in `n_groups` groups."""
    check_parameters(model, model._rules)
    _require(type(model.shape_fit_) is tuple and type(model.shape_fit_[0]) is int, "shape_fit_")
    n_support = len(model.support_)
    _require_numbers(model, "support_", n_support, kinds="iu")
    _require(((model.support_ >= 0) & (model.support_ < model.shape_fit_[0])).all(), "support_")
    _require_numbers(model, "n_support_", n_groups, kinds="iu")
    counts = model.n_support_.tolist()
    _require(min(counts) >= 0 and sum(counts) == n_support, "n_support_")
    return n_support


def _check_classes(model: Any) -> int:
    """Return the number of classes."""
    _require_numbers(model, "class_weight_", n_classes := _check_labels(model))
    return n_classes


def _check_labels(model: Any) -> int:
    _require(isinstance(model.classes_, np.ndarray) and model.classes_.ndim == 1, "classes_")
    n_classes = len(model.classes_)
    _require(n_classes >= 2 and np.unique(model.classes_).shape == (n_classes,), "classes_")
    return n_classes


def _check_l1svc(model: Any) -> None:
    n_classes = _check_classes(model)
    _check_support(model, n_classes)
    n_outputs = len(model._contests)
    _require_numbers(model, "coef_", n_outputs, model.n_features_in_)
    for name in "intercept_", "objective_":
        _require_numbers(model, name, n_outputs)
    _check_margins(model, n_outputs)


def _check_linear(model: Any) -> None:
    n_groups, n_outputs = (
        (_check_classes(model), len(model._contests)) if is_classifier(model) else (1, 1)
    )
    _check_support(model, n_groups)
    _require_numbers(model, "coef_", *[n_outputs] * is_classifier(model), model.n_features_in_)
    _require_numbers(model, "intercept_", *[n_outputs] * np.ndim(model.intercept_))
    _require_numbers(model, "duality_gap_", unbounded=True)


def _check_kernel_machine(
    model: Any, n_groups: int = 1, n_lines: int = 1, n_outputs: int = 1
) -> None:
    n_support = _check_support(model, n_groups)
    _require(model.kernel in ("linear", "poly", "rbf", "sigmoid", "precomputed"), "kernel")
    _require_numbers(model, "gamma_")
    _require(model.gamma_ >= 0, "gamma_")
    _require_numbers(model, "optimality_gap_", unbounded=True)
    if "coef_" in vars(model):
        _require_numbers(model, "coef_", n_outputs, model.n_features_in_)
    _require_numbers(model, "dual_coef_", n_lines, n_support)
    _require_numbers(model, "intercept_", n_outputs)
    if model.kernel == "precomputed":
        _require(model.shape_fit_[0] == model.n_features_in_, "shape_fit_")
    else:
        _require_numbers(model, "support_vectors_", n_support, model.n_features_in_)


def _check_kernel_classifier(model: Any) -> None:
    n_classes = _check_classes(model)
    n_lines, n_outputs = model._contests.n_lines, len(model._contests)
    _check_kernel_machine(model, n_classes, n_lines, n_outputs)
    _check_margins(model, n_outputs)
    _check_calibration(model, n_outputs)


def _check_calibration(model: Any, n_outputs: int) -> None:
    if model.calibration_weights_ is not None:
        _require_numbers(model, "calibration_weights_", len(model.classes_))
        _require((model.calibration_weights_ >= 0).all(), "calibration_weights_")
    if model.calibration_ is not None:
        _require_numbers(model, "calibration_", n_outputs, 2)
        _require((model.calibration_[:, 0] >= 0).all(), "calibration_")


def _check_compressed(model: Any) -> None:
    check_parameters(model, model._rules)
    name, gamma, coef0, degree = model.kernel_
    _require(name in ("linear", "poly", "rbf", "sigmoid"), "kernel_")
    _require(type(degree) is int and 0 <= degree <= 2**31, "kernel_")
    _require(0 <= gamma < np.inf and np.isfinite(coef0), "kernel_")
    n_outputs = 1
    if is_classifier(model):
        _require(model.multi_class_ in ("ovo", "ovr"), "multi_class_")
        _require(isinstance(model.break_ties_, bool), "break_ties_")
        _require_numbers(model, "present_", _check_labels(model), kinds="b")
        _check_calibration(model, n_outputs := len(model._contests))
    for count in model.n_vectors_, model.n_original_vectors_, model.n_checked_, *model.shape_fit_:
        _require(type(count) is int and count >= 0, "a count of vectors or rows")
    _require_numbers(model, "agreement_")
    _require_numbers(model, "support_vectors_", model.n_vectors_, model.n_features_in_)
    _require_numbers(model, "dual_coef_", n_outputs, model.n_vectors_)
    _require_numbers(model, "intercept_", n_outputs)


def _check_standard_targets(model: Any) -> None:
    _require(is_regressor(model.estimator_), "estimator_")
    _require(model.estimator_.n_features_in_ == model.n_features_in_, "n_features_in_")
    _require_numbers(model, "mean_")
    _require_numbers(model, "scale_")
    _require(model.scale_ > 0, "scale_")


def _check_pca(model: Any) -> None:
    _require_count(model.n_components_, "n_components_")
    _require(isinstance(model.whiten, bool), "whiten")
    _require_numbers(model, "components_", model.n_components_, model.n_features_in_)
    _require_numbers(model, "explained_variance_", model.n_components_)
    _require_numbers(model, "mean_", model.n_features_in_)


def _one_a_column(*names: str) -> Callable[[Any], None]:
    def check(model: Any) -> None:
        # Only a StandardScaler that is told to leave them out lacks them.
        optional = {"mean_": "with_mean", "scale_": "with_std"}
        for name in names:
            if getattr(model, optional.get(name, ""), True) or getattr(model, name) is not None:
                _require_numbers(model, name, model.n_features_in_)
        _require(model.scale_ is None or model.scale_.all(), "scale_")
        _require(isinstance(getattr(model, "clip", False), bool), "clip")

    return check


def _check_auto_scaler(model: Any) -> None:
    _one_a_column("offset_", "scale_")(model)
    _require(isinstance(model.dense_, bool) and isinstance(model.method_, str), "dense_ or method_")


def _check_table_encoder(model: Any) -> None:
    rules = model.rules_
    _require(len(rules) == model.n_features_in_, "n_features_in_")
    _require(all(isinstance(name, str) and is_sound(rules[name]) for name in rules), "rules_")
    _require(len(model.get_feature_names_out()), "rules_")
    columns, target, _ = model.origin_
    _require(all(isinstance(name, str) for name in (*columns, target or "")), "origin_")
    _require(not columns or {*rules, target} <= {*columns, None}, "origin_")
    _require(set(model.date_orders_.values()) <= {"dmy", "mdy"}, "date_orders_")
    _require(isinstance(model.sparse_, bool), "sparse_")
    _require(model.sparse_ or "text" not in model.schema().kinds.values(), "sparse_")


def _check_pipeline(model: Any) -> None:
    width = None
    for name, step in model.steps:
        _require(isinstance(name, str), "the list of steps")
        if step not in (None, "passthrough"):
            _require(width in (None, step.n_features_in_), f"the width of step {name!r}")
            width = getattr(step, "n_components_", step.n_features_in_)
            if hasattr(step, "rules_"):
                width = len(step.get_feature_names_out())
    _require(width is not None, "the list of steps")


# Files hold only these names, so classes can move between modules without breaking old files.
CLASSES: dict[str, tuple[str, Callable[[Any], None]]] = {
    "SVC": ("leansvm", _check_kernel_classifier),
    "NuSVC": ("leansvm", _check_kernel_classifier),
    "SVR": ("leansvm", _check_kernel_machine),
    "NuSVR": ("leansvm", _check_kernel_machine),
    "OneClassSVM": ("leansvm", _check_kernel_machine),
    "L1SVC": ("leansvm", _check_l1svc),
    "LinearSVC": ("leansvm", _check_linear),
    "LinearSVR": ("leansvm", _check_linear),
    **dict.fromkeys(
        ["CompressedSVC", "CompressedSVR", "CompressedOneClassSVM"],
        ("leansvm.compression.estimators", _check_compressed),
    ),
    "StandardTargets": ("leansvm.estimators.targets", _check_standard_targets),
    "AutoScaler": ("leansvm.estimators.scaling", _check_auto_scaler),
    "TableEncoder": ("leansvm.files.tables.encoder", _check_table_encoder),
    "Pipeline": ("sklearn.pipeline", _check_pipeline),
    "PCA": ("sklearn.decomposition", _check_pca),
    "StandardScaler": ("sklearn.preprocessing", _one_a_column("mean_", "scale_")),
    "MinMaxScaler": ("sklearn.preprocessing", _one_a_column("min_", "scale_")),
    "MaxAbsScaler": ("sklearn.preprocessing", _one_a_column("scale_")),
}

#: The fitted attributes that files of the first release lack, and what their absence means.
ADDED: dict[str, dict[str, Any]] = {
    # Their calibration has the class weights in it.
    "SVC": {"calibration_weights_": None},
    "NuSVC": {"calibration_weights_": None},
    "TableEncoder": {"utc_": False},
}


def find_class(name: str) -> Any:
    """The allowed class of this name, or None."""
    return getattr(import_module(CLASSES[name][0]), name) if name in CLASSES else None


def to_keep(model: Any) -> Any:
    """What a file keeps of an estimator: of a search, only the best model."""
    if type(model).__name__ != "SVCCV":
        return model
    check_is_fitted(model)
    if not hasattr(model, "best_estimator_"):
        raise ValueError("cannot save an SVCCV with refit=False: it has no model")
    best = copy(model.best_estimator_)
    if hasattr(model, "feature_names_in_"):
        best.feature_names_in_ = model.feature_names_in_
    return best


def check_consistent(model: Any) -> None:
    """Raise unless the fitted attributes of an instance of an allowed class fit together."""
    if not hasattr(model, "steps"):
        _require_count(model.n_features_in_, "n_features_in_")
        if (names := vars(model).get("feature_names_in_")) is not None:
            _require(np.shape(names) == (model.n_features_in_,), "feature_names_in_")
            _require(all(isinstance(name, str) for name in names.tolist()), "feature_names_in_")
    CLASSES[type(model).__name__][1](model)
