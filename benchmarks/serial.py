"""What more cores would give: ``python -m benchmarks.serial DATA WORKLOAD...``.

A fit on two threads is split into the time inside `Team.map` and the rest. The estimate lets
neither the rest nor the steps of SMO get any faster than they are on two threads.
"""

import argparse
from collections import Counter
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

from benchmarks.tables import Row, machine, table
from benchmarks.workloads import WORKLOADS, Data, load
from leansvm import SVC
from leansvm.kernels.threads import Team

CORES = 16


def _timed_fit(model: SVC, data: Data) -> float:
    start = perf_counter()
    model.fit(data.X, data.y)
    return perf_counter() - start


def profile(data: Data, parameters: dict) -> Row:
    seconds, share_out = Counter(), Team.map

    def timed(team, function, items):
        start, results = perf_counter(), share_out(team, function, items)
        if team.size > 1 and len(items) > 1:
            in_smo = function.__module__ == "leansvm.solvers.smo"
            seconds["smo" if in_smo else "tiles"] += perf_counter() - start
        return results

    _timed_fit(SVC(**parameters), data.head(20_000))
    one = _timed_fit(SVC(**parameters, n_jobs=1), data)
    with patch.object(Team, "map", timed):
        two = _timed_fit(SVC(**parameters, n_jobs=2), data)
    many = two - seconds["tiles"] * (1 - 2 / CORES)
    return {
        "One-thread fit": one,
        "Two-thread fit": two,
        "Outside threads, of 1 thread's time": f"{(two - seconds.total()) / one:.1%}",
        "Shared SMO, of the same": f"{seconds['smo'] / one:.1%}",
        f"Estimate for {CORES} cores": f"{one / many:.1f}x",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS, metavar="workload")
    arguments = parser.parse_args()
    rows = [
        {"Workload": name} | profile(load(name, arguments.data), WORKLOADS[name].parameters)
        for name in arguments.workloads
    ]
    print(machine())
    print(table("More cores", "The estimate is against one thread.", rows))
