"""Finding what ties rows together, so that no split lets a model be scored on what it has seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from leansvm.estimators.fitting.folds import Splitter
from leansvm.files import Dataset, Table
from leansvm.files.tables.table import Text, as_times, kind_of
from leansvm.model.matrices import as_dense, fingerprints, is_sparse
from leansvm.words import note
from leansvm.workflows.options.common import Task

# A table is in the order of a column if at most this share of its steps go the other way.
_STRAYS = 0.01
_LEAST_MOMENTS = 5
# The correlation of ranks from which a column follows time.
_FOLLOWS = 0.98
# Wider rows are never equal by chance.
_NARROW = 200


def splitter_of(data: Dataset, task: Task) -> Splitter:
    assert data.y is not None
    strata = data.y if task == Task.classify else np.zeros(len(data.y))
    return Splitter(strata, data.groups, data.times)


def in_time(data: Dataset) -> Dataset:
    """The data with the times of the first date column in whose order it is, if there is one."""
    for name, column in data.X.columns.items() if isinstance(data.X, Table) else ():
        if (
            not isinstance(column, Text)
            and kind_of(column) == "dates"
            and not np.isnan(column).all()
        ):
            known = as_times(column[~np.isnan(column)])
            if len(np.unique(known)) >= _LEAST_MOMENTS and _is_ordered(known):
                note(
                    f"The rows are in the order of {name!r}, so scores and choices come from the "
                    "latest rows; --shuffle splits them at random."
                )
                return replace(data, times=as_times(column))
    return data


def _is_ordered(values: np.ndarray) -> bool:
    """Whether they rise or fall throughout, but for a few strays. A sawtooth has few too."""
    strays = min(int(np.sum(np.diff(values) * sign > 0)) for sign in (1, -1))
    return not strays or (
        strays <= _STRAYS * len(values) and follows(values, np.arange(len(values)))
    )


def follows(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether values that are not all equal rise or fall with time, exactly or very nearly."""
    if not (np.ptp(values) and np.ptp(times)):
        return False
    for own in values, -values:
        if (np.diff(own[np.lexsort((own, times))]) >= 0).all():
            return True
    return bool(abs(np.corrcoef(_ranks(values), _ranks(times))[0, 1]) > _FOLLOWS)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank. scipy.stats would take longer to import than a small fit."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[places]


def with_copies_grouped(data: Dataset, quiet: bool = False) -> Dataset:
    """The data with groups that also hold all copies of a row."""
    _, kinds, counts = np.unique(_fingerprints(data.X), return_inverse=True, return_counts=True)
    if len(counts) == len(kinds) or _equal_by_chance(data.X, len(counts)):
        return data
    if 20 * len(counts) < 19 * len(kinds) and not quiet:
        note(
            f"{len(kinds) - len(counts):,} rows are copies of others, and stay with them in splits."
        )
    if data.groups is None:
        return replace(data, groups=kinds)
    others, size = len(counts) + data.groups, len(counts) + data.groups.max() + 1
    links = sparse.coo_array((np.ones(len(kinds)), (kinds, others)), (size, size))
    return replace(data, groups=connected_components(links, directed=False)[1][kinds])


def _columns(X: Table | np.ndarray) -> list[np.ndarray]:
    """The bits of each cell that a model sees."""
    if isinstance(X, Table):
        used = [each for name, each in X.columns.items() if name not in X.identifiers]
    else:
        used = list(X.T)
    plain = (each.codes if isinstance(each, Text) else each for each in used)
    return [(each.astype(float) + 0.0).view(np.uint64) for each in plain]


def _fingerprints(X: Any) -> np.ndarray:
    """A number for each row, which only equal rows share."""
    if isinstance(X, Table) or (X.shape[1] <= _NARROW and not is_sparse(X)):
        return _mixed(_columns(X), X.shape[0])
    return fingerprints(X)


def _mixed(columns: list[np.ndarray], count: int) -> np.ndarray:
    mixed = np.zeros(count, np.uint64)
    for column in columns:
        mixed = (mixed ^ column) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def _equal_by_chance(X: Any, distinct: int) -> bool:
    """Where few rows are possible, new ones repeat the known ones too. They are no copies."""
    count, random = X.shape[0], np.random.default_rng(0)
    if 2 * distinct > count or X.shape[1] > _NARROW:
        return False
    columns = _columns(X if isinstance(X, Table) else as_dense(X))
    return (
        2 * len(np.unique(_mixed([random.permutation(each) for each in columns], count))) <= count
    )
