"""What sensors and the hub say to each other. docs/protocol.md has it byte by byte.

A sensor makes one request at a time, and the hub's reply repeats its `ticket`.
"""

import zlib
from enum import IntEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from leansvm.fleet.wire.packing import MAX_WIDTH

VERSION = 1
MAX_REQUEST, MAX_REPLY = 2**20, 2**26
MAX_NAME = 128

type Whole = Annotated[int, Meta(ge=0, le=2**62)]
type Width = Annotated[int, Meta(ge=0, le=MAX_WIDTH)]
type Label = bool | int | float | str
#: The count of rows that were passed over before this one, its label, and its packed values.
type Row = tuple[Whole, Label, bytes]
type Method = Literal["auto", "none", "standard", "max"]


class Part(Struct, array_like=True, frozen=True):
    """Travels as an array of its fields."""


class Layout(Part, frozen=True):
    """The columns of a stream."""

    width: Width
    #: False for sparse rows, whose further columns are merely unused so far.
    exact: bool = True
    first_index: Literal[0, 1] | None = None
    #: For a table with a header, the names of the features and of the label.
    names: tuple[str, ...] | None = None
    target: str | None = None


class Summary(Part, frozen=True):
    """What the hub needs to know of a stream's rows to scale them. The vectors are packed."""

    count: Annotated[int, Meta(ge=1, le=2**62)]
    peak: Annotated[float, Meta(ge=0, le=1e30)]
    #: For text: by how much more than the words each column of measurements has to shrink.
    excess: bytes | None = None
    #: For tables: the means, the deviations, and a 1 for each column that is not just 0 or 1.
    columns: tuple[bytes, bytes, bytes] | None = None


class Model(Part, frozen=True):
    """A model for sensors to judge rows by, or its difference from the model `base`."""

    version: Whole
    base: Whole
    width: Width
    #: The labels and the scaling are None where they are those of the base.
    labels: tuple[Label, ...] | None
    #: The offsets and the divisors, packed, or one divisor for all columns.
    scaling: tuple[bytes, bytes] | float | None
    pairs: bool
    step: float
    weights: bytes
    intercepts: bytes
    #: The name, gamma, coef0 and degree; or None if the weights are those of planes.
    kernel: tuple[Literal["linear", "rbf", "poly", "sigmoid"], float, float, Width] | None
    #: Above 0, the vectors are scaled and in multiples of this. At 0 they are raw rows.
    grid: float
    #: Bitmaps: the base's vectors that stay, and the places that they take.
    staying: bytes
    places: bytes
    vectors: tuple[tuple[Label, bytes], ...]


class Message(Part, frozen=True):
    ticket: Whole


class Hello(Message, tag=0, frozen=True):
    """Opens a session for one stream, and ends the sensor's earlier one."""

    stream: Whole
    live: bool
    layout: Layout


class ChosenRows(Message, tag=1, frozen=True):
    """All rows that were chosen at the positions from `start` to before `stop`."""

    session: Whole
    start: Whole
    stop: Whole
    #: The sensor's checksum of its stream up to `stop`, which the hub only keeps.
    checksum: Whole
    rows: list[Row]
    summary: Summary | None = None


class Ask(Message, tag=2, frozen=True):
    """Asks for what has changed since the model `held`, if that fits into `allowance` bytes."""

    session: Whole
    held: Whole
    allowance: Whole


class Welcome(Message, tag=3, frozen=True):
    """What the hub has of the stream."""

    session: Whole
    stop: Whole
    checksum: Whole
    rows: Whole
    #: For a live stream, the rows of the sensor's other live streams.
    elsewhere: Whole
    #: The last session that was used under this sensor's name, or 0.
    last_used: Whole
    #: The most features that a row may have.
    width: Width
    scale: Method


class Ack(Message, tag=4, frozen=True):
    """The rows are on the hub's disk."""


class Training(IntEnum):
    CURRENT, BEHIND, ONE_CLASS = range(3)


class Answer(Message, tag=5, frozen=True):
    training: Training
    model: Model | None = None


class Remedy(IntEnum):
    HELLO, WAIT, NONE = range(3)


class Refusal(Message, tag=6, frozen=True):
    remedy: Remedy
    reason: str = ""


type Request = Hello | ChosenRows | Ask
type Reply = Welcome | Ack | Answer | Refusal
_REQUESTS, _REPLIES = msgspec.msgpack.Decoder(Request), msgspec.msgpack.Decoder(Reply)


class Rejected(ValueError):
    """A message is not taken. `cause` is the heading under which the hub counts it."""

    def __init__(self, cause: str, reason: str, ticket: int | None = None) -> None:
        super().__init__(reason)
        self.cause, self.ticket = cause, ticket


class _Head(Part, frozen=True):
    kind: int
    ticket: Whole


def encode(message: Message) -> bytes:
    """The version, the message as MessagePack, and a checksum of both."""
    content = bytes([VERSION]) + msgspec.msgpack.encode(message)
    return content + zlib.crc32(content).to_bytes(4, "little")


def decode_request(payload: bytes) -> Request:
    """Read what a sensor sent, or raise `Rejected`."""
    return _decode(payload, _REQUESTS, MAX_REQUEST)


def decode_reply(payload: bytes) -> Reply:
    """Read what the hub sent, or raise `Rejected`."""
    return _decode(payload, _REPLIES, MAX_REPLY)


def _decode(payload: bytes, decoder: msgspec.msgpack.Decoder, limit: int) -> Any:
    if len(payload) > limit:
        raise Rejected("oversized", f"the message is longer than {limit:,} bytes")
    if len(payload) < 6 or zlib.crc32(payload[:-4]) != int.from_bytes(payload[-4:], "little"):
        raise Rejected("malformed", "the message's checksum does not match")
    body, ticket = payload[1:-4], None
    try:
        ticket = msgspec.msgpack.decode(body, type=_Head).ticket
        if payload[0] == VERSION:
            return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Rejected("malformed", f"the message is malformed: {error}"[:200], ticket) from None
    reason = f"the message has version {payload[0]}, but this release speaks {VERSION}"
    raise Rejected("version", reason, ticket)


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
