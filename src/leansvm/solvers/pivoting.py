"""An active-set method, for the ill-conditioned blocks on which SMO crawls.

The problem and its symbols are those of `smo`. The *basis* F is a set of rows with equal residuals.
A pivot moves the worst other row i, and moves the basis with it so that those residuals stay equal
and the sum is kept. It ends at the minimum along that direction d, where i joins the basis, or at a
bound, where the row that hit it leaves. So the count of pivots does not depend on the conditioning.

L L' = K[F, F] + rho. The constant rho changes nothing on sum(d) = 0, and lets the factor exist
whenever the problem on F has a single minimum. With two groups of rows, sums, equal residuals and
rho all hold within each group. A group's first row in the basis is its *anchor*.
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
        split: int,
        tol: float,
        max_steps: int,
    ) -> int:
        """Improve `b` and `r` in place, as `smo` does. A pivot counts as several steps."""
        steps, self.size = _pivot(
            K, lower, upper, b, r, split, tol, max_steps, self.members, self.factor, self.size
        )
        return steps


@compiled
def _pivot(
    K: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    tol: float,
    max_steps: int,
    F: np.ndarray,
    L: np.ndarray,
    size: int,
) -> tuple[int, int]:
    count, stride = K.shape
    # A typical diagonal entry, which outliers must not inflate: the others would drown in it.
    logs, positive = 0.0, 0
    for k in range(count):
        if K[k, k] > 0:
            logs, positive = logs + np.log(K[k, k]), positive + 1
    rho = np.exp(logs / max(positive, 1))
    u, e, d, Kd = np.empty(count), np.empty((count, 2)), np.empty(count + 1), np.empty(stride)
    steps, i = 0, -1
    while steps < max_steps:
        first = second = -1
        for k in range(size - 1, -1, -1):
            first, second = (F[k], second) if F[k] < split else (first, F[k])
        if i < 0:
            gap, i = _worst_row(lower, upper, b, r, 0, split, first)
            other_gap, other = _worst_row(lower, upper, b, r, split, count, second)
            if not max(gap, other_gap) > tol:
                break
            i = i if gap > other_gap else other
        steps += 1 + size // 2

        # Rounding lets the basis drift apart. If i is in it, a Newton step on the basis mends that.
        entering = 1
        for k in range(size):
            entering &= F[k] != i
        for k in range(size):
            early = F[k] < split
            if entering:
                uk = K[i, F[k]] + rho * (early == (i < split))
            else:
                uk = r[first if early else second] - r[F[k]]
            e0, e1 = 1.0 * early, 1.0 - early
            for m in range(k):
                uk, e0, e1 = uk - L[k, m] * u[m], e0 - L[k, m] * e[m, 0], e1 - L[k, m] * e[m, 1]
            u[k], e[k, 0], e[k, 1] = uk / L[k, k], e0 / L[k, k], e1 / L[k, k]
        F[size], d[size], moving = i, 1.0, size + entering
        if (first if i < split else second) < 0:
            size, i = _append(L, u, size, abs(K[i, i]) + rho), -1
            continue
        _direction(F, L, u, e, size, moving, split, d)

        for m in range(stride):
            Kd[m] = 0
        for k in range(moving):
            for m in range(0, count, lanes(K)):
                accumulate(Kd, m, load(K, F[k] * stride + m), d[k])
        slope = curvature = length = 0.0
        for k in range(moving):
            anchor = first if F[k] < split else second
            slope += d[k] * (r[F[k]] - r[anchor])
            curvature += d[k] * (Kd[F[k]] - Kd[anchor])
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
            elif abs(step) <= 1e-300:  # The basis is so far off that it misleads: build it anew.
                size = 0
        elif entering:
            size = _append(L, u, size, K[i, i] + rho)
        i = -1
    return steps, size


@compiled
def _worst_row(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    start: int,
    stop: int,
    anchor: int,
) -> tuple[float, int]:
    """The gap of a group, and the row at that end of it which is farther from the anchor."""
    top, bottom, highest, lowest = -np.inf, np.inf, 0, 0
    for k in range(start, stop):
        if (r[k] > top) & (b[k] < upper[k]):
            top, highest = r[k], k
        if (r[k] < bottom) & (b[k] > lower[k]):
            bottom, lowest = r[k], k
    return top - bottom, highest if anchor < 0 or top - r[anchor] > r[anchor] - bottom else lowest


@compiled
def _direction(
    F: np.ndarray,
    L: np.ndarray,
    u: np.ndarray,
    e: np.ndarray,
    size: int,
    moving: int,
    split: int,
    d: np.ndarray,
) -> None:
    """Solve L'd = e @ multipliers - u, with the two multipliers that keep the groups' sums.

    L e holds the groups' indicators. If `moving` exceeds `size`, row `F[size]` moves by one.
    """
    excess0 = 1.0 * (moving > size and F[size] < split)
    excess1 = moving - size - excess0
    a00, a01, a11, y0, y1 = 0.0, 0.0, 0.0, -excess0, -excess1
    for k in range(size):
        a00, a01, a11 = a00 + e[k, 0] ** 2, a01 + e[k, 0] * e[k, 1], a11 + e[k, 1] ** 2
        y0, y1 = y0 + e[k, 0] * u[k], y1 + e[k, 1] * u[k]
    a00, a11 = a00 or 1.0, a11 or 1.0  # A group may have no row in the basis.
    second = (y1 - y0 * (a01 / a00)) / (a11 - a01 * (a01 / a00))
    first = (y0 - a01 * second) / a00
    for k in range(size):
        d[k] = first * e[k, 0] + second * e[k, 1] - u[k]
    for k in range(size - 1, -1, -1):
        dk = d[k] = d[k] / L[k, k]
        excess0, excess1 = (excess0 + dk, excess1) if F[k] < split else (excess0, excess1 + dk)
        for m in range(k):
            d[m] -= L[k, m] * dk
    for k in range(size):  # The anchors take up what rounding leaves over.
        if F[k] < split:
            d[k], excess0 = d[k] - excess0, 0.0
        else:
            d[k], excess1 = d[k] - excess1, 0.0


@compiled
def _append(L: np.ndarray, u: np.ndarray, size: int, diagonal: float) -> int:
    """Add a row to the factor, unless it depends on the others. Return the new size."""
    for k in range(size):
        L[size, k] = u[k]
        diagonal -= u[k] * u[k]
    L[size, size] = np.sqrt(diagonal)
    return size + (diagonal > 0)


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
