"""The outer loop: solve a few rows, score the others, admit those that are wrong, and repeat.

The problem and its symbols are in `problem`. A part that is too large for a block in memory is
solved by the same loop, so most rows are scored only when the model has changed a lot.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from leansvm.kernels.gram import DOUBLE, SINGLE, Gram
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.threads import Team
from leansvm.solvers.block import AIM, solve_block
from leansvm.solvers.descent import head_start
from leansvm.solvers.pool import Pool, WholePool, Work
from leansvm.solvers.problem import Problem, Solution, State, Status

#: Up to this many rows, float64 and a solution to full precision cost next to nothing.
TINY = 200
_FULL_PRECISION = 1e-11
_ATTEMPTS = 4


class Data(Protocol):
    """All that the loop asks of the full data."""

    def __len__(self) -> int: ...

    def survey(self, tol: float) -> State:
        """Measure the optimality conditions over all rows."""

    def candidates(self, size: int, state: State, tol: float) -> Pool:
        """Hand over the rows that are most worth solving for."""

    def absorb(self, part: Pool) -> None:
        """Apply the changes in the candidates' coefficients to all residuals."""


def solve(
    gram: Gram,
    problem: Problem,
    tol: float,
    team: Team,
    max_steps: int | None = None,
    report: Callable[[float], None] = lambda gap: None,
) -> Solution:
    """Solve until the gap over all rows, in float64, is at most `tol`, or cannot get there."""
    count = len(problem.rows)
    if not count:
        return Solution(problem.start, 0.0, 0.0, 0.0, 0.0, 0, 0, Status.OPTIMAL)
    goal = min(tol, _FULL_PRECISION) if count <= TINY else tol
    # Float32 comes first wherever its rounding is small beside the margin.
    noise = gram.rounding(problem.rows, SINGLE).mean() * np.max(problem.upper - problem.lower)
    coarse = count > TINY and noise * count**0.5 < 0.1
    limit = max(10**8, 10**4 * count) if max_steps is None else max_steps
    repeats = bool(np.bincount(problem.rows).max() > 1)
    work = Work(gram, team, SINGLE if coarse else DOUBLE, limit, _ceiling(gram, problem), repeats)
    if isinstance(gram, LinearGram) and count > gram.block_sizes[0] and not problem.split:
        start, work.kernel_values = head_start(gram, problem, goal, team)
        problem = problem._replace(start=start)
    pool = WholePool(work, problem)

    for _ in range(_ATTEMPTS):
        precision = work.precision
        improve(pool, work, max(AIM * goal, 30 * noise if precision is SINGLE else 0), report)
        pool.snap()
        size = np.sqrt(np.sum(pool.b**2)) + np.sqrt(np.sum(problem.start**2))
        pool.verify(32 * size * gram.rounding(problem.rows, precision))
        state = pool.survey(goal)
        if state.gap <= tol or work.obstacle(pool.b):
            break

    status = Status.OPTIMAL if state.gap <= tol else work.obstacle(pool.b) or Status.PRECISION_LIMIT
    squared_norm = float(np.sum(pool.b * (problem.targets - pool.r)))
    first, last = state.intercepts
    return Solution(
        pool.b,
        (first + last) / 2,
        (first - last) / 2,
        state.gap,
        squared_norm,
        work.steps,
        work.kernel_values,
        status,
    )


def _ceiling(gram: Gram, problem: Problem) -> float:
    """The size of a coefficient that turns float64's rounding into a visible error."""
    rounding = gram.rounding(problem.rows, DOUBLE)
    # Rounding grows with the longest row. An outlier must not lower the others' ceiling much.
    typical = np.sqrt(rounding.min() * rounding.max()) or rounding.mean() or 1e-16
    return max(
        1e-3 * max(1, np.abs(problem.targets).max()) / typical, 2 * np.abs(problem.start).sum()
    )


def improve(
    data: Data, work: Work, tol: float, report: Callable[[float], None] = lambda gap: None
) -> bool:
    """Close the gap to `tol`. Return False if the precision or the steps run out first."""
    while (state := data.survey(tol)).gap > tol:
        report(state.gap)
        # All free rows should fit, or each round would undo much of the one before.
        wanted = int(1.5 * state.free) + min(2 * state.violators, state.free)
        block = int(np.clip(wanted, *work.gram.block_sizes))
        nested = len(data) // 4 > 2 * block
        size = len(data) // 4 if nested else len(data) if len(data) <= 1.25 * block else block
        part = data.candidates(size, state, tol)

        # Accuracy is wasted on a part while many rows outside it still have to move.
        settled = state.violators <= 0.05 * size and state.free + state.violators <= size
        goal = AIM * (tol if settled or size == len(data) else max(tol, state.gap / 10))
        if nested:
            going = improve(part, work, goal)
        else:
            # Steps that are cheap beside the round's update of all rows may save another round.
            spare = int(0.002 * work.gram.cost * work.gram.effort(len(data), size) / size)
            going = solve_block(part, goal, AIM * tol, spare)
        data.absorb(part)
        if not going:
            return False
    return True
