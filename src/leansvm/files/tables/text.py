"""A table in text: CSV, TSV and the like. DuckDB parses it, with the layout that we give it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from leansvm.files.tables import cells
from leansvm.files.tables.columns import Spelling, as_dates
from leansvm.files.tables.database import Connection, first_line, literal
from leansvm.files.tables.layout import find_layout, is_value
from leansvm.files.tables.records import SPACES, Record, bounded_lines, head_records, records
from leansvm.files.tables.settings import Settings
from leansvm.files.tables.table import Column, Schema
from leansvm.files.tables.wide import wide_columns

# DuckDB's plan for n columns takes as long as Python's reading of this many times n^2 bytes.
_WIDE, _PLANNING = 300, 20
_HEAD_LINES = 300
_HEAD_SIZE = 2**18
_MARK = "\ufeff"
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d.*)?)?")
_TOTALS = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
# DuckDB and `records` must agree on which rows are blank, so this is what str.strip leaves.
_NOT_SPACE = r"[^\pZ\t-\r\x1c-\x1f\x85]"
_GAP = literal(f"(?i) *({'|'.join(map(re.escape, sorted(cells.GAPS)))}) *")


def text_encoding(start: bytes, given: str | None) -> str:
    """The codec for a file. With each of these, a byte-order mark stays in the text."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    return marks.get(start[:2]) or (given or "utf-8").removesuffix("-sig")


def _head(path: Path, encoding: str) -> str:
    """The first lines of a text file. Bytes that are not text are left for the parser to report."""
    lines, size = [], 0
    with path.open(encoding=encoding, errors="replace", newline="") as text:
        for line in bounded_lines(text):
            lines.append(line)
            size += len(line)
            if len(lines) >= _HEAD_LINES or (size > _HEAD_SIZE and len(lines) >= 10):
                break
    return "".join(lines)


def check_is_text(head: str) -> None:
    if "\0" in head:
        raise ValueError(
            "it has zero bytes, so it is not text in UTF-8, and it is not IDX, .npz or "
            "Parquet; for text in UTF-16, give --encoding utf-16-le"
        )


class TextFile:
    """One file of text, which `path` holds uncompressed."""

    format = "text"

    def __init__(
        self,
        database: Connection,
        path: Path,
        encoding: str,
        settings: Settings,
        like: Schema | None,
    ) -> None:
        self._database, self._path, self._encoding = database, path, encoding
        head = _head(path, encoding)
        check_is_text(head)
        if re.match(r'\s*(\[\s*)?\{\s*"', head):
            raise ValueError("it is JSON; save it as CSV or Parquet")
        self.layout = layout = find_layout(head, settings.separator, settings.header, like)
        self.names, self.named = layout.names, layout.header is not None
        self.notes = [
            f"Skipped {len(layout.titles)} line{'s' * (len(layout.titles) > 1)} above the table, "
            f"from {title.text.strip()[:40]!r}."
            for title in layout.titles[:1]
        ]
        if layout.units:
            self.notes.append(f"Skipped line {layout.units.line}, which holds units.")
        sample = (cell for row in layout.rows[:50] for cell in row.cells[:200])
        self._given_decimal, marks = settings.decimal, cells.decimal_marks(sample)
        doubtful = layout.separator == ";" or (len(marks) > 1 and layout.separator != ",")
        likely = next(iter(marks)) if len(marks) == 1 else None
        self.spelling = Spelling(likely_decimal=likely, doubtful_point=doubtful)
        # Each line of predictions must belong to a row of the file, even to one of empty cells.
        self._keeps_empty, self._has_totals = like is not None, False
        self._has_totals = self._ends_in_totals()
        self.notes += ["Skipped the last row, which holds totals."] * self._has_totals
        self._parsed: tuple[Path, str, int] | None = None
        self._separator = " " if layout.separator == SPACES else layout.separator
        # DuckDB knows no runs of spaces, and takes a quotation mark after two spaces for text.
        awkward = r"(?m)^ |\t|  " if layout.separator == SPACES else r'  "|\t "| \t"'
        if (
            encoding == "utf-8"
            and not (layout.titles or layout.units)
            and not re.search(awkward, head)
        ):
            header = layout.header
            # DuckDB would skip more than a header whose quotation marks are out of place.
            sign = re.escape(self._separator)
            simple = re.compile(rf'(?:(?: ?"[^"\r\n]*"|[^"\r\n{sign}]*)(?:{sign}|\r\n?|\n))*+')
            if header is None or (header.line == 1 and simple.fullmatch(header.text)):
                self._parsed = path, self._separator, int(self.named)

    def _ends_in_totals(self) -> bool:
        """Whether the last row starts with the word Total, and cannot be a row of data."""
        with self._path.open("rb") as stream:
            stream.seek(max(0, self._path.stat().st_size - _HEAD_SIZE) // 4 * 4)
            lines = stream.read().decode(self._encoding, "replace").splitlines()
        last = head_records("\n".join(lines[-20:]), self.layout.separator)[-1:]
        if len(self.layout.rows) < 3 or not last or not _TOTALS.fullmatch(last[0].cells[0]):
            return False
        word, *figures = last[0].cells
        mark = self._given_decimal or self.spelling.likely_decimal or "."
        sums, terms, firsts = np.zeros(len(figures)), np.zeros(len(figures)), set()
        for row, _ in pairwise(self.records()):
            numbers = np.nan_to_num(
                [cells.number(cell, mark) for cell in row.cells[1 : len(sums) + 1]]
            )
            sums[: len(numbers)] += numbers
            terms[: len(numbers)] += numbers != 0
            firsts.add(
                None
                if is_value(row.cells[0]) or cells.is_gap(row.cells[0])
                else row.cells[0].lower()
            )
        adds_up = np.isclose(
            [cells.number(cell, mark) for cell in figures], sums, rtol=1e-3, atol=0
        )
        return word.lower() not in firsts and bool(
            firsts == {None} or np.any(adds_up & (terms > 1))
        )

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        """Some columns. Where a cell is unlike those of the first rows, a number is infinite."""
        kinds = {at: ("categories", "") if at in as_text else self._guess(at) for at in places}
        if len(self.names) > _WIDE and _PLANNING * len(self.names) ** 2 > self._path.stat().st_size:
            return wide_columns(self._even_rows(), kinds)
        if self._parsed is not None:
            try:
                return self._load(kinds, *self._parsed)
            except self._database.Error:
                pass  # Rewriting the rows evens out line ends, or finds the line at fault.
        self._parsed = self._rewritten(), ",", 0
        try:
            return self._load(kinds, *self._parsed)
        except self._database.Error as error:
            raise ValueError(first_line(error)) from error

    def _guess(self, place: int) -> tuple[str, str]:
        """The kind that DuckDB can cast a column to, by its first cells, and its decimal mark.

        The mark is "" while it is open, so that only whole numbers are safe.
        """
        texts = (row.cells[place] for row in self.layout.rows)
        first = list(islice((text for text in texts if not cells.is_gap(text)), 20))
        if first and all(map(_ISO_DATE.fullmatch, first)):
            return "dates", ""
        mark = self._given_decimal or cells.decimal_mark(first[:5]) or self.spelling.likely_decimal
        mark = mark or ("" if self.spelling.doubtful_point else ".")
        plain = re.compile(rf"(?!0\d)[+-]?\d*[{mark}\d]?\d*(?<=\d)([eE][+-]?\d+)?", re.ASCII)
        return "numbers" if all(map(plain.fullmatch, first)) else "categories", mark

    def _load(
        self, kinds: dict[int, tuple[str, str]], path: Path, separator: str, skip: int
    ) -> list[Column]:
        columns = [f"s{place}" for place in range(len(self.names))]
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        values = [_cast(columns[place], *kind) for place, kind in kinds.items()]
        filled = f"regexp_matches(concat({', '.join(columns)}), {literal(_NOT_SPACE)})"
        values.append(f"(CASE WHEN s0 BETWEEN '!' AND '~' THEN true ELSE {filled} END)::DOUBLE")
        chosen = ", ".join(f"{value} AS c{at}" for at, value in enumerate(values))
        query = (
            f"SELECT {chosen} FROM read_csv({literal(path)}, auto_detect = false, header = false, "
            f"skip = {skip}, delim = {literal(separator)}, quote = '\"', escape = '\"', "
            "compression = 'none', strict_mode = true, hive_partitioning = false, "
            f"columns = {{{types}}})"
        )
        wanted = [kind for kind, _ in kinds.values()]
        *found, marks = self._database.fetch(
            query, [kind if kind == "categories" else "numbers" for kind in [*wanted, "marks"]]
        )
        rows = np.flatnonzero(np.asarray(marks))[: -1 if self._has_totals else None]
        whole = len(rows) and (self._keeps_empty or rows[-1] + 1 == len(rows))
        kept: list[Any] = [column[slice(rows[-1] + 1) if whole else rows] for column in found]
        return [
            as_dates(column) if kind == "dates" and not np.isinf(column).any() else column
            for column, kind in zip(kept, wanted, strict=True)
        ]

    def _rewritten(self) -> Path:
        """The rows as plain CSV in UTF-8."""
        path = self._database.scratch()
        with path.open("w", encoding="utf-8", newline="") as target:
            csv.writer(target).writerows(self._even_rows())
        return path

    def _even_rows(self) -> Iterator[list[str]]:
        width = len(self.names)
        for line, _, row in self.records():
            if not any(row):
                row = [""] * width
            if len(row) < width or any(row[width:]):
                raise ValueError(
                    f"line {line}: it has {len(row):,} cell{'s' * (len(row) > 1)}, but the "
                    f"table has {width:,} columns, separated by {self._separator!r} "
                    "(--separator changes that)"
                )
            yield row[:width]

    def records(self) -> Iterator[Record]:
        """The rows of data."""
        above = [*self.layout.titles, *filter(None, [self.layout.header, self.layout.units])]
        rows = records(self._lines(), self.layout.separator, empty=self._keeps_empty)
        found = _up_to_last_filled(row for row in rows if not above or row.line > above[-1].line)
        return (row for row, _ in pairwise(found)) if self._has_totals else found

    def _lines(self) -> Iterator[str]:
        with self._path.open(encoding=self._encoding, newline="") as text:
            try:
                yield from bounded_lines(text)
            except UnicodeError:
                content = self._path.read_bytes().decode(self._encoding, "replace")
                before = io.StringIO(content.partition("\ufffd")[0] + ".", newline="")
                raise ValueError(
                    f"line {sum(1 for _ in before)}: the text is not {self._encoding.upper()}; "
                    "give its encoding, such as --encoding cp1252 for CSV from Excel on Windows"
                ) from None

    def joined(self, rows: Iterable[str]) -> bytes:
        """A file like this one, with its header and rows as they were written."""
        line_end = re.search(r"\r\n?|\n|$", self.layout.rows[0].text[-2:])
        lines = [header.text, *rows] if (header := self.layout.header) else rows
        end = line_end[0] if line_end and line_end[0] else "\n"
        text = "".join(line if line.endswith(("\n", "\r")) else line + end for line in lines)
        with self._path.open(encoding=self._encoding) as source:
            return (_MARK * (source.read(1) == _MARK) + text).encode(self._encoding)

    def locate(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"line {next(islice(self.records(), row, None)).line}"


def _up_to_last_filled(rows: Iterator[Record]) -> Iterator[Record]:
    waiting = []
    for row in rows:
        waiting.append(row)
        if any(row.cells):
            yield from waiting
            waiting.clear()


def _cast(column: str, kind: str, mark: str) -> str:
    """SQL for a column's values."""
    if kind == "categories":
        return f"coalesce({column}, '')"
    if kind == "dates":
        # The cast that knows of zones is the slower one.
        plain = f"strlen({column}) <= 16 OR {column} LIKE '____-__-_____:__:__'"
        local, zoned = (
            f"floor(epoch(try_cast({column} AS {as_})))" for as_ in ("TIMESTAMP", "TIMESTAMPTZ")
        )
        value = f"CASE WHEN {plain} THEN {local} ELSE {zoned} END"
        value = f"CASE WHEN instr({column}, '-') > 4 THEN {value} END"
    else:
        text = column if mark == "." else f"replace({column}, '.', 'x')"
        text = f"replace({text}, ',', '.')" if mark == "," else text
        # A leading zero may make a code, which is for the reader to judge.
        value = f"CASE WHEN {column} NOT BETWEEN '00' AND '0:' THEN try_cast({text} AS DOUBLE) END"
    gap = f"{column} IS NULL OR regexp_full_match({column}, {_GAP})"
    return f"coalesce({value}, CASE WHEN {gap} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END)"


def text_excerpt(files: Sequence[TextFile], rows: np.ndarray) -> bytes:
    """The header and some rows of files, as they were written."""
    wanted = set(rows.tolist())
    every = (record.text for file in files for record in file.records())
    texts = {row: text for row, text in enumerate(every) if row in wanted}
    return files[0].joined(texts[row] for row in rows.tolist())
