"""Every public classification set, split, cut to a size and scaled as the command line would."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import Data
from leansvm.estimators.scaling import AutoScaler
from leansvm.workflows.options.common import TrainingOptions
from leansvm.workflows.steps.data import read_training

MAX_CATEGORIES = 50  # a text column with more is a name or an identifier


def load_set(name: str, folder: Path, rows: int) -> Data:
    """Return at most `rows` training rows and as many test rows, in the order of their files."""
    X, y, X_test, y_test = SETS[name](folder)
    random = np.random.default_rng(0)
    train, test = (np.sort(random.permutation(len(part))[:rows]) for part in (y, y_test))
    scale = AutoScaler().fit(X[train]).transform
    return Data(scale(X[train]), y[train], scale(X_test[test]), y_test[test])


def _split(X: Any, y: np.ndarray, in_time: bool = False) -> Data:
    """Hold out a quarter: the last rows of a stream, and else random ones."""
    ranks = np.arange(len(y)) if in_time else np.random.default_rng(0).permutation(len(y))
    held = ranks >= 0.75 * len(y)
    return Data(X[~held], y[~held], X[held], y[held])


def _files(folder: Path, train: str, test: str | None = None) -> Data:
    data = read_training(str(folder / train), TrainingOptions(test=test and str(folder / test)))
    return Data(data.X, data.y, data.test.X, data.test.y) if data.test else _split(data.X, data.y)


def _libsvm(folder: Path, files: tuple[str, ...]) -> Data:
    return _files(folder / "libsvm", *files)


def _table(
    folder: Path,
    files: tuple[str, ...],
    target: str | int,
    ignored: tuple[str, ...] = (),
    in_time: bool = False,
    **layout: Any,
) -> Data:
    """Read a training file and any test files. Categories become 0/1 columns, gaps medians."""
    import pandas

    parts = [pandas.read_csv(folder / file, skipinitialspace=True, **layout) for file in files]
    frame = pandas.concat(parts, ignore_index=True).drop(columns=list(ignored))
    y = frame.pop(target).astype(str).str.rstrip(".").to_numpy(str)
    words = frame.select_dtypes(exclude="number")
    frame = frame.drop(columns=words.columns[words.nunique() > MAX_CATEGORIES])
    X = pandas.get_dummies(frame).to_numpy(float)
    size = len(parts[0])
    data = Data(X[:size], y[:size], X[size:], y[size:]) if parts[1:] else _split(X, y, in_time)
    medians = np.nanmedian(data.X, axis=0)
    X, X_test = (np.where(np.isnan(rows), medians, rows) for rows in (data.X, data.X_test))
    return data._replace(X=X, X_test=X_test)


_LIBSVM_FILES = {
    "sector": ("sector.scale.bz2", "sector.t.scale.bz2"),
    "reuters": ("reuters.bz2", "reuters.t.bz2"),
    "letter": ("letter.scale.gz", "letter.scale.t.gz"),
    "usps": ("usps.gz", "usps.t.gz"),
    "covtype": ("covtype.gz",),
    "a9a": ("a9a.gz", "a9a.t.gz"),
    "w8a": ("w8a.gz",),
    "ijcnn1": ("ijcnn1.bz2", "ijcnn1.t.bz2"),
    "cod-rna": ("cod-rna_std.gz",),
    "skin": ("skin_nonskin_scale.gz",),
    "svmguide1": ("svmguide1", "svmguide1.t"),
    "heart_scale": ("heart_scale",),
    "leu": ("leu.gz",),
}
_OCCUPANCY = tuple(
    f"streams/occupancy/{name}.txt" for name in ("datatraining", "datatest", "datatest2")
)
_TABLES: dict[str, dict[str, Any]] = {
    "occupancy": {"files": _OCCUPANCY, "target": "Occupancy"},
    "elec": {"files": ("streams/elec.csv.gz",), "target": "class", "in_time": True},
    "shuttle": {
        "files": ("tables/shuttle.trn", "tables/shuttle.tst"),
        "target": 9,
        "sep": " ",
        "header": None,
    },
    "adult": {"files": ("tables/adult.data", "tables/adult.test"), "target": "income"},
    "bank": {"files": ("tables/bank.csv",), "target": "y", "sep": ";"},
    "wine": {"files": ("tables/winequality-red.csv",), "target": "quality", "sep": ";"},
    "titanic": {
        "files": ("tables/titanic.csv",),
        "target": "Survived",
        "ignored": ("PassengerId",),
    },
    "penguins": {"files": ("tables/penguins.csv",), "target": "species"},
    "penguins-raw": {
        "files": ("tables/penguins-raw.csv",),
        "target": "Species",
        "ignored": ("Sample Number", "Date Egg", "Comments"),
    },
}

SETS: dict[str, Callable[[Path], Data]] = {
    "mnist": partial(_files, train="mnist"),
    **{name: partial(_libsvm, files=files) for name, files in _LIBSVM_FILES.items()},
    **{name: partial(_table, **layout) for name, layout in _TABLES.items()},
}
