"""Building and fitting the pipeline that the options ask for."""

import sys
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline

from leansvm.cli.description import steps_of
from leansvm.cli.options import ModelOptions
from leansvm.cli.output import note
from leansvm.cli.train_options import TrainOptions
from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.pipelines import MAX_ROWS, TUNED, Tuning, tune, within_rows
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.single_output import SVR, NuSVR, OneClassSVM
from leansvm.estimators.svc import SVC, NuSVC
from leansvm.estimators.targets import StandardTargets

_ESTIMATORS = {kind.__name__: kind for kind in (SVC, NuSVC, L1SVC, SVR, NuSVR, OneClassSVM)}


def check_pca(options: ModelOptions, n_rows: int, n_features: int) -> None:
    """Refuse more components than the data has."""
    limit = min(n_rows - 1, n_features)
    if any(size > limit for size in options.pca_sizes()):
        raise ValueError(
            f"--pca can be at most {limit} for {n_rows:,} rows of {n_features:,} features"
        )


def preparation(options: ModelOptions, X: Any) -> list[tuple[str, Any]]:
    """The unfitted steps before the estimator: scaling, and PCA if asked for."""
    steps: list[tuple[str, Any]] = [("scale", AutoScaler(options.scale.value))]
    if sizes := options.pca_sizes():
        # The covariance is exact and quick while it is small, for sparse rows too.
        solver = "covariance_eigh" if X.shape[1] <= 1000 else "auto"
        steps.append(("pca", PCA(sizes[0], svd_solver=solver, random_state=0)))
    return within_rows(Pipeline(steps), X.shape[0]).steps


def estimator(options: ModelOptions) -> Any:
    """The unfitted estimator."""
    name, parameters = options.recipe()
    model = _ESTIMATORS[name](**parameters)
    return StandardTargets(model) if is_regressor(model) else model


def fit_model(
    options: TrainOptions, X: Any, y: np.ndarray | None, quiet: bool = False
) -> tuple[Pipeline, Tuning | None]:
    """Tune the pipeline if asked to, and fit it, with progress bars on a terminal."""
    shown = sys.stderr.isatty() and not quiet
    model, tuning = Pipeline([*preparation(options, X), ("svc", estimator(options))]), None
    if options.searches:
        # Of the parameters that the user gave, only alpha is the centre of a grid.
        fixed = set(TUNED) & set(options.recipe()[1]) - {"alpha"} if options.tune else TUNED
        limit = options.tune_rows or MAX_ROWS
        if X.shape[0] > limit and not quiet:
            note(f"Tuning on {limit:,} of {X.shape[0]:,} rows; --tune-rows changes that.")
        sizes = options.pca_sizes()
        tuning = tune(model, X, y, fixed=fixed, pca_sizes=sizes, max_rows=limit, verbose=shown)
        model = within_rows(tuning.pipeline, X.shape[0])
    _show_progress(model, shown)
    model.fit(X, y)
    _show_progress(model, False)
    return model, tuning


def _show_progress(model: Pipeline, shown: bool) -> None:
    for step in (getattr(model[-1], "estimator", model[-1]), steps_of(model)[-1]):
        if hasattr(step, "verbose"):
            step.verbose = shown
