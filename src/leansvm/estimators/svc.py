"""The support vector classifiers."""

import math
import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from leansvm.estimators.classifier import Calibrated, KernelClassifier
from leansvm.estimators.dask.input import fit_on_cluster, is_dask
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.binary import Binary, Start, WeightedRows
from leansvm.estimators.fitting.jobs import Fit, Solver
from leansvm.kernels.gram import ComputedGram, Gram
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contest
from leansvm.model.matrices import RowsLike
from leansvm.solvers.formulations import classification, nu_classification
from leansvm.solvers.pairs import Bulk, solve_pairs
from leansvm.solvers.problem import Status
from leansvm.solvers.tiny import TINY

# From here on, a Python call for each tiny pair costs more than compiling their own loop once.
_MANY_CLASSES = 12
# NuSVC divides by the level of its margin. These limit the sum of the resulting coefficients times
# a typical kernel value: where rounding would swamp a margin, and for the model that stands in.
_NO_MARGIN, _NARROWEST = 1e10, 1e7


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(KernelClassifier):
    """Support vector classifier, a replacement for `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. `float("inf")` asks for the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of rows and returns their kernel matrix.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto", "knn"} or float, default="scale"
        "scale" is 1 / (features * weighted variance of X), and "auto" is 1 / features. "knn" is
        1 / (2 sigma^2), with sigma the mean distance to the 7th nearest row of the same class.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest optimality gap to accept.
    class_weight : dict or "balanced", optional
        Multiplies C for each class. "balanced" gives all classes the same total weight.
    verbose : bool, default=False
        Show a progress bar on standard error.
    max_iter : int, default=-1
        The most solver steps for each binary problem. With -1 only a hopeless fit is cut short.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With many classes, return a score for each class or for each pair.
    break_ties : bool, default=False
        Settle tied votes by `decision_function`, not for the first class.
    multi_class : {"ovo", "ovr"}, default="ovo"
        Train a model for each pair of classes, or for each class against the rest.
    probability : bool, default=False
        Calibrate the scores on held-out rows, for `predict_proba`. `predict` and
        `decision_function` then follow each class's probability times its weight.
    random_state : int, optional
        Chooses the rows that calibration holds out. Fits repeat without it too.
    warm_start : bool, default=False
        Start from the last fit's coefficients, matched to the rows by position.
    n_jobs : int, optional
        Threads. By default, all cores that the process may use. The result does not depend on it.
    shrinking, cache_size
        Accepted as in scikit-learn, and without effect.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, coef_, \
intercept_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    gamma_ : float
        The value of gamma that was used.
    optimality_gap_ : float
        The largest violation of the optimality conditions, over all rows and binary problems.
    n_passes_ : float
        Kernel values computed, in units of one pass of all rows against the support vectors.
    margin_ : float, or an array with an entry for each binary problem
        The width of the margin, 2 / ||w||, in the kernel's feature space.
    n_on_margin_, n_inside_margin_ : array with an entry for each binary problem
        The counts of support vectors with coefficients below their bound, and at it.
    calibration_ : array of shape (binary problems, 2), or None
        The slope and offset that turn each raw score into log odds.
    calibration_weights_ : array with an entry for each class, or None
        What `predict` multiplies the probabilities by.

    Examples
    --------
    >>> from leansvm import SVC
    >>> model = SVC(kernel="linear").fit([[0, 0], [0, 1], [2, 0], [2, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5, 3], [1.5, 3]]).tolist()
    ['a', 'b']
    >>> round(model.margin_, 6)
    2.0
    """

    C: float = 1.0
    warm_start: bool = False

    _rules: ClassVar = KernelClassifier._rules | {
        "C": check.COST,
        "warm_start": check.FLAG,
    }

    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times.

        Dask arrays and data frames are fitted on the current client's cluster.
        """
        if is_dask(X):
            return fit_on_cluster(self, "fit_svc", X, y, sample_weight)
        return super().fit(X, y, sample_weight)

    def _earlier_starts(self) -> list[Start]:
        if (given := self.__dict__.pop("_starts", None)) is not None:
            return given
        return self._own_starts() if self.warm_start and hasattr(self, "support_") else []

    def _start_from(self, other: SVC, places: np.ndarray) -> None:
        """Let the next fit start from a model of the same classes, whose rows stand at `places`."""
        self._starts = [each._replace(support=places[each.support]) for each in other._own_starts()]

    def _own_starts(self) -> list[Start]:
        weights, starts = sparse.csc_array(self._weights()), []
        for k, (start, stop) in enumerate(pairwise(weights.indptr)):
            support, b = self.support_[weights.indices[start:stop]], weights.data[start:stop]
            bound = self.n_inside_margin_[k] > self.n_on_margin_[k]
            starts.append(Start(support, b, getattr(self, "_fitted_cost", None) if bound else None))
        return starts

    def _solve_in_bulk(self, gram: Gram, rows: WeightedRows) -> Bulk | None:
        contests = self._planned
        plain = (
            self.max_iter == -1
            and math.isfinite(self.C)
            and not getattr(gram, "is_delicate", False)
        )
        if not (plain and contests.pairwise and contests.n_classes >= _MANY_CLASSES):
            return None
        members = rows.members(contests.n_classes)
        if (
            not (isinstance(gram, ComputedGram) and gram.in_memory)
            or np.median([*map(len, members)]) > TINY / 2
        ):
            return None
        team = Team(thread_count(self.n_jobs))
        return solve_pairs(gram, members, self.C * rows.costs, self.tol, team)

    def _assemble(
        self, X: Any, codes: np.ndarray, parts: dict[int, Calibrated], solved: Bulk | None = None
    ) -> None:
        super()._assemble(X, codes, parts, solved)
        self._fitted_cost = float(self.C)

    def _solve(
        self, solver: Solver, binary: Binary, weights: np.ndarray, near: Start | None
    ) -> Fit:
        rows, signs, *_ = binary
        costs, guess = self.C * weights[rows], None
        if near is not None:
            guess = np.bincount(near.support, near.coefficients, minlength=len(weights))[rows]
            if near.cost is not None and math.isfinite(self.C):
                # Rounding must not leave those at a bound a hair inside it.
                guess = guess * (self.C / near.cost)
                guess = np.where(np.abs(guess) > costs * (1 - 1e-12), signs * costs, guess)
        fit = solver.fit(classification(rows, signs, costs, guess), self.tol)
        return self._separating(fit, binary.contest)

    def _separating(self, fit: Fit, contest: Contest) -> Fit:
        if math.isinf(self.C) and fit.solution.status is Status.DIVERGED:
            raise ValueError(
                f"{self._names(contest)} cannot be separated with this kernel, so there "
                "is no hard margin. Use a finite C."
            )
        return fit


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(KernelClassifier):
    """Support vector classifier that takes a share of rows in place of C.

    It replaces `sklearn.svm.NuSVC`. The other parameters, and the attributes, are those of `SVC`,
    without `warm_start`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the weight is inside the margin, and at least this share is on
        support vectors. Where the classes overlap too much for that to leave a margin, the least
        nu that does is used, with a warning.

    Examples
    --------
    >>> from leansvm import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[4.5]])
    array(['high'], dtype='<U4')
    """

    nu: float = 0.5

    _rules: ClassVar = KernelClassifier._rules | {"nu": check.SHARE}

    def _feasible_nu(self, binary: Binary, totals: np.ndarray, near: Start | None) -> float:
        """Both sides' coefficients have the same sum, so the lighter side limits nu."""
        factors, (positive, negative) = self.class_weight_, binary.contest
        other = np.delete(factors, positive).max() if negative is None else factors[negative]
        plain = totals / [factors[positive], other]
        weighted, unweighted = (2 * each.min() / each.sum() for each in (totals, plain))
        # Class weights may raise the limit. Where they lower it, nu is lowered to it.
        limit = max(weighted, unweighted)
        # A fold, which comes `near` a whole fit, may be a little less even than the whole.
        if near is None and self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible. {self._names(binary.contest)} are so unequal in "
                f"size that nu can be at most {limit:.4g}."
            )
        return min(self.nu, weighted)

    def _solve(
        self, solver: Solver, binary: Binary, weights: np.ndarray, near: Start | None
    ) -> Fit:
        rows, signs, *_ = binary
        weights = weights[rows]
        totals = np.array([weights[signs > 0].sum(), weights[signs < 0].sum()])
        if not totals.all():  # A class without weight loses everywhere, whatever the formulation.
            return solver.fit(classification(rows, signs, weights), self.tol)
        problem = nu_classification(rows, signs, weights, self._feasible_nu(binary, totals, near))

        # The scores are divided by the level of the margin, and so is the gap. A small nu has a
        # low level, which only becomes known as the gap closes.
        typical = float(np.median(solver.gram.sizes[rows])) ** 2 or 1.0
        least = np.abs(problem.start).sum() * typical / _NO_MARGIN
        tol, steps, values = self.tol, 0, 0
        while True:
            found = solver.solve(problem, tol)
            steps, values, level = steps + found.steps, values + found.kernel_values, -found.offset
            # As in LIBSVM, a kernel that is not positive semidefinite may have a negative level.
            size = level if solver.gram.definite else abs(level)
            if found.gap < self.tol * size or found.status is not Status.OPTIMAL or not found.gap:
                break
            if size + found.gap < least:
                break
            tol = min(found.gap, self.tol * max(size, found.gap / 10)) / 2
            problem = problem._replace(start=found.coefficients)

        if size <= least or (found.status is not Status.STEP_LIMIT and size <= 10 * found.gap):
            fit = self._narrowest(solver, binary, weights, typical, warn=near is None)
        else:
            status = Status.OPTIMAL if found.gap <= self.tol * size else found.status
            fit = solver.condense(problem, found)
            solution = fit.solution.scaled(1 / level)._replace(
                status=status, steps=0, kernel_values=0
            )
            fit = fit._replace(coefficients=fit.coefficients / level, solution=solution)
        steps, values = steps + fit.solution.steps, values + fit.solution.kernel_values
        return fit._replace(solution=fit.solution._replace(steps=steps, kernel_values=values))

    def _narrowest(
        self, solver: Solver, binary: Binary, weights: np.ndarray, typical: float, warn: bool
    ) -> Fit:
        """The model at the least nu that leaves a margin, which is the soft margin at a high C."""
        costs = weights * (_NARROWEST / typical / weights.sum())
        fit = solver.fit(classification(binary.rows, binary.signs, costs), self.tol)
        if warn:
            warnings.warn(
                f"{self._names(binary.contest)} overlap too much for nu={self.nu:g} to leave a "
                f"margin, so nu={np.abs(fit.coefficients).sum() / costs.sum():.3g} is used.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return fit
