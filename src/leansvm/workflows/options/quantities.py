"""Budgets, shares and lists of them, as users write them."""

import math
from collections.abc import Callable

from leansvm.fleet.budgets import Traffic


def budget(text: str, option: str) -> int | float:
    """A count of rows as an int, or a share of them, written as 0.02 or 2%, as a float."""
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if 0 < (value := _number(text)) <= 1:
        return value
    raise ValueError(
        f"{option} takes a count of rows, such as 100, or a share, such as 2% or 0.02, not {text!r}"
    )


def traffic(text: str, option: str) -> int | float | str:
    """A `budget`, or bytes such as 20kB or 5kB/day, which stay text."""
    if Traffic.of(text):
        return text
    try:
        return budget(text, option)
    except ValueError as error:
        raise ValueError(f"{error}. Bytes are written as 20kB or 5kB/day") from None


def count(text: str, option: str) -> int:
    """A whole number from 1."""
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise ValueError(f"{option} takes a whole number from 1, not {text!r}")


def level(text: str, option: str) -> float:
    """An accuracy from 0 to 1, written as 95, 95% or 0.95."""
    value = _number(text)
    if value > 1 and not text.endswith("%"):
        value /= 100
    if 0 < value <= 1:
        return value
    raise ValueError(f"{option} takes an accuracy, such as 95, 95% or 0.95, not {text!r}")


def loss(text: str, option: str) -> float:
    """A share from 0 and below 1, written as 0.5% or 0.005."""
    if 0 <= (value := _number(text)) < 1:
        return value
    raise ValueError(f"{option} takes a share below 100%, such as 0.5% or 0.005, not {text!r}")


def from_zero(text: str, option: str) -> float:
    """A finite number that is not negative."""
    if 0 <= (value := _number(text)) < math.inf:
        return value
    raise ValueError(f"{option} takes a number from 0, not {text!r}")


def several[Number: float](
    parse: Callable[[str, str], Number], text: str, option: str
) -> list[Number]:
    """The values of a comma-separated list."""
    return [parse(part.strip(), option) for part in text.split(",")]


def _number(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan
