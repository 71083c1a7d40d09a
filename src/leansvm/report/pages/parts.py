"""The sections that the pages of several commands share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from leansvm.files import Dataset
from leansvm.files.labels import label_texts
from leansvm.report import Page, plot_boundary, plot_confusion, plot_images
from leansvm.report.plots.outcomes import confusion
from leansvm.words import percent

_MAX_LINES = 30


def add_answers(page: Page, y: np.ndarray, predicted: np.ndarray, note: str) -> list[Any] | None:
    """Add the confusion matrix and each class's scores. Return the two most confused classes.

    `y` holds the model's classes, and None for a label that it does not know.
    """
    known = y != None  # noqa: E711
    if not known.all():
        note += f" The {np.sum(~known):,} whose label the model does not know are not shown."
    if not known.any():
        return None
    y, predicted = y[known].astype(predicted.dtype), predicted[known]
    labels, counts = confusion(y, predicted)
    with page.picture("Right and wrong answers", note, min(5.0, 2.4 + 0.3 * len(labels))) as ax:
        plot_confusion(y, predicted, ax=ax)

    right, sizes, answers = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    shown = np.flatnonzero(sizes)
    note = (
        "Recall is the share of a class's rows that the model finds. Precision is the share of "
        "its answers of that class that are right."
    )
    if len(shown) > _MAX_LINES:
        note += f" These are the {_MAX_LINES} of {len(shown):,} classes with the lowest recall."
        shown = shown[np.argsort(right[shown] / sizes[shown], kind="stable")[:_MAX_LINES]]
    columns = {
        "Class": label_texts(labels[shown]).tolist(),
        "Rows": [f"{size:,}" for size in sizes[shown]],
        "Recall": [percent(right[k] / sizes[k]) for k in shown],
        "Precision": [percent(right[k] / answers[k] if answers[k] else None) for k in shown],
    }
    page.table("Class by class", columns, note)

    mistakes = counts + counts.T - 2 * np.diag(right)
    pair = list(divmod(int(mistakes.argmax()), len(labels)))
    return labels[pair].tolist() if mistakes.any() else None


def add_boundary(
    page: Page,
    model: BaseEstimator,
    data: Dataset,
    confused: list[Any] | None = None,
    kept: Any = None,
) -> None:
    """Add the boundary among the training rows: of all classes, or of the two most confused."""
    names = feature_names(data) if data.X.shape[1] <= 2 else None
    note, count = "These are training rows.", len(getattr(model, "classes_", ()))
    # A plane has room for every class.
    if count == 2 or (count <= 10 and 2 in (data.X.shape[1], model[-1].n_features_in_)):
        confused = None
    if confused:
        note = "These are training rows, at the boundary behind the model's most common mistake."
    with page.picture("The decision boundary", note, 4.8) as ax:
        plot_boundary(
            model, data.X, data.y, kept=kept, classes=confused, feature_names=names, ax=ax
        )


def feature_names(data: Dataset) -> list[str] | None:
    """Names that count features as LIBSVM text does, or None for those that the rows have."""
    first = data.first_index
    return [f"Feature {k + first}" for k in range(data.X.shape[1])] if first else None


def set_height(ax: Any, inches: float) -> None:
    """Fit a picture's height to what has been drawn."""
    ax.figure.set_figheight(inches)


def add_images(page: Page, heading: str, data: Dataset, rows: np.ndarray) -> None:
    """Add some rows as images, if that is what they are."""
    if (shape := data.image_shape) is None or data.y is None:
        return
    with page.picture(heading) as ax:
        plot_images(data.X[rows], data.y[rows], shape, ax=ax)
        # Few images make a low picture, and no blank space around it.
        height, width = ax.images[0].get_size()
        lines = height / shape[0]
        set_height(ax, min(5.6 * height / width, 0.7 * lines, 5.5) + 0.1)
