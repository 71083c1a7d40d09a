"""The outer loop: solve a few rows, score the others, admit those that are wrong, and repeat.

The problem and its symbols are in `problem`. A part that is too large for a block in memory is
solved by the same loop, so most rows are scored only when the model has changed a lot.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from leansvm.kernels.columns import DOUBLE
from leansvm.kernels.gram import Gram
from leansvm.kernels.linear import LinearGram
from leansvm.kernels.space import Space
from leansvm.kernels.threads import Team
from leansvm.solvers.block import AIM, solve_block
from leansvm.solvers.descent import head_start
from leansvm.solvers.ladder import first_rung
from leansvm.solvers.pool import Pool, WholePool, Work
from leansvm.solvers.problem import Problem, Solution, State, Status, solution, widest_ends
from leansvm.solvers.tiny import FULL_PRECISION, TINY, solve_small

_ATTEMPTS = 5


class Data(Protocol):
    """All that the loop asks of the full data."""

    def __len__(self) -> int: ...

    def survey(self, tol: float) -> State:
        """Measure the optimality conditions over all rows."""

    def candidates(self, size: int, state: State, tol: float) -> Any:
        """Hand over about `size` rows, those that are most worth solving for."""

    def absorb(self, part: Any) -> None:
        """Apply the changes in the candidates' coefficients to all residuals."""


class Whole(Data, Protocol):
    """All of a problem's rows, whose residuals may be rough until they are verified."""

    #: The least gap that is worth reaching before that.
    noise: float

    def verify(self, tol: float) -> float:
        """Recompute in float64 the residuals that could decide the gap, and go on more finely.

        Return the most that the gap can be, given the error bound of every row.
        """

    def obstacle(self) -> Status | None:
        """The limit that has been reached, if any."""


#: Closes a part's gap to a goal. It returns False if the precision or the steps run out first.
type Method = Callable[[Any, float], bool]
#: How many candidates to take in the next round toward a tolerance, and how to solve for them.
type Plan[Some: Data] = Callable[[Some, State, float], tuple[int, Method]]
type Report = Callable[[float], None]


def improve[Some: Data](
    data: Some, tol: float, plan: Plan[Some], report: Report = lambda gap: None
) -> bool:
    """Close the gap to `tol`. Return False if the precision or the steps run out first."""
    while (state := data.survey(tol)).gap > tol:
        report(state.gap)
        size, method = plan(data, state, tol)
        part = data.candidates(size, state, tol)
        # Accuracy is wasted on a part while many rows outside it still have to move.
        settled = state.violators <= 0.05 * size and state.free + state.violators <= size
        goal = AIM * (tol if settled or size == len(data) else max(tol, state.gap / 10))
        going = method(part, goal)
        data.absorb(part)
        if not going:
            return False
    return True


def converge(data: Whole, tol: float, plan: Plan[Any], report: Report) -> tuple[State, Status]:
    """Improve until the gap over all rows, in float64, is at most `tol`, or cannot get there."""
    goal = _goal(len(data), tol)
    for _ in range(_ATTEMPTS):
        improve(data, max(AIM * goal, data.noise), plan, report)
        widest, state = data.verify(tol), data.survey(goal)
        if widest <= tol:
            return state, Status.OPTIMAL
        room = tol - (widest - state.gap)  # What rounding leaves of the tolerance.
        if data.obstacle() or (state.gap <= goal and not room > 0):
            break
        goal = min(goal, room / 2) if room > 0 else goal
    return state._replace(gap=widest), data.obstacle() or Status.PRECISION_LIMIT


def step_limit(count: int, max_steps: int | None) -> int:
    """The user's limit, or one that only a hopeless problem of `count` rows reaches."""
    return max(10**8, 10**4 * count) if max_steps is None else max_steps


def solve(
    gram: Gram,
    problem: Problem,
    tol: float,
    team: Team,
    max_steps: int | None = None,
    report: Report = lambda gap: None,
    space: Space | None = None,
    share: float = 1.0,
) -> Solution:
    """Solve a problem whose rows are in memory, with a `share` of the room for kernel values."""
    count = len(problem.rows)
    if not count:
        return Solution(problem.start, 0.0, 0.0, 0.0, 0.0, 0, 0, Status.OPTIMAL)
    tiny = count <= TINY and max_steps is None
    if tiny and (found := solve_small(gram, problem, _goal(count, tol), tol, team)):
        return found
    precision, noise, kept = first_rung(gram, problem, share)
    limits = step_limit(count, max_steps), _ceiling(gram, problem)
    repeats = bool(np.bincount(problem.rows).max() > 1)
    work = Work(gram, team, precision, *limits, repeats, space or Space(), kept)
    if isinstance(gram, LinearGram) and count > gram.block_sizes[0] and not problem.split:
        start, work.kernel_values = head_start(gram, problem, _goal(count, tol), team)
        problem = problem._replace(start=start)

    pool = WholePool(work, problem, noise)
    state, status = converge(pool, tol, _plan, report)
    top, _ = widest_ends(pool.lower, pool.upper, pool.b, pool.r, pool.errors)
    error = 2 * (top - state.groups[0].top) if np.isfinite(top) else 0.0
    return solution(problem, pool.b, pool.r, state, work.steps, work.kernel_values, status, error)


def _goal(count: int, tol: float) -> float:
    return min(tol, FULL_PRECISION) if count <= TINY else tol


def _plan(pool: Pool, state: State, tol: float) -> tuple[int, Method]:
    """A quarter of many rows goes through the loop again, and few rows are solved as a block."""
    gram, count = pool.work.gram, len(pool)
    # All free rows should fit, or each round would undo much of the one before.
    wanted = int(1.5 * state.free) + min(2 * state.violators, state.free)
    block = min(max(wanted, gram.block_sizes[0]), gram.block_sizes[1])
    if count // 4 > 2 * block:
        return count // 4, lambda part, goal: improve(part, goal, _plan)
    size = count if count <= 1.25 * block else block
    # Steps that are cheap beside the round's update of all rows may save another round.
    spare = int(0.002 * gram.cost * gram.effort(count, size) / size)
    return size, lambda part, goal: solve_block(part, goal, AIM * tol, spare)


def _ceiling(gram: Gram, problem: Problem) -> float:
    """The size of a coefficient that turns float64's rounding into a visible error."""
    some = problem.rows[:: len(problem.rows) // 100 + 1]
    # A few long rows, which need only tiny coefficients, must not lower the others' ceiling.
    rounding = np.sort(gram.rounding(DOUBLE)[some] * gram.sizes[some])
    typical = rounding[len(some) // 2] or rounding[-1] or 1e-16
    return max(
        1e-3 * max(1, np.abs(problem.targets).max()) / typical, 2 * np.abs(problem.start).sum()
    )
