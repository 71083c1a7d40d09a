"""Sensors and a hub in one process, on any data that `train` takes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from leansvm.report.text.simulation import sections
from leansvm.words import note
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag, Source
from leansvm.workflows.options.common import (
    DataArgument,
    DownlinkOption,
    LosslessOption,
    SeedOption,
    TrainingOptions,
    labelled,
)
from leansvm.workflows.result import Result, check_report, page_of

Split = StrEnum("Split", ["random", "class", "region"])


@dataclass(frozen=True)
class SimulateOptions(TrainingOptions):
    """The fleet and its network."""

    sensors: Annotated[int, Flag(min=1, metavar="N", help="The number of sensors.")] = 8
    budget: Annotated[
        str,
        Flag(metavar="N|P%|BYTES", help="The rows of all sensors together, or bytes as in 20kB."),
    ] = "2%"
    split: Annotated[Split, Flag(help="Which rows each sensor sees.")] = Split.random
    delay: Annotated[
        float, Flag(min=0, max=1000, metavar="SECONDS", help="The mean time a message takes.")
    ] = 0.0
    loss: Annotated[
        float, Flag(min=0, max=0.9, metavar="CHANCE", help="The chance that a message is lost.")
    ] = 0.0
    downlink: DownlinkOption = 0.75
    lossless: LosslessOption = False
    baselines: Annotated[str, Flag(metavar="A,B|none", help="The other ways to measure.")] = (
        "all,random,packed,plain,hinge,averaging"
    )
    seed: SeedOption = 0


def simulate(source: Source, y: Source = None, **options: object) -> Result:
    """Run sensors and a hub in one process, and measure accuracy against cost.

    The parameters are as for `train`, with the options of ``leansvm simulate``.

    Examples
    --------
    >>> import leansvm
    >>> leansvm.simulate("digits", classes=[1, 7], sensors=2, budget=10).facts["rows_sent"]
    10
    """
    return run(labelled(source, y), SimulateOptions.of(options)).finished()


def run(source: DataArgument, options: SimulateOptions) -> Result:
    """Run sensors and a hub in one process, and print accuracy against cost."""
    budget = quantities.traffic(options.budget, "--budget")
    import numpy as np
    from sklearn.pipeline import Pipeline

    from leansvm import fleet
    from leansvm.files import Table
    from leansvm.files.labels import as_classes
    from leansvm.workflows.steps.data import read_training
    from leansvm.workflows.steps.models import check_pca, hub_estimator, preparation
    from leansvm.workflows.steps.trials import with_test_rows

    whole = read_training(source, options)
    check_report(options.report, whole.files)
    data = with_test_rows(whole)
    assert data.y is not None and data.test is not None and data.test.y is not None
    check_pca(options, data.X)
    X, X_test, scale = data.X, data.test.X, options.scale.value
    if isinstance(X, Table):
        # A hub could not tell encoded categories from words, so those are scaled here as well.
        steps = Pipeline(preparation(options, X)[: 1 + X.is_mixed]).fit(X)
        scale = "none" if X.is_mixed else scale
        X, X_test = steps.transform(X), steps.transform(X_test)
    sensors = f"{options.sensors:,} sensor{'s' * (options.sensors > 1)}"
    note(f"Simulating {sensors} on {X.shape[0]:,} rows.")
    facts = fleet.simulate(
        *(X, data.y, X_test, as_classes(data.test.y, np.unique(data.y)), hub_estimator(options)),
        **{
            name: getattr(options, name)
            for name in ("sensors", "delay", "loss", "downlink", "lossless")
        },
        budget=budget,
        split=options.split.value,
        scale=scale,
        baselines=[name.strip() for name in options.baselines.split(",") if name != "none"],
        random_state=options.seed,
    )
    facts["evaluation"] = "test" if whole.test else "held-out"
    text = "\n\n".join(section.text() for section in sections(facts))
    return Result(
        lambda: facts, lambda: text, report=options.report, page=page_of("simulate", source, facts)
    )
