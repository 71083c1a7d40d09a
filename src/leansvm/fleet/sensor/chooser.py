"""Passing over a stream, and choosing its rows by the rule of `fleet.device`."""

import math
from collections import Counter
from collections.abc import Iterator
from random import Random

import numpy as np
from scipy import sparse

from leansvm.fleet import device
from leansvm.fleet.sensor.outbox import Chosen, Stream
from leansvm.fleet.sensor.pacing import Pace
from leansvm.fleet.sensor.sources import Feed, Recording, checksums
from leansvm.fleet.wire.packing import as_cells, pack_rows
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.fleet.wire.terms import Label
from leansvm.selection.hinge import LONGEST_LOOK, exceeds

# About the least bytes of rows that are worth a report.
_BATCH = 300
# The rows from which their usual size is found at first, and later.
_MEASURED, _MEMORY = 30, 300


class Chooser:
    """Decides the rows of `source` from where `stream` stands, and moves `stream` on.

    With a `threshold`, it takes the rows whose hinge loss exceeds that, whatever the pace.
    """

    def __init__(
        self,
        source: Recording | Feed,
        stream: Stream,
        pace: Pace,
        threshold: float | None,
        random: Random,
    ) -> None:
        self.stream, self.purse = stream, pace.purse
        self._source, self._pace, self._threshold = source, pace, threshold
        self._draw = device.Draw(random.getrandbits)
        self._seen, self._sent = Counter[Label](), set[Label]()
        #: What the hub has advised. The grid is None for exact rows.
        self.model: SensorModel | None = None
        self.grid: tuple | None = None
        self.lossy, self.guided, self.batch = False, False, 1
        #: The rows since the last advice, the bytes of those that wait, and the time of the first.
        self.waiting, self.queued, self.since = 0, 0.0, math.inf
        #: The rows that the model has judged since the last report, and its mistakes.
        self.judged = self.wrong = 0
        #: The usual bytes of a row.
        self.size, self._measured = 0.0, 0

    @property
    def spent(self) -> int:
        """A count is for all live streams of a sensor, so that a wiped one cannot spend it anew."""
        return self.stream.spent + (self.stream.elsewhere if self._pace.limit < np.inf else 0)

    def ahead(self, now: float) -> float:
        """The bytes that are left for rows."""
        return self._pace.ahead(self.spent, self.size, self.queued, now)

    def rate(self, now: float) -> float:
        return max(self._pace.rate(self.stream.position, self.size, self.queued, now), 1e-9)

    def is_due(self, now: float) -> bool:
        """Whether the rows since the last advice are enough to ask for the next."""
        if self.purse is None:
            return self.waiting >= self.batch
        # A last few rows are not worth a message of their own.
        return device.is_due(self, now) and (self.ahead(now) > self.queued / 3 or not self.grid)

    def measure(self) -> None:
        """Find the usual size of a row, which a new grid changes."""
        if self._source.has(self.stream.position):
            X = self._source.peek(self.stream.position, LONGEST_LOOK)[0]
            sizes = self.sizes(X[:: X.shape[0] // _MEASURED + 1])
            self.size, self._measured = float(np.mean(sizes)), len(sizes)

    def sizes(self, X: sparse.csr_array) -> list[float]:
        """About the bytes of each row in a report."""
        label = math.ceil(math.log2(max(len(self._sent), 2))) / 8
        if not self.grid:
            return [len(row) + label + 3 for row in self.packed(X)]
        found = []
        for cells in as_cells(X):
            (bits := device.Bits()).row(cells, self.grid)
            found.append(len(bits.data) + bits.count / 8 + label)
        return found

    def packed(self, X: sparse.csr_array) -> list[bytes]:
        """Rows as they go without a grid. Float32 is finer than any grid, up to a million."""
        if self.lossy and not self.grid:
            X = X.copy()
            X.data = np.where(np.abs(X.data) > 1e6, X.data, X.data.astype(np.float32))
            X.eliminate_zeros()
        return pack_rows(X)

    def choose(self, now: float) -> list[Chosen]:
        """Decide the next rows, up to the one that makes advice due."""
        stream, late = self.stream, self.is_due(now)
        if not self.size:
            self.measure()
        wanted = max(self.batch - self.waiting, _BATCH / self.size * bool(self.purse), 1)
        rate = (
            self.rate(now) if self._threshold is None else (self.spent + 1) / (stream.position + 1)
        )
        look = (
            int(min(wanted / rate + 8, LONGEST_LOOK)) if self.model and not late else LONGEST_LOOK
        )
        if self.purse:  # The pace is set anew for each page.
            look = min(look, int(_MEASURED / rate) + 100)
        X, y = self._source.peek(stream.position, look)
        sums = checksums(X, y, stream.position, stream.checksum)
        margins = np.full(len(y), np.nan)
        if self.model and self.ahead(now) > 0:
            margins = self.model.margins(X, y)
        chosen, count = [], len(y)
        drawn = self._drawn if self._threshold is None else self._over_threshold
        for passed, (position, label, rows, place, checksum) in drawn(
            X, y.tolist(), margins, sums, now
        ):
            size = self.sizes(rows[place : place + 1])[0] if self.purse else self.size
            size += 0 if label in self._sent else len(str(label)) + 2
            unseen = len(self._source.labels - self._known() - {label})
            kept = unseen * (label in self._known())  # Room for the classes that are still to come.
            if self.ahead(now) < (size if self.purse else self.size) * (1 + kept) - 1e-9:
                continue
            if self.purse:
                # Unusual rows are dear. To react to them soon would thin out just those.
                self._pace.settle(self.size - size)
                self._measured = min(self._measured + 1, _MEMORY)
                self.size += (size - self.size) / self._measured
            chosen.append((position, label, (rows, place), checksum))
            self._sent.add(label)
            self.since = min(self.since, now)
            self.waiting, self.queued, stream.spent = (
                self.waiting + 1,
                self.queued + size,
                stream.spent + 1,
            )
            if not late and self.is_due(now):
                count = passed
                break
        self.judged += int(np.count_nonzero(~np.isnan(margins[:count])))
        self.wrong += int(np.count_nonzero(margins[:count] < 0))
        self._source.passed(count)
        stream.position, stream.checksum = stream.position + count, int(sums[count - 1])
        return _packed(chosen, X)

    def _known(self) -> set[Label]:
        return self._sent.union(self.model.labels if self.model else ())

    def _drawn(
        self, X: sparse.csr_array, y: list, margins: np.ndarray, sums: np.ndarray, now: float
    ) -> Iterator[tuple[int, tuple]]:
        """Each drawn row, after the count of these rows that have been passed by then."""
        start, offer, known = self.stream.position, self._draw.offer, self._known()
        # Hard rows of a sorted file would have none of the other classes to balance them.
        policy = self.model and self.guided and not self._source.sorted and self.model.fields
        batch = max(self.batch * self.size, _BATCH, 0 if policy else self.ahead(now) / 3)
        costs = self.queued, now, batch, len(self.model.content) if self.model and policy else 0
        gains = self._pace.gains(self._draw, start, self.spent, len(y), *costs)
        rows = zip(y, margins.tolist(), sums.tolist(), gains, strict=False)
        for place, (label, margin, checksum, gain) in enumerate(rows):
            weight = device.weight(policy, margin) if policy and margin == margin else 1.0
            if label not in known:
                weight, known = math.inf, known | {label}
            row = start + place, label, X, place, checksum
            if row := offer(row, weight, gain, self._pace.price(self.size)):
                yield place + 1, row

    def _over_threshold(
        self, X: sparse.csr_array, y: list, margins: np.ndarray, sums: np.ndarray, now: float
    ) -> Iterator[tuple[int, tuple]]:
        """Of a class without a model, it takes the rows 1, 2, 4, 8 and so on."""
        assert self._threshold is not None
        for place, over in enumerate(exceeds(1 - margins, self._threshold).tolist()):
            self._seen[label := y[place]] += 1
            if over or (math.isnan(margins[place]) and self._seen[label].bit_count() == 1):
                yield place + 1, (self.stream.position + place, label, X, place, int(sums[place]))


def _packed(chosen: list[tuple], X: sparse.csr_array) -> list[Chosen]:
    """The first row may be one that led the draw since an earlier page."""
    earlier = [
        pack_rows(rows[place : place + 1])[0] for *_, (rows, place), _ in chosen if rows is not X
    ]
    places = [place for *_, (rows, place), _ in chosen if rows is X]
    values = earlier + (pack_rows(X[places]) if places else [])
    return [(row[0], row[1], own, row[3]) for row, own in zip(chosen, values, strict=True)]


def replay(source: Recording, stop: int) -> int | None:
    """The checksum of the rows before `stop`, or None if there are fewer."""
    position = checksum = 0
    while position < stop <= source.size:
        X, y = source.peek(position, min(2 * LONGEST_LOOK, stop - position))
        position, checksum = position + len(y), int(checksums(X, y, position, checksum)[-1])
    return checksum if position == stop else None
