"""An active-set method, for the ill-conditioned blocks on which SMO crawls.

The problem and its symbols are those of `smo`. The *basis* F is a set of rows with equal residuals.
A pivot moves the worst other row i, and moves the basis with it so that those residuals stay equal
and the sum is kept. It ends at the minimum along that direction d, where i joins the basis, or at a
bound, where the row that hit it leaves. So the count of pivots does not depend on the conditioning.

L L' = K[F, F] + rho. The constant rho changes nothing on sum(d) = 0, and lets the factor exist
whenever the problem on F has a single minimum.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.simd import accumulate, lanes, load


class Basis:
    """The state that lasts from one call of `pivot` to the next."""

    def __init__(self, count: int) -> None:
        self.members = np.empty(count + 1, np.int64)
        self.factor = np.empty((count, count))
        self.size = 0

    def improve(
        self,
        K: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        b: np.ndarray,
        r: np.ndarray,
        tol: float,
        max_steps: int,
    ) -> int:
        """Improve `b` and `r` in place, as `smo` does. A pivot counts as the steps that it costs."""
        steps, self.size = _pivot(
            K, lower, upper, b, r, tol, max_steps, self.members, self.factor, self.size
        )
        return steps


@compiled
def _pivot(
    K: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    tol: float,
    max_steps: int,
    F: np.ndarray,
    L: np.ndarray,
    size: int,
) -> tuple[int, int]:
    count, stride = K.shape
    rho = 1e-300
    for k in range(count):
        rho = max(rho, abs(K[k, k]))
    u, e, d, Kd = np.empty(count), np.empty(count), np.empty(count + 1), np.empty(stride)
    steps, i = 0, -1
    while steps < max_steps:
        if i < 0:
            i = _worst_row(lower, upper, b, r, F, size, tol)
            if i < 0:
                break
        steps += 1 + size // 2
        if size == 0:
            F[0], L[0, 0], size, i = i, np.sqrt(abs(K[i, i]) + rho), 1, -1
            continue

        # Rounding lets the basis drift apart. A Newton step on the basis alone then mends it.
        entering = 1
        for k in range(size):
            entering &= F[k] != i
        ee = eu = 0.0
        for k in range(size):
            uk, ek = K[i, F[k]] + rho if entering else r[F[0]] - r[F[k]], 1.0
            for m in range(k):
                uk, ek = uk - L[k, m] * u[m], ek - L[k, m] * e[m]
            u[k], e[k] = uk / L[k, k], ek / L[k, k]
            ee, eu = ee + e[k] * e[k], eu + e[k] * u[k]
        for k in range(size):
            d[k] = (eu - entering) / ee * e[k] - u[k]
        excess = float(entering)
        for k in range(size - 1, -1, -1):
            dk = d[k] = d[k] / L[k, k]
            excess += dk
            for m in range(k):
                d[m] -= L[k, m] * dk
        d[0] -= excess
        F[size], d[size], moving = i, 1.0, size + entering

        for m in range(stride):
            Kd[m] = 0
        for k in range(moving):
            for m in range(0, count, lanes(K)):
                accumulate(Kd, m, load(K, F[k] * stride + m), d[k])
        slope = curvature = length = 0.0
        for k in range(moving):
            slope += d[k] * (r[F[k]] - r[F[0]])
            curvature += d[k] * (Kd[F[k]] - Kd[F[0]])
            length += d[k] * d[k] * abs(K[F[k], F[k]])
        step, blocked = slope / max(curvature, 1e-16 * (length or 1.0)), -1
        for k in range(moving):
            bound = upper[F[k]] if step * d[k] > 0 else lower[F[k]]
            if step * d[k] != 0 and abs(bound - b[F[k]]) <= abs(step * d[k]):
                step, blocked, reached = (bound - b[F[k]]) / d[k], k, bound
                step = step or np.copysign(1e-300, slope)  # Keeps the direction for later rows.
        for k in range(moving):
            b[F[k]] = min(max(b[F[k]] + step * d[k], lower[F[k]]), upper[F[k]])
        for m in range(count):
            r[m] -= step * Kd[m]

        if blocked >= 0:
            b[F[blocked]] = reached
            if blocked < size:
                _remove(F, L, size, blocked)
                size -= 1
                if entering:
                    continue
        elif entering:
            pivot = K[i, i] + rho
            for k in range(size):
                L[size, k] = u[k]
                pivot -= u[k] * u[k]
            if pivot > 0:
                L[size, size] = np.sqrt(pivot)
                size += 1
        i = -1
    return steps, size


@compiled
def _worst_row(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    F: np.ndarray,
    size: int,
    tol: float,
) -> int:
    """The end of the gap that is farther from the basis, or -1 if the gap is closed."""
    top, bottom, highest, lowest = -np.inf, np.inf, 0, 0
    for k in range(len(b)):
        if (r[k] > top) & (b[k] < upper[k]):
            top, highest = r[k], k
        if (r[k] < bottom) & (b[k] > lower[k]):
            bottom, lowest = r[k], k
    if not top - bottom > tol:
        return -1
    return highest if size == 0 or top - r[F[0]] > r[F[0]] - bottom else lowest


@compiled
def _remove(F: np.ndarray, L: np.ndarray, size: int, place: int) -> None:
    """Delete a row of the factor, and rotate the rows below it back into a triangle."""
    cosines, sines = np.empty(size), np.empty(size)
    for k in range(place, size - 1):
        F[k] = F[k + 1]
        for m in range(place):
            L[k, m] = L[k + 1, m]
        carried = L[k + 1, place]
        for m in range(place, k):
            L[k, m] = cosines[m] * carried + sines[m] * L[k + 1, m + 1]
            carried = cosines[m] * L[k + 1, m + 1] - sines[m] * carried
        L[k, k] = np.hypot(carried, L[k + 1, k + 1])
        cosines[k], sines[k] = carried / L[k, k], L[k + 1, k + 1] / L[k, k]
