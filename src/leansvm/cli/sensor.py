"""``leansvm sensor``."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from leansvm.cli import quantities
from leansvm.cli.broker_options import BrokerOptions, DownlinkOption, serving
from leansvm.cli.methods import SeedOption
from leansvm.cli.options import DataOptions, JsonOption, given
from leansvm.cli.output import note, print_json, print_table

_TITLES = {
    "rows_seen": "Rows seen",
    "rows_chosen": "Rows chosen",
    "rows_waiting": "Unacknowledged",
    "lines_skipped": "Lines skipped",
    "bytes_up": "Bytes up",
    "bytes_down": "Bytes down",
}


def sensor(
    source: Annotated[
        str, Argument(metavar="DATA", help="As for train, or - for lines on standard input.")
    ],
    *,
    name: Annotated[str, Option("--id", metavar="NAME", help="This sensor's name.")],
    state: Annotated[Path, Option(metavar="DIR", help="The folder for its progress.")],
    budget: Annotated[
        str | None, Option(metavar="N|P%", help="Send at most N rows, or a share: 2% or 0.02.")
    ] = None,
    threshold: Annotated[
        str | None, Option(metavar="LOSS", help="Or send each row whose hinge loss exceeds this.")
    ] = None,
    horizon: Annotated[
        int | None,
        Option(min=1, metavar="N", help="With -, spend a count evenly over this many rows."),
    ] = None,
    downlink: DownlinkOption = 0.75,
    seed: SeedOption = 0,
    broker_options: BrokerOptions,
    data_options: DataOptions,
    as_json: JsonOption = False,
) -> None:
    """Send a hub the few rows that its model needs."""
    if (budget is None) == (threshold is None):
        raise ValueError("give --budget, such as 100 or 2%, or --threshold, such as 0.1; not both")
    settings = given(
        budget=budget and quantities.budget(budget, "--budget"),
        threshold=threshold and quantities.from_zero(threshold, "--threshold"),
        horizon=horizon,
    )
    from leansvm import fleet
    from leansvm.fleet.messages import check_name

    check_name(name, "--id")
    broker, topic = broker_options.checked()
    reader = _reader(data_options) if source == "-" else None
    rows = reader.feed if reader else _recording(source, data_options)
    with fleet.Sensor(
        state, name, rows, downlink=downlink, random_state=seed, **settings
    ) as opened:
        service = fleet.SensorService(opened, broker, topic)
        with serving(service.stop) as signals:
            finished = service.run(reader)
        facts = opened.status() | ({"lines_skipped": reader.skipped} if reader else {})
    if as_json:
        print_json(facts)
    else:
        print_table({title: f"{facts[key]:,}" for key, title in _TITLES.items() if key in facts})
    if not finished:
        note("Stopped. The next run goes on from here.")
        # For endless input, this is the normal end.
        raise Exit(0 if reader else 128 + signals[0])


def _reader(options: DataOptions) -> Any:
    from leansvm.fleet.lines import LineReader
    from leansvm.fleet.sources import label_of

    classes = options.classes and {label_of(each) for each in options.classes.split(",")}
    settings = given(classes=classes, first_index=options.first_index) | options.table_settings()
    # A thread that waits inside sys.stdin would hold its lock when the process ends.
    return LineReader(partial(os.read, sys.stdin.fileno()), **settings)


def _recording(source: str, options: DataOptions) -> Any:
    from leansvm.cli.data import read_to_send
    from leansvm.files import Table
    from leansvm.fleet.sources import Recording, table_recording

    data, y = read_to_send(source, options)
    try:
        if isinstance(data.X, Table):
            return table_recording(data.X, y)
        return Recording(data.X, y, first_index=data.first_index)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
