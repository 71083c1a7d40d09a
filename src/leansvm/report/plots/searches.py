"""What a setting does: sweeps, the C x gamma map, and PCA sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle

from leansvm.report.plots.curves import show_shares
from leansvm.report.plots.outcomes import draw_cells
from leansvm.report.plots.style import COLOURS, add_legend, literal, name_axes, prepare, short

_BAR = "#d5dbe3"


def plot_sweep(
    values: Sequence[float],
    accuracies: Sequence[float],
    counts: Sequence[int],
    *,
    name: str = "Threshold",
    counted: str = "Rows kept",
    ax: Axes | None = None,
) -> Axes:
    """Draw the accuracy at each value of a setting, such as a threshold or alpha, over a count.

    Parameters
    ----------
    values, accuracies, counts : lists of equal length
    name, counted : str
        What the values are, and what is counted.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> plot_sweep([0.1, 1], [0.99, 0.98], [410, 90], ax=Figure().subplots()).get_xlabel()
    'Threshold'
    """
    ax = _line_over_bars(ax, name, values, ("Accuracy", accuracies), (counted, counts), "{:,.0f}")
    # A scale of less than two points would make much of chance differences.
    low, high = ax.get_ylim()
    room = max(0.02 - (high - low), 0)
    ax.set_ylim(low - 0.9 * room, high + 0.1 * room)
    show_shares(ax)
    ax.set_label(
        "The line is the accuracy, on the left scale. The bars are the "
        f"{counted.lower()}, on the right scale. A good setting has a high line over a short bar."
    )
    return ax


def plot_pca_sizes(
    sizes: Sequence[int],
    errors: Sequence[float],
    seconds: Sequence[float],
    *,
    error_name: str = "Error",
    ax: Axes | None = None,
) -> Axes:
    """Draw the error, as a share, and the time of a fit at each count of principal components.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> plot_pca_sizes([10, 50], [0.06, 0.014], [1.1, 2.0], ax=Figure().subplots()).get_ylabel()
    'Error'
    """
    line, bars = (error_name, errors), ("Seconds a fit", seconds)
    ax = _line_over_bars(ax, "Principal components", sizes, line, bars, "{:.3g}")
    ax.set_ylim(0, 1.1 * max(errors) or 0.01)
    show_shares(ax)
    ax.set_label(
        "The line is the error, on the left scale. The bars are the time of one fit, on the right "
        "scale. Where the line has levelled off, more components only cost time."
    )
    return ax


def _line_over_bars(
    ax: Axes | None,
    name: str,
    values: Sequence[float],
    line: tuple[str, Sequence[float]],
    bars: tuple[str, Sequence[float]],
    form: str,
) -> Axes:
    if not 0 < len(values) == len(line[1]) == len(bars[1]):
        raise ValueError("The lists must be equally long, and not empty.")
    # Equal steps suit values in any series, and 0 among them.
    order, places = np.argsort(values), np.arange(len(values))
    ax = prepare(ax)
    behind: Any = prepare(ax.twinx())
    handle = behind.bar(places, np.asarray(bars[1])[order], 0.6, color=_BAR)
    behind.set_ylim(0, 1.1 * max(bars[1]) or 1)
    behind.locator_params(axis="y", integer=form.endswith("f}"), nbins=6)
    behind.yaxis.set_major_formatter(lambda value, _: form.format(value))
    behind.set_ylabel(bars[0], **literal([bars[0]]))
    behind.spines["right"].set_visible(True)
    ax.set_zorder(behind.get_zorder() + 1)
    ax.patch.set_visible(False)
    (curve,) = ax.plot(places, np.asarray(line[1])[order], "o-", color=COLOURS[0], linewidth=2)
    ax.margins(y=0.12)
    ax.set_xticks(places, [f"{values[k]:,g}" for k in order])
    name_axes(ax, name, line[0])
    add_legend(ax, [(curve, f"{line[0]} (left)"), (handle, f"{bars[0]} (right)")])
    return ax


def plot_grid(results: Mapping[str, Any], *, percent: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the score of each setting of a search, such as C x gamma, and frame the best.

    C, or else the first parameter that varies, runs down, and the next runs across. Of any further
    parameter, each cell shows the best.

    Parameters
    ----------
    results : dict
        The `cv_results_` of `SVCCV` or `GridSearchCV`, or the `results` of a `Tuning`:
        "params" and "mean_test_score".
    percent : bool, default=True
        Whether the scores are shares, such as accuracies.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from leansvm import SVCCV
    >>> from leansvm.files import gaussian
    >>> search = SVCCV(Cs=[1, 10], gammas=[0.1, 1]).fit(*gaussian(100))
    >>> ax = plot_grid(search.cv_results_, ax=Figure().subplots())
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('gamma', 'C')
    """
    settings = [
        {name.rpartition("__")[2]: value for name, value in each.items()}
        for each in results["params"]
    ]
    scores = np.asarray(results["mean_test_score"], float)
    if not np.isfinite(scores).any():
        raise ValueError("No setting has a score.")
    names = dict.fromkeys(name for each in settings for name in each)
    values = {name: _ordered([each.get(name) for each in settings]) for name in names}
    varied = sorted((name for name in names if len(values[name]) > 1), key=lambda n: n != "C")
    down, across = [*varied, "", ""][:2] if len(varied) > 1 else ["", *(varied or names)][:2]
    lines, columns = values.get(down, [None]), values[across]

    cells = [(lines.index(each.get(down)), columns.index(each.get(across))) for each in settings]
    table = np.full((len(lines), len(columns)), np.nan)
    np.fmax.at(table, tuple(np.transpose(cells)), scores)
    form = "{:.1%}" if percent else "{:.3f}"
    texts = [["" if np.isnan(score) else form.format(score) for score in line] for line in table]
    ax = prepare(ax)
    # Good settings differ little, so they get most of the shades.
    norm = PowerNorm(4, np.nanmin(table) - 1e-9, np.nanmax(table))
    draw_cells(ax, table, norm, texts, _texts(columns), _texts(lines) if down else [""])
    line, column = cells[int(np.nanargmax(scores))]
    frame = Rectangle((column - 0.5, line - 0.5), 1, 1, fill=False, ec=COLOURS[1], linewidth=3)
    ax.add_patch(frame).set_clip_on(False)
    name_axes(ax, short(across), short(down))
    caption = "Each cell is the cross-validated score of one setting. Darker is better, and the "
    caption += "frame marks the best; if it lies on an edge, a wider search may do better."
    ax.set_label(caption + f" Each shows the best {' and '.join(varied[2:])}." * (len(varied) > 2))
    return ax


def _ordered(values: list[Any]) -> list[Any]:
    """The distinct values: numbers in ascending order, and then names such as "scale"."""
    distinct = [value for k, value in enumerate(values) if value not in values[:k]]
    return sorted(distinct, key=lambda value: value if _is_number(value) else np.inf)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _texts(values: list[Any]) -> list[str]:
    return [f"{float(f'{value:.3g}'):g}" if _is_number(value) else short(value) for value in values]
