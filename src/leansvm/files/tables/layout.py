"""Working out from the start of a text file where its table begins and how it is split."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from leansvm.files.tables import cells, column_names, dates
from leansvm.files.tables.records import SPACES, Record, head_records
from leansvm.files.tables.table import Schema

# The rarer a sign is inside cells, the earlier it wins a tie.
SEPARATORS = "\t;|,"
_TITLE_ROWS = 30
_COLUMNS_JUDGED = 100


class TextLayout(NamedTuple):
    """The shape of a table in text."""

    separator: str
    names: list[str]
    header: Record | None
    #: The rows above the table.
    titles: list[Record]
    #: The first rows of data, each with a cell for each column.
    rows: list[Record]
    #: A row of units under the header.
    units: Record | None


def find_layout(
    head: str, separator: str | None, header: bool | None, like: Schema | None
) -> TextLayout:
    """The layout of the file that starts with `head`. What the user gave is not None."""
    separator, rows = (separator, head_records(head, separator)) if separator else _split(head)
    if not rows:
        raise ValueError("it has no rows, or its first has a quotation mark that never closes")
    width = _usual_width(rows)
    column_names.check_width(width)
    start, named = _start(rows, width, header, like)
    titles, first, body = rows[:start], rows[start], rows[start + named :]
    for row in titles:
        if len(row.cells) > 1 and all(map(cells.is_number, row.cells)):
            raise ValueError(
                f"line {row.line}: it has {len(row.cells):,} cells, but later rows have {width:,}"
            )
    if not body:
        raise ValueError("it has a header but no rows")

    filled = max(_length(row) for row in rows[start:] if _length(row) <= width or row is first)
    if not named:
        # The cell after a trailing separator is no column, unless the model expects one there.
        width = width if like and width in column_names.layouts(like) else min(width, filled)
        names = column_names.numbered(width)
    else:
        names = [re.sub(r"^# +(?=\S)", "", first.cells[0]), *first.cells[1:]]
        if len(names) == width - 1 and filled == width:  # R writes no name above the row names.
            names = ["", *names]
        elif names[0] == "#" and len(names) == width + 1:  # NumPy writes its header as a comment.
            names, filled = names[1:], width
        names = column_names.distinct(names[:filled])
    width = len(names)
    fitting = [row._replace(cells=row.cells[:width]) for row in body if len(row.cells) >= width]
    units = (
        fitting.pop(0)
        if named and fitting and body[0].line == fitting[0].line and _are_units(fitting)
        else None
    )
    return TextLayout(separator, names, first if named else None, titles, fitting, units)


def _are_units(rows: list[Record]) -> bool:
    """Whether the first row has no value, but words that no later row has, mostly above numbers."""
    first, *below = (row.cells[:_COLUMNS_JUDGED] for row in rows)
    if len(below) < 2 or any(map(is_value, first)):
        return False
    above_values = above_words = 0
    for cell, *column in zip(first, *below, strict=True):
        if _is_word(cell):
            if cell in column:
                return False
            filled = [text for text in column[:20] if not cells.is_gap(text)]
            numeric = bool(filled) and all(map(is_value, filled))
            above_values, above_words = above_values + numeric, above_words + (not numeric)
    # Two cells that both say "error" are more likely a failed reading.
    alike = len(set(filter(_is_word, first))) == 1 and max(map(len, first)) > 4
    return above_values > above_words and not alike


def _length(row: Record) -> int:
    """The number of cells up to the last that is filled."""
    return next(place for place in range(len(row.cells), 0, -1) if row.cells[place - 1])


def _usual_width(rows: list[Record]) -> int:
    # Counting from the end gives a tie to the data, and not to a title.
    widths = Counter(len(row.cells) for row in reversed(rows))
    if len(rows) <= _TITLE_ROWS and widths[len(rows[-1].cells)] > 1:
        return len(rows[-1].cells)
    return widths.most_common(1)[0][0]


def _split(head: str) -> tuple[str, list[Record]]:
    """The separator that gives the most rows one width, and those rows."""
    splits = {sign: head_records(head, sign) for sign in SEPARATORS if sign in head}

    def score(rows: list[Record]) -> int:
        width = _usual_width(rows) if rows else 0
        return sum(len(row.cells) == width for row in rows) if width > 1 else 0

    best = max(splits, key=lambda sign: score(splits[sign]), default=",")
    rows = splits[best] if splits else head_records(head, best)
    spaced = {sign: head_records(head, sign) for sign in (SPACES, " ")}
    space = max(spaced, key=lambda sign: score(spaced[sign]))
    if score(spaced[space]):
        with_commas = (cell for row in spaced[space][-20:] for cell in row.cells if "," in cell)
        decimal_commas = best == "," and all(
            cell[0] != "," != cell[-1] and cells.is_number(cell) for cell in with_commas
        )
        # In a single column, only the header and dates have spaces.
        dated = dates.is_date(spaced[space][-1].text.strip())
        if not dated and (decimal_commas or score(rows) < 0.6 * score(spaced[space])):
            return space, spaced[space]
    if rows and _is_word(rows[0].cells[0]) and len(rows[0].cells) == 1:
        whole = head_records(head, ";")
        if len(whole) > 1 and all(cells.is_number(row.text) for row in whole[1:]):
            return ";", whole  # One column, with decimal commas.
    return best, rows


def is_value(text: str) -> bool:
    return cells.is_number(text) or dates.is_date(text)


def _is_word(text: str) -> bool:
    return not (cells.is_gap(text) or is_value(text))


def _start(
    rows: list[Record], width: int, header: bool | None, like: Schema | None
) -> tuple[int, bool]:
    """The place of the table's first row, and whether that is a header."""
    for place, row in enumerate(rows[:_TITLE_ROWS]):
        filled = sum(map(bool, row.cells))
        below = [each.cells for each in rows[place + 1 :] if len(each.cells) == width]
        short = len(row.cells) < width - 1 or _length(row) > width + (row.cells[0] == "#")
        # A spreadsheet pads a title with separators.
        lone = filled == 1 < width and _is_word(row.cells[0]) and len(row.cells) > 1
        comment = row.text.startswith("#") and below and all(map(_is_word, below[0]))
        if short or comment or (lone and width > 2):
            continue
        # A title such as "Exported,2024-01-01" looks like data until a header follows it.
        titular = lone or (filled <= 2 and 2 * filled <= width + 1 and _is_word(row.cells[0]))
        if titular and width > 1 and _header_follows(rows[place + 1 :], width):
            continue
        if len(row.cells) == width - 1 and below and not _fits_short(row, below):
            continue
        names = row.cells[-width:]
        if len(names) < width and any(each[-1] for each in below):
            names = ["", *names]
        return place, _is_header(names, below, like, row.line) if header is None else header
    return 0, bool(header)


def _fits_short(row: Record, below: list[list[str]]) -> bool:
    """Whether a row with a cell too few starts the table, and is no title that nearly fits."""
    if not any(each[-1] for each in below):  # Only the other rows have a trailing separator.
        return True
    row_names = [each[0] for each in below]
    all_words = all(_is_word(cell) for cell in below[0] if cell)
    return len(set(row_names)) == len(row_names) and len(row.cells) > 1 and not all_words


def _header_follows(rows: list[Record], width: int) -> bool:
    for row in rows[:_TITLE_ROWS]:
        filled = [cell for cell in row.cells if cell]
        if len(filled) >= min(3, width):
            below = [each.cells for each in rows if each.line > row.line]
            return all(map(_is_word, filled)) and bool(below) and any(map(is_value, below[0]))
    return False


def _is_header(first: list[str], below: list[list[str]], like: Schema | None, line: int) -> bool:
    """Whether the first row names the columns, as it does unless it is like the rows below."""
    if like and like.origin.named:
        known = set(map(column_names.name_key, like.origin.columns))
        shared = sum(column_names.name_key(cell) in known for cell in set(first))
        if 2 * shared > min(len(known), len(first)) or (shared and not any(map(is_value, first))):
            return True
    if not below:
        return like is None and not any(map(is_value, first))
    # Count words above values, texts that recur below, and texts that are new to their column.
    step = len(first) // _COLUMNS_JUDGED + 1
    words = recurring = novel = 0
    numbers, outside = [], 0
    for place in sorted({*range(0, len(first), step), len(first) - 1}):
        cell, column = first[place], [row[place] for row in below if not cells.is_gap(row[place])]
        if cells.is_gap(cell) or not column:
            continue
        if is_value(cell):
            numbers.append(value := cells.number(cell, "."))
            others = [cells.number(text, ".") for text in column[:50]]
            outside += all(value > each for each in others) or all(value < each for each in others)
        elif 2 * sum(map(is_value, column[:20])) > len(column[:20]):
            words += 1
        elif cell in column:
            recurring += 1
        elif 2 * len(set(column)) <= len(column):
            novel += 1
    if not numbers:
        return words > 0 or (recurring == 0 and (like is None or novel > 0)) or novel > recurring
    # Years and wavelengths name columns too, and pandas numbers them from 0.
    rising = len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
    counted = first[:-1] == [str(place) for place in range(len(first) - 1)] and len(first) > 2
    if rising and not recurring:
        unlike = words or (2 * outside > len(numbers) and len(below) >= 4 and novel)
        if unlike or (counted and (novel or (outside and len(below) >= 10))):
            return True
    if words and not recurring:
        if words < len(numbers) and not novel:
            word = next(cell for cell in first if _is_word(cell))[:40]
            raise ValueError(
                f"line {line}: this may be a header, or data with the stray word {word!r}; "
                "give --header or --no-header"
            )
        return True
    return False
