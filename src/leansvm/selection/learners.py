"""Models that follow a growing set of rows, each fit starting from the one before.

They call the solvers directly, because an estimator's checks cost more than such a fit.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.estimators.l1svc import L1SVC, against_the_rest
from leansvm.kernels.expansion import Expansion
from leansvm.kernels.gram import ComputedGram, Gram
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.matrices import Matrix, as_dense
from leansvm.kernels.stored import GivenGram
from leansvm.kernels.threads import Team, thread_count
from leansvm.selection.batches import Batch
from leansvm.selection.models import Model, error_costs, kernel_of, margins, problem_signs
from leansvm.solvers.formulations import classification
from leansvm.solvers.outer import solve


def learner_for(template: Model) -> Learner:
    """Return an untrained learner for an estimator whose gamma is a number."""
    return _L1Learner(template) if isinstance(template, L1SVC) else _KernelLearner(template)


class Learner:
    """The model of rows that are only ever appended to. Their codes run from 0 without gaps."""

    def __init__(self, template: Model) -> None:
        self._template: Any = template
        self._signs = np.empty((0, 0))

    def train(self, kept: Batch, labels: np.ndarray) -> None:
        """Fit the rows, of two classes or more. `labels` gives the label of each code."""
        counts = np.bincount(kept.codes)
        if len(counts) != len(self._signs):
            self._signs = problem_signs(self._template, len(counts))
            self._reset()
        self._train(kept, error_costs(self._template, counts, labels)[kept.codes])

    def losses(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        """1 - y f(x), at its worst among the binary problems that involve each row's class."""
        return 1 - margins(self._scores(X), self._signs[codes]).min(axis=1)

    def _reset(self) -> None:
        """Forget the solutions, since there are other binary problems now."""
        raise NotImplementedError

    def _train(self, kept: Batch, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, X: Matrix) -> np.ndarray:
        """A line for each row and a column for each binary problem."""
        raise NotImplementedError


class _L1Learner(Learner):
    def _reset(self) -> None:
        self._solutions: list[Any] = [None] * self._signs.shape[1]

    def _train(self, kept: Batch, weights: np.ndarray) -> None:
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        kept, weights, alpha = kept.take(rows), weights[rows], float(self._template.alpha)
        self._solutions = [
            against_the_rest(kept.X, signs[kept.codes] > 0, weights, alpha, start)
            for signs, start in zip(self._signs.T, self._solutions, strict=True)
        ]
        self._coef = np.column_stack([solution.coef for solution in self._solutions])
        self._intercepts = np.array([solution.intercept for solution in self._solutions])

    def _scores(self, X: Matrix) -> np.ndarray:
        return X @ self._coef + self._intercepts


class _KernelLearner(Learner):
    """Solves again only for the binary problems that the new rows can change."""

    def _reset(self) -> None:
        classes, problems = self._signs.shape
        # A row has a coefficient in each problem of its class: these problems, in this order.
        self._problems = np.nonzero(self._signs)[1].reshape(classes, -1)
        self._places = np.cumsum(self._signs != 0, axis=1) - 1
        self._coefficients = np.zeros((0, self._problems.shape[1]))
        self._intercepts, self._pinned = np.zeros(problems), np.zeros(problems, bool)

    def _train(self, kept: Batch, weights: np.ndarray) -> None:
        model, known = self._template, len(self._coefficients)
        stale = (
            self._stale(kept.take(slice(known, None))) if known else range(len(self._intercepts))
        )
        self._coefficients = np.pad(self._coefficients, ((0, kept.size - known), (0, 0)))
        gram, team = self._gram(kept.X), Team(thread_count(model.n_jobs))
        max_steps = None if model.max_iter == -1 else model.max_iter
        for k in stale:
            signs = self._signs[kept.codes, k]
            rows = np.flatnonzero(signs * weights)
            places, costs = (rows, self._places[kept.codes[rows], k]), model.C * weights[rows]
            problem = classification(rows, signs[rows], costs, self._coefficients[places])
            solution = solve(gram, problem, model.tol, team, max_steps)
            sizes = np.abs(solution.coefficients)
            self._pinned[k] = np.any((sizes > 0) & (sizes < costs))
            self._coefficients[places] = solution.coefficients
            self._intercepts[k] = solution.intercept
        self._expand(kept)

    def _stale(self, new: Batch) -> Iterable[int]:
        if self._template.class_weight == "balanced" or len(self._intercepts) == 1:
            return range(len(self._intercepts))
        # A row outside the margin can still move an intercept that no free row pins down.
        needed = np.where(self._pinned, 1, np.inf)
        return np.flatnonzero(
            (margins(self._scores(new.X), self._signs[new.codes]) < needed).any(0)
        )

    def _gram(self, X: Matrix) -> Gram:
        if callable(kernel := self._template.kernel):
            return GivenGram(np.asarray(as_dense(kernel(X, X)), float))
        return LinearGram(X) if kernel == "linear" else ComputedGram(kernel_of(self._template), X)

    def _expand(self, kept: Batch) -> None:
        """Prepare for scoring: gather the support vectors and their weights in each problem."""
        used = self._coefficients != 0
        rows, places = np.nonzero(used)
        parts = self._coefficients[used], self._problems[kept.codes[rows], places]
        starts = np.append(0, used.sum(axis=1).cumsum())
        if self._template.kernel == "linear":
            weights = sparse.csr_array((*parts, starts), (kept.size, len(self._intercepts)))
            self._coef = np.ascontiguousarray(as_dense(weights.T @ kept.X).T)
            return
        # One row is always there, so that a model without support vectors is no special case.
        support = np.flatnonzero(used.any(axis=1) | (np.arange(kept.size) == 0))
        shape = len(support), len(self._intercepts)
        self._weights = sparse.csr_array((*parts, np.append(starts[support], len(rows))), shape)
        self._support = kept.X[support]
        if not callable(self._template.kernel):
            self._expansion = Expansion(
                kernel_of(self._template), self._support, self._weights, 0.0
            )

    def _scores(self, X: Matrix) -> np.ndarray:
        if callable(kernel := self._template.kernel):
            sums = as_dense(kernel(X, self._support)) @ self._weights
        elif kernel == "linear":
            sums = X @ self._coef
        else:
            sums = self._expansion(X, Team(thread_count(self._template.n_jobs)))
        return sums + self._intercepts
