"""What every kernel estimator does: resolve the kernel, record the solution, and score rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, is_outlier_detector
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators import validation as check
from leansvm.estimators.gamma import resolve_gamma
from leansvm.estimators.jobs import Fit
from leansvm.kernels.expansion import Expansion
from leansvm.kernels.gram import Gram, Kernel
from leansvm.kernels.linear import gram_of
from leansvm.kernels.matrices import Matrix, as_dense, well_formed
from leansvm.kernels.stored import GivenGram
from leansvm.kernels.threads import Team, thread_count
from leansvm.solvers.problem import Status
from leansvm.solvers.tiny import TINY

# Numbers held for one batch of rows being scored.
_BATCH = 2**23


@dataclass(kw_only=True, eq=False, repr=False)
class KernelMachine(BaseEstimator):
    """The base of the kernel estimators, with the parameters that they share (see `SVC`)."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    n_jobs: int | None = None

    _rules: ClassVar = {
        "kernel": check.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
        | check.Rule(callable, "a function"),
        "degree": check.whole_from(0, 2**31),
        "gamma": check.one_of("scale", "auto", "knn") | check.NOT_NEGATIVE,
        "coef0": check.number(np.isfinite, "a finite number"),
        "tol": check.POSITIVE,
        "shrinking": check.FLAG,
        "cache_size": check.POSITIVE,
        "verbose": check.FLAG | check.whole_from(0),
        "max_iter": check.whole_from(-1),
        "n_jobs": check.JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        if callable(self.kernel):  # It may compare things that are not numbers, such as strings.
            check_consistent_length(well_formed(X), y)
            return X, y
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return check.training_data(self, X, y)

    def _gram(self, X: Any, weights: np.ndarray, codes: np.ndarray) -> Gram:
        if callable(self.kernel) or self.kernel == "precomputed":
            self.gamma_ = 0.0
            matrix = self._call_kernel(X, X) if callable(self.kernel) else X
            if matrix.shape != (len(weights), len(weights)):
                raise ValueError(
                    "Precomputed matrix must be a square matrix. "
                    f"Input is a {matrix.shape[0]}x{matrix.shape[1]} matrix."
                )
            return GivenGram(matrix)
        linear = self.kernel == "linear"
        self.gamma_ = 1.0 if linear else resolve_gamma(self.gamma, X, weights, codes)
        return gram_of(self._kernel(), X, movable=not is_outlier_detector(self))

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.coef0, self.degree)

    def _call_kernel(self, A: Any, B: Any) -> np.ndarray:
        matrix = as_dense(well_formed(self.kernel(A, B)))
        return check_array(matrix, dtype=np.float64, input_name="kernel")

    def _record(
        self, X: Any, support: np.ndarray, dual_coef: np.ndarray, fits: Sequence[Fit]
    ) -> None:
        """Set the attributes that all kernel estimators share, and warn of a poor solution."""
        self.support_ = support.astype(np.int32)
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
        if callable(self.kernel):
            self._support_rows = _safe_indexing(X.tocsr() if sparse.issparse(X) else X, support)
        self.dual_coef_: Matrix = dual_coef
        if callable(self.kernel) or self.kernel == "precomputed":
            self.support_vectors_: Matrix = np.empty((0, 0))
        elif sparse.issparse(X):
            self.support_vectors_, self.dual_coef_ = _as_csr(X[support]), _as_csr(dual_coef)
        else:
            self.support_vectors_ = X[support]
        solutions = [fit.solution for fit in fits]
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.optimality_gap_ = max(solution.gap for solution in solutions)
        one_pass = max(1, sum(fit.one_pass for fit in fits))
        self.n_passes_ = sum(solution.kernel_values for solution in solutions) / one_pass
        self._scorer = _Scorer()
        vars(self).pop("coef_", None)
        if any(solution.plane is not None for solution in solutions):
            coef = np.array(as_dense(self.coef_))
            for line, solution in zip(coef, solutions, strict=True):
                line[:] = line if solution.plane is None else solution.plane
            vars(self)["coef_"] = _as_csr(coef) if sparse.issparse(X) else coef

        worst = max(solutions, key=lambda each: (each.status is not Status.OPTIMAL, each.gap))
        self.fit_status_ = int(worst.status is not Status.OPTIMAL)
        if self.fit_status_:
            if worst.status is not Status.STEP_LIMIT:
                cause = "float64 cannot resolve a smaller one on this problem"
            elif self.max_iter == -1:
                cause = "the problem is too ill-conditioned"
            else:
                cause = f"the solver terminated early (max_iter={self.max_iter})"
            warnings.warn(
                f"The optimality gap may be {worst.gap:.2g}, above tol={self.tol:g}: {cause}. "
                "Consider scaling the features, as StandardScaler does, or a lower C, gamma or "
                "degree.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_scorer"}

    @cached_property
    def _scorer(self) -> _Scorer:
        return _Scorer()

    def _weights(self) -> sparse.csr_array:
        """The coefficients, with a line for each support vector and a column for each output."""
        return sparse.csr_array(self.dual_coef_.T)

    @property
    def coef_(self) -> Matrix:
        """The weight vectors of a linear model, a line for each output."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        # A fit keeps it only where the dual coefficients give it too roughly.
        coef = vars(self).get("coef_")
        coef = self._weights().T @ self.support_vectors_ if coef is None else coef.copy()
        coef = _as_csr(coef) if sparse.issparse(coef) else coef
        # It is computed anew each time, so a change to it would be lost without a word.
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _score(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Pass the outputs for X through `finish`, in batches, so that memory stays flat."""
        if not hasattr(self, "support_"):
            check_is_fitted(self, "support_")
        X = well_formed(X) if callable(self.kernel) else check.rows_to_score(self, X)
        if self._scorer.sums is None:
            self._scorer.sums = self._summation()
        count = check.row_count(X)
        width = len(self.support_) if callable(self.kernel) else min(self.n_features_in_, 1024)
        size = max(1, _BATCH // (width + len(self.intercept_)))
        if self._has_few_planes():  # Nothing the size of the rows is made.
            size = _BATCH // len(self.intercept_) + 1
        results = []
        for start in range(0, count, size):
            batch = X if count <= size else _safe_indexing(X, slice(start, start + size))
            outputs = self._scorer.sums(batch, Team(thread_count(self.n_jobs)))
            outputs += self.intercept_
            if not np.isfinite(outputs).all():
                raise ValueError("The kernel overflows on these rows. Are they scaled as in fit?")
            results.append(finish(outputs))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _has_few_planes(self) -> bool:
        """Whether to score by `coef_`, which for many wide, sparse classes takes gigabytes."""
        if self.kernel != "linear":
            return False
        room = _BATCH + 10 * self.support_vectors_.size
        return "coef_" in vars(self) or len(self.intercept_) * self.n_features_in_ <= room

    def _summation(self) -> Callable[[Any, Team], np.ndarray]:
        """The function from rows to outputs without their intercepts."""
        if self._has_few_planes():
            columns = np.ascontiguousarray(as_dense(self.coef_).T)
            return lambda X, team: X @ columns
        weights = self._weights()
        if not weights.shape[0]:
            return lambda X, team: np.zeros((check.row_count(X), weights.shape[1]))
        if callable(self.kernel):
            return lambda X, team: self._call_kernel(X, self._support_rows) @ weights
        if self.kernel == "precomputed":
            return lambda X, team: as_dense(X[:, self.support_]) @ weights
        error = 0.0 if len(self.support_) <= TINY or self.kernel == "linear" else self._tolerance()
        expansion = Expansion(self._kernel(), self.support_vectors_, weights, error)
        return (
            partial(expansion, decisive=-self.intercept_[0])
            if is_outlier_detector(self)
            else expansion
        )

    def _tolerance(self) -> float:
        """The largest error to accept in a score."""
        return self.tol


def _as_csr(X: Matrix) -> Matrix:
    """A CSR matrix or array, as scikit-learn is set to give."""
    wants_arrays = get_config()["sparse_interface"] == "sparray"
    return sparse.csr_array(X) if wants_arrays else sparse.csr_matrix(X)


class _Scorer:
    """Holds what prediction prepares on first use."""

    sums: Callable[[Any, Team], np.ndarray] | None = None
