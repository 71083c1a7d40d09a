"""Budgets in bytes, as users write them."""

import re
from typing import NamedTuple

_SIZES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_PERIODS = {"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 31 * 86400}
_SPELLING = re.compile(rf"(\d+\.?\d*) ?({'|'.join(_SIZES)})(?: ?/ ?({'|'.join(_PERIODS)}))?")
#: Less would go on greetings alone.
LEAST = 400


class Traffic(NamedTuple):
    """At most so many bytes in any period of so many seconds, or in all if that is 0."""

    limit: int
    period: int = 0

    @classmethod
    def of(cls, text: str) -> Traffic | None:
        """That of a text such as 20kB or 5kB/day, or None if it is no such text."""
        if not (found := _SPELLING.fullmatch(text.strip().lower())):
            return None
        limit = round(float(found[1]) * _SIZES[found[2]])
        if not LEAST <= limit < 2**60:
            raise ValueError(f"a budget needs at least {LEAST} bytes, and {text} is not that")
        return cls(limit, _PERIODS.get(found[3], 0))

    def __str__(self) -> str:
        names = {seconds: f"/{name}" for name, seconds in _PERIODS.items()}
        return (
            f"{self.limit:,}{(self.period and names.get(self.period, f'/{self.period} s')) or ''}"
        )
