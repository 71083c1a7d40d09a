"""Keep the few rows that matter, from a stream or from a whole table."""

from leansvm.selection.hinge import HingeSelector
from leansvm.selection.random import RandomSelector

__all__ = ["HingeSelector", "RandomSelector"]
