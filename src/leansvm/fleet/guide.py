"""The model as sensors get it: rounded, with its scaling, and put together from changes."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from leansvm.estimators.one_vs_one import pair_weights
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.svc import SVC
from leansvm.fleet.messages import Model
from leansvm.fleet.packing import (
    canonical,
    check_values,
    pack_rows,
    unpack,
    unpack_bits,
    unpack_rows,
    with_width,
)
from leansvm.kernels.expansion import Expansion
from leansvm.kernels.gram import Kernel
from leansvm.kernels.threads import Team
from leansvm.selection.models import margins, problem_signs

# How far rounding may move the losses, on average. Choices need them to a few hundredths only.
ROUNDING = 0.02
_SCORES_AT_ONCE, _MOST_WEIGHTS = 2**22, 2**27


class Guide:
    """Scores raw rows by what `updated` returns. A malformed one raises ValueError."""

    def __init__(self, model: Model) -> None:
        if not model.labels or len(set(model.labels)) < max(2, len(model.labels)):
            raise ValueError("a model needs distinct labels, and two at least")
        self.model, self.codes = model, {label: code for code, label in enumerate(model.labels)}
        classes, width = len(self.codes), model.width
        pairs = model.pairs or classes == 2
        problems = classes * (classes - 1) // 2 if pairs else classes
        shape = (len(model.vectors), classes - pairs) if model.kernel else (problems, width)
        if not width * shape[0] or max(shape[0] * shape[1], classes * problems) > _MOST_WEIGHTS:
            raise ValueError("a model is empty or too large")
        if {label for label, _ in model.vectors} - self.codes.keys():
            raise ValueError("a model lacks the label of a vector")

        self._scaler = _scaler(model)
        check_values(np.array([model.step, *(model.kernel or "0")[1:]], float))
        if model.kernel and model.kernel[1] < 0:
            raise ValueError("a model's gamma is negative")
        self._signs = problem_signs(SVC(multi_class="ovo" if pairs else "ovr"), classes)
        self._weights = unpack(model.weights, shape[0] * shape[1]).reshape(shape) * model.step
        self._intercepts = unpack(model.intercepts, problems)
        self._vectors = unpack_rows([row for _, row in model.vectors], width)

    @cached_property
    def _expansion(self) -> Expansion:
        assert self.model.kernel is not None
        codes = np.array([self.codes[label] for label, _ in self.model.vectors])
        order = np.argsort(codes, kind="stable")
        weights = self._weights[order]
        if weights.shape[1] < len(self.codes):
            weights = pair_weights(weights.T, np.bincount(codes, minlength=len(self.codes)))
        vectors, kernel = self._scaled(self._vectors[order]), Kernel(*self.model.kernel)
        return Expansion(kernel, vectors, sparse.csr_array(weights), ROUNDING / 10)

    def _scaled(self, X: sparse.csr_array) -> Any:
        return self._scaler.transform(with_width(X, self.model.width))

    def losses(self, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
        """Each row's hinge loss, or NaN if the model does not know its class."""
        codes = np.array([self.codes.get(label, -1) for label in y.tolist()])
        size = _SCORES_AT_ONCE // (len(self._intercepts) + self.model.width * self._scaler.dense_)
        losses = np.empty(len(codes))
        for start in range(0, len(codes), size + 1):
            part = slice(start, start + size + 1)
            rows = self._scaled(X[part])
            sums = self._expansion(rows, Team(1)) if self.model.kernel else rows @ self._weights.T
            signs = self._signs[codes[part]]
            losses[part] = 1 - margins(sums + self._intercepts, signs).min(axis=1)
        return np.where(codes < 0, np.nan, losses)

    def differs(self, other: Guide, X: sparse.csr_array, y: np.ndarray, by: float) -> bool:
        """Whether the two judge these rows differently, near the margin where that matters."""
        mine, theirs = (guide.losses(X, y).clip(-0.5, 2.5) for guide in (self, other))
        return not np.abs(mine - theirs).mean() <= by


def _scaler(model: Model) -> AutoScaler:
    scaler, width = AutoScaler(), model.width
    if isinstance(model.scaling, tuple):
        scaler.offset_, scaler.scale_ = (unpack(part, width) for part in model.scaling)
    else:
        scaler.offset_, scaler.scale_ = np.zeros(width), np.full(width, model.scaling or 0.0)
    if not ((scaler.scale_ > 1e-270) & (scaler.scale_ < 1e270)).all():
        raise ValueError("a model's divisors must be positive and finite")
    scaler.n_features_in_, scaler.dense_ = width, bool(scaler.offset_.any())
    return scaler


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
        scaler, (labels, rows) = _scaler(change), zip(*vectors, strict=True)
        X = with_width(unpack_rows(rows, change.width), change.width)
        X.data *= change.grid * scaler.scale_[X.indices]
        X = X.toarray() + scaler.offset_ if scaler.dense_ else X
        vectors = tuple(zip(labels, pack_rows(canonical(X)), strict=True))
    if change.base and old:
        stays = unpack_bits(change.staying, len(old.vectors))
        known = unpack_bits(change.places, stays.sum() + len(vectors))
        if known.sum() != stays.sum():
            raise ValueError("a change does not place the vectors that stay")
        sources = iter(vectors), compress(old.vectors, stays)
        vectors = tuple(next(sources[each]) for each in known.tolist())
    return replace(change, base=0, grid=0.0, staying=b"", places=b"", vectors=vectors)
