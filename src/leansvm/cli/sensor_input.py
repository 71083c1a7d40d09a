"""The rows that ``leansvm sensor`` reads."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from leansvm.cli.output import note, showing
from leansvm.files import Dataset, Table
from leansvm.files.labels import label_texts
from leansvm.fleet.sensor.lines import LineReader, is_whole_label
from leansvm.fleet.sensor.logs import Follower, whole_lines
from leansvm.fleet.sensor.sources import Recording, table_recording
from leansvm.workflows.options.common import DataOptions, given
from leansvm.workflows.steps.data import read_to_send


def _settings(options: DataOptions, watch: Any) -> dict[str, Any]:
    classes = options.classes and {each.strip() for each in options.classes.split(",")}
    own = given(classes=classes, first_index=options.first_index, watch=watch)
    return own | options.table_settings()


def line_reader(read: Callable[[int], bytes], options: DataOptions, watch: Any) -> LineReader:
    return LineReader(read, **_settings(options, watch))


def live_lines(
    source: str, options: DataOptions, follow: bool, watch: Any
) -> LineReader | Follower | None:
    """The reader of a source without an end, if this is one."""
    if source == "-":
        # A thread that waits inside sys.stdin would hold its lock when the process ends.
        return line_reader(partial(os.read, sys.stdin.fileno()), options, watch)
    if watch and not Path(source).is_file():
        raise ValueError(f"--predict answers the lines of a text file, and {source} is not one")
    return Follower(Path(source), **_settings(options, watch)) if follow else None


def recording(source: str, options: DataOptions) -> Recording:
    if Path(source).is_file():
        with open(source, "rb") as file, showing("leansvm.fleet"):
            if file.peek(100).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{"):
                return _of_lines(line_reader(file.read1, options, None), source)
    data, y = _finished_rows(source, options)
    try:
        if isinstance(data.X, Table):
            return table_recording(data.X, y)
        return Recording(data.X, y, first_index=data.first_index)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _of_lines(reader: LineReader, source: str) -> Recording:
    if not (batches := list(reader)):
        raise ValueError(f"{source} has no row with a label")
    X, y = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    return Recording(X, y, names=reader.feed.names, target=reader.feed.target)


def _finished_rows(source: str, options: DataOptions) -> tuple[Dataset, np.ndarray]:
    """A last line without an end waits for the next run, unless it ends in a whole label."""
    with whole_lines(Path(source)) as copy:
        with showing("leansvm.notes"):
            data, y = read_to_send(str(copy or source), options)
        if copy is None:
            return data, y
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        every, labels = read_to_send(source, options)
        origin, texts = every.X.origin if isinstance(every.X, Table) else None, label_texts(labels)
        last = origin and origin.target == origin.columns[-1] and len(labels) == len(y) + 1
        if last and is_whole_label(texts[-1], np.unique(texts).tolist()):
            return every, labels
    note(f"The last line of {source} has no end and may be torn, so it waits for the next run.")
    return data, y
