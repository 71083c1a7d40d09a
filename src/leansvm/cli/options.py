"""Shows Typer the options of workflows and of the fleet's commands."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any

from typer import Argument, Option

from leansvm.workflows.options.base import Flag, Source, unpacked

type JsonOption = Annotated[bool, Flag("--json", help="Print one JSON object.")]


def as_command(
    function: Callable[..., None], *parameters: inspect.Parameter
) -> Callable[..., None]:
    """A function with these parameters or its own, where a dataclass stands for its fields."""
    parameters = parameters or tuple(inspect.signature(function).parameters.values())
    sets: dict[str, Any] = {
        each.name: each.annotation for each in parameters if is_dataclass(each.annotation)
    }
    fields = {name: _own_first(kind) for name, kind in sets.items()}

    @functools.wraps(function)
    def command(**values: object) -> None:
        for name, kind in sets.items():
            values[name] = kind(**{field.name: values.pop(field.name) for field in fields[name]})
        function(**values)

    flat = [_for_typer(option) for each in parameters for option in fields.get(each.name, [each])]
    command.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    command.__annotations__ = {option.name: option.annotation for option in flat}
    return command


def _own_first(kind: type) -> list[inspect.Parameter]:
    """A dataclass's fields, with those of its bases last."""
    fields = inspect.signature(kind).parameters
    names = dict.fromkeys(name for base in kind.__mro__ for name in inspect.get_annotations(base))
    return [
        fields[name].replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in names
        if name in fields
    ]


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    """One that can be given by position is an argument, and any other an option."""
    kind, flag = unpacked(parameter.annotation)
    kind = str if kind is Source else str | None if kind == Source | None else kind
    if parameter.kind is parameter.KEYWORD_ONLY:
        shown = Option(*flag.names, **flag.settings)
    else:
        shown = Argument(**flag.settings)
    return parameter.replace(annotation=Annotated[kind, shown], kind=parameter.KEYWORD_ONLY)
