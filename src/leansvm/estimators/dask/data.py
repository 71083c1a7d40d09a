"""From Dask collections to checked partitions, and what estimators need to know of all of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import delayed
from dask.sizeof import sizeof
from scipy import sparse
from sklearn.base import is_outlier_detector
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from leansvm.cluster.partitions import Partitions
from leansvm.cluster.session import Session
from leansvm.estimators.dask.input import as_lazy_array, check_columns
from leansvm.estimators.fitting import gamma as rules
from leansvm.estimators.fitting import validation as check
from leansvm.model.matrices import Matrix, well_formed

# Partitions are cut or merged to give each thread a few, of at most about this many bytes.
_FOR_A_THREAD, _LARGEST = 4, 32e6


@contextmanager
def partitioned(model: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[Partitions]:
    """Hold the rows on the workers, until the block ends. Partitions pass through as they are."""
    if isinstance(X, Partitions):
        model.n_features_in_ = X.width
        yield X
        return
    if y is None and not is_outlier_detector(model):
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None"
        )
    check_columns(model, X, reset=True)
    with Session() as session:
        X = as_array(X)
        count, width = X.shape
        y = da.zeros(count) if is_outlier_detector(model) else y
        if not count:
            raise ValueError("Found 0 rows, while a minimum of 1 is required.")
        row_size = 0 if sparse.issparse(da.utils.meta_from_array(X)) else 8 * width
        target = min(count / (_FOR_A_THREAD * max(session.threads, 1)), _LARGEST / (row_size + 1))
        sizes = _evened(X.chunks[0], max(int(target), 1))

        def load(array: Any, name: str, clean: Any, *more: Any) -> list[Any]:
            if array.shape[0] != count:
                raise ValueError(f"{name} has {array.shape[0]:,} rows, but X has {count:,}.")
            blocks = array.rechunk((sizes, *array.shape[1:]), method="tasks").to_delayed().ravel()
            return session.compute(
                [delayed(clean)(*each) for each in zip(blocks, *more, strict=True)]
            )

        if sample_weight is None or isinstance(sample_weight, Real):
            weights = session.map(check.some_weights, [sample_weight] * len(sizes), sizes)
        else:
            weights = load(as_array(sample_weight), "sample_weight", check.some_weights, sizes)
        labels, rows = load(as_array(y), "y", _column), load(X, "X", _checked)
        check.require_weight(np.array(session.ask(np.any, weights)))
        row_size = sum(session.ask(sizeof, rows)) / count
        yield Partitions(session, rows, labels, weights, np.cumsum([0, *sizes]), width, row_size)


def as_array(values: Any) -> Any:
    """A Dask array that knows the sizes of its chunks."""
    values = as_lazy_array(values)
    if not isinstance(values, da.Array):
        return da.from_array(np.asarray(values), chunks=-1)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def _evened(sizes: tuple[int, ...], target: int) -> tuple[int, ...]:
    """Merge small chunks and cut large ones, but move no rows between those of a fair size."""
    evened: list[int] = []
    for size in filter(None, sizes):
        if evened and evened[-1] + size <= target:
            evened[-1] += size
        else:
            evened += np.diff(np.linspace(0, size, max(size // target, 1) + 1, dtype=int)).tolist()
    return tuple(evened)


def _checked(X: Any) -> Matrix:
    X = check_array(
        well_formed(X), accept_sparse="csr", dtype=np.float64, order="C", input_name="X"
    )
    # A view would keep the whole chunk that it was cut from.
    return X if sparse.issparse(X) or X.flags.owndata else X.copy()


def _column(y: Any) -> np.ndarray:
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")


class Census(NamedTuple):
    """For each class: its label, its first row, and its rows' count and weight."""

    classes: np.ndarray
    firsts: np.ndarray
    #: Of the rows that have weight.
    counts: np.ndarray
    totals: np.ndarray


def with_codes(data: Partitions) -> tuple[Partitions, Census]:
    """Replace each label by its place in the sorted classes."""
    found = data.session.ask(_census, data.y, data.weights, data.starts[:-1].tolist())
    labels, firsts, counts, totals = map(np.concatenate, zip(*found, strict=True))
    classes, earliest, codes = np.unique(labels, return_index=True, return_inverse=True)
    census = Census(
        classes, firsts[earliest], np.bincount(codes, counts), np.bincount(codes, totals)
    )
    return replace(data, y=data.session.map(_codes, data.y, classes=classes)), census


def _census(y: np.ndarray, weights: np.ndarray, start: int) -> tuple[np.ndarray, ...]:
    check_classification_targets(y)
    labels, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
    return labels, start + firsts, np.bincount(codes, weights > 0), np.bincount(codes, weights)


def _codes(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.searchsorted(classes, y)


def resolve_gamma(gamma: float | str, data: Partitions, classes: bool) -> float:
    """The number that `gamma` stands for. With `classes`, `data.y` holds their codes."""
    ask = data.session.ask

    def sigma() -> float:
        codes = data.y if classes else data.session.map(np.zeros_like, data.y)
        # Some of those drawn may have no weight.
        places = data.draw(10 * rules.SAMPLE, random := np.random.default_rng(0))
        places = places[data.values(data.weights, places) > 0]
        places = np.sort(random.permutation(places)[: rules.SAMPLE])
        asked = {"asked": data.rows(places), "asked_codes": data.values(codes, places)}
        found = np.hstack(ask(rules.nearest, data.X, data.weights, codes, **asked))
        return rules.mean_reach(found, data.values(data.weights, places))

    return rules.gamma_by_rule(
        gamma, data.width, sigma, lambda: ask(rules.moments, data.X, data.weights)
    )
