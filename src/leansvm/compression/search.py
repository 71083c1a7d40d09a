"""Finds the small machine: one of a given size, or the smallest that agrees well enough."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leansvm.compression.school import School, Teacher, row_price
from leansvm.estimators.fitting.progress import steps_bar
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, fingerprints, is_sparse, stacked

# The work is that of so many exact fits, and at least some seconds', in multiplications.
_FITS, _LEAST_WORK = 8, 1e11
# The share of the rows that is held out, and the most.
_HELD, _MOST_HELD = 0.1, 5000
# The most rows to learn from, and the most cells.
_MOST_ROWS, _MOST_CELLS = 200_000, 2**26
# A search starts at a share of the vectors, and steps by a factor until it has sizes on both sides.
# Each trial may take a share of the work. It ends with the work, or within a factor of the least.
_START, _STEP, _TRIAL, _CLOSE = 0.02, 4, 0.3, 1.2
# Each loss is tried with this share of the steps. The usual one gives way to this much agreement.
_PILOT, _CLEARLY = 0.06, 0.002
#: Whitening more vectors would take longer than the original is worth.
MAX_VECTORS = 2000


class Wish(NamedTuple):
    n_vectors: int | None
    tolerance: float
    seed: int
    shown: bool


def split(X: Matrix, vectors: Matrix, random: np.random.Generator) -> tuple[Matrix, Matrix]:
    """Rows to learn from, the `vectors` among them, and held-out ones that have no copy there."""
    most = min(_MOST_ROWS, _MOST_CELLS * X.shape[0] // max(X.size, 1)) + _MOST_HELD
    X = X[random.permutation(X.shape[0])[:most]]
    both = stacked([X, vectors if is_sparse(X) or not is_sparse(vectors) else vectors.toarray()])
    _, firsts, kinds = np.unique(fingerprints(both), return_index=True, return_inverse=True)
    held = firsts[kinds] < min(math.ceil(_HELD * np.sum(firsts < X.shape[0])), _MOST_HELD)
    rest = np.flatnonzero(
        ~held & ((firsts[kinds] < X.shape[0]) == (np.arange(len(held)) < X.shape[0]))
    )
    if held[: X.shape[0]].all():
        raise ValueError("Compression needs more than one distinct row, to hold some out.")
    return both[rest], X[held[: X.shape[0]]]


def smaller(
    teacher: Teacher,
    X: Matrix,
    n_trained: int,
    wish: Wish,
    agreement: Callable[[Machine], float],
) -> Machine | None:
    """A machine taught on X, or None if no smaller one meets the tolerance.

    `n_trained` is the count of the teacher's training rows.
    """
    original = teacher.machine
    passes = 2 if len(original.intercepts) == 1 else 1.2
    work = max(_LEAST_WORK, _FITS * passes * n_trained * row_price(original))
    most = wish.n_vectors or min(original.vectors.shape[0] // 2, MAX_VECTORS)
    count = wish.n_vectors or min(math.ceil(_START * original.vectors.shape[0]), most)
    with steps_bar("Compressing", 1, wish.shown) as advance:
        school = School(teacher, X, count, work, np.random.default_rng(wish.seed), advance)
        *others, link = teacher.links
        for other in others:
            pilots = (school.taught(count, work, each, _PILOT) for each in (other, link))
            link = other if operator.sub(*map(agreement, pilots)) > _CLEARLY else link
        if wish.n_vectors:
            best = school.taught(count, school.work_left, link)
        # `low` is too few, and `high` is enough.
        low, high = (count, count) if wish.n_vectors else (0, math.inf)
        while low < count < high and high > _CLOSE * low and school.work_left > 0:
            machine = school.taught(count, _TRIAL * work, link)
            if 1 - agreement(machine) <= wish.tolerance + 1e-12:
                best, high = machine, count
            else:
                low = count
            between = round((low * high) ** 0.5) if low and high < math.inf else 0
            count = between or (min(_STEP * low, most) if low else math.ceil(count / _STEP))
        advance(1)
    return best if high < math.inf else None
