"""Trials for `SVC`: a few solver steps, for only the pairs of classes that a row upsets."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from leansvm.estimators.svc import SVC
from leansvm.kernels.columns import DOUBLE, SINGLE, interleave
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.jit import compiled
from leansvm.kernels.simd import PADDING, aligned
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.matrices import Matrix
from leansvm.selection.models import error_costs, kernel_of
from leansvm.selection.search.trials import Costs, Trials, Watched
from leansvm.solvers.block import AIM
from leansvm.solvers.formulations import classification
from leansvm.solvers.outer import solve
from leansvm.solvers.problem import Problem, measure
from leansvm.solvers.smo import smo
from leansvm.solvers.tiny import solve_small

# Choices need the margins to a few hundredths only, and the first steps do most of the moving.
_TOLERANCE, _STEPS = 0.02, 20
# In rows to a pair. Up to the first size, the outer loop costs more than the solution itself.
# Above the second, one row changes too little to be worth a trial.
_SMALL_PAIR, _LARGE_PAIR = 300, 3000
_VALUES_AT_ONCE = 2**20
_WORK_FOR_THREADS = 1e8


class PairTrials(Trials):
    """Keeps each pair's solution, and solves again only where the rows have changed."""

    def __init__(self, model: SVC, X: Matrix, codes: np.ndarray) -> None:
        self._model, self._codes = model, codes
        self._gram, self._team = ComputedGram(kernel_of(model), X), Team(thread_count(model.n_jobs))
        classes = codes.max() + 1
        self._members = [np.flatnonzero(codes == code) for code in range(classes)]
        self._kept = [np.empty(0, int)] * classes
        self._bounds = np.zeros(classes)
        # These count in favour of the line's class, against the column's.
        self._coefficients = np.zeros((len(codes), classes))
        self._intercepts = np.zeros((classes, classes))
        self._margins = np.empty((len(codes), classes))
        self._noise = self._gram.rounding(SINGLE).mean() * self._gram.sizes.max()

    def fit(self, kept: np.ndarray) -> np.ndarray:
        before, bounds, kept = self._kept, self._bounds, np.sort(kept)
        self._kept = [kept[self._codes[kept] == code] for code in range(len(before))]
        # A few rows of a large table need not be separable, so no margin is quite hard.
        cost = min(self._model.C, 1e9)
        self._bounds = cost * error_costs(self._model, np.bincount(self._codes[kept]))
        same = np.array([*map(np.array_equal, before, self._kept, strict=True)])
        same &= bounds == self._bounds
        for first, second in combinations(range(len(before)), 2):
            if not (same[first] and same[second]):
                rows = np.concatenate([self._kept[first], self._kept[second]])
                signs, rivals = self._sides(rows, first, second)
                guess = signs * self._coefficients[rows, rivals]
                problem = classification(rows, signs, self._bounds[self._codes[rows]], guess)
                b, intercept = self._solve(problem)
                self._coefficients[rows, rivals] = signs * b
                self._intercepts[first, second] = intercept
                self._intercepts[second, first] = -intercept
        size = np.linalg.norm(self._coefficients[kept], axis=0).max()
        self._like = SINGLE if self._noise * size < _TOLERANCE / 10 else DOUBLE
        self._score(kept[self._coefficients[kept].any(axis=1)])
        return self._margins

    def changes(
        self, tried: np.ndarray, pairs: list[Watched]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        owners, new = self._codes[tried], ~np.isin(tried, np.concatenate(self._kept))
        upsets = np.where(new[:, None], self._margins[tried] < 1, self._coefficients[tried] > 0)
        for pair in pairs:
            which = np.flatnonzero(
                (owners == pair.first) & upsets[:, pair.second]
                | (owners == pair.second) & upsets[:, pair.first]
            )
            if len(which):
                yield which, self._changes(pair, tried[which], new[which])
            else:
                yield which, np.empty((0, len(pair.rows)), np.float32)

    @staticmethod
    def costs(sizes: np.ndarray, rows: int, width: float, watched: int) -> Costs:
        classes, kept = len(sizes), int(sizes.sum())
        pairs, value = classes * (classes - 1) / 2, 0.3 + width / 200
        share = min(1, 2 * np.sum((sizes / kept) ** 2))  # Of the rows, in a typical row's pair.
        size, seen = share * kept, share * watched
        solving = 1.5e5 * pairs + 10 * (classes - 1) * kept * size
        scoring = rows * (kept * value + 2 * width + 30 * classes)
        setup = 3e5 * pairs + watched * (size * value + 2 * width) + 30 * rows * classes
        trial = (classes - 1) ** 0.7 * _STEPS * (size + 200) + seen * (1 + value + size / 100)
        return Costs(solving + scoring, setup, trial if size < _LARGE_PAIR else np.inf)

    def _sides(self, rows: np.ndarray, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The sign and the rival of each of these rows of two classes."""
        positive = self._codes[rows] == first
        return 2.0 * positive - 1, np.where(positive, second, first)

    def _solve(self, problem: Problem) -> tuple[np.ndarray, float]:
        solution = None
        if len(problem.rows) <= _SMALL_PAIR:
            solution = solve_small(self._gram, problem, _TOLERANCE / AIM, np.inf, self._team, 50)
        solution = solution or solve(self._gram, problem, _TOLERANCE, self._team)
        return solution.coefficients, solution.intercept

    def _score(self, support: np.ndarray) -> None:
        owners, coefficients = self._codes[support], self._coefficients[support]
        columns = interleave(self._gram.rows, support, self._like)
        step = max(256, _VALUES_AT_ONCE // max(1, len(support)))

        def score(task: tuple[int, np.ndarray]) -> None:
            code, rows = task
            weights = np.where((owners == code)[:, None], coefficients, 0).astype(self._like.dtype)
            weights[np.arange(len(support)), owners] = -coefficients[:, code]
            self._margins[rows] = (
                self._gram.lines(columns, rows).T @ weights + self._intercepts[code]
            )
            self._margins[rows, code] = np.inf

        tasks = [
            (code, members[start : start + step])
            for code, members in enumerate(self._members)
            for start in range(0, len(members), step)
        ]
        worthwhile = len(self._codes) * len(support) * self._gram.cost > _WORK_FOR_THREADS
        (self._team if worthwhile else self._team.alone()).map(score, tasks)

    def _changes(self, pair: Watched, tried: np.ndarray, new: np.ndarray) -> np.ndarray:
        first, second, watched, _ = pair
        rows = np.concatenate([self._kept[first], self._kept[second], tried[new]])
        count, size = len(rows), len(rows) - np.count_nonzero(new)
        order = np.argsort(rows)
        places = order[np.searchsorted(rows, tried, sorter=order)]
        K = self._gram.lines(
            interleave(self._gram.rows, rows, self._like), np.append(rows, watched)
        )

        signs, rivals = self._sides(rows, first, second)
        bounds = signs * self._bounds[self._codes[rows]]
        b = signs * self._coefficients[rows, rivals]
        # These residuals have the intercept taken off, so a trial's intercept is its change.
        r = signs * (1 - self._margins[rows, rivals])
        moves, shifts = np.empty((len(places), size + 1), K.dtype), np.empty(len(places), K.dtype)
        _try_each(np.ascontiguousarray(K[:, :count]), bounds, b, r, places, moves, shifts)

        changes = moves[:, :size] @ K[:size, count:]
        changes += moves[:, size:] * K[places, count:]
        changes += shifts[:, None]
        changes *= self._sides(watched, first, second)[0].astype(K.dtype)
        return changes.astype(np.float32, copy=False)


@compiled
def _try_each(
    K: np.ndarray,
    bounds: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    places: np.ndarray,
    moves: np.ndarray,
    intercepts: np.ndarray,
) -> None:
    """Remove each place from the problem of the first rows, or add it if it is not one of them.

    Set how each trial `moves` those rows' coefficients and the added row's, and its intercept.
    """
    count = moves.shape[1]
    size = count - 1
    stride = (size // PADDING + 1) * PADDING
    block = aligned(count * stride, K[0]).reshape((count, stride))
    for i in range(count):
        for j in range(stride):
            block[i, j] = K[i, j] if max(i, j) < size else 0
    lower, upper = np.empty(count), np.empty(count)
    new_b, new_r = np.empty(count), np.empty(count)
    for trial, place in enumerate(places):
        for i in range(count):
            row = i if i < size else place
            bound = 0.0 if place < size and row == place else bounds[row]
            lower[i], upper[i] = min(bound, 0.0), max(bound, 0.0)
            new_b[i], new_r[i] = b[i] if i < size else 0.0, r[row]
            block[size, i] = block[i, size] = K[place, row]
        # A removed row's coefficient goes, and the other class gives up as much, to keep the sum.
        owed = b[place] if place < size else 0.0
        for i in range(size):
            if i == place or b[i] * owed < 0:
                step = b[i] if i == place or abs(b[i]) < abs(owed) else -owed
                owed += 0.0 if i == place else step
                new_b[i] -= step
                for j in range(size):
                    new_r[j] += step * block[i, j]
        smo(
            block, lower, upper, new_b, new_r, np.int64(0), (0.0, 0.0), _TOLERANCE, np.int64(_STEPS)
        )
        intercepts[trial] = measure(lower, upper, new_b, new_r, _TOLERANCE)[1]
        for i in range(count):
            moves[trial, i] = new_b[i] - (b[i] if i < size else 0.0)
