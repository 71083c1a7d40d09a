"""The workers' side of the outer loop: what each does with its piece of a problem.

The symbols are those of `solvers.problem`. No function changes its arguments.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leansvm.cluster.session import Parcel
from leansvm.kernels.gram import overflow
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.rounding import UNIT
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, squared_lengths, stacked
from leansvm.solvers.chance import chance
from leansvm.solvers.pool import distinct, underestimate
from leansvm.solvers.problem import Problem, Survey, count_violators, survey, widest_ends
from leansvm.solvers.ranking import fill_slack, fill_worth

_ARRAYS = "b", "rows", "targets", "lower", "upper", "r", "variance"


@dataclass(frozen=True)
class Update(Parcel):
    """Coefficients for some `places` of a piece."""

    places: np.ndarray
    b: np.ndarray


@dataclass(frozen=True)
class Piece(Update):
    """The share of a pool that lies in one partition. `places` are its places in the parent."""

    rows: np.ndarray
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    r: np.ndarray
    #: The sum of the squared error bounds of each residual's changes since its last check.
    variance: np.ndarray
    #: The kernel values that its last change took.
    effort: int = 0
    #: The error bounds of that check, if there has been one.
    errors: np.ndarray | None = None

    def figures(self, fill: Callable[..., None], *more: Any) -> np.ndarray:
        fill(self.lower, self.upper, self.b, self.r, found := np.empty(len(self.b)), *more)
        return found


@dataclass(frozen=True)
class Terms(Parcel):
    """The function sum(by[j] K(x, X[j])). With the linear kernel, its one row is w."""

    kernel: Kernel
    X: Matrix
    by: np.ndarray
    #: With the linear kernel, a bound on the length of w's error.
    error: float = 0.0

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, rows: np.ndarray, by: np.ndarray) -> Terms:
        by = np.bincount(rows, by)
        used = np.flatnonzero(by)
        if kernel.name != "linear":
            return cls(kernel, X[used], by[used])
        w = np.zeros(X.shape[1])
        if len(used):
            w = LinearGram(X[used]).plane(np.arange(len(used)), by[used])
        return cls(kernel, w[None], np.ones(1), 2 * UNIT * float(np.sum(w * w)) ** 0.5)

    def at(self, X: Matrix, rows: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray]:
        """The values at these rows, and their error bounds. Float32 may cost each up to `error`."""
        if not len(rows) * len(self.by):
            return np.zeros(len(rows)), np.zeros(len(rows))
        if self.kernel.name == "linear":
            sums, bounds = (X @ self.X[0])[rows], np.full(len(rows), np.inf)
            if not error:  # To check all rows costs no more than to check one, so that can wait.
                bounds = np.sqrt(squared_lengths(X)[rows]) * self.error * (1 + X.shape[1] ** 0.5)
        else:
            used, repeats = distinct(rows)
            machine = Machine(self.kernel, self.X, sparse.csr_array(self.by[:, None]), np.zeros(1))
            sums, bounds = Scorer(machine, error).with_bounds(X[used], Team(1))
            sums, bounds = sums[repeats, 0], bounds[repeats]
        if not np.isfinite(sums).all():
            raise overflow(self.kernel)
        return sums, bounds

    def effort(self, count: int) -> int:
        """What `at` costs for so many rows, in kernel values."""
        return count * len(self.by)


class Tally(NamedTuple):
    """What the driver learns of a piece in each round."""

    size: int
    effort: int
    survey: Survey


class Ranking(NamedTuple):
    """The arguments of `fill_worth` that all pieces share."""

    survey: Survey
    share: float
    tol: float


def posed(y: np.ndarray, weights: np.ndarray, pose: Callable[..., Problem]) -> Piece:
    """A partition's piece of a problem that starts from zero and has one group."""
    rows, targets, lower, upper, start, _ = pose(y, weights)
    return Piece(rows[:0], start, rows, targets, lower, upper, targets, np.zeros(len(rows)))


def tally(piece: Piece, intercept: float, tol: float) -> Tally:
    """Violators are counted against `intercept`, since a piece's own says little."""
    arrays = piece.lower, piece.upper, piece.b, piece.r
    own = survey(*arrays, tol)._replace(violators=count_violators(*arrays, intercept, tol))
    return Tally(len(piece.b), piece.effort, own)


def sketch(piece: Piece, seed: int, ranking: Ranking, size: int, step: int) -> np.ndarray:
    """Every `step`th of the `size` highest worths, from a random start."""
    worth = np.sort(piece.figures(fill_worth, *ranking, seed))[::-1]
    return worth[int(step * chance(seed, len(worth))) : size : step].copy()


def worthy(piece: Piece, seed: int, ranking: Ranking, threshold: float) -> np.ndarray:
    return np.flatnonzero(piece.figures(fill_worth, *ranking, seed) > threshold)


def part(piece: Piece, places: np.ndarray) -> Piece:
    return Piece(places, *(getattr(piece, name)[places] for name in _ARRAYS))


def joined(parts: list[Piece], starts: np.ndarray) -> Piece:
    """Each partition's piece as one, whose `rows` are places in the whole data."""
    parts = [
        replace(part, rows=part.rows + start) for part, start in zip(parts, starts, strict=False)
    ]
    columns = ([getattr(part, name) for part in parts] for name in ("places", *_ARRAYS))
    return Piece(*map(np.concatenate, columns))  # type: ignore[arg-type]


def worthy_part(piece: Piece, seed: int, ranking: Ranking, threshold: float) -> Piece:
    return part(piece, worthy(piece, seed, ranking, threshold))


def support(piece: Piece) -> Piece:
    return part(piece, np.flatnonzero(piece.b))


def change(X: Matrix, piece: Piece, update: Update, kernel: Kernel) -> Terms:
    return Terms.of(kernel, X, piece.rows[update.places], update.b - piece.b[update.places])


def model(X: Matrix, piece: Piece, kernel: Kernel) -> Terms:
    return Terms.of(kernel, X, piece.rows, piece.b)


def merged(parts: list[Terms]) -> Terms:
    X, by = stacked([terms.X for terms in parts]), np.concatenate([terms.by for terms in parts])
    terms = Terms.of(parts[0].kernel, X, np.arange(len(by)), by)
    return replace(terms, error=terms.error + sum(part.error for part in parts))


def absorbed(X: Matrix, piece: Piece, update: Update, terms: Terms, error: float) -> Piece:
    """Take over a part's coefficients, and apply the `terms` of all partitions' changes."""
    b, r, variance = piece.b.copy(), piece.r.copy(), piece.variance.copy()
    b[update.places] = update.b
    others: Any = slice(None)
    if isinstance(update, Piece):
        r[update.places], variance[update.places] = update.r, update.variance
        others = np.delete(np.arange(len(b)), update.places)
    sums, bounds = terms.at(X, piece.rows[others], error)
    r[others] -= sums
    variance[others] += bounds**2
    return replace(piece, b=b, r=r, variance=variance, effort=terms.effort(len(sums)))


def unsure(piece: Piece, judge: Survey) -> np.ndarray:
    """The places of the residuals whose rounding could affect the gap."""
    return np.flatnonzero(np.sqrt(piece.variance) > piece.figures(fill_slack, judge, True))


def count_unsure(piece: Piece, judge: Survey) -> int:
    return len(unsure(piece, judge))


def verified(X: Matrix, piece: Piece, terms: Terms, judge: Survey, tol: float) -> Piece:
    """Recompute the unsure residuals from the `terms` of the whole model, in float64."""
    places, r, variance = unsure(piece, judge), piece.r.copy(), piece.variance.copy()
    errors = np.zeros(len(r)) if piece.errors is None else piece.errors.copy()
    sums, errors[places] = terms.at(X, piece.rows[places], 0.0)
    r[places] = piece.targets[places] - sums
    variance *= underestimate((r - piece.r)[places], np.sqrt(variance[places]), tol) ** 2
    variance[places] = 0
    return replace(piece, r=r, variance=variance, errors=errors, effort=terms.effort(len(places)))


def error_bounds(piece: Piece) -> np.ndarray:
    return np.sqrt(piece.variance) + (0.0 if piece.errors is None else piece.errors)


def ends(piece: Piece) -> tuple[float, float]:
    return widest_ends(piece.lower, piece.upper, piece.b, piece.r, error_bounds(piece))


def everything(piece: Piece) -> Piece:
    """All of a piece, with its squared error bounds as the `variance`."""
    return replace(part(piece, np.arange(len(piece.b))), variance=error_bounds(piece) ** 2)
