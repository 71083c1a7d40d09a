"""The replacements for scikit-learn's `LinearSVC` and `LinearSVR`."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.dask.input import ScoresDask, lazy
from leansvm.estimators.fitting import validation as check
from leansvm.kernels.scoring import plane_scores
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contests
from leansvm.model.machine import Machine
from leansvm.model.matrices import RowsLike, as_dense
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.joint import solve_jointly
from leansvm.solvers.linear.losses import Loss
from leansvm.solvers.linear.paths import Goals, Separator, solve_paths

# No smaller gap can be told from rounding, whatever the tolerance.
_RESOLUTION = 1e-12


@dataclass(kw_only=True, eq=False, repr=False)
class _LinearEstimator(ScoresDask, BaseEstimator):
    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    fit_intercept: bool = True
    intercept_scaling: float = 1
    verbose: int = 0
    random_state: check.Seed = None
    max_iter: int = 1000
    n_jobs: int | None = None

    _rules: ClassVar = {
        "dual": check.FLAG | check.one_of("auto"),
        "tol": check.POSITIVE,
        "C": check.POSITIVE,
        "fit_intercept": check.FLAG,
        "intercept_scaling": check.POSITIVE,
        "verbose": check.FLAG | check.whole_from(0),
        "max_iter": check.whole_from(0),
        "n_jobs": check.JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        self.__dict__ = self.path(X, y, [self.C], sample_weight)[0].__dict__
        return self

    def path(
        self, X: RowsLike, y: ArrayLike, Cs: Sequence[float], sample_weight: ArrayLike | None = None
    ) -> list[Self]:
        """Return a fitted copy for each value of C. Each fit starts from that of the next lower."""
        draft = check.snapshot(self)
        draft.__dict__ = vars(draft).copy()
        for C in Cs:
            draft.C = C
            check.check_parameters(draft, draft._rules)
        X, y = check.training_data(draft, X, y, compact=True)
        weights = check.row_weights(sample_weight, len(y))
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        design = Design(X, bias, Team(thread_count(self.n_jobs)))
        rising = sorted(set(Cs))
        goals = Goals([float(C) for C in rising], self.tol, self.max_iter)
        paths, models = draft._solve(design, y, weights, goals), []
        for C in Cs:
            models.append(model := copy(draft))
            model.C = C
            model._record([path[rising.index(C)] for path in paths], design, y)
        return models

    def _solve(
        self, design: Design, y: np.ndarray, weights: np.ndarray, goals: Goals
    ) -> list[list[Separator]]:
        raise NotImplementedError

    def _record(self, planes: list[Separator], design: Design, y: np.ndarray) -> None:
        W = np.vstack([plane.w for plane in planes])
        self.coef_: Any = W[:, :-1].copy()
        self.intercept_: Any = design.bias * W[:, -1] if self.fit_intercept else 0.0
        self.objective_ = np.array([plane.objective for plane in planes])
        self.duality_gap_ = float(np.max([plane.gap for plane in planes]))
        self.n_iter_ = max(plane.iterations for plane in planes)
        used = np.bitwise_or.reduce([plane.support for plane in planes])
        self.support_, self.shape_fit_ = np.flatnonzero(np.unpackbits(used)), design.X.shape
        self.fit_status_ = int(not self.duality_gap_ <= max(self.tol, _RESOLUTION))
        if self.fit_status_:
            cause = "float64 cannot resolve a smaller one on this problem"
            if self.n_iter_ >= self.max_iter:
                cause = f"the solver failed to converge in max_iter={self.max_iter} iterations"
            warnings.warn(
                f"The duality gap is {self.duality_gap_:.2g} of the objective, above "
                f"tol={self.tol:g}: {cause}. Consider scaling the features, or a lower C.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _machine(self) -> Machine:
        planes = self.coef_.reshape(-1, self.coef_.shape[-1])
        return Machine.of_planes(planes, self.intercept_ + np.zeros(planes.shape[0]))

    def _scores(self, X: RowsLike) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = check.rows_to_score(self, X, compact=True)
        return plane_scores(X, self.coef_.reshape(-1, self.coef_.shape[-1])) + self.intercept_

    def _check_combination(self, penalty: str, loss: str) -> None:
        """Refuse what scikit-learn refuses, so that a search over both skips the same settings."""
        dual_only, primal_only = not loss.startswith("squared"), penalty == "l1"
        if (dual_only and (primal_only or self.dual is False)) or (
            primal_only and self.dual is True
        ):
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r} with loss={loss!r} and "
                f"dual={self.dual!r}. The L1 penalty needs a squared loss; leave dual at 'auto'."
            )


@dataclass(eq=False, repr=False)
class LinearSVC(ClassifierMixin, _LinearEstimator):
    """Linear classifier for many rows or features, a replacement for `sklearn.svm.LinearSVC`.

    It minimises the penalty plus C times the sum of the losses. The intercept is the weight of a
    constant feature, and is penalised like the others.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half of the weights' squared length, or the sum of their sizes.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    tol : float, default=1e-4
        The largest duality gap to accept, as a share of the objective. A fit aims far lower.
    C : float, default=1.0
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or one hinge loss for all, whatever `penalty` and `loss` say.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The value of the constant feature. A larger one penalises the intercept less.
    class_weight : dict or "balanced", optional
        Multiplies a class's costs. As in scikit-learn, those of "the rest" stay as they are.
    max_iter : int, default=1000
        The most sweeps and Newton steps for each class.
    n_jobs : int, optional
        The threads to use; by default, every core.
    dual, verbose, random_state
        Accepted. The method is chosen for the data, and a fit always gives the same model.

    Attributes
    ----------
    coef_ : array of shape (1, features), or (classes, features) with many classes
    intercept_ : array with an entry for each line of `coef_`, or 0.0 if none is fitted
    objective_ : array
        The minimum of each problem.
    duality_gap_ : float
        No objective is above its minimum by more than this share.
    support_, n_support_ : arrays
        The rows that decide the solution, in ascending order, and how many each class has.
    n_iter_ : int
    classes_, class_weight_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from leansvm import LinearSVC
    >>> X, y = [[-2], [-1], [1], [2]], ["low", "low", "high", "high"]
    >>> LinearSVC().fit(X, y).coef_.round(6)
    array([[-0.8]])
    >>> [round(model.coef_.item(), 2) for model in LinearSVC().path(X, y, [0.01, 100])]
    [-0.1, -1.0]
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: dict[Any, float] | str | None = None

    _rules: ClassVar = _LinearEstimator._rules | {
        "penalty": check.one_of("l2", "l1"),
        "loss": check.one_of("squared_hinge", "hinge"),
        "multi_class": check.one_of("ovr", "crammer_singer"),
        "class_weight": check.CLASS_WEIGHT,
    }

    def _solve(
        self, design: Design, y: np.ndarray, weights: np.ndarray, goals: Goals
    ) -> list[list[Separator]]:
        self.classes_, codes, self.class_weight_ = check.encode_labels(
            y, weights, self.class_weight
        )
        costs, count = weights * self.class_weight_[codes], len(self.classes_)

        def against_the_rest(code: int, squared: bool, factor: float = 1.0) -> Loss:
            own = codes == code
            chosen = costs if count == 2 else np.where(own, costs, weights)
            return Loss(np.where(own, 1.0, -1.0), factor * chosen, squared)

        if self.multi_class == "ovr":
            self._check_combination(self.penalty, self.loss)
            squared = self.loss == "squared_hinge"
            losses = [partial(against_the_rest, each.positive, squared) for each in self._contests]
            return solve_paths(design, losses, goals._replace(l1=self.penalty == "l1"))
        if count > 2:
            return [solve_jointly(design, codes, count, costs, goals)]
        # The two classes' weights are opposite, which makes this the plain hinge at twice the cost.
        [path] = solve_paths(design, [partial(against_the_rest, 1, False, 2.0)], goals)
        return [[plane._replace(objective=plane.objective / 2) for plane in path]]

    def _record(self, planes: list[Separator], design: Design, y: np.ndarray) -> None:
        super()._record(planes, design, y)
        codes = np.searchsorted(self.classes_, y[self.support_])
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_))

    @property
    def _contests(self) -> Contests:
        return Contests.of(len(self.classes_), "ovr")

    @lazy
    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which suits the L1 penalty."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self, "coef_")
        self.coef_ = as_dense(self.coef_)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class LinearSVR(RegressorMixin, _LinearEstimator):
    """Linear regression, a replacement for `sklearn.svm.LinearSVR`.

    The other parameters, the attributes and `path` are those of `LinearSVC`. `coef_` is a vector.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of y, cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"

    Examples
    --------
    >>> from leansvm import LinearSVR
    >>> LinearSVR(C=100).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(4)
    array([7.])
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    intercept_scaling: float = 1.0

    _rules: ClassVar = _LinearEstimator._rules | {
        "epsilon": check.NOT_NEGATIVE,
        "loss": check.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def _solve(
        self, design: Design, y: np.ndarray, weights: np.ndarray, goals: Goals
    ) -> list[list[Separator]]:
        self._check_combination("l2", self.loss)
        targets = np.array(check.targets(y))
        loss = Loss(targets, weights, self.loss.startswith("squared"), True, float(self.epsilon))
        return solve_paths(design, [lambda: loss], goals)

    def _record(self, planes: list[Separator], design: Design, y: np.ndarray) -> None:
        super()._record(planes, design, y)
        self.coef_, self.n_support_ = self.coef_[0], np.array([len(self.support_)])

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the estimate for each row."""
        return self._scores(X)[:, 0]
