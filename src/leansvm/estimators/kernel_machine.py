"""What every kernel estimator does: resolve the kernel, solve its problems, and score rows."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators import validation as check
from leansvm.estimators.progress import gap_bar
from leansvm.kernels.expansion import Expansion
from leansvm.kernels.gram import ComputedGram, GivenGram, Gram, Kernel
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.rows import Matrix, as_dense
from leansvm.kernels.threads import Team, thread_count
from leansvm.solvers.outer import TINY, solve
from leansvm.solvers.problem import Problem, Solution, Status

RULES = {
    "kernel": check.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
    | check.Rule(callable, "a function"),
    "degree": check.whole_from(0),
    "gamma": check.one_of("scale", "auto") | check.NOT_NEGATIVE,
    "coef0": check.number(np.isfinite, "a finite number"),
    "tol": check.POSITIVE,
    "shrinking": check.FLAG,
    "cache_size": check.POSITIVE,
    "verbose": check.FLAG | check.whole_from(0),
    "max_iter": check.whole_from(-1),
    "warm_start": check.FLAG,
    "n_jobs": check.JOBS,
}

# Numbers held for one batch of rows being scored.
_BATCH = 2**23


class KernelMachine(BaseEstimator):
    """The base of the kernel estimators. A subclass states its problems and lays out the results."""

    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    verbose: bool
    max_iter: int
    n_jobs: int | None
    intercept_: np.ndarray

    def _weights(self) -> sparse.csr_array:
        """The coefficients, with a line for each support vector and a column for each output."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        if callable(self.kernel):  # It may compare things that are not numbers, such as strings.
            check_consistent_length(X, y)
            return X, y
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return check.training_data(self, X, y)

    def _gram(self, X: Any, weights: np.ndarray) -> Gram:
        if callable(self.kernel) or self.kernel == "precomputed":
            self.gamma_ = 0.0
            matrix = self._call_kernel(X, X) if callable(self.kernel) else X
            if matrix.shape != (len(weights), len(weights)):
                raise ValueError(
                    "Precomputed matrix must be a square matrix. "
                    f"Input is a {matrix.shape[0]}x{matrix.shape[1]} matrix."
                )
            return GivenGram(matrix)
        if self.kernel == "linear":
            self.gamma_ = 1.0
            return LinearGram(X)
        if self.gamma == "scale":
            self.gamma_ = 1 / (X.shape[1] * spread) if (spread := _variance(X, weights)) else 1.0
        else:
            self.gamma_ = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return ComputedGram(self._kernel(), X)

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.coef0, self.degree)

    def _call_kernel(self, A: Any, B: Any) -> np.ndarray:
        return check_array(as_dense(self.kernel(A, B)), dtype=np.float64, input_name="kernel")

    def _solve(self, gram: Gram, problems: Sequence[Problem]) -> list[Solution]:
        """Solve side by side if there are many problems, and else one by one on all threads."""
        team = Team(thread_count(self.n_jobs))
        sizes = [len(problem.rows) for problem in problems]
        many = len(problems) >= 2 * team.size and max(sizes) ** 2 * gram.cost > 1e7
        inner = team.alone() if many else team
        max_steps = None if self.max_iter == -1 else self.max_iter
        order = np.argsort(sizes, kind="stable")[::-1].tolist()

        with gap_bar(len(problems), self.tol, self.verbose) as report:

            def run(k: int) -> Solution:
                found = solve(
                    gram, problems[k], self.tol, inner, max_steps, lambda gap: report(k, gap)
                )
                report(k, 0.0)
                return found

            found = team.map(run, order) if many else [run(k) for k in order]
        solutions = [found[place] for place in np.argsort(order)]
        supports = [np.count_nonzero(solution.coefficients) for solution in solutions]
        one_pass = max(1, sum(map(gram.effort, sizes, supports)))
        self.n_passes_ = float(sum(solution.kernel_values for solution in solutions) / one_pass)
        return solutions

    def _record(self, X: Any, support: np.ndarray, solutions: Sequence[Solution]) -> None:
        """Set the attributes that all kernel estimators share, and warn of a poor solution."""
        self.support_ = support.astype(np.int32)
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
        if callable(self.kernel):
            self._support_rows = _safe_indexing(X, support)
        if callable(self.kernel) or self.kernel == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
        else:
            self.support_vectors_ = (
                sparse.csr_matrix(X[support]) if sparse.issparse(X) else X[support]
            )
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        self.optimality_gap_ = max(solution.gap for solution in solutions)
        self._scorer = _Scorer()

        worst = max(solutions, key=lambda solution: solution.gap)
        self.fit_status_ = int(worst.status is not Status.OPTIMAL)
        if self.fit_status_:
            if worst.status is not Status.STEP_LIMIT:
                cause = "float64 cannot resolve a smaller one on this problem"
            elif self.max_iter == -1:
                cause = "the problem is too ill-conditioned"
            else:
                cause = f"the solver terminated early (max_iter={self.max_iter})"
            warnings.warn(
                f"The optimality gap is {worst.gap:.2g}, above tol={self.tol:g}: {cause}. Consider "
                "scaling the features, as StandardScaler does, or a lower C, gamma or degree.",
                ConvergenceWarning,
                stacklevel=3,
            )

    @cached_property
    def _scorer(self) -> "_Scorer":
        return _Scorer()

    @property
    def coef_(self) -> Matrix:
        """The weight vectors of a linear model, a line for each output."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._weights().T @ self.support_vectors_
        return sparse.csr_matrix(coef) if sparse.issparse(coef) else coef

    def _score(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Pass the outputs for X through `finish`, in batches, so that memory stays flat."""
        if not hasattr(self, "support_"):
            check_is_fitted(self, "support_")
        if not callable(self.kernel):
            X = check.rows_to_score(self, X)
        if self._scorer.sums is None:
            self._scorer.sums = self._summation()
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        width = len(self.support_) if callable(self.kernel) else min(self.n_features_in_, 1024)
        size = max(1, _BATCH // (width + len(self.intercept_)))
        if self.kernel == "linear":  # Nothing the size of the rows is made.
            size = _BATCH // len(self.intercept_) + 1
        results = []
        for start in range(0, count, size):
            batch = X if count <= size else _safe_indexing(X, slice(start, start + size))
            outputs = self._scorer.sums(batch, Team(thread_count(self.n_jobs))) + self.intercept_
            if not np.isfinite(outputs).all():
                raise ValueError("The kernel overflows on these rows. Are they scaled as in fit?")
            results.append(finish(outputs))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _summation(self) -> Callable[[Any, Team], np.ndarray]:
        """The function from rows to outputs without their intercepts."""
        if self.kernel == "linear":
            columns = np.ascontiguousarray(as_dense(self.coef_).T)
            return lambda X, team: X @ columns
        weights = self._weights()
        if callable(self.kernel):
            return lambda X, team: self._call_kernel(X, self._support_rows) @ weights
        if self.kernel == "precomputed":
            return lambda X, team: as_dense(X[:, self.support_]) @ weights
        error = 0.0 if len(self.support_) <= TINY else self.tol / 2
        return Expansion(self._kernel(), self.support_vectors_, weights, error)


class _Scorer:
    """Holds what prediction prepares on first use. Copies and pickles start empty."""

    sums: Callable[[Any, Team], np.ndarray] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Scorer, ()


def _variance(X: Matrix, weights: np.ndarray) -> float:
    """The variance of all entries, with each row counted as often as its weight."""
    shares = weights / (weights.sum() * X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X @ np.ones(X.shape[1]) if sparse.issparse(X) else np.einsum("ij->i", X)
        squares = X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        mean, square = np.sum(shares * sums), np.sum(shares * np.ravel(squares))
    if not np.isfinite(square):
        raise ValueError("The squares of these features overflow. Scale them.")
    if square - mean**2 < 1e-6 * square:  # The subtraction would lose most of its digits.
        centred = as_dense(X) - mean
        variance = np.sum(shares * np.einsum("ij,ij->i", centred, centred))
        return float(variance) if variance > 1e-28 * square else 0.0
    return float(square - mean**2)
