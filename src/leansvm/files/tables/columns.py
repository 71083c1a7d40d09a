"""Deciding what a column of text holds, and which columns only tell rows apart."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from leansvm.files.tables import cells, dates
from leansvm.files.tables.cells import CellError
from leansvm.files.tables.table import ROW_NAMES, Column, Text, kind_of

_SAMPLE = 200
_IDENTIFIER = re.compile(
    r"^(id|index|idx|row|#|unnamed: \d+)$|^id\b|\b(id|key|no|nr|code)\.?$"
    r"|\b(account|case|customer|order|phone|record|row|sample|serial|ticket) number$"
)
_WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d\s?([^\d\s.,%$€£¥₹+-][^\d\s]{0,9})")
_POSTAL = re.compile(r"(?i)(?<![a-z])(zip|postal|plz|(zip|post|postal)[ _]?code)(?![a-z])")
_DATED = re.compile(r"\b(date|day|datetime|timestamp|datum)\b")
# Spreadsheets count days from the end of 1899. These stand for the years 1954 to 2064, and 1970.
_SERIALS, _SERIAL_EPOCH = (20_000, 60_000), 25_569
_PADDED = re.compile(r"0\d+")
_MEASURE = re.compile(r"\b(age|year|month|week|day|hour|minute)s?\b")


class Spelling(NamedTuple):
    """How a file writes numbers and dates: as the user said, or as is likely where it is open."""

    decimal: str | None = None
    likely_decimal: str | None = None
    dates: str | None = None
    likely_dates: str | None = None
    #: Whether 1.234 may well be a thousand and more, as in a file with semicolons.
    doubtful_point: bool = False
    utc: bool = True


def feature(
    name: str, column: Column, spelling: Spelling, kind: str | None = None, lenient: bool = False
) -> tuple[Column, str | None]:
    """As `interpret`, where yes and no are numbers, codes are not, and a counter may have slips."""
    if kind == "dates" and _holds_serials(column):
        return _from_serials(column), None
    if isinstance(column, Text) and kind in (None, "numbers"):
        used = column.values[column.counts > 0]
        if (flags := _flags(column, used, sure=kind is not None)) is not None:
            return flags, None
        if (
            kind is None
            and any(map(_PADDED.fullmatch, used))
            and not _mostly(_spread(used).tolist(), _has_sign)
        ):
            return column, None
    try:
        found, order = interpret(name, column, spelling, kind, lenient)
    except CellError:
        if kind is None and isinstance(column, Text):
            numbers = np.array([cells.number(text, ".") for text in column.values])[column.codes]
            if np.isnan(numbers).mean() <= 0.1 and _identifies(name, numbers):
                return numbers, None
        raise
    if kind is None and _DATED.search(_words(name)) and _holds_serials(found):
        return _from_serials(found), None
    postal = kind is None and kind_of(found) == "numbers" and _POSTAL.search(name)
    if postal and not np.any(found % 1 > 0):  # type: ignore[operator]
        return interpret(name, found, spelling, "categories")
    return found, order


def _holds_serials(column: Column) -> bool:
    if kind_of(column) != "numbers" or np.isnan(days := np.asarray(column)).all():
        return False
    return bool(_SERIALS[0] <= np.nanmin(days) and np.nanmax(days) < _SERIALS[1])


def _from_serials(column: Column) -> np.ndarray:
    return as_dates(np.round((np.asarray(column) - _SERIAL_EPOCH) * 86400))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().strip()


def _has_sign(text: str) -> bool:
    return not text.isdecimal() and not cells.is_gap(text)


def _flags(column: Text, used: np.ndarray, sure: bool) -> np.ndarray | None:
    """A column of two words such as TRUE and FALSE, as 1 and 0."""
    words = {text.lower() for text in used[:30] if not cells.is_gap(text)}
    for no, yes in cells.FLAGS if len(used) <= 30 else ():
        # A lone letter may well be a category.
        clear = words & {no, yes} and (sure or len(no) > 1 or words == {no, yes})
        if clear and words <= {no, yes, "0", "1"}:
            meanings = {no: 0.0, "0": 0.0, yes: 1.0, "1": 1.0}
            return np.array([meanings.get(text.lower(), np.nan) for text in column.values])[
                column.codes
            ]
    return None


def interpret(
    name: str, column: Column, spelling: Spelling, kind: str | None = None, lenient: bool = False
) -> tuple[Column, str | None]:
    """The column as the `kind` that is asked for or that it shows, and the order of its dates.

    With `lenient`, a word among numbers is a missing cell.
    """
    if not isinstance(column, Text):
        return _converted(name, column, kind), None
    if kind == "categories":
        return column, None
    counts = column.counts
    used = np.flatnonzero(counts)
    sample = [text for text in column.values[_spread(used)] if not cells.is_gap(text)]
    if unit := _unit(sample):
        if lenient:
            column = column.renamed(text.removesuffix(unit).strip() for text in column.values)
        elif kind is None and len(sample) > 10:
            row, text = _first_row(column, column.values == sample[0])
            raise CellError(
                f"column {name!r} holds numbers with a unit, such as {text!r}; give --numbers "
                f"{name!r} to take the unit off, or --categories {name!r}",
                row,
            )
    if kind == "numbers" or (kind is None and _mostly(sample, cells.is_number)):
        values = _numbers(name, column, spelling)
        remedy = f"correct it, or give --numbers {name!r} to count such cells as missing"
        remedy += "" if kind else f", or --categories {name!r}"
        if lenient or _accept(name, column, values, "numbers", kind, remedy):
            return values[column.codes], None
    if kind == "dates" or (kind is None and _mostly(sample, dates.is_date)):
        values, order = _dates(name, column, spelling)
        remedy = "correct it" + ("" if kind else f", or give --categories or --drop {name!r}")
        if _accept(name, column, values, "dates", kind, remedy):
            return as_dates(values)[column.codes], order
    return column, None


def as_dates(seconds: np.ndarray) -> np.ndarray:
    """Seconds since 1970, with NaN for a missing cell, as dates."""
    return seconds.astype("timedelta64[s]") + np.datetime64(0, "s")


def _spread(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _SAMPLE + 1]


def _mostly(sample: list[str], holds: Callable[[str], bool]) -> bool:
    return 3 * sum(map(holds, sample)) >= len(sample)


def _unit(sample: list[str]) -> str | None:
    """The one unit that follows the number in each of the texts, as in 12 kg."""
    units = {match[1] if (match := _WITH_UNIT.fullmatch(text)) else None for text in sample}
    return units.pop() if len(units) == 1 else None


def _converted(name: str, column: np.ndarray, kind: str | None) -> Column:
    if column.dtype.kind == "f" and (infinite := np.isinf(column)).any():
        raise CellError(f"column {name!r} holds an infinite number", int(infinite.argmax()))
    if kind in (None, kind_of(column)):
        return column
    if kind == "categories":
        values, codes = np.unique(column, return_inverse=True)
        write = cells.number_text if column.dtype.kind == "f" else lambda day: str(day or "")
        return Text.of(map(write, values.tolist()))[codes]
    if not (filled := ~np.isnan(column)).any():
        nothing = np.full(len(column), np.nan)
        return as_dates(nothing) if kind == "dates" else nothing
    raise CellError(f"column {name!r} holds {kind_of(column)}, not {kind}", int(filled.argmax()))


def _first_row(column: Text, chosen: np.ndarray) -> tuple[int, str]:
    row = int(chosen[column.codes].argmax())
    return row, column.values[column.codes[row]][:40]


def _accept(
    name: str, column: Text, values: np.ndarray, kind: str, asked: str | None, remedy: str
) -> bool:
    """Whether all cells could be read. A few that could not are an error, and many are codes."""
    counts = column.counts
    words = np.isnan(values) & (counts > 0)
    good = ~np.isnan(values) & (counts > 0)
    words[words] = [not cells.is_gap(text) for text in column.values[words]]
    if not words.any():
        return True
    n_words, n_good = int(counts[words].sum()), int(counts[good].sum())
    rare = n_words < n_good and n_words <= max(1, 0.05 * n_good)
    if asked or rare or (words.sum() <= 3 and good.sum() > max(10, 5 * int(words.sum()))):
        row, text = _first_row(column, words)
        raise CellError(f"column {name!r} holds {kind}, but this cell is {text!r}; {remedy}", row)
    return False


def _numbers(name: str, column: Text, spelling: Spelling) -> np.ndarray:
    """The number that each distinct text stands for."""

    def read(mark: str) -> np.ndarray:
        return np.array([cells.number(text, mark) for text in column.values], dtype=float)

    if mark := spelling.decimal or cells.decimal_mark(_spread(column.values)):
        return read(mark)
    if mark := cells.decimal_mark(column.values) or spelling.likely_decimal:
        return read(mark)
    values, others = read("."), read(",")
    differ = np.abs(values - others) > 0
    differ[differ] = [spelling.doubtful_point or "," in text for text in column.values[differ]]
    if differ[column.codes].any():
        row, text = _first_row(column, differ)
        raise CellError(
            f"{text!r} in column {name!r} may have decimals or thousands; "
            "give --decimal point or --decimal comma",
            row,
        )
    return values


def _dates(name: str, column: Text, spelling: Spelling) -> tuple[np.ndarray, str | None]:
    """The seconds that each distinct text stands for, and the order if that mattered."""

    def read(order: str) -> np.ndarray:
        return np.array(
            [dates.seconds(text, order, spelling.utc) for text in column.values], dtype=float
        )

    if spelling.dates:
        return read(spelling.dates), spelling.dates
    both = {order: read(order) for order in ("dmy", "mdy")}
    lead = np.isnan(both["mdy"]).sum() - np.isnan(both["dmy"]).sum()
    if order := ("dmy" if lead > 0 else "mdy") if lead else spelling.likely_dates:
        return both[order], order
    differ = np.abs(both["dmy"] - both["mdy"]) > 0
    if differ[column.codes].any():
        row, text = _first_row(column, differ)
        raise CellError(
            f"{text!r} in column {name!r} may have the day or the month first; "
            "give --dates dmy or --dates mdy",
            row,
        )
    return both["dmy"], None


def identifiers(columns: dict[str, Column], kept: Collection[str] = ()) -> frozenset[str]:
    """The columns, other than those `kept`, that number or name the rows."""
    found = {
        name for name, column in columns.items() if name not in kept and _identifies(name, column)
    }
    if len(found) == len(columns):  # With nothing else to go by, 1, 2, 3 is the measurement.
        found = {name for name in found if name == ROW_NAMES or isinstance(columns[name], Text)}
    return frozenset(found)


def names_rows(name: str) -> bool:
    """Whether a column is called as identifiers are."""
    return bool(_IDENTIFIER.search(_words(name)))


def _identifies(name: str, column: Column) -> bool:
    if isinstance(column, Text):
        n_distinct = np.count_nonzero(column.counts)
        if n_distinct <= (1 if name == ROW_NAMES else 10):
            return False
        if 2 * n_distinct > len(column):
            return True
        return bool(2 * n_distinct > column.counts[column.values != ""].sum())
    if column.dtype.kind == "M" or (column[:_SAMPLE] % 1 > 0).any():
        return False
    words = _words(name)
    named, start = _IDENTIFIER.search(words), column[: 10 * _SAMPLE]
    if name == ROW_NAMES:
        return 2 * len(np.unique(column)) > len(column)
    if len(column) < (4 if named else 10) or (_MEASURE.search(words) and not named):
        return False
    steps = np.diff(start)
    counts_on = max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.75
    if counts_on and (np.diff(column) == 1).all():
        return True
    if not (named or counts_on or len(np.unique(start)) == len(start)):
        return False
    values = np.unique(column[~np.isnan(column)])
    if len(values) == 0 or (values % 1).any():
        return False
    # A count may start again for each class. One that does so often is a cycle, such as the hour.
    if counts_on and 10 * len(values) > len(column):
        return True
    shuffled_count = len(column) == len(values) == values[-1] - values[0] + 1
    return bool((named and 2 * len(values) > len(column)) or (shuffled_count and len(values) >= 20))
