"""Seeded, stratified ways to set rows aside, which work for classes of any size."""

import numpy as np

N_FOLDS = 5
MAX_HELD_OUT = 10_000


def folds(labels: np.ndarray, least: int = 1) -> list[np.ndarray]:
    """The held-out rows of each fold. Classes of at most `least` rows are never held out."""
    rows = _rows_by_class(labels, least)
    return [rows[start::N_FOLDS] for start in range(min(N_FOLDS, len(rows)))]


def held_out(labels: np.ndarray, least: int = 1) -> np.ndarray:
    """The rows of one fold, thinned to at most `MAX_HELD_OUT`."""
    rows = _rows_by_class(labels, least)
    return rows[:: max(N_FOLDS, -(-len(rows) // MAX_HELD_OUT))]


def others(rows: np.ndarray, count: int) -> np.ndarray:
    """The indices below `count` that are not among `rows`."""
    return np.delete(np.arange(count), rows)


def sample(labels: np.ndarray, size: int) -> np.ndarray:
    """About `size` rows, in their order. A rare class keeps a row for each fold."""
    rows = _rows_by_class(labels, 0)
    _, starts, counts = np.unique(labels[rows], return_index=True, return_counts=True)
    ranks = np.arange(len(rows)) - np.repeat(starts, counts)
    quotas = np.maximum(N_FOLDS, np.round(counts * (size / len(rows))))
    return np.sort(rows[ranks < np.repeat(quotas, counts)])


def _rows_by_class(labels: np.ndarray, least: int) -> np.ndarray:
    """Row indices grouped by class and shuffled within it, so that every n-th makes a fair fold."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts[classes] > least))
    return rows[np.argsort(classes[rows], kind="stable")]
