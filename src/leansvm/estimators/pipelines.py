"""Tuning a whole pipeline, with its scaling and PCA fitted inside each fold."""

import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, check_X_y, column_or_1d, get_tags

from leansvm.estimators.fitting import folds
from leansvm.estimators.fitting.progress import steps_bar
from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.linear import LinearSVC, LinearSVR
from leansvm.estimators.steps import is_pca
from leansvm.estimators.svc import SVC
from leansvm.estimators.targets import StandardTargets
from leansvm.estimators.tuning import SVCCV
from leansvm.model.matrices import well_formed

MAX_ROWS = 10_000
TUNED = "C", "gamma", "degree", "alpha"
# The sparsest model comes first: it wins a tie, and is the cheapest start for the others.
_ALPHA_FACTORS = 10, 3, 1, 0.3, 0.1, 0.03
_LINEAR_COSTS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30
# A duality gap of this share changes next to no prediction.
_SEARCH_TOL = 0.03

type Setting = dict[str, Any]
type Split = tuple[np.ndarray, np.ndarray]


class Candidate(NamedTuple):
    """The best setting at one PCA size."""

    pca: int | None
    params: Setting
    #: The mean accuracy or R² over the folds. As the best of several, it is optimistic.
    score: float
    #: The time of one fit of the pipeline on the searched rows.
    seconds: float


class Tuning(NamedTuple):
    """The result of `tune`."""

    #: An unfitted copy of the pipeline, with the best setting.
    pipeline: Pipeline
    best: Candidate
    candidates: list[Candidate]
    #: How many rows the search used.
    n_rows: int
    #: The "params" and "mean_test_score" of every setting at the best size, NaN if it failed.
    results: dict[str, Any]


def tune(
    pipeline: Pipeline,
    X: Any,
    y: Any,
    *,
    fixed: Collection[str] = (),
    pca_sizes: Sequence[int] = (),
    max_rows: int = MAX_ROWS,
    verbose: bool = False,
) -> Tuning:
    """Choose C, gamma and the degree, or alpha, and the PCA size, by five-fold cross-validation.

    The grid is that of `SVCCV`, or for `L1SVC` six values from 0.03 to 10 times its alpha, or
    for `LinearSVC` and `LinearSVR` ten values of C from 0.001 to 30. A setting that cannot be
    fitted is left out, with a warning. A tie goes to the first size.

    Parameters
    ----------
    pipeline : Pipeline
        Transformers, then a leansvm classifier or regressor, which may be in `StandardTargets`.
    X, y : arrays
        X may be a table or a data frame, if the first step takes those.
    fixed : collection of str
        Those of "C", "gamma", "degree" and "alpha" that keep the estimator's value.
    pca_sizes : list of int, optional
        The sizes to try for the pipeline's PCA step.
    max_rows : int, default=10000
        Search on a stratified sample of about this many rows, if there are more.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_wine(return_X_y=True)
    >>> tuning = tune(make_pipeline(StandardScaler(), PCA(), SVC()), X, y, pca_sizes=[1, 8])
    >>> tuning.best.pca, tuning.pipeline.fit(X, y).score(X, y) > 0.95
    (8, True)
    """
    if unknown := set(fixed) - set(TUNED):
        raise ValueError(f"fixed takes some of {', '.join(TUNED)}, not {min(unknown)!r}.")
    if len(pca_sizes) and not any(is_pca(step) for _, step in pipeline.steps):
        raise ValueError("pca_sizes needs a pipeline with a PCA step.")
    if _takes_tables(pipeline[0]):
        y = column_or_1d(y)
        check_consistent_length(X, y)
    else:
        X, y = check_X_y(well_formed(X), y, accept_sparse="csr")
    strata = y if is_classifier(pipeline) else np.zeros(len(y))
    if len(y) > max_rows:
        rows = folds.sample(strata, max_rows)
        X, y, strata = _take(X, rows), y[rows], strata[rows]
    splits = [(folds.others(test, len(y)), test) for test in folds.folds(strata)]
    if not splits or (len(y) < 2 * folds.N_FOLDS and not is_classifier(pipeline)):
        raise ValueError(f"{len(y)} rows are too few to cross-validate.")

    sizes: list[int | None] = [*pca_sizes] or [None]
    pipelines, every_row = [_configured(pipeline, size, {}) for size in sizes], np.arange(len(y))
    grids = [_grid(_core(each), _prepared(each, X, y, every_row), y, fixed) for each in pipelines]
    candidates, results = [], {}
    with steps_bar("Tuning", sum(map(len, grids)) * len(splits), verbose) as advance:
        for size, sized, grid in zip(sizes, pipelines, grids, strict=True):
            settings, scores = _search(sized, grid, X, y, splits, advance)
            results[size] = {"params": settings, "mean_test_score": scores}
            params, score = settings[np.nanargmax(scores)], float(np.nanmax(scores))
            start = time.perf_counter()
            within_data(_configured(pipeline, size, params), X).fit(X, y)
            candidates.append(Candidate(size, params, score, time.perf_counter() - start))
    best = max(candidates, key=lambda candidate: candidate.score)
    tuned = _configured(pipeline, best.pca, best.params)
    return Tuning(tuned, best, candidates, len(y), results[best.pca])


def _take(X: Any, rows: np.ndarray) -> Any:
    return getattr(X, "iloc", X)[rows]


def _core(model: Any) -> Any:
    """The estimator that has the tuned parameters."""
    last = model[-1] if isinstance(model, Pipeline) else model
    return last.estimator if isinstance(last, StandardTargets) else last


def _configured(pipeline: Pipeline, size: int | None, params: Setting) -> Pipeline:
    pipeline = clone(pipeline)
    _core(pipeline).set_params(**params)
    for _, step in pipeline.steps:
        if size is not None and is_pca(step):
            step.set_params(n_components=size)
    return pipeline


def within_rows(pipeline: Pipeline, n_rows: int) -> Pipeline:
    """Lower the PCA size to what a part of a tiny set has."""
    for _, step in pipeline.steps:
        if is_pca(step) and isinstance(step.n_components, int):
            step.set_params(n_components=max(1, min(step.n_components, n_rows - 1)))
    return pipeline


def within_data(pipeline: Pipeline, X: Any) -> Pipeline:
    """As `within_rows`, and for a part of a table that lacks some categories."""
    if not any(is_pca(step) for _, step in pipeline.steps):
        return pipeline
    return within_rows(pipeline, min(X.shape[0], encoded_width(pipeline[0], X) + 1))


def encoded_width(first_step: Any, X: Any) -> int:
    """The number of features in X, once its categories are encoded if the step does that."""
    if _takes_tables(first_step):
        return len(clone(first_step).fit(X).get_feature_names_out())
    return X.shape[1]


def _takes_tables(step: Any) -> bool:
    return hasattr(step, "fit") and get_tags(step).input_tags.string


def _prepared(pipeline: Pipeline, X: Any, y: np.ndarray, train: np.ndarray) -> Any:
    """All rows, after the pipeline's transformers as fitted to the training rows."""
    if len(pipeline) > 1:
        rows = _take(X, train)
        X = within_data(clone(pipeline[:-1]), rows).fit(rows, y[train]).transform(X)
    return X.astype(np.float64, copy=False)


def _grid(core: Any, X: Any, y: np.ndarray, fixed: Collection[str]) -> list[list[Setting]]:
    """The settings, in groups that differ in C alone."""
    if isinstance(core, L1SVC):
        alphas = [float(f"{factor * core.alpha:.12g}") for factor in _ALPHA_FACTORS]
        return [[{"alpha": alpha}] for alpha in ([core.alpha] if "alpha" in fixed else alphas)]
    if isinstance(core, LinearSVC | LinearSVR):
        return [[{"C": C} for C in ([core.C] if "C" in fixed else _LINEAR_COSTS)]]
    gammas, degrees = ([getattr(core, n)] if n in fixed else None for n in ("gamma", "degree"))
    # A regressor has no classes to look for neighbours in, and two arbitrary halves will do.
    labels = y if is_classifier(core) else np.arange(len(y)) % 2
    groups: dict[tuple[Any, ...], list[Setting]] = {}
    for setting in SVCCV(None, gammas, degrees, kernel=core.kernel).grid(X, labels):
        C = setting.pop("C")
        if hasattr(core, "C"):
            setting = {"C": core.C if "C" in fixed else C} | setting
        group = groups.setdefault((setting.get("gamma"), setting.get("degree")), [])
        if setting not in group:
            group.append(setting)
    return list(groups.values())


def _search(
    pipeline: Pipeline,
    grid: list[list[Setting]],
    X: Any,
    y: np.ndarray,
    splits: list[Split],
    advance: Callable[[], None],
) -> tuple[list[Setting], np.ndarray]:
    """Every setting, from the lowest C up, and its mean score."""
    scores, failure = np.full((len(grid[0]), len(grid), len(splits)), np.nan), None
    for fold, split in enumerate(splits):
        prepared, model = _prepared(pipeline, X, y, split[0]), clone(pipeline[-1])
        if isinstance(model, L1SVC):
            model.set_params(warm_start=True)
        for place, group in enumerate(grid):
            try:
                scores[:, place, fold] = list(_scores(model, group, prepared, y, split))
            except ValueError as error:  # A hard margin or a nu may suit only some kernels.
                failure = error
            advance()
    # Rounding lets equal counts of errors tie, and a tie goes to the lowest C.
    means = scores.mean(axis=2).round(12)
    if failure is not None:
        if np.isnan(means).all():
            raise failure
        warnings.warn(f"Some settings were left out of the search. {failure}", stacklevel=3)
    return [setting for line in zip(*grid, strict=True) for setting in line], means.ravel()


def _scores(
    model: Any, group: list[Setting], X: Any, y: np.ndarray, split: Split
) -> Iterator[float]:
    train, test = split
    if isinstance(model, SVC):
        own = model.get_params() | group[0]
        search = SVCCV([each["C"] for each in group], [own["gamma"]], [own["degree"]], [split])
        shared = {name: own[name] for name in search.get_params() if name in own}
        search.set_params(**shared | {"probability": False, "verbose": False, "refit": False})
        yield from search.fit(X, y).cv_results_["mean_test_score"]
        return
    if isinstance(model, LinearSVC | LinearSVR):
        rough = clone(model).set_params(tol=max(model.tol, _SEARCH_TOL))
        path = rough.path(X[train], y[train], [each["C"] for each in group])
        yield from (each.score(X[test], y[test]) for each in path)
        return
    for setting in group:
        _core(model).set_params(**setting)
        yield model.fit(X[train], y[train]).score(X[test], y[test])
