"""Keep the few rows that matter, from a stream or from a whole table."""

from leansvm.selection.distance import DistanceSelector
from leansvm.selection.hinge import HingeSelector
from leansvm.selection.random import RandomSelector
from leansvm.selection.support import SupportSelector

__all__ = ["DistanceSelector", "HingeSelector", "RandomSelector", "SupportSelector"]
