"""What the hub tells sensors: how finely to round rows, and by which model to choose them.

Rows near the boundary are worth several random ones while mistakes are rare. Where they are common,
most rows near it are noise. So models may cost a multiple of the rows' bytes that falls with the
share of mistakes, and none is sent once that is 0.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet.hub import publishing
from leansvm.fleet.hub.grids import NARROW, Grid, fitting_step, grid_for, row_bytes, written
from leansvm.fleet.wire.packing import pack_rows
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.matrices import as_dense

# How far the rounding of rows may move a score, and that of a model, in margins.
_ROW_ERROR, _MODEL_ERROR = 0.15, 0.1
# The bounds of a step, in deviations of a column, or in usual values of rows with one scale.
_FINEST, _COARSEST, _COARSEST_ALIKE = 1 / 64, 1 / 2, 0.7
# A new grid must save this share of a row's bytes, or have a step that is so many times finer.
_SAVING, _FINER = 0.12, 1.6
# Models may cost one over the share of mistakes times this, less that, and at most the last.
_WORTH, _OFFSET, _MOST = 0.12, 1.0, 1.5
# A kernel model may take this share of what a sensor's rows so far have earned, at about so many
# bits a number, and has between so many vectors for each output and so many in all.
_SHARE, _BITS, _LEAST_VECTORS, _MOST_VECTORS = 0.5, 4, 2, 200
# It may add at most this share to the mistakes of the hub's own model, and this many anyway.
_ADDED, _ALWAYS = 0.5, 0.02
_SAMPLE, _WIDE, _TO_SEE_ORDER = 500, 48, 60


class Advice(NamedTuple):
    grid: bytes = b""
    model: SensorModel | None = None
    #: What models may cost, as a multiple of the bytes of the rows that they choose.
    worth: float = 0.0
    #: The size of a row, exact and on the grid.
    sizes: tuple[float, float] = 1.0, 1.0
    #: The count of rows from which it is to be renewed, and the classes that it knows of.
    due: int = 0
    classes: int = 0


class Demand(NamedTuple):
    """What the hub has learnt of its sensors."""

    #: The share of all their rows that the models get wrong.
    mistakes: float
    #: The mean count of a sensor's rows, and whether they come on a grid.
    rows: float
    lossy: bool
    #: The most bytes that a sensor has allowed for a model, and the least of those that need one.
    allowance: int
    needed: int
    open_ended: bool = False
    #: Whether each sensor's rows resemble those just before them.
    serial: bool = False


def is_alike(X: sparse.csr_array) -> bool:
    """Whether many columns have one scale, as far as even a few rows can show."""
    peaks = np.ravel(as_dense(abs(X).max(axis=0)))
    return bool(
        X.shape[1] > _WIDE and peaks.any() and np.quantile(peaks[peaks > 0], 0.3) > peaks.max() / 8
    )


def first_rows(width: int) -> int:
    """How many exact rows a first grid takes."""
    return 2 if width > _WIDE else 8


class Adviser:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._grid: Grid | None = None
        self._frame: Grid = 0, 0, []
        #: The model of `publishing.scaled` rows, which judges those that come next.
        self._fitted: Any = None

    def predict(self, X: sparse.csr_array) -> np.ndarray | None:
        return self._fitted and self._fitted.predict(publishing.scaled(self._frame, X))

    def advice(
        self,
        X: sparse.csr_array,
        y: np.ndarray,
        fair: np.ndarray,
        scaler: AutoScaler,
        demand: Demand,
    ) -> Advice:
        """From some of the hub's rows, of which those marked `fair` were drawn without a model."""
        frame, fitted = publishing.frame_for(scaler), None
        Z = publishing.scaled(frame, X)
        if len(np.unique(y)) > 1:
            fitted = clone(self._estimator).fit(Z, y)
        self._frame, self._fitted = frame, fitted
        latest = X[-30:]
        exact = 2 + sum(map(len, pack_rows(latest))) / latest.shape[0]
        if demand.lossy and len(y) >= first_rows(X.shape[1]):
            self._renew_grid(X[:: len(y) // _SAMPLE + 1], latest, scaler, demand)
        sizes = exact, row_bytes(self._grid, latest) + 0.3 if self._grid else exact
        found = Advice(written(self._grid) if self._grid else b"", sizes=sizes)
        if fitted is None:
            return found
        judged = np.flatnonzero(fair)[-_SAMPLE:]
        own = fitted.predict(Z[judged]) if len(judged) else y[:0]
        # Mistakes on its own rows are noise. Others may come from a lack of rows.
        noise = (demand.mistakes + 5 * np.sum(own != y[judged]) / max(len(own), 1)) / 6
        worth = float(np.clip(_WORTH / noise - _OFFSET, 0, _MOST)) / (1 + demand.lossy)
        # Over time, the hard rows of one spell would outweigh all that comes later. It takes some
        # rows to see that they are in order, and narrow ones are cheap enough to wait for.
        if demand.lossy and (demand.serial or (X.shape[1] <= _WIDE and len(y) < _TO_SEE_ORDER)):
            worth = 0.0
        if not (demand.needed or (worth and demand.allowance)):
            return found

        machine = fitted._machine()
        outputs = len(fitted.classes_) - (len(fitted.classes_) == 2)
        room = min(_SHARE * worth * demand.rows * sizes[demand.lossy], demand.allowance)
        entries = min(X.shape[1], 4 * X.nnz / len(y) + 64) + outputs
        count = min(int(max(room, demand.needed * 0.7) * 8 / _BITS / entries), _MOST_VECTORS)
        if (
            machine.kernel.name != "linear"
            and count < _LEAST_VECTORS * outputs + 2
            and not demand.needed
        ):
            return found
        small = publishing.small_machine(fitted, Z, y, max(count, 1))
        error = _MODEL_ERROR / (3 if demand.needed > 4 * entries * count else 1)
        model = publishing.rounded(small, frame, fitted.classes_.tolist(), X, error)
        if len(judged) and machine.kernel.name != "linear":
            changed = np.mean(model.predict(X[judged]) != own)
            worth *= changed <= max(_ADDED * demand.mistakes, _ALWAYS)
        return found._replace(model=model, worth=float(worth))

    def _renew_grid(
        self, X: sparse.csr_array, latest: sparse.csr_array, scaler: AutoScaler, demand: Demand
    ) -> None:
        width, rows = X.shape[1], as_dense(X) if X.shape[1] <= NARROW else None
        units: Any
        if rows is None or (
            width > _WIDE and scaler.method_ == "max" and np.ptp(scaler.scale_) == 0
        ):
            usual = np.append(X.data, [] if X.nnz else 1)
            units, coarsest = np.sqrt(np.mean(usual**2)), _COARSEST_ALIKE
        else:
            # A column that has not varied yet may well do so by a little.
            units = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.abs(rows[0]) / 16)
            units = units * ((rows != 0) & (rows != 1)).any(axis=0)
            # Neighbours in time are rounded the same way, so their errors do not cancel.
            coarsest = _COARSEST / (4 if demand.serial else 1)
        fineness = coarsest / 2
        if self._fitted is not None:
            shaken = X.copy()
            noise = np.random.default_rng(0).uniform(-0.5, 0.5, X.nnz)
            shaken.data += noise * fineness * np.resize(units, width)[X.indices]
            scorer = Scorer(self._fitted._machine())
            before, after = (
                scorer(publishing.scaled(self._frame, each), Team(1)) for each in (X, shaken)
            )
            near = np.abs(before) <= max(1.5, np.abs(before).min())
            fineness *= _ROW_ERROR / (math.sqrt(np.mean((after - before)[near] ** 2)) + 1e-9)
        steps = units * float(np.clip(fineness, _FINEST, coarsest))
        steps = steps if np.ndim(steps) else fitting_step(X.data, steps)
        new, old = grid_for(X, steps, demand.open_ended), self._grid
        if old is None or old[0] != width or len(old[2]) != len(new[2]):
            self._grid = new
            return
        finer = any(a[4] > _FINER * b[4] and not a[3] for a, b in zip(old[2], new[2], strict=True))
        if finer or row_bytes(new, latest) < (1 - _SAVING) * row_bytes(old, latest):
            self._grid = new
