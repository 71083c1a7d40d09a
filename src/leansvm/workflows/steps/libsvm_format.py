"""Making sure, before training, that LIBSVM's format will hold the model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import make_pipeline

from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.svc import SVC
from leansvm.files import Dataset, Table, TableEncoder
from leansvm.formats.libsvm.export import to_libsvm
from leansvm.words import listing, note
from leansvm.workflows.options.common import MultiClass, Scale, Task
from leansvm.workflows.options.train import TrainOptions

_REMEDY = "scale the file first, as with svm-scale, and give --scale none"


def check_options(options: TrainOptions) -> None:
    """Refuse options that the format has no place for."""
    obstacles = {
        "--pca: it has no place for a projection": options.pca is not None,
        "--probability: LIBSVM would give other probabilities and classes": options.probability,
        "--multi-class ovr: it has pairs of classes only": options.multi_class == MultiClass.ovr,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise ValueError(f"--format libsvm cannot hold {obstacle}")


def feature_columns(table: Table) -> list[str]:
    return [name for name, kind in TableEncoder().fit(table).schema().kinds.items() if kind]


def numbers_of(table: Table, names: list[str]) -> np.ndarray:
    return np.asarray(Table({name: table.columns[name] for name in names}))


def as_numbers(data: Dataset) -> Dataset:
    """The rows of a table as plain numbers, since the format has no place for an encoding."""
    if not isinstance(data.X, Table):
        return data
    names = feature_columns(data.X)

    def matrix(X: Any) -> np.ndarray:
        if not isinstance(X, Table):
            raise ValueError("the test rows are no table, but the training rows are")
        return numbers_of(X, names)

    try:
        test = data.test and replace(data.test, X=matrix(data.test.X))
        data = replace(data, X=matrix(data.X), test=test)
    except ValueError as error:
        raise ValueError(f"--format libsvm needs a table of numbers alone: {error}") from None
    note(f"The features are numbered from 1, in this order: {listing(names)}.")
    return data


def suited(options: TrainOptions, data: Dataset) -> TrainOptions:
    """The options, with a scaling that can be folded into the model if the user left it open."""
    blank = sparse.csr_array((2, data.X.shape[1]))
    if options.task == Task.classify and data.y is not None:
        classes = np.unique(data.y)
        if (options.l1 is not None or options.vectors) and len(classes) > 2:
            kind = "a compressed" if options.vectors else "an --l1"
            raise ValueError(f"--format libsvm holds {kind} model of two classes only")
        to_libsvm(SVC().fit(blank, classes[[0, -1]]), None)

    # The writer knows what it can fold, so it is asked about a model that takes no time to fit.
    kernel = "linear" if options.l1 is not None else str(options.kernel or "rbf")
    scaler = AutoScaler(options.scale.value).fit(data.X)
    try:
        to_libsvm(make_pipeline(scaler, SVC(kernel=kernel).fit(blank, [0, 1])), None)
    except ValueError:
        problem = f"--format libsvm cannot hold this scaling of each column with --kernel {kernel}"
        if options.scale != Scale.auto:
            raise ValueError(f"{problem}: use --scale max, or {_REMEDY}") from None
        warnings.warn(
            f"{problem}, so this uses --scale max. If that costs accuracy, {_REMEDY}", stacklevel=2
        )
        return replace(options, scale=Scale.max)
    return options
