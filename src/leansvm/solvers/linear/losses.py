"""The problem of one linear function, and its duality gap.

    minimise    |w|^2 / 2 + sum(costs * loss(r)),  with the residuals r = targets - X w

A row's *excess* is max(0, r t) for a class t of 1 or -1, and max(0, |r| - epsilon) in regression.
The loss is the excess or its square. The dual is

    maximise    targets'b - epsilon |b|_1 - sum(b^2 / (4 costs)) - |X'b|^2 / 2

A class's coefficients b have its sign. The third term belongs to the squared loss, and in its place
the plain loss has |b| <= costs. At the optimum w = X'b, and the two objectives meet.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import inlined, summing

#: A solver yields vectors, and is sent their products with all rows. So one pass can serve many.
type Solving[Result] = Generator[np.ndarray, np.ndarray, Result]


class Loss(NamedTuple):
    targets: np.ndarray
    costs: np.ndarray
    squared: bool
    regression: bool = False
    epsilon: float = 0.0


class Position(NamedTuple):
    """Weights, the coefficients that vouch for them, and their scores."""

    w: np.ndarray
    b: np.ndarray
    scores: np.ndarray
    objective: float = np.inf
    #: As a share of the objective.
    gap: float = np.inf
    iterations: int = 0


def judged(loss: Loss, point: Position, mismatch: np.ndarray) -> Position:
    """The point with its objective and its gap, given what is not zero in w - X'b."""
    losses, slack = loss_and_slack(loss, point.scores, point.b)
    objective = point.w @ point.w / 2 + losses
    gap = max(slack, 0) + mismatch @ mismatch / 2
    return point._replace(objective=objective, gap=gap / objective if objective else gap)


@inlined
def bounds(loss: Loss, i: int) -> tuple[float, float]:
    """Those of b[i]."""
    most = np.inf if loss.squared and loss.costs[i] > 0 else loss.costs[i]
    rises, falls = loss.regression | (loss.targets[i] > 0), loss.regression | (loss.targets[i] < 0)
    return -most if falls else 0.0, most if rises else 0.0


@summing
def loss_and_slack(loss: Loss, scores: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The sum of the losses, and the rows' part of the gap."""
    losses = slack = 0.0
    for i in range(len(b)):
        r, cost = loss.targets[i] - scores[i], loss.costs[i]
        excess = max(abs(r) - loss.epsilon if loss.regression else r * loss.targets[i], 0.0)
        own, dual = cost * excess, r * b[i] - loss.epsilon * abs(b[i])
        if loss.squared:
            own, dual = own * excess, dual - b[i] * b[i] / max(4 * cost, 1e-300)
        losses, slack = losses + own, slack + (own - dual)
    return losses, slack
