"""The rows of a table in text, with the lines that they stand on."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

#: The separator that stands for any run of spaces and tabs.
SPACES = "spaces"
#: In characters. DuckDB takes as many bytes.
MAX_LINE = 2_000_000


class Record(NamedTuple):
    """A row that is not a blank line."""

    #: Where it starts, counted from 1.
    line: int
    #: As it was written, with its line end.
    text: str
    cells: list[str]


def records(
    lines: Iterable[str], separator: str, first: int = 1, empty: bool = False
) -> Iterator[Record]:
    """Split lines, the first numbered `first`, into rows. Keep `empty` ones if asked."""
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.replace("\t", " ") if separator == SPACES else line

    dialect = {"delimiter": " " if separator == SPACES else separator}
    reader = csv.reader(remembered(), skipinitialspace=separator != " ", **dialect)  # type: ignore
    try:
        for cells in reader:
            text = "".join(taken)
            if len(taken) > 1:
                # Only this strictness tells a quoted line break from a quote that was left open.
                list(csv.reader(taken, strict=True, skipinitialspace=True, **dialect))  # type: ignore
            cells = [cell.strip() for cell in cells]
            if any(cells) or (
                empty and len(cells) > 1 and separator.strip(" ") not in ("", SPACES)
            ):
                trailing = separator == SPACES and not cells[-1] and text.rstrip()[-1] != '"'
                yield Record(first, text, cells[: len(cells) - trailing])
            first += len(taken)
            taken.clear()
    except csv.Error as error:
        cause = "a quotation mark opens a cell and never closes"
        if len(taken) == 1 and "field limit" in str(error):
            cause = f"a cell is longer than the limit of {csv.field_size_limit():,} characters"
        raise ValueError(f"line {first}: {cause}") from None


def bounded_lines(text: TextIO) -> Iterator[str]:
    """The lines of a file without its byte-order mark. One beyond the limit is never read whole."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), start=1):
        if len(line) > MAX_LINE:
            raise ValueError(f"line {number}: it is longer than the limit of 2 MB")
        yield line.removeprefix("\ufeff") if number == 1 else line


def head_records(head: str, separator: str) -> list[Record]:
    """The rows of the start of a file, as far as they can be split."""
    found = []
    try:
        for record in records(io.StringIO(head, newline=""), separator):
            found.append(record)
    except ValueError:
        pass  # The head may end inside a cell, or this may be the wrong separator.
    return found
