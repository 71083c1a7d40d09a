"""A table whose files only the workers read. On the driver, a sample of its rows stands for it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from dask import delayed
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from leansvm.cluster.partitions import split
from leansvm.cluster.session import Session
from leansvm.files import Dataset, Table
from leansvm.files.labels import MAX_CLASSES, SKIPPED, missing_labels, rows_of_classes, typed_like
from leansvm.files.tables.prose import candidates
from leansvm.files.tables.table import Schema, Text, joined, kind_of
from leansvm.words import note
from leansvm.workflows.cluster.part_reader import KeyCounts, PartReader
from leansvm.workflows.steps.data import check_classes
from leansvm.workflows.steps.libsvm_format import feature_columns, numbers_of

# The sample has about this many cells, but no fewer rows than tuning takes.
SAMPLE_CELLS, LEAST_SAMPLE = 2_000_000, 10_000


class Parts:
    """The files of a table, each of which fits in a worker's memory.

    `first` holds rows of the first file, which settles each column's kind.
    """

    def __init__(
        self,
        session: Session,
        paths: list[Path],
        first: Dataset,
        labels: str | None,
        classes: str | None,
    ) -> None:
        assert first.settings is not None
        known = np.zeros(1) if first.y is None else first.y
        if labels == "auto" and len(np.unique(known)) > MAX_CLASSES:
            check_classes(first, str(first.files[0]))
        table = first.X
        kinds = {name: kind_of(column) for name, column in table.columns.items()}
        self._unused = table.identifiers.difference(candidates(table))
        schema = Schema(kinds | dict.fromkeys(self._unused), table.origin, table.date_orders)
        reader = PartReader(schema, labels, vars(first.settings))
        found: list[KeyCounts] = session.ask(reader.census, paths)
        self._paths = [path for path, each in zip(paths, found, strict=True) if len(each.keys)]
        found = [each for each in found if len(each.keys)]
        self._starts = np.cumsum([0, *(each.counts.sum() for each in found)])

        every, firsts, counts = map(np.concatenate, zip(*found, strict=True))
        keys, earliest = np.unique(every, return_index=True)
        keys = keys[labelled := ~missing_labels(Text.of(keys.tolist()), literal=False)]
        self._reader = replace(reader, keys=keys, classes=typed_like(keys, known))
        notes = [line for line in first.notes if not line.startswith(SKIPPED[:8])]
        if skipped := counts[~np.isin(every, keys)].sum():
            notes.append(SKIPPED.format(skipped, counts.sum()))
        if classes is not None:
            wanted = rows_of_classes(self._reader.classes, classes, require_all=True)
            self._reader = replace(reader, keys=keys[wanted], classes=self._reader.classes[wanted])
        self._sizes = [int(each.counts @ np.isin(each.keys, self._reader.keys)) for each in found]

        # The first row of each class joins the sample, so that chance hides none.
        firsts += np.repeat(self._starts[:-1], [len(each.keys) for each in found])
        self.sample = self._sample(session, first, firsts[earliest[labelled]])
        self.sample = replace(self.sample, files=tuple(paths))
        if (size := len(self.sample.X)) < sum(self._sizes):
            notes.append(f"Learning the columns from {size:,} random rows of {sum(self._sizes):,}.")
        for line in notes:
            note(line)

    def _sample(self, session: Session, first: Dataset, certain: np.ndarray) -> Dataset:
        total, wanted = int(self._starts[-1]), max(SAMPLE_CELLS // first.X.shape[1], LEAST_SAMPLE)
        size = min(total, wanted * total // sum(self._sizes))
        drawn = np.union1d(np.random.default_rng(0).choice(total, size, replace=False), certain)
        found = session.ask(self._reader.sample, self._paths, split(drawn, self._starts))
        tables, ys, places = zip(*found, strict=True)
        y = np.concatenate(ys)
        columns = {
            name: np.full(len(y), np.nan)
            if name in self._unused
            else joined([table.columns[name] for table in tables])
            for name in first.X.names
        }
        positions = np.concatenate(places) + np.repeat(self._starts[:-1], list(map(len, places)))
        table = replace(first.X, columns=columns)
        return replace(first, X=table, y=None if first.y is None else y, positions=positions)

    def fit(self, model: Pipeline, data: Dataset) -> None:
        """Fitter on all rows, but for those of the sample that `data` lacks."""
        assert data.positions is not None
        preparation = model[:-1].fit(data.X)
        if not isinstance(data.X, Table):
            numbers = partial(numbers_of, names=feature_columns(self.sample.X))
            preparation = make_pipeline(FunctionTransformer(numbers), preparation)
        meta = preparation.transform(self.sample.X[:1])[:0]
        shared = delayed(preparation, traverse=False)
        held = split(np.setdiff1d(np.asarray(self.sample.positions), data.positions), self._starts)
        X, y = [], []
        for path, size, without in zip(self._paths, self._sizes, held, strict=True):
            if size := size - len(without):
                rows = delayed(self._reader.features)(path, without, shared)
                X.append(da.from_delayed(rows, (size, meta.shape[1]), meta=meta))
                if data.y is not None:
                    targets = delayed(self._reader.targets)(path, without)
                    y.append(da.from_delayed(targets, (size,), meta=data.y[:0]))
        model[-1].fit(da.concatenate(X), da.concatenate(y) if y else None)
