"""The estimators' fits on a cluster. Each ends as in memory, on the support vectors alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leansvm.cluster import l1, pool
from leansvm.cluster.partitions import Partitions
from leansvm.cluster.pieces import Piece
from leansvm.estimators import calibration
from leansvm.estimators import validation as check
from leansvm.estimators.classifier import Binary, Part, never_winning
from leansvm.estimators.cluster_data import Census, partitioned, resolve_gamma, with_codes
from leansvm.estimators.jobs import Fit
from leansvm.estimators.kernel_machine import KernelMachine
from leansvm.estimators.l1svc import L1SVC, never_predicted
from leansvm.estimators.progress import gap_bar
from leansvm.estimators.single_output import SVR
from leansvm.estimators.svc import SVC
from leansvm.kernels.gram import DOUBLE
from leansvm.kernels.matrices import Matrix
from leansvm.kernels.threads import Team, thread_count
from leansvm.solvers.formulations import classification, regression
from leansvm.solvers.problem import Problem

__all__ = ["fit_l1svc", "fit_svc", "fit_svr", "partitioned"]

#: Solves the problem that a function states for each partition's labels and weights.
type Solve = Callable[[Callable[..., Problem]], tuple[Fit, pool.SpreadPool]]

# Held-out scores of each sign that calibrate one binary problem.
_CALIBRATING = 50_000


def fit_svc(model: SVC, data: Partitions) -> None:
    data, census = _classes(model, data)
    _set_gamma(model, data, classes=True)
    plain, data = data.weights, _weighed(data, model.class_weight_)
    counts = census.counts * (model.class_weight_ > 0)
    folding = model._folding() if model._calibrates else None

    def part(solve: Solve, contest: tuple[int, int | None]) -> Part:
        pose = partial(_classification, contest=contest, C=model.C)
        fit = model._separating(solve(pose)[0], *contest)
        if contest[1] is None and not counts[contest[0]]:
            fit = never_winning(fit)
        if folding is None:
            return Part(*contest, fit, None)
        held, most = [], _CALIBRATING // (folding[1] * len(data.y)) + 1
        for fold in range(folding[1]):
            unseen, rows = solve(partial(pose, held=(*folding, fold)))
            shared = {"intercept": unseen.solution.intercept, "most": most}
            held += data.session.ask(_held_out, rows.pieces, plain, data.weights, **shared)
        return Part(*contest, fit, calibration.fit_sigmoid(*np.hstack(held)))

    parts = _run(model, data, part, model._contests())
    places, X, fits = _gathered(data, [each.fit for each in parts])
    parts = [each._replace(fit=fit) for each, fit in zip(parts, fits, strict=True)]
    model._assemble(X, data.values(data.y, places), parts)
    _place(model, data, places)


def fit_svr(model: SVR, data: Partitions) -> None:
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


def _classes(model: SVC | L1SVC, data: Partitions) -> tuple[Partitions, Census]:
    data, census = with_codes(data)
    model.classes_ = census.classes
    model.class_weight_ = check.weigh_classes(census.classes, census.totals, model.class_weight)
    return data, census


def _weighed(data: Partitions, factors: np.ndarray) -> Partitions:
    if (factors == 1).all():
        return data
    return replace(data, weights=data.session.map(_weigh, data.y, data.weights, factors=factors))


def _set_gamma(model: KernelMachine, data: Partitions, classes: bool) -> None:
    if callable(model.kernel) or model.kernel == "precomputed":
        raise ValueError("On Dask data, the kernel must be linear, poly, rbf or sigmoid.")
    model.gamma_ = 1.0 if model.kernel == "linear" else resolve_gamma(model.gamma, data, classes)


def _run[Result](
    model: KernelMachine,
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
                work = pool.Work(data, model._kernel(), inner, 50 * model.tol, max_steps)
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


def _place(model: KernelMachine, data: Partitions, places: np.ndarray) -> None:
    model.support_, model.shape_fit_ = places[model.support_], data.shape


# The rest runs on the workers.


def _weigh(codes: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return weights * factors[codes]


def _signs(codes: np.ndarray, own: int) -> np.ndarray:
    return np.where(codes == own, 1.0, -1.0)


def _class_counts(codes: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(codes[places], minlength=classes)


def _classification(
    codes: np.ndarray,
    weights: np.ndarray,
    contest: tuple[int, int | None],
    C: float,
    held: tuple[int, int, int] | None = None,
) -> Problem:
    """`held` is a seed, a count of folds, and the fold whose rows are scored but bear no cost."""
    positive, negative = contest
    sides = codes == positive, codes != positive if negative is None else codes == negative
    own, others = (np.flatnonzero(side & (weights > 0)) for side in sides)
    rows, signs, *_ = Binary.of(own, others, *contest)
    costs = C * weights[rows]
    if held is not None:
        costs[calibration.assign_folds(codes, weights, *held[:2])[rows] == held[2]] = 0
    return classification(rows, signs, costs)


def _regression(y: np.ndarray, weights: np.ndarray, C: float, epsilon: float) -> Problem:
    rows = np.flatnonzero(weights)
    return regression(rows, y[rows], C * weights[rows], epsilon)


def _held_out(
    piece: Piece, weights: np.ndarray, costs: np.ndarray, intercept: float, most: int
) -> np.ndarray:
    """What `fit_sigmoid` takes, for up to `most` held rows of each sign, which stand for all."""
    found = []
    for sign in 1, -1:
        places = np.flatnonzero((piece.lower == piece.upper) & (piece.targets == sign))
        some = places[:: len(places) // most + 1]
        shares = [
            each[piece.rows[some]] * len(places) / max(len(some), 1) for each in (weights, costs)
        ]
        found.append([sign - piece.r[some] + intercept, piece.targets[some], *shares])
    return np.hstack(found)
