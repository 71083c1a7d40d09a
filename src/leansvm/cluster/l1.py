"""The L1 programme (see `solvers.l1`) for rows that stay on the workers.

The driver solves for the rows near the margin, and for four centroids that stand for all others:
each sign's rows inside the margin, and outside it. A centroid's loss is never more than its rows'
mean loss, and equals it while they stay on their side. So the answer is the optimum of all rows
once none has changed sides. Those that have are handed over, and the driver solves again.
"""

from dataclasses import dataclass, replace

import numpy as np

from leansvm.cluster.partitions import Partitions
from leansvm.cluster.session import Parcel
from leansvm.model.matrices import Matrix, stacked
from leansvm.solvers.l1 import programme as l1

# A row's group is its centroid, 2 * (inside) + (positive), or one of these.
_HANDED_OVER, _WEIGHTLESS = 4, 5
_SIGNS = np.array([-1.0, 1.0, -1.0, 1.0])
_LEAST_SAMPLE = 2000
# Rows this close to the margin are on either side.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Plane(Parcel):
    coef: np.ndarray
    intercept: float

    def slack(self, X: Matrix, signs: np.ndarray) -> np.ndarray:
        return 1 - signs * (X @ self.coef + self.intercept)


@dataclass(frozen=True)
class _Groups(Parcel):
    """A partition's groups, the rows that it has just handed over, and its share of centroids."""

    groups: np.ndarray
    new: np.ndarray
    sums: np.ndarray
    totals: np.ndarray


def solve(data: Partitions, alpha: float) -> l1.L1Solution:
    """Minimise over all rows. `data.y` holds their signs."""
    session, count = data.session, data.shape[0]
    size = min(max(count // 8, _LEAST_SAMPLE), data.room)
    plane, reach = _estimate(data, data.draw(size, np.random.default_rng(0)), alpha)
    lists = data.X, data.y, data.weights
    states = session.map(_sorted, *lists, plane=plane, reach=reach)
    places, found, pivots = np.empty(0, int), None, 0
    X, signs, weights = _fetch(data, places)
    while True:
        news, sums, totals = zip(*session.ask(_news, states), strict=True)
        new, total = data.joined(list(news)), np.sum(totals, axis=0)
        if found is not None and not len(new):
            break
        session.traffic["rounds"] += 1
        places = np.append(places, new)
        more = _fetch(data, new)
        X, signs, weights = (stacked(pair) for pair in zip((X, signs, weights), more, strict=True))
        used = np.flatnonzero(total)
        centroids = np.sum(sums, axis=0)[used] / total[used, None]
        found = l1.solve(
            stacked([X, centroids]),
            np.append(signs, _SIGNS[used]),
            np.append(weights, total[used]),
            alpha,
        )
        pivots += found.iterations
        most = max(len(places), _LEAST_SAMPLE) // len(states) + 1
        plane = _Plane(found.coef, found.intercept)
        states = session.map(_corrected, *lists, states, plane=plane, most=most)

    single = found.support < len(places)
    duals = np.zeros(_WEIGHTLESS + 1)
    duals[used[found.support[~single] - len(places)]] = found.dual[~single]
    members, shares = zip(*session.ask(_members, states, duals=duals), strict=True)
    support = np.append(places[found.support[single]], data.joined(list(members)))
    dual, order = np.concatenate([found.dual[single], *shares]), np.argsort(support)
    return found._replace(support=support[order], dual=dual[order], iterations=pivots)


def _fetch(data: Partitions, places: np.ndarray) -> tuple[Matrix, np.ndarray, np.ndarray]:
    return data.rows(places), data.values(data.y, places), data.values(data.weights, places)


def _estimate(data: Partitions, sample: np.ndarray, alpha: float) -> tuple[_Plane, float]:
    """Solve for a sample, and find the slack that about as many of all rows are within."""
    X, signs, weights = _fetch(data, sample)
    if len(sample) == data.shape[0] or len(np.unique(signs[weights > 0])) < 2:
        return _Plane(np.zeros(data.width), 0.0), np.inf if len(sample) == data.shape[0] else 0.0
    X, signs, weights = X[weights > 0], signs[weights > 0], weights[weights > 0]
    plane = _Plane(*l1.solve(X, signs, weights, alpha)[:2])
    distances = np.abs(plane.slack(X, signs))
    return plane, float(np.quantile(distances, len(sample) / data.shape[0])) - _ROUNDING


def _sorted(
    X: Matrix, signs: np.ndarray, weights: np.ndarray, plane: _Plane, reach: float
) -> _Groups:
    slack = plane.slack(X, signs)
    groups = np.where(weights > 0, 2 * (slack > 0) + (signs > 0), _WEIGHTLESS).astype(np.int8)
    return _without(X, weights, groups, np.flatnonzero((np.abs(slack) < reach) & (weights > 0)))


def _corrected(
    X: Matrix, signs: np.ndarray, weights: np.ndarray, state: _Groups, plane: _Plane, most: int
) -> _Groups:
    """Hand over up to `most` of the rows that have changed sides."""
    safety = plane.slack(X, signs) * np.where(state.groups >= 2, 1, -1)
    wrong = np.flatnonzero((safety < -_ROUNDING) & (state.groups < _HANDED_OVER))
    if not len(wrong):
        return replace(state, new=wrong)
    return _without(X, weights, state.groups.copy(), wrong[:: -(-len(wrong) // most)])


def _without(X: Matrix, weights: np.ndarray, groups: np.ndarray, new: np.ndarray) -> _Groups:
    groups[new] = _HANDED_OVER
    shares = weights * (groups == np.arange(_HANDED_OVER)[:, None])
    return _Groups(groups, new, shares @ X, shares.sum(axis=1))


def _news(state: _Groups) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return state.new, state.sums, state.totals


def _members(state: _Groups, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the centroids that bear on the solution, and their dual values."""
    rows = np.flatnonzero(duals[state.groups])
    return rows, duals[state.groups[rows]]
