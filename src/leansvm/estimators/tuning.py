"""Choosing C, gamma and the degree by cross-validation, in one fit."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators import validation as check
from leansvm.estimators.classifier import Part
from leansvm.estimators.gamma import resolve_gamma
from leansvm.estimators.jobs import Solver, run_jobs
from leansvm.estimators.progress import steps_bar
from leansvm.estimators.svc import SVC
from leansvm.kernels.rows import Matrix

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
    "refit": check.FLAG,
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
    scoring : str or callable, optional
        Both as in `GridSearchCV`. The default score is the accuracy.
    refit : bool, default=True
        Fit the best parameters on all rows, so that this estimator can predict.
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
    refit: bool = True
    verbose: bool = False
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit the best. Weights count in the scores too; `groups` go to `cv`."""
        from sklearn.metrics import check_scoring
        from sklearn.model_selection import check_cv

        check.check_parameters(self, _RULES)
        base = SVC(
            probability=self.probability, **{name: getattr(self, name) for name in _PASSED_ON}
        )
        with check.all_or_nothing(self):
            X, y = check.training_data(self, X, y)
            weights = check.row_weights(sample_weight, len(y))
            self.classes_ = check.encode_labels(y, weights, None).classes
            Cs, grid = self._costs(), self.grid(X, y, weights)
            for parameters in grid:
                check.check_parameters(copy(base).set_params(**parameters), base._rules)
            kernels = grid[: len(grid) // len(Cs)]
            splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
            scorer = check_scoring(base, self.scoring)

            scores = np.empty((len(Cs), len(kernels), len(splits)))
            with steps_bar("Tuning", len(kernels), self.verbose) as advance:
                for k, kernel in enumerate(kernels):
                    template = clone(base).set_params(**kernel)
                    for fold, c, model in fold_models(template, X, y, weights, splits, Cs):
                        test = splits[fold][1]
                        extra = {} if sample_weight is None else {"sample_weight": weights[test]}
                        scores[c, k, fold] = scorer(model, X[test], y[test], **extra)
                    advance()
            self._record(grid, scores.reshape(len(grid), -1))
            if self.refit:
                self.best_estimator_ = base.set_params(**self.best_params_).fit(X, y, sample_weight)
                self.n_iter_ = self.best_estimator_.n_iter_
        return self

    def grid(self, X: Any, y: Any, sample_weight: Any = None) -> list[dict[str, Any]]:
        """The settings that `fit` would try on these rows, with C changing slowest."""
        X, y = check.training_data(copy(self), X, y)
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

    def _record(self, grid: list[dict[str, Any]], scores: np.ndarray) -> None:
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("Every setting has a score of NaN on some fold. Try fewer folds.")
        self.n_splits_, self.best_index_ = scores.shape[1], int(np.nanargmax(means))
        self.best_params_, self.best_score_ = grid[self.best_index_], float(means[self.best_index_])
        self.cv_results_ = {
            **{f"param_{name}": [each[name] for each in grid] for name in grid[0]},
            "params": grid,
            **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min"),
        }

    def _ask_best(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, method)(check.rows_to_score(self, X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the best model's class for each row."""
        return self._ask_best("predict", X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the best model's scores."""
        return self._ask_best("decision_function", X)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the best model's probabilities."""
        return self._ask_best("predict_proba", X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> np.ndarray:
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
    template.classes_, codes, _ = check.encode_labels(y, weights, None)
    gram = template._gram(X, weights, codes)
    binaries = template._binaries(codes, weights > 0)
    models = [copy(template).set_params(C=C) for C in Cs]
    # A fold is the whole set with no weight on its held-out rows.
    fold_weights, class_weights = [], []
    for train, _ in splits:
        kept = weights * np.bincount(np.arange(len(y))[train], minlength=len(y))
        class_weights.append(check.encode_labels(y, kept, template.class_weight).class_weights)
        fold_weights.append(kept * class_weights[-1][codes])
    held_out = [template._folds(codes, each) for each in fold_weights]

    def job(solver: Solver, k: int) -> dict[tuple[int, int], Part]:
        parts = {}
        for fold, kept in enumerate(fold_weights):
            binary, part = binaries[k].among(kept > 0), None
            for c in np.argsort(Cs).tolist():
                # A solution that touches no bound is also the solution for any larger C.
                if part is None or np.any(part.fit.fills == 1):
                    part = models[c]._part(solver, binary, kept, held_out[fold], part)
                parts[fold, c] = part
        return parts

    results = run_jobs(template, gram, [each.rows for each in binaries], job, len(splits) * len(Cs))
    for fold, c in product(range(len(splits)), range(len(Cs))):
        model = copy(models[c])
        model.class_weight_ = class_weights[fold]
        model._assemble(X, codes, [parts[fold, c] for parts in results])
        yield fold, c, model
