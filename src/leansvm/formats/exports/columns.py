"""A table's encoding as a list of plain features, each of which reads one number.

That number is a cell's value, a date in days since 1970, or a category's place. A gap is NaN.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from leansvm.files.tables.features import CYCLES, DAY, Rule
from leansvm.formats.parts import Inexpressible

#: Beyond any value, and still a float32.
UNBOUNDED = 3e38


class Reading(IntEnum):
    """How a feature comes from a cell x, in which a gap has been filled."""

    #: x, held between a and b.
    VALUE = 0
    #: Whether there was a gap.
    GAP = 1
    #: Whether x is a.
    EQUAL = 2
    #: Whether the day x is a Saturday or a Sunday.
    WEEKEND = 3
    #: sin(2 pi (x / a + b)).
    WAVE = 4


class Feature(NamedTuple):
    column: int
    reading: Reading
    fill: float
    a: float = 0.0
    b: float = 1.0


class Input(NamedTuple):
    name: str
    kind: str
    categories: list[str]


def encoding_of(encoder: Any) -> tuple[list[Input], list[Feature]]:
    """The columns that a fitted `TableEncoder` uses, and its features."""
    used = {name: rule for name, rule in encoder.rules_.items() if rule["kind"]}
    for name, rule in used.items():
        if rule["kind"] == "text":
            raise Inexpressible(f"it cannot hold the free text of the column {name!r}")
    inputs = [Input(name, rule["kind"], rule.get("categories", [])) for name, rule in used.items()]
    return inputs, [each for own in enumerate(used.values()) for each in _features(*own)]


def _features(column: int, rule: Rule) -> list[Feature]:
    if rule["kind"] == "categories":
        return [Feature(column, Reading.EQUAL, -1, k) for k in range(len(rule["categories"]))]
    unit = DAY if rule["kind"] == "dates" else 1
    fill, span = rule["fill"] / unit, np.divide(rule.get("span", [-UNBOUNDED, UNBOUNDED]), unit)
    found = []
    for part in rule.get("parts", ["days"]):
        cycle, _, wave = part.partition(", ")
        if part == "days":
            found.append(Feature(column, Reading.VALUE, fill, *span.tolist()))
        elif part == "weekend":
            found.append(Feature(column, Reading.WEEKEND, fill))
        else:
            phase = 0.25 * (wave == "cos")
            found.append(Feature(column, Reading.WAVE, fill, CYCLES[cycle] / DAY, phase))
    return found + [Feature(column, Reading.GAP, fill)] * rule["flagged"]
