"""Runs an estimator's problems on its threads, sharing kernel values where that pays."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from leansvm.estimators.fitting.progress import gap_bar
from leansvm.kernels.columns import DOUBLE
from leansvm.kernels.gram import Gram
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.stored import StoredGram, stored
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.affine import Affine
from leansvm.solvers.outer import solve
from leansvm.solvers.problem import Problem, Solution, Status
from leansvm.solvers.salvage import Attempt, can_be_salvaged, salvaged, untamed
from leansvm.solvers.tiny import TINY

# Bytes for kernel values that all jobs use, and for those of one job among many that run at once.
_SHARED_ROOM, _OWN_ROOM = 500e6, 128e6


class Fit(NamedTuple):
    """A solved problem, cut down to its support vectors."""

    support: np.ndarray
    coefficients: np.ndarray
    #: The coefficients as shares of their bounds.
    fills: np.ndarray
    #: With its coefficients left out.
    solution: Solution
    #: The kernel values in one pass of the problem's rows against its support vectors.
    one_pass: int

    @property
    def outcome(self) -> tuple[float, ...]:
        """Its line of an array of `OUTCOME`."""
        found, bound = self.solution, int(np.count_nonzero(self.fills == 1))
        counts = found.steps, found.kernel_values, self.one_pass, len(self.fills) - bound, bound
        return found.intercept, found.gap, found.squared_norm, *counts


class Solver(NamedTuple):
    """The solver, bound to a kernel matrix, to threads and to a progress bar."""

    gram: Gram
    team: Team
    max_steps: int | None
    report: Callable[[float], None]
    #: Its share of the memory for kernel values, which must not depend on the count of threads.
    share: float = 1.0

    def solve(self, problem: Problem, tol: float) -> Solution:
        """The optimum, or else the best model to be had."""
        gram, found = self.gram, self._solved(problem, tol)
        linear = gram if isinstance(gram, LinearGram) else None
        if found.status is not Status.OPTIMAL and can_be_salvaged(problem):
            last = self._attempt(problem, found, tol)
            if linear is None or self.max_steps is not None:
                return salvaged(problem, last, None, lambda _: last)

            X = linear.X.astype(float, copy=False)

            def attempt(taming: Affine) -> Attempt:
                tamed = self._replace(gram=LinearGram(taming(X)))
                return tamed._attempt(problem, tamed._solved(problem, tol), tol)

            return salvaged(problem, last, X, attempt)
        if linear is not None and linear.is_delicate and found.coefficients.any():
            return self._attempt(problem, found, tol).solution
        return found

    def _attempt(self, problem: Problem, found: Solution, tol: float) -> Attempt:
        # A row's coefficients are added up first, as in the check, since that sum is rounded.
        gram, rows, totals = self.gram, problem.rows, np.bincount(problem.rows, found.coefficients)
        columns, b = np.flatnonzero(totals), totals[totals != 0]
        scores, errors = gram.check(rows, columns, b, tol, self.team)
        if not isinstance(gram, LinearGram):
            square = float(np.sum(found.coefficients * scores))
            return Attempt(found._replace(squared_norm=square), scores, errors)
        attempt = Attempt(found._replace(plane=gram.plane(columns, b)), scores, errors)
        origin = gram.origin if len(gram.origin) else np.zeros(gram.X.shape[1])
        return untamed(attempt, Affine(origin, np.ones(len(origin))))

    def _solved(self, problem: Problem, tol: float) -> Solution:
        places: Any = slice(None)
        if isinstance(self.gram, StoredGram) and len(problem.rows) > TINY and not problem.split:
            # Posed on all the stored rows, with the others held at zero, it needs no copies.
            rows, places = self.gram.rows, self.gram.places[problem.rows]
            figures = np.zeros((4, len(rows)))
            figures[:, places] = problem.targets, problem.lower, problem.upper, problem.start
            problem = Problem(rows, *figures)
        found = solve(
            self.gram, problem, tol, self.team, self.max_steps, self.report, share=self.share
        )
        return found._replace(coefficients=found.coefficients[places])

    def fit(self, problem: Problem, tol: float) -> Fit:
        return self.condense(problem, self.solve(problem, tol))

    def condense(self, problem: Problem, solution: Solution) -> Fit:
        kept = solution.coefficients != 0
        b = solution.coefficients[kept]
        fills = b / (problem.lower[kept] + problem.upper[kept])
        one_pass = self.gram.effort(len(problem.rows), len(b))
        return Fit(problem.rows[kept], b, fills, solution._replace(coefficients=DOUBLE), one_pass)

    def scores(self, fit: Fit, rows: np.ndarray) -> np.ndarray:
        """The fitted function on some of the training rows."""
        if fit.solution.plane is not None and isinstance(self.gram, LinearGram):
            return self.gram.X[rows] @ fit.solution.plane + fit.solution.intercept
        sums = self.gram.apply(rows, fit.support, fit.coefficients, DOUBLE, self.team)
        return sums + fit.solution.intercept


class JobSettings(Protocol):
    """The parameters of an estimator that say how its problems are run."""

    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: bool


def run_jobs[Result](
    settings: JobSettings,
    gram: Gram,
    row_sets: Sequence[np.ndarray],
    job: Callable[[Solver, int], Result],
    solves: int = 1,
) -> list[Result]:
    """Call `job(solver, k)` for each set of rows, on which it will solve `solves` problems.

    Many jobs run side by side, and few run one by one on all threads.
    """
    if not row_sets:
        return []
    team = Team(thread_count(settings.n_jobs))
    sizes = [len(rows) for rows in row_sets]
    many = len(sizes) >= 2 * team.size and max(sizes) ** 2 * gram.cost > 1e7
    inner = team.alone() if many else team
    max_steps = None if settings.max_iter == -1 else settings.max_iter
    share = 1 / min(len(sizes), 4)
    # A problem costs about a third of its kernel matrix, and a tiny one all of it.
    marks = (np.bincount(rows) for rows in row_sets)
    if shared := all(np.array_equal(first, other) for first, other in pairwise(marks)):
        gram = stored(gram, row_sets[0], solves * len(row_sets) / 3, _SHARED_ROOM, team)
    elif shared := max(sizes) <= TINY:
        rows = np.flatnonzero(np.bincount(np.concatenate(row_sets)))
        gram = stored(
            gram, rows, solves * np.square(sizes).sum() / len(rows) ** 2, _SHARED_ROOM, team
        )

    with gap_bar(len(sizes), settings.tol, settings.verbose) as report:

        def run(k: int) -> Result:
            own = gram if shared else stored(gram, row_sets[k], solves / 3, _OWN_ROOM, inner)
            result = job(Solver(own, inner, max_steps, lambda gap: report(k, gap), share), k)
            report(k, 0.0)
            return result

        longest_first = np.argsort(sizes, kind="stable")[::-1].tolist()
        results = team.map(run, longest_first) if many else list(map(run, longest_first))
    return [results[place] for place in np.argsort(longest_first)]
