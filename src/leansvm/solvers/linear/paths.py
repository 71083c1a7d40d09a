"""Solves the linear functions of a model side by side, each along a path of values of C."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from leansvm.kernels.threads import Team, one_blas_thread
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.dual import descend
from leansvm.solvers.linear.lasso import lasso
from leansvm.solvers.linear.losses import Loss, Position, Solving
from leansvm.solvers.linear.newton import factors_well, newton

# The most functions in work at once, and the most rows that they have together.
_TOGETHER, _ROWS = 16, 2**22
# Up to this width, a Hessian costs only a few passes.
_NARROW = 150
# How many multiplications of a Hessian cost what a sweep spends on one entry.
_BLAS_GAIN = 10


class Separator(NamedTuple):
    w: np.ndarray
    objective: float
    gap: float
    iterations: int
    #: A bit for each row: whether it has a coefficient.
    support: np.ndarray


class Goals(NamedTuple):
    #: The factors of the costs, in rising order.
    Cs: Sequence[float]
    tol: float
    max_iter: int
    l1: bool = False

    def aim(self, smooth: bool) -> float:
        """The gap to work toward. It is well within `tol`, as LIBLINEAR's answers are."""
        return max(min(self.tol, 1) * (self.tol if smooth else 0.01), 1e-15)


@one_blas_thread
def solve_paths(
    design: Design, losses: Sequence[Callable[[], Loss]], goals: Goals
) -> list[list[Separator]]:
    """For each loss, its plane at each C. One pass over the rows serves all that are in work."""
    together = min(_TOGETHER, max(2, _ROWS // design.count))
    team = design.team if len(losses) == 1 else design.team.alone()
    results: list[list[Separator]] = [[] for _ in losses]
    waiting = (
        _path(design, loss, goals, team, own) for loss, own in zip(losses, results, strict=True)
    )

    def advance(job: tuple[Solving[None], np.ndarray | None]) -> np.ndarray | None:
        try:
            return job[0].send(job[1])  # type: ignore[arg-type]
        except StopIteration:
            return None

    jobs: list[tuple[Solving[None], np.ndarray | None]] = []
    while jobs := jobs + [(new, None) for new in islice(waiting, together - len(jobs))]:
        asked = design.team.map(advance, jobs)
        going = [(solver, w) for (solver, _), w in zip(jobs, asked, strict=True) if w is not None]
        scores = design.scores([w for _, w in going]) if going else []
        jobs = [(solver, own) for (solver, _), own in zip(going, scores, strict=True)]
    return results


def _path(
    design: Design, make_loss: Callable[[], Loss], goals: Goals, team: Team, planes: list[Separator]
) -> Solving[None]:
    unit = make_loss()
    point = Position(np.zeros(design.width), np.zeros(design.count), np.zeros(design.count))
    for C in goals.Cs:
        loss, point = unit._replace(costs=C * unit.costs), Position(*point[:3])
        aim = goals.aim(loss.squared and not goals.l1)
        method = lasso if goals.l1 else _ridge
        point = yield from method(design, loss, point, aim, goals.max_iter, team)
        planes.append(Separator(point.w, *point[3:], np.packbits(point.b != 0)))


def _ridge(
    design: Design, loss: Loss, point: Position, aim: float, limit: int, team: Team
) -> Solving[Position]:
    """Coordinate descent, for as long as it is likely to be cheaper than Newton's method."""
    width, count = design.width, design.count
    if limit and width > _NARROW:
        hessians = width**2 * (count / 4 + width) / (_BLAS_GAIN * design.entries)
        visits = max(hessians / 4, 2 * count) if factors_well(design) else np.inf
        point = yield from descend(design, loss, point, aim, (limit + 1) // 2, visits, team)
        if point.gap <= aim:
            return point
    return (yield from newton(design, loss, point, aim, limit, team))
