"""What the kernel classifiers share: binary problems from many classes."""

# To evaluate annotations would import the solvers, which a prediction does not need.
from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state

from leansvm.estimators.dask.input import belongs_on_cluster, fit_on_cluster
from leansvm.estimators.deciding import Deciding
from leansvm.estimators.fitting import calibration
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.binary import (
    Binary,
    BinaryProblem,
    LocalProblem,
    Start,
    WeightedRows,
)
from leansvm.estimators.fitting.geometry import record_margins
from leansvm.estimators.fitting.jobs import Fit, Solver, run_jobs
from leansvm.estimators.kernel_estimator import KernelEstimator
from leansvm.kernels.gram import Gram
from leansvm.model.contests import Contest, Contests
from leansvm.model.matrices import RowsLike, as_dense
from leansvm.solvers.pairs import Bulk
from leansvm.solvers.problem import OUTCOME


class Calibrated(NamedTuple):
    """What a binary problem adds to the model."""

    fit: Fit
    #: The slope and offset that calibrate its scores.
    sigmoid: tuple[float, float] | None


@dataclass(kw_only=True, eq=False, repr=False)
class KernelClassifier(Deciding, KernelEstimator):
    """The base of `SVC` and `NuSVC`, which differ in how they solve one binary problem."""

    probability: bool = False
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    multi_class: str = "ovo"
    random_state: check.Seed = None

    _rules: ClassVar = KernelEstimator._rules | {
        "probability": check.FLAG
        | check.Rule(check.one_of("deprecated").holds, "scikit-learn's default"),
        "class_weight": check.CLASS_WEIGHT,
        "decision_function_shape": check.one_of("ovr", "ovo"),
        "break_ties": check.FLAG,
        "multi_class": check.one_of("ovo", "ovr"),
    }

    def _solve(
        self, solver: Solver, binary: Binary, weights: np.ndarray, near: Start | None
    ) -> Fit:
        """Solve a problem. `weights` are those of all rows, and `near` is a start."""
        raise NotImplementedError

    @check.in_one_step
    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        if belongs_on_cluster(self, X):
            return fit_on_cluster(self, "fit_classifier", X, y, sample_weight)
        check.check_parameters(self, self._rules)
        earlier = dict(enumerate(self._earlier_starts()))
        X, y = self._training_data(X, y)
        weights = check.row_weights(sample_weight, len(y))
        self.classes_, codes, self.class_weight_ = check.encode_labels(
            y, weights, self.class_weight
        )
        return self._fit_gram(X, self._gram(X, weights, codes), codes, weights, earlier)

    def _fit_gram(
        self, X: Any, gram: Gram, codes: np.ndarray, weights: np.ndarray, earlier: dict[int, Start]
    ) -> Self:
        """The rest of `fit`, wherever the rows are."""
        rows = self._rows(codes, weights, self.class_weight_)
        solved = None if earlier or self._calibrates else self._solve_in_bulk(gram, rows)
        left = (
            np.arange(len(self._planned))
            if solved is None
            else np.flatnonzero(np.isnan(solved.outcomes["gap"]))
        )
        binaries = rows.binaries(self._planned, left)

        def job(solver: Solver, k: int) -> Calibrated:
            return self._part(LocalProblem(self._solve, solver, binaries[k], rows), earlier.get(k))

        solves = 1 + self._calibrates * calibration.fold_count(len(self.classes_))
        parts = run_jobs(self, gram, [binary.rows for binary in binaries], job, solves)
        self._assemble(X, codes, dict(zip(left.tolist(), parts, strict=True)), solved)
        return self

    def _solve_in_bulk(self, gram: Gram, rows: WeightedRows) -> Bulk | None:
        """Solve many problems at once, if there is a way. `_solve` gets those that are left."""
        return None

    @property
    def _calibrates(self) -> bool:
        # scikit-learn's default, a word, stands for False.
        return not isinstance(self.probability, str) and bool(self.probability)

    @property
    def _planned(self) -> Contests:
        """The problems that the parameters ask for."""
        return Contests.of(len(self.classes_), self.multi_class)

    @property
    def _contests(self) -> Contests:
        """The problems that were fitted, whatever has been set since."""
        return Contests(len(self.classes_), self.dual_coef_.shape[0] < len(self.classes_))

    def _calibrate_apart(self, groups: np.ndarray | None) -> None:
        """In the next fit, let calibration split no group of rows."""
        self._groups = groups

    def _earlier_starts(self) -> list[Start]:
        return []

    def _names(self, contest: Contest) -> str:
        """The classes of a problem, for a message."""
        names = [repr(name) for name in self.classes_.tolist()]
        if contest.negative is None:
            return f"The class {names[contest.positive]} and the rest"
        first, second = sorted([contest.positive, contest.negative])
        return f"The classes {names[first]} and {names[second]}"

    def _fold_seed(self) -> int | None:
        """The seed of calibration's folds, if that is wanted."""
        if not self._calibrates:
            return None
        state = self.random_state
        return 0 if state is None else check_random_state(state).randint(2**31)

    def _rows(
        self, codes: np.ndarray, weights: np.ndarray, class_weights: np.ndarray
    ) -> WeightedRows:
        sizes = np.bincount(codes, weights > 0, len(class_weights))
        groups = self.__dict__.pop("_groups", None)
        return WeightedRows.of(codes, weights, class_weights, sizes, self._fold_seed(), groups)

    def _part(self, problem: BinaryProblem, near: Start | None) -> Calibrated:
        """Fit a problem and calibrate it, wherever its rows are."""
        fit = problem.fit(near)
        if problem.contest.negative is None and not problem.has_positives:
            fit = fit._replace(solution=fit.solution._replace(intercept=np.finfo(float).min))
        if not self._calibrates:
            return Calibrated(fit, None)
        folds = range(-1, calibration.fold_count(len(self.classes_)))
        held = np.hstack([problem.held_out(fit, fold) for fold in folds])
        return Calibrated(fit, calibration.fit_sigmoid(*held))

    def _calibrate_on(self, X: Any, codes: np.ndarray) -> None:
        """Calibrate a fitted model anew, on rows of which it was trained on few."""
        scores = self._score(X, np.asarray)
        rows = self._rows(codes, np.ones(len(codes)), self.class_weight_)
        sigmoids = [
            calibration.fit_sigmoid(scores[own, k], signs, rows.weights[own], rows.costs[own])
            for k, (own, signs, _) in enumerate(rows.binaries(self._contests))
        ]
        self.calibration_ = np.array(sigmoids)

    def _assemble(
        self, X: Any, codes: np.ndarray, parts: dict[int, Calibrated], solved: Bulk | None = None
    ) -> None:
        """Set the fitted attributes."""
        fits, contests = {k: part.fit for k, part in parts.items()}, self._planned
        used = np.zeros(len(codes), bool) if solved is None else solved.coefficients.any(axis=0)
        for fit in fits.values():
            used[fit.support] = True
        support = np.flatnonzero(used)[np.argsort(codes[used], kind="stable")]
        places = np.empty(len(codes), np.int64)
        places[support] = np.arange(len(support))
        if solved is None:
            dual_coef = np.zeros((contests.n_lines, len(support)))
            outcomes = np.zeros(len(contests), OUTCOME)
        else:
            dual_coef, outcomes = solved.coefficients.take(support, axis=1), solved.outcomes
        for k, fit in fits.items():
            lines = contests.lines(contests[k], codes[fit.support])
            dual_coef[lines, places[fit.support]], outcomes[k] = fit.coefficients, fit.outcome
        self.n_support_ = np.bincount(codes[support], minlength=contests.n_classes).astype(np.int32)
        self._record(X, support, dual_coef, outcomes, fits)
        self.n_iter_ = outcomes["steps"].copy()
        record_margins(self, outcomes["squared_norm"], outcomes["n_free"], outcomes["n_bound"])
        sigmoids = [part.sigmoid for part in parts.values()]
        self.calibration_ = np.array(sigmoids) if self._calibrates else None
        self.calibration_weights_ = self.class_weight_ if self._calibrates else None

    def _weights(self) -> sparse.csr_array:
        codes = np.repeat(np.arange(len(self.classes_)), self.n_support_)
        return self._contests.weights(as_dense(self.dual_coef_), codes)

    @property
    def _present(self) -> np.ndarray:
        return self.n_support_ > 0
