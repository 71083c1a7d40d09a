"""The compiled trials of one pair of classes: a few solver steps each, and what they change."""

from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import compiled, internal, summing
from leansvm.kernels.simd import PADDING, aligned
from leansvm.solvers.problem import measure
from leansvm.solvers.smo import smo

# So many watched rows at a time keep the kept rows' values in the cache.
_STRIP = 1024


class Pair(NamedTuple):
    """The table's figures, as `PairTrials` holds them, and some rows of two of its classes."""

    codes: np.ndarray
    bounds: np.ndarray
    coefficients: np.ndarray
    margins: np.ndarray
    diagonal: np.ndarray
    first: int
    second: int
    kept: np.ndarray
    watched: np.ndarray


@compiled
def try_each(
    pair: Pair,
    K: np.ndarray,
    of_new: np.ndarray,
    tried: np.ndarray,
    tol: float,
    steps: int,
    changes: np.ndarray,
) -> None:
    """Add each tried row to the pair's problem, or remove it, and fill its line of `changes`.

    K has a line for each kept row, and `of_new` one for each row to add. Their columns are the
    watched rows and then the kept ones.
    """
    size, seen, adding = len(pair.kept), len(pair.watched), len(of_new) > 0
    stride = (size // PADDING + 1) * PADDING
    block = aligned((size + 1) * stride, K[0]).reshape((size + 1, stride))
    for i in range(size + 1):
        for j in range(stride):
            block[i, j] = K[i, seen + j] if max(i, j) < size else 0
    start, now = np.zeros((4, size + 1)), np.empty((4, size + 1))
    for i in range(size):
        _place(pair, pair.kept[i], start, i)
    lower, upper, b, r = now[0], now[1], now[2], now[3]
    # Each trial's moves of the kept rows' coefficients, the new row's, and the intercept.
    moves = np.empty((len(tried), size + 2), K.dtype)
    for trial, row in enumerate(tried):
        for line in range(4):
            for i in range(size + 1):
                now[line, i] = start[line, i]
        if adding:
            _place(pair, row, now, size)
            for i in range(size):
                block[size, i] = block[i, size] = of_new[trial, seen + i]
            block[size, size] = pair.diagonal[row]
        else:
            _remove(block, pair.kept, row, now)
        smo(block, lower, upper, b, r, np.int64(0), (0.0, 0.0), tol, steps)
        for i in range(size + 1):
            moves[trial, i] = b[i] - start[2, i]
        moves[trial, size + 1] = measure(lower, upper, b, r, tol)[1]
    _spread(K, of_new, moves, changes)
    for trial, row in enumerate(tried):
        own = np.searchsorted(pair.watched, row)
        if own < seen and pair.watched[own] == row:
            changes[trial, own] = 0


@internal
def _place(pair: Pair, row: int, figures: np.ndarray, i: int) -> None:
    """Set a row's bounds, its coefficient, and its residual less the intercept."""
    sign, rival = (1.0, pair.second) if pair.codes[row] == pair.first else (-1.0, pair.first)
    bound = sign * pair.bounds[pair.codes[row]]
    figures[0, i], figures[1, i] = min(bound, 0.0), max(bound, 0.0)
    figures[2, i] = sign * pair.coefficients[row, rival]
    figures[3, i] = sign * (1 - pair.margins[row, rival])


@internal
def _remove(block: np.ndarray, kept: np.ndarray, row: int, figures: np.ndarray) -> None:
    """The row's coefficient goes, and the other class gives up as much, to keep the sum."""
    place, b, r = 0, figures[2], figures[3]
    while kept[place] != row:
        place += 1
    owed, figures[0, place], figures[1, place] = b[place], 0, 0
    for i in range(len(kept)):
        if i == place or b[i] * owed < 0:
            step = b[i] if i == place or abs(b[i]) < abs(owed) else -owed
            owed += 0.0 if i == place else step
            b[i] -= step
            for j in range(len(kept)):
                r[j] += step * block[i, j]


@summing
def _spread(K: np.ndarray, of_new: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> None:
    size, seen = moves.shape[1] - 2, changes.shape[1]
    for start in range(0, seen, _STRIP):
        for trial in range(len(moves)):
            found = changes[trial, start : start + _STRIP]
            for j in range(len(found)):
                found[j] = moves[trial, size + 1]
            for i in range(size + 1):
                move = moves[trial, i]
                if move:
                    values = K[i, start:] if i < size else of_new[trial, start:]
                    for j in range(len(found)):
                        found[j] += move * values[j]
