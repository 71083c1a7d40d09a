"""The command of a workflow: it takes the parameters of `run`, and prints the result."""

import inspect
import sys
from collections.abc import Callable

from typer import prompt

from leansvm.cli.options import JsonOption, as_command
from leansvm.cli.output import note, show, showing
from leansvm.workflows.result import Result

_JSON = inspect.Parameter(
    "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonOption
)


def workflow_command(run: Callable[..., Result]) -> Callable[..., None]:
    def command(as_json: bool, **values: object) -> None:
        if values.get("source", "") is None:
            values["source"] = _ask_for_data()
        with showing("leansvm.notes"):
            show(run(**values), as_json)

    command.__doc__ = run.__doc__
    return as_command(command, *inspect.signature(run).parameters.values(), _JSON)


def _ask_for_data() -> str:
    from leansvm.files.built_in import BUILT_IN

    names = ", ".join(BUILT_IN)
    if not sys.stdin.isatty():
        raise ValueError(f"give DATA: a file, a folder of IDX files, or one of {names}")
    while (name := prompt(f"Which set ({names})?", "digits", err=True).strip()) not in BUILT_IN:
        note(f"There is no built-in set named {name!r}.")
    return name
