"""What every kernel estimator does: resolve the kernel, record the solution, and score rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, is_outlier_detector
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.gamma import resolve_gamma
from leansvm.estimators.fitting.jobs import Fit
from leansvm.kernels.gram import Gram
from leansvm.kernels.linear import gram_of
from leansvm.kernels.scoring import Leeway, Scorer
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, as_dense, is_sparse, well_formed
from leansvm.solvers.problem import Status

# Up to so many vectors, scores in float64 cost next to nothing.
_FEW_VECTORS = 200


@dataclass(kw_only=True, eq=False, repr=False)
class KernelEstimator(BaseEstimator):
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
        if self.kernel == "precomputed" and is_sparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return check.training_data(self, X, y, compact=self.kernel != "precomputed")

    def _gram(self, X: Any, weights: np.ndarray, codes: np.ndarray) -> Gram:
        self.gamma_ = float(self.kernel == "linear")
        if self.kernel in ("rbf", "poly", "sigmoid"):
            self.gamma_ = resolve_gamma(self.gamma, X, weights, codes)
        team = Team(thread_count(self.n_jobs))
        return gram_of(self._kernel(), X, not is_outlier_detector(self), team)

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.coef0, self.degree)

    def _record(
        self,
        X: Any,
        support: np.ndarray,
        dual_coef: np.ndarray,
        outcomes: np.ndarray,
        fits: dict[int, Fit],
    ) -> None:
        """Set the attributes that all kernel estimators share, and warn of a poor solution.

        Each problem has a line of `outcomes`. One without a fit is optimal, and needs no plane.
        """
        self.support_ = support.astype(np.int32)
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
        if callable(self.kernel):
            self._support_rows = _safe_indexing(X.tocsr() if is_sparse(X) else X, support)
        self.dual_coef_: Matrix = dual_coef
        if callable(self.kernel) or self.kernel == "precomputed":
            self.support_vectors_: Matrix = np.empty((0, 0))
        elif is_sparse(vectors := X[support].astype(float, copy=False)):
            self.support_vectors_, self.dual_coef_ = _as_csr(vectors), _as_csr(dual_coef)
        else:
            self.support_vectors_ = vectors
        solutions = {k: fit.solution for k, fit in fits.items()}
        self.intercept_ = outcomes["intercept"].copy()
        self.optimality_gap_ = float(outcomes["gap"].max())
        self.n_passes_ = float(outcomes["kernel_values"].sum() / max(1, outcomes["one_pass"].sum()))
        self._prepared: list[Scorer] = []
        self.__dict__.pop("coef_", None)
        if planes := {k: each.plane for k, each in solutions.items() if each.plane is not None}:
            coef = np.array(as_dense(self.coef_))
            coef[list(planes)] = list(planes.values())
            self.__dict__["coef_"] = _as_csr(coef) if is_sparse(self.support_vectors_) else coef

        short = [each for each in solutions.values() if each.status is not Status.OPTIMAL]
        self.fit_status_ = int(bool(short))
        if short:
            worst = max(short, key=lambda each: each.gap)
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
        """Copies and pickles leave out what prediction prepares on first use."""
        return {
            name: value for name, value in super().__getstate__().items() if name != "_prepared"
        }

    def _weights(self) -> sparse.csr_array:
        return sparse.csr_array(self.dual_coef_.T)

    def _machine(self) -> Machine:
        # A fit keeps its planes only where the dual coefficients give them too roughly.
        if (planes := self.__dict__.get("coef_")) is not None:
            return Machine.of_planes(planes, self.intercept_)
        if self.kernel == "precomputed":
            return Machine.of_columns(
                self.support_, self.shape_fit_[0], self._weights(), self.intercept_
            )
        vectors = self._support_rows if callable(self.kernel) else self.support_vectors_
        return Machine(self._kernel(), vectors, self._weights(), self.intercept_)

    @property
    def coef_(self) -> Matrix:
        """The weight vectors of a linear model, a line for each output."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._machine().planes
        coef = _as_csr(coef) if is_sparse(coef) else coef
        # It is computed anew each time, so a change to it would be lost without a word.
        (coef.data if is_sparse(coef) else coef).flags.writeable = False
        return coef

    def _score(
        self, X: Any, finish: Callable[[np.ndarray], np.ndarray], leeway: Leeway | None = None
    ) -> np.ndarray:
        if not hasattr(self, "support_"):
            check_is_fitted(self, "support_")
        X = well_formed(X) if callable(self.kernel) else check.rows_to_score(self, X, compact=True)
        if not (prepared := self.__dict__.setdefault("_prepared", [])):
            error = 0.0 if len(self.support_) <= _FEW_VECTORS else self._tolerance()
            prepared.append(Scorer(self._machine(), error, signed=is_outlier_detector(self)))
        return prepared[0](X, Team(thread_count(self.n_jobs)), finish, leeway)

    def _tolerance(self) -> float:
        """The largest error to accept in a score."""
        return self.tol


def _as_csr(X: Matrix) -> Matrix:
    """A CSR matrix or array, as scikit-learn is set to give."""
    wants_arrays = get_config()["sparse_interface"] == "sparray"
    return sparse.csr_array(X) if wants_arrays else sparse.csr_matrix(X)
