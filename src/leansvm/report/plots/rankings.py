"""How well scores rank the rows of a class, and whether they mean what they say."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from leansvm.estimators.metrics import hits
from leansvm.report.plots.style import (
    COLOURS,
    GREY,
    MAX_DOTS,
    add_legend,
    name_axes,
    prepare,
    short,
)

_BINS, _LEAST_BIN = 10, 20


def plot_precision_recall(
    own: Any, scores: Any, *, names: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how precision falls as more of a class's rows are found.

    Parameters
    ----------
    own : array of bool, with a column for each class if there are several
        Which rows belong to the class.
    scores : array of the same shape
    names : list of str, optional
        Those of the classes, for a legend.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = plot_precision_recall([1, 0, 1], [0.9, 0.8, 0.1], ax=Figure().subplots())
    >>> ax.lines[0].get_ydata().round(2)
    array([1.  , 1.  , 0.5 , 0.67])
    """
    own, scores = (np.reshape(each, (len(each), -1)).T for each in (own, scores))
    ax, entries = prepare(ax), []
    for k, colour in zip(range(len(own)), COLOURS, strict=False):
        found, passed = (each[:: len(each) // MAX_DOTS + 1] for each in hits(own[k] > 0, scores[k]))
        recall, precision = np.append(0, found / max(own[k].sum(), 1)), found / passed
        [line] = ax.step(recall, np.append(precision[0], precision), color=colour)
        entries.append((line, "" if names is None else short(names[k], 24)))
    caption = (
        "Going down the rows from the highest score: how much of the class has been found, and how "
        "many of those rows belong to it."
    )
    if len(own) == 1:
        ax.axhline(own.mean(), color=GREY, linestyle=":")
        caption += " The dotted line is what guessing gives."
    if names is not None:
        add_legend(ax, entries)
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    name_axes(ax, "Recall", "Precision")
    ax.set_label(caption)
    return ax


def plot_calibration(
    own: Any, scores: Any, *, probabilities: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw how often rows with about the same score belong to a class.

    Parameters
    ----------
    own : array of bool
        Which rows belong to the class.
    scores : array
    probabilities : bool, default=True
        Whether the scores claim to be that share, or are decision values.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> plot_calibration([0, 1, 1], [0.2, 0.6, 0.9], ax=Figure().subplots()).get_xlabel()
    'Predicted probability'
    """
    own, scores, ax = np.asarray(own), np.asarray(scores), prepare(ax)
    bins = np.array_split(np.argsort(scores), min(max(len(scores) // _LEAST_BIN, 1), _BINS))
    means = ([each[rows].mean() for rows in bins] for each in (scores, own))
    ax.plot(*means, "o-", color=COLOURS[0], clip_on=False)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    caption = f"Each dot stands for about {len(bins[0]):,} rows with similar scores."
    if probabilities:
        ax.axline((0, 0), slope=1, color=GREY, linestyle=":")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        caption += " Probabilities that mean what they say lie on the dotted line."
    else:
        caption += " The scores are no probabilities; --probability makes them so."
    name_axes(ax, "Predicted probability" if probabilities else "Score", "Observed share")
    ax.set_label(caption)
    return ax
