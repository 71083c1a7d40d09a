"""Options as fields of a dataclass, which serve as keywords and on the command line alike."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, get_args, get_origin

#: A path or the name of a built-in set. In Python, also the rows themselves or a fitted model.
type Source = Any


class Flag:
    """How an option appears on the command line: its `names`, and Typer's `settings` for it."""

    def __init__(self, *names: str, **settings: Any) -> None:
        self.names, self.settings = names, settings


def unpacked(annotation: Any) -> tuple[Any, Flag]:
    """The type and the flag of a field or parameter."""
    annotation = getattr(annotation, "__value__", annotation)
    if get_origin(annotation) is not Annotated:
        return annotation, Flag()
    kind, flag = get_args(annotation)
    return kind, flag


@dataclass(frozen=True)
class Options:
    """The base of all sets of options. Each checks its own in `__post_init__`."""

    def __post_init__(self) -> None:
        pass

    @classmethod
    def of(cls, keywords: Mapping[str, object]) -> Self:
        """The options for keywords, which are named as the flags are and hold Python's values."""
        known = {}
        for field in fields(cls):
            kind, flag = unpacked(field.type)
            for name in field.name, *(name.lstrip("-").replace("-", "_") for name in flag.names):
                known[name] = field.name, kind, flag
        if unknown := sorted(keywords.keys() - known.keys()):
            raise TypeError(f"there is no option {unknown[0]!r}")
        given = {name: value for name, value in keywords.items() if value is not None}
        return cls(
            **{known[name][0]: _converted(name, given[name], *known[name][1:]) for name in given}
        )


def _converted(name: str, value: Any, kind: Any, flag: Flag) -> object:
    """A value in the form in which the command line would give it."""
    if isinstance(kind, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    if isinstance(value, Mapping) and kind is str:
        value = [f"{key}={each}" for key, each in value.items()]
    several = isinstance(value, Iterable) and not isinstance(value, str)
    if kind is str:
        csv.writer(line := io.StringIO()).writerow(value if several else [])
        return (line.getvalue().rstrip() or "none") if several else str(value)
    if kind == list[str]:
        return list(map(str, value if several else [value]))
    if kind is Source or kind is Path:
        return Path(value) if kind is Path else value
    if issubclass(kind, StrEnum):
        if value not in list(kind):
            raise ValueError(f"{name} takes one of {', '.join(kind)}, not {value!r}")
    elif not isinstance(value, Real if kind is float else Integral):
        raise TypeError(f"{name} takes a value of the type {kind.__name__}, not {value!r}")
    elif not flag.settings.get("min", value) <= value <= flag.settings.get("max", value):
        limits = [
            f"at {side} {flag.settings[key]}"
            for key, side in (("min", "least"), ("max", "most"))
            if key in flag.settings
        ]
        raise ValueError(f"{name} must be {' and '.join(limits) or 'a number'}, not {value!r}")
    return kind(value)
