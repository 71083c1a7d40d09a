"""A classifier's binary problems: their rows, and what a fit asks of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from leansvm.estimators.fitting import calibration
from leansvm.estimators.fitting.jobs import Fit, Solver
from leansvm.model.contests import Contest, Contests


class Binary(NamedTuple):
    """One problem's rows, the positive ones first."""

    rows: np.ndarray
    signs: np.ndarray
    contest: Contest

    @classmethod
    def of(cls, own: np.ndarray, others: np.ndarray, contest: Contest) -> Binary:
        signs = np.repeat([1.0, -1.0], [len(own), len(others)])
        return cls(np.concatenate([own, others]), signs, contest)

    def among(self, chosen: np.ndarray) -> Binary:
        """The same problem on those of its rows that a mask over all rows marks."""
        kept = chosen[self.rows]
        return self._replace(rows=self.rows[kept], signs=self.signs[kept])


class WeightedRows(NamedTuple):
    """For each row: its class, its weight, that times its class's weight, and its fold."""

    codes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    #: For calibration. A class's only row has -1.
    folds: np.ndarray

    @classmethod
    def of(
        cls,
        codes: np.ndarray,
        weights: np.ndarray,
        class_weights: np.ndarray,
        sizes: np.ndarray,
        seed: int | None,
        groups: np.ndarray | None = None,
    ) -> WeightedRows:
        """`sizes` counts each class's rows with weight, here or elsewhere. Folds need a `seed`."""
        costs, folds = weights * class_weights[codes], codes[:0]
        if seed is not None:
            count = calibration.fold_count(len(sizes))
            folds = calibration.assign_folds(codes, costs, seed, count, groups)
            if groups is not None:  # A class that lies in one fold is like one of a single row.
                sizes = np.bincount(
                    np.unique((codes * count + folds)[costs > 0]) // count, minlength=len(sizes)
                )
            folds[sizes[codes] == 1] = -1
        return cls(codes, weights, costs, folds)

    def binary(self, contest: Contest) -> Binary:
        """The rows with a cost that take part in a problem."""
        own = self.codes == contest.positive
        others = ~own if contest.negative is None else self.codes == contest.negative
        used = self.costs > 0
        return Binary.of(np.flatnonzero(own & used), np.flatnonzero(others & used), contest)

    def members(self, classes: int) -> list[np.ndarray]:
        """Each class's rows with a cost."""
        return [np.flatnonzero((self.codes == code) & (self.costs > 0)) for code in range(classes)]

    def binaries(self, contests: Contests, which: np.ndarray | slice = slice(None)) -> list[Binary]:
        """`binary` for some problems, without a pass over all rows for each pair."""
        if not contests.pairwise:
            return [self.binary(contests[k]) for k in np.arange(len(contests))[which].tolist()]
        members = self.members(contests.n_classes)
        pairs = zip(*(side[which].tolist() for side in contests.pairs), strict=True)
        return [
            Binary.of(members[own], members[other], Contest(own, other)) for own, other in pairs
        ]


class Start(NamedTuple):
    """Coefficients to start from."""

    support: np.ndarray
    coefficients: np.ndarray
    #: Their C if most were at their bounds, in which case they follow the bounds to a new C.
    cost: float | None = None

    @classmethod
    def at(cls, fit: Fit, cost: float) -> Start:
        bound = 2 * np.count_nonzero(fit.fills == 1) > len(fit.fills)
        return cls(fit.support, fit.coefficients, cost if bound else None)


class BinaryProblem(Protocol):
    """One problem, in memory or on a cluster."""

    @property
    def contest(self) -> Contest: ...

    @property
    def has_positives(self) -> bool: ...

    def fit(self, near: Start | None) -> Fit:
        """Solve for all its rows."""

    def held_out(self, fit: Fit, fold: int) -> np.ndarray:
        """The scores of a fold's rows by a model of the others, their signs, weights and costs.

        The fold -1 is scored by `fit` itself.
        """


@dataclass
class LocalProblem:
    """A `BinaryProblem` in memory, with the estimator's way to solve it."""

    solve: Callable[[Solver, Binary, np.ndarray, Start | None], Fit]
    solver: Solver
    binary: Binary
    rows: WeightedRows

    @property
    def contest(self) -> Contest:
        return self.binary.contest

    @property
    def has_positives(self) -> bool:
        return bool(np.any(self.binary.signs > 0))

    def fit(self, near: Start | None) -> Fit:
        return self.solve(self.solver, self.binary, self.rows.costs, near)

    def held_out(self, fit: Fit, fold: int) -> np.ndarray:
        _, weights, costs, folds = self.rows
        held, signs, _ = self.binary.among(folds == fold)
        if not len(held):
            return np.empty((4, 0))
        if fold >= 0:
            others, start = self.binary.among(folds != fold), Start(fit.support, fit.coefficients)
            fit = self.solve(self.solver, others, costs, start)
        return np.array([self.solver.scores(fit, held), signs, weights[held], costs[held]])
