"""A sensor's side of "exactly once": naming streams, opening sessions, and emptying the outbox."""

import hashlib
from typing import Any

import msgspec

from leansvm.fleet import device
from leansvm.fleet.sensor.chooser import replay
from leansvm.fleet.sensor.outbox import Outbox, Stream
from leansvm.fleet.sensor.sources import Feed, Recording
from leansvm.fleet.wire.terms import Message

#: Messages hold the rest of a checksum by this.
TAGS = 2**20


def _name(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(parts)).digest()[:7], "little")


def live_stream(outbox: Outbox, feed: Feed) -> Stream:
    """A feed goes on from where the last one with these columns and this state folder stopped."""
    assert feed.layout is not None
    name = _name(outbox.token, feed.layout)
    outbox.save(stream := outbox.find(name) or Stream(name, True, feed.layout))
    return stream


def recorded_stream(outbox: Outbox, source: Recording, after: int | None) -> Stream:
    """The stream of which a recording is the same or a longer version, or else a new one.

    Its name comes from its first row, so that it needs no state. Where the rows known under a name
    prove to be others, as under the name `after`, the next name in a fixed chain is tried.
    """
    assert source.layout is not None
    name = _name(replay(source, 1) if after is None else after)
    while True:
        stream = outbox.find(name) or Stream(name, False, source.layout)
        if replay(source, stream.position) == stream.checksum:
            stream.layout = source.layout
            outbox.save(stream)
            return stream
        name = _name(name)


class Delivery:
    """Sends what earlier runs have left, and then the current stream. It has a single session."""

    def __init__(self, outbox: Outbox, name: str) -> None:
        self._outbox, self._name = outbox, name
        self._earlier = [stream for stream in map(outbox.find, outbox.waiting()) if stream]
        self._harmless: set[int] = set()
        #: The stream of the session, which is 0 while there is none.
        self.stream: Stream | None = None
        self.session = 0
        #: Whether the hub has asked for the names of the columns.
        self.named = False

    def earlier(self) -> Stream | None:
        """A stream with rows that an earlier run has left."""
        self._earlier = list(filter(self._outbox.holds, self._earlier))
        return self._earlier[0] if self._earlier else None

    def hello(self, stream: Stream) -> Message | None:
        """The request that opens a session for this stream, unless there is one."""
        if self.session and stream is self.stream:
            return None
        self.stream, self.session = stream, 0
        hello = {"kind": device.HELLO, "stream": stream.stream, "live": stream.live, "rows": []}
        return hello | stream.layout.fields() | {"names": stream.layout.naming * self.named}

    def report(self, size: int, closed: bool) -> tuple[Message, bool]:
        """The report of about so many bytes of rows, and whether it has all that wait.

        Of a `closed` stream, the hub is also told where it ends.
        """
        assert self.stream is not None
        (rows, whole), start = self._outbox.oldest(self.stream, size), self.stream.acknowledged
        mask = 1 if self.stream.live else TAGS
        rows = [(*row[:3], row[3] % mask) for row in rows]
        stop, checksum = (rows[-1][0] + 1, rows[-1][3]) if rows else (start, 0)
        if closed and whole:
            stop, checksum = self.stream.position, self.stream.checksum % mask
        report = {"kind": device.REPORT, "session": self.session, "start": start, "rows": rows}
        return report | {"span": stop - start, "checksum": checksum}, whole

    def welcomed(self, welcome: Message) -> bool:
        """Return whether the hub has lost rows that it had acknowledged."""
        stream = self.stream
        assert stream is not None
        if self._harmless and welcome["last_used"] not in self._harmless:
            raise ValueError(f"another sensor has taken over the name {self._name!r}")
        self._harmless |= {0, welcome["last_used"], welcome["session"]}
        self.session, stream.elsewhere = welcome["session"], welcome["elsewhere"]
        forgotten = welcome["stop"] < stream.acknowledged
        if stream.live or welcome["stop"] <= stream.position:
            stream.acknowledged = welcome["stop"]
        return forgotten

    def acknowledged(self, stop: int) -> None:
        assert self.stream is not None
        if self.stream.acknowledged <= stop <= self.stream.position:
            self.stream.acknowledged = stop
            self._outbox.save(self.stream)
        else:
            self.session = 0
