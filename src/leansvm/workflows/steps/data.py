"""Reading the rows that a command trains on or asks a model about."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from leansvm.estimators.steps import steps_of
from leansvm.files import Dataset, Table, TableEncoder, read
from leansvm.files.labels import (
    FEW_CLASSES,
    MAX_CLASSES,
    as_known,
    label_texts,
    respelt,
    rows_of_classes,
    spelt,
    typed_like,
)
from leansvm.files.libsvm_text import align
from leansvm.files.sources import name_of
from leansvm.files.tables.column_names import choose_all, numbered
from leansvm.files.tables.table import MAX_COLUMNS, Origin, Schema
from leansvm.formats.libsvm.estimators import LibsvmEstimator
from leansvm.words import listing, note, quietly
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.common import DataOptions, Task, TrainingOptions, ValidationOptions
from leansvm.workflows.steps.dependence import in_time, with_copies_grouped
from leansvm.workflows.steps.description import task_of
from leansvm.workflows.steps.doubtful import with_free_text, with_trends
from leansvm.workflows.steps.leaks import without_row_counters


class _Needs(NamedTuple):
    """What later rows must be like, for a model or for the rows that it will be trained on."""

    task: Task
    classes: np.ndarray | None
    n_features: int
    first_index: int | None
    encoder: TableEncoder | None
    #: Without an encoder, the columns' names, if the model was trained on a data frame.
    names: list[str] | None = None
    #: Whether the rows may have any width, as for a model of LIBSVM.
    open_ended: bool = False
    #: Whether the rows are kernel values, which a serial number may precede.
    serial: bool = False

    def schema(self) -> Schema:
        if self.encoder is not None:
            return self.encoder.schema()
        *names, label = numbered(self.n_features + 1)
        names = self.names or names
        origin = Origin((*names, label), label, self.names is not None)
        return Schema(dict.fromkeys(names, "numbers"), origin, {})


def read_training(source: Source, options: TrainingOptions, task: Task = Task.classify) -> Dataset:
    """Read rows that suit the task, with test rows that match them, if any."""
    return checked_training(_read(source, options, task, None), name_of(source), options, task)


def checked_training(data: Dataset, source: str, options: TrainingOptions, task: Task) -> Dataset:
    """The rest of `read_training`, for rows that have been read."""
    if not isinstance(data.X, Table):
        splitting = options.table_settings().keys() & {"group", "time"}
        _refuse_table_options(
            options.table_settings() if options.test is None else splitting, source
        )
    every_class = None if data.y is None or task == Task.regress else np.unique(data.y)
    data = _keep_classes(data, source, options, require_all=True)
    if task == Task.classify:
        check_classes(data, source)
    elif task == Task.regress:
        check_targets(_labels(data, source), source)
    if data.X.shape[1] == 0:
        raise ValueError(f"{source} has labels but no features")
    data = _examined(data, options, task)
    encoder = TableEncoder().fit(data.X) if isinstance(data.X, Table) else None
    for line in encoder.notes() if encoder else []:
        note(line)

    needs = _Needs(
        task,
        every_class,
        data.X.shape[1],
        data.first_index,
        encoder,
        serial=data.serials is not None,
    )
    name = f"the test set of {source}" if options.test is None else name_of(options.test, "test")
    if options.test is not None:
        test = _read_for_model(options.test, name, options, needs)
    elif data.test is not None:
        test = _match(data.test, name, options, needs)
    else:
        return data
    if task != Task.outliers:
        _labels(test, name)
        if (rows := labelled_rows(test, name)) is not None:
            test = test.take(rows)
        if test.X.shape[0] == 0:
            raise ValueError(f"no row of {name} has a label")
    if task == Task.regress:
        check_targets(_labels(test, name), name)
    elif task == Task.classify and test.settings is not None and every_class is not None:
        test = replace(test, y=as_known(_labels(test, name), every_class))
    return replace(data, test=test, files=data.files + test.files)


def _examined(data: Dataset, options: TrainingOptions, task: Task) -> Dataset:
    """Settle how the rows are split, and which doubtful columns are features."""
    if task == Task.outliers or not isinstance(options, ValidationOptions):
        return with_free_text(data, options, task)
    if isinstance(data.X, Table):
        kept = choose_all(options.numbers or [], data.X.origin.columns, None)
        data = without_row_counters(data, task, kept)
    if data.times is None and not options.shuffle and options.group is None:
        data = in_time(data)
    data = with_copies_grouped(with_free_text(data, options, task))
    return with_trends(data, options, task)


def read_to_send(source: str, options: DataOptions) -> tuple[Dataset, np.ndarray]:
    """Read a sensor's rows and their labels, which may all be of one class."""
    data = _read(source, options, Task.classify, None)
    if not isinstance(data.X, Table):
        _refuse_table_options(options.table_settings(), source)
    data = _keep_classes(data, source, options, require_all=False)
    return data, spelt(_labels(data, source), data.spellings)


def labels_for(task: Task, options: DataOptions) -> str | None:
    """How `read` is to take the labels."""
    if task == Task.outliers and options.classes is None and options.target is None:
        return None
    return "numbers" if task == Task.regress else "auto"


def _read(source: Source, options: DataOptions, task: Task, like: Schema | None) -> Dataset:
    labels = labels_for(task, options)
    settings = options.table_settings()
    if like is not None:  # Only training rows are split.
        settings = {name: each for name, each in settings.items() if name not in ("group", "time")}
    data = read(source, options.first_index, like=like, labels=labels, **settings)
    for line in data.notes:
        note(line if like is None else f"{name_of(source)}: {line}")
    if labels is None and like is None and isinstance(data.X, Table):
        note("Every column is a feature; --target or --drop leaves out a label.")
    return data


def _refuse_table_options(given: Iterable[str], name: str) -> None:
    for option in given:
        raise ValueError(f"--{option} is for tables, and {name} is not one")


def check_classes(data: Dataset, name: str) -> None:
    """Refuse labels that are no classes."""
    classes = np.unique(_labels(data, name))
    if len(classes) < 2:
        raise ValueError(
            f"{name} has only one class ({label_texts(classes)[0]}); a classifier needs at least "
            "two, and train --task outliers needs none"
        )
    target = data.X.origin.target if isinstance(data.X, Table) else None
    if target and classes.dtype.kind == "f":
        raise ValueError(
            f"the label {target!r} of {name} is a quantity, with {len(classes):,} values such as "
            f"{classes[len(classes) // 2]:g}: use train --task regress, another --target, "
            f"or --categories {target!r} if they are classes"
        )
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        raise ValueError(
            f"{name} has labels such as {fractions[0]:g}, but classes must be whole numbers or "
            "text; for regression, use train --task regress"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            + ("Is --target right? " if target else "")
            + "For regression, use train --task regress"
        )
    if not target or target in data.X.literal or len(classes) <= FEW_CLASSES:
        return
    if 2 * len(classes) > len(data.X):
        raise ValueError(
            f"the label {target!r} of {name} has {len(classes):,} values in {len(data.X):,} rows: "
            f"give another --target, or --categories {target!r} if they are classes"
        )
    if classes.dtype.kind == "i":
        note(f"{target!r} has {len(classes):,} classes; for a quantity, use train --task regress.")


def check_targets(y: np.ndarray, name: str) -> None:
    """Refuse labels that regression cannot use."""
    if y.dtype.kind not in "biuf":
        raise ValueError(f"{name} has labels such as {str(y[0])!r}, but regression needs numbers")


def labelled_rows(data: Dataset, name: str) -> np.ndarray | None:
    """The rows that can be scored, with a note, or None if that is all of them."""
    if data.y is None or data.settings is None:
        return None
    missing = np.isnan(data.y) if data.y.dtype.kind == "f" else data.y == ""
    if not missing.any():
        return None
    if not missing.all():
        note(f"{name}: {missing.sum():,} of {len(missing):,} rows have no label to be scored by.")
    return np.flatnonzero(~missing)


def read_to_predict(
    source: Source,
    options: DataOptions,
    model: BaseEstimator,
    first_index: int | None,
    tests: bool = True,
) -> Dataset:
    """Read rows in the form that a saved model takes: of a set with both, its `tests` or others."""
    steps = steps_of(model)
    first = steps[0]
    encoder = first if isinstance(first, TableEncoder) else None
    names = [*first.feature_names_in_] if hasattr(first, "feature_names_in_") else None
    classes, foreign = getattr(steps[-1], "classes_", None), isinstance(model, LibsvmEstimator)
    needs = _Needs(
        task_of(steps[-1]), classes, first.n_features_in_, first_index, encoder, names, foreign
    )
    needs = needs._replace(
        serial=not foreign and getattr(steps[-1], "kernel", None) == "precomputed"
    )
    data = _read_for_model(source, name := name_of(source), options, needs, tests)
    if data.settings is None:
        _refuse_table_options(options.table_settings(), name)
    elif names:
        warnings.filterwarnings("ignore", "X does not have valid feature names")
    if foreign:
        # As in svm-predict, an index means the same in both files.
        stated = options.first_index if data.first_index is None else data.first_index
        model.set_params(first_index=first_index if stated is None else stated)
    elif sparse.issparse(data.X) and not all(get_tags(step).input_tags.sparse for step in steps):
        return replace(data, X=data.X.toarray())
    return data


def read_more(source: Path, options: DataOptions, like: Dataset, preparation: Pipeline) -> Dataset:
    """Read further training rows, and keep those that have a wanted label. There may be none."""
    first, classes = preparation[0], np.unique(_labels(like, "the data"))
    encoder = first if isinstance(first, TableEncoder) else None
    needs = _Needs(Task.classify, classes, like.X.shape[1], like.first_index, encoder)
    with quietly():
        data = _read_for_model(source, str(source), replace(options, classes=None), needs)
        if (rows := labelled_rows(data, str(source))) is not None:
            data = data.take(rows)
    y = _labels(data, str(source))
    if data.settings is not None and (y := as_known(y, classes)).dtype.kind == "U":
        y = typed_like(y, classes)
    data = replace(data, y=y)
    return data if options.classes is None else data.take(np.flatnonzero(np.isin(y, classes)))


def _read_for_model(
    source: Source, name: str, options: DataOptions, needs: _Needs, tests: bool = True
) -> Dataset:
    """Read rows with a model's columns."""
    # No table is as wide as some sparse data, and naming all its columns would take long.
    narrow = needs._replace(n_features=min(needs.n_features, MAX_COLUMNS + 1))
    data = _read(source, options, needs.task, narrow.schema())
    if data.test is not None and tests:
        note(f"Using the test rows of {name}.")
        data = replace(data.test, files=data.files)
    return _match(data, name, options, needs)


def _match(data: Dataset, name: str, options: DataOptions, needs: _Needs) -> Dataset:
    if isinstance(data.X, Table):
        if data.y is not None and needs.classes is not None:
            data = replace(data, y=respelt(data.y, needs.classes))
        if needs.encoder is not None:
            if unknown := needs.encoder.unknown_categories(data.X):
                examples = listing(f"{texts[0]!r} in {each!r}" for each, texts in unknown.items())
                note(f"{name} has categories that the model did not learn, such as {examples}.")
        else:
            try:
                data = replace(data, X=np.asarray(data.X))
            except ValueError as error:
                raise ValueError(f"{name}: {error}, which this model cannot fill") from None
    elif not needs.open_ended:
        data = _with_width(data, name, options, needs)
    return _keep_classes(data, name, options, require_all=False)


def _with_width(data: Dataset, name: str, options: DataOptions, needs: _Needs) -> Dataset:
    first_index = needs.first_index if options.first_index is None else options.first_index
    width, n_features = data.X.shape[1], needs.n_features
    if data.first_index is None:
        if width != n_features:
            raise ValueError(
                f"{name} has the wrong width: {width} features, but the model has {n_features}"
            )
        return data
    if needs.serial and data.first_index == 0 and first_index != 0:
        data = replace(data, X=data.X[:, 1:], first_index=1)
    if first_index is None and data.first_index == 1 and width < n_features:
        warnings.warn(
            f"{name} does not show whether its indices start at 0 or 1; assuming 1 "
            "(--first-index settles it)",
            stacklevel=2,
        )
    return align(data, n_features, first_index)


def _keep_classes(data: Dataset, name: str, options: DataOptions, *, require_all: bool) -> Dataset:
    if options.classes is None:
        return data
    kept = rows_of_classes(_labels(data, name), options.classes, require_all=require_all)
    return data.take(np.flatnonzero(kept))


def _labels(data: Dataset, name: str) -> np.ndarray:
    if data.y is not None:
        return data.y
    if data.settings is not None:
        raise ValueError(f"{name} has no labels: it lacks the label column of the training rows")
    raise ValueError(
        f"{name} has no labels (the start of each line, the array y, or an IDX labels file)"
    )
