"""Setting up the trial in which `select` and `compare` score their rows."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.files.labels import as_classes
from leansvm.model.matrices import as_dense
from leansvm.selection.curves import Trial
from leansvm.selection.random import random_rows
from leansvm.words import note
from leansvm.workflows.options.common import Task, ValidationOptions
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps import models
from leansvm.workflows.steps.dependence import splitter_of
from leansvm.workflows.steps.weighing import settled

# So many rows show well enough whether a class needs weights.
_WEIGHED_ROWS = 30_000
# A trial takes thousands of small sets of rows, which costs more from a narrow sparse matrix.
_NARROW, _DENSE_CELLS = 150, 10_000_000


def plan_for(options: ValidationOptions, data: Dataset) -> models.Plan:
    """The class weights, C and main score that `train` would take."""
    assert data.y is not None
    shared = {field.name: getattr(options, field.name) for field in fields(ValidationOptions)}
    if len(data.y) > _WEIGHED_ROWS:
        codes = np.unique(data.y, return_inverse=True)[1]
        data = data.take(np.sort(random_rows(codes, _WEIGHED_ROWS, np.random.default_rng(0))))
    plan = settled(TrainOptions(**shared), data, models.fit_in_memory).plan
    if plan.class_weight and options.class_weight is None:
        note("A class needs balanced weights; --class-weight none goes without them.")
    return plan


def estimator_for(plan: models.Plan, data: Dataset) -> Any:
    return models.estimator(plan.options, data.X).set_params(class_weight=plan.class_weight)


def hold_out(data: Dataset) -> Dataset | None:
    """Make a stratified fifth of the rows the test rows, unless every class has only one row."""
    for rest, held in splitter_of(data, Task.classify).held_out():
        return replace(data.take(rest), test=data.take(held))
    return None


def with_test_rows(data: Dataset) -> Dataset:
    """The data if it has test rows, and else with some held out."""
    if (split := data if data.test else hold_out(data)) is None:
        raise ValueError("no row can be held out, since every class has only one; give --test")
    return split


def make_trial(data: Dataset, preparation: Pipeline, plan: models.Plan, seed: int) -> Trial:
    """A trial on the training and test rows, after a preparation fitted to the training rows."""
    assert data.y is not None and data.test is not None and data.test.y is not None
    X, X_test = preparation.transform(data.X), preparation.transform(data.test.X)
    if max(X.shape[0], X_test.shape[0]) * X.shape[1] <= _DENSE_CELLS and X.shape[1] <= _NARROW:
        X, X_test = as_dense(X), as_dense(X_test)
    y_test = as_classes(data.test.y, np.unique(data.y))
    return Trial(estimator_for(plan, data), X, data.y, X_test, y_test, seed, *plan.aim.judge)
