"""Turning the hub's fit into few bytes: rounding it, and leaving out what a sensor holds."""

import zlib
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy import sparse

from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.svc import SVC
from leansvm.fleet.wire.messages import Model
from leansvm.fleet.wire.packing import canonical, pack, pack_bits, pack_rows, shortened
from leansvm.fleet.wire.sensor_model import ROUNDING, SensorModel, updated
from leansvm.model.matrices import as_dense

# On the grid, a value of usual size has this many steps, so that most vectors take a byte a value.
_STEPS = 24


def rounded(
    fitted: SVC | L1SVC, scaler: AutoScaler, X: sparse.csr_array, y: np.ndarray
) -> tuple[Model, SensorModel, np.ndarray]:
    """Round a model of these raw rows as far as is harmless.

    Return its message, what sensors make of that, and the rows that are its vectors.
    """
    width, error, support = X.shape[1], scaler.scale_ / 1000, np.sort(fitted.support_)
    scaling: Any = pack(shortened(scaler.offset_, error)), pack(shortened(scaler.scale_, error))
    if not scaler.offset_.any() and np.ptp(scaler.scale_) == 0:
        scaling = float(scaler.scale_[0])
    # Planes go whole each time and vectors only once, so many wide planes are the dearer form.
    if isinstance(fitted, L1SVC) or (
        fitted.kernel == "linear" and len(fitted.intercept_) * width <= 1000 + X[support].nnz / 2
    ):
        weights, kernel, support = as_dense(fitted.coef_), None, support[:0]
    else:
        weights = as_dense(fitted.dual_coef_).T[np.argsort(fitted.support_)]
        kernel = fitted.kernel, float(fitted.gamma_), float(fitted.coef0), int(fitted.degree)
    head = 0, 0, width, tuple(fitted.classes_.tolist()), scaling
    pairs = getattr(fitted, "multi_class", None) == "ovo"
    intercepts = pack(shortened(fitted.intercept_, np.array(ROUNDING / 10)))

    def attempt(
        levels: int, grid: float, rows: list[bytes]
    ) -> tuple[Model, SensorModel, np.ndarray]:
        step = float(np.abs(weights).max(initial=0)) / levels or 1.0
        numbers = step, pack(np.round(weights / step)), intercepts, kernel, grid
        vectors = tuple(zip(y[support].tolist(), rows, strict=True))
        model = Model(*head, pairs, *numbers, b"", b"", vectors)
        model = replace(model, version=zlib.crc32(msgspec.msgpack.encode(model)) or 1)
        return model, SensorModel(updated(None, model)), support

    raw = 0.0, pack_rows(X[support])
    short = min(raw, _on_grid(scaler, X[support]), key=lambda form: sum(map(len, form[1])))
    finest, sample = attempt(2**31 - 1, *raw), slice(None, None, len(y) // 100 + 1)
    for levels, form in (2**7 - 1, short), (2**15 - 1, short), (2**15 - 1, raw):
        found = attempt(levels, *form)
        if not found[1].differs(finest[1], X[sample], y[sample], ROUNDING):
            return found
    return finest


def _on_grid(scaler: AutoScaler, X: sparse.csr_array) -> tuple[float, list[bytes]]:
    if not (X.nnz and (scaled := canonical(scaler.transform(X))).nnz):
        return 0.0, pack_rows(X)
    grid = float(np.sqrt(np.mean(scaled.data**2))) / _STEPS
    scaled.data = np.round(scaled.data / grid)
    return grid, pack_rows(canonical(scaled))


def difference(old: Model, old_rows: np.ndarray, new: Model, new_rows: np.ndarray) -> Model:
    """What a sensor that holds `old` needs of `new`. The rows, ascending, name their vectors."""
    known = np.isin(new_rows, old_rows)
    return replace(
        new,
        base=old.version,
        labels=None if new.labels == old.labels else new.labels,
        scaling=None if new.scaling == old.scaling else new.scaling,
        staying=pack_bits(np.isin(old_rows, new_rows)),
        places=pack_bits(known),
        vectors=tuple(new.vectors[place] for place in np.flatnonzero(~known)),
    )
