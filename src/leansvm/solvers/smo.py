"""Sequential minimal optimisation on a kernel block that is held in memory.

    minimise    b'Kb / 2 - t'b
    subject to  lower <= b <= upper,  sum(b) constant

with residuals r = t - Kb. A step raises b[i] and lowers b[j] by the same amount. Row i has the
largest residual among those that can rise, and row j promises the largest fall of the objective
(Fan, Chen and Lin, 2005). With two groups of rows, the steps alternate between them.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.simd import (
    accumulate,
    aligned,
    exceeds,
    lanes,
    larger,
    load,
    peak,
    store,
    where_larger,
    zeros,
)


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
    count, stride = K.shape
    width = lanes(K)
    start = b.copy()

    # The search uses the precision of K. Residuals lose the least to it near zero.
    near, diagonal = aligned(stride, K), aligned(stride, K)
    # A line for each group: 0 for its rows that can move that way, and -inf for all other rows.
    groups = 2 if split else 1
    rising, falling = aligned(groups * stride, K), aligned(groups * stride, K)
    for k in range(groups * stride):
        rising[k] = falling[k] = -np.inf
    for k in range(count, stride):
        near[k] = diagonal[k] = 0
    flat = 0.0
    for k in range(count):
        line = stride if 0 < split <= k else 0
        near[k], diagonal[k] = r[k] - centres[int(k >= split)], K[k, k]
        rising[line + k] = 0 if b[k] < upper[k] else -np.inf
        falling[line + k] = 0 if b[k] > lower[k] else -np.inf
        flat = max(flat, abs(K[k, k]))
    flat = (flat or 1.0) * (1e-7 if K.itemsize == 4 else 1e-15)  # The least curvature to trust.

    i, j, step, steps, line, finished = 0, 0, 0.0, 0, 0, 0
    while finished < groups and steps < max_steps:
        line = stride - line if split else 0
        best, where = zeros(K) - np.inf, zeros(K)
        for k in range(0, count, width):
            moved = load(near, k) - (load(K, i * stride + k) - load(K, j * stride + k)) * step
            store(near, k, moved)
            offer = moved + load(rising, line + k)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
        i = peak(best, where)

        best, where, widest = zeros(K), zeros(K), zeros(K)
        top, own = near[i], diagonal[i]
        for k in range(0, count, width):
            slope = larger(top - load(near, k) + load(falling, line + k), 0.0)
            curvature = load(diagonal, k) + own - load(K, i * stride + k) * 2.0
            offer = slope * slope / larger(curvature, flat)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
            widest = larger(slope, widest)
        j = peak(best, where)
        if not exceeds(widest, tol) or rising[line + i] < 0 or falling[line + j] < 0:
            i, j, step, finished = 0, 0, 0.0, finished + 1
            continue

        room_i, room_j = upper[i] - b[i], b[j] - lower[j]
        bend = max(np.float64(own) + diagonal[j] - 2.0 * K[i, j], flat)
        step = min((np.float64(top) - near[j]) / bend, room_i, room_j)
        b[i] = upper[i] if step == room_i else b[i] + step
        b[j] = lower[j] if step == room_j else b[j] - step
        rising[line + i], rising[line + j] = 0 if b[i] < upper[i] else -np.inf, 0
        falling[line + j], falling[line + i] = 0 if b[j] > lower[j] else -np.inf, 0
        steps, finished = steps + 1, 0

    change = np.zeros(stride)
    for i in range(count):
        if b[i] != start[i]:
            for k in range(0, count, width):
                accumulate(change, k, load(K, i * stride + k), b[i] - start[i])
    for k in range(count):
        r[k] -= change[k]
    return steps
