"""What `hub` and `sensor` share: the way to the broker, their log, and how they are stopped."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from leansvm.cli.output import note

PASSWORD_VARIABLE = "LEANSVM_PASSWORD"

DownlinkOption = Annotated[
    float,
    Option(min=0, metavar="SHARE", help="Models may cost this share of the bytes that are saved."),
]


@dataclass(frozen=True)
class BrokerOptions:
    """The options of the commands that speak MQTT."""

    broker: Annotated[
        str | None, Option(metavar="URL", help="mqtt://HOST[:PORT], or mqtts:// for TLS.")
    ] = None
    topic: Annotated[
        str | None, Option(metavar="NAME", help="The start of the fleet's topics.")
    ] = None
    username: Annotated[str | None, Option(metavar="NAME", help="The user name at the broker.")] = (
        None
    )
    password_file: Annotated[
        Path | None,
        Option(metavar="FILE", help=f"Holds the password.  [default: ${PASSWORD_VARIABLE}]"),
    ] = None
    ca: Annotated[
        Path | None, Option(metavar="FILE", help="The certificates to trust.  [default: system's]")
    ] = None
    cert: Annotated[Path | None, Option(metavar="FILE", help="A client certificate.")] = None
    key: Annotated[Path | None, Option(metavar="FILE", help="Its key.")] = None

    def checked(self) -> tuple[Any, str]:
        """The `Broker` and the topic."""
        from leansvm.fleet.mqtt import Broker, check_topic

        if self.broker is None or self.topic is None:
            raise ValueError("give --broker and --topic, such as mqtt://localhost and plant")
        check_topic(self.topic)
        password = os.environ.get(PASSWORD_VARIABLE) or None
        if self.password_file is not None:
            password = self.password_file.read_text("utf-8", "replace").rstrip("\r\n")
        broker = Broker(self.broker, self.username, password, self.ca, self.cert, self.key)
        return broker, self.topic


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def serving(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Show the log, and call `stop` at SIGTERM or Ctrl-C. A second signal ends the process."""
    log, handler, caught = logging.getLogger("leansvm.fleet"), _Notes(), []

    def handle(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)
        stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield caught
    finally:
        log.removeHandler(handler)
        for number, earlier in before.items():
            signal.signal(number, earlier)


def hub_estimator(options: Any) -> Any:
    """The steps after the scaling, for a hub that does not know its rows yet."""
    from sklearn.decomposition import PCA
    from sklearn.pipeline import Pipeline

    from leansvm.cli.models import estimator

    steps = [("pca", PCA(size, random_state=0)) for size in options.pca_sizes()]
    return Pipeline([*steps, ("svc", estimator(options))])
