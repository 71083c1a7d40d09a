"""What a new process and an empty compile cache add to a fit and a prediction."""

from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.contestants import Parameters
from benchmarks.fresh import fit_afresh
from benchmarks.tables import Row, table
from benchmarks.workloads import Data


def run(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    with TemporaryDirectory() as cache:
        empty = fit_afresh(data, parameters, NUMBA_CACHE_DIR=cache)
        filled = fit_afresh(data, parameters, runs=4, NUMBA_CACHE_DIR=cache)
    states = {
        "warm": (np.nan, min(filled["fit"]), min(filled["predict"])),
        "new process": (filled["import"], filled["fit"][0], filled["predict"][0]),
        "new process, empty compile cache": (empty["import"], empty["fit"][0], empty["predict"][0]),
    }
    columns = ("Import time", "Fit", "Predict", "Total time")
    return [
        {"State": state, **dict(zip(columns, [*times, np.nansum(times)], strict=True))}
        for state, times in states.items()
    ]


def tables(outcomes: dict[str, list[Row]]) -> list[str]:
    rows = [{"Workload": name, **row} for name in outcomes for row in outcomes[name]]
    caption = "The import time is that of `leansvm.SVC` in a process that has imported NumPy."
    return [table("Start-up", caption, rows)]
