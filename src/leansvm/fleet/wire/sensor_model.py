"""The model as sensors get it: rounded, with its scaling, and put together from changes."""

from functools import cached_property
from itertools import compress

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from leansvm.fleet.wire.messages import Model
from leansvm.fleet.wire.packing import (
    canonical,
    check_values,
    pack_rows,
    unpack,
    unpack_bits,
    unpack_rows,
    with_width,
)
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.affine import Affine
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix

# How far rounding may move the losses, on average. Choices need them to a few hundredths only.
ROUNDING = 0.02
_SCORES_AT_ONCE, _MOST_WEIGHTS = 2**22, 2**27


class SensorModel:
    """Scores raw rows by what `updated` returns. A malformed one raises ValueError."""

    def __init__(self, model: Model) -> None:
        if not model.labels or len(set(model.labels)) < max(2, len(model.labels)):
            raise ValueError("a model needs distinct labels, and two at least")
        self.model, self.codes = model, {label: code for code, label in enumerate(model.labels)}
        classes, width = len(self.codes), model.width
        self._contests = Contests.of(classes, "ovo" if model.pairs else "ovr")
        problems = len(self._contests)
        shape = (len(model.vectors), self._contests.n_lines) if model.kernel else (problems, width)
        if not width * shape[0] or max(shape[0] * shape[1], classes * problems) > _MOST_WEIGHTS:
            raise ValueError("a model is empty or too large")
        if {label for label, _ in model.vectors} - self.codes.keys():
            raise ValueError("a model lacks the label of a vector")

        self._scaling = _scaling(model)
        check_values(np.array([model.step, *(model.kernel or "0")[1:]], float))
        if model.kernel and model.kernel[1] < 0:
            raise ValueError("a model's gamma is negative")
        self._weights = unpack(model.weights, shape[0] * shape[1]).reshape(shape) * model.step
        self._intercepts = unpack(model.intercepts, problems)
        self._vectors = unpack_rows([row for _, row in model.vectors], width)

    @cached_property
    def _scorer(self) -> Scorer:
        if self.model.kernel is None:
            return Scorer(Machine.of_planes(self._weights, self._intercepts))
        codes = np.array([self.codes[label] for label, _ in self.model.vectors])
        weights = self._contests.weights(self._weights.T, codes)
        vectors = self._scaled(self._vectors)
        return Scorer(
            Machine(Kernel(*self.model.kernel), vectors, weights, self._intercepts), ROUNDING
        )

    def _scaled(self, X: sparse.csr_array) -> Matrix:
        return self._scaling(
            with_width(X, self.model.width), dense=bool(self._scaling.offset.any())
        )

    def losses(self, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
        """Each row's hinge loss, or NaN if the model does not know its class."""
        codes = np.array([self.codes.get(label, -1) for label in y.tolist()])
        size = _SCORES_AT_ONCE // (
            len(self._contests) + self.model.width * self._scaling.offset.any()
        )
        losses = np.empty(len(codes))
        for start in range(0, len(codes), size + 1):
            part = slice(start, start + size + 1)
            losses[part] = self._contests.losses(
                self._scorer(self._scaled(X[part]), Team(1)), codes[part]
            )
        return np.where(codes < 0, np.nan, losses)

    def differs(self, other: SensorModel, X: sparse.csr_array, y: np.ndarray, by: float) -> bool:
        """Whether the two judge these rows differently, near the margin where that matters."""
        mine, theirs = (sensor_model.losses(X, y).clip(-0.5, 2.5) for sensor_model in (self, other))
        return not np.abs(mine - theirs).mean() <= by


def _scaling(model: Model) -> Affine:
    if isinstance(model.scaling, tuple):
        offset, scale = (unpack(part, model.width) for part in model.scaling)
    else:
        offset, scale = np.zeros(model.width), np.full(model.width, model.scaling or 0.0)
    if not ((scale > 1e-270) & (scale < 1e270)).all():
        raise ValueError("a model's divisors must be positive and finite")
    return Affine(offset, scale)


def updated(old: Model | None, change: Model) -> Model:
    """The whole model, with raw vectors, after a message from the hub."""
    vectors = change.vectors
    if change.base and (old is None or old.version != change.base):
        raise ValueError("a change is for another model")
    if change.base and old:
        change = replace(
            change, labels=change.labels or old.labels, scaling=change.scaling or old.scaling
        )
    if change.grid and vectors:
        # The scaling may change while a vector stays, so the raw row is what is kept.
        (offset, scale), (labels, rows) = _scaling(change), zip(*vectors, strict=True)
        X = with_width(unpack_rows(rows, change.width), change.width)
        X.data *= change.grid * scale[X.indices]
        X = X.toarray() + offset if offset.any() else X
        vectors = tuple(zip(labels, pack_rows(canonical(X)), strict=True))
    if change.base and old:
        stays = unpack_bits(change.staying, len(old.vectors))
        known = unpack_bits(change.places, stays.sum() + len(vectors))
        if known.sum() != stays.sum():
            raise ValueError("a change does not place the vectors that stay")
        sources = iter(vectors), compress(old.vectors, stays)
        vectors = tuple(next(sources[each]) for each in known.tolist())
    return replace(change, base=0, grid=0.0, staying=b"", places=b"", vectors=vectors)
