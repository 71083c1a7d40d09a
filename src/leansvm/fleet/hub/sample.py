"""The stored rows that the hub holds in memory: all of them, or else an even sample."""

import json
from collections import Counter

import numpy as np
from scipy import sparse

from leansvm.fleet.database import Database
from leansvm.fleet.wire.packing import MAX_WIDTH, unpack_rows, with_width
from leansvm.selection.online.batches import Batch, Growing, Store

#: The sample is halved when it has more rows than this, or more values besides zeros.
MAX_ROWS, MAX_VALUES = 100_000, 12_000_000
# A class gives all its rows until it has this many.
_RARE, _PAGE = 100, 2000
# Sensors may take turns, so rows are picked by a hash of their numbers.
_QUERY = """
    SELECT packed, class, id, sensor FROM rows WHERE id > ? AND id <= ?
    AND ((id % 2147483647 * 2654435761 >> 11) % ? = 0 OR class IN (SELECT value FROM json_each(?)))
    ORDER BY id LIMIT ?
"""


class Sample:
    def __init__(self, database: Database) -> None:
        self._database, self._stride = database, 1
        self._clear()

    def _clear(self) -> None:
        self._rows, self._owners = Store(MAX_WIDTH, dense=False), Growing(np.empty(0, int))
        self._counts, self._last, self._values = Counter[int](), 0, 0
        #: The number of each sensor.
        self.sensors: dict[str, int] = {}

    def update(self, last: int, count: int, classes: int) -> None:
        """Read up to the row numbered `last`, of `count`. Pages leave the store free in between."""
        while self._last < last:
            if (
                max(count / self._stride, len(self._rows) / 2) > MAX_ROWS
                or self._values > MAX_VALUES
            ):
                self._stride *= 2
                self._clear()
                continue
            rare = [
                code
                for code in range(classes)
                if self._counts[code] < _RARE * (self._stride < count)
            ]
            with self._database.transaction() as db:
                given = [
                    self._last,
                    last,
                    self._stride,
                    json.dumps(rare),
                    _PAGE // (1 + 9 * bool(rare)),
                ]
                page = db.execute(_QUERY, given).fetchall()
            if not page:
                break
            packed, codes, numbers, names = zip(*page, strict=True)
            self._rows.add(Batch(X := unpack_rows(packed), np.array(codes), np.array(numbers)))
            self._owners.extend(
                np.array([self.sensors.setdefault(n, len(self.sensors)) for n in names])
            )
            self._counts.update(codes)
            self._last, self._values = numbers[-1], self._values + X.nnz
        self._last = last

    def rows(self, width: int) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
        """The rows, their classes, their numbers in the store, and their sensors."""
        X, codes, numbers = self._rows.rows
        return with_width(X, width), codes, numbers, self._owners.array
