"""A fitted model as scikit-learn's own classes.

scikit-learn has no way to be given a solution, so this sets the attributes that its fits set.
"""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm as peer
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV, _CalibratedClassifier, _SigmoidCalibration
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    LabelBinarizer,
    LabelEncoder,
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.utils import Bunch

from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.single_output import BOUNDARY
from leansvm.files.tables.cells import number
from leansvm.files.tables.encoder import TableEncoder
from leansvm.formats.parts import Anatomy, Inexpressible
from leansvm.model.contests import Contests
from leansvm.model.machine import Machine
from leansvm.model.matrices import as_dense, is_sparse


def to_sklearn(model: BaseEstimator) -> BaseEstimator:
    """The fitted model in scikit-learn's own classes, which need no leansvm.

    Parameters
    ----------
    model : estimator
        A fitted estimator of leansvm, or a pipeline that ends in one. It is not changed.

    Returns
    -------
    estimator
        docs/small-models.md lists the classes. It is meant to predict, not to be fitted again.

    Raises
    ------
    ValueError
        If scikit-learn has no equal of a step. The message names it.

    Examples
    --------
    >>> from leansvm import SVC
    >>> plain = to_sklearn(SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(plain).__module__, plain.predict([[0.9]]).tolist()
    ('sklearn.svm._classes', ['yes'])
    """
    parts = Anatomy.of(model)
    try:
        steps = [(name, _transformer(step)) for name, step in parts.steps]
        last = _estimator(parts.svm, parts.machine)
    except Inexpressible as error:
        raise ValueError(f"cannot give this model to scikit-learn: {error}.") from None
    if not isinstance(model, Pipeline):
        return Pipeline([*steps, ("svm", last)]) if steps else last
    return Pipeline([*steps, (model.steps[-1][0], last)])


def _fitted[Model: BaseEstimator](model: Model, like: Any = None, **attributes: Any) -> Model:
    for name in "n_features_in_", "feature_names_in_":
        if hasattr(like, name):
            attributes[name] = getattr(like, name)
    vars(model).update(attributes)
    return model


def _transformer(step: Any) -> Any:
    if type(step) is TableEncoder:
        return _columns(step)
    if type(step) is not AutoScaler:
        return deepcopy(step)
    scaler = StandardScaler(with_mean=bool(step.offset_.any()))
    return _fitted(scaler, step, mean_=step.offset_, scale_=step.scale_, var_=step.scale_**2)


def _columns(encoder: TableEncoder) -> ColumnTransformer:
    """It is fitted on three rows, which show each column's limits and a gap."""
    import pandas as pd

    parts, cells = [], {}
    for place, (name, rule) in enumerate(encoder.rules_.items()):
        if rule["kind"] in ("dates", "text"):
            raise Inexpressible(f"it has no equal of the {rule['kind']} in the column {name!r}")
        if rule["kind"] == "categories":
            numbers = [number(text, ".") for text in rule["categories"]]
            plain = np.isfinite(numbers).all() and len(set(numbers)) == len(numbers)
            known = np.array(numbers if plain else rule["categories"], object)
            step = OneHotEncoder(categories=[known], handle_unknown="ignore", sparse_output=False)
            cells[name] = pd.Series([known[0]] * 3, dtype=object)
            parts.append((f"column{place}", step, [name]))
        elif rule["kind"] == "numbers":
            span = tuple(rule.get("span", (rule["fill"],) * 2))
            cells[name] = pd.Series([*span, np.nan], dtype=float)
            step = SimpleImputer(
                strategy="constant", fill_value=rule["fill"], add_indicator=rule["flagged"]
            )
            if span[0] < span[1]:
                step = make_pipeline(MinMaxScaler(span, clip=True), step)
            parts.append((f"column{place}", step, [name]))
    return ColumnTransformer(parts).fit(pd.DataFrame(cells))


def _estimator(svm: Any, machine: Machine) -> BaseEstimator:
    if getattr(svm, "kernel", None) == "precomputed":
        raise Inexpressible("its kernel is precomputed")
    if is_classifier(svm):
        return _classifier(svm, machine)
    if not is_regressor(svm):  # Our boundary counts as inside, and scikit-learn's as outside.
        offset = -machine.intercepts - BOUNDARY * np.abs(machine.intercepts)
        found = _kernel_machine(
            peer.OneClassSVM, svm, machine, machine.weights.T.toarray(), -offset
        )
        return _fitted(found, offset_=offset)
    if not hasattr(svm, "support_vectors_"):
        planes = as_dense(machine.planes)[0]
        return _fitted(peer.LinearSVR(), svm, coef_=planes, intercept_=machine.intercepts)
    return _kernel_machine(peer.SVR, svm, machine, machine.weights.T.toarray(), machine.intercepts)


def _classifier(svm: Any, machine: Machine) -> BaseEstimator:
    classes, calibration = svm.classes_, getattr(svm, "calibration_", None)
    count, weights = len(classes), getattr(svm, "calibration_weights_", None)
    weights = np.ones(count) if weights is None else weights
    if calibration is not None and count > 2 and np.ptp(weights):
        raise Inexpressible("it cannot weigh the probabilities of more than two classes")
    if not hasattr(svm, "support_vectors_"):
        planes = {"coef_": as_dense(machine.planes), "intercept_": machine.intercepts}
        return _fitted(peer.LinearSVC(), svm, classes_=classes, **planes)
    if not svm._contests.pairwise:
        return _against_the_rest(svm, machine, calibration)
    if calibration is None:
        return _pairs(svm, machine, classes)
    # LIBSVM's sigmoid is 1 / (1 + exp(A f + B)), where f speaks for the first class of a pair.
    slopes, offsets = calibration.T
    if count > 2:
        inner = _pairs(svm, machine, np.arange(count), sigmoids=(-slopes, -offsets))
        # An SVC's own answer would follow its votes, and not its probabilities.
        voting = VotingClassifier([("svc", inner)], voting="soft", flatten_transform=False)
        encoder = LabelEncoder().fit(classes)
        named = Bunch(svc=inner)
        return _fitted(
            voting, estimators_=[inner], named_estimators_=named, le_=encoder, classes_=classes
        )
    # The score is moved to where the weighted probabilities are equal.
    balance = np.log(weights[1] / weights[0])
    shift = (offsets + balance) / slopes.clip(1e-9)
    moved = Machine(machine.kernel, machine.vectors, machine.weights, machine.intercepts + shift)
    return _pairs(svm, moved, classes, sigmoids=(-slopes, offsets - slopes * shift))


def _pairs(svm: Any, machine: Machine, classes: np.ndarray, sigmoids: Any = None) -> peer.SVC:
    contests = Contests(len(classes), pairwise=True)
    codes = contests.owners(machine.weights)
    order = np.argsort(codes, kind="stable")
    machine = Machine(
        machine.kernel, machine.vectors[order], machine.weights[order], machine.intercepts
    )
    dual = contests.dual_coef(machine.weights, codes[order])
    found = _kernel_machine(peer.SVC, svm, machine, dual, machine.intercepts)
    found.set_params(break_ties=bool(getattr(svm, "break_ties", False)))
    found.set_params(decision_function_shape=getattr(svm, "decision_function_shape", "ovr"))
    counts = np.bincount(codes, minlength=len(classes)).astype(np.int32)
    _fitted(found, classes_=classes, class_weight_=np.ones(len(classes)), _n_support=counts)
    if len(classes) == 2:
        _fitted(found, _dual_coef_=-found.dual_coef_, _intercept_=-found.intercept_)
    if sigmoids is not None:
        first, second = map(np.ascontiguousarray, sigmoids)
        _fitted(found, probability=True, _effective_probability=True, _probA=first, _probB=second)
    return found


def _against_the_rest(svm: Any, machine: Machine, calibration: np.ndarray | None) -> BaseEstimator:
    each = []
    for k, intercept in enumerate(machine.intercepts):
        weights = machine.weights[:, [k]]
        used = np.union1d(weights.nonzero()[0], [0])
        own = Machine(machine.kernel, machine.vectors[used], weights[used], np.array([intercept]))
        each.append(_pairs(svm, own, np.arange(2)))
    classes = svm.classes_
    found = _fitted(OneVsRestClassifier(peer.SVC()), svm, estimators_=each, classes_=classes)
    _fitted(found, label_binarizer_=LabelBinarizer(sparse_output=True).fit(classes))
    if calibration is None:
        return found
    sigmoids = [
        _fitted(_SigmoidCalibration(), a_=-slope, b_=-offset) for slope, offset in calibration
    ]
    inner = _CalibratedClassifier(found, sigmoids, classes=classes)
    outer = CalibratedClassifierCV(OneVsRestClassifier(peer.SVC()), ensemble=False)
    return _fitted(outer, svm, calibrated_classifiers_=[inner], classes_=classes)


def _kernel_machine(
    kind: Any, svm: Any, machine: Machine, dual: np.ndarray, intercepts: np.ndarray
) -> Any:
    (name, gamma, coef0, degree), vectors = machine.kernel, machine.vectors
    found = kind(kernel=name, gamma=float(gamma), coef0=float(coef0), degree=int(degree))
    found.set_params(
        **{
            key: getattr(svm, key)
            for key in found.get_params().keys() & {"C", "nu", "epsilon"}
            if hasattr(svm, key)
        }
    )
    count, coefficients = vectors.shape[0], np.ascontiguousarray(dual)
    if is_sparse(vectors):
        # LIBSVM reads 32-bit indices, and the coefficients as a full table.
        vectors = sparse.csr_matrix((vectors.data, vectors.indices, vectors.indptr), vectors.shape)
        coefficients = sparse.csr_matrix(np.ones_like(dual))
        coefficients.data = dual.flatten()
        vectors = vectors.sorted_indices()
    else:
        vectors = np.array(vectors, float, order="C")
    return _fitted(
        found,
        svm,
        support_vectors_=vectors,
        support_=np.arange(count, dtype=np.int32),
        dual_coef_=coefficients,
        intercept_=np.array(intercepts),
        shape_fit_=vectors.shape,
        fit_status_=0,
        _dual_coef_=coefficients,
        _intercept_=np.array(intercepts),
        _n_support=np.array([count, count], np.int32),
        _sparse=is_sparse(vectors),
        _gamma=float(gamma),
        _effective_probability=False,
        _probA=np.empty(0),
        _probB=np.empty(0),
    )
