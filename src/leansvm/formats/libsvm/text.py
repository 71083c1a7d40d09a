"""LIBSVM's model file: a header of ``name values`` lines, ``SV``, and a line a support vector."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leansvm.files.libsvm_text import MAX_INDEX, pairs_text
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine

SVM_TYPES = {
    "SVC": "c_svc",
    "NuSVC": "nu_svc",
    "OneClassSVM": "one_class",
    "SVR": "epsilon_svr",
    "NuSVR": "nu_svr",
}
_KERNEL_SETTINGS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
_HEADER_NAMES = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "nr_sv", "probA", "probB", "prob_density_marks"),
}
#: Whole numbers in the file are C ints.
INT_LIMIT = 2**31


class LibsvmModel(NamedTuple):
    """The content of the file, in the form of our own models."""

    svm_type: str
    #: Column j of its vectors is the feature of index j. Its intercepts are minus LIBSVM's rho.
    machine: Machine
    #: The classes in the file's order, which its pairs follow, and each one's count of vectors.
    #: Both are empty unless it is a classifier.
    labels: list[int]
    counts: list[int]
    precomputed: bool

    @property
    def contests(self) -> Contests:
        return Contests(len(self.labels), pairwise=True)

    @property
    def codes(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.labels)), self.counts)


def _sign(labels: list[int]) -> int:
    """Of two classes, a positive score stands for LIBSVM's first, and for our second."""
    return -1 if len(labels) == 2 else 1


def model_text(model: LibsvmModel) -> bytes:
    """The file, with numbers that read back exactly."""
    machine, sign, vectors = model.machine, _sign(model.labels), model.machine.vectors
    kernel = (
        "precomputed"
        if model.precomputed
        else str(machine.kernel.name).replace("poly", "polynomial")
    )
    lines = (
        model.contests.dual_coef(machine.weights, model.codes)
        if model.labels
        else machine.weights.T.toarray()
    )
    header: dict[str, list[Any]] = {
        "svm_type": [model.svm_type],
        "kernel_type": [kernel],
        **{name: [getattr(machine.kernel, name)] for name in _KERNEL_SETTINGS[kernel]},
        "nr_class": [len(lines) + 1],
        "total_sv": [vectors.shape[0]],
        "rho": (-sign * machine.intercepts).tolist(),
        "label": model.labels,
        "nr_sv": model.counts,
    }
    vectors = sparse.csr_array(vectors)
    rows = [[name, *values] for name, values in header.items() if values] + [["SV"]]
    for coefficients, (start, end) in zip(
        sign * lines.T + 0.0, pairwise(vectors.indptr), strict=True
    ):
        indices, values = vectors.indices[start:end].tolist(), vectors.data[start:end].tolist()
        features = [f"0:{indices[0]}"] if model.precomputed else pairs_text(indices, values)
        rows.append(coefficients.tolist() + features)
    return "".join(" ".join(map(str, fields)) + "\n" for fields in rows).encode()


def parse_model(content: bytes) -> LibsvmModel:
    """Read the file, or raise a ValueError that says what is wrong with it."""
    text = content.decode("utf-8-sig", errors="replace")
    lines = ((n, line.split()) for n, line in enumerate(text.split("\n"), start=1) if line.strip())
    header = _read_header(lines)

    def values(name: str, count: int) -> list[str]:
        if name not in header:
            raise ValueError(f"it has no {name} line")
        if len(header[name]) != count:
            raise ValueError(f"{name} has {len(header[name])} values, and should have {count}")
        return header[name]

    def word(name: str, known: Any) -> str:
        if (found := values(name, 1)[0]) not in known:
            raise ValueError(f"{name} is {found[:40]!r}, not one of {', '.join(known)}")
        return found

    def numbers(name: str, count: int, kind: type, least: float = -math.inf) -> list[Any]:
        return [_number(field, name, kind, least) for field in values(name, count)]

    svm_type, kernel = word("svm_type", SVM_TYPES.values()), word("kernel_type", _KERNEL_SETTINGS)
    needed = _KERNEL_SETTINGS[kernel]
    [degree] = numbers("degree", 1, int, 0) if "degree" in needed else [3]
    [gamma] = numbers("gamma", 1, float, 0) if "gamma" in needed else [1.0]
    [coef0] = numbers("coef0", 1, float) if "coef0" in needed else [0.0]
    [n_classes], [n_vectors] = numbers("nr_class", 1, int, 1), numbers("total_sv", 1, int, 0)
    rho = np.array(numbers("rho", n_classes * (n_classes - 1) // 2, float))
    labels, counts = [], []
    if svm_type.endswith("svc"):
        labels, counts = numbers("label", n_classes, int), numbers("nr_sv", n_classes, int, 0)
        if len(set(labels)) < n_classes:
            raise ValueError("a label occurs twice")
        if sum(counts) != n_vectors or (n_classes == 1 and n_vectors):
            raise ValueError("nr_sv does not fit total_sv and nr_class")
    elif n_classes != 2:
        raise ValueError(f"nr_class is {n_classes}, and should be 2 for {svm_type}")

    coefficients, vectors = _read_vectors(lines, n_classes - 1, kernel == "precomputed")
    if vectors.shape[0] != n_vectors:
        raise ValueError(f"it has {vectors.shape[0]} support vectors, but total_sv is {n_vectors}")
    name = {"polynomial": "poly", "precomputed": "linear"}.get(kernel, kernel)
    coefficients, codes = _sign(labels) * coefficients, np.repeat(np.arange(len(counts)), counts)
    weights = (
        Contests(n_classes, True).weights(coefficients, codes)
        if labels
        else sparse.csr_array(coefficients.T)
    )
    machine = Machine(Kernel(name, gamma, coef0, degree), vectors, weights, -_sign(labels) * rho)
    return LibsvmModel(svm_type, machine, labels, counts, kernel == "precomputed")


def _read_header(lines: Iterator[tuple[int, list[str]]]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for number, (name, *values) in lines:
        if name == "SV":
            return header
        if name not in _HEADER_NAMES:
            raise ValueError(f"line {number} starts with the unknown name {name[:40]!r}")
        header[name] = values
    raise ValueError("it ends before its SV line")


def _read_vectors(
    lines: Iterator[tuple[int, list[str]]], n_coefficients: int, precomputed: bool
) -> tuple[np.ndarray, sparse.csr_array]:
    coefficients, indices, values = [], [np.empty(0, np.int64)], [np.empty(0)]
    for number, fields in lines:
        try:
            coefficients.append(np.array(fields[:n_coefficients], float).reshape(n_coefficients))
            pairs = [field.partition(":") for field in fields[n_coefficients:]]
            row = np.array([pair[2] for pair in pairs], float)
            columns = np.array([pair[0] for pair in pairs], np.int64)
        except ValueError, OverflowError:
            raise ValueError(
                f"line {number} should have {n_coefficients} coefficient(s), then index:value pairs"
            ) from None
        if not (np.isfinite(row).all() and np.isfinite(coefficients[-1]).all()):
            raise ValueError(f"line {number} has a value that is NaN or infinite")
        if precomputed:
            if columns.tolist() != [0] or row[0] % 1 or not 1 <= row[0] <= MAX_INDEX:
                raise ValueError(f"line {number} should end in 0:N, with N a training row's number")
            columns, row = row.astype(np.int64), np.ones(1)
        if (np.diff(columns, prepend=-1) <= 0).any() or (columns > MAX_INDEX).any():
            raise ValueError(f"the indices of line {number} must increase, from 0 to {MAX_INDEX:,}")
        indices.append(columns)
        values.append(row)
    every, count = np.concatenate(indices), len(coefficients)
    parts = np.concatenate(values), every, np.cumsum([len(row) for row in values])
    vectors = sparse.csr_array(parts, (count, every.max(initial=0) + 1))
    return np.reshape(coefficients, (count, n_coefficients)).T, vectors


def _number(field: str, name: str, kind: type, least: float) -> Any:
    try:
        value = kind(field)
    except ValueError:
        value = math.nan
    in_range = -INT_LIMIT <= value < INT_LIMIT if kind is int else math.isfinite(value)
    if not in_range or value < least:
        raise ValueError(f"{field[:40]!r} is not a valid value of {name}")
    return value
