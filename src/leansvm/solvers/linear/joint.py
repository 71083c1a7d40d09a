"""Crammer and Singer's problem, in which all classes share one loss.

    minimise    |W|^2 / 2 + sum(costs * max(0, 1 + the best rival's score - the own class's score))

In the dual W = B'X. Each row's coefficients add up to zero: its own class's is at most its cost,
and its rivals' are at most zero. A step of coordinate descent solves for one row's *live* classes,
those that are in use or nearly wanted. Where that is slow and the weights are few, the proximal
method of `newton` takes over.
"""

from itertools import combinations

import numpy as np

from leansvm.kernels.jit import compiled, internal
from leansvm.kernels.linear import add_row, row_product
from leansvm.kernels.rows import Rows
from leansvm.kernels.threads import one_blas_thread
from leansvm.solvers.chance import shuffle
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.newton import NARROWEST, NARROWING, factored_step, line_search
from leansvm.solvers.linear.paths import Goals, Separator

# An iteration has sweeps for up to the work of so many passes, and one call for so many entries.
_PASSES, _CALL = 4, 1e8
_MOST_WEIGHTS = 3000


@one_blas_thread
def solve_jointly(
    design: Design, codes: np.ndarray, classes: int, unit_costs: np.ndarray, goals: Goals
) -> list[Separator]:
    """The planes at each C. Each has a line of weights for each class."""
    W, B = np.zeros((classes, design.width)), np.zeros((design.count, classes))
    planes, aim = [], goals.aim(False)
    for C in goals.Cs:
        joint, iterations = _Joint(design, codes, C * unit_costs, W, B), 0
        # Newton's method factors a Hessian some tens of times.
        rounds = W.size**3 / (B.size * design.entries * 20) if W.size <= _MOST_WEIGHTS else np.inf
        while joint.judged()[1] > aim and iterations < goals.max_iter:
            if iterations < min(rounds, goals.max_iter / 2) or rounds == np.inf:
                joint.descend(iterations)
            else:
                joint.newton_step()
            iterations += 1
        verdict = joint.judged(anew=True)
        planes.append(Separator(W.copy(), *verdict, iterations, np.packbits(B.any(axis=1))))
    return planes


class _Joint:
    """Improves W and B in place."""

    def __init__(
        self, design: Design, codes: np.ndarray, costs: np.ndarray, W: np.ndarray, B: np.ndarray
    ) -> None:
        self._design, self._codes, self._costs, self._W, self._B = design, codes, costs, W, B
        self._own, self._rate = (np.arange(design.count), codes), 0.0
        W[:] = self._combination(B)
        #: B'X, which coordinate descent keeps equal to W.
        self._combined = W

    def _combination(self, B: np.ndarray) -> np.ndarray:
        return np.array([self._design.combination(line, self._design.team) for line in B.T])

    def judged(self, anew: bool = False) -> tuple[float, float]:
        """The objective and the gap. Rivals get a lead of 1 in the scores, which it keeps."""
        self._scores = np.column_stack(self._design.scores(list(self._W))) + 1
        self._scores[self._own] -= 1
        losses = self._scores.max(axis=1) - self._scores[self._own]
        objective = np.square(self._W).sum() / 2 + self._costs @ losses
        combined = self._combination(self._B) if anew else self._combined
        dual = self._B[self._own].sum() - np.square(combined).sum() / 2
        self._gap = max(objective - dual, 0)
        return objective, self._gap / objective

    def descend(self, seed: int) -> None:
        design, scores, costs, B = self._design, self._scores, self._costs, self._B
        used = B != 0
        used[self._own] = B[self._own] < costs
        highest, lowest = scores.max(axis=1), np.where(used, scores, np.inf).min(axis=1)
        goal = (highest - lowest)[costs > 0].max() / 10
        live = used | (scores >= np.minimum(lowest, highest)[:, None] - goal)
        live[(live.sum(axis=1) < 2) | (costs == 0)] = False
        starts, members = np.append(0, live.sum(axis=1).cumsum()), np.nonzero(live)[1].copy()
        arrays = self._codes, costs, starts, members, np.flatnonzero(np.diff(starts)), self._W, B
        sweeps = _PASSES * B.size / max(len(members), 1)
        for call in range(calls := int(_PASSES * B.size * design.entries / _CALL) + 1):
            design.team.check()
            if _sweeps(
                design.rows, design.bias, *arrays, goal, int(sweeps / calls) + 1, seed + call
            ):
                break

    def newton_step(self) -> None:
        """One step. First the centres move, if the weights have settled."""
        if not self._rate or np.square(self._W - self._combined).sum() < self._gap:
            self._centres = self._B.copy()
            self._rate = min(max(self._rate * NARROWING, 1), 1 / NARROWEST)
        B, free = self._response(self._scores)
        gradient = self._W - self._combination(B)
        H = self._hessian(free)
        direction = factored_step(lambda anew: H, gradient.ravel()).reshape(gradient.shape)
        along = np.column_stack(self._design.scores(list(direction)))

        def derivatives(step: float) -> tuple[float, float]:
            B, free = self._response(self._scores + step * along)
            own, counts = along * free, free.sum(axis=1).clip(1)
            bends = np.square(own).sum(axis=1) - own.sum(axis=1) ** 2 / counts
            return np.vdot(B, along), self._rate * self._costs @ bends

        step = line_search(derivatives, self._W, direction)
        self._W += step * direction
        self._B[:], _ = self._response(self._scores + step * along)
        self._combined = self._combination(self._B)

    def _response(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """B, and which of its entries are free."""
        B, caps = self._centres - self._rate * self._costs[:, None] * scores, np.zeros(scores.shape)
        caps[self._own] = self._costs
        _project(B, caps)
        return B, caps > B

    def _hessian(self, free: np.ndarray) -> np.ndarray:
        """A row bends the difference between each two of its free classes."""
        (classes, width), design = self._W.shape, self._design
        H, rates = (
            np.zeros((classes, width) * 2),
            self._rate * self._costs / free.sum(axis=1).clip(1),
        )
        for one, other in combinations(range(classes), 2):
            which = np.flatnonzero(free[:, one] & free[:, other])
            part = design.hessian(which, rates[which], design.team)
            for own, rival in (one, other), (other, one):
                H[own, :, own] += part
                H[own, :, rival] -= part
        return H.reshape(self._W.size, -1)


@compiled
def _project(wishes: np.ndarray, caps: np.ndarray) -> None:
    for i, line in enumerate(wishes):
        level = _level(line, caps[i], len(line), 0.0)
        for k in range(len(line)):
            line[k] = min(line[k] + level, caps[i, k])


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
