"""The support vector classifiers."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from leansvm.estimators import validation as check
from leansvm.estimators.classifier import Binary, KernelClassifier, Part
from leansvm.estimators.dask_input import fit_on_cluster, is_dask
from leansvm.estimators.jobs import Fit, Solver
from leansvm.solvers.formulations import classification, nu_classification
from leansvm.solvers.problem import Status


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
        `decision_function` then follow the probabilities.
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times.

        Dask arrays and data frames are fitted on the current client's cluster.
        """
        if is_dask(X):
            return fit_on_cluster(self, "fit_svc", X, y, sample_weight)
        return super().fit(X, y, sample_weight)

    def _earlier_parts(self) -> list[Part]:
        return getattr(self, "_parts", []) if self.warm_start else []

    def _solve(self, solver: Solver, binary: Binary, weights: np.ndarray, near: Fit | None) -> Fit:
        rows, signs, *_ = binary
        costs, guess = self.C * weights[rows], None
        if near is not None:
            # Where most coefficients were at their bounds, they follow the bounds to a new C.
            follow = math.isfinite(self.C) and 2 * np.count_nonzero(near.fills == 1) > len(
                near.fills
            )
            known = near.fills * np.sign(near.coefficients) if follow else near.coefficients
            guess = np.bincount(near.support, known, minlength=len(weights))[rows]
            guess = guess * costs if follow else guess
        fit = solver.fit(classification(rows, signs, costs, guess), self.tol)
        return self._separating(fit, binary.positive, binary.negative)

    def _separating(self, fit: Fit, positive: int, negative: int | None) -> Fit:
        if math.isinf(self.C) and fit.solution.status is Status.DIVERGED:
            raise ValueError(
                f"{self._names(positive, negative)} cannot be separated with this kernel, so there "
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
        support vectors.

    Examples
    --------
    >>> from leansvm import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[4.5]])
    array(['high'], dtype='<U4')
    """

    nu: float = 0.5

    _rules: ClassVar = KernelClassifier._rules | {"nu": check.SHARE}

    def _feasible_nu(self, binary: Binary, totals: np.ndarray, near: Fit | None) -> float:
        """Both sides' coefficients have the same sum, so the lighter side limits nu."""
        factors = self.class_weight_
        others = np.delete(factors, binary.positive).max()
        plain = totals / [
            factors[binary.positive],
            others if binary.negative is None else factors[binary.negative],
        ]
        weighted, unweighted = (2 * each.min() / each.sum() for each in (totals, plain))
        # Class weights may raise the limit. Where they lower it, nu is lowered to it.
        limit = max(weighted, unweighted)
        # A fold, which comes `near` a whole fit, may be a little less even than the whole.
        if near is None and self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible. {self._names(*binary[2:])} are so unequal in "
                f"size that nu can be at most {limit:.4g}."
            )
        return min(self.nu, weighted)

    def _solve(self, solver: Solver, binary: Binary, weights: np.ndarray, near: Fit | None) -> Fit:
        rows, signs, *_ = binary
        weights = weights[rows]
        totals = np.array([weights[signs > 0].sum(), weights[signs < 0].sum()])
        if not totals.all():  # A class without weight loses everywhere, whatever the formulation.
            return solver.fit(classification(rows, signs, weights), self.tol)
        problem = nu_classification(rows, signs, weights, self._feasible_nu(binary, totals, near))

        # The scores are divided by the level of the margin, and so is the gap. A small nu has a
        # low level, which only becomes known as the gap closes.
        tol, steps, values = self.tol, 0, 0
        while True:
            found = solver.solve(problem, tol)
            steps, values, level = steps + found.steps, values + found.kernel_values, -found.offset
            if found.gap < self.tol * level or found.status is not Status.OPTIMAL or not found.gap:
                break
            tol = min(found.gap, self.tol * max(level, found.gap / 10)) / 2
            problem = problem._replace(start=found.coefficients)
        if level <= (0 if found.status is Status.STEP_LIMIT else 10 * found.gap):
            raise ValueError(
                f"{self._names(*binary[2:])} overlap too much for nu={self.nu:g}: the best model "
                "has no margin. Raise nu."
            )
        fit = solver.condense(problem, found)
        solution = fit.solution._replace(
            intercept=found.intercept / level,
            gap=found.gap / level,
            squared_norm=found.squared_norm / level**2,
            steps=steps,
            kernel_values=values,
            status=Status.OPTIMAL if found.gap <= self.tol * level else found.status,
        )
        return fit._replace(coefficients=fit.coefficients / level, solution=solution)
