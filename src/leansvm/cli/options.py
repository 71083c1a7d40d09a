"""The arguments and sets of options that commands share."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DataArgument = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="LIBSVM text, an IDX file or folder, a .npz file, or digits, gaussian or mnist.",
    ),
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]

Kernel = StrEnum("Kernel", ["rbf", "linear", "poly", "sigmoid"])
Scale = StrEnum("Scale", ["auto", "none", "standard", "max"])


@dataclass(frozen=True)
class DataOptions:
    """The options of every command that reads data."""

    classes: Annotated[
        str | None, Option(metavar="A,B", help="Use only the rows with these labels.")
    ] = None
    first_index: Annotated[
        int | None,
        Option(min=0, max=1, metavar="0|1", help="The first feature's index in LIBSVM text."),
    ] = None


@dataclass(frozen=True)
class ModelOptions:
    """The options of every command that builds a model."""

    scale: Annotated[Scale, Option(help="How to scale the columns.")] = Scale.auto
    pca: Annotated[int | None, Option(min=1, metavar="N", help="Keep N principal components.")] = (
        None
    )
    kernel: Annotated[Kernel | None, Option(help="The kernel.  [default: rbf]")] = None
    cost: Annotated[float, Option("-C", "--cost", help="The penalty on margin errors, or inf.")] = (
        1.0
    )
    gamma: Annotated[str, Option(metavar="NUMBER|scale|auto", help="The kernel's coefficient.")] = (
        "scale"
    )
    degree: Annotated[int, Option(min=0, help="The degree of the poly kernel.")] = 3
    coef0: Annotated[float, Option(help="The constant of the poly and sigmoid kernels.")] = 0.0
    l1: Annotated[
        float | None, Option(metavar="ALPHA", help="Train a linear model with this L1 penalty.")
    ] = None

    def __post_init__(self) -> None:
        # The estimator would object too, but only after the data has been read.
        if not self.cost > 0:
            raise ValueError(f"-C must be positive, not {self.cost:g}")
        if not math.isfinite(self.coef0):
            raise ValueError(f"--coef0 must be finite, not {self.coef0:g}")
        self.parsed_gamma()
        if self.l1 is not None and not 0 <= self.l1 < math.inf:
            raise ValueError(f"--l1 must be a number from 0, not {self.l1:g}")
        curved = self.kernel not in (None, Kernel.linear)
        if self.l1 is not None and (curved or self.cost != 1 or self.gamma != "scale"):
            raise ValueError("--l1 trains a linear model, which takes no --kernel, -C or --gamma")

    def parsed_gamma(self) -> float | str:
        """The value of ``--gamma`` as the estimator takes it."""
        if self.gamma in ("scale", "auto"):
            return self.gamma
        try:
            if 0 < float(self.gamma) < math.inf:
                return float(self.gamma)
        except ValueError:
            pass
        raise ValueError(f"--gamma must be a positive number, scale or auto, not {self.gamma!r}")


def with_option_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of the command."""
    parameters = inspect.signature(command).parameters
    sets: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(kind).parameters for name, kind in sets.items()}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, kind in sets.items():
            values[name] = kind(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flat = [
        option.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, each in parameters.items()
        for option in (fields[name].values() if name in sets else [each])
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in flat}
    return run
