"""Columns that give the label away."""

from dataclasses import replace

import numpy as np

from leansvm.files import Dataset, Table
from leansvm.files.tables.table import Column, Text
from leansvm.words import note, quoted
from leansvm.workflows.options.common import Task
from leansvm.workflows.steps.dependence import splitter_of

_SAMPLE, _LEAST_ROWS = 3000, 30
# Rows that are neighbours in such a column differ in their label by at most this share of chance.
_TELLING = 0.02


def without_row_counters(data: Dataset, task: Task, kept: set[str]) -> Dataset:
    """In a file sorted by its label, mark whole numbers that rise from row to row as identifiers.

    Those that are `kept` stay features.
    """
    table = data.X
    if not isinstance(table, Table) or task == Task.outliers or len(table) < _LEAST_ROWS:
        return data
    assert data.y is not None
    if task == Task.classify:
        in_order = np.count_nonzero(data.y[1:] != data.y[:-1]) < len(np.unique(data.y))
    else:
        in_order = (np.diff(data.y) >= 0).all() or (np.diff(data.y) <= 0).all()
    used = table.columns.keys() - table.identifiers
    counters = {name for name in used - kept if in_order and _counts_rows(table.columns[name])}
    if not counters or counters == used:
        return data
    note(
        f"The file is sorted by its label, so {quoted(sorted(counters))} would give it away; "
        "--numbers keeps it."
    )
    return replace(data, X=replace(table, identifiers=table.identifiers | counters))


def _counts_rows(column: Column) -> bool:
    if isinstance(column, Text) or column.dtype.kind != "f" or (column % 1 != 0).any():
        return False
    return bool((np.diff(column) > 0).all() or (np.diff(column) < 0).all())


def telling_columns(data: Dataset, task: Task) -> list[str]:
    """The features of a table that each decide the label by themselves, if there are several."""
    table = data.X
    if not isinstance(table, Table) or task == Task.outliers:
        return []
    assert data.y is not None
    rows = np.random.default_rng(0).permutation(splitter_of(data, task).sample(_SAMPLE))
    used = [name for name in table.columns if name not in table.identifiers | table.prose]
    if len(rows) < _LEAST_ROWS or len(used) + len(table.prose) < 2:
        return []
    if data.groups is not None:  # A row is no evidence for its own copy.
        rows = rows[np.sort(np.unique(data.groups[rows], return_index=True)[1])]
    y = data.y[rows] if task == Task.regress else np.unique(data.y[rows], return_inverse=True)[1]
    return [name for name in used if _tells(table.columns[name][rows], y, task)]


def _tells(column: Column, y: np.ndarray, task: Task) -> bool:
    values = column.codes if isinstance(column, Text) else column
    order = np.argsort(values, kind="stable")
    pairs = np.ones(len(y) - 1, bool)
    if isinstance(column, Text):  # Only equal categories are neighbours.
        pairs = np.diff(values[order]) == 0
    if pairs.sum() < max(len(y) / 2, _LEAST_ROWS / 2):
        return False
    steps = np.diff(y[order])[pairs]
    if task == Task.regress:
        return bool(np.mean(np.square(steps)) < _TELLING / 2 * np.var(y))
    chance = (1 - np.square(np.bincount(y) / len(y)).sum()) * len(steps)
    changes = np.count_nonzero(steps) - (0 if isinstance(column, Text) else y.max())
    return bool(chance >= 10 and changes <= _TELLING * chance)
