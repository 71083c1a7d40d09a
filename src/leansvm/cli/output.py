"""What commands print: results on standard output, everything else on standard error."""

import json
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import typer


def note(message: str) -> None:
    """Print one line on standard error."""
    typer.echo(" ".join(message.split()), err=True)


@contextmanager
def one_line_warnings() -> Iterator[None]:
    """Show each warning as a note, and once only, though every fold may raise it."""
    shown = set()

    def show(message: Warning | str, *details: Any, **named_details: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def print_json(facts: dict[str, Any]) -> None:
    """Print one object in strict JSON, which has no NaN or infinity: they become null and "inf"."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list):
            return [strict(each) for each in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    typer.echo(json.dumps(strict(facts)))


def print_table(rows: dict[str, str]) -> None:
    """Print names and values in two columns."""
    width = max(map(len, rows))
    typer.echo("\n".join(f"{name:{width}}  {value}" for name, value in rows.items()))


class Section(NamedTuple):
    """A table: its heading, its columns by name, and how to read it."""

    heading: str
    columns: dict[str, list[str]]
    note: str = ""

    def text(self) -> str:
        """The table, in aligned columns."""
        title = self.heading + f" ({self.note})" * bool(self.note)
        cells = [[name, *texts] for name, texts in self.columns.items()]
        aligned = [[text.rjust(max(map(len, column))) for text in column] for column in cells]
        return "\n".join([title, *("  ".join(line) for line in zip(*aligned, strict=True))])


def listing(items: Iterable[Any], limit: int = 12) -> str:
    """Join items with commas, and cut a long list short."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def check_output(path: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the inputs."""
    from leansvm.files.storage import check_writable

    if path is None:
        return
    if path.is_file() and any(path.samefile(source) for source in inputs):
        raise ValueError(f"will not write over {path}: it is an input of this command")
    check_writable(path)
