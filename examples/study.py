"""What the studies share: their command line, their digits, and the page that they write."""

import argparse
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from leansvm.files import read


def save(figure: Figure, path: Path, dpi: int) -> None:
    """Write a PNG file with a palette, which makes it a third of the size."""
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=dpi)
    Image.open(content).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)


class Study:
    """Writes tables to NAME.md, and figures beside it. Other text in that page is kept."""

    def __init__(self, name: str, description: str | None, arguments: list[str] | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", help="a folder of MNIST's files (default: download them)")
        parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
        parser.add_argument("--quick", action="store_true", help="a few rows of the small digits")
        options = parser.parse_args(arguments)
        self.name, self.folder, self.quick = name, options.output, options.quick
        try:
            self.data: Any = read(options.data or ("digits" if self.quick else "mnist"))
            self.folder.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        self.shape = (math.isqrt(self.data.X.shape[1]),) * 2
        if self.data.y is None or math.prod(self.shape) != self.data.X.shape[1]:
            parser.error("--data has to be labelled, square images of digits")

    def digits(self, classes: Any = range(10)) -> tuple[Any, Any, Any, Any]:
        """The training rows and labels of some digits, then the test rows and labels."""
        train, test = self.data, self.data.test
        if test is None:
            every_third = np.arange(len(train.y)) % 3 == 0
            train, test = (train.take(np.flatnonzero(rows)) for rows in (~every_third, every_third))

        def arrays(part: Any) -> tuple[Any, Any]:
            rows = np.flatnonzero(np.isin(part.y, classes))[: 400 if self.quick else None]
            return part.X[rows].astype(float), part.y[rows]

        return *arrays(train), *arrays(test)

    def table(self, name: str, lines: list[dict[str, Any]]) -> None:
        """Write a table, with a line for each dict."""
        cells = [list(lines[0]), ["---"] * len(lines[0]), *(line.values() for line in lines)]
        text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in cells)
        print(f"{name}\n{text}", flush=True)
        self._put(name, text)

    @contextmanager
    def figure(self, name: str, alt: str, size: tuple[float, float]) -> Iterator[Figure]:
        """Give a figure to draw on, and save it."""
        figure, file = Figure(size, layout="constrained"), f"{self.name}-{name}.png"
        yield figure
        save(figure, self.folder / file, dpi=50 if self.quick else 100)
        self._put(f"figure {name}", f"![{alt}]({file})\n")

    def _put(self, name: str, text: str) -> None:
        page = self.folder / f"{self.name}.md"
        old = page.read_text("utf-8") if page.exists() else ""
        block = f"<!-- {name} -->\n\n{text}\n<!-- end -->"
        new, found = re.subn(f"(?s)<!-- {name} -->.*?<!-- end -->", lambda _: block, old)
        page.write_text(new if found else f"{old}\n{block}\n", "utf-8")
