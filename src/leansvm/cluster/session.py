"""One fit's dealings with the cluster.

A task is a pure function of the user's data and of values that the driver sends with it. So Dask
can repeat whatever a dead worker held, and nothing here has to know about faults.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self
from weakref import WeakSet

from dask.sizeof import sizeof
from distributed import Future, get_client
from distributed.client import FutureCancelledError


@dataclass(frozen=True)
class Parcel:
    """Values that Dask passes on unopened, and whose size it knows for spilling and placing."""

    def __sizeof__(self) -> int:
        return sum(sizeof(getattr(self, field.name)) for field in fields(self))


class Session:
    """Runs tasks through the current client, counts its traffic, and frees all results on exit."""

    def __init__(self) -> None:
        try:
            self.client = get_client()
        except ValueError:
            raise ValueError(
                "Training on Dask data needs a distributed.Client. Create one first, or call "
                "compute() on the data to train in memory."
            ) from None
        self.threads = sum(self.client.nthreads().values())
        if not self.threads:
            warnings.warn("The cluster has no workers yet; waiting for one.", stacklevel=2)
        self.traffic = {"rounds": 0, "round_trips": 0, "bytes": 0}
        self._futures: WeakSet[Future] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        # A traceback, as after Ctrl-C in a notebook, would keep the futures alive.
        if self.client.status == "running":
            self.client.cancel(list(self._futures))

    def compute(self, tasks: Sequence[Any]) -> list[Future]:
        """Start delayed tasks."""
        return self._own(self.client.compute(list(tasks)))

    def map(self, function: Callable[..., Any], *lists: Sequence[Any], **shared: Any) -> list[Any]:
        """Start a task for each place in the lists, whose items are futures or values."""
        if not len(lists[0]):
            return []
        bound = partial(function, **shared)
        sent = [item for items in lists for item in items if not isinstance(item, Future)]
        self.traffic["bytes"] += sum(map(sizeof, sent)) + sizeof(shared) * len(lists[0])
        return self._own(self.client.map(bound, *map(list, lists), pure=False))

    def submit(self, function: Callable[..., Any], futures: Sequence[Future]) -> Future:
        """Start one task on the list of these futures' results."""
        return self._own([self.client.submit(function, list(futures), pure=False)])[0]

    def ask(self, function: Callable[..., Any], *lists: Sequence[Any], **shared: Any) -> list[Any]:
        """Like `map`, but wait for the results and bring them to the driver."""
        try:
            results = self.client.gather(self.map(function, *lists, **shared))
        except FutureCancelledError as error:
            raise ConnectionError(f"The cluster lost this fit's data or tasks: {error}") from error
        self.traffic["round_trips"] += 1
        self.traffic["bytes"] += sum(map(sizeof, results))
        return results

    def _own(self, futures: Iterable[Future]) -> list[Future]:
        self._futures.update(futures := list(futures))
        return futures
