"""What the text of one cell stands for: nothing, a number, or a category."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

#: What programs write for a missing cell, in lower case.
_MARKERS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "\\n"])
#: Among numbers or dates, where these cannot be categories.
GAPS = _MARKERS | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "n.a."}

_SPELLING = str.maketrans("\N{MINUS SIGN}\xa0\u202f\u2009\u2019'", "-     ", "$€£¥₹")
_WIDE_DIGITS = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)}
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?) ?((?:\d*|[1-9]\d{{0,2}}(?:[{group} ]\d{{2,3}})*[{group} ]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?) ?(%?)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
# Three zeros may be thousands.
_WHOLE = re.compile(r"\+?(-?\d+)(?:[.,](?:0{0,2}|0{4,}))?")
#: Words for 0 and 1, in lower case.
FLAGS = (
    ("false", "true"),
    ("no", "yes"),
    ("f", "t"),
    ("n", "y"),
    ("falsch", "wahr"),
    ("faux", "vrai"),
)
_CODE = re.compile(r"(?!YES|TRUE|FALSE|MALE)[A-Z]{2,5}")


class CellError(ValueError):
    """A fault in one row of a column. Whoever knows the file adds the line."""

    def __init__(self, cause: str, row: int) -> None:
        super().__init__(cause, row)
        self.cause, self.row = cause, row

    def __str__(self) -> str:
        return f"row {self.row + 1}: {self.cause}"


def is_gap(text: str) -> bool:
    """Whether this stands for a missing number or date."""
    return text.lower() in GAPS


def markers(values: Collection[str]) -> set[str]:
    """Those of a column's distinct texts that stand for a missing category."""
    found = {value for value in values if len(value) < 5 and value.lower() in _MARKERS}
    others = (value for value in values if value not in found)
    # Beside EU and ZA, NA is North America or Namibia.
    if "NA" in found and len(found) < len(values) and all(map(_CODE.fullmatch, others)):
        found.remove("NA")
    return found


def number(text: str, mark: str) -> float:
    """The number with this decimal mark, or NaN. It may have groups, a currency or a % sign."""
    if not text.isascii():
        text = text.translate(_WIDE_DIGITS)
    text = text.translate(_SPELLING).strip()
    if text[:1] == "(" and text[-1:] == ")":  # As accountants write a loss.
        text = "-" + text[1:-1]
    elif text[-1:] == "-":
        text = "-" + text[:-1]
    if not (match := _NUMBERS[mark].fullmatch(text)):
        return math.nan
    sign, digits, percent = match.groups()
    digits = digits.replace(" ", "").replace("," if mark == "." else ".", "").replace(",", ".")
    try:
        value = float(sign + digits) / (100 if percent else 1)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def is_number(text: str) -> bool:
    """Whether this is a number with either decimal mark."""
    return not (math.isnan(number(text, ".")) and math.isnan(number(text, ",")))


def decimal_marks(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts need each mark. One such as 1,234 needs neither."""
    needed: Counter[str] = Counter()
    for text in texts:
        if "," in text or "." in text:
            fitting = [mark for mark in ".," if not math.isnan(number(text, mark))]
            needed.update(fitting if len(fitting) == 1 else [])
    return needed


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that more of the texts need, if any does."""
    return next((mark for mark, _ in decimal_marks(texts).most_common(1)), None)


def plain(text: str) -> str:
    """One text for +1, 1 and 1.0. Leading zeros stay, since they make another code."""
    match = _WHOLE.fullmatch(text)
    return match[1] if match else text


def loose(text: str) -> str:
    """One text for those that differ only in letter case, spaces or a final full stop."""
    text = unicodedata.normalize("NFKC", text)
    return plain("".join(text.casefold().split()).removesuffix("."))


def number_text(value: float) -> str:
    """A number as a category."""
    return "" if math.isnan(value) else repr(value).removesuffix(".0")


def closest(texts: Collection[str], known: Iterable[str], numeric: bool = False) -> list[int]:
    """Each text's place among the known ones, or that of the only one like it, or -1.

    With `numeric`, one side has been stored as numbers, so 7 is like 007.
    """

    def key(text: str) -> str:
        return number_text(number(text, ".")) or loose(text) if numeric else loose(text)

    exact = {text: place for place, text in enumerate(known)}
    alike: dict[str, int] = {}
    for text, place in () if all(text in exact for text in texts) else exact.items():
        alike[key(text)] = -1 if key(text) in alike else place
    return [exact[text] if text in exact else alike.get(key(text), -1) for text in texts]
