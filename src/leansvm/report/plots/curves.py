"""Accuracy against what it cost: rows kept, or bytes sent."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from leansvm.report.plots.style import COLOURS, GREY, INK, add_legend, name_axes, prepare, short

type Curves = Mapping[str, Iterable[Any]]


def plot_rows_kept(
    curves: Curves,
    all_rows: float | None = None,
    *,
    measure: str = "Accuracy",
    ax: Axes | None = None,
) -> Axes:
    """Draw accuracy against rows kept, with a band for the spread of random draws.

    Parameters
    ----------
    curves : dict of lists
        Each method's points: a `Point` of a `Trial`, or a dict with "rows", "accuracy" and
        perhaps "spread". Accuracies run from 0 to 1. A method named "random" is grey.
    all_rows : float, optional
        The accuracy with all rows.
    measure : str, default="Accuracy"
        The name of what is drawn, for points whose "score" stands in place of their accuracy.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> points = [{"rows": 10, "accuracy": 0.8, "spread": 0.05}, {"rows": 100, "accuracy": 0.9}]
    >>> plot_rows_kept({"random": points}, 0.92, ax=Figure().subplots()).get_xlabel()
    'Rows kept'
    """
    ax = _draw(ax, curves, "rows", all_rows, "Rows kept", measure=measure)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return ax


def plot_bytes_sent(
    curves: Curves,
    all_rows: float | None = None,
    all_bytes: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw accuracy against bytes sent.

    Parameters
    ----------
    curves : dict of lists
        Each method's points, as dicts with "bytes", "accuracy" and perhaps "spread".
    all_rows, all_bytes : optional
        The accuracy with all rows, and the bytes that sending them all takes.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> points = [{"bytes": 900, "accuracy": 0.8}, {"bytes": 9000, "accuracy": 0.9}]
    >>> plot_bytes_sent({"stream": points}, 0.92, 10**6, ax=Figure().subplots()).get_xlabel()
    'Bytes sent'
    """
    ax = _draw(ax, curves, "bytes", all_rows, "Bytes sent", all_bytes)
    ax.xaxis.set_major_formatter(EngFormatter("B", usetex=False, useMathText=False))
    return ax


def _draw(
    ax: Axes | None,
    curves: Curves,
    cost: str,
    all_rows: float | None,
    name: str,
    all_cost: int | None = None,
    measure: str = "Accuracy",
) -> Axes:
    ax, entries = prepare(ax, grid=True), []
    caption = "Higher and further left is better. The horizontal scale is logarithmic."
    styles, banded = zip(cycle(COLOURS), cycle("osD^vP")), False
    greyed = False
    for method, points in curves.items():
        x, accuracy, spread = _columns(points, cost)
        baseline = str(method).lower().startswith("random") and not greyed
        greyed |= baseline
        colour, marker = (GREY, ".") if baseline else next(styles)
        size = 8 if len(x) == 1 else 4.5 if len(x) <= 20 else 0
        handle: Any = ax.plot(x, accuracy, color=colour, marker=marker, ms=size, lw=1.7)[0]
        if len(x) == 1:
            handle.set(linestyle="", zorder=3)
        if spread.any():
            low, high = np.clip([accuracy - spread, accuracy + spread], 0, 1)
            if len(x) == 1:
                ax.vlines(x, low, high, color=colour)
            handle = ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0), handle
            banded = True
        entries.append((handle, short(method)))
    if banded:
        caption += " A band spans one standard deviation on each side of the mean of many draws."
    if all_rows is not None:
        handle = ax.axhline(all_rows, color=INK, linewidth=1, linestyle="--")
        caption += f" The dashed line is the {measure.lower()} with all rows"
        if all_cost:
            handle = handle, ax.plot(all_cost, all_rows, "*", color=INK, markersize=11)[0]
            caption += ", and the star is what sending them all costs"
        entries.append((handle, "all rows"))
        caption += "."
    if not entries:
        raise ValueError("There are no curves to draw.")

    if not np.isfinite(ax.dataLim.minposx):  # Nothing was kept or sent.
        ax.set_xlim(1, 10)
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1,) if decades > 2.8 else (1, 2, 5) if decades > 0.8 else range(1, 10)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_minor_formatter(NullFormatter())
    show_shares(ax)
    name_axes(ax, name, measure)
    add_legend(ax, entries)
    ax.set_label(caption)
    return ax


def show_shares(ax: Axes) -> None:
    """Write the vertical scale in per cent, without ticks beyond what a share can be."""
    low, high = ax.get_ylim()
    ax.set_ylim(max(low, -0.02 * (high - low)), min(high, 1 + 0.02 * (high - low)))
    ax.locator_params(axis="y", nbins=7, steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")


def _columns(points: Iterable[Any], cost: str) -> np.ndarray:
    """The costs, accuracies and spreads of the points that a logarithmic scale can show."""
    named = [point._asdict() if hasattr(point, "_asdict") else point for point in points]
    shown = ["score" if "score" in each else "accuracy" for each in named]
    lines = [
        (each[cost], each[key], each.get("spread", 0))
        for each, key in zip(named, shown, strict=True)
    ]
    table = np.array(lines, float).reshape(-1, 3)
    table = table[(table[:, 0] > 0) & np.isfinite(table[:, 1])]
    return table[np.argsort(table[:, 0], kind="stable")].T
