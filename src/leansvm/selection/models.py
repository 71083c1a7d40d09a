"""What selectors ask of an estimator: settled parameters, and the margins of rows."""

import warnings
from typing import Any, TypeGuard

import numpy as np
from sklearn.base import clone

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.gamma import resolve_gamma
from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.linear import LinearSVC
from leansvm.estimators.svc import SVC
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix

type Model = SVC | L1SVC | LinearSVC

#: Chosen rows are no fair sample, so up to this many of all rows calibrate their model.
CALIBRATING = 20_000

# Selectors and hubs fit few rows of many classes. A local filter would not be thread-safe.
warnings.filterwarnings("ignore", "The number of unique classes is greater", module="leansvm")

_ESTIMATOR = check.Rule(
    lambda value: (
        value is None
        or isinstance(value, L1SVC | LinearSVC)
        or (isinstance(value, SVC) and value.kernel != "precomputed")
    ),
    "None, a leansvm.L1SVC or LinearSVC, or a leansvm.SVC whose kernel is not 'precomputed'",
)


def check_estimator(selector: Any) -> None:
    """Check a selector's estimator and its parameters, which its first fit may be too late for."""
    check.check_parameters(selector, {"estimator": _ESTIMATOR})
    if (model := selector.estimator) is not None:
        check.check_parameters(model, model._rules)
        if isinstance(model.class_weight, dict):
            for weight in model.class_weight.values():
                if not check.NOT_NEGATIVE.holds(weight):
                    raise ValueError(f"class_weight must hold numbers from 0, not {weight!r}.")


def gamma_needs_rows(estimator: Model | None) -> bool:
    """Whether the model depends on the spread of the rows that `resolved` is given."""
    if isinstance(estimator, SVC):
        return estimator.gamma in ("scale", "knn") and estimator.kernel in (
            "rbf",
            "poly",
            "sigmoid",
        )
    return estimator is None


def resolved(estimator: Model | None, X: Matrix, codes: np.ndarray) -> Model:
    """Return an unfitted copy whose gamma is the number that it stands for on these rows."""
    model = SVC() if estimator is None else clone(estimator)
    if isinstance(model, SVC) and isinstance(model.gamma, str):
        rule = model.gamma if gamma_needs_rows(model) else "auto"
        model.set_params(gamma=resolve_gamma(rule, X, np.ones(len(codes)), codes))
    return model


def working_copy(template: Model) -> Model:
    """Return a copy for repeated fits, whose `decision_function` scores each binary problem."""
    model = clone(template)
    if not isinstance(model, LinearSVC):
        model.set_params(warm_start=True)
    if isinstance(model, SVC):
        model.set_params(
            decision_function_shape="ovo", break_ties=False, probability=False, verbose=False
        )
    return model


def calibrates(model: Model) -> TypeGuard[SVC]:
    return isinstance(model, SVC) and model._calibrates


def kernel_of(model: SVC) -> Kernel:
    """The kernel of a model whose gamma is a number."""
    return Kernel(model.kernel, float(model.gamma), model.coef0, model.degree)


def error_costs(model: Model, sizes: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """The weight that the model gives to a row of each class, if the classes have these sizes.

    Without `labels`, the model's `class_weight` speaks of codes.
    """
    if model.class_weight == "balanced":
        return sizes.mean() / sizes
    named = model.class_weight if isinstance(model.class_weight, dict) else {}
    keys = range(len(sizes)) if labels is None else labels.tolist()
    return np.array([named.get(key, 1) for key in keys], float)


def contests_of(model: Model, classes: int) -> Contests:
    return Contests.of(classes, model.multi_class if isinstance(model, SVC) else "ovr")
