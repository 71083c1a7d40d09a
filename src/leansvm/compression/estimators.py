"""The estimators that `compress` returns."""

import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from leansvm.compression.school import School, Teacher
from leansvm.compression.search import MAX_VECTORS, Wish, smaller, split
from leansvm.estimators.dask.input import ScoresDask, lazy
from leansvm.estimators.deciding import Deciding, Enclosing
from leansvm.estimators.fitting import validation as check
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, RowsLike, as_dense, is_sparse

#: The share of changed answers that is allowed if no size is given.
TOLERANCE = 0.01
# The log odds that stand for a usual score, with two sides and with many, and the most. Sharper
# ones spend more on the boundary.
_SHARPNESS, _AMONG_MANY, _SURE = 4.0, 5.0, 20.0
# This share of a soft loss is on log odds that are so many times smaller. It teaches the scores
# away from the boundary too, which show where the boundary runs among rows that a pupil lacks.
_SOFT, _SOFTER = 0.85, 6
# For a sketch: the work from which its extra points are paid, and its share of the usual steps.
_SKETCH_WORK, _SKETCH_SHARE = 5e9, 0.1
# The weight of the squared error in an outlier model's scores, which keeps their order.
_RANKING = 0.02
# So far below zero, the sigmoids of classes against the rest are a softmax.
_BELOW = 40.0


@dataclass(eq=False, repr=False)
class Compressed(BaseEstimator):
    """A model of few vectors that imitates an SVM. See `compress`.

    `fit` trains a copy of `estimator`, and compresses it on the same rows.

    Attributes
    ----------
    agreement_ : float
        On held-out rows: the share of equal answers or, for regression, the R^2 between the two.
    n_checked_ : int
        The count of those rows.
    n_vectors_, n_original_vectors_ : int
    shape_fit_ : tuple
        That of the original's training rows.
    kernel_ : tuple
        The name, gamma, coef0 and degree. Gamma need not be the original's.
    support_vectors_, dual_coef_, intercept_ : arrays
        The vectors, which are no training rows, and a line of weights for each output.
    """

    estimator: Any = None
    _: KW_ONLY
    n_vectors: int | None = None
    tolerance: float | None = None
    random_state: check.Seed = 0
    verbose: bool | None = None
    n_jobs: int | None = None

    _rules: ClassVar = {
        "n_vectors": check.NONE | check.whole_from(1),
        "tolerance": check.NONE | check.number(lambda v: 0 <= v < 1, "a share from 0, below 1"),
        "verbose": check.NONE | check.FLAG,
        "n_jobs": check.JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "_prepared"}

    def fit(self, X: RowsLike, y: ArrayLike | None = None, sample_weight: Any = None) -> Self:
        """Train a copy of `estimator`, and compress it."""
        if self.estimator is None:
            raise TypeError("This model has no `estimator` to train, so it cannot be fitted anew.")
        return self.imitate(clone(self.estimator).fit(X, y, sample_weight), X)

    @check.in_one_step
    def imitate(self, original: Any, X: RowsLike) -> Self:
        """Compress a fitted SVM, on rows like those that it will be asked about."""
        check.check_parameters(self, self._rules)
        if self.n_vectors is not None and self.tolerance is not None:
            raise ValueError("Give n_vectors or tolerance, not both.")
        if callable(kernel := getattr(original, "kernel", "")) or kernel == "precomputed":
            raise ValueError("A precomputed or callable kernel has no vectors that could move.")
        for name in {"n_features_in_", "feature_names_in_"}:
            self.__dict__.pop(name, None)
            if hasattr(original, name):
                setattr(self, name, getattr(original, name))
        X, machine = check.rows_to_score(self, X, compact=True), original._machine()
        seed = check_random_state(self.random_state or 0).randint(2**31)
        self.n_original_vectors_ = count = int(np.sum(original.n_support_))
        if machine.kernel.name == "linear":
            machine = Machine.of_planes(machine.planes, machine.intercepts)
        self.shape_fit_ = tuple(map(int, getattr(original, "shape_fit_", X.shape)))
        self._hold(original, machine, taught=False)
        self.agreement_, self.n_checked_ = 1.0, 0
        if machine.kernel.name == "linear" or count <= (self.n_vectors or 1):
            return self
        if (self.n_vectors or 0) > MAX_VECTORS:
            raise ValueError(f"n_vectors can be at most {MAX_VECTORS:,}, not {self.n_vectors:,}.")

        rows, held = split(X, machine.vectors, np.random.default_rng(seed))
        names = self.__dict__.pop("feature_names_in_", None)  # The rows have lost theirs.
        wanted, (teacher, finished) = self.predict(held), self._teacher(rows)

        def agreement(pupil: Machine) -> float:
            other = check.snapshot(self)
            other.__dict__ = vars(self).copy()
            other._hold(self, finished(pupil), taught=True)
            return self._agreement(other.predict(held), wanted)

        shown = sys.stderr.isatty() if self.verbose is None else self.verbose
        wish = Wish(
            self.n_vectors, TOLERANCE if self.tolerance is None else self.tolerance, seed, shown
        )
        if (pupil := smaller(teacher, rows, self.shape_fit_[0], wish, agreement)) is not None:
            self.agreement_, self.n_checked_ = agreement(pupil), held.shape[0]
            self._hold(self, finished(pupil), taught=True)
        if names is not None:
            self.feature_names_in_ = names
        return self

    def sketch(self, original: Any, X: Matrix, count: int) -> Machine:
        """A rough machine of so many vectors, in a fraction of a second, from checked rows."""
        self.n_features_in_ = X.shape[1]
        self._hold(original, original._machine(), taught=False)
        teacher, finished = self._teacher(X)
        school = School(
            teacher, X, count, _SKETCH_WORK, np.random.default_rng(0), lambda share: None
        )
        return finished(school.taught(count, np.inf, teacher.links[-1], _SKETCH_SHARE))

    def predict(self, X: RowsLike) -> np.ndarray:
        raise NotImplementedError

    def _teacher(self, X: Matrix) -> tuple[Teacher, Callable[[Machine], Machine]]:
        """What imitates this model on such rows, and what gives a pupil this model's units."""
        raise NotImplementedError

    def _agreement(self, answers: np.ndarray, wanted: np.ndarray) -> float:
        return float(np.mean(answers == wanted))

    def _hold(self, original: Any, machine: Machine, taught: bool) -> None:
        """Take a machine that is the original's, or that was `taught` to imitate it."""
        name, gamma, coef0, degree = machine.kernel
        self.kernel_ = name, float(gamma), float(coef0), int(degree)
        vectors, weights = machine.vectors, sparse.csr_array(machine.weights.T)
        self.support_vectors_ = (
            sparse.csr_array(vectors) if is_sparse(vectors) else np.array(vectors)
        )
        self.dual_coef_ = as_dense(weights) if taught else weights
        self.intercept_, self.n_vectors_ = np.array(machine.intercepts, float), vectors.shape[0]
        self._prepared: list[Scorer] = []

    @property
    def n_support_(self) -> np.ndarray:
        return np.array([self.n_vectors_])

    def _machine(self) -> Machine:
        weights = sparse.csr_array(self.dual_coef_.T)
        return Machine(Kernel(*self.kernel_), self.support_vectors_, weights, self.intercept_)

    def _score(self, X: Any, finish: Callable[[np.ndarray], np.ndarray], leeway: Any = None) -> Any:
        """A `leeway` is not used, since its bounds hold only for the vectors of an SVM."""
        check_is_fitted(self, "kernel_")
        X = check.rows_to_score(self, X, compact=True)
        if not (prepared := self.__dict__.setdefault("_prepared", [])):
            prepared.append(Scorer(self._machine(), self._error()))
        return prepared[0](X, Team(thread_count(self.n_jobs)), finish)

    def _error(self) -> float:
        """The largest error to accept in a score."""
        return 1e-3 * min(1.0, float(abs(self.dual_coef_).sum()))

    def _taught_by(
        self, targets: Callable[[np.ndarray], np.ndarray], *more: Any, error: float = 20
    ) -> Teacher:
        """A teacher whose targets are a function of this model's outputs."""
        scorer = Scorer(machine := self._machine(), error * self._error())
        team = Team(thread_count(self.n_jobs))
        return Teacher(machine, lambda X: scorer(X, team, targets), *more)

    def _sample(self, X: Matrix, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self._score(X[:: X.shape[0] // 1000 + 1], finish)


def _in_units(slope: float, offset: np.ndarray | float) -> Callable[[Machine], Machine]:
    """Undoes `slope * (output - offset)`."""
    return lambda pupil: replace(
        pupil, weights=pupil.weights / slope, intercepts=pupil.intercepts / slope + offset
    )


def _softmax(odds: np.ndarray) -> np.ndarray:
    shares = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -30))
    return shares / shares.sum(axis=1, keepdims=True)


class CompressedSVC(Deciding, Compressed):
    """A compressed classifier. Of many classes, each has an output, and the highest wins."""

    decision_function_shape = "ovr"

    @property
    def break_ties(self) -> bool:  # type: ignore[override]
        return self.break_ties_

    @property
    def _contests(self) -> Contests:
        return Contests.of(len(self.classes_), self.multi_class_)

    @property
    def _calibrates(self) -> bool:
        if hasattr(self, "calibration_"):
            return self.calibration_ is not None
        return hasattr(self.estimator, "predict_proba")

    @property
    def _present(self) -> np.ndarray:
        return self.present_

    def _hold(self, original: Any, machine: Machine, taught: bool) -> None:
        super()._hold(original, machine, taught)
        self.classes_, count = original.classes_, len(original.classes_)
        self.multi_class_ = "ovo" if original._contests.pairwise and not taught else "ovr"
        self.break_ties_ = bool(getattr(original, "break_ties", False))
        self.present_ = getattr(original, "_present", np.ones(count, bool))
        self.calibration_ = getattr(original, "calibration_", None)
        self.calibration_weights_ = getattr(original, "calibration_weights_", None)
        if taught and count > 2 and self.calibration_ is not None:
            self.calibration_ = np.column_stack([np.ones(count), -_BELOW - self._log_weights()])

    def _log_weights(self) -> np.ndarray:
        weights = self.calibration_weights_
        return np.zeros(len(self.classes_)) if weights is None else np.log(weights.clip(1e-6))

    def _teacher(self, X: Matrix) -> tuple[Teacher, Callable[[Machine], Machine]]:
        """A calibrated model's own log odds are imitated, so that its probabilities stay."""
        two, calibration = len(self.classes_) == 2, self.calibration_
        slope, offset = 1.0, 0.0

        def leads(scores: np.ndarray) -> np.ndarray:
            if two or calibration is None:
                return scores if two else self._contests.worst(scores)
            logs = self._class_scores(scores)
            return logs - logs.max(axis=1, keepdims=True) + _SURE / 4

        if calibration is None:
            usual = float(np.median(np.abs(self._sample(X, leads).max(axis=1))))
            slope = (_SHARPNESS if two else _AMONG_MANY) / min(1.0, usual or 1.0)
        elif two and calibration[0, 0] > 0:
            slope = calibration[0, 0]
            offset = -(calibration[0, 1] + np.diff(self._log_weights())[0]) / slope

        def targets(scores: np.ndarray) -> np.ndarray:
            return (leads(scores) - offset).clip(-_SURE / slope, _SURE / slope) * slope

        def soft(odds: np.ndarray) -> np.ndarray:
            return (1 - _SOFT) * sharp(odds) + _SOFT * sharp(odds / _SOFTER)

        sharp = expit if two else _softmax
        links = [sharp, soft] if calibration is None else [sharp]
        return self._taught_by(targets, links), _in_units(slope, offset)


class CompressedSVR(ScoresDask, RegressorMixin, Compressed):
    """A compressed regressor."""

    @lazy
    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the estimate for each row."""
        return self._score(X, np.ravel)

    def _teacher(self, X: Matrix) -> tuple[Teacher, Callable[[Machine], Machine]]:
        sample = self._sample(X, np.ravel)
        slope, offset = 1 / (float(sample.std()) or 1.0), float(sample.mean())
        teacher = self._taught_by(lambda scores: (scores - offset) * slope, [np.asarray], error=1)
        return teacher, _in_units(slope, offset)

    def _agreement(self, answers: np.ndarray, wanted: np.ndarray) -> float:
        error, spread = np.mean(np.square(answers - wanted)), np.var(wanted)
        return float(1 - error / spread if spread else np.allclose(answers, wanted, 1e-3, 1e-3))


class CompressedOneClassSVM(Enclosing, Compressed):
    """A compressed outlier model. It keeps the offset, so that far rows stay outside."""

    @lazy
    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows: positive inside, and negative for outliers."""
        return self._score(X, np.ravel)

    def _teacher(self, X: Matrix) -> tuple[Teacher, Callable[[Machine], Machine]]:
        slope = _SHARPNESS / (float(np.median(np.abs(self._sample(X, np.ravel)))) or 1.0)

        def link(odds: np.ndarray) -> np.ndarray:
            return expit(odds) + _RANKING * odds

        fixed = slope * self.intercept_
        return self._taught_by(lambda own: slope * own, [link], fixed, error=1), _in_units(
            slope, 0.0
        )
