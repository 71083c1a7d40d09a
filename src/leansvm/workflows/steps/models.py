"""Building and fitting the pipeline that the options ask for."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from leansvm.compression.models import compress
from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.linear import LinearSVC, LinearSVR
from leansvm.estimators.metrics import STRETCHES
from leansvm.estimators.pipelines import (
    MAX_ROWS,
    TUNED,
    Tuning,
    encoded_width,
    move_threshold,
    tune,
    within_data,
)
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.single_output import SVR, NuSVR, OneClassSVM
from leansvm.estimators.steps import steps_of
from leansvm.estimators.svc import SVC, NuSVC
from leansvm.estimators.targets import StandardTargets
from leansvm.files import Dataset, Table, TableEncoder
from leansvm.words import note
from leansvm.workflows.options.common import ModelOptions, Scale
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps.dependence import splitter_of
from leansvm.workflows.steps.measures import Aim

#: Fits a pipeline to rows.
type Fitter = Callable[[Pipeline, Dataset], None]
type ClassWeight = dict[Any, float] | str | None

_ESTIMATORS = {kind.__name__: kind for kind in (SVC, NuSVC, L1SVC, SVR, NuSVR, OneClassSVM)}


def encoded_shape(X: Any) -> tuple[int, int]:
    """The numbers of rows and of features, which for a table are those of its encoding."""
    return X.shape[0], encoded_width(TableEncoder() if isinstance(X, Table) else None, X)


def check_pca(options: ModelOptions, X: Any) -> None:
    """Refuse more components than the data has."""
    if sizes := options.pca_sizes():
        n_rows, n_features = encoded_shape(X)
        if sizes[-1] > (limit := min(n_rows - 1, n_features)):
            raise ValueError(
                f"--pca can be at most {limit} for {n_rows:,} rows of {n_features:,} features"
            )


def preparation(options: ModelOptions, X: Any) -> list[tuple[str, Any]]:
    """The unfitted steps before the estimator: a table's encoding, scaling, and any PCA."""
    steps: list[tuple[str, Any]] = [("encode", TableEncoder())] if isinstance(X, Table) else []
    method = "none" if _has_prose(X) and options.scale == Scale.auto else options.scale.value
    steps.append(("scale", AutoScaler(method, isinstance(X, Table) and X.is_mixed)))
    if sizes := options.pca_sizes():
        from sklearn.decomposition import PCA

        # The covariance is exact and quick while it is small, for sparse rows too.
        solver = "covariance_eigh" if encoded_shape(X)[1] <= 1000 else "auto"
        steps.append(("pca", PCA(sizes[0], svd_solver=solver, random_state=0)))
    return within_data(Pipeline(steps), X).steps


def estimator(options: ModelOptions, X: Any = None) -> Any:
    """The unfitted estimator. For a table with free text it is linear, if the options allow."""
    name, parameters = options.recipe()
    model = _ESTIMATORS[name](**parameters)
    if _has_prose(X) and name in ("SVC", "SVR") and not options.pca:
        model = _for_words(model, parameters, getattr(options, "scheduler", None) is not None)
    return StandardTargets(model) if is_regressor(model) else model


def _has_prose(X: Any) -> bool:
    return isinstance(X, Table) and bool(X.prose)


def _for_words(model: SVC | SVR, given: dict[str, Any], on_cluster: bool) -> Any:
    """Words are so many that a curved boundary gains nothing, at many times the cost."""
    if given.get("kernel", "linear") != "linear" or given.keys() & {"gamma", "degree", "coef0"}:
        return model
    plain = not on_cluster and math.isfinite(model.C)
    if isinstance(model, SVR):
        linear = LinearSVR(C=model.C, epsilon=model.epsilon, loss="squared_epsilon_insensitive")
        return linear if plain else model.set_params(kernel="linear")
    scheme = given.get("multi_class", "ovr")
    if plain and scheme == "ovr" and not model.probability:
        return LinearSVC(C=model.C)
    return model.set_params(kernel="linear", multi_class=scheme)


def fit_in_memory(model: Pipeline, data: Dataset) -> None:
    """The usual `Fitter`."""
    model.fit(data.X, data.y)


def pipeline(options: ModelOptions, X: Any, class_weight: ClassWeight = None) -> Pipeline:
    """All steps, unfitted."""
    model = estimator(options, X)
    if class_weight is not None:
        model.set_params(class_weight=class_weight)
    return Pipeline([*preparation(options, X), ("svc", model)])


class Plan(NamedTuple):
    """What is to be fitted, once the weights are settled."""

    options: TrainOptions
    fit: Fitter
    aim: Aim
    class_weight: ClassWeight = None


def fit_model(
    plan: Plan, data: Dataset, quiet: bool = False, near: tuple[Pipeline, np.ndarray] | None = None
) -> tuple[Pipeline, Tuning | None]:
    """Tune the pipeline if asked to, and fit it, with progress bars on a terminal.

    It may start `near` a model of the rows at some places.
    """
    options, weights, shown = plan.options, plan.class_weight, sys.stderr.isatty() and not quiet
    if isinstance(weights, dict):  # A part of the rows may lack a class.
        weights = {
            label: weights.get(label, 1.0) for label in np.unique(np.asarray(data.y)).tolist()
        }
    model, tuning = pipeline(options, data.X, weights), None
    if options.searches:
        tuning = _tuned(model, plan, data, quiet, shown)
        model = within_data(tuning.pipeline, data.X)
    svm = model[-1]
    if options.scheduler is None:
        if options.probability:
            svm._calibrate_apart(splitter_of(data, options.task).blocks(STRETCHES))
        if (
            near
            and isinstance(svm, SVC)
            and not options.vectors
            and len(near[0].classes_) == len(np.unique(np.asarray(data.y)))
        ):
            svm._start_from(near[0][-1], near[1])
    _show_progress(model, shown)
    plan.fit(model, data)
    _show_progress(model, False)
    if tuning is not None and tuning.best.threshold is not None:
        move_threshold(svm, tuning.best.threshold)
    if options.vectors and getattr(steps_of(model)[-1], "kernel", "linear") != "linear":
        model = compress(model, data.X, options.vectors, verbose=shown)
    return model, tuning


def _tuned(model: Pipeline, plan: Plan, data: Dataset, quiet: bool, shown: bool) -> Tuning:
    options, (judge, classes), count = plan.options, plan.aim, data.X.shape[0]
    # Of the parameters that the user gave, only alpha is the centre of a grid.
    fixed = set(TUNED) & set(options.recipe()[1]) - {"alpha"} if options.tune else TUNED
    limit = options.tune_rows or MAX_ROWS
    if count > limit and not quiet:
        note(f"Tuning on {limit:,} of {count:,} rows; --tune-rows changes that.")
    return tune(
        model,
        data.X,
        data.y,
        fixed=fixed,
        pca_sizes=options.pca_sizes(),
        max_rows=limit,
        verbose=shown,
        metric=judge.metric,
        positive=None if classes is None or judge.positive is None else classes[judge.positive],
        groups=data.groups,
        times=data.times,
    )


def _show_progress(model: Pipeline, shown: bool) -> None:
    for step in (getattr(model[-1], "estimator", model[-1]), steps_of(model)[-1]):
        if hasattr(step, "verbose"):
            step.verbose = shown


def hub_estimator(options: ModelOptions) -> Pipeline:
    """The steps after the scaling, for a hub that does not know its rows yet."""
    from sklearn.decomposition import PCA

    steps = [("pca", PCA(size, random_state=0)) for size in options.pca_sizes()]
    return Pipeline([*steps, ("svc", estimator(options))])
