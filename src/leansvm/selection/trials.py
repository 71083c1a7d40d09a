"""What the model of some rows makes of the others, and what one row more or less would change.

A *margin* belongs to a row and a rival class. It is the score of the row's own class against that
rival, and is positive if the row wins. A *trial* adds one row, or removes one, and refits.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from leansvm.estimators.svc import SVC
from leansvm.kernels.gram import DOUBLE, SINGLE, ComputedGram, Kernel, single_weights
from leansvm.kernels.jit import compiled
from leansvm.kernels.rows import Matrix, interleave
from leansvm.kernels.simd import PADDING, aligned
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import sweep
from leansvm.selection.models import Model, working_copy
from leansvm.solvers.formulations import classification
from leansvm.solvers.outer import solve
from leansvm.solvers.problem import survey
from leansvm.solvers.smo import smo

# Choices need the margins to a few hundredths only.
_TOLERANCE = 0.02
_BLOCK = 2**20
STEPS = 20
# Above this many rows to a pair of classes, one row changes too little to be worth a trial.
_LARGEST_PAIR = 3000


class Effect(NamedTuple):
    """Trial `trials[i]` adds `changes[i, j]` to the watched margin `watched[j]`."""

    trials: np.ndarray
    watched: np.ndarray
    changes: np.ndarray


class Trials(Protocol):
    """A model that is fitted again and again, to rows of one table."""

    def fit(self, kept: np.ndarray) -> np.ndarray:
        """Fit these rows. Return all margins, with infinity against a row's own class."""

    def effects(self, tried: np.ndarray, rows: np.ndarray, rivals: np.ndarray) -> Iterator[Effect]:
        """Try each of `tried` on the last fit, and watch the margins of `rows` against `rivals`."""

    def costs(self, sizes: np.ndarray, watched: int) -> tuple[float, float]:
        """`trial_costs` on this table."""


def trials_for(model: Model, X: Matrix, codes: np.ndarray) -> Trials:
    """Every code from 0 has to occur, and the model's `class_weight` has to speak of codes."""
    if isinstance(model, SVC) and not callable(model.kernel):
        return PairTrials(model, X, codes)
    return RefitTrials(model, X, codes)


def trial_costs(
    model: Model, sizes: np.ndarray, rows: int, width: float, watched: int
) -> tuple[float, float]:
    """The work of a fit and that of a trial, with so many kept rows of each class.

    Work is counted, never timed, so that a seed gives the same rows on a busy machine. A unit is
    about a nanosecond.
    """
    classes, kept = len(sizes), int(sizes.sum())
    if not isinstance(model, SVC) or callable(model.kernel):
        refit = (classes - 1) * (2e6 + 30 * kept * (300 + width))
        return refit + rows * width, refit + min(rows, watched) * width
    share = min(1, 2 * np.sum((sizes / kept) ** 2))  # Of the rows, in a typical row's pair.
    size, seen, value = share * kept, share * watched, 0.3 + width / 200
    fit = classes * (classes - 1) * 2e5 + 10 * (classes - 1) * kept * size
    fit += rows * (kept * value + 2 * width + 30 * classes)
    steps = (classes - 1) ** 0.7 * 20 * (size + 200)
    return fit, steps + seen * (1 + value + size / 100) if size < _LARGEST_PAIR else np.inf


def generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def for_codes(template: Model, labels: np.ndarray) -> Model:
    """Return a copy whose `class_weight` speaks of codes. `labels` gives the label of each code."""
    model = clone(template)
    if isinstance(weights := template.class_weight, dict):
        named = enumerate(labels.tolist())
        model.class_weight = {code: weights.get(label, 1.0) for code, label in named}
    return model


def error_costs(model: Model, sizes: np.ndarray) -> np.ndarray:
    """The weight that the model gives to a row of each class, if the classes have these sizes."""
    if model.class_weight == "balanced":
        return sizes.mean() / sizes
    return np.array([(model.class_weight or {}).get(code, 1.0) for code in range(len(sizes))])


def rival_margins(model: Model, X: Matrix, codes: np.ndarray) -> np.ndarray:
    """The margins of these rows under a working copy that was fitted to codes."""
    scores = model.decision_function(X).reshape(len(codes), -1)
    classes, own = len(model.classes_), codes[:, None]
    if classes == 2:
        margins = np.repeat(scores * (2 * own - 1), 2, axis=1)
    elif isinstance(model, SVC):
        pairs = np.zeros((classes, classes), int)
        pairs[np.triu_indices(classes, 1)] = np.arange(scores.shape[1])
        margins = np.take_along_axis(scores, (pairs + pairs.T)[codes], axis=1)
        margins *= np.sign(np.arange(classes) - own)
    else:
        margins = (np.take_along_axis(scores, own, axis=1) - scores) / 2
    np.put_along_axis(margins, own, np.inf, axis=1)
    return margins


class RefitTrials:
    """Trials for any model, each a whole fit."""

    def __init__(self, model: Model, X: Matrix, codes: np.ndarray) -> None:
        self._model, self._X, self._codes = working_copy(model), X, codes
        self._width = X.size / len(codes)

    def fit(self, kept: np.ndarray) -> np.ndarray:
        self._kept = kept
        self._model.fit(self._X[kept], self._codes[kept])
        self._margins = rival_margins(self._model, self._X, self._codes)
        return self._margins

    def effects(self, tried: np.ndarray, rows: np.ndarray, rivals: np.ndarray) -> Iterator[Effect]:
        distinct, places = np.unique(rows, return_inverse=True)
        X, codes = self._X[distinct], self._codes[distinct]
        changes = np.empty((len(tried), len(rows)), np.float32)
        for line, row in zip(changes, tried, strict=True):
            others = self._kept[self._kept != row]
            kept = others if len(others) < len(self._kept) else np.append(others, row)
            self._model.fit(self._X[kept], self._codes[kept])
            line[:] = rival_margins(self._model, X, codes)[places, rivals]
        changes -= self._margins[rows, rivals]
        yield Effect(np.arange(len(tried)), np.arange(len(rows)), changes)

    def costs(self, sizes: np.ndarray, watched: int) -> tuple[float, float]:
        return trial_costs(self._model, sizes, len(self._codes), self._width, watched)


class PairTrials:
    """Trials for `SVC`: a few solver steps, for only the pairs of classes that the row upsets."""

    def __init__(self, model: SVC, X: Matrix, codes: np.ndarray) -> None:
        kernel = Kernel(model.kernel, float(model.gamma), model.coef0, model.degree)
        self._model, self._codes, self._activation = model, codes, kernel.activation()
        self._gram = ComputedGram(kernel, X)
        self._width = self._gram.cost
        classes = codes.max() + 1
        self._members = [np.flatnonzero(codes == code) for code in range(classes)]
        self._kept = [np.empty(0, int)] * classes
        self._costs = np.zeros(classes)
        # Both count in favour of the line's class, against the column's.
        self._coefficients = np.zeros((len(codes), classes))
        self._intercepts = np.zeros((classes, classes))
        self._margins = np.empty((len(codes), classes))
        self._noise = self._gram.rounding(np.arange(len(codes)), SINGLE).mean()

    def fit(self, kept: np.ndarray) -> np.ndarray:
        before, costs = self._kept, self._costs
        kept = np.sort(kept)
        self._kept = [kept[self._codes[kept] == code] for code in range(len(before))]
        self._costs = self._model.C * error_costs(self._model, np.bincount(self._codes[kept]))
        same = np.array(list(map(np.array_equal, before, self._kept))) & (costs == self._costs)
        for first, second in combinations(range(len(before)), 2):
            if not (same[first] and same[second]):
                rows, signs, rivals = self._pair(first, second)
                guess = signs * self._coefficients[rows, rivals]
                problem = classification(rows, signs, self._costs[self._codes[rows]], guess)
                solution = solve(self._gram, problem, _TOLERANCE, Team(1))
                self._coefficients[rows, rivals] = signs * solution.coefficients
                self._intercepts[first, second] = solution.intercept
                self._intercepts[second, first] = -solution.intercept
        size = np.sqrt(np.sum(self._coefficients[kept] ** 2, axis=0)).max()
        self._like = SINGLE if self._noise * size < _TOLERANCE / 10 else DOUBLE
        self._score(kept[self._coefficients[kept].any(axis=1)])
        return self._margins

    def _pair(
        self, first: int, second: int, extra: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kept rows of two classes and any `extra` ones, with their signs and their rivals."""
        parts = [self._kept[first], self._kept[second]]
        rows = np.concatenate(parts if extra is None else [*parts, extra])
        positive = self._codes[rows] == first
        return rows, 2.0 * positive - 1, np.where(positive, second, first)

    def _score(self, support: np.ndarray) -> None:
        owners, coefficients = self._codes[support], self._coefficients[support]
        columns = interleave(self._gram.rows, support, self._like)
        step = max(256, _BLOCK // max(1, len(support)))
        for code, members in enumerate(self._members):
            weights = np.where((owners == code)[:, None], coefficients, 0).astype(self._like.dtype)
            weights[np.arange(len(support)), owners] = -coefficients[:, code]
            for start in range(0, len(members), step):
                rows = members[start : start + step]
                self._margins[rows] = (
                    self._block(columns, rows).T @ weights + self._intercepts[code]
                )
            self._margins[members, code] = np.inf

    def _block(self, columns, rows: np.ndarray) -> np.ndarray:
        """The kernel, with a line for each of `columns`."""
        count, stride = len(columns.half_norms), PADDING * (-(-len(rows) // PADDING) | 1)
        block = np.empty(count * stride, self._like.dtype)
        unused = single_weights(DOUBLE), np.empty((0, 0))
        sweep(self._activation, self._gram.rows, rows, columns, *unused, block, stride)
        return block.reshape(count, stride)[:, : len(rows)]

    def effects(self, tried: np.ndarray, rows: np.ndarray, rivals: np.ndarray) -> Iterator[Effect]:
        own, classes = self._codes[rows], len(self._kept)
        pairs = np.minimum(own, rivals) * classes + np.maximum(own, rivals)
        order = np.argsort(pairs, kind="stable")
        names, starts = np.unique(pairs[order], return_index=True)
        owners, new = self._codes[tried], ~np.isin(tried, np.concatenate(self._kept))
        upsets = np.where(new[:, None], self._margins[tried] < 1, self._coefficients[tried] > 0)
        for name, watched in zip(names.tolist(), np.split(order, starts[1:]), strict=True):
            first, second = divmod(name, classes)
            trials = np.flatnonzero(
                (owners == first) & upsets[:, second] | (owners == second) & upsets[:, first]
            )
            if len(trials):
                changes = self._changes(first, second, tried[trials], new[trials], rows[watched])
                yield Effect(trials, watched, changes)

    def _changes(
        self, first: int, second: int, tried: np.ndarray, new: np.ndarray, watched: np.ndarray
    ) -> np.ndarray:
        rows, signs, rivals = self._pair(first, second, tried[new])
        count, size = len(rows), len(rows) - np.count_nonzero(new)
        columns = interleave(self._gram.rows, rows, self._like)
        K = self._block(columns, np.concatenate([rows, watched]))
        sorter = np.argsort(rows)
        places = sorter[np.searchsorted(rows, tried, sorter=sorter)]
        bounds = signs * self._costs[self._codes[rows]]
        b = signs * self._coefficients[rows, rivals]
        intercept = self._intercepts[first, second]
        residuals = signs * (1 - self._margins[rows, rivals]) + intercept
        square = np.ascontiguousarray(K[:, :count])
        moves, intercepts = _try_each(square, size, bounds, b, residuals, intercept, places, STEPS)
        changes = moves[:, :size] @ K[:size, count:]
        changes += moves[:, size:] * K[places, count:]
        changes += (intercepts - intercept).astype(K.dtype)[:, None]
        changes *= np.where(self._codes[watched] == first, 1, -1).astype(K.dtype)
        return changes.astype(np.float32, copy=False)

    def costs(self, sizes: np.ndarray, watched: int) -> tuple[float, float]:
        return trial_costs(self._model, sizes, len(self._codes), self._width, watched)


@compiled
def _try_each(
    K: np.ndarray,
    size: int,
    bounds: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    intercept: float,
    places: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Remove each place below `size` from the problem of the first `size` rows, or add the others.

    Return how each trial moves those rows' coefficients and the added row's, and its intercept.
    """
    stride = (size // PADDING + 1) * PADDING
    block = aligned((size + 1) * stride, K.reshape(-1)).reshape((size + 1, stride))
    for i in range(size + 1):
        for j in range(stride):
            block[i, j] = K[i, j] if max(i, j) < size else 0
    moves, intercepts = np.empty((len(places), size + 1), K.dtype), np.empty(len(places))
    lower, upper, c, s = (
        np.empty(size + 1),
        np.empty(size + 1),
        np.empty(size + 1),
        np.empty(size + 1),
    )
    for trial, place in enumerate(places):
        for i in range(size + 1):
            row = i if i < size else place
            lower[i], upper[i] = min(bounds[row], 0), max(bounds[row], 0)
            c[i], s[i] = b[i] if i < size else 0, r[row]
            block[size, i] = block[i, size] = K[place, row]
        if place < size:
            lower[size] = upper[size] = lower[place] = upper[place] = 0
            # The row's coefficient goes, and the other class gives up as much, to keep the sum.
            spare = 0.0
            for i in range(size):
                if i == place or c[i] * b[place] < 0:
                    step = (
                        c[i]
                        if i == place
                        else np.sign(c[i]) * min(abs(c[i]), abs(b[place]) - spare)
                    )
                    spare += 0 if i == place else abs(step)
                    if step:
                        c[i] -= step
                        for j in range(size):
                            s[j] += step * block[i, j]
        smo(block, lower, upper, c, s, 0, (intercept, intercept), _TOLERANCE, steps)
        intercepts[trial] = survey(lower, upper, c, s, _TOLERANCE).intercept
        for i in range(size + 1):
            moves[trial, i] = c[i] - (b[i] if i < size else 0)
    return moves, intercepts
