"""Solves a pool that is small enough for its kernel block to be held in memory."""

import numpy as np

from leansvm.kernels.columns import DOUBLE
from leansvm.solvers.newton import SIZES, newton
from leansvm.solvers.pivoting import Basis
from leansvm.solvers.pool import Pool
from leansvm.solvers.problem import State
from leansvm.solvers.smo import shared_smo

#: Aiming a little inside a tolerance leaves room for rounding.
AIM = 0.9
# Entries of the block that one compiled call may read, so that Ctrl-C is never kept waiting.
_CALL = 1e8
# Allowed for the gap to halve.
_PIVOTS_A_ROW = 20
_BLIND_ROUNDS = 12


def solve_block(part: Pool, goal: float, tol: float, spare: int) -> bool:
    """Close the gap to `goal`, and go on toward `tol` for up to `spare` steps.

    Return False if the precision or the steps run out first.
    """
    # A block agrees with itself, so it may close a gap that opens again in every round.
    if part.work.precision is DOUBLE and max(tol, goal / 1000) < _noise(part):
        part.work.blind_rounds += 1
    if part.work.blind_rounds > _BLIND_ROUNDS:
        return False
    block, last_gap = _Methods(part), np.inf
    while (state := part.survey(goal)).gap > goal:
        part.work.team.check()
        if block.is_stuck(state, last_gap) or part.work.obstacle(part.b):
            return False
        if (steps := block.advance(state, goal)) is None:
            return False
        part.work.steps, last_gap = part.work.steps + max(1, steps), state.gap
    if state.gap > tol and block.allowed(spare) > 0:
        part.work.steps += block.smo(state, tol, spare)
    return True


class _Methods:
    """Chooses among the methods, by the steps that each has taken."""

    def __init__(self, part: Pool) -> None:
        self._part, self._work, self._count = part, part.work, len(part)
        ceiling = part.work.ceiling
        K = part.block()
        bounds = np.maximum(part.lower, -ceiling), np.minimum(part.upper, ceiling)
        self.arrays = K, *bounds, part.b, part.r, part.split
        self._begun = self._last_newton = self._last_gain = part.work.steps
        self._share, self._best_gap = 1.0, np.inf
        self._basis: Basis | None = None

    def allowed(self, steps: float) -> int:
        left = self._work.step_limit - self._work.steps
        return int(min(steps, _CALL / (self._count + 200), left))

    def smo(self, state: State, goal: float, steps: float) -> int:
        aims = state.intercepts, AIM * goal, self.allowed(steps)
        return shared_smo(self._work.team, *self.arrays, *aims)

    def is_stuck(self, state: State, last_gap: float) -> bool:
        """Whether rounding keeps the gap from closing."""
        if self._basis is None or state.gap < self._best_gap / 2:
            self._best_gap, self._last_gain = state.gap, self._work.steps
        # Pivoting ends after a few pivots a row, unless rounding sends it in circles.
        if self._work.steps - self._last_gain > _PIVOTS_A_ROW * self._count * (5 + state.free / 2):
            return True
        return state.gap > last_gap / 2 and state.gap < _noise(self._part) * (
            100 if self._basis else 1
        )

    def advance(self, state: State, goal: float) -> int | None:
        """Run one method for a while. Return its steps, or None if that takes more precision."""
        # SMO may spend about what pivoting would cost, before pivoting takes over.
        patience = 20 * self._count + state.free**2 - (self._work.steps - self._begun)
        if patience > 0 and self._basis is None:
            return self._smo_or_newton(state, goal, max(patience, self._count))
        if self._work.precision is not DOUBLE:
            return None
        self._basis = self._basis or Basis(self._count)
        return self._basis.improve(*self.arrays, AIM * goal, self.allowed(100 * self._count))

    def _smo_or_newton(self, state: State, goal: float, patience: int) -> int:
        """SMO may spend what a Newton step costs before the first, and a share between others."""
        size, work = state.free + state.violators, self._work
        price = 20 * self._count + size**3 // (80 * self._count)
        wait = self._share * price - (work.steps - self._last_newton) if size in SIZES else np.inf
        if wait > 0:
            return self.smo(state, goal, min(patience, wait + 1))
        self._share = 0.1 if newton(*self.arrays, state.intercepts, goal) else np.inf
        steps = min(price, work.step_limit - work.steps)
        self._last_newton = work.steps + steps
        return steps


def _noise(part: Pool) -> float:
    """About the least gap that float64 can resolve."""
    gram, used = part.work.gram, part.rows[part.b != 0]
    length = np.sqrt(np.square(part.b * gram.sizes[part.rows]).sum())
    return float(length * gram.rounding(DOUBLE)[used].max(initial=0))
