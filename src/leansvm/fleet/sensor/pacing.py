"""How a budget is spread over a stream: what each row earns, and what can still be paid."""

import math
from collections.abc import Iterable
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from leansvm.estimators.fitting import validation as check
from leansvm.fleet.budgets import Traffic
from leansvm.fleet.device import Draw, Purse
from leansvm.selection.base import BUDGET, whole

# Without a horizon, a count is spent at first on one row in this many, and then ever more slowly.
_FIRST_GAP = 10
# The bytes of a report without rows, and of its receipt at the most.
_REPORT = 50


class Pace:
    """A budget in rows: a share, a count over a horizon, or a bare count."""

    #: The most rows that may ever be chosen.
    limit = math.inf
    purse: Purse | None = None

    def __init__(self, budget: float, horizon: int | None) -> None:
        self._rate, self._tapers = float(budget), False
        if isinstance(budget, int):
            self.limit, self._tapers = budget, horizon is None
            self._rate = min(1.0, max(budget, 1) / horizon) if horizon else 1 / _FIRST_GAP

    def _earned(self, positions: Any) -> Any:
        even = self._rate * positions
        return even / (1 + even / (self.limit + 1)) if self._tapers else even

    def rate(self, position: int, size: float, queued: float, now: float) -> float:
        """About the share of the next rows that is chosen, if each has this size."""
        return self._earned(position + 1) - self._earned(position)

    def gains(
        self, draw: Draw, position: int, spent: int, count: int, *_: float
    ) -> Iterable[float]:
        """What each of the next rows adds to the draw's credit, which is brought up to date.

        The last arguments are the bytes that wait, the time, and the bytes of a batch and a model.
        """
        earned = self._earned(position + np.arange(count + 1.0))
        draw.credit = earned[0] - spent
        return np.diff(earned).tolist()

    def price(self, size: float) -> float:
        return 1.0

    def settle(self, saved: float) -> None:
        """Note that a row took so many bytes less than its price."""

    def ahead(self, spent: int, size: float, queued: float, now: float) -> float:
        """The bytes that are left for rows."""
        return (self.limit - spent) * size


class BytePace(Pace):
    """What is left of a purse is spread over a horizon. Without one, the purse sets the pace."""

    purse: Purse

    def __init__(self, purse: Purse, horizon: int | None) -> None:
        self.purse, self._horizon = purse, horizon

    def rate(self, position: int, size: float, queued: float, now: float) -> float:
        if self._horizon is None:
            return max(self.purse.saved, size) * 0.002 / size
        return self.ahead(0, size, queued, now) / size / max(self._horizon - position, 1)

    def gains(
        self, draw: Draw, position: int, spent: int, count: int, *more: float
    ) -> Iterable[float]:
        queued, now, batch, advice = more
        if self._horizon is None:
            return map(self.purse.gain, repeat(now, count))
        # Each further batch brings a report and its advice, which must not starve the last rows.
        free, report = self.ahead(0, 0, queued, now), 2 * self.purse.overhead + _REPORT + advice
        free -= draw.credit + report * (max(free + queued - batch / 3, 0) // (batch + report))
        return repeat(max(free, 0) / max(self._horizon - position, 1), count)

    def price(self, size: float) -> float:
        return size

    def settle(self, saved: float) -> None:
        self.purse.saved += saved

    def ahead(self, spent: int, size: float, queued: float, now: float) -> float:
        if self._horizon is None and self.purse.period:  # More is always to come.
            return self.purse.limit / 4
        return self.purse.left(now) - 1.01 * queued - 2 * self.purse.overhead - _REPORT


def pace_for(budget: Any, size: int | None, horizon: Any, purse: Any) -> Pace:
    """For a source of this `size`, or a live one. `purse` is the state of an earlier one."""
    traffic = Traffic.of(budget) if isinstance(budget, str) else None
    counted = isinstance(budget, Integral) or (traffic and not traffic.period)
    if horizon is not None and not (
        size is None and counted and check.whole_from(1).holds(horizon)
    ):
        raise ValueError("a horizon is a count of rows, for live rows whose budget is a count")
    if traffic:
        same = purse and purse[0] == list(traffic)
        state = purse[1] if same else purse and [purse[1][0], Purse(*traffic, 0).saved, None]
        return BytePace(Purse(*traffic, 0, state), size or horizon)
    if not (BUDGET.holds(budget) or (counted and budget == 0)):
        raise ValueError(
            f"the budget must be a count of rows, a share up to 1, or bytes such as '20kB' or "
            f"'5kB/day', not {budget!r}"
        )
    if size is None:
        return Pace(int(budget) if counted else float(budget), horizon)
    return Pace(int(budget) if counted else whole(budget * size), size)
