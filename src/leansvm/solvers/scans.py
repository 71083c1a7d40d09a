"""The passes over a block's rows that a step of `smo` makes, shared among threads.

On a large block a pass waits for memory, which each core reads at its own pace. The leading thread
posts each pass on a *board*. The rows are cut into *shares*, and each assistant takes its own. The
leader takes the first, and any that is still unclaimed, so it never waits for a thread that is not
running. The result is the same however the rows are cut.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import inlined, internal, uncounted
from leansvm.kernels.signals import claim, glance, pause, post
from leansvm.kernels.simd import (
    PADDING,
    accumulate,
    highest,
    lanes,
    larger,
    load,
    peak,
    store,
    where_larger,
    zeros,
)

# Numba compiles a function once more for each plain constant that it is given, but not for these.
RISER, FALLER, EFFECT = np.arange(3)
ZERO = np.int64(0)
#: The numbers in a line of the board: two cache lines, since they are fetched in pairs.
SLOT = 16
# The board's first line holds the pass, and each further one a share's result.
_NUMBER, _KIND, _I, _J, _LINE, _AMOUNT = range(6)
_DONE, _CLAIMED, _ROW, _OFFER, _WIDEST = range(5)
# An assistant leaves after about a millisecond without a pass, as the leader has lost its core.
_PATIENCE = 30_000
# To inline these would compile their loops many times.
_called = partial(internal, _nrt=False)


class Board(NamedTuple):
    """Each array has an element for each row, padded as the lines of K are."""

    K: np.ndarray
    #: The residuals less about the intercept, where they lose the least to the precision of K.
    near: np.ndarray
    diagonal: np.ndarray
    #: A line for each group: 0 for its rows that can move that way, and -inf for all other rows.
    rising: np.ndarray
    falling: np.ndarray
    #: In float64: the change of b, and K times that.
    change: np.ndarray
    effect: np.ndarray
    board: np.ndarray


@inlined
def scan(search: Board, kind: int, i: int, j: int, line: int, amount: float) -> tuple[int, float]:
    """Make a pass for the group at `line`, and return the row that it finds, and the widest slope.

    RISER applies a step of `amount` from j to i, and finds the highest residual that can rise.
    FALLER finds the best partner for i, and trusts no curvature below `amount`.
    EFFECT computes `effect`.
    """
    if len(search.board) > 2 * SLOT:
        return _together(search, kind, i, j, line, amount)
    row, _, widest = _share(search, ZERO, ZERO + 1, kind, i, j, line, amount)
    return row, widest


@_called
def _together(
    search: Board, kind: int, i: int, j: int, line: int, amount: float
) -> tuple[int, float]:
    board, width = search.board, lanes(search.K)
    number, shares = board[_NUMBER] + 1, len(board) // SLOT - 1
    board[_KIND], board[_I], board[_J], board[_LINE], board[_AMOUNT] = kind, i, j, line, amount
    post(board, _NUMBER, number)
    for share in range(shares):
        _take(search, share, number)
    row, offer, widest = 0, -np.inf, 0.0
    for own in range(SLOT, len(board), SLOT):
        while glance(board, own + _DONE) < number:
            pause()
        other, better = int(board[own + _ROW]), board[own + _OFFER]
        # As within a share, a tie goes to the first lane.
        if own == SLOT or better > offer or (better == offer and other % width < row % width):
            row, offer = other, better
        widest = max(widest, board[own + _WIDEST])
    return row, widest


@uncounted
def assist(search: Board, share: int) -> None:
    """Take a share of each pass, until `dismiss`."""
    seen, idle = 0.0, 0
    while idle < _PATIENCE:
        number = glance(search.board, _NUMBER)
        if number == np.inf:
            return
        if number > seen:
            _take(search, share, number)
            seen, idle = number, 0
        pause()
        idle += 1


@inlined
def dismiss(search: Board) -> None:
    post(search.board, _NUMBER, np.inf)


@_called
def _take(search: Board, share: int, number: float) -> None:
    board, own = search.board, SLOT * (share + 1)
    if glance(board, own + _CLAIMED) < number and claim(board, own + _CLAIMED, number):
        kind, i, j, line = int(board[_KIND]), int(board[_I]), int(board[_J]), int(board[_LINE])
        found = _share(search, share, len(board) // SLOT - 1, kind, i, j, line, board[_AMOUNT])
        board[own + _ROW], board[own + _OFFER], board[own + _WIDEST] = found
        post(board, own + _DONE, number)


@inlined
def _share(
    search: Board, share: int, shares: int, kind: int, i: int, j: int, line: int, amount: float
) -> tuple[int, float, float]:
    K, near, diagonal = search.K, search.near, search.diagonal
    count, stride = K.shape
    size = -(-count // (shares * PADDING)) * PADDING
    places = range(share * size, min((share + 1) * size, count), lanes(K))
    best, where, widest = zeros(K), zeros(K), zeros(K)
    if kind == RISER:
        best = best - np.inf
        for k in places:
            moved = load(near, k) - (load(K, i * stride + k) - load(K, j * stride + k)) * amount
            store(near, k, moved)
            offer = moved + load(search.rising, line + k)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
    elif kind == FALLER:
        top, own = near[i], diagonal[i]
        for k in places:
            slope = larger(top - load(near, k) + load(search.falling, line + k), 0.0)
            curvature = load(diagonal, k) + own - load(K, i * stride + k) * 2.0
            offer = slope * slope / larger(curvature, amount)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
            widest = larger(slope, widest)
    else:
        for row in range(count):
            if search.change[row]:
                for k in places:
                    accumulate(search.effect, k, load(K, row * stride + k), search.change[row])
    return peak(best, where), highest(best), highest(widest)
