"""Setting up the trial in which `select` and `compare` score their rows."""

from dataclasses import replace

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.files.labels import as_classes
from leansvm.selection.curves import Trial
from leansvm.workflows.options.common import ModelOptions, Task
from leansvm.workflows.steps import models
from leansvm.workflows.steps.dependence import splitter_of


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


def make_trial(data: Dataset, preparation: Pipeline, options: ModelOptions, seed: int) -> Trial:
    """A trial on the training and test rows, after a preparation fitted to the training rows."""
    assert data.y is not None and data.test is not None and data.test.y is not None
    train = preparation.transform(data.X), data.y
    test = preparation.transform(data.test.X), as_classes(data.test.y, np.unique(data.y))
    return Trial(models.estimator(options, data.X), *train, *test, random_state=seed)
