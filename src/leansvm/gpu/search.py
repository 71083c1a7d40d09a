"""The GPU's part in solving problems: it searches, and the shared loop applies and checks.

A *proposal* is the outer loop run on the GPU, from residuals that are right in float64. Its change
is then applied in float64, so no rough value ever reaches the final check, and the next proposal
corrects what rounding did to this one. The rungs of precision are about float32, then float64, and
last the shared block solver, which has Newton's method and pivoting for what SMO cannot finish.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from leansvm.gpu.device import DEVICE, on_gpu, uploaded
from leansvm.gpu.gram import DeviceGram, DeviceLinearGram
from leansvm.gpu.pool import DevicePool, DeviceWork, Lines
from leansvm.gpu.turns import in_lockstep
from leansvm.kernels.gram import Gram
from leansvm.kernels.threads import Team
from leansvm.solvers import outer
from leansvm.solvers.pool import Pool
from leansvm.solvers.problem import State

SINGLE, DOUBLE, SHARED = range(3)
# A rough proposal closes the gap to no less than this share. Beyond it, it would fit its rounding.
_REACH = 1e-4
# The most problems that are solved at once, and the most rows that they have together.
_PROBLEMS, _ROWS = 256, 2**21


class Request(NamedTuple):
    pool: Pool
    goal: float
    rung: int


type Propose = Callable[[Request], tuple[np.ndarray, bool]]


class Ladder:
    """One solution's `Plan`. It climbs a rung when a proposal fails, or fails to halve the gap."""

    def __init__(self, propose: Propose) -> None:
        self._propose, self._rung, self._gap = propose, SINGLE, math.inf

    def __call__(self, pool: Pool, state: State, tol: float) -> tuple[int, outer.Method]:
        if self._gap == math.inf and not outer.single_noise(pool.work.gram, pool):
            self._rung = DOUBLE
        self._rung, self._gap = self._rung + (state.gap > self._gap / 2), state.gap
        if self._rung >= SHARED:
            return outer.plan_blocks(pool, state, tol)
        return len(pool), self._improve

    def _improve(self, pool: Pool, goal: float) -> bool:
        goal = max(goal, _REACH * self._gap) if self._rung == SINGLE else goal
        b, reached = self._propose(Request(pool, goal, self._rung))
        pool.r -= pool.work.apply(pool.rows, pool.rows, b - pool.b)
        pool.b, self._rung = b, self._rung if reached else SHARED
        return not pool.work.obstacle(b)


def side_by_side[Result](
    gram: Gram,
    team: Team,
    sizes: dict[int, int],
    job: Callable[[int, Callable[[], Ladder]], Result],
) -> list[Result]:
    """Call `job(k, plans)` for the jobs' rows, longest first. Their proposals go together."""
    held = gram.held if isinstance(gram, DeviceLinearGram) else gram
    assert isinstance(held, DeviceGram)

    def run(k: int, propose: Propose) -> Result:
        return job(k, partial(Ladder, propose))

    results: list[Result] = []
    keys = list(sizes)
    while (done := len(results)) < len(keys):
        wave = keys[done : done + min(_PROBLEMS, _ROWS // (sizes[keys[done]] + 1) + 1)]
        results += in_lockstep([partial(run, k) for k in wave], partial(_proposals, held), team)
    return results


@on_gpu()
def _proposals(gram: DeviceGram, requests: list[Request]) -> list[tuple[np.ndarray, bool]]:
    """For each request: the coefficients, and whether they seem to reach its goal."""
    answers = {}
    for rung in sorted({request.rung for request in requests}):
        own = {k: request for k, request in enumerate(requests) if request.rung == rung}
        pools, goal = [each.pool for each in own.values()], min(each.goal for each in own.values())
        left = np.array([pool.work.step_limit - pool.work.steps for pool in pools])
        work = DeviceWork(
            gram.single if rung == SINGLE else gram.double,
            1 + any(pool.split for pool in pools),
            left,
            uploaded(np.zeros_like(left)),
            torch.Generator(DEVICE).manual_seed(0),
        )
        whole = DevicePool(work, _lines(pools), np.arange(len(pools)))
        reached = outer.improve(whole, goal, DevicePool.plan)
        found, values = whole.lines.b.cpu().numpy(), work.kernel_values.tolist()
        for line, (k, pool) in enumerate(zip(own, pools, strict=True)):
            pool.work.steps = pool.work.step_limit - int(left[line])
            pool.work.kernel_values += values[line]
            answers[k] = found[line, : len(pool)], reached
    return [answers[k] for k in range(len(requests))]


def _lines(pools: list[Pool]) -> Lines:
    shape = len(pools), max(map(len, pools))
    rows, figures, second = np.zeros(shape, np.int64), np.zeros((4, *shape)), np.zeros(shape, bool)
    for line, pool in enumerate(pools):
        count, ceiling = len(pool), pool.work.ceiling
        rows[line], second[line, pool.split or count : count] = pool.rows[0], True
        bounds = np.maximum(pool.lower, -ceiling), np.minimum(pool.upper, ceiling)
        rows[line, :count], figures[:, line, :count] = pool.rows, (*bounds, pool.b, pool.r)
    return Lines(*map(uploaded, [rows, *figures, second]))
