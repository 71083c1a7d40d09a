"""Tables from what Python users hold: data frames, dictionaries of columns and arrays."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.files.tables import column_names
from leansvm.files.tables.cells import CellError, number_text
from leansvm.files.tables.columns import Spelling, feature, identifiers, interpret
from leansvm.files.tables.table import Column, Origin, Schema, Table, Text
from leansvm.model.matrices import well_formed


def is_numeric(X: Any) -> bool:
    """Whether these rows are a plain array of finite numbers, which needs no encoding."""
    if sparse.issparse(X) or hasattr(X, "columns") or isinstance(X, Mapping):
        return sparse.issparse(X)
    array = np.asarray(X)
    return array.dtype.kind in "biuf" and not np.isnan(array).any()


def lacks_labels(y: Any) -> bool:
    """Whether some of these labels are None, NaN or the like."""
    labels = np.ravel(np.asarray(y, None if hasattr(y, "__array__") else object))
    if labels.dtype.hasobject:
        return not all(map(_text, set(labels.tolist())))
    return labels.dtype.kind == "f" and bool(np.isnan(labels).any())


class FrameFile:
    """Columns in memory, for the reader of tables. Labels `y` are one more, named `target`."""

    format, spelling = "frame", Spelling()
    #: The column of the labels, if they were given apart and as text.
    apart: str | None = None

    def __init__(self, X: Any, y: Any, like: Schema | None) -> None:
        stored, self.named = _stored(X, like)
        column_names.check_width(len(stored))
        self.chosen, self.notes, self.target = _categorical(stored), list[str](), None
        _check_lengths(stored)
        if y is not None:
            self.target = self._add_labels(stored, y, like)
        self.names, self._values = list(stored), list(stored.values())

    def _add_labels(self, stored: dict[str, Any], y: Any, like: Schema | None) -> str:
        """Return the name of their column."""
        count, labels = len(next(iter(stored.values()))), np.asarray(y)
        if labels.shape not in ((count,), (count, 1)):
            raise ValueError(f"y must hold a label for each of {count:,} rows, not {labels.shape}")
        own = str(getattr(y, "name", None) or "label")
        # Labels that were taken from the frame and left in it must not be a feature too.
        if own not in stored or not np.array_equal(
            np.asarray(stored[own], str), labels.astype(str)
        ):
            own = column_names.distinct([*stored, (like and like.origin.target) or own])[-1]
        stored[own] = labels.ravel() if labels.ndim > 1 else y
        if any(isinstance(label, str) for label in labels.ravel()[:100].tolist()):
            self.chosen.add(own)
            self.apart = own
        return own

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        found = {place: _column(self._values[place], place in as_text) for place in places}
        for place in as_text & found.keys():
            found[place], _ = interpret(
                self.names[place], found[place], self.spelling, "categories"
            )
        return [found[place] for place in places]

    def locate(self, row: int) -> str:
        return f"row {row + 1}"


def _categorical(stored: dict[str, Any]) -> set[str]:
    """A data frame can say that a column holds categories, whatever they look like."""
    return {name for name, each in stored.items() if str(getattr(each, "dtype", "")) == "category"}


def as_table(X: Any) -> Table:
    """Rows to train on, with each column as the kind that it shows."""
    if isinstance(X, Table):
        return X
    stored, named = _stored(X)
    column_names.check_width(len(stored))
    chosen = _categorical(stored)
    columns, orders = {}, {}
    for name, values in stored.items():
        columns[name], order = _read(
            name, _column(values), "categories" if name in chosen else None, Spelling()
        )
        if order:
            orders[name] = order
    _check_lengths(columns)
    origin = Origin(tuple(columns), None, named)
    return Table(columns, identifiers(columns, chosen), frozenset(), orders, origin)


def columns_for(X: Any, schema: Schema) -> dict[str, Column]:
    """The columns that a model uses. Categories that are stored as numbers stay so."""
    stored, named = _stored(X, schema)
    names = list(stored)
    try:
        if named and (schema.origin.named or set(schema.kinds) & set(names)):
            found = column_names.by_name(schema, names)
        elif len(names) == len(schema.kinds):
            found = dict(zip(schema.kinds, names, strict=True))
        else:
            found = column_names.by_position(schema, names, None)
    except ValueError as error:
        raise ValueError(f"X does not suit the model: {error}") from None
    columns = {}
    for name, kind in schema.stored_kinds.items():
        values = stored[found[name]]
        flags = kind == "numbers" and str(getattr(values, "dtype", "")) == "bool"
        column = _column(np.asarray(values, float) if flags else values, kind == "categories")
        if kind != "categories":
            column, _ = _read(
                name,
                column,
                kind,
                Spelling(likely_dates=schema.date_orders.get(name), utc=schema.utc),
            )
        columns[name] = column
    _check_lengths(columns)
    return columns


def _read(
    name: str, column: Column, kind: str | None, spelling: Spelling
) -> tuple[Column, str | None]:
    try:
        return feature(name, column, spelling, kind)
    except CellError as error:
        # The reader's remedies are options that a data frame does not have.
        cause = error.cause.rpartition("; ")[0] or error.cause
        remedy = "" if kind else "; convert the column to the type that you mean, such as category"
        raise ValueError(f"row {error.row + 1} of X: {cause}{remedy}") from None


def _stored(X: Any, like: Schema | None = None) -> tuple[dict[str, Any], bool]:
    """The columns by name, and whether the names are the user's."""
    if isinstance(X, Table):
        return dict(X.columns), True
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        X = {key: [row.get(key) for row in X] for key in dict.fromkeys(chain.from_iterable(X))}
    if isinstance(X, Mapping):
        keys, columns = list(X), list(X.values())
    elif hasattr(X, "columns"):
        keys = list(getattr(X, "column_names", X.columns))
        columns = [each for _, each in X.items()] if hasattr(X, "items") else [X[k] for k in keys]
    else:
        rows = well_formed(X).toarray() if sparse.issparse(X) else X
        rows = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
        if rows.ndim != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {rows.shape}")
        keys, columns = list(range(rows.shape[1])), list(np.asarray(rows).T)
    if like and not like.origin.named and set(keys) == set(range(len(keys))):
        keys, columns = sorted(keys), [columns[place] for place in np.argsort(keys)]
    named = keys != list(range(len(keys)))
    names = column_names.distinct(map(str, keys)) if named else column_names.numbered(len(keys))
    return dict(zip(names, columns, strict=True)), named


def _column(values: Any, as_text: bool = False) -> Column:
    if isinstance(values, Text):
        return values
    # NumPy would turn a list of words and NaN into words.
    array = np.atleast_1d(np.asarray(values, None if hasattr(values, "__array__") else object))
    if array.ndim != 1:
        raise ValueError(f"a column must have one dimension, but its shape is {array.shape}")
    if array.dtype.kind in "iuf":
        return array.astype(float, copy=False)
    if array.dtype.kind == "M":
        return array.astype("datetime64[s]", copy=False)
    if array.dtype.kind == "m" and not as_text:
        return array / np.timedelta64(1, "s")
    items = array.tolist()
    if {type(item) for item in items} <= {int, float, np.float64, type(None)}:
        return np.array(items, dtype=float)
    return Text.of(map(_text, items))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return number_text(float(cell))
    text = cell.decode() if isinstance(cell, bytes) else str(cell)
    if cell is None or (text in ("<NA>", "NaT") and not isinstance(cell, str)):
        return ""
    return text.strip()


def _check_lengths(columns: dict[str, Any]) -> None:
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise ValueError(f"the columns of X differ in length: {min(lengths)} to {max(lengths)}")
