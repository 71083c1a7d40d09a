"""What the hub lets in: rows that fit the others, within its limits."""

from dataclasses import dataclass

from leansvm.fleet.wire.packing import MAX_WIDTH
from leansvm.fleet.wire.terms import Label, Layout, Rejected, check_label

# With more, the scores of all pairs of classes would not fit a sensor's memory.
MAX_CLASSES = 500


@dataclass(frozen=True)
class Limits:
    """The most that a hub takes. Anything beyond is rejected and counted.

    Parameters
    ----------
    sensors, classes : int
    rate : float
        Rows and messages a second from one sensor, which is told to wait if it sends more.

    Examples
    --------
    >>> Limits(sensors=20).classes
    256
    """

    sensors: int = 10_000
    classes: int = 256
    rate: float = 20_000

    def __post_init__(self) -> None:
        if not (self.sensors >= 1 and 2 <= self.classes <= MAX_CLASSES and self.rate > 0):
            raise ValueError(
                f"limits must allow a sensor, 2 to {MAX_CLASSES} classes and some rate"
            )


def joined_layout(known: Layout | None, new: Layout) -> Layout:
    """The columns of the hub's rows, if rows with the `new` ones may join them."""
    if (new.exact and not new.width) or (new.names and len(new.names) != new.width):
        raise Rejected("malformed", "the width is 0, or is not the number of names")
    if new.names and (not new.exact or len({*new.names, new.target}) <= new.width):
        raise Rejected("malformed", "named columns need distinct names and an exact width")
    if new.width > MAX_WIDTH:
        raise Rejected("width", f"wrong width: a row has at most {MAX_WIDTH:,} features")
    if known is None:
        return new
    if (known.exact and new.width > known.width) or (new.exact and new.width < known.width):
        raise Rejected(
            "width",
            f"wrong width: these rows have {new.width:,} features, and the hub's {known.width:,}",
        )
    if {known.first_index, new.first_index} >= {0, 1}:
        raise Rejected(
            "columns",
            f"these indices start at {new.first_index}, and the hub's at {known.first_index}; "
            "give every sensor the same --first-index",
        )
    for place, (ours, theirs) in enumerate(zip(known.names or (), new.names or (), strict=False)):
        if ours != theirs:
            raise Rejected(
                "columns", f"feature {place + 1} is {theirs[:60]!r}, and the hub's is {ours[:60]!r}"
            )
    return Layout(
        max(known.width, new.width),
        known.exact or new.exact,
        new.first_index if known.first_index is None else known.first_index,
        known.names or new.names,
        known.target or new.target,
    )


def joined_labels(known: dict[Label, int], new: list[Label], limit: int) -> dict[Label, int]:
    """The code of each of the hub's labels, if the `new` ones may join them."""
    strangers = [label for label in dict.fromkeys(new) if label not in known]
    if not strangers:
        return known
    if len(known) + len(strangers) > limit:
        raise Rejected("classes", f"these rows would pass the hub's limit of {limit:,} classes")
    first = next(iter(known), strangers[0])
    for label in strangers:
        check_label(label)
        if isinstance(label, str) != isinstance(first, str):
            raise Rejected("labels", f"the labels {label!r} and {first!r} mix text and numbers")
    return known | {label: len(known) + place for place, label in enumerate(strangers)}
