"""Turn a fitted model into LIBSVM's, which has no place for scaling and so must absorb it."""

from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.single_output import BOUNDARY
from leansvm.estimators.steps import is_pca
from leansvm.estimators.targets import StandardTargets
from leansvm.formats.classes import check_consistent, find_class, to_keep
from leansvm.formats.libsvm.estimators import LibsvmEstimator
from leansvm.formats.libsvm.text import INT_LIMIT, SVM_TYPES, LibsvmModel
from leansvm.model.affine import Affine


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
    if type(model) is Pipeline:
        *before, last = _steps(model)
        folded = _fold(last)
        for step in reversed(before):
            folded = _absorb(folded, _scaling(step))
        return folded
    check_is_fitted(model)
    if type(model) is StandardTargets:
        inner = _fold(model.estimator_)
        weights, intercepts = inner.machine.weights * model.scale_, inner.machine.intercepts
        machine = replace(
            inner.machine, weights=weights, intercepts=intercepts * model.scale_ + model.mean_
        )
        return inner._replace(machine=machine)
    model = to_keep(model)
    name = type(model).__name__
    kinds = SVM_TYPES | {"L1SVC": "c_svc", "LinearSVC": "c_svc", "LinearSVR": SVM_TYPES["SVR"]}
    if name not in kinds or find_class(name) is not type(model):
        _refuse(f"{type(model).__module__}.{name} is not an SVM of leansvm", "Pass one that is")
    if callable(getattr(model, "kernel", None)):
        raise ValueError(
            "cannot write a LIBSVM model: it cannot hold a callable kernel. "
            "Use a built-in or precomputed kernel, or pickle the model."
        )
    check_consistent(model)
    return _unscaled(model, kinds[name])


def _steps(model: BaseEstimator) -> list[Any]:
    if type(model) is not Pipeline:
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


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


def _unscaled(model: BaseEstimator, svm_type: str) -> LibsvmModel:
    machine, labels, counts = model._machine(), [], []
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
                f"LIBSVM has no one-vs-rest{l1}", "Use a linear SVC" if l1 else "Train one-vs-one"
            )
        if len(labels) > 2 and model.break_ties:
            _refuse("LIBSVM gives a tied vote to the first class", "Set break_ties=False")
        if "coef_" in vars(model):  # Each plane is a vector, of its pair's positive class.
            counts = np.bincount(model._contests.pairs[0], minlength=len(labels)).tolist()
    if svm_type == "one_class":  # Our boundary counts as inside, and LIBSVM's as outside.
        machine = replace(
            machine, intercepts=machine.intercepts + BOUNDARY * np.abs(machine.intercepts)
        )
    _, gamma, coef0, degree = machine.kernel
    kernel = machine.kernel._replace(gamma=float(gamma), coef0=float(coef0), degree=int(degree))
    precomputed = getattr(model, "kernel", None) == "precomputed"
    return LibsvmModel(svm_type, replace(machine, kernel=kernel), labels, counts, precomputed)


def _scaling(step: BaseEstimator) -> Affine:
    if is_pca(step):
        _refuse("LIBSVM has no PCA", "Train without PCA")
    if type(step) not in (AutoScaler, StandardScaler, MinMaxScaler, MaxAbsScaler):
        raise ValueError(
            f"cannot write a LIBSVM model: it cannot hold a {type(step).__name__}. "
            "Transform the data itself, and train on that."
        )
    check_is_fitted(step)
    if getattr(step, "clip", False):
        _refuse("LIBSVM does not clip values", "Scale with clip=False")
    zeros = np.zeros(step.n_features_in_)
    if type(step) is AutoScaler:
        offset, divisor = step.offset_, step.scale_
    elif type(step) is StandardScaler:
        offset = step.mean_ if step.with_mean else zeros
        divisor = step.scale_ if step.with_std else zeros + 1
    elif type(step) is MinMaxScaler:
        offset, divisor = -step.min_ / step.scale_, 1 / step.scale_
    else:
        offset, divisor = zeros, step.scale_
    return Affine(offset.astype(np.float64), divisor.astype(np.float64))


def _absorb(model: LibsvmModel, scaling: Affine) -> LibsvmModel:
    try:
        machine = model.machine.after(scaling)
    except ValueError as error:
        remedy = "Train without scaling (on data from svm-scale, say)"
        _refuse(str(error), f"{remedy} or with one factor for all columns")
    if model.precomputed and machine is not model.machine:
        _refuse("it cannot scale a precomputed kernel", "Train without scaling")
    return model._replace(machine=machine)
