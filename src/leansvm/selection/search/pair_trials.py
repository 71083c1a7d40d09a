"""Trials for `SVC`: a few solver steps, for only the pairs of classes that a row upsets."""

from itertools import pairwise

import numpy as np

from leansvm.estimators.svc import SVC
from leansvm.kernels.columns import DOUBLE, SINGLE
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.threads import Team
from leansvm.model.matrices import Matrix
from leansvm.selection.models import error_costs, kernel_of
from leansvm.selection.search.steps import Pair, try_each
from leansvm.selection.search.trials import Costs, Trials
from leansvm.selection.search.values import Values
from leansvm.selection.search.watch import Effects, Room, Watch, pair_names
from leansvm.solvers.block import AIM
from leansvm.solvers.formulations import classification
from leansvm.solvers.outer import solve
from leansvm.solvers.pairs import solve_pairs

# Choices need the margins to a few hundredths only, and the first steps do most of the moving.
_TOLERANCE, _STEPS = 0.02, 16
# Float32 serves while it can move a score by no more than this.
_NOISE = 0.05
# With more rows than this to a pair, one changes too little to be worth a trial.
_LARGE_PAIR = 3000
# Kernel values are used while they are in the cache, but few rows at a time would be slow.
_VALUES_AT_ONCE, _LEAST_AT_ONCE = 2**19, 96
# In multiplications, for each task.
_WORK_FOR_THREADS = 2e6


class PairTrials(Trials):
    """Keeps each pair's solution, from which its trials start."""

    def __init__(self, model: SVC, X: Matrix, codes: np.ndarray, team: Team, work: float) -> None:
        self._model, self._codes, self._team = model, codes, team
        self._gram = ComputedGram(kernel_of(model), X, team)
        classes = codes.max() + 1
        self._members = [np.flatnonzero(codes == code) for code in range(classes)]
        self._kept = [np.empty(0, int)] * classes
        self._bounds = np.zeros(classes)
        # These count in favour of the line's class, against the column's.
        self._coefficients = np.zeros((len(codes), classes))
        self._intercepts = np.zeros((classes, classes))
        self._margins = np.empty((len(codes), classes))
        self._noise = self._gram.rounding(SINGLE).mean() * self._gram.sizes.max()
        self._values = Values(self._gram, team, work / (1 + self._gram.cost / 200))
        self._room = Room()

    def fit(self, kept: np.ndarray) -> np.ndarray:
        kept = np.sort(kept)
        self._kept = [kept[self._codes[kept] == code] for code in range(len(self._members))]
        # A few rows of a large table need not be separable, so no margin is quite hard.
        cost = min(self._model.C, 1e9)
        self._bounds = cost * error_costs(self._model, np.bincount(self._codes[kept]))
        self._solve(kept)
        size = np.linalg.norm(self._coefficients[kept], axis=0).max()
        self._values.like = SINGLE if self._noise * size < _NOISE else DOUBLE
        self._score(kept[self._coefficients[kept].any(axis=1)])
        return self._margins

    def changes(self, tried: np.ndarray, watch: Watch) -> Effects:
        adding, classes = tried[0] not in self._kept[self._codes[tried[0]]], len(self._kept)
        upsets = self._margins[tried] < 1 if adding else self._coefficients[tried] > 0
        trials, rivals = np.nonzero(upsets)
        names = pair_names(self._codes[tried[trials]], rivals, classes)
        known = pair_names(watch.firsts, watch.seconds, classes)
        watched = np.isin(names, known)
        effects = Effects.blank(
            watch, np.searchsorted(known, names[watched]), trials[watched], self._room
        )
        ends = np.searchsorted(effects.pairs, np.arange(len(known) + 1)).tolist()
        team = self._team_for(len(effects.changes) * self._gram.cost * 4 / len(known))
        shares = -(-team.size // len(known))
        tasks = [
            (pair, slice(start, min(start + step, stop)))
            for pair, (first, stop) in enumerate(pairwise(ends))
            for step in [(stop - first) // shares + 1]
            for start in range(first, stop, step)
        ]

        def fill(task: tuple[int, slice]) -> None:
            pair, lines = task
            self._changes(watch, pair, tried[effects.trials[lines]], adding, effects.block(lines))

        team.map(fill, tasks)
        return effects

    @staticmethod
    def costs(sizes: np.ndarray, rows: int, width: float, watched: int) -> Costs:
        classes, kept = len(sizes), int(sizes.sum())
        pairs, value = classes * (classes - 1) / 2, 0.3 + width / 200
        share = min(1, 2 * np.sum((sizes / kept) ** 2))  # Of the rows, in a typical row's pair.
        size, seen = share * kept, share * watched
        solving = 2e5 + 3e3 * pairs + 4 * (classes - 1) * kept * size
        scoring = rows * (kept * value + 2 * width + 10 * classes)
        setup = 3e4 * pairs + watched * (size * value + 2 * width + 30) + rows * (50 + 10 * classes)
        trial = (classes - 1) ** 0.7 * (700 + 10 * size) + seen * (0.5 + value)
        return Costs(solving + scoring, setup, trial if size < _LARGE_PAIR else np.inf)

    def _team_for(self, task: float) -> Team:
        """The threads for tasks of so many multiplications each."""
        return self._team if task > _WORK_FOR_THREADS else self._team.alone()

    def _solve(self, kept: np.ndarray) -> None:
        """Solve the tiny pairs afresh and at once, and each other one from its last solution."""
        costs, classes = self._bounds[self._codes], len(self._kept)
        team = self._team_for(len(kept) ** 2 / classes * 300)
        bulk = solve_pairs(self._gram, self._kept, costs, np.inf, team, _TOLERANCE / AIM)
        firsts, seconds = np.triu_indices(classes, 1)
        intercepts, guesses = bulk.outcomes["intercept"], self._coefficients
        self._coefficients = np.zeros_like(guesses)
        rivals = np.arange(classes - 1) + (np.arange(classes - 1) >= self._codes[kept, None])
        self._coefficients[kept[:, None], rivals] = np.abs(bulk.coefficients[:, kept].T)
        for pair in np.flatnonzero(np.isnan(bulk.outcomes["gap"])):
            first, second = firsts[pair], seconds[pair]
            rows = np.concatenate([self._kept[first], self._kept[second]])
            signs = np.where(self._codes[rows] == first, 1.0, -1.0)
            own = rows, first + second - self._codes[rows]
            problem = classification(rows, signs, costs[rows], signs * guesses[own])
            solution = solve(self._gram, problem, _TOLERANCE, self._team)
            self._coefficients[own] = signs * solution.coefficients
            intercepts[pair] = solution.intercept
        self._intercepts[firsts, seconds] = intercepts
        self._intercepts[seconds, firsts] = -intercepts

    def _score(self, support: np.ndarray) -> None:
        owners, kernel = self._codes[support], self._values.of(support)
        coefficients = self._coefficients[support].astype(self._values.like.dtype)
        step = max(256, _VALUES_AT_ONCE // max(1, len(support)))

        def score(task: tuple[int, np.ndarray]) -> None:
            code, rows = task
            weights = np.where((owners == code)[:, None], coefficients, 0)
            weights[np.arange(len(support)), owners] = -coefficients[:, code]
            self._margins[rows] = kernel(rows)[:, : len(rows)].T @ weights + self._intercepts[code]
            self._margins[rows, code] = np.inf

        tasks = [
            (code, members[start : start + step])
            for code, members in enumerate(self._members)
            for start in range(0, len(members), step)
        ]
        work = len(self._codes) * len(support) * self._gram.cost
        self._team_for(work / len(tasks)).map(score, tasks)

    def _changes(
        self, watch: Watch, pair: int, tried: np.ndarray, adding: bool, changes: np.ndarray
    ) -> None:
        first, second = watch.firsts[pair], watch.seconds[pair]
        kept = np.concatenate([self._kept[first], self._kept[second]])
        watched = watch.rows[watch.starts[pair] : watch.starts[pair + 1]]
        state = self._codes, self._bounds, self._coefficients, self._margins, self._values.diagonal
        sides, others = Pair(*state, first, second, kept, watched), np.concatenate([watched, kept])
        step = max(_LEAST_AT_ONCE, _VALUES_AT_ONCE // len(others)) if adding else len(tried)
        K = self._values.of(np.concatenate([kept, tried[: step * adding]]))(others)
        for start in range(0, len(tried), step):
            part = slice(start, start + step)
            of_new = self._values.of(tried[part])(others) if start else K[len(kept) :]
            try_each(sides, K, of_new, tried[part], _TOLERANCE, _STEPS, changes[part])
