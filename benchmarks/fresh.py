"""Fit in a new interpreter that holds nothing but leansvm and the rows.

This file is also that interpreter's script, so it imports as little as it can.
"""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np


def fit_afresh(data: Any, parameters: dict, runs: int = 1, **environment: str) -> dict[str, Any]:
    """Fit and predict on dense rows; return the model, times in seconds and memory in bytes."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for field in ("X", "y", "X_test"):
            np.save(folder / field, getattr(data, field))
        (folder / "task").write_bytes(pickle.dumps((parameters, runs)))
        command = [sys.executable, "-P", __file__, name]
        subprocess.run(command, env=os.environ | environment, check=True)
        return pickle.loads((folder / "findings").read_bytes())


def peak_memory() -> float:
    # getrusage would also count the parent's peak, which a child inherits on Linux.
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else np.nan


def _main(folder: Path) -> None:
    parameters, runs = pickle.loads((folder / "task").read_bytes())
    X, y = np.load(folder / "X.npy"), np.load(folder / "y.npy")
    start = perf_counter()
    from leansvm import SVC

    findings: dict[str, Any] = {"import": perf_counter() - start, "fit": [], "predict": []}
    for _ in range(runs):
        start = perf_counter()
        findings["model"] = SVC(**parameters).fit(X, y)
        findings["fit"].append(perf_counter() - start)
        findings.setdefault("peak", peak_memory())
        X_test = np.load(folder / "X_test.npy")
        start = perf_counter()
        findings["predictions"] = findings["model"].predict(X_test)
        findings["predict"].append(perf_counter() - start)
    (folder / "findings").write_bytes(pickle.dumps(findings))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
