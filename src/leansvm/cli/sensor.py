"""``leansvm sensor``."""

import sys
from collections import deque
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, echo

from leansvm.cli.broker_options import BrokerOptions, serving
from leansvm.cli.options import JsonOption
from leansvm.cli.output import note, show
from leansvm.report.text.tables import two_columns
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import (
    DataOptions,
    DownlinkOption,
    LosslessOption,
    SeedOption,
    given,
)
from leansvm.workflows.result import Result

_TITLES = {
    "rows_seen": "Rows seen",
    "rows_chosen": "Rows chosen",
    "rows_waiting": "Unacknowledged",
    "lines_skipped": "Lines skipped",
    "bytes_up": "Bytes up",
    "bytes_down": "Bytes down",
    "budget_used": "Used of the budget",
}


def sensor(
    source: Annotated[
        str, Flag(metavar="DATA", help="As for train, or - for lines on standard input.")
    ],
    *,
    name: Annotated[str, Flag("--id", metavar="NAME", help="This sensor's name.")],
    state: Annotated[Path, Flag(metavar="DIR", help="The folder for its progress.")],
    budget: Annotated[
        str | None,
        Flag(metavar="N|P%|BYTES", help="At most N rows, a share, or bytes: 20kB or 5kB/day."),
    ] = None,
    threshold: Annotated[
        str | None, Flag(metavar="LOSS", help="Or send each row whose hinge loss exceeds this.")
    ] = None,
    horizon: Annotated[
        int | None,
        Flag(min=1, metavar="N", help="With -, spend a count evenly over this many rows."),
    ] = None,
    downlink: DownlinkOption = 0.75,
    lossless: LosslessOption = False,
    max_message: Annotated[
        int | None,
        Flag(min=100, max=2**20, metavar="BYTES", help="The longest message.  [default: 64000]"),
    ] = None,
    follow: Annotated[
        bool, Flag("--follow", help="Go on reading DATA as it grows or is rotated.")
    ] = False,
    predict: Annotated[
        bool, Flag("--predict", help="Print the current model's label for each line.")
    ] = False,
    seed: SeedOption = 0,
    broker_options: BrokerOptions,
    data_options: DataOptions,
    as_json: JsonOption = False,
) -> None:
    """Send a hub the few rows that its model needs."""
    if (budget is None) == (threshold is None):
        raise ValueError("give --budget, such as 100 or 2%, or --threshold, such as 0.1; not both")
    settings = given(
        budget=budget and quantities.traffic(budget, "--budget"),
        threshold=threshold and quantities.from_zero(threshold, "--threshold"),
        horizon=horizon,
        max_message=max_message,
    )
    from leansvm import fleet
    from leansvm.cli.sensor_input import line_reader, live_lines, recording
    from leansvm.files.labels import label_texts
    from leansvm.fleet.wire.terms import check_name

    check_name(name, "--id")
    broker, topic = broker_options.checked()

    def show_labels(X: Any, are_rows: list[bool]) -> None:
        found = None if X is None else opened.predict(X)
        labels = iter([""] * len(are_rows) if found is None else label_texts(found).tolist())
        echo("\n".join(next(labels) if is_row else "" for is_row in are_rows))

    watch = show_labels if predict else None
    reader = live_lines(source, data_options, follow, watch)
    rows = reader.feed if reader else recording(source, data_options)
    settings |= {"downlink": downlink, "lossless": lossless, "predicts": predict}
    with fleet.Sensor(state, name, rows, random_state=seed, **settings) as opened:
        service = fleet.SensorService(opened, broker, topic)
        with serving(service.stop) as signals:
            finished = service.run(reader)
        facts = opened.status() | ({"lines_skipped": reader.skipped} if reader else {})
        if predict and finished and not reader:
            with open(source, "rb") as file:
                deque(line_reader(file.read1, data_options, watch), maxlen=0)
    lines = {title: f"{facts[key]:,}" for key, title in _TITLES.items() if key in facts}
    with redirect_stdout(sys.stderr if predict else sys.stdout):
        show(Result(lambda: facts, lambda: two_columns(lines)), as_json)
    if not finished:
        note("Stopped. The next run goes on from here.")
        # For endless input, this is the normal end.
        raise Exit(0 if reader else 128 + signals[0])
    if facts["rows_waiting"]:
        note("The budget is spent. The next run that has some sends the rows that wait.")
