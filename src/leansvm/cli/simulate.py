"""``leansvm simulate``."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option, echo

from leansvm.cli import quantities
from leansvm.cli.broker_options import DownlinkOption, hub_estimator
from leansvm.cli.methods import SeedOption, TestOption
from leansvm.cli.options import DataArgument, DataOptions, JsonOption, ModelOptions
from leansvm.cli.output import Section, note, print_json
from leansvm.cli.pages import ReportOption, check_report, percent, write_report

Split = StrEnum("Split", ["random", "class", "region"])

_METHODS = {
    "leansvm": "leansvm",
    "all": "Every row",
    "random": "Random rows",
    "hinge": "The hinge rule",
    "averaging": "Averaged models",
}


def simulate(
    source: DataArgument,
    *,
    sensors: Annotated[int, Option(min=1, metavar="N", help="The number of sensors.")] = 8,
    budget: Annotated[
        str, Option(metavar="N|P%", help="The rows that all sensors together may send.")
    ] = "2%",
    split: Annotated[Split, Option(help="Which rows each sensor sees.")] = Split.random,
    delay: Annotated[
        float, Option(min=0, max=1000, metavar="SECONDS", help="The mean time a message takes.")
    ] = 0.0,
    loss: Annotated[
        float, Option(min=0, max=0.9, metavar="CHANCE", help="The chance that a message is lost.")
    ] = 0.0,
    downlink: DownlinkOption = 0.75,
    baselines: Annotated[
        str, Option(metavar="A,B|none", help="The other ways to measure.")
    ] = "all,random,hinge,averaging",
    test: TestOption = None,
    seed: SeedOption = 0,
    report: ReportOption = None,
    data_options: DataOptions,
    model_options: ModelOptions,
    as_json: JsonOption = False,
) -> None:
    """Run sensors and a hub in one process, and print accuracy against cost."""
    total = quantities.budget(budget, "--budget")
    import numpy as np
    from sklearn.pipeline import Pipeline

    from leansvm import fleet
    from leansvm.cli.data import read_training
    from leansvm.cli.labels import as_classes
    from leansvm.cli.models import check_pca, preparation
    from leansvm.cli.trials import hold_out
    from leansvm.files import Table

    whole = read_training(source, test, data_options)
    check_report(report, whole.files)
    data = whole if whole.test else hold_out(whole)
    if data is None or data.y is None or data.test is None or data.test.y is None:
        raise ValueError("no row can be held out, since every class has only one; give --test")
    check_pca(model_options, data.X)
    X, X_test, scale = data.X, data.test.X, model_options.scale.value
    if isinstance(X, Table):
        # A hub could not tell encoded categories from words, so those are scaled here as well.
        steps = Pipeline(preparation(model_options, X)[: 1 + X.is_mixed]).fit(X)
        scale = "none" if X.is_mixed else scale
        X, X_test = steps.transform(X), steps.transform(X_test)
    note(f"Simulating {sensors:,} sensor{'s' * (sensors > 1)} on {X.shape[0]:,} rows.")
    facts = fleet.simulate(
        *(X, data.y, X_test, as_classes(data.test.y, np.unique(data.y))),
        hub_estimator(model_options),
        sensors=sensors,
        budget=total,
        split=split.value,
        delay=delay,
        loss=loss,
        scale=scale,
        downlink=downlink,
        baselines=[] if baselines == "none" else [name.strip() for name in baselines.split(",")],
        random_state=seed,
    )
    facts["evaluation"] = "test" if whole.test else "held-out"
    sections = _sections(facts)
    if as_json:
        print_json(facts)
    else:
        echo("\n\n".join(map(Section.text, sections)))
    if report:
        from leansvm.cli.simulate_page import simulate_page

        write_report(report, lambda: simulate_page(source, facts, _METHODS, sections))


def _sections(facts: dict[str, Any]) -> list[Section]:
    def columns(points: list[dict[str, Any]]) -> dict[str, list[str]]:
        return {
            "Rows": [f"{point['rows']:,}" for point in points],
            "Bytes": [f"{point['bytes']:,}" for point in points],
            "Of all bytes": [f"{point['bytes'] / facts['bytes_all']:.1%}" for point in points],
            "Accuracy": [percent(point["accuracy"]) for point in points],
        }

    curves = facts["curves"]
    ends = {"Method": [_METHODS[name] for name in curves]}
    ends |= columns([points[-1] for points in curves.values()])
    way = columns(curves["leansvm"])
    if "random" in curves:
        way["With random rows"] = columns(curves["random"])["Accuracy"]
    stopped = "The hinge rule has no budget, and was stopped early" * facts["hinge_stopped"]
    total = f"In all, {facts['bytes_up']:,} bytes went up and {facts['bytes_down']:,} down"
    return [
        Section(f"Accuracy on {facts['n_evaluated']:,} {facts['evaluation']} rows", ends, stopped),
        Section("leansvm on the way", way, total),
    ]
