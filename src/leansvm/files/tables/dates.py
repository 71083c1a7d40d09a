"""Dates and times, as people and programs write them."""

import math
import re
from datetime import date
from functools import lru_cache

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SPELLINGS = [
    re.compile(_WEEKDAY + pattern, re.ASCII)
    for pattern in (
        r"(?P<year>[12]\d{3})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
        # Those who write full stops put the day first. 1.2.10 is a version.
        rf"(?=\d\d\.\d\d\.|.*\d{{4}})(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",
        rf"{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
        rf"{_MONTH}[- ](?P<year>\d{{4}})",
    )
]
_TIME = re.compile(
    r"(?:^|,? +|t)([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_EPOCH = date(1970, 1, 1).toordinal()


def seconds(text: str, order: str, utc: bool = True) -> float:
    """The seconds since 1970, or NaN. `order`, "dmy" or "mdy", is for dates such as 01/02/2024.

    Without `utc`, a time zone is ignored.
    """
    text = text.lower()
    if ":" not in text or not (time := _TIME.search(text)):
        return 86400 * _days(text, order)
    hour, minute, second, half, side, zone_hours, zone_minutes = time.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    days = _days(text[: time.start()], order) if time.start() else 0
    ahead = int(f"{side}1") * (60 * int(zone_hours) + int(zone_minutes or 0)) if side and utc else 0
    return 86400 * days + 3600 * hours + 60 * (int(minute) - ahead) + int(second or 0)


def is_date(text: str) -> bool:
    """Whether this is a date or a time in either order."""
    return not (math.isnan(seconds(text, "dmy")) and math.isnan(seconds(text, "mdy")))


@lru_cache(maxsize=4096)
def _days(text: str, order: str) -> float:
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return math.nan
    parts = match.groupdict()
    day, month = parts.get("day", "1"), parts.get("month", "")
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order == "dmy" else -1]
    named = [place for place, name in enumerate(_MONTHS, 1) if name.startswith(month)]
    year = int(parts["year"])
    if len(parts["year"]) == 2:  # As strptime reads it.
        year += 1900 if year >= 69 else 2000
    try:
        return date(year, named[0] if named else int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return math.nan
