"""The estimators' fits on a cluster. Each ends as in memory, on the support vectors alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leansvm.cluster import l1, pool
from leansvm.cluster.gram import SpreadGram
from leansvm.cluster.partitions import Partitions
from leansvm.cluster.pieces import Piece
from leansvm.estimators.classifier import Calibrated, KernelClassifier
from leansvm.estimators.dask.data import Census, partitioned, resolve_gamma, with_codes
from leansvm.estimators.fitting import validation as check
from leansvm.estimators.fitting.binary import Start, WeightedRows
from leansvm.estimators.fitting.jobs import Fit
from leansvm.estimators.fitting.progress import gap_bar
from leansvm.estimators.kernel_estimator import KernelEstimator
from leansvm.estimators.l1svc import L1SVC, never_predicted
from leansvm.estimators.single_output import SVR, NuSVR, OneClassSVM
from leansvm.estimators.svc import SVC
from leansvm.kernels.columns import DOUBLE
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contest
from leansvm.model.matrices import Matrix
from leansvm.solvers.formulations import classification, regression
from leansvm.solvers.problem import Problem

__all__ = ["fit_classifier", "fit_l1svc", "fit_single_output", "fit_svc", "fit_svr", "partitioned"]

#: Solves the problem that a function states for each partition's labels and weights.
type Solve = Callable[[Callable[..., Problem]], tuple[Fit, pool.SpreadPool]]

# Held-out scores of each sign and fold that calibrate one binary problem.
_CALIBRATING = 20_000
# The driver holds about 150 bytes for each row of a `SpreadGram`. Beyond so many rows, and for the
# linear kernel, whose rounds are few and cheap, those figures stay on the workers too.
_MOST_ROWS = 2_000_000


@dataclass
class _SpreadProblem:
    """A `BinaryProblem` on the workers. `data.y` holds `WeightedRows`."""

    model: SVC
    solve: Solve
    data: Partitions
    contest: Contest
    sizes: np.ndarray

    @property
    def has_positives(self) -> bool:
        return bool(self.sizes[self.contest.positive])

    def fit(self, near: Start | None) -> Fit:
        fit, self._pool = self._without(None)
        return self.model._separating(fit, self.contest)

    def held_out(self, fit: Fit, fold: int) -> np.ndarray:
        if fold < 0 and 1 not in self.sizes:
            return np.empty((4, 0))
        rows = self._pool if fold < 0 else self._without(fold)[1]
        most = _CALIBRATING // len(self.data.y) + 1
        shared = {"fold": fold, "intercept": rows.survey(0.0).intercepts[0], "most": most}
        return np.hstack(self.data.session.ask(_held_out, rows.pieces, self.data.y, **shared))

    def _without(self, fold: int | None) -> tuple[Fit, pool.SpreadPool]:
        return self.solve(partial(_classification, contest=self.contest, C=self.model.C, fold=fold))


def fit_classifier(model: KernelClassifier, data: Partitions) -> None:
    data, _ = _classes(model, data)
    _set_gamma(model, data, classes=True)
    gram = SpreadGram(model._kernel(), data)
    model._fit_gram(data, gram, data.whole(data.y), data.whole(data.weights), {})


def fit_single_output(model: SVR | NuSVR | OneClassSVM, data: Partitions) -> None:
    data = replace(data, y=data.session.map(check.targets, data.y))
    _set_gamma(model, data, classes=False)
    gram = SpreadGram(model._kernel(), data)
    model._fit_gram(data, gram, data.whole(data.y), data.whole(data.weights))


def fit_svc(model: SVC, data: Partitions) -> None:
    if model.kernel != "linear" and data.shape[0] <= _MOST_ROWS:
        return fit_classifier(model, data)
    data, census = _classes(model, data)
    _set_gamma(model, data, classes=True)
    sizes, seed = census.counts, model._fold_seed()
    shared = {"class_weights": model.class_weight_, "sizes": sizes, "seed": seed}
    rows = replace(data, y=data.session.map(WeightedRows.of, data.y, data.weights, **shared))
    sizes, contests = sizes * (model.class_weight_ > 0), model._planned

    def part(solve: Solve, k: int) -> Calibrated:
        return model._part(_SpreadProblem(model, solve, rows, contests[k], sizes), None)

    parts = _run(model, rows, part, range(len(contests)))
    places, X, fits = _gathered(data, [each.fit for each in parts])
    parts = [each._replace(fit=fit) for each, fit in zip(parts, fits, strict=True)]
    model._assemble(X, data.values(data.y, places), dict(enumerate(parts)))
    _place(model, data, places)


def fit_svr(model: SVR, data: Partitions) -> None:
    if model.kernel != "linear" and data.shape[0] <= _MOST_ROWS:
        return fit_single_output(model, data)
    data = replace(data, y=data.session.map(check.targets, data.y))
    _set_gamma(model, data, classes=False)
    pose = partial(_regression, C=model.C, epsilon=model.epsilon)
    places, X, [fit] = _gathered(data, _run(model, data, lambda solve, _: solve(pose)[0], [None]))
    model._assemble(X, fit)
    _place(model, data, places)


def fit_l1svc(model: L1SVC, data: Partitions) -> None:
    data, census = _classes(model, data)
    data = _weighed(data, model.class_weight_)
    solutions = [
        l1.solve(replace(data, y=data.session.map(_signs, data.y, own=code)), model.alpha)
        if census.totals[code] * model.class_weight_[code]
        else never_predicted(data.width)
        for code in model._positives()
    ]
    model.support_, model.shape_fit_ = model._assemble(solutions), data.shape
    counts = data.session.ask(
        _class_counts, data.y, data.split(model.support_), classes=len(model.classes_)
    )
    model.n_support_ = np.sum(counts, axis=0)


def _classes(model: KernelClassifier | L1SVC, data: Partitions) -> tuple[Partitions, Census]:
    data, census = with_codes(data)
    model.classes_ = census.classes
    model.class_weight_ = check.weigh_classes(census.classes, census.totals, model.class_weight)
    return data, census


def _weighed(data: Partitions, factors: np.ndarray) -> Partitions:
    if (factors == 1).all():
        return data
    return replace(data, weights=data.session.map(_weigh, data.y, data.weights, factors=factors))


def _set_gamma(model: KernelEstimator, data: Partitions, classes: bool) -> None:
    if callable(model.kernel) or model.kernel == "precomputed":
        raise ValueError("On Dask data, the kernel must be linear, poly, rbf or sigmoid.")
    model.gamma_ = 1.0 if model.kernel == "linear" else resolve_gamma(model.gamma, data, classes)


def _run[Result](
    model: KernelEstimator,
    data: Partitions,
    job: Callable[[Solve, Any], Result],
    items: Sequence[Any],
) -> list[Result]:
    """Run a job for each item, side by side, so that workers score while the driver solves."""
    threads = thread_count(model.n_jobs)
    team = Team(min(len(items), max(threads, 2)))
    inner = Team(threads) if len(items) == 1 else team.alone()
    max_steps = None if model.max_iter == -1 else model.max_iter

    with gap_bar(len(items), model.tol, model.verbose) as report:

        def run(k: int) -> Result:
            def solve(pose: Callable[..., Problem]) -> tuple[Fit, pool.SpreadPool]:
                work = pool.SpreadWork(data, model._kernel(), inner, 50 * model.tol, max_steps)
                rows, kept, found = pool.solve(work, pose, model.tol, partial(report, k))
                both = len(rows), len(kept.b)
                one_pass = sum(both) if model.kernel == "linear" else both[0] * both[1]
                fills = kept.b / (kept.lower + kept.upper)
                found = found._replace(coefficients=DOUBLE)
                return Fit(kept.rows, kept.b, fills, found, one_pass), rows

            result = job(solve, items[k])
            report(k, 0.0)
            return result

        return team.map(run, range(len(items)))


def _gathered(data: Partitions, fits: list[Fit]) -> tuple[np.ndarray, Matrix, list[Fit]]:
    """The support vectors' places and rows, and the fits with their support among those."""
    places = np.unique(np.concatenate([fit.support for fit in fits]))
    fits = [fit._replace(support=np.searchsorted(places, fit.support)) for fit in fits]
    return places, data.rows(places), fits


def _place(model: KernelEstimator, data: Partitions, places: np.ndarray) -> None:
    model.support_, model.shape_fit_ = places[model.support_], data.shape


# The rest runs on the workers.


def _weigh(codes: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return weights * factors[codes]


def _signs(codes: np.ndarray, own: int) -> np.ndarray:
    return np.where(codes == own, 1.0, -1.0)


def _class_counts(codes: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(codes[places], minlength=classes)


def _classification(
    rows: WeightedRows, weights: np.ndarray, contest: Contest, C: float, fold: int | None
) -> Problem:
    """The rows of the `fold` are scored, but bear no cost."""
    own, signs, _ = rows.binary(contest)
    costs = C * rows.costs[own]
    return classification(
        own, signs, costs if fold is None else np.where(rows.folds[own] == fold, 0, costs)
    )


def _regression(y: np.ndarray, weights: np.ndarray, C: float, epsilon: float) -> Problem:
    rows = np.flatnonzero(weights)
    return regression(rows, y[rows], C * weights[rows], epsilon)


def _held_out(
    piece: Piece, rows: WeightedRows, fold: int, intercept: float, most: int
) -> np.ndarray:
    """As `BinaryProblem.held_out`, for up to `most` rows of each sign, which stand for all."""
    found = []
    for sign in 1, -1:
        places = np.flatnonzero((rows.folds[piece.rows] == fold) & (piece.targets == sign))
        some = places[:: len(places) // most + 1]
        shares = (
            np.array([rows.weights, rows.costs])[:, piece.rows[some]]
            * len(places)
            / max(len(some), 1)
        )
        found.append([sign - piece.r[some] + intercept, piece.targets[some], *shares])
    return np.hstack(found)
