"""One self-contained HTML page of tables and pictures."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leansvm.files.storage import write_atomically
from leansvm.report.plots.style import INK, SIZE

_STYLE = {
    # Text stays text, so the reader's browser finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "leansvm",
    "font.family": ["sans-serif"],
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 10.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


class Page:
    """A page that loads nothing from outside, and shows every string as text.

    Parameters
    ----------
    title : str
    result : str
        The finding, in a sentence.
    highlights : dict, optional
        Two to four names with a short figure each, shown large.

    Examples
    --------
    >>> from leansvm.report import plot_confusion
    >>> page = Page("Cats & dogs", "Two of three are right.")
    >>> with page.picture("Answers") as ax:
    ...     _ = plot_confusion(["cat", "cat", "dog"], ["cat", "dog", "dog"], ax=ax)
    >>> "<h1>Cats &amp; dogs</h1>" in page.html()
    True
    """

    def __init__(
        self, title: str, result: str, highlights: Mapping[str, str] | None = None
    ) -> None:
        self.title, self.result, self.highlights = title, result, dict(highlights or {})
        self._sections: list[dict[str, Any]] = []

    def facts(self, heading: str, facts: Mapping[str, Any], note: str = "") -> None:
        """Add names with their values."""
        self._sections.append({"heading": heading, "facts": list(facts.items()), "note": note})

    def table(self, heading: str, columns: Mapping[str, Sequence[Any]], note: str = "") -> None:
        """Add a table. The first column names the lines, and the others are set as figures."""
        lines = list(zip(*columns.values(), strict=True))
        section = {"heading": heading, "columns": list(columns), "lines": lines, "note": note}
        self._sections.append(section)

    @contextmanager
    def picture(self, heading: str, note: str = "", height: float = SIZE[1]) -> Iterator[Axes]:
        """Give axes to draw on, 6 by `height` inches. Their label and `note` are the caption."""
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure((SIZE[0], height), layout="constrained")
            ax = figure.add_subplot()
            yield ax
            content = io.BytesIO()
            unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(content, format="svg", dpi=200, metadata=unsigned)
        axes = " against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()]))
        described = [heading, ax.get_title().replace("\n", " "), axes]
        self._sections.append(
            {
                "heading": heading,
                "image": base64.b64encode(content.getvalue()).decode(),
                "size": (100 * figure.get_size_inches()).round().astype(int).tolist(),
                "alt": ". ".join(filter(None, described)) + ".",
                "note": f"{note} {ax.get_label()}".strip(),
            }
        )

    def html(self) -> str:
        """The page as text."""
        loader = jinja2.PackageLoader("leansvm.report", ".")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        return environment.get_template("page.html").render(page=self, sections=self._sections)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page, replacing a file only once the new one is complete."""
        # A file's name may hold bytes that are not text.
        write_atomically(Path(path), self.html().encode(errors="replace"))
