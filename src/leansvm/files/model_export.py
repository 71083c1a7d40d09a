"""Turn a fitted model into LIBSVM's, which has no place for scaling and so must absorb it."""

from numbers import Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.single_output import BOUNDARY
from leansvm.estimators.steps import is_pca
from leansvm.estimators.targets import StandardTargets
from leansvm.files.libsvm_model import INT_LIMIT, SVM_TYPES, LibsvmModel
from leansvm.files.model_classes import check_consistent, find_class, to_keep
from leansvm.files.model_import import LibsvmEstimator
from leansvm.kernels.matrices import as_dense


def to_libsvm(model: Any, first_index: int | None) -> LibsvmModel:
    """The model that does the same on raw rows, with features numbered from `first_index`."""
    if isinstance(model, LibsvmEstimator):
        return model.model
    if first_index not in (None, 0, 1):
        raise ValueError(f"first_index must be 0 or 1, not {first_index!r}")
    folded = _fold(model)
    first = 1 if first_index is None or folded.kernel == "precomputed" else first_index
    vectors = sparse.csr_array(folded.vectors, copy=True)
    vectors.sum_duplicates()
    vectors.eliminate_zeros()
    values, indices, starts = vectors.data, vectors.indices + first, vectors.indptr
    if first == 0 and vectors.shape[0] and not (indices == 0).any():
        # A stored zero shows a reader that the indices start at 0.
        values, indices, starts = np.r_[0, values], np.r_[0, indices], np.r_[0, starts[1:] + 1]
    shape = vectors.shape[0], vectors.shape[1] + first
    if not np.isfinite(np.r_[values, folded.gamma, folded.rho, folded.coefficients.ravel()]).all():
        _refuse("its numbers overflow once the scaling is folded in", "Scale the data itself")
    return folded._replace(vectors=sparse.csr_array((values, indices, starts), shape))


def _refuse(reason: str, remedy: str) -> NoReturn:
    raise ValueError(
        f"cannot write a LIBSVM model: {reason}. {remedy}, or save it in leansvm's format."
    )


def _fold(model: Any) -> LibsvmModel:
    """The model on raw rows, with column j of its vectors for column j of the rows."""
    if type(model) is Pipeline:
        *before, last = _steps(model)
        folded = _fold(last)
        for step in reversed(before):
            folded = _absorb(folded, *_scaling(step))
        return folded
    check_is_fitted(model)
    if type(model) is StandardTargets:
        inner = _fold(model.estimator_)
        return inner._replace(
            coefficients=inner.coefficients * model.scale_,
            rho=inner.rho * model.scale_ - model.mean_,
        )
    model = to_keep(model)
    name = type(model).__name__
    if name not in (*SVM_TYPES, "L1SVC") or find_class(name) is not type(model):
        _refuse(f"{type(model).__module__}.{name} is not an SVM of leansvm", "Pass one that is")
    if callable(getattr(model, "kernel", None)):
        raise ValueError(
            "cannot write a LIBSVM model: it cannot hold a callable kernel. "
            "Use a built-in or precomputed kernel, or pickle the model."
        )
    check_consistent(model)
    return _l1_model(model) if name == "L1SVC" else _kernel_model(model)


def _steps(model: Any) -> list[Any]:
    if type(model) is not Pipeline:
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


def _labels(model: Any) -> list[int]:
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


def _l1_model(model: Any) -> LibsvmModel:
    if len(model.classes_) > 2:
        _refuse("LIBSVM has no one-vs-rest, which L1SVC uses for many classes", "Use a linear SVC")
    vectors, coefficients = sparse.csr_array(model.coef_), np.array([[-1.0]])
    return LibsvmModel(
        "c_svc",
        "linear",
        3,
        1.0,
        0.0,
        vectors,
        coefficients,
        model.intercept_,
        _labels(model),
        [0, 1],
    )


def _kernel_model(model: Any) -> LibsvmModel:
    svm_type = SVM_TYPES[type(model).__name__]
    coefficients, rho = as_dense(model.dual_coef_), -model.intercept_
    labels, counts = [], []
    if svm_type.endswith("svc"):
        labels, counts = _labels(model), model.n_support_.tolist()
        if model.calibration_ is not None:
            _refuse(
                "its probabilities decide its predictions, and LIBSVM's are computed differently",
                "Train without probabilities",
            )
        if len(coefficients) == len(labels):
            _refuse("LIBSVM has no one-vs-rest", "Train one-vs-one")
        if len(labels) == 2:  # A positive score stands for LIBSVM's first class, and our second.
            coefficients, rho = -coefficients, -rho
        elif model.break_ties:
            _refuse("LIBSVM gives a tied vote to the first class", "Set break_ties=False")
    if svm_type == "one_class":
        # Our boundary counts as inside, and LIBSVM's as outside.
        rho = rho - BOUNDARY * np.abs(rho)
    if "coef_" in vars(model):  # The dual coefficients are too rough, so each plane is a vector.
        vectors = sparse.csr_array(model.coef_) * (-1 if len(labels) == 2 else 1)
        first, second = np.triu_indices(max(len(labels), 2), 1)
        coefficients = 1.0 * (np.arange(second.max())[:, None] == second - 1)
        counts = np.bincount(first, minlength=len(labels)).tolist() if labels else []
    elif model.kernel == "precomputed":
        vectors = sparse.eye_array(model.n_features_in_, format="csr")[model.support_]
    else:
        vectors = sparse.csr_array(model.support_vectors_)
    settings = model.kernel, int(model.degree), float(model.gamma_), float(model.coef0)
    return LibsvmModel(svm_type, *settings, vectors, coefficients, rho, labels, counts)


def _scaling(step: Any) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and divisors of a step that computes (x - offset) / divisor."""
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
    return offset.astype(np.float64), divisor.astype(np.float64)


def _absorb(model: LibsvmModel, offset: np.ndarray, divisor: np.ndarray) -> LibsvmModel:
    """The model that does on x what this one does on (x - offset) / divisor."""
    if not offset.any() and (divisor == 1).all():
        return model
    remedy = "Train without scaling (on data from svm-scale, say)"
    if model.kernel == "precomputed":
        _refuse("it cannot scale a precomputed kernel", "Train without scaling")
    remedy += " or with one factor for all columns"
    if model.kernel == "rbf":
        if (divisor != divisor[0]).any():
            _refuse("the rbf kernel cannot absorb a different scale for each column", remedy)
        vectors = model.vectors * divisor[0]
        if offset.any():
            vectors = sparse.csr_array(vectors.toarray() + offset)
        return model._replace(vectors=vectors, gamma=float(model.gamma / divisor[0] ** 2))

    # The other kernels see only products, and s . (x / divisor) = (s / divisor) . x.
    model = model._replace(vectors=model.vectors @ sparse.diags_array(1 / divisor))
    if not offset.any():
        return model
    if model.kernel != "linear":
        _refuse(f"the {model.kernel} kernel cannot absorb scaling that shifts the columns", remedy)
    return model._replace(rho=model.rho + model.weights().T @ (model.vectors @ offset))
