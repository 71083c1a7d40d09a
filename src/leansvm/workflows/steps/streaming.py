"""Choosing rows from a file that is too long to hold. A sample of its rows stands for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.files.pieces import Extract, LongFile, long_file
from leansvm.files.sources import regular_files
from leansvm.files.tables.database import Connection
from leansvm.files.tables.settings import Settings
from leansvm.words import note
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.select import SelectOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.choice import Choice, selector_for
from leansvm.workflows.steps.data import read_more, read_training


class Streamed:
    """A long file, whose `sample` settles the columns, the scaling and the model's settings."""

    def __init__(self, file: LongFile, source: str, scratch: Path, options: SelectOptions) -> None:
        self._file, self._source, self._scratch, self._options = file, source, scratch, options
        piece, self.rows = file.sample(np.random.default_rng(options.seed))
        note(f"Learning the columns from {piece.rows:,} random rows of {self.rows:,}.")
        with self._stored(piece, f"a sample of {source}") as path:
            sample = read_training(path, options)
        paths = regular_files(source)
        self.sample: Dataset = replace(
            sample, files=(*paths, *sample.files[1:]), n_parts=len(paths)
        )
        #: About how many have a label that is wanted.
        self.used = self.rows * sample.X.shape[0] // piece.rows

    @classmethod
    def of(cls, opened: Connection, source: Source, options: SelectOptions) -> Streamed | None:
        """None, unless the file is long and nothing that is asked for needs all of it at once."""
        arrays = options.output and ".npz" in options.output.suffixes
        if (
            options.method not in ("stream", "hinge")
            or options.with_all
            or options.report
            or arrays
        ):
            return None
        if not isinstance(source, str | Path):
            return None
        file = long_file(opened, str(source), Settings(**options.table_settings()))
        return None if file is None else cls(file, str(source), opened.scratch(), options)

    def choose(self, plan: models.Plan) -> Choice:
        """Its rows are places in the file."""
        note(f"Choosing from {self.rows:,} rows.")
        preparation, _, selector = selector_for(self.sample, self.used, plan, self._options)
        if "horizon" in selector.get_params():
            selector.set_params(horizon=self.used)
        # Which rows of the file were passed over, as the count of used rows before each.
        skipped, start, seconds = [], 0, 0.0
        for piece in self._file.pieces():
            with self._stored(piece, f"{self._source}, from row {start + 1:,}") as path:
                data = read_more(path, self._options, self.sample, preparation)
            used = np.arange(data.X.shape[0]) if data.positions is None else data.positions
            before = getattr(selector, "n_samples_seen_", 0)
            others = np.setdiff1d(np.arange(piece.rows), used)
            skipped.append(np.unique(before + np.searchsorted(used, others), return_counts=True))
            if len(used):
                X, seconds = preparation.transform(data.X), seconds - time.perf_counter()
                selector.partial_fit(X, data.y)
                seconds += time.perf_counter()
            start += piece.rows
        places = selector.finish().sample_indices_
        counts, gaps = map(np.concatenate, zip(*skipped, strict=True))
        rows = places + np.append(0, np.cumsum(gaps))[np.searchsorted(counts, places, "right")]
        return Choice(rows, Pipeline([*preparation.steps, ("svc", selector.estimator_)]), seconds)

    @contextmanager
    def _stored(self, piece: Extract, name: str) -> Iterator[Path]:
        self._scratch.write_bytes(piece.content)
        try:
            yield self._scratch
        except ValueError as error:
            raise ValueError(str(error).replace(str(self._scratch), name)) from error
