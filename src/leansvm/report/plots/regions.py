"""The ground of a boundary picture: each class's region, the boundary and the margins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from leansvm.model.matrices import as_dense
from leansvm.report.plots.scores import ModelView
from leansvm.report.plots.style import INK

_STEPS, _TINT = 240, 0.1
_LINES: dict[str, dict[str, Any]] = {
    "boundary": {"color": INK, "linewidth": 1.5, "linestyle": "-"},
    "margin": {"color": INK, "linewidth": 0.9, "linestyle": "--"},
}


def plane(
    ax: Axes,
    view: ModelView,
    rows: Any,
    stage: int | None,
    problem: int | None,
    colours: Sequence[str],
) -> np.ndarray:
    """Draw one binary problem, or all classes, in the plane of rows that enter step `stage`.

    Returns the rows' places.
    """
    points = np.asarray(as_dense(rows), float)
    xs, ys = (np.linspace(*_limits(column), _STEPS) for column in points.T)
    grid: Any = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    if hasattr(rows, "iloc"):
        grid = type(rows)(grid, columns=rows.columns)
    grid = view.prepared(grid, stage)

    def line(values: np.ndarray, level: float, kind: str) -> None:
        if values.min() < level < values.max():
            style: dict[str, Any] = {f"{name}s": [value] for name, value in _LINES[kind].items()}
            ax.contour(xs, ys, values.reshape(_STEPS, -1), [level], **style).set_gid(kind)

    if problem is not None:
        scores = view.scores(grid, problem)
        answers = (scores >= view.threshold).astype(int)
        for level, kind in _levels(view):
            line(scores, level, kind)
    else:
        scores, answers = view.scores(grid), view.codes(view.svm.predict(grid))
        sides = [view.sides(each) for each in range(view.count)]
        for code in range(len(view.classes)):
            # Votes come in whole cells, and a slight blur takes the steps out of their outline.
            won = gaussian_filter((answers == code).reshape(_STEPS, -1).astype(float), 1)
            line(won, 0.5, "boundary")
            # A class's margin is where the closest of its problems gives it a score of 1.
            signs = np.array([(code == above) - (code == below) for below, above in sides])
            line((scores * signs)[:, signs != 0].min(axis=1), 1, "margin")
    tints = to_rgba_array(list(colours), _TINT)[answers.reshape(_STEPS, -1)]
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(tints, extent=extent, origin="lower", aspect="auto", interpolation="none")
    ax.set(xlim=extent[:2], ylim=extent[2:])
    return points


def bands(ax: Axes, view: ModelView, points: np.ndarray, colours: Sequence[str]) -> None:
    """Draw one binary problem where the height of a point is its score."""
    levels = [(level, kind) for level, kind in _levels(view) if np.isfinite(level)]
    low, high = _limits(np.append(points[:, 1], [level for level, _ in levels]))
    turn = float(np.clip(view.threshold, low, high))
    for end, colour in zip((low, high), colours, strict=False):
        ax.axhspan(turn, end, color=colour, alpha=_TINT, linewidth=0, zorder=0)
    for level, kind in levels:
        ax.axhline(level, gid=kind, **_LINES[kind])
    ax.set(xlim=_limits(points[:, 0]), ylim=(low, high))


def legend_entries(view: ModelView) -> list[tuple[Any, str]]:
    """A handle and a text for each kind of line."""
    kinds = dict.fromkeys(kind for _, kind in _levels(view))
    return [(Line2D([], [], **_LINES[kind]), kind) for kind in kinds]


def _levels(view: ModelView) -> list[tuple[float, str]]:
    margins = [] if view.detects_outliers else [(-1.0, "margin"), (1.0, "margin")]
    return [(view.threshold, "boundary"), *margins]


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    room = 0.06 * (high - low) or 0.06 * abs(high) or 1.0
    return low - room, high + room
