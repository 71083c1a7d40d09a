"""A table in text: CSV, TSV and the like. DuckDB parses it, with the layout that we give it."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from leansvm.files import cells
from leansvm.files.database import Database, first_line, literal
from leansvm.files.table import Column, Schema
from leansvm.files.table_layout import find_layout
from leansvm.files.table_records import SPACES, Record, records
from leansvm.files.table_settings import Settings

_HEAD_LINES = 300
_HEAD_SIZE = 2**18
_MARK = "\ufeff"
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d.*)?)?")
_GAPS = ", ".join(map(literal, sorted(cells.GAPS)))


def text_encoding(start: bytes, given: str | None) -> str:
    """The codec for a file. With each of these, a byte-order mark stays in the text."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    return marks.get(start[:2]) or (given or "utf-8").removesuffix("-sig")


def head_of(path: Path, encoding: str) -> str:
    """The first lines of a text file. Bytes that are not text are left for the parser to report."""
    lines, size = [], 0
    with path.open(encoding=encoding, errors="replace", newline="") as text:
        for line in text:
            lines.append(line)
            size += len(line)
            if len(lines) >= _HEAD_LINES or (size > _HEAD_SIZE and len(lines) >= 10):
                break
    return "".join(lines).removeprefix(_MARK)


class TextFile:
    """One file of text, which `path` holds uncompressed."""

    def __init__(
        self, database: Database, path: Path, encoding: str, settings: Settings, like: Schema | None
    ) -> None:
        self._database, self._path, self._encoding = database, path, encoding
        head = head_of(path, encoding)
        if "\0" in head:
            raise ValueError(
                "it is not a table, LIBSVM text, IDX, .npz or Parquet. If it is text in UTF-16, "
                "give --encoding utf-16-le"
            )
        self.layout = layout = find_layout(head, settings.separator, settings.header, like)
        self.names, self.named = layout.names, layout.header is not None
        self.notes = [
            f"Skipped {len(layout.titles)} line{'s' * (len(layout.titles) > 1)} above the table, "
            f"from {title.text.strip()[:40]!r}."
            for title in layout.titles[:1]
        ]
        sample = (cell for row in layout.rows[:50] for cell in row.cells[:200])
        self.decimal = settings.decimal or cells.decimal_mark(sample)
        self.doubtful_point = layout.separator == ";"
        self._parsed: tuple[Path, str, int] | None = None
        self._separator = " " if layout.separator == SPACES else layout.separator
        # DuckDB knows no runs of spaces, and takes a quotation mark after two spaces for text.
        awkward = r"(?m)^ |\t|  " if layout.separator == SPACES else r'  "|\t "| \t"'
        if encoding == "utf-8" and not layout.titles and not re.search(awkward, head):
            header = layout.header
            if header is None or (header.line == 1 and len(header.text.splitlines()) == 1):
                self._parsed = path, self._separator, int(self.named)

    def fetch(self, places: Sequence[int], as_text: set[int]) -> list[Column]:
        """Some columns. Where a cell is unlike those of the first rows, a number is infinite."""
        kinds = {
            place: "categories" if place in as_text else self._guess(place) for place in places
        }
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

    def _guess(self, place: int) -> str:
        """The kind that DuckDB can cast the column to, to judge by its first cells."""
        texts = [row.cells[place] for row in self.layout.rows]
        texts = list(islice((text for text in texts if not cells.is_gap(text)), 20))
        if texts and all(map(_ISO_DATE.fullmatch, texts)):
            return "dates"
        number = rf"[+-]?\d*{re.escape(self._mark())}?\d*(?<=\d)([eE][+-]?\d+)?"
        return "numbers" if all(re.fullmatch(number, text) for text in texts) else "categories"

    def _mark(self) -> str:
        """The decimal mark, or "" while it is open and so only whole numbers are safe."""
        return self.decimal or ("" if self.doubtful_point else ".")

    def _expression(self, column: str, kind: str) -> str:
        if kind == "categories":
            return f"coalesce(trim({column}, ' \t\xa0'), '')"
        if kind == "dates":
            # The first 19 characters leave out the time zone.
            value = f"epoch(try_cast(left(trim({column}), 19) AS TIMESTAMP))"
            value = f"CASE WHEN trim({column}) LIKE '____-__-__%' THEN {value} END"
        else:
            text = column if self._mark() == "." else f"replace({column}, '.', 'x')"
            text = f"replace({text}, ',', '.')" if self._mark() == "," else text
            value = f"try_cast({text} AS DOUBLE)"
        return f"coalesce({value}, unread({column}))"

    def _load(self, kinds: dict[int, str], path: Path, separator: str, skip: int) -> list[Column]:
        columns = [f"c{place}" for place in range(len(self.names))]
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        chosen = ", ".join(f"{self._expression(f'c{at}', kinds[at])} AS c{at}" for at in kinds)
        run = self._database.connection.execute
        run(
            "CREATE OR REPLACE MACRO unread(cell) AS "
            f"CASE WHEN lower(trim(cell)) NOT IN ({_GAPS}) THEN 'inf'::DOUBLE END"
        )
        filled = ", ".join(f"nullif(trim({column}), '')" for column in columns)
        run(
            f"CREATE OR REPLACE TABLE loaded AS SELECT {chosen} FROM read_csv({literal(path)}, "
            f"auto_detect = false, header = false, skip = {skip}, delim = {literal(separator)}, "
            "quote = '\"', escape = '\"', compression = 'none', strict_mode = true, "
            f"hive_partitioning = false, columns = {{{types}}}) "
            f"WHERE coalesce({filled}) IS NOT NULL"
        )
        return self._database.fetch("loaded", {f"c{place}": kinds[place] for place in kinds})

    def _rewritten(self) -> Path:
        """The rows as plain CSV in UTF-8."""
        width, path = len(self.names), self._database.scratch()
        with path.open("w", encoding="utf-8", newline="") as target:
            writer = csv.writer(target)
            for line, _, row in self.records():
                if len(row) < width or any(row[width:]):
                    raise ValueError(
                        f"line {line}: it has {len(row):,} cell{'s' * (len(row) > 1)}, but the "
                        f"table has {width:,} columns, separated by {self._separator!r} "
                        "(--separator changes that)"
                    )
                writer.writerow(row[:width])
        return path

    def records(self) -> Iterator[Record]:
        """The rows of data."""
        above = [*self.layout.titles, *filter(None, [self.layout.header])]
        found = records(self._lines(), self.layout.separator)
        return islice(found, len(above), None)

    def _lines(self) -> Iterator[str]:
        with self._path.open(encoding=self._encoding, newline="") as text:
            try:
                yield text.readline().removeprefix(_MARK)
                yield from text
            except UnicodeError:
                content = self._path.read_bytes().decode(self._encoding, "replace")
                before = io.StringIO(content.partition("\ufffd")[0] + ".", newline="")
                raise ValueError(
                    f"line {sum(1 for _ in before)}: the text is not {self._encoding.upper()}; "
                    "give its encoding, such as --encoding cp1252 for CSV from Excel on Windows"
                ) from None

    def locate(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"line {next(islice(self.records(), row, None)).line}"


def text_excerpt(files: Sequence[TextFile], rows: np.ndarray) -> bytes:
    """The header and some rows of files, as they were written."""
    first, wanted = files[0], set(rows.tolist())
    every = (record.text for file in files for record in file.records())
    texts = {row: text for row, text in enumerate(every) if row in wanted}
    line_end = re.search(r"\r\n?|\n|$", first.layout.rows[0].text[-2:])
    lines = [header.text] if (header := first.layout.header) else []
    lines += [texts[row] for row in rows.tolist()]
    end = line_end[0] if line_end and line_end[0] else "\n"
    text = "".join(line if line.endswith(("\n", "\r")) else line + end for line in lines)
    with first._path.open(encoding=first._encoding) as source:
        return (_MARK * (source.read(1) == _MARK) + text).encode(first._encoding)
