"""Reading the rows that a command trains on or asks a model about."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from leansvm.cli.description import steps_of
from leansvm.cli.labels import label_texts, rows_of_classes
from leansvm.cli.options import DataOptions, Task
from leansvm.cli.output import note
from leansvm.files import Dataset, read
from leansvm.files.libsvm_text import align
from leansvm.files.model_import import LibsvmEstimator

# One-vs-one training solves a problem for each pair: half a million at this limit.
MAX_CLASSES = 1000


def read_training(
    source: str, test_source: str | None, options: DataOptions, task: Task = Task.classify
) -> Dataset:
    """Read rows that suit the task, with test rows that match them, if any."""
    data = _keep_classes(read(source, options.first_index), source, options, require_all=True)
    if task == Task.classify:
        _check_classes(np.unique(_labels(data, source)), source)
    elif task == Task.regress:
        check_targets(_labels(data, source), source)
    if data.X.shape[1] == 0:
        raise ValueError(f"{source} has labels but no features")

    n_features, name = data.X.shape[1], test_source or f"the test set of {source}"
    if test_source is not None:
        test = _read_for_model(test_source, options, n_features, data.first_index)
    elif data.test is not None:
        test = _match(data.test, name, options, n_features, None)
    else:
        return data
    if task == Task.classify:
        _labels(test, name)
    elif task == Task.regress:
        check_targets(_labels(test, name), name)
    return replace(data, test=test, files=data.files + test.files)


def _check_classes(classes: np.ndarray, name: str) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{name} has only one class ({label_texts(classes)[0]}); a classifier needs at least "
            "two, and train --task outliers needs none"
        )
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        raise ValueError(
            f"{name} has labels such as {fractions[0]:g}, but classes must be whole numbers or "
            "text; for regression, use train --task regress"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "For regression, use train --task regress"
        )


def check_targets(y: np.ndarray, name: str) -> None:
    """Refuse labels that regression cannot use."""
    if y.dtype.kind not in "biuf":
        raise ValueError(f"{name} has labels such as {str(y[0])!r}, but regression needs numbers")


def read_to_predict(
    source: str, options: DataOptions, model: Any, first_index: int | None
) -> Dataset:
    """Read rows in the form that a saved model takes."""
    if isinstance(model, LibsvmEstimator):
        # As in svm-predict, an index means the same in both files, and any width will do.
        data = _read_for_model(source, options, None, None)
        stated = options.first_index if data.first_index is None else data.first_index
        model.set_params(first_index=first_index if stated is None else stated)
        return data
    steps = steps_of(model)
    data = _read_for_model(source, options, steps[0].n_features_in_, first_index)
    if sparse.issparse(data.X) and not all(get_tags(step).input_tags.sparse for step in steps):
        return replace(data, X=data.X.toarray())
    return data


def _read_for_model(
    source: str, options: DataOptions, n_features: int | None, first_index: int | None
) -> Dataset:
    """Read rows with a model's columns, if it has a width. Of a set with test rows, read those."""
    data = read(source, options.first_index)
    if data.test is not None:
        note(f"Using the test rows of {source}.")
        data = replace(data.test, files=data.files)
    if n_features is None:
        return _keep_classes(data, source, options, require_all=False)
    return _match(data, source, options, n_features, first_index)


def _match(
    data: Dataset, name: str, options: DataOptions, n_features: int, first_index: int | None
) -> Dataset:
    if options.first_index is not None:
        first_index = options.first_index
    width = data.X.shape[1]
    if data.first_index is not None:
        if first_index is None and data.first_index == 1 and width < n_features:
            warnings.warn(
                f"{name} does not show whether its indices start at 0 or 1; assuming 1 "
                "(--first-index settles it)",
                stacklevel=2,
            )
        data = align(data, n_features, first_index)
    elif width != n_features:
        raise ValueError(
            f"{name} has the wrong width: {width} features, but the model has {n_features}"
        )
    return _keep_classes(data, name, options, require_all=False)


def _keep_classes(data: Dataset, name: str, options: DataOptions, *, require_all: bool) -> Dataset:
    if options.classes is None:
        return data
    kept = rows_of_classes(_labels(data, name), options.classes, require_all=require_all)
    return data.take(np.flatnonzero(kept))


def _labels(data: Dataset, name: str) -> np.ndarray:
    if data.y is None:
        raise ValueError(
            f"{name} has no labels (the start of each line, the array y, or an IDX labels file)"
        )
    return data.y
