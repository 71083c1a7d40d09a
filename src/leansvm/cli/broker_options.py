"""What `hub` and `sensor` share: the way to the broker, their log, and how they are stopped."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from leansvm.cli.output import showing
from leansvm.workflows.options.base import Flag

if TYPE_CHECKING:
    from leansvm.fleet import Broker

PASSWORD_VARIABLE = "LEANSVM_PASSWORD"


@dataclass(frozen=True)
class BrokerOptions:
    """The options of the commands that speak MQTT."""

    broker: Annotated[
        str | None, Flag(metavar="URL", help="mqtt://HOST[:PORT], or mqtts:// for TLS.")
    ] = None
    topic: Annotated[str | None, Flag(metavar="NAME", help="The start of the fleet's topics.")] = (
        None
    )
    username: Annotated[str | None, Flag(metavar="NAME", help="The user name at the broker.")] = (
        None
    )
    password_file: Annotated[
        Path | None,
        Flag(metavar="FILE", help=f"Holds the password.  [default: ${PASSWORD_VARIABLE}]"),
    ] = None
    ca: Annotated[
        Path | None, Flag(metavar="FILE", help="The certificates to trust.  [default: system's]")
    ] = None
    cert: Annotated[Path | None, Flag(metavar="FILE", help="A client certificate.")] = None
    key: Annotated[Path | None, Flag(metavar="FILE", help="Its key.")] = None
    client_id: Annotated[
        str | None, Flag(metavar="ID", help="For the broker.  [default: from topic and name]")
    ] = None

    def checked(self) -> tuple[Broker, str]:
        """The `Broker` and the topic."""
        from leansvm.fleet.mqtt import Broker, check_topic

        if self.broker is None or self.topic is None:
            raise ValueError("give --broker and --topic, such as mqtt://localhost and plant")
        check_topic(self.topic)
        password = os.environ.get(PASSWORD_VARIABLE) or None
        if self.password_file is not None:
            password = self.password_file.read_text("utf-8", "replace").rstrip("\r\n")
        broker = Broker(
            self.broker, self.username, password, self.ca, self.cert, self.key, self.client_id
        )
        return broker, self.topic


@contextmanager
def serving(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Show the log, and call `stop` at SIGTERM or Ctrl-C. A second signal ends the process."""
    caught = []

    def handle(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)
        stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with showing("leansvm.fleet"):
            yield caught
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
