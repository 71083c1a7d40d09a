"""The rows of a selector, where they stay on a Dask cluster's workers."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from leansvm.cluster.partitions import Partitions, split
from leansvm.estimators.dask.data import as_array, partitioned, resolve_gamma, with_codes
from leansvm.estimators.dask.input import is_dask
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.svc import SVC
from leansvm.model.matrices import Matrix
from leansvm.selection.models import Model, gamma_needs_rows, resolved
from leansvm.selection.whole import Finder, Source, outside

__all__ = ["OnCluster", "computed", "partitioned"]


class OnCluster(Source):
    def __init__(self, data: Partitions) -> None:
        self._data, census = with_codes(data)
        self.classes, self.firsts, self.sizes = census.classes, census.firsts, census.counts
        check.weigh_classes(census.classes, census.totals, None)  # It refuses a single class.

    def resolved(self, estimator: Model | None) -> Model:
        model = SVC() if estimator is None else clone(estimator)
        if isinstance(model, SVC) and gamma_needs_rows(model):
            model.set_params(gamma=resolve_gamma(model.gamma, self._data, classes=True))
        return resolved(model, *self.take(self.firsts[:1]))

    def fit(self, model: Model, labels: np.ndarray, without: np.ndarray | None = None) -> Model:
        data, start = self._data, self._data.session.map
        data = replace(data, y=start(_named, data.y, labels=labels))
        if without is not None:
            sizes = np.diff(data.starts).tolist()
            data = replace(data, weights=start(_weights, data.split(without), sizes))
        return model.fit(data, None)  # type: ignore[arg-type]

    def take(self, places: np.ndarray) -> tuple[Matrix, np.ndarray]:
        return self._data.rows(places), self._data.values(self._data.y, places)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        others = np.setdiff1d(self._data.draw(count, random), self.firsts)
        return np.append(self.firsts, random.permutation(others))[: max(count, len(self.firsts))]

    def find(self, finder: Finder, kept: np.ndarray) -> np.ndarray:
        data = self._data
        found = data.session.ask(_find, data.X, data.y, data.split(kept), finder=finder)
        places = np.unique(data.joined(found))
        return places[finder(*self.take(places), np.ones(len(places), bool))]


def _named(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return labels[codes]


def _weights(without: np.ndarray, count: int) -> np.ndarray:
    return outside(without, count).astype(float)


def _find(X: Matrix, codes: np.ndarray, kept: np.ndarray, finder: Finder) -> np.ndarray:
    return finder(X, codes, outside(kept, len(codes)))


def computed(container: Any, places: np.ndarray) -> Any:
    """The rows at these ascending places, in memory: a data frame or a series stays one."""
    if not is_dask(container):
        return _safe_indexing(container, places)
    if isinstance(container, da.Array):
        return as_array(container)[places].compute()
    pieces = split(places, np.cumsum([0, *container.map_partitions(len).compute()]))
    return container.map_partitions(
        _rows_of, pieces, meta=container.head(0, compute=False)
    ).compute()


def _rows_of(frame: Any, pieces: list[np.ndarray], partition_info: Any = None) -> Any:
    return frame.iloc[pieces[partition_info["number"]]]
