"""The hub's fits: the exact model of its rows, and its advice to the sensors."""

import logging
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leansvm.estimators.pipelines import within_rows
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.svc import SVC
from leansvm.files.tables.encoder import TableEncoder
from leansvm.files.tables.table import Origin, Table
from leansvm.fleet.database import Database
from leansvm.fleet.hub import store
from leansvm.fleet.hub.advice import Advice, Adviser, Demand, is_alike
from leansvm.fleet.hub.sample import Sample
from leansvm.fleet.hub.screening import Faults, faults_of
from leansvm.fleet.wire.terms import Layout
from leansvm.formats.saving import save
from leansvm.selection.online.order import is_serial

#: Advice is renewed when the rows have grown by this factor: with planes, and with a kernel.
GROWTH, KERNEL_GROWTH = 1.05, 1.25
#: Advice rests on at most about this many rows.
ADVISING_ROWS = 8192
_FEW = 500

log = logging.getLogger("leansvm.fleet")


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


class Held(NamedTuple):
    """The rows in memory, with their labels, their numbers in the store and their sensors."""

    X: sparse.csr_array
    y: np.ndarray
    numbers: np.ndarray
    sensors: np.ndarray
    faults: Faults
    layout: Layout
    #: The count of stored rows, and of sensors that have some.
    stored: tuple[int, int]


def scaler_for(method: str, X: sparse.csr_array) -> AutoScaler:
    """A few images do not yet look like images to the scaler."""
    few = method == "auto" and X.shape[0] < _FEW and is_alike(X)
    return AutoScaler("max" if few else method).fit(X)


class Trainer:
    """Follows the store, and may do so on another thread than the one that writes it."""

    def __init__(self, database: Database, estimator: Any, scale: str, path: Path | None) -> None:
        self._database, self._scale, self._path = database, scale, path
        self._estimator, self._generation = as_pipeline(estimator), -1
        self.advice = Advice()
        self._adviser: Adviser
        self._judged: int
        #: What the sensors wish for. Its other fields are filled in here.
        self.demand = Demand(0.0, 0.0, False, 0, 0)
        #: The numbers of the latest rows that were drawn without a model.
        self.fair: deque[int] = deque(maxlen=ADVISING_ROWS)
        self.model: Pipeline | None = None
        #: Why the last fit failed, if it did.
        self.error: str | None = None

    def train(self, exact: bool = True) -> None:
        """Renew the advice if that is due, and with `exact` the model of all rows."""
        held, error = self.load(), None
        good, classes = np.flatnonzero(~held.faults.rows), len(np.unique(held.y))
        due = held.stored[0] >= self.advice.due or classes != self.advice.classes
        advice, linear = self.advice, getattr(self._estimator[-1], "kernel", "linear") == "linear"
        try:
            scaler = scaler_for(self._scale, held.X[good]) if len(good) else None
            if due and scaler:
                advice = self._advice(held, good, scaler)
            if exact and scaler and classes > 1:
                X, y = held.X[good], held.y[good]
                steps = fit(self._estimator, scaler.transform(X), y).steps
                self.model = Pipeline([*_naming(held.layout, X), ("scale", scaler), *steps])
        except OSError:
            raise
        except Exception as failure:
            # The next rows may well be trainable, and receiving them matters more.
            error = str(failure) or type(failure).__name__
        if due:
            grown = int(held.stored[0] * (GROWTH if linear else KERNEL_GROWTH)) + 1
            self.advice = advice._replace(due=grown, classes=classes)
        if error and error != self.error:
            log.warning("Cannot train on %s rows: %s", f"{len(good):,}", error)
        self.error = error
        if self._path is not None and (exact or error):
            self._save(self._path, held, classes > 1)

    def _advice(self, held: Held, good: np.ndarray, scaler: AutoScaler) -> Advice:
        fair = np.isin(held.numbers, self.fair.copy())
        new = np.flatnonzero(fair & (held.numbers > self._judged))
        self._judged, names = held.numbers.max(), list(self._sample.sensors)
        # Rows that the last model has not seen, and that no model chose, show how good it is.
        answers = self._adviser.predict(held.X[new]) if len(new) else None
        with self._database.transaction() as db:
            for sensor in np.unique(held.sensors[new]) if answers is not None else ():
                wrong = np.asarray(answers != held.y[new])[held.sensors[new] == sensor]
                store.tally(db, names[sensor], len(wrong), int(wrong.sum()))
            mistakes = store.mistakes(db)
        firsts = good[np.unique(held.y[good], return_index=True)[1]]
        rows = np.union1d(firsts, good[:: len(good) // ADVISING_ROWS + 1])
        latest = good[-_FEW:]
        demand = self.demand._replace(
            serial=is_serial(held.X[latest[np.argsort(held.sensors[latest], kind="stable")]]),
            mistakes=mistakes,
            rows=np.divide(*held.stored),
            open_ended=not held.layout.exact,
        )
        return self._adviser.advice(held.X[rows], held.y[rows], fair[rows], scaler, demand)

    def load(self) -> Held:
        with self._database.transaction() as db:
            (last,) = db.execute("SELECT coalesce(max(id), 0) FROM rows").fetchone()
            labels, layout = store.fact(db, "labels", []), store.fact(db, "layout", [0])
            generation, stored = store.fact(db, "forgotten", 0), store.counts(db)
        if generation != self._generation:
            self._generation, self._sample, self._judged = generation, Sample(self._database), 0
            self._adviser, self.advice, self.model = Adviser(self._estimator[-1]), Advice(), None
        self._sample.update(last, stored[0], len(labels))
        X, codes, numbers, sensors = self._sample.rows(max(layout[0], 1))
        faults, y = faults_of(X, codes, sensors), np.array(labels)[codes]
        return Held(X, y, numbers, sensors, faults, msgspec.convert(layout, Layout), stored)

    def _save(self, path: Path, held: Held, trained: bool) -> None:
        if trained and not self.error:
            assert self.model is not None
            try:
                save(self.model, path, metadata={"first_index": held.layout.first_index})
            except OSError as error:
                raise OSError(f"cannot write {path}: {error.strerror or error}") from error
        names, left_out = list(self._sample.sensors), np.bincount(held.sensors[held.faults.rows])
        faults = {
            names[sensor]: [left_out[sensor].item(), held.faults.stuck.get(int(sensor))]
            for sensor in np.flatnonzero(left_out)
        }
        with self._database.transaction() as db:
            store.set_fact(db, "training_error", self.error)
            store.set_fact(db, "faults", faults)
            if trained and not self.error:
                store.set_fact(db, "model_rows", int(np.sum(~held.faults.rows)))
