"""The page of ``leansvm train --report``."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.estimators.metrics import Answers
from leansvm.estimators.pipelines import Tuning
from leansvm.estimators.steps import steps_of
from leansvm.files import Dataset
from leansvm.files.labels import label_texts
from leansvm.files.tables.features import width
from leansvm.model.matrices import as_dense
from leansvm.model.metric import Metric
from leansvm.report import (
    Page,
    plot_calibration,
    plot_grid,
    plot_pca_sizes,
    plot_precision_recall,
    plot_predictions,
    plot_weights,
)
from leansvm.report.pages.parts import (
    add_answers,
    add_boundary,
    add_images,
    feature_names,
    set_height,
)
from leansvm.report.text.scores import verdict
from leansvm.words import Facts

_KINDS = {
    "classify": "A classifier",
    "regress": "A regression model",
    "outliers": "An outlier detector",
}
# Beyond this many binary problems times features, the weights and their names are too costly.
_MAX_WEIGHTS = 2 * 10**6
_WORDS, _MAX_CLASSES, _CURVES, _MAX_COLUMNS = 10, 200, 6, 30


def train_page(
    name: str,
    data: Dataset,
    model: Pipeline,
    facts: Facts,
    answers: Answers | None,
    importances: tuple[Metric, dict[str, float]] | None,
    tuning: Tuning | None,
    lines: dict[str, str],
) -> Page:
    """The page of a fitted pipeline. `answers` are those that were scored."""
    task, svm = facts["task"], steps_of(model)[-1]
    result, highlights = _result(facts)
    highlights |= {"training rows": lines["Rows"]}
    highlights |= {"support vectors": f"{facts['n_support']:,}"}
    summary = " ".join([*verdict(facts), result, *_context(facts)])
    page = Page(f"{_KINDS[task]} for {name}", summary, highlights)

    note, confused = f"From {facts['n_evaluated']:,} {facts['evaluation']} rows.", None
    if task == "classify" and answers is not None:
        labels = np.array([*svm.classes_, None], object)
        confused = add_answers(page, labels[answers.truth], svm.classes_[answers.predicted], note)
        _add_rankings(page, answers, facts, note)
    if task != "regress":
        add_boundary(page, model, data, confused)
    elif answers is not None:
        with page.picture("Predictions", note) as ax:
            plot_predictions(answers.truth, answers.predicted, ax=ax)
    if importances is not None:
        _add_importances(page, *importances, facts["evaluation"])
    # On a cluster the rows are a sample, and a compressed model's vectors are no rows.
    if task == "classify" and data.X.shape[0] == facts["n_rows"] and "agreement" not in facts:
        add_images(page, "The support vectors", data, svm.support_)
    linear = facts["kernel"] == "linear"
    if linear and np.size(svm.intercept_) * svm.n_features_in_ <= _MAX_WEIGHTS:
        with page.picture("The features that count") as ax:
            plot_weights(model, data.X, feature_names=feature_names(data), ax=ax)
            set_height(ax, 0.8 + 0.24 * max(4, len(ax.get_yticks())))
    if linear and "text" in facts.get("columns", {}).values() and not facts["pca"]:
        _add_words(page, model[0], svm)
    if tuning is not None:
        _add_tuning(
            page, tuning, Metric(facts.get("metric") or ("r2" if task == "regress" else "accuracy"))
        )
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


def _context(facts: Facts) -> list[str]:
    """The main score beside that of a guess, unless the verdict has given both."""
    if not facts.get("beats_baseline"):
        return []
    metric = Metric(facts["metric"])
    own, bar = metric.text(facts[metric]), metric.text(facts["baselines"][metric])
    if metric in (Metric.accuracy, Metric.r2):
        return [f"Always guessing gives {bar}."]
    return [f"Its {metric.words} is {own}, where always guessing gives {bar}."]


def _add_rankings(page: Page, answers: Answers, facts: Facts, note: str) -> None:
    """Add the curves of the positive class or, without one, of the rarest classes."""
    truth, predicted, scores = answers
    assert scores is not None
    names, sizes = list(facts["recall"]), answers.counts(scores.shape[1])[0]
    shown = np.argsort(np.where(sizes, sizes, np.inf), kind="stable")[
        : min(_CURVES, np.count_nonzero(sizes))
    ]
    if (chosen := facts["positive"]) is not None:
        shown = np.array([facts["classes"].index(chosen)])
    if not sizes[shown].any():
        return
    with page.picture("Precision and recall", note) as ax:
        plot_precision_recall(
            truth[:, None] == shown, scores[:, shown], names=[names[k] for k in shown], ax=ax
        )
    code = predicted if chosen is None else np.full(len(truth), shown[0])
    subject = "each row's answer" if chosen is None else f"the class “{names[shown[0]]}”"
    with page.picture("Calibration", f"{note} It is that of {subject}.") as ax:
        own = scores[np.arange(len(code)), code]
        plot_calibration(truth == code, own, probabilities=facts["probability"], ax=ax)


def _add_importances(page: Page, metric: Metric, losses: dict[str, float], kind: str) -> None:
    names = list(losses)[:_MAX_COLUMNS]
    note = (
        f"How much the {metric.words} on {kind} rows worsens when a column is shuffled. Columns "
        "that can stand in for each other both seem to matter little."
    )
    page.table(
        "The columns that count",
        {"Column": names, "Loss": [metric.text(losses[name]) for name in names]},
        note,
    )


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


def _add_tuning(page: Page, tuning: Tuning, metric: Metric) -> None:
    best, note = tuning.best, f"The search used {tuning.n_rows:,} rows"
    if len(tuning.results["params"]) > 1:
        at = f", here with {best.pca:,} principal components." if best.pca else "."
        with page.picture("The settings that were tried", note + at) as ax:
            sign = -1 if metric.is_error else 1  # The picture frames the highest.
            results = tuning.results | {"mean_test_score": sign * tuning.results["mean_test_score"]}
            plot_grid(results, percent=not metric.is_for_regression, ax=ax)
            set_height(ax, 1.0 + 0.6 * len(ax.get_yticks()))
    if len(tuning.candidates) > 1:
        names = {Metric.accuracy: "Cross-validated error", Metric.r2: "Variance left unexplained"}
        name = names.get(metric) or (metric.words if metric.is_error else f"1 - {metric.words}")
        with page.picture("Error and time against PCA size", f"{note}.", 4.0) as ax:
            plot_pca_sizes(
                [each.pca or 0 for each in tuning.candidates],
                [each.score if metric.is_error else 1 - each.score for each in tuning.candidates],
                [each.seconds for each in tuning.candidates],
                error_name=name,
                ax=ax,
            )
