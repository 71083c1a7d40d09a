"""Scoring a model, on rows that it was neither trained nor tuned on."""

import sys
import warnings
from dataclasses import replace

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.estimators.fitting.progress import steps_bar
from leansvm.estimators.metrics import STRETCHES, Answers
from leansvm.estimators.pipelines import MAX_ROWS
from leansvm.files import Dataset
from leansvm.workflows.options.common import Task
from leansvm.workflows.steps import models
from leansvm.workflows.steps.dependence import splitter_of
from leansvm.workflows.steps.measures import Evaluation, flagged

MAX_CROSS_VALIDATED = 5000
# Each fold repeats the whole search.
MAX_NESTED = 1000
# A fifth of a weighted class of fewer rows gives too rough a score to judge a search by. Five
# searches on this share of the rows then cost as much as one on a fifth less than all.
_RARE, _SEARCHED = 1000, 0.4

#: A model of some rows, and their places among all.
type Near = tuple[Pipeline, np.ndarray] | None


def on_test_rows(model: Pipeline, plan: models.Plan, data: Dataset) -> Evaluation:
    """Score the model on the test rows. An outlier detector can do without them."""
    task, rows = plan.options.task, data.test or data
    if task == Task.outliers:
        return flagged(model.predict(rows.X), "test" if data.test else "training")
    answers = plan.aim.answers(model, rows, plan.options.report is not None)
    return Evaluation(task, plan.aim, answers, "test", None, [(model, rows)])


def validated(plan: models.Plan, data: Dataset) -> tuple[Evaluation, Near]:
    """Score models that are made from parts of the rows. Return the last one too."""
    options, splitter = plan.options, splitter_of(data, plan.options.task)
    # Calibration and tuning hold rows out in their turn.
    least = 2 if options.probability or options.searches else 1
    if data.times is not None:
        kind, splits = "latest", splitter.held_out(least)
        # A cluster would train on all rows but the held-out ones of a sample, later ones too.
        plan = plan._replace(fit=models.fit_in_memory)
    elif len(splitter.strata) <= (MAX_NESTED if options.searches else MAX_CROSS_VALIDATED):
        kind, splits = "cross-validated", splitter.folds(least)
    elif options.searches and plan.class_weight and _rarest(splitter.strata) < _RARE:
        kind, splits = "cross-validated", splitter.folds(least)
        rows = min(len(splitter.strata), options.tune_rows or MAX_ROWS)
        plan = plan._replace(options=replace(options, tune_rows=max(10, int(_SEARCHED * rows))))
    else:
        kind, splits = "held-out", splitter.held_out(least)
    if not splits:
        return Evaluation(options.task), None

    trials, several = [], len(splits) > 1
    with steps_bar("Cross-validating", len(splits), several and sys.stderr.isatty()) as advance:
        for train, test in splits:
            rest, asked = data.take(train), data.take(test)
            if options.kernel == "precomputed":
                rest, asked = (replace(each, X=each.X[:, train]) for each in (rest, asked))
            try:
                trials.append((models.fit_model(plan, rest, quiet=several)[0], asked))
            except ValueError as error:  # The model of all rows may still be worth having.
                warnings.warn(f"A part of the rows could not be fitted. {error}", stacklevel=2)
                return Evaluation(options.task), None
            advance()
    answers = Answers.joined(
        [plan.aim.answers(*each, options.report is not None) for each in trials]
    )
    blocks = splitter.take(np.concatenate([test for _, test in splits])).blocks(STRETCHES)
    return Evaluation(options.task, plan.aim, answers, kind, blocks, trials), (trials[-1][0], train)


def _rarest(labels: np.ndarray) -> int:
    return int(np.unique(labels, return_counts=True)[1].min())
