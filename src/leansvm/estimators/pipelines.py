"""Tuning a whole pipeline, with its scaling and PCA fitted inside each fold."""

import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, check_X_y, column_or_1d, get_tags

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.folds import N_FOLDS, Split, Splitter
from leansvm.estimators.fitting.progress import steps_bar
from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.linear import LinearSVC, LinearSVR
from leansvm.estimators.metrics import Answers, Judge, places_of
from leansvm.estimators.steps import is_pca
from leansvm.estimators.svc import SVC
from leansvm.estimators.targets import StandardTargets
from leansvm.estimators.tuning import SVCCV, fold_models
from leansvm.model.matrices import well_formed
from leansvm.model.metric import Metric

MAX_ROWS = 10_000
TUNED = "C", "gamma", "degree", "alpha"
# The sparsest model comes first: it wins a tie, and is the cheapest start for the others.
_ALPHA_FACTORS = 10, 3, 1, 0.3, 0.1, 0.03
_LINEAR_COSTS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30
# A duality gap of this share changes next to no prediction.
_SEARCH_TOL = 0.03
_WITH_THRESHOLD = Metric.f1, Metric.balanced_accuracy

type Setting = dict[str, Any]


class Candidate(NamedTuple):
    """The best setting at one PCA size."""

    pca: int | None
    params: Setting
    #: The mean of the metric over the folds. As the best of several, it is optimistic.
    score: float
    #: The time of one fit of the pipeline on the searched rows.
    seconds: float
    #: With two classes, the score from which the second is best named, if that was searched.
    threshold: float | None = None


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
    metric: str | None = None,
    positive: Any = None,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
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
    metric : str, optional
        One of ``train --metric``; by default accuracy or R². For "f1" and "balanced_accuracy" with
        two classes, the best `threshold` is searched too. `move_threshold` applies it.
    positive : label, optional
        The class of "f1", "auc" and "average_precision"; by default their mean over all classes.
    groups, times : arrays of numbers, optional
        No group is split, and a model is scored only on rows that are later than its own.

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
    classes = np.unique(y) if is_classifier(pipeline) else None
    place = None if classes is None or positive is None else classes.tolist().index(positive)
    judge = Judge(Metric(metric or ("r2" if classes is None else "accuracy")), place)
    splitter = Splitter(np.zeros(len(y)) if classes is None else y, groups, times)
    if len(rows := splitter.sample(max_rows)) < len(y):
        X, y, splitter = _take(X, rows), y[rows], splitter.take(rows)
    splits = splitter.folds()
    if not splits or (len(y) < 2 * N_FOLDS and classes is None):
        raise ValueError(f"{len(y)} rows are too few to cross-validate.")

    sizes: list[int | None] = [*pca_sizes] or [None]
    pipelines, every_row = [_configured(pipeline, size, {}) for size in sizes], np.arange(len(y))
    grids = [_grid(_core(each), _prepared(each, X, y, every_row), y, fixed) for each in pipelines]
    candidates, results = [], {}
    with steps_bar("Tuning", sum(map(len, grids)) * len(splits), verbose) as advance:
        for size, sized, grid in zip(sizes, pipelines, grids, strict=True):
            settings, answers = _search(sized, grid, X, y, splits, judge, advance)
            scores, thresholds = zip(*(_judged(each, judge) for each in answers), strict=True)
            if np.isnan(scores).all():
                raise ValueError(f"No fold has rows enough to measure {judge.metric.words}.")
            results[size] = {"params": settings, "mean_test_score": np.array(scores)}
            k = (np.nanargmin if judge.metric.is_error else np.nanargmax)(scores)
            start = time.perf_counter()
            within_data(_configured(pipeline, size, settings[k]), X).fit(X, y)
            seconds = time.perf_counter() - start
            candidates.append(Candidate(size, settings[k], scores[k], seconds, thresholds[k]))
    best = (min if judge.metric.is_error else max)(candidates, key=lambda each: each.score)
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
    judge: Judge,
    advance: Callable[[], None],
) -> tuple[list[Setting], list[list[Answers]]]:
    """Every setting, from the lowest C up, and its answers in each fold, or none if one fails."""
    classes = np.unique(y) if is_classifier(pipeline) else None
    truth = y if classes is None else places_of(y, classes)
    scored = judge.metric.ranks or (judge.metric in _WITH_THRESHOLD and truth.max() == 1)
    answers: list[list[list[Answers]]] = [[[] for _ in grid] for _ in grid[0]]
    failure = None
    for train, test in splits:
        prepared, model = _prepared(pipeline, X, y, train), clone(pipeline[-1])
        if isinstance(model, L1SVC):
            model.set_params(warm_start=True)
        for place, group in enumerate(grid):
            try:
                for line, each in zip(
                    answers, _fits(model, group, prepared[train], y[train]), strict=True
                ):
                    line[place].append(
                        Answers.of(each, prepared[test], truth[test], classes, scored)
                    )
            except ValueError as error:  # A hard margin or a nu may suit only some kernels.
                failure = error
            advance()
    whole = [own if len(own) == len(splits) else [] for line in answers for own in line]
    if failure is not None:
        if not any(whole):
            raise failure
        warnings.warn(f"Some settings were left out of the search. {failure}", stacklevel=3)
    return [setting for line in zip(*grid, strict=True) for setting in line], whole


def _judged(folds: list[Answers], judge: Judge) -> tuple[float, float | None]:
    """A setting's mean score, and the threshold that gives it."""
    threshold = None
    if folds and judge.metric in _WITH_THRESHOLD and folds[0].scores is not None:
        threshold = judge.best_threshold(Answers.joined(folds))
        folds = [each.beyond(threshold) for each in folds]
    scores = [score for each in folds if not np.isnan(score := judge(each))]
    # Rounding lets equal counts of errors tie, and a tie goes to the lowest C.
    return float(f"{np.mean(scores):.12g}") if scores else np.nan, threshold


def _fits(model: Any, group: list[Setting], X: Any, y: np.ndarray) -> Iterator[Any]:
    """The model with each setting."""
    Cs = [each.get("C", 0.0) for each in group]
    if isinstance(model, SVC):
        template = clone(model).set_params(**group[0], probability=False, verbose=False)
        check.check_parameters(template, template._rules)
        every = np.arange(len(y))
        yield from (
            each
            for *_, each in fold_models(template, X, y, np.ones(len(y)), [(every, every[:0])], Cs)
        )
    elif isinstance(model, LinearSVC | LinearSVR):
        yield from clone(model).set_params(tol=max(model.tol, _SEARCH_TOL)).path(X, y, Cs)
    else:
        if hasattr(model, "predict_proba"):
            model.set_params(probability=False)
        for setting in group:
            _core(model).set_params(**setting)
            yield model.fit(X, y)


def move_threshold(model: Any, threshold: float) -> None:
    """Let a fitted classifier of two classes name the second from this score on.

    Its scores are then measured from there, and its probabilities stay as they are.
    """
    model.intercept_ = model.intercept_ - threshold
    vars(model).pop("_prepared", None)
    if getattr(model, "calibration_", None) is not None:
        [(slope, offset)] = model.calibration_
        model.calibration_ = np.array([[slope, offset := offset + slope * threshold]])
        model.calibration_weights_ = expit([offset, -offset])
