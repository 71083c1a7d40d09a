"""Models that follow a growing set of rows, each fit starting from the one before.

They call the solvers directly, because an estimator's checks cost more than such a fit.
"""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np

from leansvm.estimators.l1svc import L1SVC, against_the_rest
from leansvm.estimators.linear import LinearSVC
from leansvm.kernels.linear import gram_of
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contests
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix
from leansvm.selection.models import Model, contests_of, error_costs, kernel_of
from leansvm.selection.online.batches import Batch
from leansvm.solvers.formulations import classification
from leansvm.solvers.l1.programme import L1Solution
from leansvm.solvers.outer import solve


def learner_for(template: Model) -> Learner:
    """Return an untrained learner for an estimator whose gamma is a number."""
    if isinstance(template, LinearSVC):
        return _LinearLearner(template)
    return _L1Learner(template) if isinstance(template, L1SVC) else _KernelLearner(template)


class Learner:
    """The model of rows that are only ever appended to. Their codes run from 0 without gaps."""

    def __init__(self, template: Model) -> None:
        self._template: Any = template
        self._contests = Contests(0, pairwise=False)
        self._threads = thread_count(getattr(template, "n_jobs", 1))

    def train(self, kept: Batch, labels: np.ndarray) -> None:
        """Fit the rows, of two classes or more. `labels` gives the label of each code."""
        counts = np.bincount(kept.codes)
        if len(counts) != self._contests.n_classes:
            self._contests = contests_of(self._template, len(counts))
            self._reset()
        weights = error_costs(self._template, counts, labels)[kept.codes]
        self._scorer = Scorer(self._fitted(kept, weights))

    def losses(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        return self._contests.losses(self._scorer(X, Team(self._threads)), codes)

    def _reset(self) -> None:
        """Forget the solutions, since there are other binary problems now."""
        raise NotImplementedError

    def _fitted(self, kept: Batch, weights: np.ndarray) -> Machine:
        raise NotImplementedError


class _LinearLearner(Learner):
    def _reset(self) -> None:
        """Each fit starts from nothing."""

    def _fitted(self, kept: Batch, weights: np.ndarray) -> Machine:
        named = dict(zip(kept.codes.tolist(), weights.tolist(), strict=True))
        model = copy(self._template)
        model.class_weight = named
        return model.fit(kept.X, kept.codes)._machine()


class _L1Learner(Learner):
    def _reset(self) -> None:
        self._starts: list[L1Solution | None] = [None] * len(self._contests)

    def _fitted(self, kept: Batch, weights: np.ndarray) -> Machine:
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        kept, weights, alpha = kept.take(rows), weights[rows], float(self._template.alpha)
        solutions = [
            against_the_rest(kept.X, signs[kept.codes] > 0, weights, alpha, start)
            for signs, start in zip(self._contests.signs.T, self._starts, strict=True)
        ]
        self._starts, (planes, intercepts, *_) = [*solutions], zip(*solutions, strict=True)
        return Machine.of_planes(np.array(planes), np.array(intercepts))


class _KernelLearner(Learner):
    """Solves again only for the binary problems that the new rows can change."""

    def _reset(self) -> None:
        self._dual_coef = np.zeros((self._contests.n_lines, 0))
        self._intercepts = np.zeros(len(self._contests))
        self._pinned = np.zeros(len(self._contests), bool)

    def _fitted(self, kept: Batch, weights: np.ndarray) -> Machine:
        model, contests, known = self._template, self._contests, self._dual_coef.shape[1]
        stale = self._stale(kept.take(slice(known, None))) if known else range(len(contests))
        self._dual_coef = np.pad(self._dual_coef, ((0, 0), (0, kept.size - known)))
        gram = gram_of(kernel_of(model), kept.X, False, team := Team(self._threads))
        max_steps = None if model.max_iter == -1 else model.max_iter
        for k in stale:
            signs = contests.signs[kept.codes, k]
            rows = np.flatnonzero(signs * weights)
            places = contests.lines(contests[k], kept.codes[rows]), rows
            costs = model.C * weights[rows]
            problem = classification(rows, signs[rows], costs, self._dual_coef[places])
            solution = solve(gram, problem, model.tol, team, max_steps)
            sizes = np.abs(solution.coefficients)
            self._pinned[k] = np.any((sizes > 0) & (sizes < costs))
            self._dual_coef[places], self._intercepts[k] = solution.coefficients, solution.intercept
        support = np.flatnonzero(self._dual_coef.any(axis=0))
        expansion = contests.weights(self._dual_coef[:, support], kept.codes[support])
        return Machine(kernel_of(model), kept.X[support], expansion, self._intercepts.copy())

    def _stale(self, new: Batch) -> Iterable[int]:
        if self._template.class_weight == "balanced" or len(self._contests) == 1:
            return range(len(self._contests))
        margins = self._contests.margins(self._scorer(new.X, Team(self._threads)), new.codes)
        # A row outside the margin can still move an intercept that no free row pins down.
        return np.flatnonzero((margins < np.where(self._pinned, 1, np.inf)).any(axis=0))
