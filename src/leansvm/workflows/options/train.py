"""The options that only `train` takes."""

import math
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar

from leansvm.formats import LOADABLE
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import (
    KernelName,
    Scale,
    Task,
    ValidationOptions,
    VectorsOption,
    given,
)

Format = StrEnum("Format", list(LOADABLE))  # type: ignore[misc]
OWN_FORMAT = Format("leansvm")

# The estimator's own default, a half, is no one's idea of outliers.
OUTLIER_SHARE = 0.05


@dataclass(frozen=True)
class TrainOptions(ValidationOptions):
    """Those of all training, with the task, the tuning and the model file."""

    output: Annotated[
        Path | None, Flag("-o", "--output", metavar="MODEL", help="Save the model here.")
    ] = None
    format: Annotated[Format, Flag(help="The format of the model file.")] = OWN_FORMAT
    pca: Annotated[
        str | None,
        Flag(metavar="N[,N]", help="Keep N principal components, or the best of several sizes."),
    ] = None
    task: Annotated[Task, Flag(help="What to learn.")] = Task.classify
    nu: Annotated[
        float | None,
        Flag(
            metavar="SHARE",
            help=f"The share of outliers ({OUTLIER_SHARE}). For the other tasks, the share of "
            "margin errors, in place of -C (classify) or --epsilon (regress).",
        ),
    ] = None
    epsilon: Annotated[
        float | None,
        Flag(help="regress: the error that is free, in deviations of the target.  [default: 0.1]"),
    ] = None
    probability: Annotated[
        bool, Flag("--probability", "--proba", help="Calibrate, for predict --proba.")
    ] = False
    tune: Annotated[
        bool, Flag("--tune", help="Cross-validate C, gamma and degree, unless given, or alpha.")
    ] = False
    tune_rows: Annotated[
        int | None,
        Flag(min=10, metavar="N", help="Tune on a sample of N rows.  [default: 10000]"),
    ] = None
    vectors: VectorsOption = None
    scheduler: Annotated[
        str | None,
        Flag(metavar="ADDRESS|local", help="Train on this Dask cluster, or on a new local one."),
    ] = None

    _for_train: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu is not None and not 0 < self.nu <= 1:
            raise ValueError(f"--nu must be above 0 and at most 1, not {self.nu:g}")
        if self.epsilon is not None and not 0 <= self.epsilon < math.inf:
            raise ValueError(f"--epsilon must be a number from 0, not {self.epsilon:g}")

        task = f"--task {self.task}"
        if self.task != Task.classify:
            self._refuse(task, "l1", "multi_class", "probability", "class_weight")
        if self.task != Task.regress:
            self._refuse(task, "epsilon")
        if self.task == Task.outliers:
            self._refuse(task, "cost", "group", "time", "shuffle")
            if self.searches:
                raise ValueError(f"{task} has no labels to score --tune or a list of --pca sizes")
        if self.nu is not None:
            self._refuse("a model with --nu", "epsilon" if self.task == Task.regress else "cost")
        if self.l1 is not None:
            self._refuse("a model with --l1", "nu", "probability")
        if self.kernel == KernelName.precomputed:
            self._refuse("a precomputed kernel", "pca", "tune", "scheduler", "vectors")
            if self.scale not in (Scale.auto, Scale.none):
                self._refuse("a precomputed kernel", "scale")
        if self.tune and self.l1 == 0:
            raise ValueError("--tune tries multiples of --l1, which must be above 0")
        if self.scheduler is not None:
            self._refuse("--scheduler", "group", "time")
        self.check_task(self.task)
        self.check_metric(self.task)
        if not self.searches:
            self._refuse("training without --tune", "tune_rows")

    @property
    def searches(self) -> bool:
        """Whether cross-validation chooses anything."""
        return self.tune or len(self.pca_sizes()) > 1

    def recipe(self) -> tuple[str, dict[str, Any]]:
        """The name of the estimator, and the parameters that the user gave it."""
        name, parameters = super().recipe()
        parameters |= given(nu=self.nu, epsilon=self.epsilon, probability=self.probability or None)
        if self.task == Task.outliers:
            return "OneClassSVM", {"nu": OUTLIER_SHARE} | parameters
        name = "SVR" if self.task == Task.regress else name
        return name if self.nu is None else f"Nu{name}", parameters
