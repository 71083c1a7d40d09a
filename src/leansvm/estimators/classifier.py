"""What the kernel classifiers share: binary problems from many classes, and classes from scores."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from leansvm.estimators import calibration
from leansvm.estimators import validation as check
from leansvm.estimators.dask_input import ScoresDask, lazy
from leansvm.estimators.geometry import record_margins
from leansvm.estimators.jobs import Fit, Solver, run_jobs
from leansvm.estimators.kernel_machine import KernelMachine
from leansvm.estimators.one_vs_one import pair_weights, tally
from leansvm.kernels.matrices import as_dense


class Binary(NamedTuple):
    """One binary problem's rows, the positive ones first. A class of None is all the others."""

    rows: np.ndarray
    signs: np.ndarray
    positive: int
    negative: int | None

    @classmethod
    def of(cls, own: np.ndarray, others: np.ndarray, positive: int, negative: int | None) -> Binary:
        signs = np.repeat([1.0, -1.0], [len(own), len(others)])
        return cls(np.concatenate([own, others]), signs, positive, negative)

    def among(self, chosen: np.ndarray) -> Binary:
        """The same problem on those of its rows that a mask over all rows marks."""
        kept = chosen[self.rows]
        return self._replace(rows=self.rows[kept], signs=self.signs[kept])


class Part(NamedTuple):
    """What a binary problem adds to the model."""

    positive: int
    negative: int | None
    fit: Fit
    #: The slope and offset that calibrate its scores.
    sigmoid: tuple[float, float] | None


class HeldOut(NamedTuple):
    """Each row's fold, which is -1 for a class's only row, and its weight without its class's."""

    folds: np.ndarray
    weights: np.ndarray


class Start(NamedTuple):
    """Coefficients to start from."""

    support: np.ndarray
    coefficients: np.ndarray
    #: Their C if most were at their bounds, in which case they follow the bounds to a new C.
    cost: float | None = None

    @classmethod
    def at(cls, fit: Fit, cost: float) -> Start:
        bound = 2 * np.count_nonzero(fit.fills == 1) > len(fit.fills)
        return cls(fit.support, fit.coefficients, cost if bound else None)


def never_winning(fit: Fit) -> Fit:
    """The fit of a class without weight against the rest."""
    return fit._replace(solution=fit.solution._replace(intercept=np.finfo(np.float64).min))


@dataclass(kw_only=True, eq=False, repr=False)
class KernelClassifier(ScoresDask, ClassifierMixin, KernelMachine):
    """The base of `SVC` and `NuSVC`, which differ in how they solve one binary problem."""

    probability: bool = False
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    multi_class: str = "ovo"
    random_state: Any = None

    _rules: ClassVar = KernelMachine._rules | {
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        check.check_parameters(self, self._rules)
        earlier = dict(enumerate(self._earlier_starts()))
        X, y = self._training_data(X, y)
        weights = check.row_weights(sample_weight, len(y))
        self.classes_, codes, self.class_weight_ = check.encode_labels(
            y, weights, self.class_weight
        )
        gram = self._gram(X, weights, codes)
        costs = weights * self.class_weight_[codes]
        binaries = self._binaries(codes, costs > 0)
        held = self._held_out(codes, weights, costs)

        def job(solver: Solver, k: int) -> Part:
            return self._part(solver, binaries[k], costs, held, earlier.get(k))

        solves = 1 if held is None else 2 + int(held.folds.max())
        row_sets = [binary.rows for binary in binaries]
        self._assemble(X, codes, run_jobs(self, gram, row_sets, job, solves))
        return self

    @property
    def _calibrates(self) -> bool:
        # scikit-learn's default, a word, stands for False.
        return not isinstance(self.probability, str) and bool(self.probability)

    def _earlier_starts(self) -> list[Start]:
        return []

    def _contests(self) -> list[tuple[int, int | None]]:
        """The positive and the negative class of each binary problem."""
        classes = range(len(self.classes_))
        if len(classes) == 2:
            return [(1, 0)]
        if self.multi_class == "ovr":
            return [(code, None) for code in classes]
        return list(combinations(classes, 2))

    def _binaries(self, codes: np.ndarray, used: np.ndarray) -> list[Binary]:
        members = [np.flatnonzero((codes == code) & used) for code in range(len(self.classes_))]

        def binary(positive: int, negative: int | None) -> Binary:
            rest = negative is None
            others = np.flatnonzero((codes != positive) & used) if rest else members[negative or 0]
            return Binary.of(members[positive], others, positive, negative)

        return [binary(*contest) for contest in self._contests()]

    def _names(self, positive: int, negative: int | None) -> str:
        """The classes of a problem, for a message."""
        names = [repr(name) for name in self.classes_.tolist()]
        if negative is None:
            return f"The class {names[positive]} and the rest"
        first, second = sorted([positive, negative])
        return f"The classes {names[first]} and {names[second]}"

    def _folding(self) -> tuple[int, int]:
        """The seed and the number of calibration's folds."""
        seed = (
            0 if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        )
        return seed, calibration.fold_count(len(self.classes_))

    def _held_out(
        self, codes: np.ndarray, weights: np.ndarray, costs: np.ndarray
    ) -> HeldOut | None:
        """How to calibrate, if that is wanted. `costs` are the weights times the classes' own."""
        if not self._calibrates:
            return None
        lonely = np.bincount(codes, costs > 0) == 1
        folds = calibration.assign_folds(codes, costs, *self._folding())
        return HeldOut(np.where(lonely[codes], -1, folds), weights)

    def _part(
        self,
        solver: Solver,
        binary: Binary,
        costs: np.ndarray,
        held_out: HeldOut | None,
        near: Start | None,
    ) -> Part:
        rows, signs, positive, negative = binary
        fit = self._solve(solver, binary, costs, near)
        if negative is None and not np.any(signs > 0):
            fit = never_winning(fit)
        if held_out is None:
            return Part(positive, negative, fit, None)
        (folds, weights), scores = held_out, np.empty(len(rows))
        if (lonely := folds[rows] < 0).any():  # No model without such a row would know its class.
            scores[lonely] = solver.scores(fit, rows[lonely])
        for fold in np.unique(folds[rows[~lonely]]):
            held, start = folds[rows] == fold, Start(fit.support, fit.coefficients)
            unseen = self._solve(solver, binary.among(folds != fold), costs, start)
            scores[held] = solver.scores(unseen, rows[held])
        sigmoid = calibration.fit_sigmoid(scores, signs, weights[rows], costs[rows])
        return Part(positive, negative, fit, sigmoid)

    def _calibrate_on(self, X: Any, codes: np.ndarray) -> None:
        """Calibrate a fitted model anew, on rows of which it was trained on few."""
        scores, weights = self._score(X, lambda scores: scores), self.class_weight_[codes]
        sigmoids = [
            calibration.fit_sigmoid(scores[rows, k], signs, np.ones(len(rows)), weights[rows])
            for k, (rows, signs, *_) in enumerate(self._binaries(codes, weights > 0))
        ]
        self.calibration_ = np.array(sigmoids)

    def _assemble(self, X: Any, codes: np.ndarray, parts: list[Part]) -> None:
        """Set the fitted attributes."""
        fits = [part.fit for part in parts]
        support = np.flatnonzero(np.bincount(np.concatenate([fit.support for fit in fits])))
        support = support[np.argsort(codes[support], kind="stable")]
        places = np.empty(len(codes), np.int64)
        places[support] = np.arange(len(support))
        classes = len(self.classes_)
        dual_coef = np.zeros((classes - (parts[0].negative is not None), len(support)))
        for positive, negative, fit, _ in parts:
            lines: Any = positive
            if negative is not None:
                first, second = sorted([positive, negative])
                lines = np.where(codes[fit.support] == first, second - 1, first)
            dual_coef[lines, places[fit.support]] = fit.coefficients
        self.n_support_ = np.bincount(codes[support], minlength=classes).astype(np.int32)
        self._record(X, support, dual_coef, fits)
        self.n_iter_ = np.array([fit.solution.steps for fit in fits])
        record_margins(
            self, (fit.solution.squared_norm for fit in fits), [fit.fills for fit in fits]
        )
        self.calibration_ = np.array([part.sigmoid for part in parts]) if self._calibrates else None
        self.calibration_weights_ = self.class_weight_ if self._calibrates else None

    @property
    def _pairwise(self) -> bool:
        return self.dual_coef_.shape[0] < len(self.classes_)

    def _weights(self) -> sparse.csr_array:
        if self._pairwise:
            return pair_weights(as_dense(self.dual_coef_), self.n_support_)
        return super()._weights()

    def _log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        assert self.calibration_ is not None
        with np.errstate(over="ignore"):  # A class without weight has the lowest score there is.
            odds = scores * self.calibration_[:, 0] + self.calibration_[:, 1]
        if len(self.classes_) == 2:
            return log_expit(odds * [-1, 1])
        if self._pairwise:
            return calibration.coupled(odds, self.n_support_ > 0)
        return calibration.against_rest(odds)

    def _class_scores(self, scores: np.ndarray, graded: bool = True) -> np.ndarray:
        """A score for each class, the highest for the predicted one."""
        if self.calibration_ is None:
            return tally(scores, len(self.classes_), graded) if self._pairwise else scores
        logs, weights = self._log_probabilities(scores), self.calibration_weights_
        return logs if weights is None else logs + np.log(np.maximum(weights, 1e-300))

    @lazy
    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second.

        With `probability=True` the scores are calibrated: log odds for two classes or for pairs,
        and else log probabilities. Class weights multiply the probabilities first.
        """

        def shape(scores: np.ndarray) -> np.ndarray:
            two = len(self.classes_) == 2
            if not two and not (self.decision_function_shape == "ovo" and self._pairwise):
                return self._class_scores(scores)
            if self.calibration_ is not None:
                logs = self._class_scores(scores)
                first, second = ([1], [0]) if two else np.triu_indices(len(self.classes_), 1)
                scores = logs[:, first] - logs[:, second]
            return scores[:, 0] if two else scores

        return self._score(X, shape)

    @lazy
    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def choose(scores: np.ndarray) -> np.ndarray:
            if len(self.classes_) == 2 and self.calibration_ is None:
                return self.classes_.take(scores[:, 0] >= 0)
            return self.classes_.take(
                self._class_scores(scores, bool(self.break_ties)).argmax(axis=1)
            )

        return self._score(X, choose)

    def _wants_probability(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_wants_probability)
    @lazy
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        if getattr(self, "calibration_", None) is None:
            raise NotFittedError("Probabilities need a model that is fitted with probability=True.")
        return self._score(X, self._log_probabilities)

    @available_if(_wants_probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. `predict` takes the largest times its class weight."""
        return np.exp(self.predict_log_proba(X))
