"""A sensor's side of "exactly once": naming streams, opening sessions, and emptying the outbox."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec

from leansvm.fleet.sensor.chooser import replay
from leansvm.fleet.sensor.outbox import Outbox, Stream
from leansvm.fleet.sensor.sources import Feed, Recording
from leansvm.fleet.wire.messages import ChosenRows, Hello, Welcome
from leansvm.fleet.wire.summaries import Summariser


def _name(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(parts)).digest()[:7], "little")


def live_stream(outbox: Outbox, feed: Feed) -> Stream:
    """A feed goes on from where the last one with these columns and this state folder stopped."""
    assert feed.layout is not None
    name = _name(outbox.token, feed.layout)
    outbox.save(stream := outbox.find(name) or Stream(name, True, feed.layout))
    return stream


def recorded_stream(
    outbox: Outbox, source: Recording, after: int | None
) -> tuple[Stream, Summariser]:
    """The stream of which a recording is the same or a longer version, or else a new one.

    Its name comes from its first row, so that it needs no state. Where the rows known under a name
    prove to be others, as under the name `after`, the next name in a fixed chain is tried.
    """
    assert source.layout is not None
    name = _name(replay(source, 1)[0] if after is None else after)
    while True:
        stream = outbox.find(name) or Stream(name, False, source.layout)
        checksum, summariser = replay(source, stream.position)
        if checksum == stream.checksum:
            stream.layout = source.layout
            outbox.save(stream)
            return stream, summariser
        name = _name(name)


class Delivery:
    """Sends what earlier runs have left, and then the current stream. It has a single session."""

    def __init__(self, outbox: Outbox, name: str) -> None:
        self._outbox, self._name = outbox, name
        self._earlier = [stream for stream in map(outbox.find, outbox.waiting()) if stream]
        self._stream: Stream | None = None
        self._harmless: set[int] = set()
        #: 0 while there is none.
        self.session = 0

    def request(
        self, current: Stream | None, closed: bool, ticket: Callable[[], int]
    ) -> Hello | ChosenRows | None:
        """What to send next. Of a `closed` stream, the hub is also told where it ends."""
        self._earlier = list(filter(self._outbox.holds, self._earlier))
        if (stream := self._earlier[0] if self._earlier else current) is None:
            return None
        if not self.session or stream is not self._stream:
            self._stream, self.session = stream, 0
            return Hello(ticket(), stream.stream, stream.live, stream.layout)
        untold = closed and (stream.acknowledged < stream.position or not stream.told)
        if untold or self._outbox.holds(stream):
            return self._outbox.next_rows(stream, ticket(), self.session)
        return None

    def welcomed(self, welcome: Welcome) -> tuple[Stream, bool]:
        """Return the stream, and whether the hub has lost rows that it had acknowledged."""
        stream = self._stream
        assert stream is not None
        if self._harmless and welcome.last_used not in self._harmless:
            raise ValueError(f"another sensor has taken over the name {self._name!r}")
        self._harmless |= {0, welcome.last_used, welcome.session}
        self.session, stream.elsewhere = welcome.session, welcome.elsewhere
        forgotten = welcome.stop < stream.acknowledged
        stream.told = stream.told and not forgotten
        if stream.live or welcome.stop <= stream.position:
            stream.acknowledged = welcome.stop
        return stream, forgotten

    def acknowledged(self, rows: ChosenRows) -> None:
        stream = self._stream
        assert stream is not None
        stream.acknowledged = rows.stop
        stream.told = stream.told or rows.summary in (None, stream.summary)
        self._outbox.save(stream)
