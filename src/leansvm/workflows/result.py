"""What a workflow returns, and the checks of the files that it is to write."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from leansvm.words import Facts, note

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from leansvm.report import Page


@dataclass(repr=False)
class Result:
    """The outcome of `train` or another workflow. Printing it shows what the command shows.

    Attributes
    ----------
    facts : dict
        What the command prints with ``--json``.
    model : estimator or None
        The fitted pipeline, which takes raw rows, if the workflow has one.
    """

    #: These two run only when asked for, since a million predictions take a while in either form.
    gather: Callable[[], Facts]
    text: Callable[[], str]
    model: BaseEstimator | None = None
    #: Lines for standard error, after the text.
    remarks: Sequence[str] = ()
    report: Path | None = None
    page: Callable[[], Page] | None = None

    @cached_property
    def facts(self) -> Facts:
        return _strict(self.gather())

    def __repr__(self) -> str:
        return self.text()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Result, (self.facts.copy, partial(str, self.text()), self.model)

    def finished(self) -> Self:
        """Write the report, if one is wanted."""
        if self.report is not None and self.page is not None:
            try:
                self.page().save(self.report)
            except Exception as error:
                cause = str(error) or type(error).__name__
                raise ValueError(f"all is done but the report, {self.report}: {cause}") from error
            note(f"Wrote the report to {self.report}.")
        return self


def page_of(workflow: str, source: object, *findings: object) -> Callable[[], Page]:
    """Builds a workflow's page when it is called, so that Matplotlib loads only then."""
    # The folders above the data are no business of the page's readers.
    name = Path(source).resolve().name if isinstance(source, str | Path) else "the data"
    return lambda: getattr(import_module(f"leansvm.report.pages.{workflow}"), f"{workflow}_page")(
        name, *findings
    )


def _strict(value: Any) -> Any:
    """A value as strict JSON holds it, where NaN is null and infinity is "inf"."""
    match value:
        case dict():
            return {str(key): _strict(each) for key, each in value.items()}
        case list() | tuple():
            return [_strict(each) for each in value]
        case float():
            return float(value) if math.isfinite(value) else None if value != value else str(value)
        case _ if hasattr(value, "tolist"):
            return _strict(value.tolist())
    return str(value) if isinstance(value, str) else value


def check_output(path: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse, before any long work, an output that cannot be written or is one of the inputs."""
    from leansvm.files.storage import check_writable

    if path is None:
        return
    if path.is_file() and any(path.samefile(source) for source in inputs):
        raise ValueError(f"will not write over {path}: it is an input of this command")
    check_writable(path)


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
