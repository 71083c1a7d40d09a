"""What the selectors that fit all rows share, whether those are in memory or on a cluster."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from leansvm.estimators.dask.input import is_dask
from leansvm.estimators.extras import with_extra
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.linear import LinearSVC
from leansvm.estimators.svc import SVC
from leansvm.model.matrices import Matrix, RowsLike
from leansvm.selection.base import ModelSelector
from leansvm.selection.models import CALIBRATING, Model, calibrates, resolved
from leansvm.selection.random import random_rows

#: Returns some places among the rows and codes that it is given, where a mask allows them.
type Finder = Callable[[Matrix, np.ndarray, np.ndarray], np.ndarray]


class Source(Protocol):
    """All rows. Places in them are given in ascending order."""

    classes: np.ndarray
    #: For each class, its first row and its count of rows.
    firsts: np.ndarray
    sizes: np.ndarray

    def resolved(self, estimator: Model | None) -> Model:
        """An unfitted copy whose gamma is a number."""

    def fit(self, model: Model, labels: np.ndarray, without: np.ndarray | None = None) -> Model:
        """Fit the model, with these labels for the classes, and no weight on some rows."""

    def take(self, places: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The rows and their codes."""

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """A row of each class, and then others, all in random order."""

    def find(self, finder: Finder, kept: np.ndarray) -> np.ndarray:
        """The best rows outside `kept`. The best of all must be the best of any part's best."""


class InMemory(Source):
    def __init__(self, X: Matrix, labels: check.Labels) -> None:
        self._X, self._codes, self.classes = X, labels.codes, labels.classes
        _, self.firsts, self.sizes = np.unique(labels.codes, return_index=True, return_counts=True)

    def resolved(self, estimator: Model | None) -> Model:
        return resolved(estimator, self._X, self._codes)

    def fit(self, model: Model, labels: np.ndarray, without: np.ndarray | None = None) -> Model:
        weights = None if without is None else outside(without, len(self._codes))
        return model.fit(self._X, labels[self._codes], weights)

    def take(self, places: np.ndarray) -> tuple[Matrix, np.ndarray]:
        return rows_at(self._X, places), self._codes[places]

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random_rows(self._codes, count, random)

    def find(self, finder: Finder, kept: np.ndarray) -> np.ndarray:
        return finder(self._X, self._codes, outside(kept, len(self._codes)))


def outside(places: np.ndarray, count: int) -> np.ndarray:
    """A mask of the other places."""
    return np.bincount(places, minlength=count) == 0


def rows_at(X: Matrix, places: np.ndarray) -> Matrix:
    """`X[places]` for ascending places, without a copy if they are all of them."""
    return X if len(places) == X.shape[0] else X[places]


class WholeSelector(ModelSelector):
    """A selector that also takes Dask data. A subclass supplies `_choose`."""

    def _choose(self, source: Source) -> np.ndarray:
        """Return the places of the rows to keep, in any order, with a row of every class."""
        raise NotImplementedError

    @check.in_one_step
    def fit(self, X: RowsLike, y: ArrayLike) -> Self:
        """Choose rows, and list them in `sample_indices_`. Dask data stays on its cluster."""
        if not is_dask(X) or isinstance(self.estimator, LinearSVC):
            return super().fit(X, y)
        self._check_parameters()
        cluster = with_extra("dask", "leansvm.selection.on_cluster")
        with cluster.partitioned(self, X, y, None) as data:
            self._fit_source(cluster.OnCluster(data))
        return self

    def fit_resample(self, X: RowsLike, y: ArrayLike) -> tuple[Any, Any]:
        """Return the chosen rows and their labels, as they came in. Dask's come back computed."""
        if not is_dask(X):
            return super().fit_resample(X, y)
        places = self.fit(X, y).sample_indices_
        cluster = with_extra("dask", "leansvm.selection.on_cluster")
        return cluster.computed(X, places), cluster.computed(y, places)

    def _fit(self, X: Matrix, labels: check.Labels) -> None:
        self._fit_source(InMemory(X, labels))

    def _fit_source(self, source: Source) -> None:
        self.classes_, self._template = source.classes, source.resolved(self.estimator)
        self.sample_indices_ = np.unique(self._choose(source))
        X, codes = source.take(self.sample_indices_)
        model = clone(self._template).fit(X, self.classes_[codes])
        if calibrates(model):
            self._calibrate(model, source)
        self.estimator_ = self._named(model)

    def _calibrate(self, model: SVC, source: Source) -> None:
        rows = source.draw(min(CALIBRATING, int(source.sizes.sum())), np.random.default_rng(0))
        model._calibrate_on(*source.take(np.sort(rows)))
