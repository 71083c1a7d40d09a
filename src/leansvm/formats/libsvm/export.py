"""Turn a fitted model into LIBSVM's, which has no place for scaling and so must absorb it."""

from dataclasses import replace
from numbers import Real
from typing import NoReturn

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from leansvm.estimators.single_output import BOUNDARY
from leansvm.formats.classes import check_consistent, find_class
from leansvm.formats.libsvm.estimators import LibsvmEstimator
from leansvm.formats.libsvm.text import INT_LIMIT, SVM_TYPES, LibsvmModel
from leansvm.formats.parts import Anatomy, Inexpressible, stage_of
from leansvm.model.affine import Affine
from leansvm.model.machine import Machine


def to_libsvm(model: BaseEstimator, first_index: int | None) -> LibsvmModel:
    """The model that does the same on raw rows, with features numbered from `first_index`."""
    if isinstance(model, LibsvmEstimator):
        return model.model
    if first_index not in (None, 0, 1):
        raise ValueError(f"first_index must be 0 or 1, not {first_index!r}")
    folded = _fold(model)
    machine, first = folded.machine, 1 if first_index is None or folded.precomputed else first_index
    vectors = sparse.csr_array(machine.vectors, copy=True)
    vectors.sum_duplicates()
    vectors.eliminate_zeros()
    values, indices, starts = vectors.data, vectors.indices + first, vectors.indptr
    if first == 0 and vectors.shape[0] and not (indices == 0).any():
        # A stored zero shows a reader that the indices start at 0.
        values, indices, starts = np.r_[0, values], np.r_[0, indices], np.r_[0, starts[1:] + 1]
    if not np.isfinite(
        np.r_[values, machine.kernel.gamma, machine.intercepts, machine.weights.data]
    ).all():
        _refuse("its numbers overflow once the scaling is folded in", "Scale the data itself")
    vectors = sparse.csr_array(
        (values, indices, starts), (vectors.shape[0], vectors.shape[1] + first)
    )
    return folded._replace(machine=replace(machine, vectors=vectors))


def _refuse(reason: str, remedy: str) -> NoReturn:
    raise ValueError(
        f"cannot write a LIBSVM model: {reason}. {remedy}, or save it in leansvm's format."
    )


def _fold(model: BaseEstimator) -> LibsvmModel:
    """The model on raw rows, with column j of its vectors for column j of the rows."""
    parts = Anatomy.of(model)
    try:
        folded = _unscaled(parts.svm, parts.machine)
        stages = [stage_of(*each) for each in parts.steps]
    except Inexpressible as error:
        raise ValueError(f"cannot write a LIBSVM model: {error}.") from None
    for scaling, span, projection in reversed(stages):
        if projection is not None:
            _refuse("LIBSVM has no PCA", "Train without PCA")
        if span is not None:
            _refuse("LIBSVM does not clip values", "Scale with clip=False")
        folded = _absorb(folded, scaling)
    return folded


def _labels(model: BaseEstimator) -> list[int]:
    labels = model.classes_.tolist()
    for label in labels:
        if (
            not isinstance(label, Real)
            or float(label) % 1
            or not -INT_LIMIT <= float(label) < INT_LIMIT
        ):
            _refuse(
                f"its labels are whole numbers of 32 bits, and {label!r} is not",
                "Number the classes",
            )
    return [int(label) for label in labels]


def _unscaled(model: BaseEstimator, machine: Machine) -> LibsvmModel:
    if find_class(name := type(model).__name__) is not type(model):
        raise Inexpressible(f"{type(model).__module__}.{name} is not an SVM of leansvm")
    check_consistent(model)
    plain = "SVC" if is_classifier(model) else "SVR" if is_regressor(model) else "OneClassSVM"
    svm_type, labels, counts = SVM_TYPES.get(name, SVM_TYPES[plain]), [], []
    if svm_type.endswith("svc"):
        labels, counts = _labels(model), model.n_support_.tolist()
        if getattr(model, "calibration_", None) is not None:
            _refuse(
                "its probabilities decide its predictions, and LIBSVM's are computed differently",
                "Train without probabilities",
            )
        if not model._contests.pairwise:
            l1 = (
                ""
                if hasattr(model, "kernel")
                else f", which {type(model).__name__} uses for many classes"
            )
            _refuse(
                f"LIBSVM has no one-vs-rest{l1}", "Use an exact SVC" if l1 else "Train one-vs-one"
            )
        if len(labels) > 2 and model.break_ties:
            _refuse("LIBSVM gives a tied vote to the first class", "Set break_ties=False")
        if not hasattr(model, "kernel") or "coef_" in vars(model):  # Its vectors are no rows.
            owners = model._contests.owners(machine.weights)
            counts = np.bincount(owners, minlength=len(labels)).tolist()
    if svm_type == "one_class":  # Our boundary counts as inside, and LIBSVM's as outside.
        machine = replace(
            machine, intercepts=machine.intercepts + BOUNDARY * np.abs(machine.intercepts)
        )
    _, gamma, coef0, degree = machine.kernel
    kernel = machine.kernel._replace(gamma=float(gamma), coef0=float(coef0), degree=int(degree))
    precomputed = getattr(model, "kernel", None) == "precomputed"
    return LibsvmModel(svm_type, replace(machine, kernel=kernel), labels, counts, precomputed)


def _absorb(model: LibsvmModel, scaling: Affine) -> LibsvmModel:
    try:
        machine = model.machine.after(scaling)
    except ValueError as error:
        remedy = "Train without scaling (on data from svm-scale, say)"
        _refuse(str(error), f"{remedy} or with one factor for all columns")
    if model.precomputed and machine is not model.machine:
        _refuse("it cannot scale a precomputed kernel", "Train without scaling")
    return model._replace(machine=machine)
