"""The hub's fits: the exact model of its rows, and the sensor model that sensors get."""

import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leansvm.estimators.pipelines import within_rows
from leansvm.estimators.svc import SVC
from leansvm.files.tables.encoder import TableEncoder
from leansvm.files.tables.table import Origin, Table
from leansvm.fleet.database import Database
from leansvm.fleet.hub.publishing import rounded
from leansvm.fleet.hub.store import fact, set_fact
from leansvm.fleet.wire.messages import Layout, Model, Summary
from leansvm.fleet.wire.packing import MAX_WIDTH, unpack_rows, with_width
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.fleet.wire.summaries import pooled_scaler
from leansvm.formats.saving import save
from leansvm.selection.online.batches import Batch, Store

#: A new sensor model is considered when the rows have grown by this factor.
GROWTH = 1.05
#: The sensor model has at most about this many rows, which bounds a sensor's memory and work.
SENSOR_MODEL_ROWS = 8192
# A sensor model is replaced if the losses of the latest rows have moved by this much on average.
_CHANGE, _LATEST = 0.02, 200
_PAGE = 2000

log = logging.getLogger("leansvm.fleet")
# A hub's first rows are one of each class. A local filter would not be thread-safe.
warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")


def as_pipeline(estimator: Any) -> Pipeline:
    """The steps that follow the scaling."""
    if isinstance(estimator, Pipeline):
        return estimator
    return Pipeline([("svc", SVC() if estimator is None else estimator)])


def fit(steps: Pipeline, X: Any, y: np.ndarray) -> Pipeline:
    """Fit a copy to scaled rows, which may still be too few for all components of a PCA."""
    return within_rows(clone(steps), len(y)).fit(X, y)


def _naming(layout: Layout, X: sparse.csr_array) -> list[tuple[str, Any]]:
    """The step that finds the columns of a table by the names that the sensors gave."""
    if not layout.names:
        return []
    columns = dict(zip(layout.names, X[:: X.shape[0] // 1000 + 1].toarray().T, strict=True))
    origin = Origin((*layout.names, *filter(None, [layout.target])), layout.target)
    return [("encode", TableEncoder().fit(Table(columns, origin=origin)))]


class Published(NamedTuple):
    """The sensor model as a message, the rows that are its vectors, and what it has considered."""

    model: Model | None = None
    vectors: np.ndarray = np.empty(0, int)
    rows: int = 0
    classes: int = 0


class Trainer:
    """Follows the store, and may do so on another thread than the one that writes it."""

    def __init__(self, database: Database, estimator: Any, scale: str, path: Path | None) -> None:
        self._database, self._scale, self._path = database, scale, path
        self._estimator = as_pipeline(estimator)
        self._rows = Store(MAX_WIDTH, dense=False)
        self.published = Published()
        self._sensor_model: SensorModel | None = None
        self.model: Pipeline | None = None
        #: Why the last fit failed, if it did.
        self.error: str | None = None

    def train(self, exact: bool = True) -> None:
        """Renew the sensor model if that is due, and with `exact` the model of all rows."""
        X, y, layout, summaries = self.load()
        firsts = np.unique(self._rows.rows.codes, return_index=True)[1]
        published = self.published._replace(rows=len(y), classes=len(firsts))
        due = len(y) >= GROWTH * self.published.rows or len(firsts) > self.published.classes
        error = None
        try:
            if len(firsts) < 2:
                return
            scaler, fitted = pooled_scaler(self._scale, summaries, X), None
            if due:
                # Strides that double keep half of the vectors, which sensors then need not get.
                stride = 1 << ((len(y) - 1) // SENSOR_MODEL_ROWS).bit_length()
                rows = np.union1d(firsts, np.arange(0, len(y), stride))
                fitted = clone(self._estimator[-1]).fit(scaler.transform(X[rows]), y[rows])
                model, sensor_model, support = rounded(fitted, scaler, X[rows], y[rows])
                old, latest = self._sensor_model, np.union1d(firsts, rows[-_LATEST:])
                if old is None or sensor_model.differs(old, X[latest], y[latest], _CHANGE):
                    self._sensor_model = sensor_model
                    published = published._replace(model=model, vectors=rows[support])
                self.published = published
            if exact:
                steps = [("svc", fitted)]
                if fitted is None or fitted.shape_fit_[0] < len(y) or len(self._estimator) > 1:
                    steps = fit(self._estimator, scaler.transform(X), y).steps
                self.model = Pipeline([*_naming(layout, X), ("scale", scaler), *steps])
        except (ValueError, MemoryError) as failure:
            # The next rows may well be trainable, and receiving them matters more.
            error = str(failure) or "not enough memory"
        finally:
            self.published = published if due else self.published
        if error and error != self.error:
            log.warning("Cannot train on %s rows: %s", f"{len(y):,}", error)
        self.error = error
        if self._path is not None and (exact or error):
            self._save(self._path, layout, len(y))

    def load(self) -> tuple[sparse.csr_array, np.ndarray, Layout, list[Summary]]:
        """All rows and what is known of them. Reading in pages leaves the store free in between."""
        with self._database.transaction() as connection:
            (count,) = connection.execute("SELECT coalesce(max(id), 0) FROM rows").fetchone()
            labels, layout = fact(connection, "labels", []), fact(connection, "layout", [0])
            query = "SELECT summary FROM streams WHERE summary NOT NULL ORDER BY sensor, stream"
            stated = connection.execute(query).fetchall()
        for start in range(len(self._rows), count, _PAGE):
            with self._database.transaction() as connection:
                query = "SELECT packed, class, id FROM rows WHERE id > ? AND id <= ? ORDER BY id"
                page = connection.execute(query, [start, min(start + _PAGE, count)]).fetchall()
            packed, classes, numbers = zip(*page, strict=True)
            self._rows.add(Batch(unpack_rows(packed), np.array(classes), np.array(numbers)))
        X, codes, _ = self._rows.rows
        X = with_width(X, max(layout[0], 1))
        summaries = [msgspec.msgpack.decode(summary, type=Summary) for (summary,) in stated]
        return X, np.array(labels)[codes], msgspec.convert(layout, Layout), summaries

    def _save(self, path: Path, layout: Layout, rows: int) -> None:
        if not self.error:
            assert self.model is not None
            try:
                save(self.model, path, metadata={"first_index": layout.first_index})
            except OSError as error:
                raise OSError(f"cannot write {path}: {error.strerror or error}") from error
        with self._database.transaction() as connection:
            set_fact(connection, "training_error", self.error)
            if not self.error:
                set_fact(connection, "model_rows", rows)
