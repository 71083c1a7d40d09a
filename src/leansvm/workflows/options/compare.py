"""The options of `compare`."""

from dataclasses import dataclass
from typing import Annotated

from leansvm.selection import METHODS
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import RepeatsOption, SeedOption, Task, ValidationOptions

_THRESHOLDS = "0.1,0.5,1"


@dataclass(frozen=True)
class CompareOptions(ValidationOptions):
    """What to measure. Each list is text with commas, and has a method that parses it."""

    methods: Annotated[str, Flag(metavar="A,B", help=f"Some of {', '.join(METHODS)}.")] = "all"
    budgets: Annotated[
        str | None, Flag(metavar="N,P%", help="Counts or shares of rows.  [default: up to 500]")
    ] = None
    levels: Annotated[str, Flag(metavar="P,P", help="Find the rows needed for these scores.")] = (
        "50,65,80,95"
    )
    thresholds: Annotated[
        str | None,
        Flag(metavar="A,B|none", help=f"Sweep the hinge rule.  [default: {_THRESHOLDS}]"),
    ] = None
    alphas: Annotated[
        str | None,
        Flag(metavar="A,B|none", help="Sweep the L1 penalty.  [default: around --l1, or 0.01]"),
    ] = None
    repeats: RepeatsOption = 20
    max_rows: Annotated[
        int, Flag(min=2, metavar="N", help="Choose from a random sample of at most N rows.")
    ] = 15_000
    seed: SeedOption = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_metric(Task.classify)
        methods, *_ = self.method_list(), self.budget_list(), self.level_list(), self.alpha_list()
        if self.threshold_list() and self.thresholds and "hinge" not in methods:
            raise ValueError("--thresholds is for the method hinge, which --methods leaves out")

    def method_list(self) -> list[str]:
        given = METHODS if self.methods == "all" else map(str.strip, self.methods.split(","))
        for name in (names := list(dict.fromkeys(given))):
            if name not in METHODS:
                raise ValueError(f"--methods takes some of {', '.join(METHODS)}, not {name!r}")
        return names

    def budget_list(self) -> list[float]:
        return (
            []
            if self.budgets is None
            else quantities.several(quantities.budget, self.budgets, "--budgets")
        )

    def level_list(self) -> list[float]:
        return quantities.several(quantities.level, self.levels, "--levels")

    def threshold_list(self) -> list[float]:
        return _sweep(self.thresholds or _THRESHOLDS, "--thresholds")

    def alpha_list(self) -> list[float]:
        around = ",".join(f"{factor * (self.l1 or 0.01):g}" for factor in (0.1, 0.3, 1, 3))
        return _sweep(self.alphas or around, "--alphas")


def _sweep(text: str, option: str) -> list[float]:
    return [] if text == "none" else quantities.several(quantities.from_zero, text, option)
