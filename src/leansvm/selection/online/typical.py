"""Rows that stand for their classes, whatever a model makes of them.

This is kernel herding (Chen, Welling and Smola, 2010): each next row is the one that is most like
its class, and least like those that have been chosen.
"""

import numpy as np

from leansvm.estimators.fitting.gamma import resolve_gamma
from leansvm.kernels.columns import SINGLE, interleave
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.threads import Team
from leansvm.model.kernel import Kernel
from leansvm.selection.draws import class_ranks
from leansvm.selection.online.batches import Batch

# A row is compared with about so many of its class.
_COMPARED = 300


def typical_rows(batch: Batch, count: int, owed: np.ndarray) -> np.ndarray:
    """The places of `count` rows, first of the classes that are `owed` the most."""
    turns = np.argsort(class_ranks(batch.codes) - owed[batch.codes], kind="stable")
    gamma = resolve_gamma("scale", batch.X, np.ones(batch.size), batch.codes)
    gram, chosen = ComputedGram(Kernel("rbf", gamma), batch.X), []
    for code, wanted in zip(
        *np.unique(batch.codes[turns[:count]], return_counts=True), strict=True
    ):
        members = np.flatnonzero(batch.codes == code)
        some = members[:: len(members) // _COMPARED + 1]
        likeness = gram.apply(members, some, np.full(len(some), 1 / len(some)), SINGLE, Team(1))
        overlap = np.zeros(len(members))
        for taken in range(1, wanted + 1):
            best = np.argmax(likeness - overlap / taken)
            chosen.append(members[best])
            overlap += gram.lines(interleave(gram.rows, members[[best]], SINGLE), members)[0]
            likeness[best] = -np.inf
    return np.sort(chosen)
