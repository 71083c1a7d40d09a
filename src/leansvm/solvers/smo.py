"""Sequential minimal optimisation on a kernel block that is held in memory.

    minimise    b'Kb / 2 - t'b
    subject to  lower <= b <= upper,  sum(b) constant

with residuals r = t - Kb. A step raises b[i] and lowers b[j] by the same amount. Row i has the
largest residual among those that can rise, and row j promises the largest fall of the objective
(Fan, Chen and Lin, 2005).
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
    centre: float,
    tol: float,
    max_steps: int,
) -> int:
    """Improve `b` and `r` in place until the gap is at most `tol`. Return the steps taken.

    `centre` is an estimate of the intercept.
    """
    count, stride = K.shape
    width = lanes(K)
    start = b.copy()

    # The search uses the precision of K. Residuals lose the least to it near zero.
    near, diagonal = aligned(stride, K), aligned(stride, K)
    rising, falling = aligned(stride, K), aligned(stride, K)  # 0 if a row can, and else -inf
    flat = 0.0
    for k in range(stride):
        near[k], diagonal[k], rising[k], falling[k] = 0, 0, -np.inf, -np.inf
        if k < count:
            near[k], diagonal[k] = r[k] - centre, K[k, k]
            rising[k] = 0 if b[k] < upper[k] else -np.inf
            falling[k] = 0 if b[k] > lower[k] else -np.inf
            flat = max(flat, abs(K[k, k]))
    flat = (flat or 1.0) * (1e-7 if K.itemsize == 4 else 1e-15)  # The least curvature to trust.

    i, j, step, steps = 0, 0, 0.0, 0
    while True:
        best, where = zeros(K) - np.inf, zeros(K)
        for k in range(0, count, width):
            moved = load(near, k) - (load(K, i * stride + k) - load(K, j * stride + k)) * step
            store(near, k, moved)
            offer = moved + load(rising, k)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
        i = peak(best, where)
        if steps == max_steps or rising[i] < 0:
            break

        best, where, widest = zeros(K), zeros(K), zeros(K)
        top, own = near[i], diagonal[i]
        for k in range(0, count, width):
            slope = larger(top - load(near, k) + load(falling, k), 0.0)
            curvature = load(diagonal, k) + own - load(K, i * stride + k) * 2.0
            offer = slope * slope / larger(curvature, flat)
            where = where_larger(offer, best, k, where)
            best = larger(offer, best)
            widest = larger(slope, widest)
        j = peak(best, where)
        if not exceeds(widest, tol) or falling[j] < 0:
            break

        room_i, room_j = upper[i] - b[i], b[j] - lower[j]
        bend = max(np.float64(own) + diagonal[j] - 2.0 * K[i, j], flat)
        step = min((np.float64(top) - near[j]) / bend, room_i, room_j)
        b[i] = upper[i] if step == room_i else b[i] + step
        b[j] = lower[j] if step == room_j else b[j] - step
        rising[i], rising[j] = 0 if b[i] < upper[i] else -np.inf, 0
        falling[j], falling[i] = 0 if b[j] > lower[j] else -np.inf, 0
        steps += 1

    change = np.zeros(stride)
    for i in range(count):
        if b[i] != start[i]:
            for k in range(0, count, width):
                accumulate(change, k, load(K, i * stride + k), b[i] - start[i])
    for k in range(count):
        r[k] -= change[k]
    return steps
