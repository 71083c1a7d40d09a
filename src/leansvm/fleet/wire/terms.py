"""What messages speak of: columns, labels and names. `fleet.device` has the messages themselves."""

import json
from typing import Any, Literal

import msgspec

from leansvm.fleet.device import tag_of

MAX_REQUEST, MAX_NAME = 2**20, 128
#: The most seconds for which a reply waits for training.
HOLD = 2.0

type Label = bool | int | float | str
#: The fields of a message by name.
type Message = dict[str, Any]


class Layout(msgspec.Struct, array_like=True, frozen=True):
    """The columns of a stream."""

    width: int
    #: False for sparse rows, whose further columns are merely unused so far.
    exact: bool = True
    first_index: Literal[0, 1] | None = None
    #: For a table with a header, the names of the features and of the label.
    names: tuple[str, ...] | None = None
    target: str | None = None

    @property
    def naming(self) -> bytes:
        """The names as a hello holds them."""
        both = json.dumps([self.names, self.target], separators=(",", ":"))
        return both.encode() if self.names else b""

    def fields(self) -> Message:
        """Those of a hello. It has only a digest of the names, until the hub asks for them."""
        first = 0 if self.first_index is None else self.first_index + 1
        found = {"width": self.width, "exact": self.exact, "first_index": first}
        return found | {"digest": tag_of(self.naming)}

    @classmethod
    def of(cls, hello: Message, naming: bytes) -> Layout:
        first = hello["first_index"] - 1 if hello["first_index"] else None
        kind = tuple[tuple[str, ...], str | None]
        names = msgspec.json.decode(naming, type=kind) if naming else ()
        return msgspec.convert([hello["width"], bool(hello["exact"]), first, *names], cls)


class Rejected(ValueError):
    """A message is not taken. `cause` is the heading under which the hub counts it."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


def check_label(label: Label) -> None:
    """Refuse a label that cannot name a class."""
    if isinstance(label, str):
        if not 0 < len(label) <= MAX_NAME or "\0" in label:
            raise ValueError(f"a label must have 1 to {MAX_NAME} characters, and no NUL")
    elif not (abs(label) <= 2**53 and label % 1 == 0):
        raise ValueError(f"the label {label} is neither text nor a whole number up to 2^53")


def check_name(name: str, what: str = "a sensor's name") -> None:
    """Refuse a name that is not exactly one level of an MQTT topic."""
    if not 0 < len(name) <= MAX_NAME or not name.isprintable() or set(name) & set("+#/"):
        raise ValueError(
            f"{what} must have 1 to {MAX_NAME} printable characters, without / and the MQTT "
            f"wildcards + and #, not {name[:MAX_NAME]!r}"
        )
