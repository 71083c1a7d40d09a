"""The decision boundary with its margins, among the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.base import BaseEstimator

from leansvm.model.matrices import as_dense
from leansvm.report.plots import regions
from leansvm.report.plots.scores import (
    ModelView,
    holds_numbers,
    names_after,
    take,
    widest_direction,
)
from leansvm.report.plots.style import (
    COLOURS,
    INK,
    MAX_DOTS,
    add_legend,
    name_axes,
    prepare,
    sample,
    short,
)

# Up to this many support vectors or kept rows are all drawn, even among a sample of the others.
_MAX_MARKED = 300
# Bounds on the scores computed, which only a model with hundreds of binary problems meets.
_MAX_SCORES, _MAX_PLANE_PROBLEMS = 10**8, 500


def plot_boundary(
    model: BaseEstimator,
    X: Any,
    y: Any = None,
    *,
    kept: Any = None,
    classes: Sequence[Any] | None = None,
    feature_names: Sequence[str] | None = None,
    support: bool = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boundary and both margins, with the rows, the support vectors and the kept rows.

    Rows of two features, or of two after a step such as PCA, are drawn in their plane. Others are
    projected with the model's own score as the height, so that every row lies on its true side of
    the boundary and the margins. About 2,000 rows are drawn.

    Parameters
    ----------
    model : fitted classifier or outlier detector
        It may be inside a pipeline, a search or a selector.
    X, y : the training rows and their labels
        Among other rows, no support vectors are marked. An outlier detector needs no labels.
    kept : array of indices, optional
        The selected rows; by default a selector's `sample_indices_`.
    classes : two labels, optional
        Show only the boundary between these, or for one-vs-rest that of the first. A projection,
        or a plane with more than ten classes, shows by default the one with the narrowest margin.
    feature_names : list of str, optional
        By default the names that X has.
    support, legend : bool, default=True
        Whether to mark the support vectors, and to add a legend.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from leansvm import SVC
    >>> from leansvm.files import gaussian
    >>> X, y = gaussian(200)
    >>> plot_boundary(SVC().fit(X, y), X, y, ax=Figure().subplots()).get_xlabel()
    'Feature 0'
    """
    view, X = ModelView(model), X if hasattr(X, "shape") else np.asarray(X)
    kept = np.arange(X.shape[0])[getattr(model, "sample_indices_", []) if kept is None else kept]
    codes = _codes(view, X, y)
    stage, problem = _first_stage(view, X, 2), view.problem(classes)
    flat = stage is not None and view.count <= _MAX_PLANE_PROBLEMS
    every_class = flat and classes is None and 2 < len(view.classes) <= len(COLOURS)
    shown = None if every_class else problem
    groups, names, colours = _groups(view, codes, shown)
    among = np.flatnonzero(groups >= 0)
    if not len(among):
        raise ValueError("No row belongs to the classes of this boundary.")
    vectors = view.support(X, codes, kept, shown) if support else np.empty(0, int)
    kept = kept[groups[kept] >= 0]
    rows = _rows_to_draw(groups, among, [vectors, kept], min(MAX_DOTS, _MAX_SCORES // view.count))
    drawn, ax = take(X, rows), prepare(ax)
    title = "" if every_class or view.count == 1 else " against ".join(names[::-1])

    if flat:
        plain = view.prepared(drawn, stop=stage)
        points = regions.plane(ax, view, plain, stage, shown, colours)
        across, up = names_after(view.steps[:stage], X, feature_names) or ["", ""]
        name_axes(ax, short(across, 50), short(up, 36), title)
        caption = "Each dot is a row, and the shading is the model's answer at each place."
    else:
        points = _project(ax, view, drawn, problem, feature_names, title)
        regions.bands(ax, view, points, colours)
        caption = (
            "Each dot is a row, projected so that its height is the model's score for it. The "
            "lines are exact for every row, though the boundary itself need not be flat."
        )

    if view.detects_outliers:
        groups[rows] = view.svm.predict(view.prepared(drawn)) > 0
    entries = _draw_rows(ax, points, groups[rows], names, colours)
    entries += _mark(ax, points, groups[rows], colours, np.isin(rows, vectors), np.isin(rows, kept))
    if legend:
        add_legend(ax, entries + regions.legend_entries(view))
    counts = {"rows": among, "support vectors": vectors, "kept rows": kept}
    ax.set_label(" ".join([caption, *_explanations(view, every_class, rows, counts)]))
    return ax


def _codes(view: ModelView, X: Any, y: Any) -> np.ndarray:
    if view.detects_outliers:
        return np.ones(X.shape[0], int)
    if y is None or np.size(y) != X.shape[0]:
        raise ValueError("A classifier's boundary needs a label in y for each row.")
    return view.codes(np.ravel(y))


def _first_stage(view: ModelView, X: Any, width: int) -> int | None:
    """How many steps make a row `width` numbers, which then decide the model's answer alone."""
    for stage in range(len(view.steps) + 1):
        row = view.prepared(take(X, np.arange(1)), stop=stage)
        if row.shape[1] == width and holds_numbers(row):
            return stage
    return None


def _project(
    ax: Axes, view: ModelView, X: Any, problem: int, names: Sequence[str] | None, title: str
) -> np.ndarray:
    """Each row's place, with its score as the height. The axes are named to say so."""
    prepared = view.prepared(X)
    scores = view.scores(prepared, problem)
    if (stage := _first_stage(view, X, 1)) is not None:
        across = np.ravel(as_dense(view.prepared(X, stop=stage)))
        name = short("".join(names_after(view.steps[:stage], X, names)), 50)
    else:
        across, name = widest_direction(prepared, scores), "Main direction of the remaining spread"
        joint = ":\n" if len(title) > 28 else ": "
        title = f"Projection of {prepared.shape[1]:,} features" + (joint + title) * bool(title)
    name_axes(ax, name, "The model's score", title)
    return np.column_stack([across, scores])


def _groups(
    view: ModelView, codes: np.ndarray, problem: int | None
) -> tuple[np.ndarray, list[str], Sequence[str]]:
    """Each row's group, or -1 if it has no part in the problem; the groups' names and colours."""
    if view.detects_outliers:
        return codes.copy(), ["outlier", "inside"], COLOURS[1::-1]
    if problem is None:
        return codes, [short(label) for label in view.classes], COLOURS
    negative, positive = view.sides(problem)
    others = 0 if negative is None else np.where(codes == negative, 0, -1)
    below = "the rest" if negative is None else short(view.classes[negative])
    return np.where(codes == positive, 1, others), [below, short(view.classes[positive])], COLOURS


def _rows_to_draw(
    groups: np.ndarray, among: np.ndarray, marked: list[np.ndarray], limit: int
) -> np.ndarray:
    """A fair sample, a few rows of each group however rare, and marked rows if they are few."""
    few = [sample(np.flatnonzero(groups == group), 10) for group in range(groups.max() + 1)]
    whole = [rows for rows in marked if len(rows) <= min(_MAX_MARKED, limit)]
    return np.unique(np.concatenate([sample(among, limit), *few, *whole]))


def _dot_size(count: int) -> float:
    return float(np.clip(400 / count**0.5, 9, 30))


def _draw_rows(
    ax: Axes, points: np.ndarray, groups: np.ndarray, names: list[str], colours: Sequence[str]
) -> list[tuple[Any, str]]:
    # In one shuffled scatter, no class covers another.
    order = np.random.default_rng(0).permutation(len(points))
    many, tints = len(points) > 500, np.array(colours)[groups[order]]
    style: dict[str, Any] = {"alpha": 0.6 if many else 0.85, "linewidths": 0, "rasterized": many}
    ax.scatter(
        points[order, 0], points[order, 1], s=_dot_size(len(points)), c=tints, gid="rows", **style
    )
    return [(_handle("o", colours[k], colours[k], 6), name) for k, name in enumerate(names)]


def _mark(
    ax: Axes,
    points: np.ndarray,
    groups: np.ndarray,
    colours: Sequence[str],
    support: np.ndarray,
    kept: np.ndarray,
) -> list[tuple[Any, str]]:
    entries, size = [], _dot_size(len(points))
    if kept.any():
        size = _dot_size(16 * kept.sum()) * 1.7
        style: dict[str, Any] = {
            "marker": "D",
            "edgecolors": INK,
            "linewidths": size / 55,
            "zorder": 4,
        }
        ax.scatter(
            points[kept, 0],
            points[kept, 1],
            s=size,
            c=np.array(colours)[groups[kept]],
            gid="kept",
            **style,
        )
        entries.append((_handle("D", "#c5ccd6", INK, 6), "kept row"))
    if support.any():
        many = support.sum() > 100
        style = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.4 if many else 0.9}
        size *= 4 if kept.any() else 1.8 if many else 3
        ax.scatter(
            points[support, 0],
            points[support, 1],
            s=size,
            gid="support",
            rasterized=many,
            zorder=3,
            **style,
        )
        entries.append((_handle("o", "none", INK, 9), "support vector"))
    return entries


def _handle(marker: str, face: str, edge: str, size: float) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, mfc=face, mec=edge, ms=size, mew=0.9)


def _explanations(
    view: ModelView, every_class: bool, rows: np.ndarray, counts: dict[str, np.ndarray]
) -> list[str]:
    margins = "" if view.detects_outliers else ", and the dashed lines are its margins"
    sentences = [f"The solid line is the boundary{margins}."]
    if view.threshold:
        sentences.append("Calibration has moved the boundary from midway between them.")
    if view.count > 1 and not every_class:
        sentences.append(f"It is one of {view.count:,} boundaries, which decide together.")
    if len(counts["support vectors"]):
        sentences.append("Rings mark the support vectors, the rows that hold it in place.")
    if len(counts["kept rows"]):
        sentences.append("Diamonds are the kept rows.")
    parts = [
        f"{drawn:,} of {len(each):,} {name}"
        for name, each in counts.items()
        if (drawn := np.isin(each, rows).sum()) < len(each)
    ]
    return sentences + [f"Drawn: {', '.join(parts)}."] * bool(parts)
