"""The features that a linear model leans on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from leansvm.estimators.steps import steps_of
from leansvm.model.matrices import as_dense
from leansvm.report.plots.scores import names_after
from leansvm.report.plots.style import COLOURS, GREY, literal, name_axes, prepare, short

_MAX_BARS = 15


def plot_weights(
    model: BaseEstimator,
    X: Any,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the 15 largest weights of a linear model; with many classes, by their mean size.

    Parameters
    ----------
    model : fitted linear model, which may be inside a pipeline, a search or a selector
    X : rows that it takes, which give the columns their names
    feature_names : list of str, optional
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from leansvm import L1SVC
    >>> X = np.array([[0, 1], [2, 1.5], [5, 0]])
    >>> model = L1SVC(alpha=0.1).fit(X, ["no", "yes", "yes"])
    >>> ax = plot_weights(model, X, feature_names=["age", "size"], ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['age']
    """
    *steps, last = steps_of(model)
    if (coef := getattr(last, "coef_", None)) is None:
        raise ValueError("Only a fitted linear model has weights.")
    signed = coef.ndim == 1 or coef.shape[0] == 1
    weights = np.ravel(as_dense(coef) if signed else np.asarray(abs(coef).mean(axis=0)))
    used = np.count_nonzero(weights)
    order = np.argsort(-abs(weights), kind="stable")[: min(used, _MAX_BARS)]
    steps = [step for step in steps if hasattr(step, "transform")]
    known = names_after(steps, X if hasattr(X, "shape") else np.asarray(X), feature_names)
    names = [short(known[k], 28) if known else f"Feature {k}" for k in order]

    ax = prepare(ax)
    colours = [COLOURS[int(signed and weight > 0)] for weight in weights[order]]
    ax.barh(range(len(order)), weights[order], 0.7, color=colours)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(order)), names, **literal(names))
    ax.set_ylim(max(len(order), 4) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
    name_axes(ax, "Weight" if signed else "Mean size of the weight, over all boundaries", "")
    caption = f"The model uses {used:,} of {len(weights):,} features"
    caption += f"; these have the {len(order)} largest weights." if used > len(order) else "."
    caption += " A longer bar moves the score more for each unit of the feature, after any scaling."
    if signed and hasattr(last, "classes_"):
        left, right = (short(label, 40) for label in last.classes_)
        caption += f" Bars to the right speak for “{right}”, and those to the left for “{left}”."
    ax.set_label(caption)
    return ax
