"""Building the pipeline that the options ask for, and describing a fitted one."""

import sys
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import leansvm
from leansvm.cli.labels import plain_labels
from leansvm.cli.options import ModelOptions
from leansvm.cli.output import listing
from leansvm.estimators.scaling import AutoScaler


def check_pca(options: ModelOptions, n_rows: int, n_features: int) -> None:
    """Refuse more components than the data has."""
    limit = min(n_rows - 1, n_features)
    if options.pca is not None and options.pca > limit:
        raise ValueError(
            f"--pca can be at most {limit} for {n_rows:,} rows of {n_features:,} features"
        )


def preparation(options: ModelOptions, X: Any) -> list[tuple[str, Any]]:
    """The unfitted steps before the estimator: scaling, and PCA if asked for."""
    steps: list[tuple[str, Any]] = [("scale", AutoScaler(options.scale.value))]
    if options.pca is not None:
        from sklearn.decomposition import PCA

        # A fold of a tiny set may have fewer components than the whole.
        n_components = min(options.pca, X.shape[0] - 1)
        # The covariance is exact and quick while it is small, for sparse rows too.
        solver = "covariance_eigh" if X.shape[1] <= 1000 else "auto"
        steps.append(("pca", PCA(n_components, svd_solver=solver, random_state=0)))
    return steps


def estimator(options: ModelOptions) -> Any:
    """The unfitted classifier."""
    if options.l1 is not None:
        return leansvm.L1SVC(options.l1)
    return leansvm.SVC(
        kernel=str(options.kernel or "rbf"),
        C=options.cost,
        gamma=options.parsed_gamma(),
        degree=options.degree,
        coef0=options.coef0,
    )


def fit_model(options: ModelOptions, X: Any, y: np.ndarray) -> Pipeline:
    """Fit the preparation and the classifier, with a progress bar on a terminal."""
    model = Pipeline([*preparation(options, X), ("svc", estimator(options))])
    if options.l1 is not None:
        return model.fit(X, y)
    return (
        model.set_params(svc__verbose=sys.stderr.isatty()).fit(X, y).set_params(svc__verbose=False)
    )


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


def describe(model: Any) -> dict[str, Any]:
    """The facts about a fitted classifier, alone or at the end of a pipeline."""
    steps = _steps(model)
    *before, classifier = steps
    if not hasattr(classifier, "classes_"):
        raise ValueError("the model only transforms rows: it does not end in a classifier")
    scalings = [
        getattr(step, "method_", type(step).__name__) for step in before if hasattr(step, "scale_")
    ]
    sizes = [int(step.n_components_) for step in before if hasattr(step, "n_components_")]
    return {
        "n_rows": int(classifier.shape_fit_[0]),
        "n_features": int(steps[0].n_features_in_),
        "classes": plain_labels(classifier.classes_),
        "scale": ", ".join(scalings) or "none",
        "pca": sizes[-1] if sizes else None,
        "n_support": len(classifier.support_),
        "n_support_per_class": classifier.n_support_.tolist(),
        "margin": np.ravel(classifier.margin_).tolist(),
        "n_on_margin": classifier.n_on_margin_.tolist(),
        "n_inside_margin": classifier.n_inside_margin_.tolist(),
    } | (_l1_facts if hasattr(classifier, "alpha") else _kernel_facts)(classifier)


def _kernel_facts(classifier: Any) -> dict[str, Any]:
    return {
        "kernel": classifier.kernel,
        "C": float(classifier.C),
        "gamma": float(classifier.gamma_),
        "degree": int(classifier.degree),
        "coef0": float(classifier.coef0),
        "gap": float(classifier.optimality_gap_),
    }


def _l1_facts(classifier: Any) -> dict[str, Any]:
    return {
        "kernel": "linear",
        "alpha": float(classifier.alpha),
        "objective": classifier.objective_.tolist(),
        "kept_features": np.flatnonzero(classifier.coef_.any(axis=0)).tolist(),
    }


_KERNEL_SETTINGS = {
    "rbf": ["gamma"],
    "poly": ["gamma", "degree", "coef0"],
    "sigmoid": ["gamma", "coef0"],
}


def summarise(facts: dict[str, Any], first_index: int | None) -> dict[str, str]:
    """The result of `describe` as lines for people. Features are counted from `first_index`."""
    names = ["alpha"] if "alpha" in facts else ["C", *_KERNEL_SETTINGS.get(facts["kernel"], [])]
    components = f", reduced to {facts['pca']:,} by PCA" if facts["pca"] else ""
    lines = {
        "Rows": f"{facts['n_rows']:,}",
        "Features": f"{facts['n_features']:,}{components}",
        "Classes": listing(facts["classes"]),
        "Scaling": facts["scale"],
        "Kernel": ", ".join([facts["kernel"], *(f"{name}={facts[name]:.4g}" for name in names)]),
        "Support vectors": f"{facts['n_support']:,}",
    }
    if "gap" in facts:
        return lines | {"Optimality gap": f"{facts['gap']:.2g}"}
    first = 0 if facts["pca"] else first_index or 0
    kept = [str(feature + first) for feature in facts["kept_features"]]
    title = "Components kept" if facts["pca"] else "Features kept"
    return lines | {
        title: f"{len(kept):,}, counted from {first}: {' '.join(kept)}" if kept else "none"
    }
