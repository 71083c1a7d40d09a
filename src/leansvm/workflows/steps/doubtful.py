"""Features that may do harm, and are used only if they help: free text, and growth with time."""

import warnings
from dataclasses import replace

import numpy as np

from leansvm.estimators.fitting.folds import Split
from leansvm.files import Dataset, Table
from leansvm.files.tables.prose import candidates
from leansvm.files.tables.table import Text, as_times
from leansvm.words import note, quoted
from leansvm.workflows.options.common import ModelOptions, Task
from leansvm.workflows.steps import models
from leansvm.workflows.steps.dependence import follows, splitter_of, with_copies_grouped

# The rows on which models with them and without are compared. Words need more.
_WORD_ROWS, _TREND_ROWS = 6000, 2500


def with_free_text(data: Dataset, options: ModelOptions, task: Task) -> Dataset:
    """Mark the columns that look like free text, if there is nothing else or if they help."""
    table = data.X
    if not isinstance(table, Table) or table.prose or not (names := candidates(table)):
        return data
    marked = replace(data, X=table.with_prose(names))
    if table.columns.keys() <= table.identifiers:
        return marked
    if task == Task.outliers or getattr(options, "format", None) == "libsvm":
        return data
    if _is_better(marked, data, options, task, _WORD_ROWS):
        return marked
    note(f"The words in {quoted(names)} did not help on held-out rows; --text uses them anyway.")
    return data


def with_trends(data: Dataset, options: ModelOptions, task: Task) -> Dataset:
    """Mark the columns that only grow with time, and so take later rows beyond all known ones."""
    table = data.X
    if data.times is None or not isinstance(table, Table):
        return data
    rows = splitter_of(data, task).sample(_TREND_ROWS)
    names = [
        name
        for name, column in table.columns.items()
        if name not in table.identifiers
        and not isinstance(column, Text)
        and _grows(column[rows], data.times[rows])
    ]
    used, unused = (
        replace(data, X=replace(table, trends=dict.fromkeys(names, flag))) for flag in (True, False)
    )
    if not names or _is_better(used, unused, options, task, _TREND_ROWS):
        return used
    note(f"The growth of {quoted(names)} did not help on later rows, so it is no feature.")
    return unused


def _grows(column: np.ndarray, times: np.ndarray) -> bool:
    known = ~np.isnan(column)
    return bool(known.any()) and follows(as_times(column[known]), times[known])


def _is_better(bold: Dataset, plain: Dataset, options: ModelOptions, task: Task, size: int) -> bool:
    """Whether the first wins by more than a standard error, or the second cannot be fitted."""
    splitter = splitter_of(with_copies_grouped(bold, quiet=True), task)
    rows = splitter.sample(size)
    splits = splitter.take(rows).folds()
    if (before := _losses(plain.take(rows), splits, options, task)) is None:
        return True
    after = _losses(bold.take(rows), splits, options, task)
    return after is not None and (before - after).sum() > np.linalg.norm(before - after)


def _losses(
    data: Dataset, splits: list[Split], options: ModelOptions, task: Task
) -> np.ndarray | None:
    """For each held-out row, whether it is wrong or by how much. None if a fit fails.

    Rare classes get more weight, or a constant answer would be hard to beat.
    """
    assert data.y is not None
    _, codes, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    found = [np.zeros(0)]
    for train, test in splits:
        rest, truth = data.take(train), data.y[test]
        try:
            with warnings.catch_warnings(action="ignore"):  # The real fit will say what matters.
                model = models.pipeline(
                    options, rest.X, "balanced" if task == Task.classify else None
                )
                predicted = model.fit(rest.X, rest.y).predict(data.X[test])
        except ValueError:
            return None
        wrong = (predicted != truth) / counts[codes[test]] ** 0.5
        found.append(wrong if task == Task.classify else (predicted - truth) ** 2)
    return np.concatenate(found)
