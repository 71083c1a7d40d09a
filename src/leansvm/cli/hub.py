"""``leansvm hub``."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from time import localtime, strftime
from typing import Annotated

from leansvm.cli.broker_options import BrokerOptions, serving
from leansvm.cli.options import JsonOption
from leansvm.cli.output import note, show
from leansvm.fleet.budgets import Traffic
from leansvm.report.text.tables import Section, two_columns
from leansvm.words import Facts, listing
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import ModelOptions, given
from leansvm.workflows.result import Result

_COLUMNS = {
    "rows": "Rows",
    "rows_seen": "Rows seen",
    "bytes_up": "Bytes up",
    "bytes_down": "Bytes down",
    "rejected": "Rejected",
}
_HEALTH: dict[str, Callable[[Facts], str | None]] = {
    "Of budget": lambda own: (
        own["budget"]
        and f"{own['budget_used']:,} of {Traffic(own['budget'], own['budget_period'] or 0)}"
    ),
    "Accuracy": lambda own: None if own["accuracy"] is None else f"{own['accuracy']:.1%}",
    "Last heard": lambda own: (
        own["last_heard"] and strftime("%Y-%m-%d %H:%M:%S", localtime(own["last_heard"]))
    ),
}


def hub(
    *,
    state: Annotated[Path, Flag(metavar="DIR", help="The folder for the rows and the model.")],
    status: Annotated[
        bool, Flag("--status", help="Show the rows and bytes of each sensor, and exit.")
    ] = False,
    forget: Annotated[
        str | None, Flag(metavar="SENSOR", help="Remove this sensor and its rows, and exit.")
    ] = None,
    metrics: Annotated[
        str | None,
        Flag(metavar="[HOST:]PORT", help="Offer the status to Prometheus.  [host: 127.0.0.1]"),
    ] = None,
    broker_options: BrokerOptions,
    model_options: ModelOptions,
    max_sensors: Annotated[
        int | None, Flag(min=1, metavar="N", help="Refuse further sensors.  [default: 10000]")
    ] = None,
    max_classes: Annotated[
        int | None, Flag(min=2, metavar="N", help="Refuse further classes.  [default: 256]")
    ] = None,
    max_rate: Annotated[
        float | None, Flag(metavar="N", help="Rows a second from one sensor.  [default: 20000]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Store the rows that sensors send, and keep their model at STATE/model."""
    from leansvm import fleet

    if forget is not None:
        count = fleet.forget(state, forget)
        note(f"Removed {forget!r} and its {count:,} rows. A running hub renews the model.")
    elif not status:
        from leansvm.fleet.hub.metrics import offered
        from leansvm.workflows.steps.models import hub_estimator

        broker, topic = broker_options.checked()
        limits = fleet.Limits(**given(sensors=max_sensors, classes=max_classes, rate=max_rate))
        estimator, scale = hub_estimator(model_options), model_options.scale.value
        with fleet.Hub(state, estimator, scale=scale, limits=limits) as opened:
            service = fleet.HubService(opened, broker, topic)
            watched = offered(state, metrics) if metrics else nullcontext()
            with serving(service.stop), watched as url:
                if url:
                    note(f"The metrics are at {url}.")
                note(f"Serving {topic} with {opened.rows:,} rows. The model is {state / 'model'}.")
                service.run()
    facts = fleet.status(state)
    show(Result(lambda: facts, lambda: _status_text(facts)), as_json)


def _status_text(facts: Facts) -> str:
    sensors = [*facts["sensors"].items(), ("Total", facts)]
    columns = {"Sensor": [name for name, _ in sensors]}
    columns |= {title: [f"{each[key]:,}" for _, each in sensors] for key, title in _COLUMNS.items()}
    own = facts["sensors"].values()
    for title, describe in _HEALTH.items():
        if any(texts := [describe(each) for each in own]):
            columns[title] = [*(text or "-" for text in texts), "-"]
    lines = {
        "Model": f"of {facts['model_rows']:,} rows" if facts["model_rows"] else "none yet",
        "Accuracy": facts["accuracy"] is not None and f"about {facts['accuracy']:.1%}",
        "Training error": facts["training_error"],
        "Features": facts["n_features"] and f"{facts['n_features']:,}",
        "Classes": listing(facts["classes"]),
    }
    for name, each in facts["sensors"].items():
        faults = [f"is stuck in the column {each['stuck']!r}"] * (each["stuck"] is not None)
        faults += ["disagrees with the other sensors"] * each["disagrees"]
        faults += [f"has {each['rows_left_out']:,} rows left out of the model"] * bool(
            each["rows_left_out"]
        )
        lines[f"Sensor {name!r}"] = "; ".join(faults)
    for cause, each in facts["rejections"].items():
        lines[f"Rejected ({cause})"] = f"{each['count']:,}, last from {each['last']}"
    lines = {name: _printable(line) for name, line in lines.items() if line}
    return f"{two_columns(lines)}\n{Section('', columns).text()}"


def _printable(text: str) -> str:
    """Labels and reasons come from the network, and must not steer the terminal."""
    return "".join(filter(str.isprintable, text))
