"""A fitted model, taken apart into plain records that other formats can be written from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.steps import is_pca
from leansvm.estimators.targets import StandardTargets
from leansvm.formats.classes import to_keep
from leansvm.model.affine import Affine
from leansvm.model.machine import Machine


class Inexpressible(ValueError):
    """A format has no place for a part of a model. The message names the part."""


class Stage(NamedTuple):
    """Rows become `clip(affine(x), *span) @ projection`."""

    affine: Affine
    span: tuple[float, float] | None = None
    projection: np.ndarray | None = None

    @property
    def is_idle(self) -> bool:
        moves = self.affine.offset.any() or (self.affine.scale != 1).any()
        return not moves and self.span is None and self.projection is None

    @property
    def width(self) -> int:
        """That of its result."""
        return len(self.affine.offset) if self.projection is None else self.projection.shape[1]


class Anatomy(NamedTuple):
    """The transformers by name, the SVM, and what turns its outputs into the model's."""

    steps: list[tuple[str, Any]]
    svm: Any
    factor: float = 1.0
    shift: float = 0.0

    @classmethod
    def of(cls, model: BaseEstimator, name: str = "") -> Anatomy:
        check_is_fitted(model)
        if type(model) is StandardTargets:
            inner = cls.of(model.estimator_)
            shift = inner.shift * model.scale_ + model.mean_
            return inner._replace(factor=inner.factor * model.scale_, shift=shift)
        if type(model) is not Pipeline:
            return cls([], to_keep(model))
        *before, (_, last) = _flattened(name, model)
        inner = cls.of(last)
        return inner._replace(steps=before + inner.steps)

    @property
    def machine(self) -> Machine:
        if not hasattr(self.svm, "_machine"):
            kind = type(self.svm)
            raise Inexpressible(f"{kind.__module__}.{kind.__name__} is not an SVM of leansvm")
        machine = self.svm._machine()
        if callable(machine.kernel.name):
            raise Inexpressible("it cannot hold a callable kernel")
        intercepts = machine.intercepts * self.factor + self.shift
        return replace(machine, weights=machine.weights * self.factor, intercepts=intercepts)


def _flattened(name: str, model: Any) -> list[tuple[str, Any]]:
    if type(model) is not Pipeline:
        return [] if model in (None, "passthrough") else [(name, model)]
    return [inner for each in model.steps for inner in _flattened(*each)]


def stage_of(name: str, step: Any) -> Stage:
    """What a fitted scaler or PCA does."""
    kind = type(step)
    if not is_pca(step) and kind not in (AutoScaler, StandardScaler, MinMaxScaler, MaxAbsScaler):
        raise Inexpressible(f"it cannot hold a {kind.__name__}, which is the step {name!r}")
    check_is_fitted(step)
    zeros, span, projection = np.zeros(step.n_features_in_), None, None
    if is_pca(step):
        spreads = np.sqrt(step.explained_variance_).clip(np.finfo(float).eps) if step.whiten else 1
        offset, divisor, projection = step.mean_, zeros + 1, step.components_.T / spreads
    elif kind is AutoScaler:
        offset, divisor = step.offset_, step.scale_
    elif kind is StandardScaler:
        offset = step.mean_ if step.with_mean else zeros
        divisor = step.scale_ if step.with_std else zeros + 1
    elif kind is MinMaxScaler:
        offset, divisor = -step.min_ / step.scale_, 1 / step.scale_
    else:
        offset, divisor = zeros, step.scale_
    if getattr(step, "clip", False):
        low, high = getattr(step, "feature_range", (-1, 1))
        span = float(low), float(high)
    return Stage(Affine(offset.astype(float), divisor.astype(float)), span, projection)
