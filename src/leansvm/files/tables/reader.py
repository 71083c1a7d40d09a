"""Reading the files of a table into features and labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from leansvm.files.dataset import Dataset
from leansvm.files.labels import SKIPPED, are_classes, missing_labels, typed_labels
from leansvm.files.tables import column_names
from leansvm.files.tables.cells import CellError, is_number
from leansvm.files.tables.column_names import choose, choose_all, choose_in_order
from leansvm.files.tables.columns import Spelling, feature, identifiers, interpret
from leansvm.files.tables.settings import Settings
from leansvm.files.tables.table import (
    Column,
    NoRows,
    Origin,
    Schema,
    Table,
    Text,
    as_times,
    joined,
    kind_of,
)
from leansvm.files.tables.text import TextFile
from leansvm.words import quoted


class File(Protocol):
    """A table in one file, or in memory."""

    #: What `write_rows` needs to know of it. Only "text" has no types of its own.
    format: str
    names: list[str]
    #: Whether the names are its own.
    named: bool
    notes: list[str]
    #: What it shows of how numbers are written.
    spelling: Spelling

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        """Some columns. A cell that does not fit among numbers or dates is infinite."""

    def locate(self, row: int) -> str:
        """Where a row stands, for a message."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put a file's name before the faults that are found in it."""
    try:
        yield
    except ValueError as error:
        link = "," if str(error).startswith(("line ", "row ")) else ":"
        raise ValueError(f"{path}{link} {error}") from error


class TableReader:
    """Reads files with the same columns as one table."""

    def __init__(self, files: dict[Path, File], settings: Settings) -> None:
        self._files, self._settings = files, settings
        self._path, self._first = next(iter(files.items()))
        self._names, self._notes = self._first.names, list(self._first.notes)
        for path, file in list(files.items())[1:]:
            self._notes += [f"{path}: {line}" for line in file.notes]
        self._spellings: dict[Any, str] = {}
        self._utc = True
        self._sizes: list[int] = []
        #: Where each row stands in the files, once some have been skipped.
        self._positions: np.ndarray | None = None
        self._orders: dict[str, str] = {}
        for path, file in files.items():
            if type(file) is not type(self._first) or file.names != self._names:
                raise ValueError(f"{path} does not have the format and columns of {self._path}")

    def read(self, like: Schema | None, labels: str | None) -> Dataset:
        return self._for_model(like, labels) if like else self._for_training(labels)

    def _for_training(self, labels: str | None) -> Dataset:
        """Read each column as what it shows, and skip the rows without a label."""
        settings, names = self._settings, self._names
        with blaming(self._path):
            dropped = choose_all(settings.drop, names, "--drop")
            literal = choose_all(settings.categories, names, "--categories")
            lenient = choose_all(settings.numbers, names, "--numbers")
            prose = choose_all(settings.text, names, "--text")
            if both := literal & lenient:
                raise ValueError(f"{quoted(both)} cannot be both --categories and --numbers")
            target = self._target(labels, dropped)
            if both := prose & {*literal, *lenient, target}:
                raise ValueError(f"{quoted(both)} cannot be --text and something else too")
            group, time = (
                None if given is None else choose(given, names, option)
                for given, option in ((settings.group, "--group"), (settings.time, "--time"))
            )
            if target is not None and target in (group, time):
                raise ValueError(f"the label {target!r} cannot be the --group or the --time")
            features = [name for name in names if name not in (target, group, *dropped)]
            if not features:
                raise ValueError(
                    f"it has no column of features, only {quoted(names)}; if its cells are "
                    "not split where they should be, give --separator"
                )
        kinds = dict.fromkeys(literal | prose, "categories") | dict.fromkeys(lenient, "numbers")
        as_text = (
            literal
            | prose
            | ({target} if target and self._may_be_classes(target, labels) else set())
        )
        if target and self._first.format == "frame":  # Labels in memory keep their type.
            as_text.discard(target)
        columns, y = self._fetch([*features, *filter(None, [target])], as_text), None
        if target is not None:
            y = self._labels(target, columns.pop(target), labels, kinds.get(target))
            if self._positions is not None:
                columns = {name: column[self._positions] for name, column in columns.items()}
        columns = {
            name: self._interpret(name, column, kinds.get(name), name in lenient)
            for name, column in columns.items()
        }
        origin = Origin(tuple(names), target, self._first.named)
        found = identifiers(columns, kinds)
        table = Table(columns, found, frozenset(literal), self._orders, origin)
        data = self._dataset(table.with_prose(prose - dropped), y)
        return replace(
            data,
            groups=None if group is None else self._groups(group),
            times=None if time is None else self._times(time),
        )

    def _used_rows(self, name: str, as_text: bool) -> Column:
        column = self._fetch([name], {name} if as_text else set())[name]
        return column if self._positions is None else column[self._positions]

    def _groups(self, name: str) -> np.ndarray:
        """A row without a group is a group of its own."""
        column = self._used_rows(name, as_text=True)
        assert isinstance(column, Text)
        alone = missing_labels(column, literal=False)
        return np.where(alone, len(column.values) + np.arange(len(column)), column.codes)

    def _times(self, name: str) -> np.ndarray:
        column = self._interpret(name, self._used_rows(name, as_text=False), None, False)
        if isinstance(column, Text) or np.isnan(column).all():
            raise ValueError(f"--time: {name!r} holds neither dates nor numbers")
        return as_times(column)

    def _for_model(self, like: Schema, labels: str | None) -> Dataset:
        """Read every row, with the columns that a model uses, as the kinds that it learnt."""
        with blaming(self._path):
            sources, target = self._sources(like)
        used = like.stored_kinds
        lenient = choose_all(self._settings.numbers, self._names, None)
        self._utc = like.utc
        by_us = {"categories"} | (
            {"dates"} if not like.utc and self._first.format != "parquet" else set()
        )
        as_text = {sources[name] for name, kind in used.items() if kind in by_us}
        wanted = [sources[name] for name in used]
        if target is not None and labels is not None:
            wanted.append(target)
            as_text |= {target} if labels != "numbers" else set()
        stored = self._fetch(wanted, as_text)
        columns = {}
        for name, kind in used.items():
            source, order = sources[name], like.date_orders.get(name)
            columns[name] = self._interpret(source, stored[source], kind, source in lenient, order)
        y = None
        if target in stored:
            column = stored[target]
            if labels == "numbers":
                column = self._interpret(target, column, "numbers", target in lenient)
            y = column.values.astype(str)[column.codes] if isinstance(column, Text) else column
        return replace(self._dataset(Table(columns, origin=like.origin), y), kept=self._kept())

    def _kept(self) -> dict[str, Any]:
        """In a file with types, the numbers stay numbers."""
        with blaming(self._path):
            names = choose_in_order(self._settings.keep, self._names, "--keep")
        if not names:
            return {}
        texts = self._fetch(names, set(names))
        stored = texts if self._first.format == "text" else self._fetch(names, set())
        for name, column in stored.items():
            # Large whole numbers would lose digits as floats.
            if (
                not isinstance(column, Text)
                and kind_of(column) == "numbers"
                and not np.any(abs(column) > 2**53)
            ):
                texts[name] = column
        return texts

    def _target(self, labels: str | None, dropped: set[str]) -> str | None:
        if self._settings.target is not None:
            target = choose(self._settings.target, self._names, "--target")
            if target in dropped:
                raise ValueError(f"{target!r} cannot be both --target and in --drop")
            return target
        special = self._settings.group, self._settings.time
        dropped = dropped | choose_all(
            [each for each in special if each is not None], self._names, None
        )
        others = [name for name in self._names if name not in dropped]
        if labels is None or not others:
            return None
        self._notes.append(f"The label is the last column, {others[-1]!r}; --target changes that.")
        return others[-1]

    def _may_be_classes(self, target: str, labels: str | None) -> bool:
        """Whether the spelling of the labels will matter, which saves parsing the text twice."""
        if labels == "numbers" or not isinstance(self._first, TextFile):
            return False
        place, rows = self._names.index(target), self._first.layout.rows
        return 2 * len({row.cells[place] for row in rows}) <= len(rows)

    def _sources(self, like: Schema) -> tuple[dict[str, str], str | None]:
        """The file's name for each of the model's columns, and for the label."""
        names, given, own = self._names, self._settings.target, like.origin.target
        if self._first.named and like.origin.named:
            sources = column_names.by_name(like, names)
            # A number or a name that was right for the training file need not be so here.
            if given is None or column_names.find(given, like.origin.columns) == own is not None:
                return sources, sources.get(own or "")
            target = choose(given, names, "--target")
            if any(like.kinds.get(name) for name in sources if sources[name] == target):
                raise ValueError(f"--target: {target!r} is a feature of the model")
            return sources, target
        if len(names) not in column_names.layouts(like):
            dropped = choose_all(self._settings.drop, names, None)
            names = [name for name in names if name not in dropped]
        if given is None or column_names.find(given, like.origin.columns) == own is not None:
            sources = column_names.by_position(like, names, None)
            return sources, sources.get(own or "")
        target = choose(given, names, "--target")
        return column_names.by_position(like, names, target), target

    def _fetch(self, wanted: Sequence[str], as_text: set[str]) -> dict[str, Column]:
        """Columns of all files. One that DuckDB cannot cast throughout comes as text."""
        places = {name: place for place, name in enumerate(self._names)}
        parts = []
        for path, file in self._files.items():
            with blaming(path):
                texts = {places[name] for name in as_text}
                parts.append(file.fetch([places[name] for name in wanted], texts))
        self._sizes = [len(part[0]) for part in parts]
        if not sum(self._sizes):
            raise NoRows(f"{self._path} is empty: it has no rows")
        pieces = dict(zip(wanted, zip(*parts, strict=True), strict=True))
        odd = [name for name in wanted if not _is_even(pieces[name])]
        columns = self._fetch(odd, set(odd)) if odd else {}
        return {name: columns[name] if name in columns else joined(pieces[name]) for name in wanted}

    def _labels(
        self, name: str, column: Column, labels: str | None, kind: str | None
    ) -> np.ndarray:
        """The labels of the rows that have one. The others are skipped from here on."""
        typed = self._first.format != "text"
        lenient, kind = kind == "numbers", "numbers" if labels == "numbers" else kind
        if lenient:
            column = self._interpret(name, column, "numbers", True)
        missing = missing_labels(column, kind == "categories")
        if missing.all():
            raise ValueError(f"{self._path}: no row has a label in column {name!r}; see --target")
        if n_missing := int(missing.sum()):
            self._notes.append(SKIPPED.format(n_missing, len(missing)))
            self._positions = np.flatnonzero(~missing)
            column = column[self._positions]
        values = column
        if kind == "numbers" or (not typed and kind is None):
            try:
                values = self._interpret(name, column, kind, False, dated=False)
            except ValueError:
                # Whatever 1,000 stands for, it is a class of its own.
                if (
                    kind
                    or not isinstance(column, Text)
                    or not all(map(is_number, column.values[column.counts > 0]))
                ):
                    raise
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":
            if labels == "numbers" or not are_classes(values):
                return values
            if typed and np.abs(values).max() < 2**53:
                return values.astype(np.int64)
        if not isinstance(column, Text):
            column = self._fetch([name], {name})[name][~missing]
        assert isinstance(column, Text)
        # Labels that are given apart from the rows keep their type.
        literal = kind == "categories" and (
            not typed or name == getattr(self._first, "apart", None)
        )
        y, spellings = typed_labels(column, kind_of(values) == "numbers", literal)
        self._spellings = {} if typed else spellings
        return y

    def _interpret(
        self,
        name: str,
        column: Column,
        kind: str | None,
        lenient: bool,
        order: str | None = None,
        dated: bool = True,
    ) -> Column:
        given = self._settings
        spelling = self._first.spelling._replace(
            decimal=given.decimal, dates=given.dates, likely_dates=order, utc=self._utc
        )
        try:
            found, order = (feature if dated else interpret)(
                name, column, spelling if dated else spelling._replace(dates="dmy"), kind, lenient
            )
        except CellError as error:
            row = error.row if self._positions is None else int(self._positions[error.row])
            for (path, file), size in zip(self._files.items(), self._sizes, strict=True):
                if row < size:
                    raise ValueError(f"{path}, {file.locate(row)}: {error.cause}") from None
                row -= size
            raise
        if order and dated:
            self._orders[name] = order
        return found

    def _dataset(self, X: Table, y: np.ndarray | None) -> Dataset:
        settings, format = self._settings, self._first.format
        if format == "text":
            settings = replace(settings, header=self._first.named)
        return Dataset(
            X,
            y,
            files=tuple(self._files),
            format=format,
            positions=self._positions,
            notes=tuple(self._notes),
            settings=settings,
            n_parts=len(self._files),
            spellings=self._spellings,
        )


def _is_even(pieces: Sequence[Column]) -> bool:
    """Whether the pieces of a column are of one kind, and DuckDB could cast all their cells."""
    return len({kind_of(piece) for piece in pieces}) == 1 and not any(
        isinstance(piece, np.ndarray) and piece.dtype.kind == "f" and np.isinf(piece).any()
        for piece in pieces
    )
