"""What commands print: results on standard output, everything else on standard error."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from leansvm.workflows.result import Result


def note(message: str) -> None:
    """Print one line on standard error."""
    typer.echo(" ".join(message.split()), err=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def showing(log_name: str) -> Iterator[None]:
    """Print a log's lines as notes."""
    log, handler = logging.getLogger(log_name), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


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


def show(result: Result, as_json: bool) -> None:
    """Print a result, and then write its page, so that a failure there costs nothing else."""
    if as_json:
        typer.echo(json.dumps(result.facts))
    else:
        if text := result.text():
            typer.echo(text)
        for line in result.remarks:
            note(line)
    result.finished()
