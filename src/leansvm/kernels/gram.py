"""Kernel settings, and the kernel matrix of the training rows as the solvers see it."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leansvm.kernels.rounding import error_bounds, mixing, roundings, sizes
from leansvm.kernels.rows import FAR, Columns, Frame, Rows, interleave
from leansvm.kernels.simd import LINE, PADDING, line_start
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import POWER, RBF, TANH, Activation, Block, Weights, sweep
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix

#: An empty array stands for its precision, because compiled functions dispatch quickly on it.
SINGLE, DOUBLE = np.empty(0, np.float32), np.empty(0, np.float64)

_NO_INDICES = np.empty(0, np.int64)
_NO_WEIGHTS = Weights(DOUBLE, _NO_INDICES, _NO_INDICES)
_NO_SUMS = np.empty((0, 0))
LINEAR = Activation(POWER, 1.0, 0.0, 1)
# In multiplications: enough to pay for a thread, and little enough for a prompt Ctrl-C.
_LEAST_TASK, _MOST_TASK = 2e7, 1e9
# What it costs to copy a value across the diagonal.
_COPY_COST = 60


def prepared(kernel: Kernel, X: Matrix) -> tuple[Activation, Frame, Rows]:
    """These rows as compiled code takes them, and what turns them into kernel values."""
    slope = {"linear": 1.0, "rbf": 2 * kernel.gamma / math.log(2)}.get(
        str(kernel.name), kernel.gamma
    )
    # An even power of two goes into the rows, which keeps them in the range of float32.
    half = math.frexp(slope)[1] // 2
    scale, factor = math.ldexp(bool(slope), half), math.ldexp(slope, -2 * half) or 1.0
    frame = Frame.suiting(X, scale, movable=kernel.name == "rbf")
    rows = frame.store(X)
    if kernel.name == "rbf" and rows.half_norms.max(initial=0) > FAR:
        frame = frame.for_far_rows(X)
        rows = frame.store(X)
    if kernel.name == "linear":
        return LINEAR, frame, rows
    kind = {"rbf": RBF, "poly": POWER, "sigmoid": TANH}[str(kernel.name)]
    return Activation(kind, factor, float(kernel.coef0), int(kernel.degree)), frame, rows


class Space:
    """Memory for one block after another.

    Memory that has been free for a moment can cost more to touch than the values cost to compute.
    """

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)

    def square(self, count: int, like: np.ndarray) -> np.ndarray:
        """Room for a block, in place of the last. It starts on a cache line."""
        size = count * (stride := _stride(count)) * like.itemsize
        if len(self._bytes) < size + LINE:
            # Blocks tend to grow, and pages that stay unused are never mapped.
            self._bytes = np.empty(size * (2 if len(self._bytes) else 1) + LINE, np.uint8)
        block = (
            self._bytes[line_start(self._bytes) :][:size].view(like.dtype).reshape(count, stride)
        )
        block[:, count:] = 0
        return block


class Gram(ABC):
    """A kernel matrix K, which is never formed whole. `like` gives the precision to work in."""

    #: What one value costs, in multiplications.
    cost: float
    #: The least and the most rows that are worth holding as a block.
    block_sizes: tuple[int, int] = 1024, 8192
    #: Each row's size (see `rounding`).
    sizes: np.ndarray
    #: Whether K is known to be positive semidefinite. The sizes are then sqrt(K[i, i]).
    definite = False

    @abstractmethod
    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        """`K[which][:, which]`, with each line padded to whole vectors."""

    @abstractmethod
    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        """`K[which][:, columns] @ by`, in float64."""

    def effort(self, rows: int, columns: int) -> int:
        """What `apply` costs, in kernel values."""
        return rows * columns

    @abstractmethod
    def rounding(self, like: np.ndarray) -> np.ndarray:
        """Each row's rounding (see the module of that name)."""

    def error_bounds(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, mixed: bool = False
    ) -> np.ndarray:
        """Bounds on the errors of `apply` in float64."""
        terms = by * self.sizes[columns]
        return error_bounds(self.rounding(DOUBLE)[which], self.sizes[which], terms, mixed)

    def check(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, tol: float, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        """`apply` in float64, and bounds on its errors, with care if they come near `tol`."""
        bounds = self.error_bounds(which, columns, by)
        if bounds.max() < tol / 100:
            return self.apply(which, columns, by, DOUBLE, team), bounds
        return self._with_care(which, columns, by, team)

    def _with_care(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        order = mixing(len(by))
        sums = self.apply(which, columns[order], by[order], DOUBLE, team)
        return sums, self.error_bounds(which, columns, by, mixed=True)


class ComputedGram(Gram):
    """The kernel matrix of rows with features."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        activation, _, rows = prepared(kernel, X)
        self._hold(kernel, activation, rows)

    def _hold(self, kernel: Kernel, activation: Activation, rows: Rows) -> None:
        self._activation, self.rows = activation, rows
        self.sizes = sizes(activation, rows.half_norms)
        self.definite = activation.kind == RBF or (
            activation.kind == POWER and activation.offset >= 0
        )
        self._roundings: dict[int, np.ndarray] = {}
        self.cost = value_cost(rows)
        # Where values are dear, one more round costs less than a block that is mostly idle.
        self.block_sizes = 1024 if self.cost < 150 else 384, 8192
        # The solver multiplies kernel values by each other, so their squares have to be finite.
        if not (rows.half_norms.max() < 1e130 and self.sizes.max() < 1e72):
            raise overflow(kernel)

    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        block = (space or Space()).square(len(which), like)
        columns = interleave(self.rows, which, like)

        def fill(part: slice) -> None:
            target = Block(block.reshape(-1), block.shape[1], part.start, self.cost > _COPY_COST)
            sweep(self._activation, self.rows, which[part], columns, _NO_WEIGHTS, _NO_SUMS, target)

        team.map(fill, parts(len(which), len(which) * self.cost, team))
        return block

    def lines(self, columns: Columns, which: np.ndarray) -> np.ndarray:
        return lines(self._activation, self.rows, which, columns)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        taken = interleave(self.rows, columns, like)
        return apply(self._activation, self.rows, which, taken, single_weights(by), 1, team)[:, 0]

    def rounding(self, like: np.ndarray) -> np.ndarray:
        if like.itemsize not in self._roundings:
            self._roundings[like.itemsize] = roundings(self._activation, self.rows, like)
        return self._roundings[like.itemsize]


def overflow(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The {kernel.name} kernel overflows on these rows. Scale the features, "
        "or lower gamma or the degree."
    )


def apply(
    activation: Activation,
    rows: Rows,
    which: np.ndarray,
    columns: Columns,
    weights: Weights,
    outputs: int,
    team: Team,
) -> np.ndarray:
    """`K(rows[which], columns) @ weights`, in the precision of the columns."""
    sums = np.empty((len(which), outputs + weights.squares))
    unused = Block(columns.values[:0])
    team.map(
        lambda part: sweep(activation, rows, which[part], columns, weights, sums[part], unused),
        parts(len(which), len(columns.half_norms) * value_cost(rows), team),
    )
    return sums


def lines(activation: Activation, rows: Rows, which: np.ndarray, columns: Columns) -> np.ndarray:
    """The kernel of `columns`, a line for each, and `rows[which]`, on one thread."""
    block = np.empty((len(columns.half_norms), _stride(len(which))), columns.values.dtype)
    target = Block(block.reshape(-1), block.shape[1])
    sweep(activation, rows, which, columns, _NO_WEIGHTS, _NO_SUMS, target)
    return block[:, : len(which)]


def single_weights(values: np.ndarray) -> Weights:
    return Weights(values, _NO_INDICES, _NO_INDICES)


def value_cost(rows: Rows) -> float:
    entries = len(rows.values) / max(1, len(rows.half_norms))
    return 10 + entries * (1 if rows.dense else 2.5)


def parts(count: int, cost_of_row: float, team: Team) -> list[slice]:
    """Cut rows into tasks for the team's threads."""
    work = min(max(count * cost_of_row / (8 * team.size), _LEAST_TASK), _MOST_TASK)
    size = PADDING * math.ceil(work / max(1, cost_of_row) / PADDING)
    return [slice(start, start + size) for start in range(0, count, size)]


def _stride(count: int) -> int:
    # An odd number of vectors to a line keeps the lines from sharing cache sets.
    return PADDING * (math.ceil(count / PADDING) | 1)
