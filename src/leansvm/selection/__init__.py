"""Keep the few rows that matter, from a stream or from a whole table."""

from leansvm.selection.compact import CompactSelector
from leansvm.selection.distance import DistanceSelector
from leansvm.selection.hinge import HingeSelector
from leansvm.selection.random import RandomSelector
from leansvm.selection.stream import StreamSelector
from leansvm.selection.support import SupportSelector

__all__ = [
    "CompactSelector",
    "DistanceSelector",
    "HingeSelector",
    "RandomSelector",
    "StreamSelector",
    "SupportSelector",
]
