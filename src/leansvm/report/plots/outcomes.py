"""Predictions beside the truth: the confusion matrix, and its counterpart for regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from scipy import sparse

from leansvm.report.plots.style import (
    BLUES,
    COLOURS,
    INK,
    MAX_DOTS,
    literal,
    name_axes,
    prepare,
    sample,
    short,
)

_MAX_CLASSES = 15


def confusion(y: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    """The labels that occur, and the counts with a line for each true one.

    >>> confusion(["a", "a", "b"], ["a", "b", "b"])[1].tolist()
    [[1, 1], [0, 1]]
    """
    labels, codes = np.unique(np.concatenate(_pair(y, predicted)), return_inverse=True)
    true, answered = codes.reshape(2, -1)
    counts = sparse.coo_array((np.ones(len(true), int), (true, answered)), (len(labels),) * 2)
    return labels, counts.toarray()


def plot_confusion(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how many rows of each class got each answer.

    Of more than 15 classes, those in the most common mistakes are shown, and the others as one.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = plot_confusion(["a", "a", "b"], ["a", "b", "b"], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['1', '1', '1']
    """
    labels, counts = confusion(y, predicted)
    caption = (
        "Each line holds the rows of one true class, split by the model's answer. Right answers "
        "lie on the diagonal; darker cells hold more of their line."
    )
    if len(labels) <= _MAX_CLASSES:
        names = [short(label, 18) for label in labels]
    else:
        shown = _most_confused(counts, _MAX_CLASSES - 1)
        groups = np.full(len(labels), len(shown))
        groups[shown] = np.arange(len(shown))
        merge = np.eye(_MAX_CLASSES, dtype=int)[groups]
        names = [*(short(label, 18) for label in labels[shown]), "(others)"]
        caption += (
            f" Of {len(labels):,} classes, the {len(shown)} in the most common mistakes are shown."
            " The last cell is left empty, since it would mix right and wrong answers."
        )
        counts = merge.T @ counts @ merge
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if len(labels) > _MAX_CLASSES:
        counts[-1, -1] = shares[-1, -1] = 0

    ax = prepare(ax)
    # The root lifts rare mistakes, which are what a reader looks for, out of the background.
    texts = [[f"{count:,}" if count else "" for count in line] for line in counts]
    draw_cells(ax, shares, PowerNorm(0.5, 0, 1), texts, names, names)
    name_axes(ax, "Predicted class", "True class")
    ax.set_label(caption)
    return ax


def draw_cells(
    ax: Axes,
    values: np.ndarray,
    norm: Any,
    texts: list[list[str]],
    columns: Sequence[str],
    lines: Sequence[str],
) -> None:
    """Draw a table of shaded cells, each with its text."""
    edges = [np.arange(size + 1) - 0.5 for size in values.shape[::-1]]
    ax.pcolormesh(*edges, values, cmap=BLUES, norm=norm, edgecolors="white", linewidth=1)
    ax.set_ylim(len(lines) - 0.5, -0.5)
    longest = max(len(text) for line in texts for text in line)
    style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
    style["fontsize"] = min(11, 430 / (len(columns) * max(longest, 3)), 150 / len(lines))
    for (line, column), value in np.ndenumerate(values):
        if text := texts[line][column]:
            ax.text(column, line, text, color="white" if norm(value) > 0.7 else INK, **style)
    crowded = len(columns) * (max(map(len, columns)) + 1) > 48
    slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(columns)), columns, **slant, **literal(columns))
    ax.set_yticks(range(len(lines)), lines, **literal(lines))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def plot_predictions(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a regression's predictions against the true values, for about 2,000 rows.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> plot_predictions([1, 2, 3], [1.2, 1.9, 2.7], ax=Figure().subplots()).get_ylabel()
    'Predicted value'
    """
    y, predicted = _pair(y, predicted)
    rows, ax = sample(np.arange(len(y)), MAX_DOTS), prepare(ax, grid=True)
    many = len(rows) > 500
    style: dict[str, Any] = {"alpha": 0.4 if many else 0.8, "linewidths": 0, "rasterized": many}
    ax.scatter(y[rows], predicted[rows], 12 if many else 22, COLOURS[0], **style)
    ax.axline((float(y[rows[0]]),) * 2, slope=1, color=INK, linewidth=1)
    name_axes(ax, "True value", "Predicted value")
    ax.set_label(
        "Each dot is a row. A perfect model would put all of them on the line; those above it were "
        "predicted too high." + f" Drawn: {len(rows):,} of {len(y):,} rows." * (len(rows) < len(y))
    )
    return ax


def _pair(y: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    y, predicted = np.ravel(y), np.ravel(predicted)
    if len(y) != len(predicted) or not len(y):
        raise ValueError(f"There are {len(y):,} true values and {len(predicted):,} predictions.")
    if len({array.dtype.kind in "SU" for array in (y, predicted) if array.dtype != object}) > 1:
        raise ValueError("The true values and the predictions mix numbers with text.")
    return y, predicted


def _most_confused(counts: np.ndarray, size: int) -> list[int]:
    """The classes of the largest cells off the diagonal, and then the largest classes."""
    true, answered = np.nonzero(counts - np.diag(counts.diagonal()))
    order = np.argsort(-counts[true, answered], kind="stable")
    ranked = np.append(np.column_stack([true, answered])[order], np.argsort(-counts.diagonal()))
    return sorted(list(dict.fromkeys(ranked.tolist()))[:size])
