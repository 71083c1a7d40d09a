"""Passing over a stream: which rows to send, and what to remember of the others."""

import numpy as np
from scipy import sparse

from leansvm.fleet.sensor.outbox import Stream
from leansvm.fleet.sensor.sources import Feed, Recording, marks
from leansvm.fleet.wire.messages import Label
from leansvm.fleet.wire.packing import pack_rows
from leansvm.fleet.wire.sensor_model import Guide
from leansvm.fleet.wire.summaries import Summariser
from leansvm.selection.online.observer import Observer
from leansvm.selection.online.rules import Admission, Scored
from leansvm.selection.online.sieve import stride

_PAGE = 8192


class Chooser:
    """Decides the rows of `source` from where `stream` stands, and moves `stream` on."""

    def __init__(
        self, source: Recording | Feed, stream: Stream, rule: Admission, tally: Summariser
    ) -> None:
        self.stream, self.tally = stream, tally
        self._source, self._rule = source, rule
        self._observer = Observer()
        self._codes: dict[Label, int] = {}
        self._sent: set[Label] = set()
        self._row_bytes = 0.0
        #: The guide is stale once so many rows are chosen, or so many are seen.
        self._renewed = 0, 0

    def renew(self) -> None:
        """Note that the guide is as new as the hub has it."""
        self._renewed = self.spent + stride(self.spent), 2 * self.stream.position + 1000

    @property
    def spent(self) -> int:
        """A count is for all live streams of a sensor, so that a wiped one cannot spend it anew."""
        return self.stream.spent + (self.stream.elsewhere if self._rule.limit < np.inf else 0)

    @property
    def stale(self) -> bool:
        """Whether the hub may have learnt enough for a new guide to matter."""
        moved = self.spent >= self._renewed[0] or self.stream.position >= self._renewed[1]
        return moved and self._rule.wants_model(self.spent)

    @property
    def bytes_saved(self) -> float:
        """About what the rows that were passed over would have cost, with the next ones."""
        position, spent = self.stream.position, self.spent
        look = self._rule.look(position, spent, stride(spent))
        if not self._row_bytes:
            rows = pack_rows(self._source.peek(position, 64)[0])
            self._row_bytes = 5 + sum(map(len, rows)) / len(rows)
        return (position + look - self.stream.spent - stride(spent)) * self._row_bytes

    def choose(self, guide: Guide | None) -> list[tuple[int, int, Label, bytes]]:
        """Decide the next rows. Return the position, mark, label and values of the chosen ones."""
        stream, spent = self.stream, self.spent
        # Where no newer guide is to be had, strides would only make more commits.
        most = self._renewed[0] - spent if spent < self._renewed[0] else _PAGE
        X, y = self._source.peek(stream.position, self._rule.look(stream.position, spent, most))
        places, count = self._decide(X, y, guide, most)
        if count < len(y):
            X, y = X[:count], y[:count]
        sums = marks(X, y, stream.position, stream.mark)
        self.tally.add(X)
        self._source.passed(count)
        self._sent.update(labels := y[places].tolist())
        positions = (stream.position + places).tolist()
        stream.position, stream.mark = stream.position + count, int(sums[-1])
        stream.spent += len(places)
        rows = pack_rows(X[places]) if len(places) else []
        return list(zip(positions, sums[places].tolist(), labels, rows, strict=True))

    def _decide(
        self, X: sparse.csr_array, y: np.ndarray, guide: Guide | None, most: int
    ) -> tuple[np.ndarray, int]:
        rule, spent = self._rule, self.spent
        if spent >= rule.limit:
            return np.empty(0, int), len(y)
        distinct, firsts, inverse = np.unique(y, return_index=True, return_inverse=True)
        labels = distinct.tolist()
        lookup = [self._codes.setdefault(each, len(self._codes)) for each in labels]
        codes = np.array(lookup)[inverse]
        known = self._sent | (guide.codes.keys() if guide else set())
        losses, promises = np.full((2, len(y)), np.nan)
        if guide and rule.wants_model(spent):
            losses = guide.losses(X, y)
            if not self._source.sorted:
                promises = self._observer.promises(codes, losses, len(guide.codes))
        firsts = np.sort(firsts[[label not in known for label in labels]])
        positions = self.stream.position + np.arange(len(y))
        rows = Scored(losses, codes, positions, self._observer.ranks(codes), promises, firsts)
        # A recording keeps room for the classes that it has yet to show.
        places, count = rule.choose(rows, spent, most, len(self._source.labels - known - {*labels}))
        self._observer.note(X, codes[:count], losses[:count])
        return places, count


def replay(source: Recording, stop: int) -> tuple[int | None, Summariser]:
    """The mark and the tally of the rows before `stop`. Beyond the end, the mark is None."""
    position, mark, tally = 0, 0, Summariser()
    while position < stop <= source.size:
        X, y = source.peek(position, min(_PAGE, stop - position))
        tally.add(X)
        position, mark = position + len(y), int(marks(X, y, position, mark)[-1])
    return (mark if position == stop else None), tally
