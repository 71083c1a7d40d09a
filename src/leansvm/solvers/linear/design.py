"""The rows of a linear model, with a last feature that is the same in all: the `bias`."""

from itertools import product

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.linear import add_row, combination, entry, products, row_product
from leansvm.kernels.rows import READING, Frame, Rows
from leansvm.kernels.threads import Team, parts
from leansvm.model.matrices import Matrix, is_sparse

# Sums over rows are cut as for this team, so that they do not depend on the real one.
_NOMINAL = Team(2)
# The numbers of the dense copy from which a part of a Hessian is made.
_CHUNK = 2**18


class Design:
    """Reads X where it is. A vector of weights has `width` entries, the last for the bias."""

    def __init__(self, X: Matrix, bias: float, team: Team) -> None:
        self.X, self.bias, self.team = X, bias, team
        self.rows = Frame(np.empty(0), 1.0, not is_sparse(X), narrow=False).store(X, team)
        self.count, self.width = X.shape[0], X.shape[1] + 1
        #: The mean count of a row's entries.
        self.entries = len(self.rows.values) / self.count + 1
        if not self.rows.half_norms.max() < 1e140:
            raise ValueError("The squares of these features overflow. Scale them.")

    def scores(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """The rows' products with each vector, in one pass."""
        found = np.empty((len(weights), self.count))
        size = int(_CHUNK / max(self.entries, len(weights))) + 1
        cuts = [slice(start, start + size) for start in range(0, self.count, size)]

        def one(task: tuple[slice, int]) -> None:
            which, w = np.arange(*task[0].indices(self.count)), weights[task[1]]
            found[task[1], task[0]] = products(self.rows, which, w[:-1]) + self.bias * w[-1]

        def together(part: slice) -> None:
            found[:, part] = (self.X[part] @ W[:-1] + self.bias * W[-1]).T

        if self.rows.dense and len(weights) > 2:
            W = np.column_stack(weights)
            self.team.map(together, cuts)
        else:  # A part of the rows stays in the cache for all the vectors.
            self.team.map(one, list(product(cuts, range(len(weights)))))
        return list(found)

    def combination(self, by: np.ndarray, team: Team) -> np.ndarray:
        """X'by."""
        which = np.flatnonzero(by)

        def own(part: slice) -> np.ndarray:
            return combination(self.rows, which[part], by[which[part]])

        total = np.zeros(self.width)
        for each in team.map(own, self._parts(len(which))):
            total[:-1] += each
        total[-1] = self.bias * by.sum()
        return total

    def curvature(
        self, which: np.ndarray, rates: np.ndarray, v: np.ndarray, team: Team
    ) -> np.ndarray:
        """`hessian` times v."""

        def own(part: slice) -> np.ndarray:
            _curve(self.rows, self.bias, which[part], rates[part], v, found := np.zeros(len(v)))
            return found

        return sum(team.map(own, self._parts(len(which))), np.zeros(self.width))

    def diagonal(self, which: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """That of `hessian`."""
        _add_squares(self.rows, which, rates, found := np.zeros(self.width))
        found[-1] = self.bias**2 * rates.sum()
        return found

    def hessian(self, which: np.ndarray, rates: np.ndarray, team: Team) -> np.ndarray:
        """The sum of rate times x x' over some rows. No rate is negative."""
        size = max(_CHUNK // self.width, 512)

        def own(starts: range) -> np.ndarray:
            total, room = np.zeros((self.width, self.width)), np.empty((size, self.width))
            for start in starts:
                team.check()
                some, roots = which[start : start + size], np.sqrt(rates[start : start + size])
                _gather(self.rows, self.bias, some, roots, chunk := room[: len(some)])
                total += chunk.T @ chunk
            return total

        starts = range(0, len(which), size)
        count = max(1, min(len(starts) // 4, 16, _CHUNK * 4 // self.width**2 + 2))
        return sum(team.map(own, [starts[k::count] for k in range(count)]), np.zeros(()))

    def _parts(self, count: int) -> list[slice]:
        """Each part makes a whole vector, so it should have many more entries than that."""
        cuts = parts(count, READING * self.entries, _NOMINAL)
        size = max(
            cuts[0].stop if cuts else 1, int(16 * self.width / self.entries), count // 16 + 1
        )
        return [slice(start, start + size) for start in range(0, count, size)]


@compiled
def _curve(
    rows: Rows, bias: float, which: np.ndarray, rates: np.ndarray, v: np.ndarray, found: np.ndarray
) -> None:
    features, sums = v[:-1], found[:-1]
    for k, row in enumerate(which):
        factor = rates[k] * (row_product(rows, row, features) + bias * v[-1])
        add_row(rows, row, factor, sums)
        found[-1] += factor * bias


@compiled
def _add_squares(rows: Rows, which: np.ndarray, rates: np.ndarray, found: np.ndarray) -> None:
    for k, row in enumerate(which):
        for p in range(rows.starts[row], rows.starts[row + 1]):
            feature, value = entry(rows, row, p)
            found[feature] += rates[k] * value * value


@compiled
def _gather(
    rows: Rows, bias: float, which: np.ndarray, factors: np.ndarray, chunk: np.ndarray
) -> None:
    for k, row in enumerate(which):
        line = chunk[k, :-1]
        for feature in range(len(line)):
            line[feature] = 0
        add_row(rows, row, factors[k], line)
        chunk[k, -1] = factors[k] * bias
