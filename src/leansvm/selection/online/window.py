"""Choose among the waiting rows of a stream, by their effect on all rows in memory."""

import numpy as np

from leansvm.selection.draws import class_ranks
from leansvm.selection.models import Model
from leansvm.selection.search.greedy import Candidates, Search, search_costs

_MOST_SWAPS = 4


def window_work(model: Model, sizes: np.ndarray, quota: int, rows: int, width: float) -> float:
    """The work that the next `quota` rows deserve, or 0 if that would not pay for a search.

    A row matters in inverse proportion to the rows kept before it, which `sizes` counts by class.
    So the work of a whole stream grows with the logarithm of its budget.
    """
    pairs = len(sizes) * (len(sizes) - 1) / 2
    if getattr(model, "kernel", None) == "linear":  # Where speed is the reason for the kernel.
        unit = 2e7 * max(np.clip(width, 10, 200), pairs)
    else:
        unit = max(1e9, 2e7 * pairs)
    work = min(unit, 3e10) * np.log1p(quota / (20 + sizes.sum()))
    costs = search_costs(model, sizes, rows, width)
    return work if work > 2 * costs.fit + costs.setup + 3 * quota * costs.trial else 0.0


def window_rows(
    model: Model, table: Candidates, kept: int, quota: int, work: float, random: np.random.Generator
) -> np.ndarray:
    """Choose `quota` of the movable rows, to join the first `kept`."""
    search = Search(model, table, work, random)
    found = search.run(np.arange(kept), kept + quota, work / 2, work / 2, _MOST_SWAPS)
    return np.sort(found[found >= kept])


def lowest(codes: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` rows: each class's lowest keys, in numbers as even as can be."""
    order = np.argsort(keys)
    return np.sort(order[np.argsort(class_ranks(codes[order]), kind="stable")[:count]])
