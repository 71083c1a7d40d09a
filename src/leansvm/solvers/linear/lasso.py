"""The squared loss with |w|_1 in place of |w|^2 / 2, by the proximal Newton method.

The other symbols are those of `losses`. The dual loses its last term, and needs |X'b| <= 1 in each
feature. Each step minimises the penalty plus a quadratic model of the loss, over the features that
are in use or most wanted. That is the problem of `coordinates`, with features for rows.
"""

import numpy as np
from scipy import sparse

from leansvm.kernels.rows import Frame
from leansvm.kernels.threads import Team
from leansvm.model.matrices import Matrix, as_dense, is_sparse
from leansvm.solvers.coordinates import LOWER, REACH, TARGET, UPPER, B, Descent
from leansvm.solvers.linear.design import Design
from leansvm.solvers.linear.losses import Loss, Position, Solving, loss_and_slack
from leansvm.solvers.linear.newton import Hessian, Response, factors_well, responses

_LEAST_FEATURES, _FEW_FEATURES = 100, 400
# The sweeps of one step, if its model is not solved sooner.
_MOST_SWEEPS = 300
# Keeps the model's curvature above rounding, as a share of the diagonal.
_RIDGE = 1e-12
_PATIENCE = 20


def lasso(
    design: Design, loss: Loss, point: Position, aim: float, limit: int, team: Team
) -> Solving[Position]:
    """Improve a point until its gap is at most `aim`, or its iterations reach the `limit`."""
    w, b, scores = point[:3]
    response, best, idle = Response(0 * b, 2.0), point, 0
    hessian = Hessian(design, team) if factors_well(design) else None
    blocking = np.zeros(len(b))
    for iterations in range(limit + 1):
        b, rates = responses(loss, response, scores)
        pull = design.combination(b, team)
        shrink = 1 / max(1, np.abs(pull).max())
        losses, slack = loss_and_slack(loss, scores, shrink * b)
        objective = np.abs(w).sum() + losses
        gap = (max(slack, 0) + np.abs(w).sum() - shrink * pull @ w) / objective
        gained = gap < best.gap / 1.1 or objective < best.objective * (1 - 1e-13)
        point, idle = Position(w, b, scores, objective, gap, iterations), 0 if gained else idle + 1
        best = point if gained else best
        if gap <= aim or idle > _PATIENCE or iterations == limit:
            break

        rates = np.maximum(rates, blocking)
        violations = np.where(w, np.abs(pull - np.sign(w)), np.abs(pull) - 1)
        size = max(2 * np.count_nonzero(w), _LEAST_FEATURES)
        wanted = np.flatnonzero((w != 0) | (violations > 0))
        order = np.argsort(np.where(w[wanted], -np.inf, -violations[wanted]), kind="stable")
        features, target = np.sort(wanted[order[:size]]), w.copy()
        model = pull[features], w[features], violations.max(), team
        if hessian:
            H = hessian.of(rates, anew=idle > 0)[np.ix_(features, features)]
            target[features] = _from_hessian(H, *model)
        else:
            target[features] = _from_roots(_columns(design, rates, features), *model)
        reached, step = (yield target), 1.0
        while step > 1e-9:  # Both ends are scored anew, so no errors build up.
            trial = w + step * (target - w), scores + step * (reached - scores)
            if np.abs(trial[0]).sum() + loss_and_slack(loss, trial[1], b)[0] <= objective * (
                1 + 1e-14
            ):
                w, scores = (target, reached) if step == 1 else trial
                break
            step /= 2
        # Rows that cut a step short are near their margin, so the next model should know them.
        blocking = responses(loss, response, scores + 2 * step * (reached - scores))[1] * (step < 1)
    return point


def _columns(design: Design, rates: np.ndarray, features: np.ndarray) -> Matrix:
    """Some columns of the free rows as lines, times the roots of the rates."""
    free, own = np.flatnonzero(rates), features[features < design.width - 1]
    roots = np.sqrt(rates[free])
    bias = np.outer(np.full(len(features) - len(own), design.bias), roots)
    if is_sparse(design.X):
        lines = design.X[:, own][free].T.multiply(roots)
        return sparse.vstack([lines, sparse.coo_array(bias)], format="csr")
    return np.vstack([design.X[np.ix_(free, own)].T * roots, bias])


def _from_roots(
    roots: Matrix, pull: np.ndarray, w: np.ndarray, worst: float, team: Team
) -> np.ndarray:
    if len(w) > _FEW_FEATURES:
        return _descended(roots, pull, w, worst, team)
    return _from_hessian(as_dense(roots @ roots.T), pull, w, worst, team)


def _from_hessian(
    H: np.ndarray, pull: np.ndarray, w: np.ndarray, worst: float, team: Team
) -> np.ndarray:
    """Coordinates settle which weights are zero. Newton steps on the others are then exact."""
    np.fill_diagonal(H, H.diagonal() * (1 + _RIDGE) + 1e-100)
    try:
        x = _descended(np.linalg.cholesky(H), pull, w, worst, team)
    except np.linalg.LinAlgError:  # Subtracted rows have left their rounding.
        return w
    for _ in range(_PATIENCE):
        used = np.flatnonzero(x)
        move = np.linalg.solve(H[np.ix_(used, used)], (pull - H @ (x - w) - np.sign(x))[used])
        reach = np.divide(-x[used], move, out=np.ones(len(used)), where=move * x[used] < 0)
        if (step := reach.min(initial=1)) == 1:
            x[used] += move
            break
        x[used] = np.where(reach == step, 0, x[used] + step * move)
    return x


def _descended(
    roots: Matrix, pull: np.ndarray, w: np.ndarray, worst: float, team: Team
) -> np.ndarray:
    """Minimise |x|_1 - pull'(x - w) + |roots'(x - w)|^2 / 2, to a tenth of `worst`."""
    rows, count = Frame(np.empty(0), 1.0, not is_sparse(roots)).store(roots), len(w)
    table = np.zeros((count, B + 1))
    table[:, [TARGET, B]], table[:, [LOWER, UPPER]] = np.column_stack([pull, w]), (-np.inf, np.inf)
    # A feature that no free row has can only shrink.
    table[:, REACH] = 1 / np.maximum(2 * rows.half_norms, 1e-100)
    descent = Descent(rows, np.arange(count), table, np.zeros(rows.width), np.arange(count), 1.0)
    while descent.worst > worst / 10 and descent.sweeps < _MOST_SWEEPS:
        team.check()
        descent.sweep()
    return table[:, B].copy()
