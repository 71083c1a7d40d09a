"""The arguments and sets of options that workflows share."""

import csv
import math
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar

from leansvm.model.kernel import KERNEL_SETTINGS
from leansvm.model.metric import Metric
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag, Options, Source

type DataArgument = Annotated[
    Source,
    Flag(
        metavar="DATA",
        help="A table (CSV, TSV, Parquet), LIBSVM text, an IDX file or folder, a .npz file, "
        "or digits, gaussian or mnist.",
    ),
]
type ModelArgument = Annotated[Source, Flag(metavar="MODEL", help="A saved model.")]
type SeedOption = Annotated[int, Flag(min=0, max=2**32 - 1, metavar="N", help="Seeds the draws.")]
type RepeatsOption = Annotated[
    int, Flag(min=1, metavar="N", help="Average random rows over this many draws.")
]
type VectorsOption = Annotated[
    int | None, Flag(min=1, max=2000, metavar="N", help="Compress the model to N vectors.")
]
type LosslessOption = Annotated[
    bool, Flag("--lossless", help="Send exact values under a budget in bytes too.")
]
type DownlinkOption = Annotated[
    float,
    Flag(min=0, metavar="SHARE", help="Models may cost this share of the bytes that are saved."),
]

KernelName = StrEnum("KernelName", ["rbf", "linear", "poly", "sigmoid", "precomputed"])
Scale = StrEnum("Scale", ["auto", "none", "standard", "max"])
MultiClass = StrEnum("MultiClass", ["ovo", "ovr"])
DateOrder = StrEnum("DateOrder", ["dmy", "mdy"])
Task = StrEnum("Task", ["classify", "regress", "outliers"])


@dataclass(frozen=True)
class DataOptions(Options):
    """The options of every command that reads data."""

    target: Annotated[
        str | None,
        Flag(metavar="COLUMN", help="A table's label, by name or number.  [default: the last]"),
    ] = None
    drop: Annotated[list[str] | None, Flag(metavar="A,B", help="Leave out these columns.")] = None
    classes: Annotated[
        str | None, Flag(metavar="A,B", help="Use only the rows with these labels.")
    ] = None
    first_index: Annotated[
        int | None,
        Flag(min=0, max=1, metavar="0|1", help="The first feature's index in LIBSVM text."),
    ] = None
    categories: Annotated[
        list[str] | None, Flag(metavar="A,B", help="These columns hold categories.")
    ] = None
    numbers: Annotated[
        list[str] | None,
        Flag(metavar="A,B", help="These columns hold numbers; a word in them is a missing cell."),
    ] = None
    text: Annotated[list[str] | None, Flag(metavar="A,B", help="These columns hold free text.")] = (
        None
    )
    header: Annotated[
        bool | None, Flag("--header/--no-header", help="Whether the first row names the columns.")
    ] = None
    separator: Annotated[
        str | None, Flag(metavar="SIGN|tab|space", help="What stands between cells.")
    ] = None
    decimal: Annotated[str | None, Flag(metavar="point|comma", help="The decimal mark.")] = None
    dates: Annotated[DateOrder | None, Flag(help="The order in 01/02/2024.")] = None
    encoding: Annotated[
        str | None, Flag(metavar="NAME", help="Of a table, such as cp1252.  [default: utf-8]")
    ] = None

    def table_settings(self) -> dict[str, Any]:
        """Those of the given options that `read` takes for a table."""
        settings = {field.name: getattr(self, field.name) for field in fields(DataOptions)}
        settings |= {name: None for name, value in settings.items() if value == []}
        settings |= {"classes": None, "first_index": None}
        return given(**settings | {"dates": self.dates and self.dates.value})

    def check_task(self, task: Task) -> None:
        """Refuse options that mean nothing for the task."""
        if task == Task.regress and self.classes is not None:
            raise ValueError("regression has no classes, so it takes no --classes")


@dataclass(frozen=True)
class ModelOptions(Options):
    """The options of every command that builds a model. None stands for one that is not given."""

    scale: Annotated[Scale, Flag(help="How to scale the columns.")] = Scale.auto
    pca: Annotated[str | None, Flag(metavar="N", help="Keep N principal components.")] = None
    kernel: Annotated[KernelName | None, Flag(help="The kernel.  [default: rbf]")] = None
    cost: Annotated[
        float | None,
        Flag("-C", "--cost", help="The penalty on margin errors, or inf.  [default: 1]"),
    ] = None
    gamma: Annotated[
        str | None,
        Flag(metavar="NUMBER|scale|auto|knn", help="The kernel's coefficient.  [default: scale]"),
    ] = None
    degree: Annotated[
        int | None, Flag(min=0, help="The degree of the poly kernel.  [default: 3]")
    ] = None
    coef0: Annotated[
        float | None, Flag(help="The constant of the poly and sigmoid kernels.  [default: 0]")
    ] = None
    multi_class: Annotated[
        MultiClass | None,
        Flag(help="A model for each pair of classes, or each against the rest.  [default: ovo]"),
    ] = None
    l1: Annotated[
        float | None, Flag(metavar="ALPHA", help="Train a linear model with this L1 penalty.")
    ] = None

    #: Whether these are the options of `train`, which alone takes some values.
    _for_train: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # The estimator would object too, but only after the data has been read.
        if self.cost is not None and not self.cost > 0:
            raise ValueError(f"-C must be positive, not {self.cost:g}")
        if self.coef0 is not None and not math.isfinite(self.coef0):
            raise ValueError(f"--coef0 must be finite, not {self.coef0:g}")
        if len(self.pca_sizes()) > 1 and not self._for_train:
            raise ValueError("--pca takes one size here; only train compares a list of them")
        if self.kernel == KernelName.precomputed and not self._for_train:
            raise ValueError("only train takes --kernel precomputed")
        self._parsed_gamma()
        if self.l1 is not None:
            if not 0 <= self.l1 < math.inf:
                raise ValueError(f"--l1 must be a number from 0, not {self.l1:g}")
            if self.kernel not in (None, KernelName.linear):
                raise ValueError(
                    f"--l1 trains a linear model, which takes no --kernel {self.kernel}"
                )
            if self.multi_class == MultiClass.ovo:
                raise ValueError(
                    "--l1 sets each class against the rest: it has no --multi-class ovo"
                )
            self._refuse("--l1 trains a linear model, which", "cost", "gamma", "degree", "coef0")
        kernel = self.kernel or KernelName.rbf
        unused = [name for name in KERNEL_SETTINGS["poly"] if name not in KERNEL_SETTINGS[kernel]]
        self._refuse(f"--kernel {kernel}", *unused)

    def _refuse(self, subject: str, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and value is not False:
                flag = "-C" if name == "cost" else "--" + name.replace("_", "-")
                raise ValueError(f"{subject} takes no {flag}")

    def pca_sizes(self) -> list[int]:
        """The values of ``--pca``, in ascending order."""
        if self.pca is None:
            return []
        return sorted(set(quantities.several(quantities.count, self.pca, "--pca")))

    def recipe(self) -> tuple[str, dict[str, Any]]:
        """The name of the estimator, and the parameters that the user gave it."""
        if self.l1 is not None:
            return "L1SVC", {"alpha": self.l1}
        return "SVC", given(
            kernel=self.kernel and self.kernel.value,
            C=self.cost,
            gamma=self._parsed_gamma(),
            degree=self.degree,
            coef0=self.coef0,
            multi_class=self.multi_class and self.multi_class.value,
        )

    def _parsed_gamma(self) -> float | str | None:
        if self.gamma is None or self.gamma in ("scale", "auto", "knn"):
            return self.gamma
        try:
            if 0 < float(self.gamma) < math.inf:
                return float(self.gamma)
        except ValueError:
            pass
        raise ValueError(
            f"--gamma must be a positive number, scale, auto or knn, not {self.gamma!r}"
        )


@dataclass(frozen=True)
class TrainingOptions(DataOptions, ModelOptions):
    """The options of every workflow that trains models and scores them."""

    test: Annotated[Source | None, Flag(metavar="DATA", help="Measure on these rows.")] = None
    report: Annotated[
        Path | None, Flag(metavar="FILE.html", help="Write a page with pictures here.")
    ] = None


@dataclass(frozen=True)
class MetricOptions(Options):
    """The options of every workflow that reports a main score."""

    metric: Annotated[
        Metric | None,
        Flag(metavar="NAME", help=f"The main score: {', '.join(Metric)}."),
    ] = None
    positive: Annotated[
        str | None,
        Flag(metavar="LABEL", help="The class of f1 and average_precision.  [default: the rarer]"),
    ] = None

    def check_metric(self, task: Task) -> None:
        if self.positive is not None and task != Task.classify:
            raise ValueError(f"--positive names a class, and the task is {task}")
        suits = (
            task != Task.outliers
            and (task == Task.regress) == (self.metric or Metric.r2).is_for_regression
        )
        if self.metric is not None and not suits:
            raise ValueError(f"--metric {self.metric} does not suit the task {task}")


@dataclass(frozen=True)
class ValidationOptions(TrainingOptions, MetricOptions):
    """Those of all training, with how rows are split and classes are weighed."""

    class_weight: Annotated[
        str | None,
        Flag(
            metavar="none|balanced|LABEL=W,...",
            help="The weights of the classes.  [default: balanced, if a class needs it]",
        ),
    ] = None
    group: Annotated[
        str | None,
        Flag(metavar="COLUMN", help="Keep the rows of each value on one side of a split."),
    ] = None
    time: Annotated[
        str | None,
        Flag(
            metavar="COLUMN", help="Validate on the latest rows.  [default: a sorted date column]"
        ),
    ] = None
    shuffle: Annotated[
        bool, Flag("--shuffle", help="Split at random, though the rows are in the order of dates.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle:
            self._refuse("--shuffle", "time")
        self.named_weights()

    def table_settings(self) -> dict[str, Any]:
        return super().table_settings() | given(group=self.group, time=self.time)

    def named_weights(self) -> dict[str, float] | None:
        """The pairs of ``--class-weight``, if that is what it has."""
        if self.class_weight in (None, "none", "balanced"):
            return None
        pairs = [each.rpartition("=") for each in next(csv.reader([self.class_weight or ","]))]
        try:
            named = {label.strip(): float(weight) for label, _, weight in pairs}
        except ValueError:
            named = {}
        if not named or not all(
            label and 0 <= weight < math.inf for label, weight in named.items()
        ):
            raise ValueError(
                "--class-weight takes none, balanced, or pairs such as bad=10,good=1 with weights "
                f"from 0, not {self.class_weight!r}"
            )
        return named


def labelled(source: Source, y: Source) -> Source:
    """A source with labels that are given apart from it, as `read` takes them."""
    return source if y is None else (source, y)


def given(**values: Any) -> dict[str, Any]:
    """The values that are not None."""
    return {name: value for name, value in values.items() if value is not None}
