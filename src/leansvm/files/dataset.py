"""The record that every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from leansvm.files.tables.settings import Settings
from leansvm.model.matrices import Matrix


@dataclass(frozen=True)
class Dataset:
    """Rows and labels, with their values as stored.

    Attributes
    ----------
    X : ndarray, CSR matrix or Table of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,) or None
        None where the source has no labels.
    test : Dataset or None
        The source's own test rows.
    first_index : int or None
        For LIBSVM text, the feature index that column 0 stands for.
    files : tuple of Path
        The files that were read, so that callers can avoid writing over them.
    format : {"text", "parquet", "libsvm", "idx", "npz"} or None
        The format of the first of `files`, or None for rows that were not read from a file.
    positions : ndarray or None
        Where each row stood in the source, counted from 0, once some have been left out.
    notes : tuple of str
        A line for each choice that the reader made about a table.
    settings : Settings or None
        How a table was read, for `write_rows`.
    n_parts : int
        How many of `files` hold the rows of a table.
    image_shape : tuple of int or None
        The shape of each row before it was flattened, if the source stores images.
    spellings : dict
        How a table wrote those labels that Python writes otherwise, such as 1.0 or TRUE.
    serials : ndarray or None
        For a kernel matrix in LIBSVM text, each row's number from 1, which names its column.
    groups : ndarray or None
        A number for each row. Rows with the same one belong together, as a patient's do.
    times : ndarray or None
        A number for each row that rises with time.
    kept : dict
        Columns of a table as they were written, as `Text`, or as numbers if they were stored so.

    Examples
    --------
    >>> Dataset(np.eye(2), np.array([1, 7])).test is None
    True
    """

    X: Any
    y: np.ndarray | None
    test: Dataset | None = None
    first_index: int | None = None
    files: tuple[Path, ...] = ()
    format: str | None = None
    positions: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    settings: Settings | None = None
    n_parts: int = 1
    image_shape: tuple[int, ...] | None = None
    spellings: dict[Any, str] = field(default_factory=dict)
    serials: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    kept: dict[str, Any] = field(default_factory=dict)

    @property
    def metadata(self) -> dict[str, Any]:
        """What a model file keeps, so that later files are read and written as this one was."""
        return {"first_index": self.first_index} | (
            {"spellings": self.spellings} if self.spellings else {}
        )

    def take(self, rows: np.ndarray) -> Dataset:
        """Keep the rows with these indices, and remember where they stood in the source."""
        own = {name: getattr(self, name) for name in ("X", "y", "serials", "groups", "times")}
        taken = {name: each[rows] for name, each in own.items() if each is not None}
        kept = {name: column[rows] for name, column in self.kept.items()}
        positions = rows if self.positions is None else self.positions[rows]
        return replace(self, **taken, kept=kept, positions=positions)


def is_image_shape(shape: Sequence[int]) -> bool:
    """Whether this is a height and a width, perhaps with 1, 3 or 4 channels after them."""
    return (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))) and min(shape[:2]) > 1


def check_arrays(
    X: Matrix, y: np.ndarray | None, files: tuple[Path, ...], format: str | None
) -> Dataset:
    """Make a data set of stored arrays, with each image flattened to a row."""
    name = files[0] if files else "the data"
    if X.dtype.kind not in "biuf" or X.ndim < 2:
        raise ValueError(f"{name}: expected rows of numbers, found {X.dtype} of shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: its shape is {X.shape}")
    shape = X.shape[1:] if is_image_shape(X.shape[1:]) else None
    X = X.reshape(count := X.shape[0], -1)
    if y is not None:
        if y.shape not in ((count,), (count, 1)):
            raise ValueError(f"{name} has {count} rows, but labels of shape {y.shape}")
        y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    for part, values in (("a value", X if isinstance(X, np.ndarray) else None), ("the label", y)):
        if values is not None and values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.nonzero(~np.isfinite(values))[0][0] + 1
            raise ValueError(f"{name}, row {row}: {part} is NaN or infinite")
    return Dataset(X, y, files=files, format=format, image_shape=shape)
