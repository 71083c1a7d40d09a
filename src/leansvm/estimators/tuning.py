"""Choosing C, gamma and the degree by cross-validation, in one fit."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.classifier import Calibrated
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.binary import LocalProblem, Start
from leansvm.estimators.fitting.gamma import resolve_gamma
from leansvm.estimators.fitting.jobs import Solver, run_jobs
from leansvm.estimators.fitting.progress import steps_bar
from leansvm.estimators.svc import SVC
from leansvm.model.matrices import Matrix, RowsLike

_COSTS = 0.1, 1.0, 10.0, 100.0
_DEGREES = 2, 3, 4
_PASSED_ON = "kernel", "coef0", "tol", "class_weight", "multi_class", "n_jobs", "max_iter"
_GRID = check.NONE | check.Rule(
    lambda value: (
        isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) and len(value) > 0
    ),
    "a list of values",
)
_RULES = {
    "Cs": _GRID,
    "gammas": _GRID,
    "degrees": _GRID,
    "kernel": check.one_of("linear", "poly", "rbf", "sigmoid"),
    "refit": check.FLAG
    | check.Rule(lambda v: isinstance(v, str) or callable(v), "a name or a function"),
}


@dataclass(eq=False, repr=False)
class SVCCV(ClassifierMixin, BaseEstimator):
    """`SVC` with its parameters chosen by cross-validation.

    It gives the scores of `GridSearchCV`, but starts each C from the one before, and shares kernel
    values among all folds and values of C.

    Parameters
    ----------
    Cs : list of float, default=(0.1, 1, 10, 100)
    gammas : list, optional
        Numbers, or the names of rules, which are resolved on all rows. For the RBF kernel the
        default is six values from below both "scale" and "knn" up to twice "knn".
    degrees : list of int, default=(2, 3, 4)
        For the polynomial kernel.
    cv : int, splitter or list of splits, default=5
    scoring : str, callable, or a list or dict of these, optional
        Both as in `GridSearchCV`. The default score is the accuracy.
    refit : bool, str or callable, default=True
        Fit the best parameters on all rows, so that this estimator can predict. With several
        scores, the name of the one that decides. A callable picks an index from `cv_results_`.
    verbose : bool, default=False
        Show a progress bar on standard error.
    kernel, coef0, tol, class_weight, multi_class, probability, max_iter, n_jobs
        As in `SVC`. The kernel is one of the four built-in ones.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_, classes_
        As in `GridSearchCV`, without the times. A tie goes to the first in the grid.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from leansvm import SVCCV
    >>> SVCCV(Cs=[0.001, 10], gammas=[0.1]).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10, 'gamma': 0.1}
    """

    Cs: Any = None
    gammas: Any = None
    degrees: Any = None
    cv: Any = 5
    scoring: Any = None
    _: KW_ONLY
    kernel: str = "rbf"
    coef0: float = 0.0
    tol: float = 1e-3
    class_weight: dict[Any, float] | str | None = None
    multi_class: str = "ovo"
    probability: bool = False
    max_iter: int = -1
    refit: Any = True
    verbose: bool = False
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @check.in_one_step
    def fit(
        self,
        X: RowsLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, and refit the best. Weights count in the scores too; `groups` go to `cv`."""
        from sklearn.metrics import check_scoring
        from sklearn.model_selection import check_cv

        check.check_parameters(self, _RULES)
        base = SVC(
            probability=self.probability, **{name: getattr(self, name) for name in _PASSED_ON}
        )
        X, y = check.training_data(self, X, y, compact=True)
        weights = check.row_weights(sample_weight, len(y))
        self.classes_ = check.encode_labels(y, weights, None).classes
        Cs, grid = self._costs(), self.grid(X, y, weights)
        for parameters in grid:
            check.check_parameters(copy(base).set_params(**parameters), base._rules)
        kernels = grid[: len(grid) // len(Cs)]
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        scorer = check_scoring(base, self.scoring)
        if isinstance(self.scoring, list | tuple | set | dict):
            self._deciding(self.scoring)

        shape = len(Cs), len(kernels), len(splits)
        scores: dict[str, np.ndarray] = defaultdict(lambda: np.empty(shape))
        with steps_bar("Tuning", len(kernels), self.verbose) as advance:
            for k, kernel in enumerate(kernels):
                template = clone(base).set_params(**kernel)
                for fold, c, model in fold_models(template, X, y, weights, splits, Cs):
                    test = splits[fold][1]
                    extra = {} if sample_weight is None else {"sample_weight": weights[test]}
                    found = scorer(model, X[test], y[test], **extra)
                    for name in found if isinstance(found, dict) else ["score"]:
                        scores[name][c, k, fold] = found[name] if isinstance(found, dict) else found
                advance()
        self._record(grid, {name: each.reshape(len(grid), -1) for name, each in scores.items()})
        if self.refit:
            self.best_estimator_ = base.set_params(**self.best_params_).fit(X, y, sample_weight)
            self.n_iter_ = self.best_estimator_.n_iter_
        return self

    def grid(
        self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> list[dict[str, Any]]:
        """The settings that `fit` would try on these rows, with C changing slowest."""
        X, y = check.training_data(copy(self), X, y, compact=True)
        weights = check.row_weights(sample_weight, len(y))
        kernels = self._kernel_grid(X, weights, check.encode_labels(y, weights, None).codes)
        return [{"C": C} | kernel for C, kernel in product(self._costs(), kernels)]

    def _costs(self) -> list[float]:
        return list(_COSTS if self.Cs is None else self.Cs)

    def _kernel_grid(
        self, X: Matrix, weights: np.ndarray, codes: np.ndarray
    ) -> list[dict[str, Any]]:
        if self.kernel == "linear":
            return [{}]
        gammas = self.gammas
        if gammas is None:
            scale = resolve_gamma("scale", X, weights, codes)
            gammas = [scale] if self.kernel == "poly" else [scale / 16, scale / 4, scale]
            if self.kernel == "rbf":
                # With many rows in few dimensions, neighbours are far closer than any structure.
                knn = resolve_gamma("knn", X, weights, codes)
                gammas = np.geomspace(min(knn / 8, scale / 2), 2 * knn, 6).tolist()
        if self.kernel != "poly":
            return [{"gamma": gamma} for gamma in gammas]
        degrees = _DEGREES if self.degrees is None else self.degrees
        return [{"degree": degree, "gamma": gamma} for degree, gamma in product(degrees, gammas)]

    def _deciding(self, names: Collection[str]) -> str | None:
        """The name of the score that picks the best setting, if one does."""
        if callable(self.refit):
            return None
        if [*names] == ["score"]:
            return "score"
        if self.refit and self.refit not in names:
            raise ValueError(
                f"With several scores, refit must be False, a function, or one of {[*names]}. "
                f"Got {self.refit!r} instead."
            )
        return self.refit or None

    def _record(self, grid: list[dict[str, Any]], scores: dict[str, np.ndarray]) -> None:
        results: dict[str, Any] = {f"param_{key}": [each[key] for each in grid] for key in grid[0]}
        results["params"] = grid
        for name, table in scores.items():
            means, self.n_splits_ = table.mean(axis=1), table.shape[1]
            results |= {f"split{fold}_test_{name}": column for fold, column in enumerate(table.T)}
            results[f"mean_test_{name}"], results[f"std_test_{name}"] = means, table.std(axis=1)
            results[f"rank_test_{name}"] = stats.rankdata(
                np.where(np.isnan(means), np.inf, -means), "min"
            )
        self.cv_results_, self.multimetric_ = results, [*scores] != ["score"]
        for stale in "best_index_", "best_params_", "best_score_", "best_estimator_":
            self.__dict__.pop(stale, None)
        if deciding := self._deciding(scores):
            if np.isnan(means := results[f"mean_test_{deciding}"]).all():
                raise ValueError("Every setting has a score of NaN on some fold. Try fewer folds.")
            self.best_index_, self.best_score_ = int(np.nanargmax(means)), float(np.nanmax(means))
        elif callable(self.refit):
            self.best_index_ = int(self.refit(results))
        if hasattr(self, "best_index_"):
            self.best_params_ = grid[self.best_index_]

    def score(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the best model's accuracy or, with several scores, the one that `refit` names."""
        from sklearn.metrics import check_scoring

        check_is_fitted(self, "best_estimator_")
        if not (self.multimetric_ and isinstance(self.refit, str)):
            return super().score(X, y, sample_weight)
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring)(self, X, y, **extra)[self.refit]

    def _ask_best(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, method)(check.rows_to_score(self, X, compact=True))

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the best model's class for each row."""
        return self._ask_best("predict", X)

    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Return the best model's scores."""
        return self._ask_best("decision_function", X)

    @available_if(lambda self: SVC(probability=self.probability)._calibrates)
    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return the best model's probabilities."""
        return self._ask_best("predict_proba", X)

    @available_if(lambda self: SVC(probability=self.probability)._calibrates)
    def predict_log_proba(self, X: RowsLike) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        return self._ask_best("predict_log_proba", X)


def fold_models(
    template: SVC,
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    splits: list[tuple[np.ndarray, np.ndarray]],
    Cs: list[float],
) -> Iterator[tuple[int, int, SVC]]:
    """Yield the numbers of each split and each C, with the model that they give."""
    X, y = template._training_data(X, y)
    template.classes_, codes, factors = check.encode_labels(y, weights, None)
    gram = template._gram(X, weights, codes)
    binaries = template._rows(codes, weights, factors).binaries(template._planned)
    models = [copy(template).set_params(C=C) for C in Cs]
    # A fold is the whole set with no weight on its held-out rows.
    fold_rows, class_weights = [], []
    for train, _ in splits:
        kept = weights * np.bincount(np.arange(len(y))[train], minlength=len(y))
        class_weights.append(check.encode_labels(y, kept, template.class_weight).class_weights)
        fold_rows.append(template._rows(codes, kept, class_weights[-1]))

    def job(solver: Solver, k: int) -> dict[tuple[int, int], Calibrated]:
        parts = {}
        for fold, rows in enumerate(fold_rows):
            binary, part, start = binaries[k].among(rows.costs > 0), None, None
            for c in np.argsort(Cs).tolist():
                # A solution that touches no bound is also the solution for any larger C.
                if part is None or np.any(part.fit.fills == 1):
                    part = models[c]._part(
                        LocalProblem(models[c]._solve, solver, binary, rows), start
                    )
                    start = Start.at(part.fit, Cs[c])
                parts[fold, c] = part
        return parts

    results = run_jobs(template, gram, [each.rows for each in binaries], job, len(splits) * len(Cs))
    for fold, c in product(range(len(splits)), range(len(Cs))):
        model = copy(models[c])
        model.class_weight_ = class_weights[fold]
        model._assemble(X, codes, dict(enumerate(parts[fold, c] for parts in results)))
        yield fold, c, model
