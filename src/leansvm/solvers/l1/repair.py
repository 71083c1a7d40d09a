"""Follow the optimum of the L1 programme through a small change, such as a new row.

The programme and its symbols are in `l1`. A *vertex* has k *used* features, the intercept among
them, and k *pinned* rows, which lie exactly on the margin. Every other row has u = c or u = 0 by
its side, and the u of the pinned rows follow from the k constraints that are tight.

The old dual solution is moved in a straight line toward the one that the vertex now asks for. The
first pinned row to reach a bound, or unused feature to reach its limit, is *freed*: the model moves
along that *edge* until another row meets the margin or a coefficient reaches zero. This is the
parametric simplex method. Every vertex on the way is optimal for a programme between the old and
the new one, which is why it needs so few pivots.

Nothing here guards against cycling or rounding. The caller checks the answer, and has HiGHS.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leansvm.kernels.jit import compiled, summing
from leansvm.solvers.l1.inner import ROUNDING, TOLERANCE, Floats

_ON_MARGIN = 1e-7
_MOST_NEW_FEATURES = 32
# In multiplications, so that Ctrl-C is never kept waiting.
_MOST_WORK = 10**9


class _Vertex(NamedTuple):
    """The arrays along used features and pinned rows have room for more than k of them."""

    used: np.ndarray
    """The first is the intercept."""
    z: Floats
    """The coefficients of the used features."""
    sides: Floats
    """Their signs, which a coefficient of zero has too, and 0 for the intercept."""
    lines: Floats
    """For each used feature, its values times the signs of the rows."""
    pinned: np.ndarray
    edges: Floats
    """For each pinned row, the change in z that raises its margin by one, and no other's."""
    slack: Floats
    inside: np.ndarray
    """Whether each row has u = c, without being pinned."""


def repair(
    X: Floats,
    signs: Floats,
    shares: Floats,
    alpha: float,
    old: tuple[Floats, float, Floats, Floats],
    pressure: Floats,
) -> tuple[Floats, float, Floats, int] | None:
    """Return w, b, u / c and the number of pivots, or give up.

    `old` holds the earlier w, b, u / c and slacks, and `pressure` its sum_i u_i y_i x_ij.
    """
    coef, _, dual, slack = old
    used = np.append(-1, np.flatnonzero(coef))
    near = np.flatnonzero(np.abs(slack) < _ON_MARGIN)
    count, room = len(used), len(used) + _MOST_NEW_FEATURES
    if len(near) < count or alpha == 0:
        return None
    lines = np.empty((room, len(signs)))
    lines[0] = signs
    np.multiply(X.T[used[1:]], signs, out=lines[1:count])
    if len(near) > count:
        # Elimination picks independent rows, and first those that were pinned before.
        preference = np.where((dual[near] > 0) & (dual[near] < 1), 1e4, 1.0)
        for place, other in enumerate(lapack.dgetrf((lines[:count, near] * preference).T)[1]):
            near[place], near[other] = near[other], near[place]
    factors, swaps, singular = lapack.dgetrf(lines[:count, near[:count]])
    if singular:
        return None
    edges = np.zeros((room, room))
    edges[:count, :count] = lapack.dgetri(factors, swaps)[0]
    z = edges.sum(axis=0)
    sides = np.append(0.0, np.sign(z[1:]))
    inside = np.where(np.abs(slack) < _ON_MARGIN, dual > 0.5, slack > 0)
    inside[near[:count]] = False
    used = np.resize(used, room)
    pinned = np.resize(near, room)
    slack = 1 - z[:count] @ lines[:count]

    X = X.view()
    X.flags.writeable = False  # Numba would compile once more for writable arrays.
    vertex = _Vertex(used, z, sides, lines, pinned, edges, slack, inside)
    fills = dual[pinned]
    # A used feature was at the old limit, which tells what that was.
    loads = pressure / max(np.abs(pressure).max(), alpha * (ROUNDING if count > 1 else 1))
    count, pivots = _follow(X, signs, shares, alpha, vertex, count, fills, loads)
    if not count:
        return None
    coef, dual = np.zeros(len(coef)), inside.astype(float)
    # At a degenerate vertex, rounding leaves traces where there should be zeros and ones.
    z[:count] *= np.abs(z[:count]) * np.abs(lines[:count]).max(axis=1) > ROUNDING
    fills[fills < ROUNDING * fills[:count].max()], fills[fills > 1 - ROUNDING] = 0, 1
    coef[used[1:count]], dual[pinned[:count]] = z[1:count], fills[:count]
    return coef, float(z[0]), dual, pivots


@compiled
def _follow(
    X: Floats,
    signs: Floats,
    shares: Floats,
    alpha: float,
    vertex: _Vertex,
    count: int,
    fills: Floats,
    loads: Floats,
) -> tuple[int, int]:
    """Pivot to the optimum. Return k, or 0 on giving up, and the number of pivots.

    The moving dual solution is in `fills`, the u / c of the pinned rows, and in `loads`, each
    feature's sum_i u_i y_i x_ij as a share of its limit.
    """
    used, _, sides, lines, pinned, edges, _, inside = vertex
    rows, width = X.shape
    work, new_fills, new_loads = np.zeros(len(edges)), np.zeros(len(edges)), np.zeros(width)
    steady, rise = np.zeros(width + 1), np.zeros(rows)  # The intercept's entry is the last.
    for i in range(rows):
        if inside[i]:
            _shift(steady, X[i], shares[i] * signs[i] / alpha)

    for pivots in range(min(100 + 5 * count, _MOST_WORK // (len(edges) * (rows + width)))):
        for p in range(count):
            work[p] = sides[p] - steady[used[p]]
        for j in range(width):
            new_loads[j] = steady[j]
        for m in range(count):
            u = _dot(edges[m], work, count)
            new_fills[m] = u * alpha / shares[pinned[m]]
            _add(new_loads, X[pinned[m]], u * signs[pinned[m]], width)
        for p in range(1, count):
            new_loads[used[p]] = sides[p]
        row_reach, freed = _first_bound(fills, new_fills, count, 0.0, ROUNDING / 100)
        feature_reach, feature = _first_bound(loads, new_loads, width, -1.0, TOLERANCE / 10)
        reach = min(row_reach, feature_reach)
        for m in range(count):
            fills[m] += reach * (new_fills[m] - fills[m])
        for j in range(width):
            loads[j] += reach * (new_loads[j] - loads[j])
        if reach == 1:
            return count, pivots

        if feature_reach < row_reach:
            if count == len(edges):
                break
            way = 1.0 if new_loads[feature] > 0 else -1.0
            _use(vertex, count, X, signs, feature)
            sides[count], freed, count = way, count, count + 1
        else:
            way, i = -1.0 if new_fills[freed] > 1 else 1.0, pinned[freed]
            if way < 0:
                inside[i] = True
                _shift(steady, X[i], shares[i] * signs[i] / alpha)
        i = _slide(vertex, count, freed, way, rise)
        if i < 0:
            break
        for p in range(count):
            work[p] = lines[p, i] if i < rows else p == i - rows
        _exchange(edges, count, freed, work)
        if i < rows:
            if inside[i]:
                _shift(steady, X[i], -shares[i] * signs[i] / alpha)
            pinned[freed], fills[freed], inside[i] = i, inside[i], False
        else:
            count -= 1
            fills[freed] = fills[count]
            _drop(vertex, count, freed, i - rows)
    return 0, 0


@compiled
def _first_bound(
    start: Floats, end: Floats, count: int, lowest: float, spare: float
) -> tuple[float, int]:
    """How far the values can go from start to end between `lowest` and 1, and which one stops."""
    least, which = 1.0, -1
    for k in range(count):
        if end[k] > 1 + spare or end[k] < lowest - spare:
            bound = 1.0 if end[k] > 1 else lowest
            reach = (bound - min(max(start[k], lowest), 1.0)) / (end[k] - start[k])
            if reach < least:
                least, which = max(reach, 0.0), k
    return least, which


@compiled
def _use(vertex: _Vertex, count: int, X: Floats, signs: Floats, feature: int) -> None:
    """Append a feature, and the edge along which its coefficient rises by one."""
    edges, line = vertex.edges, vertex.lines[count]
    vertex.used[count], vertex.z[count] = feature, 0
    for i in range(len(signs)):
        line[i] = X[i, feature] * signs[i]
    for k in range(count):
        edges[count, k] = edges[k, count] = 0
    for m in range(count):
        _add(edges[count], edges[m], -line[vertex.pinned[m]], count)
    edges[count, count] = 1


@compiled
def _slide(vertex: _Vertex, count: int, freed: int, way: float, rise: Floats) -> int:
    """Move along an edge. Return the row that stops it, or rows + the place of a feature, or -1."""
    _, z, sides, lines, pinned, edges, slack, inside = vertex
    rows, largest = len(slack), 0.0
    for i in range(rows):
        rise[i] = 0
    for p in range(count):
        _add(rise, lines[p], way * edges[freed, p], rows)
    for m in range(count):
        if m != freed:
            rise[pinned[m]] = 0
    for i in range(rows):
        largest = max(largest, abs(rise[i]))
    step, stop = np.inf, -1
    for i in range(rows):
        # A row that barely moves would make a singular vertex.
        crosses = (rise[i] if inside[i] else -rise[i]) > TOLERANCE * largest
        if crosses and slack[i] / rise[i] < step:
            step, stop = slack[i] / rise[i], i
    for p in range(count):
        change = way * edges[freed, p]
        if sides[p] * change < 0 and -z[p] / change < step:
            step, stop = -z[p] / change, rows + p
    _add(z, edges[freed], way * step, count)
    _add(slack, rise, -step, rows)
    return stop


@compiled
def _exchange(edges: Floats, count: int, freed: int, normal: Floats) -> None:
    """Update the edges for holding `normal` . z fixed, in place of what was freed."""
    effect = _dot(edges[freed], normal, count)
    for p in range(count):
        edges[freed, p] /= effect
    for m in range(count):
        if m != freed:
            _add(edges[m], edges[freed], -_dot(edges[m], normal, count), count)


@compiled
def _drop(vertex: _Vertex, last: int, freed: int, p: int) -> None:
    """Remove used feature p and the edge that would revive it. The last ones take their places."""
    used, z, sides, lines, pinned, edges, _, _ = vertex
    used[p], z[p], sides[p], pinned[freed] = used[last], z[last], sides[last], pinned[last]
    for k in range(last + 1):
        edges[freed, k] = edges[last, k]
    for k in range(last):
        edges[k, p] = edges[k, last]
    for i in range(lines.shape[1]):
        lines[p, i] = lines[last, i]


@compiled
def _shift(sums: Floats, row: Floats, factor: float) -> None:
    _add(sums, row, factor, len(row))
    sums[-1] += factor


@summing
def _add(total: Floats, line: Floats, factor: float, count: int) -> None:
    for k in range(count):
        total[k] += factor * line[k]


@summing
def _dot(first: Floats, second: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += first[k] * second[k]
    return total
