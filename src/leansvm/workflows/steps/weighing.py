"""Settling the class weights: the user's, or balanced ones where a class would go unfound."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leansvm.estimators.metrics import Judge, standard_error
from leansvm.files import Dataset
from leansvm.files.labels import place_of_label
from leansvm.model.metric import Metric
from leansvm.workflows.options.common import Task
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps.evaluation import Near, validated
from leansvm.workflows.steps.measures import Aim, Evaluation
from leansvm.workflows.steps.models import Fitter, Plan

# Up to this ratio of the classes' sizes, balanced weights change next to nothing.
_EVEN = 1.5
# The least gain in balanced accuracy that is clear: in itself, and in standard errors.
_GAIN, _ERRORS = 0.03, 1.65
# Weights let a model learn its few rare rows by heart, so they are tried with this C too.
_GENTLE_COST = 0.1
_BALANCED = Judge(Metric.balanced_accuracy)


class Settled(NamedTuple):
    plan: Plan
    #: The validation of exactly this plan, if that has been done.
    found: tuple[Evaluation, Near] | None = None
    #: If weights were tried: the scores without them and with them.
    comparison: dict[str, Any] | None = None


def settled(options: TrainOptions, data: Dataset, fit: Fitter) -> Settled:
    """The plan for these options. It depends on the training rows alone."""
    if options.task != Task.classify:
        return Settled(Plan(options, fit, Aim.of(options, None, np.empty(0), False)))
    classes, sizes = np.unique(np.asarray(data.y), return_counts=True)
    plain = Plan(options, fit, Aim.of(options, classes, sizes, False))
    weighted = Plan(options, fit, Aim.of(options, classes, sizes, True), "balanced")
    if named := options.named_weights():
        places = [place_of_label(label, classes, "--class-weight") for label in named]
        weights = dict(zip(classes[places].tolist(), named.values(), strict=True))
        return Settled(weighted._replace(class_weight=weights))
    if options.class_weight is not None:
        return Settled(weighted if options.class_weight == "balanced" else plain)
    if (
        options.metric == Metric.accuracy
        or options.cost == np.inf
        or sizes.max() <= _EVEN * sizes.min()
    ):
        return Settled(plain)
    return _compared(plain, weighted, data)


def _compared(plain: Plan, weighted: Plan, data: Dataset) -> Settled:
    options = plain.options
    # The weights are settled on the exact model, at the untuned parameters and one PCA size.
    if simpler := options.searches or options.vectors:
        size = str(options.pca_sizes()[-1]) if options.pca else None
        options = replace(options, tune=False, tune_rows=None, pca=size, vectors=None)

    def tried(plan: Plan, **changes: float) -> Settled:
        trial = plan._replace(options=replace(options, **changes))  # type: ignore[arg-type]
        return Settled(trial, validated(trial, data))

    def final(chosen: Settled, plan: Plan) -> Settled:
        return Settled(plan, None, chosen.comparison) if simpler else chosen

    first = tried(plain)
    if not _misses_a_class(first):
        return final(first, plain)
    best = tried(weighted)
    if options.cost is None and options.nu is None and options.l1 is None:
        gentle = tried(weighted, cost=_GENTLE_COST)
        best = gentle if _clearly_beats(gentle, best) else best
    comparison = {"none": _summary(first), "balanced": _summary(best)}
    if _clearly_beats(best, first):
        return final(best._replace(comparison=comparison), weighted)
    return final(first._replace(comparison=comparison), plain)


def _evaluation(trial: Settled) -> Evaluation:
    assert trial.found is not None
    return trial.found[0]


def _misses_a_class(trial: Settled) -> bool:
    if (answers := _evaluation(trial).answers) is None:
        return False
    sizes, _, right = answers.counts()
    return bool(np.any(2 * right < sizes))


def _clearly_beats(trial: Settled, rival: Settled) -> bool:
    ours, theirs = _evaluation(trial).answers, _evaluation(rival).answers
    if ours is None or theirs is None:
        return theirs is None

    def gain(rows: np.ndarray | slice) -> float:
        return _BALANCED(ours.take(rows)) - _BALANCED(theirs.take(rows))

    error = standard_error(gain, len(ours.truth), _evaluation(trial).blocks)
    return gain(slice(None)) >= max(_GAIN, _ERRORS * error)


def _summary(trial: Settled) -> dict[str, Any]:
    scores = _evaluation(trial).scores()
    found = {name: scores[name] for name in ("accuracy", "balanced_accuracy")}
    return found | {"C": trial.plan.options.cost}
