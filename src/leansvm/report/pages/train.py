"""The page of ``leansvm train --report``."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.estimators.pipelines import Tuning
from leansvm.estimators.steps import steps_of
from leansvm.files import Dataset
from leansvm.files.labels import as_classes, label_texts
from leansvm.files.tables.features import width
from leansvm.model.matrices import as_dense
from leansvm.report import Page, plot_grid, plot_pca_sizes, plot_predictions, plot_weights
from leansvm.report.pages.parts import (
    add_answers,
    add_boundary,
    add_images,
    feature_names,
    set_height,
)
from leansvm.words import Facts

_KINDS = {
    "classify": "A classifier",
    "regress": "A regression model",
    "outliers": "An outlier detector",
}
# Beyond this many binary problems times features, the weights and their names are too costly.
_MAX_WEIGHTS = 2 * 10**6
_WORDS, _MAX_CLASSES = 10, 200


def train_page(
    name: str,
    data: Dataset,
    model: Pipeline,
    facts: Facts,
    answers: tuple[Any, Any],
    tuning: Tuning | None,
    lines: dict[str, str],
) -> Page:
    """The page of a fitted pipeline. `answers` are the scored labels and their predictions."""
    task, svm = facts["task"], steps_of(model)[-1]
    result, highlights = _result(facts)
    highlights |= {"training rows": lines["Rows"], "support vectors": lines["Support vectors"]}
    page = Page(f"{_KINDS[task]} for {name}", result, highlights)

    (y, predicted), confused = answers, None
    note = f"From {facts['n_evaluated']:,} {facts['evaluation']} rows."
    if task == "classify" and y is not None:
        confused = add_answers(page, as_classes(y, svm.classes_), predicted, note)
    if task != "regress":
        add_boundary(page, model, data, confused)
    elif y is not None:
        with page.picture("Predictions", note) as ax:
            plot_predictions(y, predicted, ax=ax)
    if task == "classify" and data.X.shape[0] == facts["n_rows"]:  # On a cluster it is a sample.
        add_images(page, "The support vectors", data, svm.support_)
    linear = getattr(svm, "kernel", "linear") == "linear"
    if linear and np.size(svm.intercept_) * svm.n_features_in_ <= _MAX_WEIGHTS:
        with page.picture("The features that count") as ax:
            plot_weights(model, data.X, feature_names=feature_names(data), ax=ax)
            set_height(ax, 0.8 + 0.24 * max(4, len(ax.get_yticks())))
    if linear and "text" in facts.get("columns", {}).values() and not facts["pca"]:
        _add_words(page, model[0], svm)
    if tuning is not None:
        _add_tuning(page, tuning, task)
    page.facts("The model", {name.strip(): line for name, line in lines.items()})
    return page


def _result(facts: Facts) -> tuple[str, dict[str, str]]:
    if not facts["n_evaluated"]:
        rows = f"{facts['n_rows']:,} rows"
        return (
            f"The model was trained on {rows}; none could be held out to score it.",
            {},
        )
    rows = f"{facts['n_evaluated']:,} {facts['evaluation']} rows"
    if (score := facts.get("accuracy")) is not None:
        return f"The model is right on {score:.2%} of {rows}.", {"accuracy": f"{score:.2%}"}
    if (score := facts.get("flagged")) is not None:
        return f"The model flags {score:.2%} of {rows} as outliers.", {"flagged": f"{score:.2%}"}
    score, error = facts["r2"], f"{float(f'{facts["rmse"]:.4g}'):,g}"
    result = f"On {rows}, the model's root mean square error is {error}"
    if score != score:  # A constant target has no R².
        return f"{result}.", {"error": error}
    return f"{result}, and its R² is {score:.3f}.", {"R²": f"{score:.3f}"}


def _add_words(page: Page, encoder: Any, svm: Any) -> None:
    """Add the words with the largest weights for each class, or for high and low targets."""
    every = [
        word for rule in encoder.rules_.values() for word in rule.get("words", [""] * width(rule))
    ]
    places = np.flatnonzero([any(map(str.isalnum, word)) for word in every])
    planes = svm._machine().planes[:, places]
    if hasattr(svm, "classes_"):
        title, names = "Class", label_texts(svm.classes_).tolist()[:_MAX_CLASSES]
        signs = svm._contests.signs
        signs = signs if svm._contests.pairwise else signs > 0
    else:
        title, names, signs = "Score", ["high", "low"], np.array([[1], [-1]])
    lines = []
    for own in signs[: len(names)]:
        weights = np.ravel(as_dense(own[own != 0][None] @ planes[np.flatnonzero(own)]))
        best = np.argsort(-weights, kind="stable")[:_WORDS]
        lines.append(", ".join(every[k] for k in places[best[weights[best] > 0]]))
    note = "The words that speak most strongly for each, the strongest first."
    page.table("The most telling words", {title: names, "Words": lines}, note)


def _add_tuning(page: Page, tuning: Tuning, task: str) -> None:
    best, note = tuning.best, f"The search used {tuning.n_rows:,} rows"
    if len(tuning.results["params"]) > 1:
        at = f", here with {best.pca:,} principal components." if best.pca else "."
        with page.picture("The settings that were tried", note + at) as ax:
            plot_grid(tuning.results, percent=task == "classify", ax=ax)
            set_height(ax, 1.0 + 0.6 * len(ax.get_yticks()))
    if len(tuning.candidates) > 1:
        name = "Cross-validated error" if task == "classify" else "Variance left unexplained"
        with page.picture("Error and time against PCA size", f"{note}.", 4.0) as ax:
            plot_pca_sizes(
                [each.pca or 0 for each in tuning.candidates],
                [1 - each.score for each in tuning.candidates],
                [each.seconds for each in tuning.candidates],
                error_name=name,
                ax=ax,
            )
