"""Crammer and Singer's problem, in which all classes share one loss.

    minimise    |W|^2 / 2 + sum(costs * max(0, 1 + the best rival's score - the own class's score))

In the dual W = B'X. Each row's coefficients add up to zero: its own class's is at most its cost,
and its rivals' are at most zero. A step solves for one row's *live* classes, those that are in use
or nearly wanted.
"""

import numpy as np

from leansvm.kernels.jit import compiled, internal
from leansvm.kernels.linear import add_row, row_product
from leansvm.kernels.rows import Rows
from leansvm.kernels.threads import one_blas_thread
from leansvm.solvers.chance import shuffle
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.paths import Goals, Plane

# An iteration has sweeps for up to the work of so many passes, and one call for so many entries.
_PASSES, _CALL = 4, 1e8


@one_blas_thread
def solve_jointly(
    design: Design, codes: np.ndarray, classes: int, unit_costs: np.ndarray, goals: Goals
) -> list[Plane]:
    """The planes at each C. Each has a line of weights for each class."""
    team, planes, own = design.team, [], (np.arange(design.count), codes)
    W, B = np.zeros((classes, design.width)), np.zeros((design.count, classes))
    for C in goals.Cs:
        costs = C * unit_costs
        for iterations in range(goals.max_iter + 1):
            scores = np.transpose(design.scores(list(W))) + 1
            scores[own] -= 1
            highest = scores.max(axis=1)
            objective = np.square(W).sum() / 2 + costs @ (highest - scores[own])
            gap = (objective - B[own].sum() + np.square(W).sum() / 2) / objective
            if gap <= goals.aim(False) or iterations == goals.max_iter:
                break
            used = B != 0
            used[own] = B[own] < costs
            lowest = np.where(used, scores, np.inf).min(axis=1)
            worst = (highest - lowest)[costs > 0].max()
            live = used | (scores >= np.minimum(lowest, highest)[:, None] - worst / 10)
            live[(live.sum(axis=1) < 2) | (costs == 0)] = False
            starts, members = np.append(0, live.sum(axis=1).cumsum()), np.nonzero(live)[1].copy()
            order = np.flatnonzero(np.diff(starts))
            work = max(len(members), 1) * design.entries
            sweeps = max(_PASSES * B.size * design.entries, 1e6) / work
            for call in range(calls := int(sweeps * work / _CALL) + 1):
                team.check()
                arrays = design.rows, design.bias, codes, costs, starts, members, order, W, B
                if _sweeps(*arrays, worst / 10, int(sweeps / calls) + 1, iterations + call):
                    break
        combined = np.array([design.combination(line, team) for line in B.T])
        gap = (objective - B[own].sum() + np.square(combined).sum() / 2) / objective
        planes.append(
            Plane(W.copy(), objective, max(gap, 0), iterations, np.packbits(B.any(axis=1)))
        )
    return planes


@compiled
def _sweeps(
    rows: Rows,
    bias: float,
    codes: np.ndarray,
    costs: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    order: np.ndarray,
    W: np.ndarray,
    B: np.ndarray,
    goal: float,
    most: int,
    seed: int,
) -> bool:
    """Visit the rows in `order` up to `most` times. Return whether the `goal` was reached."""
    wishes, caps = np.empty(len(W)), np.empty(len(W))
    for sweep in range(most):
        shuffle(order, seed * most + sweep)
        worst = 0.0
        for i in order:
            live, curvature = members[starts[i] : starts[i + 1]], 2 * rows.half_norms[i] + bias**2
            highest, lowest, total = -np.inf, np.inf, 0.0
            for k, code in enumerate(live):
                score = row_product(rows, i, W[code, :-1]) + bias * W[code, -1] + (code != codes[i])
                caps[k] = costs[i] if code == codes[i] else 0.0
                wishes[k], total = B[i, code] - score / max(curvature, 1e-9), total + B[i, code]
                highest = max(highest, score)
                lowest = min(lowest, score if B[i, code] < caps[k] else np.inf)
            worst = max(worst, highest - lowest)
            level = _level(wishes, caps, len(live), total)
            for k, code in enumerate(live):
                moved = min(wishes[k] + level, caps[k])
                if moved != B[i, code]:
                    add_row(rows, i, moved - B[i, code], W[code, :-1])
                    W[code, -1] += (moved - B[i, code]) * bias
                    B[i, code] = moved
        if worst <= goal:
            return True
    return False


@internal
def _level(wishes: np.ndarray, caps: np.ndarray, count: int, total: float) -> float:
    """What to add to the first wishes so that, cut at their caps, they add up to `total`."""
    level, before = -np.inf, count + 1
    while True:
        rest, free = total, 0
        for k in range(count):
            capped = wishes[k] + level >= caps[k]
            rest, free = rest - (caps[k] if capped else wishes[k]), free + (not capped)
        if not 0 < free < before:
            return level
        level, before = rest / free, free
