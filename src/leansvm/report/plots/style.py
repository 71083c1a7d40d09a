"""What all pictures share: axes, colours, legends, and users' text shown as it is written."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.transforms import ScaledTranslation

# Blue and orange come first, since they differ for every kind of colour vision.
COLOURS = (
    *("#2a6fb0", "#e07b1a", "#2a9d6f", "#c8475f", "#8461b8"),
    *("#8c6239", "#d67fbf", "#5fb8d9", "#a5a81f", "#6b7280"),
)
INK, GREY, PALE = "#1c2430", "#6b7280", "#e3e7ec"
BLUES = LinearSegmentedColormap.from_list("blues", ["#f3f7fb", "#8fb8de", "#17497a"])
SIZE = 6.0, 4.4
#: More dots than this hide each other, and only make the picture slow.
MAX_DOTS = 2000


def prepare(ax: Axes | None, grid: bool = False) -> Axes:
    """The axes to draw on. Only a caller who gives none gets pyplot, and so a backend."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(color=PALE, linewidth=0.8)
    return ax


def sample(rows: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of these, drawn at random but always alike, in ascending order."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def short(value: Any, limit: int = 24) -> str:
    """A label or name on one line. A long one loses its middle, since names often end apart."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    tail = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[: limit - 1 - tail]}…{text[len(text) - tail :]}"


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """The properties that show these texts as written: no mathtext, and fonts for every letter."""
    families = list(rcParams["font.family"])
    missing = {ord(letter) for text in texts for letter in text if not letter.isascii()}
    if missing:
        missing -= _letters(font_manager.findfont(font_manager.FontProperties()))
    for name, path in _fonts() if missing else ():
        font = font_manager.get_font(path)
        if found := {code for code in missing if font.get_char_index(code)}:
            families.append(name)
            missing -= found
            if not missing:
                break
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


def _fonts() -> list[tuple[str, str]]:
    """The installed upright fonts. Matplotlib's font of placeholders has every letter: last."""
    paths = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal")
    }
    return sorted(paths.items(), key=lambda item: ("Resort" in item[0], item[0]))


def name_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Label the axes with texts that may hold users' words."""
    style = literal([x, y, title])
    ax.set_xlabel(x, **style)
    ax.set_ylabel(y, **style)
    ax.set_title(title, fontsize="medium", **style)


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], width: int = 66) -> None:
    """Put a legend of handles and texts below the axes, in lines of about `width` letters."""
    handles, texts = zip(*entries, strict=True)
    below = ax.transAxes + ScaledTranslation(0, -0.52, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        handles,
        # Matplotlib would drop an entry whose text starts with an underscore.
        ["-"] * len(texts),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=_columns(texts, width),
        frameon=False,
        borderaxespad=0,
        columnspacing=1.3,
        handlelength=1.6,
        handletextpad=0.5,
    )
    style = literal(texts)
    for artist, text in zip(legend.get_texts(), texts, strict=True):
        artist.set(text=text, **style)


def _columns(texts: Sequence[str], width: int) -> int:
    """The most columns that fit, with no more of them than their count of lines needs."""
    lengths = np.array([len(text) + 6 for text in texts])
    for lines in range(1, len(texts)):
        count = -(-len(texts) // lines)
        if sum(column.max() for column in np.array_split(lengths, count)) <= width:
            return count
    return 1
