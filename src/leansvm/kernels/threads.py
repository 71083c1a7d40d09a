"""Ordinary threads for compiled functions, which run without the GIL."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache, cached_property
from threading import Event, Lock
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from leansvm.kernels.simd import PADDING

_cores = cache(joblib.cpu_count)
# In multiplications: enough to pay for a thread, and little enough for a prompt Ctrl-C.
_LEAST_TASK, _MOST_TASK = 6e6, 1e9


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None means every core that this process has been granted."""
    if n_jobs is None:
        # joblib tells its worker processes their share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(int(share), _cores())) if share.isdecimal() else _cores()
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


class _OneBlasThread(ContextDecorator):
    """Holds BLAS to one thread for as long as any thread of ours is inside.

    NumPy and SciPy each bring a pool. On small matrices their idle threads spin on the cores that
    the other needs, which makes everything several times slower.
    """

    def __init__(self) -> None:
        self._lock, self._inside = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = _blas().limit(limits=1)
            self._inside += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()


class Cancelled(Exception):
    """Ends a thread's work, because another thread failed or the user interrupted."""


class Team:
    """Up to `size` threads, the caller's among them. They end when the team is discarded."""

    def __init__(self, size: int, cancelled: Event | None = None) -> None:
        self.size = size
        self._cancelled = cancelled or Event()

    @cached_property
    def _helpers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.size - 1)

    def alone(self) -> Team:
        """A team of one, for a job that runs beside others. It is cancelled with this team."""
        return Team(1, self._cancelled)

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        results: list[Any] = [None] * len(items)
        places = iter(range(len(items)))
        failures: list[BaseException] = []

        def work() -> None:
            try:
                for place in places:
                    self.check()
                    results[place] = function(items[place])
            except BaseException as failure:
                failures.append(failure)
                self._cancelled.set()

        try:
            helping = [self._helpers.submit(work) for _ in range(min(self.size, len(items)) - 1)]
            work()
            for helper in helping:
                if not helper.cancel():  # One that has not woken yet has nothing left to do.
                    helper.result()
        except BaseException:
            self._cancelled.set()
            raise
        if failures:
            raise failures[0]
        return results


def parts(count: int, cost_of_row: float, team: Team) -> list[slice]:
    """Cut rows into tasks for the team's threads."""
    work = min(max(count * cost_of_row / (8 * team.size), _LEAST_TASK), _MOST_TASK)
    size = PADDING * math.ceil(work / max(1, cost_of_row) / PADDING)
    return [slice(start, start + size) for start in range(0, count, size)]
