"""The rows of a table in text, with the lines that they stand on."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

#: The separator that stands for any run of spaces and tabs.
SPACES = "spaces"


class Record(NamedTuple):
    """A row that is not blank."""

    #: Where it starts, counted from 1.
    line: int
    #: As it was written, with its line end.
    text: str
    cells: list[str]


def records(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Record]:
    """Split lines, the first of which has the number `first`, into rows."""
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
            if any(cells):
                trailing = separator == SPACES and not cells[-1] and text.rstrip()[-1] != '"'
                yield Record(first, text, cells[: len(cells) - trailing])
            first += len(taken)
            taken.clear()
    except csv.Error:
        raise ValueError(f"line {first}: a quotation mark opens a cell and never closes") from None


def head_records(head: str, separator: str) -> list[Record]:
    """The rows of the start of a file, as far as they can be split."""
    found = []
    try:
        for record in records(io.StringIO(head, newline=""), separator):
            found.append(record)
    except ValueError:
        pass  # The head may end inside a cell, or this may be the wrong separator.
    return found
