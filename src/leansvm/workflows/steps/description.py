"""Describing a fitted model of any kind."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector, is_regressor

from leansvm.estimators.steps import steps_of
from leansvm.files.labels import plain_labels
from leansvm.formats.libsvm.estimators import LibsvmEstimator
from leansvm.formats.libsvm.text import SVM_TYPES
from leansvm.words import Facts
from leansvm.workflows.options.common import Task


def facts_of(model: BaseEstimator) -> dict[str, Any]:
    """The facts about a fitted model. Those that its file does not hold are None."""
    steps = steps_of(model)
    *before, last = steps
    task = task_of(last)
    if type(last).__module__.startswith("sklearn."):
        raise ValueError(
            f"the model ends in scikit-learn's {type(last).__name__}, not in leansvm's"
        )
    scalings = [
        getattr(step, "method_", type(step).__name__) for step in before if hasattr(step, "scale_")
    ]
    describe = _libsvm_facts if isinstance(last, LibsvmEstimator) else _own_facts
    sizes = [int(step.n_components_) for step in before if hasattr(step, "n_components_")]
    facts = {
        "task": task,
        "n_rows": int(last.shape_fit_[0]) if hasattr(last, "shape_fit_") else None,
        "n_features": int(steps[0].n_features_in_),
        "scale": ", ".join(scalings) or "none",
        "pca": sizes[-1] if sizes else None,
        **(_class_facts(last) if task == Task.classify else {}),
        **(_compressed_facts if hasattr(last, "agreement_") else describe)(last),
    }
    return facts | (_table_facts(steps[0], facts) if hasattr(steps[0], "rules_") else {})


def _table_facts(encoder: Any, facts: Facts) -> dict[str, Any]:
    schema, names = encoder.schema(), encoder.get_feature_names_out().tolist()
    table = {
        "target": schema.origin.target,
        "columns": {name: kind for name, kind in schema.kinds.items() if kind},
        "n_features": len(names),
    }
    if "kept_features" in facts and not facts["pca"]:
        table["kept_names"] = [names[feature] for feature in facts["kept_features"]]
    return table


def task_of(estimator: BaseEstimator) -> Task:
    """What a model's last step predicts."""
    tests = is_classifier, is_regressor, is_outlier_detector
    for task, holds in zip(Task, tests, strict=True):
        if holds(estimator):
            return task
    raise ValueError("the model cannot predict: it does not end in a classifier or other SVM")


def _class_facts(classifier: BaseEstimator) -> dict[str, Any]:
    margins = {
        name: np.ravel(getattr(classifier, f"{name}_", [])).tolist() or None
        for name in ("margin", "n_on_margin", "n_inside_margin")
    }
    return {
        "classes": plain_labels(classifier.classes_),
        "multi_class": getattr(
            classifier, "multi_class", "ovr" if hasattr(classifier, "alpha") else "ovo"
        ),
        "class_weight": weights_of(classifier),
        "probability": hasattr(classifier, "predict_proba"),
    } | margins


def weights_of(classifier: BaseEstimator) -> Any:
    """The `class_weight` that it was trained with, or that its original was."""
    return getattr(getattr(classifier, "estimator", classifier), "class_weight", None)


def _libsvm_facts(estimator: LibsvmEstimator) -> dict[str, Any]:
    counts = estimator.n_support_.tolist()
    return {
        "estimator": {kind: name for name, kind in SVM_TYPES.items()}[estimator.model.svm_type],
        "n_support": sum(counts),
        **({"n_support_per_class": counts} if estimator.model.labels else {}),
        "kernel": estimator.kernel,
        **{
            name: getattr(estimator.model.machine.kernel, name)
            for name in ("gamma", "degree", "coef0")
        },
        "gap": None,
    }


def _compressed_facts(model: BaseEstimator) -> dict[str, Any]:
    names = "agreement", "n_checked", "n_original_vectors"
    facts = {"estimator": type(model).__name__, "n_support": model.n_vectors_, "gap": None}
    facts |= dict(zip(("kernel", "gamma", "coef0", "degree"), model.kernel_, strict=True))
    if is_classifier(model):
        facts["multi_class"] = model.multi_class_
    return facts | {name: getattr(model, f"{name}_") for name in names}


def _own_facts(model: BaseEstimator) -> dict[str, Any]:
    return {
        "estimator": type(model).__name__,
        "n_support": len(model.support_),
        **({"n_support_per_class": model.n_support_.tolist()} if is_classifier(model) else {}),
        **{"L1SVC": _l1_facts, "LinearSVC": _linear_facts, "LinearSVR": _linear_facts}.get(
            type(model).__name__, _kernel_facts
        )(model),
    }


def _linear_facts(model: BaseEstimator) -> dict[str, Any]:
    penalties = {
        name: float(getattr(model, name)) for name in ("C", "epsilon") if hasattr(model, name)
    }
    return {"kernel": "linear", **penalties, "loss": model.loss, "gap": model.duality_gap_}


def _kernel_facts(model: BaseEstimator) -> dict[str, Any]:
    penalties = [name for name in ("C", "nu", "epsilon") if hasattr(model, name)]
    return {
        "kernel": model.kernel,
        **{name: float(getattr(model, name)) for name in penalties},
        "gamma": float(model.gamma_),
        "degree": int(model.degree),
        "coef0": float(model.coef0),
        "gap": float(model.optimality_gap_),
    }


def _l1_facts(classifier: BaseEstimator) -> dict[str, Any]:
    return {
        "kernel": "linear",
        "alpha": float(classifier.alpha),
        "objective": classifier.objective_.tolist(),
        "kept_features": np.flatnonzero(classifier.coef_.any(axis=0)).tolist(),
    }
