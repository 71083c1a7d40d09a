"""The ``leansvm`` command.

It parses, calls and prints. Modules here import NumPy, scikit-learn and Numba inside
functions, so that ``--help`` is quick.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from leansvm import __version__
from leansvm.cli.hub import hub
from leansvm.cli.options import as_command
from leansvm.cli.output import note, one_line_warnings
from leansvm.cli.sensor import sensor
from leansvm.cli.workflow import workflow_command
from leansvm.workflows import COMMANDS

app = typer.Typer(
    help="Exact support vector machines, several times faster.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, module in COMMANDS.items():
    app.command(name)(workflow_command(import_module(f"leansvm.workflows.{module}").run))
for command in hub, sensor:
    app.command()(as_command(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"leansvm {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and turn faults of the input into one line each."""
    try:
        with one_line_warnings():
            # The readers expand a pattern, which must reach them whole on Windows too.
            app(arguments, prog_name="leansvm", windows_expand_args=False)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _fail(f"not enough memory. {error}")
    except (ModuleNotFoundError, ValueError) as error:
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    note(f"error: {message}")
    sys.exit(1)
