"""The option ``--report``: checking its path before the work, and writing the page after it."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from leansvm.cli.output import check_output, note

ReportOption = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Write a page with pictures here.")
]


def check_report(
    path: Path | None, inputs: Iterable[Path], outputs: Iterable[Path | None] = ()
) -> None:
    """Refuse a page that cannot be written, or would replace anything but an older page."""
    if path is None:
        return
    check_output(path, inputs)
    for other in outputs:
        # Some file systems ignore letter case, and neither file need exist yet.
        if other and str(path.resolve()).casefold() == str(other.resolve()).casefold():
            raise ValueError(f"cannot write both the report and another output to {path}")
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"will not write over {path}: --report replaces only an .html file")


def write_report(path: Path, build: Callable[[], Any]) -> None:
    """Build and save a page. Call it last, so that a failure costs no other result."""
    try:
        build().save(path)
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise ValueError(f"all is done but the report, {path}: {cause}") from error
    note(f"Wrote the report to {path}.")


def name_of(source: str) -> str:
    """The data's name for a title. The folders above it are no business of the page's readers."""
    return Path(source).resolve().name


def percent(share: float | None) -> str:
    """An accuracy as text."""
    return "-" if share is None else f"{share:.2%}"
