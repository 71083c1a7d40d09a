"""Describing a fitted model of any kind."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from leansvm.cli.labels import plain_labels
from leansvm.cli.options import KERNEL_SETTINGS, Task
from leansvm.cli.output import listing
from leansvm.estimators.steps import steps_of
from leansvm.files.libsvm_model import SVM_TYPES
from leansvm.files.model_import import LibsvmEstimator


def describe(model: Any) -> dict[str, Any]:
    """The facts about a fitted model. Those that its file does not hold are None."""
    steps = steps_of(model)
    *before, last = steps
    task = task_of(last)
    scalings = [
        getattr(step, "method_", type(step).__name__) for step in before if hasattr(step, "scale_")
    ]
    sizes = [int(step.n_components_) for step in before if hasattr(step, "n_components_")]
    facts = {
        "task": task,
        "n_rows": int(last.shape_fit_[0]) if hasattr(last, "shape_fit_") else None,
        "n_features": int(steps[0].n_features_in_),
        "scale": ", ".join(scalings) or "none",
        "pca": sizes[-1] if sizes else None,
        **(_class_facts(last) if task == Task.classify else {}),
        **(_libsvm_facts if isinstance(last, LibsvmEstimator) else _own_facts)(last),
    }
    return facts | (_table_facts(steps[0], facts) if hasattr(steps[0], "rules_") else {})


def _table_facts(encoder: Any, facts: dict[str, Any]) -> dict[str, Any]:
    schema, names = encoder.schema(), encoder.get_feature_names_out().tolist()
    table = {
        "target": schema.origin.target,
        "columns": {name: kind for name, kind in schema.kinds.items() if kind},
        "n_features": len(names),
    }
    if "kept_features" in facts and not facts["pca"]:
        table["kept_names"] = [names[feature] for feature in facts["kept_features"]]
    return table


def task_of(estimator: Any) -> Task:
    """What a model's last step predicts."""
    tests = is_classifier, is_regressor, is_outlier_detector
    for task, holds in zip(Task, tests, strict=True):
        if holds(estimator):
            return task
    raise ValueError("the model cannot predict: it does not end in a classifier or other SVM")


def _class_facts(classifier: Any) -> dict[str, Any]:
    margins = {
        name: np.ravel(getattr(classifier, f"{name}_", [])).tolist() or None
        for name in ("margin", "n_on_margin", "n_inside_margin")
    }
    return {
        "classes": plain_labels(classifier.classes_),
        "multi_class": getattr(
            classifier, "multi_class", "ovr" if hasattr(classifier, "alpha") else "ovo"
        ),
        "probability": hasattr(classifier, "predict_proba"),
    } | margins


def _libsvm_facts(estimator: LibsvmEstimator) -> dict[str, Any]:
    model = estimator.model
    counts = [count for _, count in sorted(zip(model.labels, model.counts, strict=True))]
    return {
        "estimator": {kind: name for name, kind in SVM_TYPES.items()}[model.svm_type],
        "n_support": model.vectors.shape[0],
        **({"n_support_per_class": counts} if counts else {}),
        **{name: getattr(model, name) for name in ("kernel", "gamma", "degree", "coef0")},
        "gap": None,
    }


def _own_facts(model: Any) -> dict[str, Any]:
    return {
        "estimator": type(model).__name__,
        "n_support": len(model.support_),
        **({"n_support_per_class": model.n_support_.tolist()} if is_classifier(model) else {}),
        **(_l1_facts if hasattr(model, "alpha") else _kernel_facts)(model),
    }


def _kernel_facts(model: Any) -> dict[str, Any]:
    penalties = [name for name in ("C", "nu", "epsilon") if hasattr(model, name)]
    return {
        "kernel": model.kernel,
        **{name: float(getattr(model, name)) for name in penalties},
        "gamma": float(model.gamma_),
        "degree": int(model.degree),
        "coef0": float(model.coef0),
        "gap": float(model.optimality_gap_),
    }


def _l1_facts(classifier: Any) -> dict[str, Any]:
    return {
        "kernel": "linear",
        "alpha": float(classifier.alpha),
        "objective": classifier.objective_.tolist(),
        "kept_features": np.flatnonzero(classifier.coef_.any(axis=0)).tolist(),
    }


def settings(values: dict[str, Any]) -> list[str]:
    """Each known value as name=value."""
    return [
        f"{name}={value}" if isinstance(value, str) else f"{name}={value:.4g}"
        for name, value in values.items()
        if value is not None
    ]


def summarise(facts: dict[str, Any], first_index: int | None) -> dict[str, str]:
    """The result of `describe` as lines for people. Features are counted from `first_index`."""
    names = ["alpha", "C", "nu", "epsilon", *KERNEL_SETTINGS.get(facts["kernel"], [])]
    components = f", reduced to {facts['pca']:,} by PCA" if facts["pca"] else ""
    kind = [facts["estimator"]]
    if len(facts.get("classes", [])) > 2:
        kind.append("one-vs-rest" if facts["multi_class"] == "ovr" else "one-vs-one")
    if facts.get("probability"):
        kind.append("with probabilities")
    lines = {
        "Model": ", ".join(kind),
        "Rows": facts["n_rows"] and f"{facts['n_rows']:,}",
        "Label": facts.get("target"),
        "Columns": listing(facts.get("columns", [])),
        "Features": f"{facts['n_features']:,}{components}",
        "Classes": listing(facts.get("classes", [])),
        "Scaling": facts["scale"],
        "Kernel": ", ".join([facts["kernel"], *settings({key: facts.get(key) for key in names})]),
        "Support vectors": f"{facts['n_support']:,}",
    }
    if facts.get("gap") is not None:
        lines["Optimality gap"] = f"{facts['gap']:.2g}"
    if names := facts.get("kept_names", []):
        lines["Features kept"] = f"{len(names):,}: {', '.join(names)}"
    elif "kept_features" in facts:
        first = 0 if facts["pca"] else first_index or 0
        kept = [str(feature + first) for feature in facts["kept_features"]]
        title = "Components kept" if facts["pca"] else "Features kept"
        lines[title] = f"{len(kept):,}, counted from {first}: {' '.join(kept)}" if kept else "none"
    return {name: line for name, line in lines.items() if line}
