"""Keep the few rows that matter, from a stream or from a whole table."""

from typing import TYPE_CHECKING, NamedTuple

from leansvm.exports import on_first_use

if TYPE_CHECKING:
    from leansvm.selection.compact import CompactSelector
    from leansvm.selection.distance import DistanceSelector
    from leansvm.selection.hinge import HingeSelector
    from leansvm.selection.random import RandomSelector
    from leansvm.selection.stream import StreamSelector
    from leansvm.selection.support import SupportSelector


class Method(NamedTuple):
    """What the commands know of a selector. That of the module `rule` is named `RuleSelector`."""

    summary: str
    #: Why it takes no budget, if it takes none.
    unbudgeted: str = ""
    needs_budget: bool = False


METHODS = {
    "compact": Method("Searches all rows for the small set that trains the best model"),
    "stream": Method(
        "Sees each row once, in order, and keeps the most useful within a budget", needs_budget=True
    ),
    "hinge": Method(
        "Keeps each row on which the model of the rows so far has a loss above a threshold",
        "a higher --threshold keeps fewer rows",
    ),
    "distance": Method("Keeps the rows that lie nearest to the other classes", needs_budget=True),
    "support": Method(
        "Keeps every support vector of the model of all rows", "it keeps every support vector"
    ),
    "random": Method("Draws rows at random, with at least one of each class", needs_budget=True),
}


def class_name(method: str) -> str:
    return f"{method.title().replace('_', '')}Selector"


_HOMES = {name: class_name(name) for name in METHODS}
__all__, __getattr__ = on_first_use(__name__, _HOMES)
