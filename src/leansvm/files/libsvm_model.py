"""LIBSVM's model file: a header of ``name values`` lines, ``SV``, and a line a support vector."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leansvm.estimators.one_vs_one import pair_weights
from leansvm.files.libsvm_text import MAX_INDEX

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
    """The content of the file. Each output is a sum of coefficients times kernel values, less rho.

    Classes and pairs are laid out as in `leansvm.estimators.one_vs_one`, in the order of `labels`.
    """

    svm_type: str
    #: The kernel and its settings, under scikit-learn's names.
    kernel: str
    degree: int
    gamma: float
    coef0: float
    #: Column j is the feature of index j. With a precomputed kernel, a support vector is 1 at the
    #: index that holds its kernel values, which makes the model a linear one.
    vectors: sparse.csr_array
    #: A column for each support vector.
    coefficients: np.ndarray
    rho: np.ndarray
    #: The classes and their numbers of support vectors. Both are empty unless it is a classifier.
    labels: list[int]
    counts: list[int]

    def weights(self) -> sparse.csr_array:
        """The coefficients, with a line for each support vector and a column for each output."""
        if self.labels:
            return pair_weights(self.coefficients, np.array(self.counts))
        return sparse.csr_array(self.coefficients.T)


def model_text(model: LibsvmModel) -> bytes:
    """The file, with numbers that read back exactly."""
    kernel = "polynomial" if model.kernel == "poly" else model.kernel
    header: dict[str, list[Any]] = {
        "svm_type": [model.svm_type],
        "kernel_type": [kernel],
        **{name: [getattr(model, name)] for name in _KERNEL_SETTINGS[kernel]},
        "nr_class": [len(model.coefficients) + 1],
        "total_sv": [model.vectors.shape[0]],
        "rho": model.rho.tolist(),
        "label": model.labels,
        "nr_sv": model.counts,
    }

    def lines() -> Iterator[list[Any]]:
        yield from ([name, *values] for name, values in header.items() if values)
        yield ["SV"]
        spans = pairwise(model.vectors.indptr)
        for coefficients, (start, end) in zip(model.coefficients.T, spans, strict=True):
            indices = model.vectors.indices[start:end].tolist()
            values = model.vectors.data[start:end].tolist()
            features = [f"{i}:{x}".removesuffix(".0") for i, x in zip(indices, values, strict=True)]
            yield coefficients.tolist() + (
                [f"0:{indices[0]}"] if kernel == "precomputed" else features
            )

    return "".join(" ".join(map(str, fields)) + "\n" for fields in lines()).encode()


def is_model_text(content: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*svm_type\s", content) is not None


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
    kernel = "poly" if kernel == "polynomial" else kernel
    return LibsvmModel(
        svm_type, kernel, degree, gamma, coef0, vectors, coefficients, rho, labels, counts
    )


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
