"""The estimators that solve one problem: regression and outlier detection."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from leansvm.estimators.dask.input import (
    ScoresDask,
    belongs_on_cluster,
    fit_on_cluster,
    is_dask,
    lazy,
)
from leansvm.estimators.deciding import Enclosing
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.jobs import Fit, Solver, run_jobs
from leansvm.estimators.kernel_estimator import KernelEstimator
from leansvm.kernels.gram import Gram
from leansvm.model.matrices import RowsLike
from leansvm.solvers.formulations import nu_regression, one_class, regression
from leansvm.solvers.problem import OUTCOME, Status

#: Scores within this share of the offset count as on the boundary of a one-class model.
BOUNDARY = 1e-10


class _SingleOutput(KernelEstimator):
    def _solve(self, solver: Solver, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
        raise NotImplementedError

    @check.in_one_step
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if belongs_on_cluster(self, X):
            return fit_on_cluster(self, "fit_single_output", X, y, sample_weight)
        check.check_parameters(self, self._rules)
        X, y = self._training_data(X, y)
        y = check.targets(y)
        weights = check.row_weights(sample_weight, len(y))
        return self._fit_gram(X, self._gram(X, weights, np.zeros(len(y), np.int64)), y, weights)

    def _fit_gram(self, X: Any, gram: Gram, y: np.ndarray, weights: np.ndarray) -> Self:
        """The rest of a fit, wherever the rows are."""
        rows = np.flatnonzero(weights)
        [fit] = run_jobs(
            self,
            gram,
            [rows],
            lambda solver, _: self._solve(solver, rows, y[rows], weights[rows]),
        )
        self._assemble(X, fit)
        return self

    def _assemble(self, X: Any, fit: Fit) -> None:
        coefficients = np.bincount(fit.support, fit.coefficients)
        support = np.flatnonzero(coefficients)
        dual_coef = coefficients[None, support].astype(np.float64)
        self._record(X, support, dual_coef, np.array([fit.outcome], OUTCOME), {0: fit})
        self.n_support_ = np.array([len(support)], np.int32)
        self.n_iter_ = fit.solution.steps

    @lazy
    def _output(self, X: Any) -> np.ndarray:
        return self._score(X, lambda outputs: outputs[:, 0])


class _Regressor(ScoresDask, RegressorMixin, _SingleOutput):
    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the estimate for each row."""
        return self._output(X)


@dataclass(kw_only=True, eq=False, repr=False)
class SVR(_Regressor):
    """Support vector regression, a replacement for `sklearn.svm.SVR`.

    The kernel's and the solver's parameters and attributes are those of `SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error beyond `epsilon`. `float("inf")` allows none.
    epsilon : float, default=0.1
        Errors up to this size, in the units of y, cost nothing.

    Examples
    --------
    >>> from leansvm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[0], [2]]).round(6)
    array([0.5, 3.5])
    """

    C: float = 1.0
    epsilon: float = 0.1

    _rules: ClassVar = KernelEstimator._rules | {"C": check.COST, "epsilon": check.NOT_NEGATIVE}

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if is_dask(X):
            return fit_on_cluster(self, "fit_svr", X, y, sample_weight)
        return super()._fit(X, y, sample_weight)

    def _solve(self, solver: Solver, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
        return solver.fit(regression(rows, y, self.C * weights, self.epsilon), self.tol)

    def _assemble(self, X: Any, fit: Fit) -> None:
        if np.inf == self.C and fit.solution.status is Status.DIVERGED:
            raise ValueError(
                "No function of this kernel is within epsilon of every target. Use a finite C."
            )
        super()._assemble(X, fit)


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(_Regressor):
    """Support vector regression that takes a share of rows in place of epsilon.

    It replaces `sklearn.svm.NuSVR`. The other parameters, and the attributes, are those of `SVR`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the weight has errors beyond epsilon.

    Examples
    --------
    >>> from leansvm import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]]).round(6)
    array([6.])
    """

    nu: float = 0.5
    C: float = 1.0

    _rules: ClassVar = KernelEstimator._rules | {"C": check.POSITIVE, "nu": check.SHARE}

    def _solve(self, solver: Solver, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
        return solver.fit(nu_regression(rows, y, self.C * weights, self.nu), self.tol)


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(Enclosing, _SingleOutput):
    """Outlier detection without labels, a replacement for `sklearn.svm.OneClassSVM`.

    The kernel's and the solver's parameters and attributes are those of `SVC`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the training rows' weight falls outside.

    Attributes
    ----------
    offset_ : array of shape (1,)
        `decision_function` is `score_samples` less this.

    Examples
    --------
    >>> from leansvm import OneClassSVM
    >>> OneClassSVM(nu=0.2, gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    nu: float = 0.5

    _rules: ClassVar = KernelEstimator._rules | {"nu": check.SHARE}

    def _solve(self, solver: Solver, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
        problem = one_class(rows, weights, self.nu)
        # The scores shrink with the sum of the coefficients, and a fixed gap would swamp them.
        found = solver.solve(problem, self.tol * min(1.0, problem.start.sum()))
        if np.any(found.coefficients < weights):
            # Within the gap, the boundary may lie anywhere. Only here is every row inside whose
            # coefficient is below its bound, which leaves at most nu of the weight outside.
            found = found._replace(intercept=found.top)
        return solver.condense(problem, found)

    def _tolerance(self) -> float:
        return self.tol * min(1.0, self.dual_coef_.sum())

    def fit(
        self, X: RowsLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model; `y` is ignored. A row's weight has the effect of repeating it."""
        y = None if belongs_on_cluster(self, X) else np.zeros(check.row_count(X))
        return self._fit(X, y, sample_weight)

    @lazy
    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows: positive inside, zero on the boundary, and negative for outliers."""
        scores = self._output(X)
        # Some training rows lie exactly on the boundary, and rounding must not choose their side.
        near = min(BOUNDARY * abs(self.offset_[0]), self.tol / 2)
        return np.where(np.abs(scores) <= near, 0.0, scores)
