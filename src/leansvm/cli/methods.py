"""The selection methods by name, and the options that choose and set one."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from leansvm.cli import quantities

Method = StrEnum("Method", ["compact", "stream", "hinge", "distance", "support", "random"])

SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds the draws.")]
RepeatsOption = Annotated[
    int, Option(min=1, metavar="N", help="Average random rows over this many draws.")
]
TestOption = Annotated[str | None, Option(metavar="DATA", help="Measure accuracy on these rows.")]

_OWNERS = {
    "tolerance": Method.compact,
    "memory": Method.stream,
    "threshold": Method.hinge,
    "lower_bound": Method.distance,
}
_WITHOUT_BUDGET = {
    Method.hinge: "a higher --threshold keeps fewer rows",
    Method.support: "it keeps every support vector",
}


@dataclass(frozen=True)
class MethodOptions:
    """The options that say how to choose rows."""

    budget: Annotated[
        str | None, Option(metavar="N|P%", help="Keep at most N rows, or a share: 2% or 0.02.")
    ] = None
    method: Annotated[Method, Option(help="How to choose.")] = Method.compact
    tolerance: Annotated[
        str | None,
        Option(metavar="P%", help="compact, without a budget: the accuracy to give up (0.5%)."),
    ] = None
    memory: Annotated[
        int | None, Option(min=0, metavar="N", help="stream: the rows held before deciding (2000).")
    ] = None
    threshold: Annotated[
        str | None, Option(metavar="LOSS", help="hinge: the loss that a row must exceed (0.1).")
    ] = None
    lower_bound: Annotated[
        str | None,
        Option(metavar="NUMBER", help="distance: leave out rows with a lower mean distance."),
    ] = None

    def __post_init__(self) -> None:
        for name in self._settings():
            if self.method != _OWNERS[name]:
                raise ValueError(
                    f"{_flag(name)} is for --method {_OWNERS[name]}, not {self.method}"
                )
        if self.parsed_budget() is None:
            if self.method not in (Method.compact, *_WITHOUT_BUDGET):
                raise ValueError(f"--method {self.method} needs --budget, such as 100 or 2%")
        elif self.method in _WITHOUT_BUDGET:
            raise ValueError(
                f"--method {self.method} takes no --budget: {_WITHOUT_BUDGET[self.method]}"
            )
        elif self.tolerance is not None:
            raise ValueError("give --budget or --tolerance, not both")
        if self._settings().get("tolerance", 0) >= 0.25 and "%" not in str(self.tolerance):
            raise ValueError(f"--tolerance is a share of accuracy: write {self.tolerance}%")

    def parsed_budget(self) -> int | float | None:
        """The value of ``--budget`` as selectors take it."""
        return None if self.budget is None else quantities.budget(self.budget, "--budget")

    def selector(self, estimator: Any, count: int | None, classes: int, seed: int) -> Any:
        """The unfitted selector, for a budget that has been turned into a count."""
        from leansvm import selection

        selector = getattr(selection, f"{self.method.capitalize()}Selector")()
        offered = {
            "estimator": estimator,
            "budget": count,
            "per_class": count and count // classes,
            "random_state": seed,
        }
        taken = {name: offered[name] for name in selector.get_params() if name in offered}
        return selector.set_params(**taken, **self._settings())

    def _settings(self) -> dict[str, float]:
        given = {name: value for name in _OWNERS if (value := getattr(self, name)) is not None}
        return {
            name: quantities.from_zero(value, _flag(name)) if isinstance(value, str) else value
            for name, value in given.items()
        }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
