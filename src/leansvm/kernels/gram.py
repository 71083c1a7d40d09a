"""Kernel settings, and the kernel matrix of the training rows as the solvers see it."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leansvm.kernels.columns import COARSE, DOUBLE, SINGLE, Columns, floats, interleave
from leansvm.kernels.rounding import error_bounds, mixing, roundings, sizes, suits_pairs
from leansvm.kernels.rows import FAR, Frame, Rows
from leansvm.kernels.space import Space, stride_for
from leansvm.kernels.threads import Team, parts
from leansvm.kernels.tiles import POWER, RBF, TANH, Activation, Block, Weights, sweep
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix

_NO_INDICES = np.empty(0, np.int64)
_NO_WEIGHTS = Weights(DOUBLE, _NO_INDICES, _NO_INDICES)
_NO_SUMS = np.empty((0, 0))
LINEAR = Activation(POWER, 1.0, 0.0, 1)
# What it costs to copy a value across the diagonal.
_COPY_COST = 60
# From this cost of a value on, it pays to use it twice in a sum.
_DEAR = 150
#: From this cost of its whole matrix on, a problem repays a rough start and its correction.
LARGE = 2e9
# The rows of one task in such a sum. It sets the order of the terms, so it is the same on any team.
_STRIP = 128
# Rows of this width and up to this half norm lose a digit or two in products, at twice the speed.
_WIDE, _NEAR = 32, 16


def prepared(kernel: Kernel, X: Matrix, team: Team) -> tuple[Activation, Frame, Rows]:
    """These rows as compiled code takes them, and what turns them into kernel values."""
    frame = frame_for(kernel, X)
    rows = frame.store(X, team)
    if kernel.name == "rbf" and rows.half_norms.max(initial=0) > FAR:
        frame = frame.for_far_rows(X)
        rows = frame.store(X, team)
    return activation_for(kernel, rows), frame, rows


def frame_for(kernel: Kernel, X: Matrix) -> Frame:
    return Frame.suiting(X, _scale_and_factor(kernel)[0], movable=kernel.name == "rbf")


def activation_for(kernel: Kernel, rows: Rows) -> Activation:
    if kernel.name == "linear":
        return LINEAR
    kind = {"rbf": RBF, "poly": POWER, "sigmoid": TANH}[str(kernel.name)]
    tame = rows.width >= _WIDE and rows.half_norms.max(initial=0) <= _NEAR
    figures = _scale_and_factor(kernel)[1], float(kernel.coef0), int(kernel.degree)
    return Activation(kind, *figures, differences=kind == RBF and rows.dense and not tame)


def _scale_and_factor(kernel: Kernel) -> tuple[float, float]:
    """An even power of two goes into the rows, which keeps them in the range of float32."""
    slopes = {"linear": 1.0, "rbf": 2 * kernel.gamma / math.log(2)}
    slope = slopes.get(str(kernel.name), kernel.gamma)
    half = math.frexp(slope)[1] // 2
    return math.ldexp(bool(slope), half), math.ldexp(slope, -2 * half) or 1.0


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

    def order(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space
    ) -> np.ndarray | None:
        """An order of these rows that makes their `block` cheaper, if there is one."""
        return None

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
            return self._plainly(which, columns, by, team), bounds
        return self._with_care(which, columns, by, team)

    def _plainly(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> np.ndarray:
        return self.apply(which, columns, by, DOUBLE, team)

    def _with_care(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> tuple[np.ndarray, np.ndarray]:
        order = mixing(len(by))
        sums = self.apply(which, columns[order], by[order], DOUBLE, team)
        return sums, self.error_bounds(which, columns, by, mixed=True)


class ComputedGram(Gram):
    """The kernel matrix of rows with features."""

    #: Whether it holds the features, or only the rows' lengths.
    in_memory = True

    def __init__(self, kernel: Kernel, X: Matrix, team: Team | None = None) -> None:
        activation, _, rows = prepared(kernel, X, team := team or Team(1))
        self._hold(kernel, activation, rows)
        if suits_pairs(activation, rows) and len(rows.half_norms) ** 2 * self.cost > LARGE:
            self._read[COARSE.dtype] = rows.in_pairs(team)

    def _hold(self, kernel: Kernel, activation: Activation, rows: Rows) -> None:
        self.activation, self.rows = activation, rows
        self.sizes = sizes(activation, rows.half_norms)
        self.definite = activation.kind == RBF or (
            activation.kind == POWER and activation.offset >= 0
        )
        # The rows as each precision reads them. A `Space` tells them apart by their identity.
        self._read: dict[np.dtype, Rows] = {
            like.dtype: rows._replace() for like in (SINGLE, DOUBLE)
        }
        self._roundings: dict[np.dtype, np.ndarray] = {}
        self.cost = value_cost(rows)
        # Where values are dear, one more round costs less than a block that is mostly idle.
        self.block_sizes = 1024 if self.cost < 150 else 384, 8192
        # The solver multiplies kernel values by each other, so their squares have to be finite.
        if not (rows.half_norms.max() < 1e130 and self.sizes.max() < 1e72):
            raise overflow(kernel)

    @property
    def has_pairs(self) -> bool:
        """Whether it offers the `COARSE` precision."""
        return COARSE.dtype in self._read

    def read_in(self, like: np.ndarray) -> Rows:
        return self._read[like.dtype]

    def order(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space
    ) -> np.ndarray | None:
        return space.order(self._read[like.dtype], which, self.cost, team)

    def block(
        self, which: np.ndarray, like: np.ndarray, team: Team, space: Space | None = None
    ) -> np.ndarray:
        block, known = (space or Space()).square(which, floats(like), self._read[like.dtype])
        rows, which = self._at_hand(which, like)
        columns, new = interleave(rows, which, like), which[known:]
        mirrored = known > 0 or self.cost > _COPY_COST

        def fill(part: slice) -> None:
            target = Block(block.reshape(-1), block.shape[1], known + part.start, mirrored)
            sweep(self.activation, rows, new[part], columns, _NO_WEIGHTS, _NO_SUMS, target)

        team.map(fill, parts(len(new), len(which) * self.cost, team)[::-1])  # The longest first.
        return block

    def _at_hand(self, which: np.ndarray, like: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Rows that include these, and their places there."""
        return self._read[like.dtype], which

    def lines(self, columns: Columns, which: np.ndarray) -> np.ndarray:
        return lines(self.activation, self.rows, which, columns)

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        rows = self._read[like.dtype]
        taken = interleave(rows, columns, like)
        return apply(self.activation, rows, which, taken, single_weights(by), 1, team)[:, 0]

    def _plainly(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, team: Team
    ) -> np.ndarray:
        """Where rows are columns too, their values among each other are computed once."""
        if not self.in_memory or self.cost < _DEAR or min(len(which), len(columns)) < 4 * _STRIP:
            return super()._plainly(which, columns, by, team)
        both, own, as_columns = np.intersect1d(which, columns, return_indices=True)
        sums, others = np.zeros(len(which)), np.delete(np.arange(len(which)), own)
        sums[others] = self.apply(which[others], columns, by, DOUBLE, team)
        rest = np.delete(columns, as_columns), np.delete(by, as_columns)
        sums[own] = self.apply(both, *rest, DOUBLE, team) + self._among(both, by[as_columns], team)
        return sums

    def _among(self, which: np.ndarray, by: np.ndarray, team: Team) -> np.ndarray:
        """`K[which][:, which] @ by` in float64, from the values on one side of the diagonal."""
        columns = interleave(self.rows, which, DOUBLE)

        def strip(start: int) -> np.ndarray:
            own = slice(start, start + _STRIP)
            so_far = columns._replace(half_norms=columns.half_norms[: own.stop])
            values = self.lines(so_far, which[own])
            earlier = np.einsum("ji,i", values[:start], by[own])
            return np.concatenate([earlier, np.einsum("ji,j", values, by[: own.stop])])

        sums, starts = np.zeros(len(which)), range(0, len(which), _STRIP)[::-1]
        for first in range(0, len(starts), 16 * team.size):  # Few strips' sums are held at once.
            for found in team.map(strip, starts[first : first + 16 * team.size]):
                sums[: len(found)] += found
        return sums

    def rounding(self, like: np.ndarray) -> np.ndarray:
        if like.dtype not in self._roundings:
            self._roundings[like.dtype] = roundings(self.activation, self._read[like.dtype], like)
        return self._roundings[like.dtype]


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
    unused = Block(columns.half_norms[:0])
    team.map(
        lambda part: sweep(activation, rows, which[part], columns, weights, sums[part], unused),
        parts(len(which), len(columns.half_norms) * value_cost(rows), team),
    )
    return sums


def lines(activation: Activation, rows: Rows, which: np.ndarray, columns: Columns) -> np.ndarray:
    """The kernel of `columns`, a line for each, and `rows[which]`, on one thread."""
    block = np.empty((len(columns.half_norms), stride_for(len(which))), columns.half_norms.dtype)
    fill_lines(activation, rows, which, columns, block)
    return block[:, : len(which)]


def fill_lines(
    activation: Activation, rows: Rows, which: np.ndarray, columns: Columns, block: np.ndarray
) -> None:
    target = Block(block.reshape(-1), block.shape[1])
    sweep(activation, rows, which, columns, _NO_WEIGHTS, _NO_SUMS, target)


def single_weights(values: np.ndarray) -> Weights:
    return Weights(values, _NO_INDICES, _NO_INDICES)


def value_cost(rows: Rows) -> float:
    entries = int(rows.starts[-1]) / max(1, len(rows.half_norms))
    return 10 + entries * (1 if rows.dense else 2.5)
