"""``leansvm sensor``."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit

from leansvm.cli.broker_options import BrokerOptions, serving
from leansvm.cli.options import JsonOption
from leansvm.cli.output import note, show, showing
from leansvm.report.text.tables import two_columns
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import DataOptions, DownlinkOption, SeedOption, given
from leansvm.workflows.result import Result

if TYPE_CHECKING:
    from leansvm.fleet import LineReader, Recording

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
        str, Flag(metavar="DATA", help="As for train, or - for lines on standard input.")
    ],
    *,
    name: Annotated[str, Flag("--id", metavar="NAME", help="This sensor's name.")],
    state: Annotated[Path, Flag(metavar="DIR", help="The folder for its progress.")],
    budget: Annotated[
        str | None, Flag(metavar="N|P%", help="Send at most N rows, or a share: 2% or 0.02.")
    ] = None,
    threshold: Annotated[
        str | None, Flag(metavar="LOSS", help="Or send each row whose hinge loss exceeds this.")
    ] = None,
    horizon: Annotated[
        int | None,
        Flag(min=1, metavar="N", help="With -, spend a count evenly over this many rows."),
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
    from leansvm.fleet.wire.messages import check_name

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
    lines = {title: f"{facts[key]:,}" for key, title in _TITLES.items() if key in facts}
    show(Result(lambda: facts, lambda: two_columns(lines)), as_json)
    if not finished:
        note("Stopped. The next run goes on from here.")
        # For endless input, this is the normal end.
        raise Exit(0 if reader else 128 + signals[0])


def _reader(options: DataOptions) -> LineReader:
    from leansvm.fleet.sensor.lines import LineReader

    classes = options.classes and {each.strip() for each in options.classes.split(",")}
    settings = given(classes=classes, first_index=options.first_index) | options.table_settings()
    # A thread that waits inside sys.stdin would hold its lock when the process ends.
    return LineReader(partial(os.read, sys.stdin.fileno()), **settings)


def _recording(source: str, options: DataOptions) -> Recording:
    from leansvm.files import Table
    from leansvm.fleet.sensor.sources import Recording, table_recording
    from leansvm.workflows.steps.data import read_to_send

    with showing("leansvm.notes"):
        data, y = read_to_send(source, options)
    try:
        if isinstance(data.X, Table):
            return table_recording(data.X, y)
        return Recording(data.X, y, first_index=data.first_index)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
