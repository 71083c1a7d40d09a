"""Time contestants, each in a process of its own, and stop those that have lost."""

import math
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.contestants import CONTESTANTS, Contestant, Parameters
from benchmarks.scorer import accuracy
from benchmarks.workloads import Data

LOSING_FACTOR = 1.1
GRACE_SECONDS = 0.5
type Findings = Iterator[dict[str, Any]]

# Children fork from a clean server that has already paid for the common imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__])


@dataclass
class Result:
    """What one contestant did on one workload. NaN stands for "not measured"."""

    name: str
    fit: float = math.nan
    predict: float = math.nan
    one_row: float = math.nan
    accuracy: float = math.nan
    solution: Any = None
    predictions: Any = None
    note: str = ""


def best_time(call: Callable[[], object], limit: float = math.inf) -> float:
    """Return the best of several runs of a short call, or the one run of a long call.

    A first run that outlasts `limit` seconds ends this process: a signal's default action is
    the only way to stop a library that does not return to Python.
    """
    times: list[float] = []
    spent = 0.0
    signal.setitimer(signal.ITIMER_REAL, limit if math.isfinite(limit) else 0)
    while spent < 0.2 or (spent < 2.0 and len(times) < 5):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
        spent += times[-1]
    return min(times)


def one_row_time(contestant: Contestant, data: Data) -> float:
    row = contestant.convert(data.X_test[:1], data.y_test[:1])
    return best_time(lambda: contestant.predict(row))


def in_child(job: Callable[..., Findings], *arguments: Any) -> dict[str, Any]:
    """Run a job in a new process, and merge what it yields before it ends or is stopped."""
    receiver, sender = _context.Pipe(duplex=False)
    child = _context.Process(target=_relay, args=(sender, job, *arguments), daemon=True)
    child.start()
    sender.close()
    findings: dict[str, Any] = {}
    with receiver, suppress(EOFError):
        while True:
            findings |= receiver.recv()
    child.join()
    if child.exitcode not in (0, -signal.SIGALRM):
        raise ChildProcessError(f"failed with exit code {child.exitcode}")
    return findings


def measure(
    name: str,
    data: Data,
    parameters: Parameters,
    fit_limit: float = math.inf,
    predict_limit: float = math.inf,
) -> Result:
    """Time one contestant's warm fit and prediction."""
    print(f"  {name}", file=sys.stderr)
    try:
        return Result(name, **in_child(_contest, name, data, parameters, fit_limit, predict_limit))
    except ChildProcessError as error:
        if name == "leansvm":
            raise
        return Result(name, note=str(error))


def race(
    names: Iterable[str], data: Data, parameters: Parameters, limit: float = math.inf
) -> list[Result]:
    """Measure peers in turn, and stop each once it is clearly slower than an earlier one."""
    results = []
    fit_limit, predict_limit = limit, math.inf
    for name in names:
        result = measure(name, data, parameters, fit_limit, predict_limit)
        fit_limit = np.fmin(fit_limit, LOSING_FACTOR * result.fit + GRACE_SECONDS)
        predict_limit = np.fmin(predict_limit, LOSING_FACTOR * result.predict + GRACE_SECONDS)
        results.append(result)
    return results


def fastest(results: Iterable[Result], stage: str) -> Result:
    """Return the quickest of the results that finished a stage, "fit" or "predict"."""
    finished = [result for result in results if math.isfinite(getattr(result, stage))]
    return min(finished, key=lambda result: getattr(result, stage), default=Result(""))


def _relay(sender: Connection, job: Callable[..., Findings], *arguments: Any) -> None:
    # The tables report convergence themselves.
    warnings.filterwarnings("ignore", "Liblinear failed", ConvergenceWarning)
    for findings in job(*arguments):
        sender.send(findings)


def _contest(
    name: str, data: Data, parameters: Parameters, fit_limit: float, predict_limit: float
) -> Findings:
    contestant = CONTESTANTS[name](parameters)
    regression = parameters.get("estimator", "").endswith("SVR")
    one_of_each_class = [0] if regression else np.unique(data.y, return_index=True)[1]
    sample = np.union1d(one_of_each_class, np.arange(len(data.y))[: contestant.warm_up_rows])
    rows = contestant.convert(data.X[sample], data.y[sample])
    contestant.fit(rows)
    contestant.predict(rows)
    contestant.predict(contestant.convert(data.X_test[: len(sample)], data.y_test[: len(sample)]))

    def note(*remarks: str) -> dict[str, str]:
        return {"note": "; ".join(filter(None, [contestant.note(), *remarks]))}

    # Each stage first leaves the note that stands if the process is stopped during it.
    train = contestant.convert(data.X, data.y)
    yield note(f"fit stopped at {fit_limit:.1f} s")
    yield {"fit": best_time(lambda: contestant.fit(train), fit_limit)}
    yield {"solution": contestant.solution()}

    test = contestant.convert(data.X_test, data.y_test)
    predictions = {}
    yield note(f"predict stopped at {predict_limit:.1f} s")
    seconds = best_time(lambda: predictions.update(last=contestant.predict(test)), predict_limit)
    yield {"predict": seconds, "accuracy": accuracy(predictions["last"], data.y_test), **note()}
    yield {"predictions": predictions["last"]}
    if name == "leansvm":
        yield {"one_row": one_row_time(contestant, data)}
