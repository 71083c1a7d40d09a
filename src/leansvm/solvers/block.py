"""Solves a pool that is small enough for its kernel block to be held in memory."""

import numpy as np

from leansvm.kernels.gram import DOUBLE
from leansvm.solvers.newton import SIZES, newton
from leansvm.solvers.pivoting import Basis
from leansvm.solvers.pool import Pool
from leansvm.solvers.smo import smo

#: Aiming a little inside a tolerance leaves room for rounding.
AIM = 0.9
# Entries of the block that one compiled call may read, so that Ctrl-C is never kept waiting.
_CALL = 1e8


def solve_block(part: Pool, goal: float, tol: float, spare: int) -> bool:
    """Close the gap to `goal`, and go on toward `tol` for up to `spare` steps.

    Return False if the precision or the steps run out first.
    """
    work, count = part.work, len(part)
    bounds = np.maximum(part.lower, -work.ceiling), np.minimum(part.upper, work.ceiling)
    arrays = work.block(part.rows), *bounds, part.b, part.r, part.split
    begun, basis, last_gap = work.steps, None, np.inf
    last_newton, share = begun, 1.0

    def allowed(steps: int) -> int:
        return min(steps, int(_CALL / (count + 200)), work.step_limit - work.steps)

    while (state := part.survey(goal)).gap > goal:
        work.team.check()
        stalled = state.gap > last_gap / 2 and state.gap < _noise(part) * (100 if basis else 1)
        if stalled or work.obstacle(part.b):
            return False
        # SMO may spend about what pivoting would cost, before pivoting takes over.
        patience = 20 * count + state.free**2 - (work.steps - begun)
        if patience > 0 and basis is None:
            # Likewise before the first Newton step. Between later ones it spends a share of that.
            size = state.free + state.violators
            price = 20 * count + size**3 // (80 * count)
            wait = share * price - (work.steps - last_newton) if size in SIZES else np.inf
            if wait > 0:
                steps = allowed(int(min(max(patience, count), wait + 1)))
                steps = smo(*arrays, state.intercepts, AIM * goal, steps)
            else:
                share = 0.1 if newton(*arrays, state.intercepts, goal) else np.inf
                steps = min(price, work.step_limit - work.steps)
                last_newton = work.steps + steps
        elif work.precision is DOUBLE:
            basis = basis or Basis(count)
            steps = basis.improve(*arrays, AIM * goal, allowed(100 * count))
        else:
            return False
        work.steps, last_gap = work.steps + max(1, steps), state.gap
    if state.gap > tol and allowed(spare) > 0:
        work.steps += smo(*arrays, state.intercepts, AIM * tol, allowed(spare))
    return True


def _noise(part: Pool) -> float:
    """About the least gap that float64 can resolve."""
    return float(np.sqrt(np.sum((part.work.gram.rounding(part.rows, DOUBLE) * part.b) ** 2)))
