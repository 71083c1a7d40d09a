"""Passing over a stream: which rows to send, and what to remember of the others."""

import numpy as np
from scipy import sparse

from leansvm.fleet.sensor.outbox import Stream
from leansvm.fleet.sensor.sources import Feed, Recording, checksums
from leansvm.fleet.wire.messages import Label
from leansvm.fleet.wire.packing import pack_rows
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.fleet.wire.summaries import Summariser
from leansvm.selection.online.lottery import stride
from leansvm.selection.online.observer import Observer
from leansvm.selection.online.rules import Admission, Scored

_PAGE = 8192


class Chooser:
    """Decides the rows of `source` from where `stream` stands, and moves `stream` on."""

    def __init__(
        self, source: Recording | Feed, stream: Stream, rule: Admission, summariser: Summariser
    ) -> None:
        self.stream, self.summariser = stream, summariser
        self._source, self._rule = source, rule
        self._observer = Observer()
        self._codes: dict[Label, int] = {}
        self._sent: set[Label] = set()
        self._row_bytes = 0.0
        #: The sensor model is stale once so many rows are chosen, or so many are seen.
        self._renewed = 0, 0

    def renew(self) -> None:
        """Note that the sensor model is as new as the hub has it."""
        self._renewed = self.spent + stride(self.spent), 2 * self.stream.position + 1000

    @property
    def spent(self) -> int:
        """A count is for all live streams of a sensor, so that a wiped one cannot spend it anew."""
        return self.stream.spent + (self.stream.elsewhere if self._rule.limit < np.inf else 0)

    @property
    def stale(self) -> bool:
        """Whether the hub may have learnt enough for a new sensor model to matter."""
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

    def choose(self, sensor_model: SensorModel | None) -> list[tuple[int, int, Label, bytes]]:
        """Decide the next rows. Return each chosen one's position, checksum, label and values."""
        stream, spent = self.stream, self.spent
        # Where no newer sensor model is to be had, strides would only make more commits.
        most = self._renewed[0] - spent if spent < self._renewed[0] else _PAGE
        X, y = self._source.peek(stream.position, self._rule.look(stream.position, spent, most))
        places, count = self._decide(X, y, sensor_model, most)
        if count < len(y):
            X, y = X[:count], y[:count]
        sums = checksums(X, y, stream.position, stream.checksum)
        self.summariser.add(X)
        self._source.passed(count)
        self._sent.update(labels := y[places].tolist())
        positions = (stream.position + places).tolist()
        stream.position, stream.checksum = stream.position + count, int(sums[-1])
        stream.spent += len(places)
        rows = pack_rows(X[places]) if len(places) else []
        return list(zip(positions, sums[places].tolist(), labels, rows, strict=True))

    def _decide(
        self, X: sparse.csr_array, y: np.ndarray, sensor_model: SensorModel | None, most: int
    ) -> tuple[np.ndarray, int]:
        rule, spent = self._rule, self.spent
        if spent >= rule.limit:
            return np.empty(0, int), len(y)
        distinct, firsts, inverse = np.unique(y, return_index=True, return_inverse=True)
        labels = distinct.tolist()
        lookup = [self._codes.setdefault(each, len(self._codes)) for each in labels]
        codes = np.array(lookup)[inverse]
        known = self._sent | (sensor_model.codes.keys() if sensor_model else set())
        losses, weights = np.full((2, len(y)), np.nan)
        if sensor_model and rule.wants_model(spent):
            losses = sensor_model.losses(X, y)
            if not self._source.sorted:
                weights = self._observer.weights(codes, losses, len(sensor_model.codes))
        firsts = np.sort(firsts[[label not in known for label in labels]])
        positions = self.stream.position + np.arange(len(y))
        rows = Scored(losses, codes, positions, self._observer.ranks(codes), weights, firsts)
        # A recording keeps room for the classes that it has yet to show.
        places, count = rule.choose(rows, spent, most, len(self._source.labels - known - {*labels}))
        self._observer.note(X, codes[:count], losses[:count])
        return places, count


def replay(source: Recording, stop: int) -> tuple[int | None, Summariser]:
    """The checksum and summariser of the rows before `stop`. Past the end, the first is None."""
    position, checksum, summariser = 0, 0, Summariser()
    while position < stop <= source.size:
        X, y = source.peek(position, min(_PAGE, stop - position))
        summariser.add(X)
        position, checksum = position + len(y), int(checksums(X, y, position, checksum)[-1])
    return (checksum if position == stop else None), summariser
