"""Reading the rows that a command trains on or asks a model about."""

import warnings
from dataclasses import replace

import numpy as np

from leansvm.cli.labels import label_texts, rows_of_classes
from leansvm.cli.options import DataOptions
from leansvm.cli.output import note
from leansvm.files import Dataset, read
from leansvm.files.libsvm_text import align

# One-vs-one training solves a problem for each pair: half a million at this limit.
MAX_CLASSES = 1000


def read_training(source: str, test_source: str | None, options: DataOptions) -> Dataset:
    """Read labelled rows of at least two classes, with test rows that match them, if any."""
    data = _keep_classes(read(source, options.first_index), source, options, require_all=True)
    classes = np.unique(_labels(data, source))
    if len(classes) < 2:
        label = label_texts(classes)[0]
        raise ValueError(f"{source} has only one class ({label}); training needs at least two")
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        raise ValueError(
            f"{source} has labels such as {fractions[0]:g}, which look like a regression target; "
            "classes must be whole numbers or text"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"{source} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}")
    if data.X.shape[1] == 0:
        raise ValueError(f"{source} has labels but no features")

    n_features = data.X.shape[1]
    if test_source is not None:
        test = read_for_model(test_source, options, n_features, data.first_index)
    elif data.test is not None:
        test = _match(data.test, f"the test set of {source}", options, n_features, None)
    else:
        return data
    _labels(test, test_source or f"the test set of {source}")
    return replace(data, test=test, files=data.files + test.files)


def read_for_model(
    source: str, options: DataOptions, n_features: int, first_index: int | None
) -> Dataset:
    """Read rows with a model's columns. Of a set that has test rows, these are the test rows."""
    data = read(source, options.first_index)
    if data.test is not None:
        note(f"Using the test rows of {source}.")
        data = replace(data.test, files=data.files)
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
