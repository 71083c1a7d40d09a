"""Markdown tables, and the line that says where their figures were measured."""

import math
import os
import platform
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from threadpoolctl import threadpool_info

type Row = dict[str, Any]
MISSING = "-"
PACKAGES = (
    *("leansvm", "numpy", "scipy", "numba", "scikit-learn"),
    *("scikit-learn-intelex", "libsvm-official", "highspy", "cvxpy"),
)


def seconds(value: float) -> str:
    unit, scale = ("s", 1) if value >= 0.1 else ("ms", 1e3) if value >= 1e-4 else ("µs", 1e6)
    return f"{_three_digits(value * scale)} {unit}"


def ratio(value: float) -> str:
    return f"{_three_digits(value)}x"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


# A column's last word says how to print it.
FORMATS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(["fit", "predict", "time", "row"], seconds),
    **dict.fromkeys(["input", "peak"], megabytes),
    **dict.fromkeys(["vectors", "rows", "features"], "{:,}".format),
    **dict.fromkeys(["gap", "excess", "difference"], "{:.1e}".format),
    "ratio": ratio,
    "passes": "{:.1f}".format,
    "objective": "{:.9g}".format,
    **dict.fromkeys(["accuracy", "error", "agreement", "inside"], "{:.2%}".format),
    **dict.fromkeys(["r²", "loss"], "{:.4f}".format),
    "change": "{:+.1%}".format,
    "tol": "{:g}".format,
}


def table(title: str, caption: str, rows: list[Row]) -> str:
    """Lay out rows of raw values, leaving out the columns in which nothing was measured."""
    columns = dict.fromkeys(column for row in rows for column in row)
    cells = {column: [_cell(column, row.get(column)) for row in rows] for column in columns}
    cells = {column: texts for column, texts in cells.items() if set(texts) != {MISSING}}
    lines = [list(cells), ["---"] * len(cells), *zip(*cells.values(), strict=True)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"### {title}\n\n{caption}\n\n{body}\n"


def geometric_means(label: str, rows: Iterable[Row]) -> list[Row]:
    """Return a row with the mean of each ratio that every row has, if there are several rows."""
    rows = list(rows)
    if len(rows) < 2:
        return []
    means = {
        column: geometric_mean(row[column] for row in rows)
        for column in rows[0]
        if column.lower().endswith("ratio") and all(row[column] > 0 for row in rows)
    }
    return [{"Workload": f"**{label}**", **means}] if means else []


def machine() -> str:
    """Describe the hardware, the BLAS kernel and the versions in one line."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    kernels = {
        f"{library['internal_api']} with the {library.get('architecture', 'default')} kernel"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    hardware = f"{processor}, {cores} cores, {memory:.0f} GiB"
    return "; ".join([hardware, *sorted(kernels), ", ".join(versions)]) + ".\n"


def _cell(column: str, value: Any) -> str:
    if isinstance(value, str):
        return value or MISSING
    if value is None or math.isnan(value):
        return MISSING
    return FORMATS[column.split()[-1].lower()](value)


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
