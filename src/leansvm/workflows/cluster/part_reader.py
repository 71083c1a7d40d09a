"""What a worker does with one file of a table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leansvm.files import Dataset, Table, read
from leansvm.files.tables.table import NoRows, Schema

_FIRST_ROWS = 10_000


def first_rows(paths: list[Path], labels: str | None, settings: dict[str, Any]) -> Dataset | None:
    """The start of the first file that has rows, or None if it is no table."""
    try:
        data = read(paths[0], labels=labels, **settings)
    except NoRows:
        if len(paths) == 1:
            raise
        return first_rows(paths[1:], labels, settings)
    if not isinstance(data.X, Table):
        return None
    return data.take(np.arange(min(len(data.X), _FIRST_ROWS)))


class KeyCounts(NamedTuple):
    """A file's distinct keys, with the first row of each and its count."""

    keys: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class PartReader:
    """Reads every file as the first was read.

    A row's key is its label as text. Without classes, all rows that are used have one key.
    """

    schema: Schema
    labels: str | None
    settings: dict[str, Any]
    #: The ascending keys of the rows that are used, and the class of each.
    keys: Any = None
    classes: Any = None

    def census(self, path: Path) -> KeyCounts:
        """Count the keys."""
        try:
            keys = self._without_features()._read(path)[2]
        except NoRows:
            keys = np.array([], str)
        return KeyCounts(*np.unique(keys, return_index=True, return_counts=True))

    def sample(self, path: Path, places: np.ndarray) -> tuple[Table, np.ndarray, np.ndarray]:
        """Those of the rows at these places that are used: their cells, labels and places."""
        X, y, keys = self._read(path)
        places = places[np.isin(keys[places], self.keys)]
        return X[places], self._labels(y[places]), places

    def features(self, path: Path, without: np.ndarray, preparation: Any) -> Any:
        """The prepared rows that are used, but for those at the places `without`."""
        X, _, keys = self._read(path)
        return preparation.transform(X[self._used(keys, without)])

    def targets(self, path: Path, without: np.ndarray) -> np.ndarray:
        """The labels of the rows that `features` returns."""
        _, y, keys = self._without_features()._read(path)
        return self._labels(y[self._used(keys, without)])

    def _read(self, path: Path) -> tuple[Table, np.ndarray, np.ndarray]:
        data = read(path, like=self.schema, labels=self.labels, **self.settings)
        if self.labels is None:
            return data.X, np.zeros(len(data.X)), np.full(len(data.X), "1")
        if (y := data.y) is None:
            raise ValueError(f"{path} lacks the label column {self.schema.origin.target!r}")
        return data.X, y, np.where(np.isnan(y), "", "1") if self.labels == "numbers" else y

    def _without_features(self) -> PartReader:
        if self.labels is None:  # Without any column, there would be no rows to count.
            return self
        return replace(self, schema=self.schema._replace(kinds=dict.fromkeys(self.schema.kinds)))

    def _used(self, keys: np.ndarray, without: np.ndarray) -> np.ndarray | slice:
        used = np.isin(keys, self.keys)
        used[without] = False
        return slice(None) if used.all() else used

    def _labels(self, y: np.ndarray) -> np.ndarray:
        return self.classes[np.searchsorted(self.keys, y)] if self.labels == "auto" else y
