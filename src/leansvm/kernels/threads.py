"""Ordinary threads for compiled functions, which run without the GIL."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from threading import Event, Thread
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None means every core that this process has been granted."""
    if n_jobs is None:
        # joblib tells its worker processes their share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(int(share), _cores())) if share.isdecimal() else _cores()
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


class Cancelled(Exception):
    """Ends a thread's work, because another thread failed or the user interrupted."""


class Team:
    """Up to `size` threads, the caller's among them, that live only while `map` runs."""

    def __init__(self, size: int, cancelled: Event | None = None) -> None:
        self.size = size
        self._cancelled = cancelled or Event()

    def share(self, parts: int) -> "Team":
        """The team for one of `parts` jobs that run side by side. It is cancelled with this one."""
        return Team(max(1, self.size // parts), self._cancelled)

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Any] = [None] * len(items)
        failures: list[BaseException] = []
        places = iter(range(len(items)))

        def work() -> None:
            try:
                for place in places:
                    self.check()
                    results[place] = function(items[place])
            except BaseException as failure:
                failures.append(failure)
                self._cancelled.set()

        helpers = [Thread(target=work) for _ in range(min(self.size, len(items)) - 1)]
        try:
            for helper in helpers:
                helper.start()
            work()
            for helper in helpers:
                helper.join()
        except BaseException:
            self._cancelled.set()
            raise
        if failures:
            raise failures[0]
        return results
