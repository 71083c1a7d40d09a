"""How much each row matters, given the survey of its group (see `problem`)."""

import numpy as np

from leansvm.kernels.jit import compiled
from leansvm.solvers.chance import chance
from leansvm.solvers.problem import Survey


@compiled
def fill_slack(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    slack: np.ndarray,
    state: Survey,
    widely: bool,
) -> None:
    """Measure how far each residual is from where it would affect the gap.

    If `widely`, it has to keep to its side of the intercept too, so a free row has no slack.
    """
    top, bottom = state.top, state.bottom
    if widely:
        top, bottom = min(top, state.intercept), max(bottom, state.intercept)
    for i in range(len(b)):
        below = top - r[i] if b[i] < upper[i] else np.inf
        above = r[i] - bottom if b[i] > lower[i] else np.inf
        slack[i] = max(min(below, above), 0.0)


@compiled
def fill_worth(
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    worth: np.ndarray,
    state: Survey,
    share: float,
    tol: float,
    seed: int,
) -> None:
    """Rank rows: the pair that makes the gap, free rows, violators, and then the nearest others.

    The worst violators lie close together and add few support vectors, so violators are drawn at
    random, and so is the `share` of the free rows that is sure of a place.
    """
    highest = lowest = -1
    for i in range(len(b)):
        draw = chance(seed, i)
        rises, falls = b[i] < upper[i], b[i] > lower[i]
        violation = max(
            r[i] - state.intercept if rises else -np.inf,
            state.intercept - r[i] if falls else -np.inf,
        )
        worth[i] = tol + draw if violation > tol / 2 else violation
        if rises & falls & (draw < share):
            worth[i] = tol + 1
        if rises & (r[i] == state.top):
            highest = i
        if falls & (r[i] == state.bottom):
            lowest = i
    for i in highest, lowest:
        if i >= 0:  # These rows may be only some of the group.
            worth[i] = np.inf
