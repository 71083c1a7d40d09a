"""Newton's method on the weights, whose steps do not depend on the features' units.

The problem and its symbols are in `losses`. With the squared loss, b is a function of the scores,
and the gradient is w - X'b. The plain loss is rounded off by the proximal method of multipliers:
b = centres + r costs / width, within its bounds. When the weights have settled, the centres move to
b and the width shrinks. Rows whose b responds to their score are *free*, and make the Hessian.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from leansvm.kernels.jit import compiled, inlined, summing
from leansvm.kernels.threads import Team
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.losses import Loss, Position, Solving, bounds, judged

# Beyond this many features, no Hessian is formed.
_MOST_FACTORED = 2500
#: By how much the width shrinks at a time, and the least that it gets, as a share of the targets.
NARROWING, NARROWEST = 4, 1e-6
# Steps allowed for the gap or the objective to improve.
_PATIENCE = 12
_MOST_PRODUCTS = 500


class Response(NamedTuple):
    """How b follows the residuals: from the `centres`, at `rate` times each row's cost."""

    centres: np.ndarray
    rate: float


class Hessian:
    """The sum of rate times x x' over the free rows. Few rows change from one step to the next."""

    def __init__(self, design: Design, team: Team) -> None:
        self._design, self._team = design, team
        self._sum, self._rates = np.zeros((design.width, design.width)), np.zeros(design.count)

    def of(self, rates: np.ndarray, anew: bool = False) -> np.ndarray:
        change = rates - self._rates
        if anew or np.count_nonzero(change) >= np.count_nonzero(rates):
            self._sum[:], change = 0, rates
        for sign in 1, -1:
            if len(which := np.flatnonzero(sign * change > 0)):
                self._sum += sign * self._design.hessian(which, sign * change[which], self._team)
        self._rates = rates
        return self._sum


def factors_well(design: Design) -> bool:
    """Whether a row's share of a dense Hessian costs less than the products that it would save."""
    return design.width <= _MOST_FACTORED and design.width**2 < 25_000 * design.entries


def newton(
    design: Design, loss: Loss, point: Position, aim: float, limit: int, team: Team
) -> Solving[Position]:
    """Improve a point until its gap is at most `aim`, or its iterations reach the `limit`."""
    w, b, scores, *_, iterations = point
    scale = np.sqrt(np.average(loss.targets**2, weights=loss.costs)) or 1.0
    response = Response(0 * b, 2.0) if loss.squared else Response(b, 1 / scale)
    hessian = Hessian(design, team) if factors_well(design) else None
    combined, b, best, fresh, idle = np.zeros(len(w)), np.zeros(len(b)), point, True, 0
    while True:
        last, (b, rates) = b, responses(loss, response, scores)
        # The sum is kept up by its changes, and made anew before a gap is believed.
        combined = design.combination(b - last * (not fresh), team) + combined * (not fresh)
        found = judged(loss, Position(w, b, scores), gradient := w - combined)
        gained = found.gap < best.gap / 1.1 or found.objective < best.objective * (1 - 1e-13)
        best, idle = found if gained else best, 0 if gained else idle + 1
        if found.gap <= aim or idle > _PATIENCE or iterations >= limit:
            if fresh:
                if found.gap > aim and hessian:
                    # A huge feature magnifies the rounding in b. A step for b alone takes it out.
                    along = yield factored_step(partial(hessian.of, rates), gradient)
                    b = responses(loss, Response(b - rates * along, 0.0), scores)[0]
                    mended = judged(loss, Position(w, b, scores), w - design.combination(b, team))
                    found = mended if mended.gap < found.gap else found
                return found._replace(iterations=iterations)
            w = w if found.gap <= aim or found.objective < best.objective else best.w
            scores, fresh, idle = (yield w), True, idle if idle > _PATIENCE else 0
            best = best._replace(gap=0, objective=0) if idle else best
            continue

        if not loss.squared and gradient @ gradient < found.gap * found.objective:
            rate = min(response.rate * NARROWING, 1 / (scale * NARROWEST))
            response, last = Response(b, rate), b
            b, rates = responses(loss, response, scores)
            combined = combined + design.combination(b - last, team)
            gradient = w - combined
        if hessian:
            direction = factored_step(partial(hessian.of, rates), gradient)
        else:
            direction = _conjugate(design, rates, gradient, team)
        along = yield direction
        step = line_search(partial(_derivatives, loss, response, scores, along), w, direction)
        w, scores = w + step * direction, scores + step * along
        fresh, iterations = False, iterations + 1


def responses(loss: Loss, response: Response, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """b, and how fast each one falls as its score rises."""
    b, rates = np.empty(len(scores)), np.empty(len(scores))
    _respond_all(loss, response, scores, b, rates)
    return b, rates


def factored_step(hessian: Callable[[bool], np.ndarray], gradient: np.ndarray) -> np.ndarray:
    """The Newton step. `hessian(anew)` gives that of the loss, if asked without any old sums."""
    # Beside huge features, rounding can swamp the penalty and what is left after a subtraction.
    for ridge in 0, 1e-15, 1e-12, 1e-9:
        H = hessian(ridge == 1e-15).copy()
        np.fill_diagonal(H, H.diagonal() * (1 + ridge) + 1)
        with suppress(np.linalg.LinAlgError):
            return -cho_solve((np.linalg.cholesky(H).T, False), gradient, check_finite=False)
    return -gradient / H.diagonal()


def _conjugate(design: Design, rates: np.ndarray, gradient: np.ndarray, team: Team) -> np.ndarray:
    """Conjugate gradients, in units that bring the largest features near the others."""
    which, shape = np.flatnonzero(rates), (design.width, design.width)
    own = rates[which]
    # The whole diagonal would spread the many eigenvalues of 1 that rare features have.
    units = (1 + design.diagonal(which, own) / 100) ** -0.5

    def times(v: np.ndarray) -> np.ndarray:
        team.check()
        return units * (units * v + design.curvature(which, own, units * v, team))

    operator = LinearOperator(shape, times, dtype=float)
    return units * cg(operator, -units * gradient, rtol=0.05, maxiter=_MOST_PRODUCTS)[0]


def line_search(
    derivatives: Callable[[float], tuple[float, float]], w: np.ndarray, direction: np.ndarray
) -> float:
    """The step at which the slope is zero. `derivatives` gives the loss's fall and its bend."""
    wd, dd = np.vdot(w, direction), np.vdot(direction, direction)
    step, low, high = 1.0, 0.0, np.inf
    for _ in range(40):
        pull, bend = derivatives(step)
        slope = wd + step * dd - pull
        low, high = (low, step) if slope > 0 else (step, high)
        if not dd or abs(move := -slope / (dd + bend)) <= 0.01 * step:
            return step + move if dd else 0.0
        step = step + move if low < step + move < high else (low + high) / 2 if low else high / 8
    return low


@inlined
def _respond(loss: Loss, response: Response, i: int, score: float) -> tuple[float, float]:
    rate, (lower, upper) = response.rate * loss.costs[i], bounds(loss, i)
    wish = response.centres[i] + (loss.targets[i] - score) * rate
    wish -= min(max(wish, -loss.epsilon * rate), loss.epsilon * rate)
    free = (lower < wish) & (wish < upper) & ((wish != 0) | (loss.epsilon == 0))
    return min(max(wish, lower), upper), rate if free else 0.0


@compiled
def _respond_all(
    loss: Loss, response: Response, scores: np.ndarray, b: np.ndarray, rates: np.ndarray
) -> None:
    for i in range(len(b)):
        b[i], rates[i] = _respond(loss, response, i, scores[i])


@summing
def _derivatives(
    loss: Loss, response: Response, scores: np.ndarray, along: np.ndarray, step: float
) -> tuple[float, float]:
    pull = bend = 0.0
    for i in range(len(scores)):
        b, rate = _respond(loss, response, i, scores[i] + step * along[i])
        pull, bend = pull + b * along[i], bend + rate * along[i] * along[i]
    return pull, bend
