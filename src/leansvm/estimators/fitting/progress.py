"""The progress bars of `verbose=True`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def steps_bar(title: str, total: int, shown: bool) -> Iterator[Callable[..., None]]:
    """Yield a function that advances a bar on standard error, by one step or by a given amount."""
    if not shown:
        yield lambda amount=1: None
        return

    from rich import console, progress

    columns = *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount=1: bar.advance(task, amount)


@contextmanager
def gap_bar(problems: int, tol: float, shown: bool) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes a problem's number and its current gap.

    Gaps shrink geometrically, so the bar follows their logarithm, from 2 down to `tol`.
    """
    done = [0.0] * problems
    with steps_bar("Training", problems, shown) as advance:

        def report(problem: int, gap: float) -> None:
            share = 1.0 if gap <= tol else math.log(2 / gap) / math.log(2 / min(tol, 1))
            gain = max(0.0, share - done[problem])
            done[problem] += gain
            advance(gain)

        yield report
