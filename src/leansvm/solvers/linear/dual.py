"""Coordinate descent on the dual, which is the quickest way for well-scaled wide rows.

The problem and its symbols are in `losses`. The bias would add its square to every row's curvature
and so shorten all steps. Instead its weight is a multiplier, which moves once in a sweep.
"""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.kernels.threads import Team
from leansvm.solvers.coordinates import LOWER, REACH, SOFTNESS, TARGET, UPPER, B, Descent
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.losses import Loss, Position, Solving, bounds, judged

# Sweeps allowed for the worst violation to halve.
_PATIENCE = 30
# A sweep that leaves this share of the worst violation is followed by a focus.
_SLOW = 0.7
# The violation at which the rows that were left out are first scored, and how it falls from there.
_FIRST_GOAL, _STRIDE = 0.1, 100
# Rows that are left out too soon come back at the next scoring, so few need be kept.
_NEAR = 0.06
# The multiplier's stiffness, as a share of the rows' mean curvature.
_STIFFNESS = 0.03


def descend(
    design: Design,
    loss: Loss,
    point: Position,
    aim: float,
    limit: int,
    most_visits: float,
    team: Team,
) -> Solving[Position]:
    """Improve a point until its gap is at most `aim`, or another method should take over."""
    rows, every, square = design.rows, np.arange(design.count), design.bias**2
    rho = 2 * _STIFFNESS * rows.half_norms.mean() or 1.0
    stiffness = rho * square / (rho + square)
    w, b = _stretched(design, loss, point, team)
    _fill(loss, rows.half_norms, stiffness, b, table := np.zeros((design.count, B + 1)))
    descent = Descent(rows, every, table, w[:-1], places := every.copy(), loss.epsilon, stiffness)
    descent.near = _NEAR
    descent.excess, intercept = float(b.sum()), w[-1] * design.bias
    if not b.any():  # The rows of a much larger class start on their margin, and so at rest.
        mean = np.average(loss.targets, weights=loss.costs)
        intercept = mean if loss.regression else np.clip(2 * mean, -1, 1)
    scale = np.sqrt(np.average(loss.targets**2, weights=loss.costs))
    goal, best, deadline, going = _FIRST_GOAL * scale, np.inf, _PATIENCE, True
    while going:
        while going and descent.worst > goal:
            team.check()
            last = descent.worst
            descent.sweep(offset := intercept * stiffness / rho)
            if descent.worst > _SLOW * last:
                descent.focus(offset)
            intercept = offset + stiffness * descent.excess
            if descent.worst < best / 2:
                best, deadline = descent.worst, descent.sweeps + _PATIENCE
            going = descent.sweeps < min(deadline, limit) and descent.visits < most_visits
        b, w[-1] = table[:, B].copy(), intercept / (design.bias or 1)
        point = Position(w, b, (yield w), iterations=descent.sweeps)
        point = judged(loss, point, w[-1:] - design.bias * b.sum())
        if point.gap <= aim:  # It is believed only with the sum made anew.
            return judged(loss, point, w - design.combination(b, team))
        needed = (aim / point.gap) ** (0.5 if loss.squared else 1)
        goal = min(goal, descent.worst or goal) * max(needed / 1.5, 1 / _STRIDE)
        count, worst = _in_doubt(table, point.scores, loss.epsilon, goal, places)
        descent.active, descent.worst = places[:count], max(worst, 2 * goal)
        best = max(best, worst)
    return point


def _stretched(
    design: Design, loss: Loss, point: Position, team: Team
) -> tuple[np.ndarray, np.ndarray]:
    """The best multiple of the weights and coefficients that a lower C has left."""
    if not len(used := np.flatnonzero(b := point.b)):
        return np.zeros(design.width), b
    w, own, costs = (
        np.append(design.combination(b, team)[:-1], point.w[-1]),
        b[used],
        loss.costs[used],
    )
    gain = loss.targets[used] @ own - loss.epsilon * np.abs(own).sum()
    factor = gain / ((w @ w + loss.squared * np.sum(own**2 / costs) / 2) or gain or 1)
    factor = max(0, factor if loss.squared else min(factor, np.min(costs / np.abs(own))))
    return factor * w, factor * b


@compiled
def _fill(
    loss: Loss, half_norms: np.ndarray, stiffness: float, b: np.ndarray, table: np.ndarray
) -> None:
    for i, line in enumerate(table):
        line[LOWER], line[UPPER] = bounds(loss, i)
        line[TARGET], line[B] = loss.targets[i], min(max(b[i], line[LOWER]), line[UPPER])
        line[SOFTNESS] = 0.5 / loss.costs[i] if loss.squared and loss.costs[i] else 0
        line[REACH] = 1 / max(2 * half_norms[i] + stiffness + line[SOFTNESS], 1e-100)


@compiled
def _in_doubt(
    table: np.ndarray, scores: np.ndarray, epsilon: float, goal: float, places: np.ndarray
) -> tuple[int, float]:
    """List the rows that would move, or nearly. Return their count and the worst violation."""
    count, worst = 0, 0.0
    for i, line in enumerate(table):
        b = line[B]
        residual = line[TARGET] - scores[i] - line[SOFTNESS] * b
        up = residual - (epsilon if b >= 0 else -epsilon) if b < line[UPPER] else -np.inf
        down = -residual - (epsilon if b <= 0 else -epsilon) if b > line[LOWER] else -np.inf
        places[count], worst = i, max(worst, up, down)
        count += max(up, down) > -_STRIDE * goal / 4
    return count, worst
