"""Turning the hub's fit into few bytes: few vectors, in as few bits as do no harm."""

from typing import Any

import numpy as np
from scipy import sparse

from leansvm.compression.estimators import CompressedSVC
from leansvm.estimators.linear import LinearSVC
from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet.device import Bits, step_of
from leansvm.fleet.hub.grids import NARROW, Grid, grid_for, size_of
from leansvm.fleet.wire.packing import as_cells, canonical
from leansvm.fleet.wire.sensor_model import KERNELS, SensorModel, framed
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, as_dense

#: A unit of the scaled rows has so many steps of a frame.
STEPS = 8
# The policy of `device.weight`: the reach of a row's weight on the right side of the boundary and
# on the wrong one, in 64ths of a margin, and its floor in 4096ths.
_POLICY = {"near": 16, "far": 32, "floor": 4}
_PROBES = 200


def frame_for(scaler: AutoScaler) -> Grid:
    """The hub's scaling, as a grid can hold it. Very wide rows get one for all columns."""
    scales, offsets, width = scaler.scale_, scaler.offset_, len(scaler.scale_)
    if not offsets.any() and (np.ptp(scales) == 0 or width > 8 * NARROW):
        scales, offsets = np.median(scales, keepdims=True), offsets[:1]
    sizes = [size_of(scale / STEPS) for scale in scales]
    centres = (
        np.clip(offset / step_of(size), -(2**50), 2**50)
        for size, offset in zip(sizes, offsets, strict=True)
    )
    return (
        width,
        0,
        [(size, round(c), 0, 0, step_of(size)) for size, c in zip(sizes, centres, strict=True)],
    )


def scaled(frame: Grid, X: sparse.csr_array) -> Matrix:
    return framed(frame, X) / STEPS


def small_machine(fitted: Any, Z: Matrix, y: np.ndarray, count: int) -> Machine:
    """One with an output for each class, or one for two, and with at most `count` vectors."""
    machine, classes = fitted._machine(), len(fitted.classes_)
    if machine.kernel.name == "linear":
        if classes > 2 and fitted._contests.pairwise:
            machine = LinearSVC(tol=0.01).fit(Z, y)._machine()
        return Machine.of_planes(machine.planes, machine.intercepts)
    if machine.vectors.shape[0] <= count and (classes == 2 or not fitted._contests.pairwise):
        return machine
    return CompressedSVC().sketch(fitted, Z, min(count, 2 * machine.vectors.shape[0]))


def rounded(
    machine: Machine, frame: Grid, labels: list, X: sparse.csr_array, error: float
) -> SensorModel:
    """The machine of `scaled` rows, as roughly as changes scores near the margin by `error`."""
    X = X[:: X.shape[0] // _PROBES + 1]
    exact = Scorer(machine)(scaled(frame, X), Team(1))
    name, gamma, coef0, degree = machine.kernel
    if name == "linear":
        vectors, weights = machine.vectors / STEPS, machine.intercepts[None]
        kernel = Kernel(name, 1.0, 0.0, 1)
    else:
        vectors = machine.vectors * STEPS
        weights = np.vstack([as_dense(machine.weights), machine.intercepts])
        kernel = Kernel(name, gamma / STEPS**2, coef0, degree)
    vectors, weights = canonical(vectors), canonical(weights)
    fields = kernel._asdict() | _POLICY | {"kernel": KERNELS.index(name), "labels": labels}
    fields |= {"frame": frame, "vectors": as_cells(vectors), "weights": as_cells(weights)}
    usual = float(np.sqrt(np.mean(np.append(vectors.data, 1e-30) ** 2)))
    for step in usual * 2 ** np.arange(0.5, -12, -0.75):
        grids = grid_for(vectors, step), grid_for(weights, error * min(1, 2 * step / usual))
        (bits := Bits()).model(fields | dict(zip(("of_vectors", "of_weights"), grids, strict=True)))
        model = SensorModel(bits.done())
        found = model.scores(X)[:, -exact.shape[1] :]
        if np.abs(_leads(found, exact) - _leads(exact, exact)).mean() <= error:
            break
    return model


def _leads(scores: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Half of the lead of the class that the exact scores put first over their second."""
    if scores.shape[1] > 1:
        scores = np.diff(np.take_along_axis(scores, np.argsort(exact)[:, -2:], 1)) / 2
    return scores.clip(-1.5, 1.5)
