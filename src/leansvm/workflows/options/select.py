"""The options of `select`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from leansvm.selection import METHODS
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import RepeatsOption, SeedOption, Task, ValidationOptions

MethodName = StrEnum("MethodName", list(METHODS))  # type: ignore[misc]
_USUAL = MethodName("compact")

CHEAP_ROWS = 100_000
_OWNERS = {
    "tolerance": "compact",
    "effort": "compact",
    "memory": "stream",
    "threshold": "hinge",
    "lower_bound": "distance",
}


@dataclass(frozen=True)
class SelectOptions(ValidationOptions):
    """The options that say how to choose rows, and what to write."""

    budget: Annotated[
        str | None, Flag(metavar="N|P%", help="Keep at most N rows, or a share: 2% or 0.02.")
    ] = None
    method: Annotated[MethodName, Flag(help="How to choose.")] = _USUAL
    tolerance: Annotated[
        str | None,
        Flag(metavar="P%", help="compact, without a budget: the accuracy to give up (0.5%)."),
    ] = None
    effort: Annotated[
        str | None, Flag(metavar="FACTOR", help="compact: search so many times as long (1).")
    ] = None
    memory: Annotated[
        int | None, Flag(min=0, metavar="N", help="stream: the rows held before deciding (2000).")
    ] = None
    threshold: Annotated[
        str | None, Flag(metavar="LOSS", help="hinge: the loss that a row must exceed (0.1).")
    ] = None
    lower_bound: Annotated[
        str | None,
        Flag(metavar="NUMBER", help="distance: leave out rows with a lower mean distance."),
    ] = None
    output: Annotated[
        Path | None, Flag("-o", "--output", metavar="FILE", help="Write the chosen rows here.")
    ] = None
    indices: Annotated[
        bool, Flag("--indices", help="Write the rows' places in DATA, from 0, instead.")
    ] = False
    model: Annotated[
        Path | None, Flag("--model", metavar="MODEL", help="Save the model of those rows here.")
    ] = None
    with_all: Annotated[
        bool | None,
        Flag(
            "--with-all/--without-all",
            help=f"Train on all rows too, to compare.  [default: up to {CHEAP_ROWS:,} rows]",
        ),
    ] = None
    repeats: RepeatsOption = 10
    seed: SeedOption = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_metric(Task.classify)
        for name in self.method_settings():
            if self.method != _OWNERS[name]:
                raise ValueError(
                    f"{_flag(name)} is for --method {_OWNERS[name]}, not {self.method}"
                )
        if self.parsed_budget() is None:
            if METHODS[self.method].needs_budget:
                raise ValueError(f"--method {self.method} needs --budget, such as 100 or 2%")
        elif reason := METHODS[self.method].unbudgeted:
            raise ValueError(f"--method {self.method} takes no --budget: {reason}")
        elif self.tolerance is not None:
            raise ValueError("give --budget or --tolerance, not both")
        if self.method_settings().get("tolerance", 0) >= 0.25 and "%" not in str(self.tolerance):
            raise ValueError(f"--tolerance is a share of accuracy: write {self.tolerance}%")

    def parsed_budget(self) -> int | float | None:
        """The value of ``--budget`` as selectors take it."""
        return None if self.budget is None else quantities.budget(self.budget, "--budget")

    def method_settings(self) -> dict[str, float]:
        """The selector's own parameters, as far as they are given."""
        given = {name: value for name in _OWNERS if (value := getattr(self, name)) is not None}
        return {
            name: quantities.from_zero(value, _flag(name)) if isinstance(value, str) else value
            for name, value in given.items()
        }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
