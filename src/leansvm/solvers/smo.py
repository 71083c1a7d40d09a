"""Sequential minimal optimisation on a kernel block that is held in memory.

    minimise    b'Kb / 2 - t'b
    subject to  lower <= b <= upper,  sum(b) constant

with residuals r = t - Kb. A step raises b[i] and lowers b[j] by the same amount. Row i has the
largest residual among those that can rise, and row j promises the largest fall of the objective
(Fan, Chen and Lin, 2005). With two groups of rows, the steps alternate between them.
"""

import numpy as np

from leansvm.kernels.jit import compiled, internal, uncounted
from leansvm.kernels.simd import PADDING, line_start
from leansvm.kernels.threads import Team
from leansvm.solvers.scans import EFFECT, FALLER, RISER, SLOT, ZERO, Board, assist, dismiss, scan

# The least rows of a thread. With fewer, the signals take as long as the share.
_LEAST_SHARE = 1500


def shared_smo(
    team: Team,
    K: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    centres: tuple[float, float],
    tol: float,
    max_steps: int,
) -> int:
    """`smo` on as many threads as pay, with the same result."""
    shares = max(1, min(team.size, len(K) // _LEAST_SHARE))
    search = _search.py_func(K, shares)

    def take_part(share: int) -> int:
        if share:
            return assist(search, share)
        return _lead(search, lower, upper, b, r, split, centres, tol, max_steps)

    return team.map(take_part, range(shares))[0]


@internal
def _search(K: np.ndarray, shares: int) -> Board:
    stride = K.shape[1]
    own, wide = np.zeros(6 * stride + PADDING, K.dtype), np.zeros(2 * stride + SLOT * (shares + 2))
    own, wide = own[line_start(own) :], wide[line_start(wide) :]
    near, diagonal, ways = own[:stride], own[stride : 2 * stride], own[2 * stride : 6 * stride]
    change, effect, board = wide[:stride], wide[stride : 2 * stride], wide[2 * stride :]
    rising, falling, board = ways[: 2 * stride], ways[2 * stride :], board[: SLOT * (shares + 1)]
    return Board(K, near, diagonal, rising, falling, change, effect, board)


@compiled
def smo(
    K: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    centres: tuple[float, float],
    tol: float,
    max_steps: int,
) -> int:
    """Improve `b` and `r` in place until the gap is at most `tol`. Return the steps taken.

    `centres` are estimates of the intercepts before the `split` and after it.
    """
    return _lead(_search(K, 1), lower, upper, b, r, split, centres, tol, max_steps)


@uncounted
def _lead(
    search: Board,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    centres: tuple[float, float],
    tol: float,
    max_steps: int,
) -> int:
    K, near, diagonal, rising, falling, change, effect, _ = search
    count, stride = K.shape
    groups = 2 if split else 1
    for k in range(groups * stride):
        rising[k] = falling[k] = -np.inf
    flat = 0.0
    for k in range(count):
        line = stride if 0 < split <= k else 0
        near[k], diagonal[k], change[k] = r[k] - centres[int(k >= split)], K[k, k], b[k]
        rising[line + k] = 0 if b[k] < upper[k] else -np.inf
        falling[line + k] = 0 if b[k] > lower[k] else -np.inf
        flat = max(flat, abs(K[k, k]))
    flat = (flat or 1.0) * (1e-7 if K.itemsize == 4 else 1e-15)  # The least curvature to trust.

    i, j, step, steps, line, finished = ZERO, ZERO, 0.0, 0, ZERO, 0
    while finished < groups and steps < max_steps:
        line = stride - line if split else ZERO
        i, _ = scan(search, RISER, i, j, line, step)
        j, widest = scan(search, FALLER, i, j, line, flat)
        top, own = near[i], diagonal[i]
        if not widest > tol or rising[line + i] < 0 or falling[line + j] < 0:
            i, j, step, finished = ZERO, ZERO, 0.0, finished + 1
            continue

        room_i, room_j = upper[i] - b[i], b[j] - lower[j]
        bend = max(np.float64(own) + diagonal[j] - 2.0 * K[i, j], flat)
        step = min((np.float64(top) - near[j]) / bend, room_i, room_j)
        b[i] = upper[i] if step == room_i else b[i] + step
        b[j] = lower[j] if step == room_j else b[j] - step
        rising[line + i], rising[line + j] = 0 if b[i] < upper[i] else -np.inf, 0
        falling[line + j], falling[line + i] = 0 if b[j] > lower[j] else -np.inf, 0
        steps, finished = steps + 1, 0

    for k in range(count):
        change[k] = b[k] - change[k]
    scan(search, EFFECT, i, j, line, step)
    dismiss(search)
    for k in range(count):
        r[k] -= effect[k]
    return steps
