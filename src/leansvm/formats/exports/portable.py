"""All that an exported model does, as plain numbers.

    cells -> features -> stages -> K(x, vectors) @ weights + intercepts -> scores -> answer

An RBF kernel is computed from products, about an origin among the vectors.
"""

import warnings
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from leansvm.files.tables.encoder import TableEncoder
from leansvm.formats.exports.columns import Feature, Input, encoding_of
from leansvm.formats.parts import Anatomy, Inexpressible, Stage, stage_of
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.affine import Affine
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, as_dense, is_sparse, squared_lengths

#: The most features, which a C function holds on its stack, and the most numbers in a model.
MAX_FEATURES, MAX_NUMBERS = 200_000, 100_000_000
# A matrix with less than this share of entries is smaller as a list of them.
_FILLED = 0.4
# Rounding may cost nearly all of so many probes this share of the scores' spread.
_PROBES, _ERROR = 400, 3e-4
# Float32 resolves a column whose mean is this many deviations only to a hundredth of one.
_OFF_CENTRE = 2e5
# The boundary of an outlier model counts as inside, whatever rounding does. In offsets.
_BOUNDARY = 1e-6


class Verdict(StrEnum):
    """How outputs become scores."""

    #: The one output is the estimate.
    VALUE = auto()
    #: The one output is not negative for rows inside.
    INSIDE = auto()
    #: The second of two classes has the output, and the first its negative.
    TWO = auto()
    #: Each class has its own output.
    EACH = auto()
    #: Each pair of classes has an output. A score is the votes, graded by their sum.
    PAIRS = auto()


@dataclass(frozen=True)
class Portable:
    n_inputs: int
    #: The names of the inputs and the features, if the model takes a table.
    inputs: list[Input]
    features: list[Feature]
    stages: list[Stage]
    machine: Machine
    scoring: Verdict
    #: Whether it takes float64 to keep the scores.
    double: bool
    classes: np.ndarray
    #: Whether the outputs are log odds, and the scores probabilities.
    calibrated: bool = False
    #: Whether graded votes decide, and not whole ones.
    graded: bool = False
    #: The answer is the class with the highest score or votes times `weights`, plus `bonuses`.
    weights: tuple[float, ...] = ()
    bonuses: tuple[float, ...] = ()

    @classmethod
    def of(cls, model: BaseEstimator, format: str) -> Portable:
        try:
            return _portable(Anatomy.of(model))
        except Inexpressible as error:
            raise ValueError(f"cannot export this model as {format}: {error}.") from None

    @property
    def n_scores(self) -> int:
        return len(self.classes) or 1

    @property
    def vectors(self) -> Matrix:
        return _smaller(self.machine.vectors)

    @property
    def dual(self) -> Matrix:
        """The weights, with a line for each vector."""
        return _smaller(self.machine.weights)


def _smaller(X: Matrix) -> Matrix:
    entries = X.count_nonzero() if is_sparse(X) else np.count_nonzero(X)
    return sparse.csr_array(X) if entries < _FILLED * X.shape[0] * X.shape[1] else as_dense(X)


def _portable(parts: Anatomy) -> Portable:
    steps, svm, machine = parts.steps, parts.svm, parts.machine
    inputs: list[Input] = []
    features: list[Feature] = []
    if steps and type(steps[0][1]) is TableEncoder:
        (inputs, features), steps = encoding_of(steps[0][1]), steps[1:]
    stages = [stage_of(*each) for each in steps]
    width = len(stages[0].affine.offset) if stages else machine.vectors.shape[1]
    if width > MAX_FEATURES:
        raise Inexpressible(f"it has {width:,} features, and the limit is {MAX_FEATURES:,}")
    for offset, scale in (stage.affine for stage in stages[:1]):
        if len(far := np.flatnonzero(np.abs(offset) > _OFF_CENTRE * np.abs(scale))):
            name = repr(inputs[features[far[0]].column].name) if inputs else far[0]
            warnings.warn(f"Column {name} varies too little for float32 to hold it.", stacklevel=5)

    double = False
    if machine.kernel.name == "linear" or not machine.weights.nnz:
        machine = Machine.of_planes(machine.planes, machine.intercepts)
    else:
        moved = machine
        if machine.kernel.name == "rbf" and not is_sparse(vectors := _smaller(machine.vectors)):
            stages.append(Stage(Affine(origin := np.median(vectors, axis=0), 0 * origin + 1)))
            moved = replace(machine, vectors=vectors - origin)
        machine, double = moved, _needs_double(moved, is_classifier(svm))
    stages = [stage for stage in stages if not stage.is_idle]
    scoring = Verdict.VALUE if is_regressor(svm) else Verdict.INSIDE
    found = Portable(
        len(inputs) or width, inputs, features, stages, machine, scoring, double, np.empty(0)
    )
    if (numbers := found.vectors.size + found.dual.size) > MAX_NUMBERS:
        raise Inexpressible(f"it has {numbers:,} numbers; compress it to {MAX_NUMBERS:,} at most")
    if is_classifier(svm):
        return _classifier(found, svm)
    slack = _BOUNDARY * np.abs(machine.intercepts) * (scoring == Verdict.INSIDE)
    return replace(found, machine=replace(machine, intercepts=machine.intercepts + slack))


def _classifier(found: Portable, svm: Any) -> Portable:
    count, machine = len(svm.classes_), found.machine
    scoring = (
        Verdict.TWO if count == 2 else Verdict.PAIRS if svm._contests.pairwise else Verdict.EACH
    )
    weights, bonuses = np.ones(count), np.zeros(count)
    # A class without weight has the lowest intercept that there is.
    intercepts = machine.intercepts.clip(-1e30)
    if calibrated := (calibration := getattr(svm, "calibration_", None)) is not None:
        slopes, offsets = np.transpose(calibration)
        machine = replace(machine, weights=sparse.csr_array(machine.weights * slopes))
        intercepts = intercepts * slopes + offsets
        weights = weights if svm.calibration_weights_ is None else svm.calibration_weights_
    elif scoring == Verdict.PAIRS and hasattr(svm, "first_index"):
        bonuses = np.argsort(svm.model.labels) / (-2.0 * count)  # The order of LIBSVM's file.
    elif count == 2 and hasattr(svm, "sparsify"):  # LinearSVC gives a zero to the first class.
        intercepts = intercepts - 1e-30
    return replace(
        found,
        machine=replace(machine, intercepts=intercepts),
        scoring=scoring,
        # Coupling solves equations that are close to singular.
        double=found.double or (calibrated and scoring == Verdict.PAIRS),
        classes=svm.classes_,
        calibrated=calibrated,
        graded=bool(getattr(svm, "break_ties", False)),
        weights=tuple(weights.tolist()),
        bonuses=tuple(bonuses.tolist()),
    )


def _needs_double(machine: Machine, in_margins: bool) -> bool:
    """Try both precisions on vectors and on points between them, against the exact scores."""
    random, (name, gamma, coef0, degree) = np.random.default_rng(0), machine.kernel
    count = min(_PROBES, 2**24 // (machine.vectors.shape[0] + len(machine.intercepts)) + 1)
    first, second = random.integers(machine.vectors.shape[0], size=(2, count))
    second[::2] = first[::2]
    probes = (machine.vectors[first] + machine.vectors[second]) / 2
    exact = Scorer(replace(machine, intercepts=0 * machine.intercepts))(probes, Team(1))
    spread = max(float(exact.std(axis=0).mean()), 1e-6 * float(np.abs(exact).mean()))
    for kind in np.float32, np.float64:
        with np.errstate(all="ignore"):
            X, Z = probes.astype(kind), machine.vectors.astype(kind)
            base = as_dense(X @ Z.T)
            if name == "rbf":
                squares = squared_lengths(X)[:, None] + squared_lengths(Z) - 2 * base
                values = np.exp(-kind(gamma) * squares.clip(0))
            else:
                base = kind(gamma) * base + kind(coef0)
                values = base**degree if name == "poly" else np.tanh(base)
            errors = np.abs(values @ machine.weights.astype(kind) - exact).max(axis=1)
        if np.mean(errors <= _ERROR * (min(spread, 1) if in_margins else spread)) >= 0.99:
            return kind is np.float64
    raise Inexpressible("its features are too large for float64's products; scale them first")
