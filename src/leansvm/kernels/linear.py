"""The linear kernel, whose sums over columns collapse into one weight vector."""

import numpy as np

from leansvm.kernels.gram import LINEAR, ComputedGram, Gram
from leansvm.kernels.jit import compiled, inlined, summing
from leansvm.kernels.rounding import UNIT
from leansvm.kernels.rows import Frame, Rows, dense_entry
from leansvm.kernels.simd import element, fused
from leansvm.kernels.stored import GivenGram, called
from leansvm.kernels.threads import Team
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix, as_dense, extremes

# A column that lies this many times its range from zero, as timestamps do, is worth moving.
_OFFSET = 100


class LinearGram(ComputedGram):
    """X X', applied as X (X' by): in float64, and in time that is linear in the rows.

    Where the coefficients add up to zero the rows are `movable`, as that changes only the
    intercept. They are then stored less an `origin`, which costs no digit.
    """

    def __init__(self, X: Matrix, movable: bool = False, team: Team | None = None) -> None:
        self.X, self.origin = X, exact_origin(X) if movable else np.empty(0)
        frame = Frame.suiting(X, 1.0, movable=False)._replace(origin=self.origin)
        self._features = frame.features
        self._hold(Kernel("linear"), LINEAR, frame.store(X, team))
        # A block saves little when rounds are cheap, and hardly more rows than features are free.
        self.block_sizes = 512, min(512 + 2 * X.shape[1], 8192 if self.rows.dense else 1536)
        #: Whether a plain sum of coefficients times rows may give w too roughly for scoring.
        self.is_delicate = bool(len(self.origin) or self.sizes.max() > 1e3)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        return products(self.rows, which, combination(self.rows, columns, by))

    def effort(self, rows: int, columns: int) -> int:
        return rows + columns

    _plainly = Gram._plainly

    def _with_care(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        # With w right to its last digit, the worst case of one product is all that remains.
        w, lengths = self._exact_sum(columns, by), np.diff(self.rows.starts)[which]
        _magnitudes(self.rows, which, w, magnitudes := np.zeros(len(which)))
        rest = len(by) * self.error_bounds(which, columns, by)
        return products(self.rows, which, w), UNIT * ((lengths + 2) * magnitudes + rest)

    def plane(self, columns: np.ndarray, by: np.ndarray) -> np.ndarray:
        """w, for the features of X."""
        w = self._exact_sum(columns, by)
        return np.bincount(self._features, w, self.X.shape[1]) if len(self._features) else w

    def _exact_sum(self, columns: np.ndarray, by: np.ndarray) -> np.ndarray:
        """w, added up in twice the precision of float64, since its terms may cancel."""
        w, lost = np.zeros((2, self.rows.width))
        _add_rows_exactly(self.rows, columns, by, w, lost)
        return w + lost


def gram_of(kernel: Kernel, X: Matrix, movable: bool, team: Team) -> Gram:
    """The kernel matrix of these rows, in the form that suits the kernel."""
    if callable(kernel.name) or kernel.name == "precomputed":
        return GivenGram(called(kernel, X, X) if callable(kernel.name) else X)
    return (
        LinearGram(X, movable, team) if kernel.name == "linear" else ComputedGram(kernel, X, team)
    )


def exact_origin(X: Matrix) -> np.ndarray:
    """A value of each column that lies far from zero, or nothing if none does.

    Numbers within a factor of two of each other have an exact difference.
    """
    if not X[:1].size or abs(X[:1]).max() <= _OFFSET:
        return np.empty(0)
    origin = as_dense(X[:1])[0].astype(float)
    columns = np.flatnonzero(np.abs(origin) > _OFFSET)
    for rows in slice(None, None, X.shape[0] // 16 + 1), slice(None):  # A few rule out most.
        if len(columns):
            low, high = extremes(X[rows][:, columns])
            columns = columns[(high / 2 - low / 2) * (2 * _OFFSET) < np.abs(origin[columns])]
    return np.bincount(columns, origin[columns], X.shape[1]) if len(columns) else np.empty(0)


def combination(rows: Rows, which: np.ndarray, by: np.ndarray) -> np.ndarray:
    """`by @ rows[which]`."""
    _add_rows(rows, which, by, w := np.zeros(rows.width))
    return w


def products(rows: Rows, which: np.ndarray, w: np.ndarray) -> np.ndarray:
    """`rows[which] @ w`."""
    _row_products(rows, which, w, found := np.empty(len(which)))
    return found


@compiled
def _add_rows(rows: Rows, which: np.ndarray, by: np.ndarray, w: np.ndarray) -> None:
    for k, row in enumerate(which):
        if by[k]:
            add_row(rows, row, by[k], w)


@compiled
def _add_rows_exactly(
    rows: Rows, which: np.ndarray, by: np.ndarray, w: np.ndarray, lost: np.ndarray
) -> None:
    """Collect in `lost` what each product and each sum rounds away."""
    for k, row in enumerate(which):
        for p in range(rows.starts[row], rows.starts[row + 1]):
            feature, value = entry(rows, row, p)
            term = by[k] * value
            total = w[feature] + term
            taken = total - w[feature]
            lost[feature] += (w[feature] - (total - taken)) + (term - taken)
            lost[feature] += fused(by[k], value, -term)
            w[feature] = total


@compiled
def _magnitudes(rows: Rows, which: np.ndarray, w: np.ndarray, found: np.ndarray) -> None:
    for k, row in enumerate(which):
        for p in range(rows.starts[row], rows.starts[row + 1]):
            feature, value = entry(rows, row, p)
            found[k] += abs(value * w[feature])


@inlined
def entry(rows: Rows, row: int, p: int) -> tuple[int, float]:
    """The feature and the value at a place of `rows.values`."""
    if rows.dense:
        return p - rows.starts[row], dense_entry(rows, rows.starts[row], p - rows.starts[row])
    return np.int64(rows.features[p]), np.float64(rows.values[p])  # type: ignore[return-value]


@compiled
def _row_products(rows: Rows, which: np.ndarray, w: np.ndarray, found: np.ndarray) -> None:
    for k, row in enumerate(which):
        found[k] = row_product(rows, row, w)


@inlined
def row_product(rows: Rows, row: int, w: np.ndarray) -> float:
    start, stop = element(rows.starts, row), element(rows.starts, row + 1)
    if rows.dense:
        return _dense_product(rows, start, w)
    even = odd = 0.0  # Two sums, so that an addition need not wait for the last.
    for p in range(start, stop - 1, 2):
        even += element(rows.values, p) * element(w, element(rows.features, p))
        odd += element(rows.values, p + 1) * element(w, element(rows.features, p + 1))
    if (stop - start) % 2:
        even += element(rows.values, stop - 1) * element(w, element(rows.features, stop - 1))
    return even + odd


@summing
def _dense_product(rows: Rows, start: int, w: np.ndarray) -> float:
    total = 0.0
    for k in range(len(w)):
        total += dense_entry(rows, start, k) * w[k]
    return total


@inlined
def add_row(rows: Rows, row: int, factor: float, w: np.ndarray) -> None:
    start, stop = element(rows.starts, row), element(rows.starts, row + 1)
    if rows.dense:
        for k in range(len(w)):
            w[k] += factor * dense_entry(rows, start, k)
    else:
        for p in range(start, stop):
            w[element(rows.features, p)] += factor * element(rows.values, p)
