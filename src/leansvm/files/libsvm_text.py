"""LIBSVM text: a row a line, written as ``label index:value index:value ...``."""

import codecs
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from leansvm.files.dataset import Dataset

MAX_INDEX = 10_000_000
_TOO_WIDE = f"a feature index is above the limit of {MAX_INDEX:,}"
_ROW = re.compile(rb"^[^\S\n]*([^\s#])", re.MULTILINE)
_FEATURE = re.compile(rb"\d+:")
_LABEL = re.compile(r"(?!\d+[/.-]\d+[/.-]\d+\Z)[\w.+-]+(,\d+)*|\d+:[^:,;]*")
_LABEL_LIST = re.compile(r"(?m)^ *[\w.+-]+(, ?[\w.+-]+)+(?=[ \t]+(\d+|qid):)")
_PAIR = re.compile(r"(-?\d+|qid):[^:,;]*(,\d+)?")


def is_libsvm(head: str, lone_labels: bool = True) -> bool:
    """Whether text that starts like this is meant as LIBSVM text, even if it is malformed.

    `lone_labels` is the answer for a single column of numbers.
    """
    head = _LABEL_LIST.sub(lambda labels: "0" if _are_labels(labels[0]) else labels[0], head)
    rows = [fields for line in head.splitlines() if (fields := line.partition("#")[0].split())]
    longer = [fields for fields in rows if len(fields) > 1 or not _is_number(fields[0])][:20]
    if not longer:
        return lone_labels or not rows

    def has_pairs(fields: list[str]) -> bool:
        pairs = [bool(_PAIR.fullmatch(field)) for field in fields[:20]]
        return bool(_LABEL.fullmatch(fields[0])) and 2 * sum(pairs) > len(pairs) - (not pairs[0])

    if has_pairs(longer[0]):
        return True
    return sum(map(has_pairs, longer)) > max(len(longer) / 2, 1) and not _names_columns(longer)


def _are_labels(text: str) -> bool:
    return all(map(_is_number, text.split(",")))


def _names_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is a header above columns, which may hold times such as 12:30."""
    return all(len(fields) == len(rows[0]) for fields in rows) and not _is_number(rows[0][0])


def read_libsvm(stream: BinaryIO, path: Path, first_index: int | None = None) -> Dataset:
    """Read LIBSVM text. Without `first_index`, indices count from 1 unless a 0 occurs."""
    # Imported here because it is slow, and loading a model does not need it.
    from sklearn.datasets import load_svmlight_file

    # Decoding drops a byte-order mark and unifies line ends; the parser wants bytes again.
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as decoder:
        # The serial number of a test row in a kernel matrix may be a question mark.
        text = decoder.read().encode().replace(b" 0:? ", b" ")
    if b"\0" in text:
        raise ValueError(f"{path} is not LIBSVM text in UTF-8, an IDX file or a .npz file")
    first_row = _ROW.search(text)
    if first_row is None:
        raise ValueError(f"{path} is empty: it has no rows")
    labelled = not _FEATURE.match(text, first_row.start(1))
    lines = io.BytesIO(text if labelled else _ROW.sub(rb"0 \1", text))
    try:
        X, y = load_svmlight_file(lines, zero_based=True)
    except (ValueError, OverflowError) as error:
        # The parser takes a line at a time, so it has stopped just after the bad one.
        number = lines.getvalue().count(b"\n", 0, lines.tell() - 1) + 1
        try:
            parse_line(text.split(b"\n", number)[number - 1].decode(), labelled)
        except ValueError as cause:
            raise ValueError(f"{path}, line {number}: {cause}") from error
        raise ValueError(f"{path}, line {number}: expected 'label index:value ...'") from error

    def refuse(rows: np.ndarray, cause: str) -> None:
        if len(rows):
            start = next(islice(_ROW.finditer(text), rows[0], None)).start()
            number = text.count(b"\n", 0, start) + 1
            raise ValueError(f"{path}, line {number}: {cause}")

    def rows_of(entries: np.ndarray) -> np.ndarray:
        return np.searchsorted(X.indptr, np.flatnonzero(entries), side="right") - 1

    refuse(np.flatnonzero(~np.isfinite(y)), "the label is NaN or infinite")
    refuse(rows_of(~np.isfinite(X.data)), "a value is NaN or infinite")
    refuse(rows_of(X.indices > MAX_INDEX), _TOO_WIDE)
    if (serials := _serials(X)) is not None:
        X, first_index = X[:, 1:], 1
        X = sparse.csr_matrix(
            (X.data, X.indices + 1, X.indptr), (len(y), max(X.shape[1], len(y)) + 1)
        )
    if first_index is None:
        first_index = 0 if (X.indices == 0).any() else 1
    refuse(rows_of(X.indices < first_index), "index 0 occurs, but indices were said to start at 1")

    shape = (len(y), X.shape[1] - first_index)
    X = sparse.csr_matrix((X.data, X.indices - first_index, X.indptr), shape=shape)
    if (y == np.round(y)).all() and np.abs(y).max() <= 2**53:
        y = y.astype(np.int64)
    facts: dict[str, Any] = {"first_index": first_index, "format": "libsvm", "serials": serials}
    return Dataset(X, y if labelled else None, files=(path,), **facts)


def _serials(X: sparse.csr_matrix) -> np.ndarray | None:
    """Feature 0, if it numbers the rows of a kernel matrix, whose columns follow it."""
    count, width = X.shape
    if count < 3 or width <= count // 2 or np.count_nonzero(X.indices == 0) < count:
        return None
    serials = X[:, 0].toarray().ravel()
    if (serials % 1).any() or serials.min() < 1 or serials.max() >= width:
        return None
    # Documents can have more features than rows too, but their square part is not symmetric.
    square = X[:, serials.astype(int)]
    symmetric = abs(square - square.T).max() <= 1e-3 * abs(square).max()
    return serials.astype(int) if symmetric and len(np.unique(serials)) == count else None


def libsvm_lines(stream: BinaryIO) -> Iterator[bytes]:
    """The line of each row, as it was written, and with an end."""
    with io.TextIOWrapper(stream, "latin-1", newline="") as text:
        for line in text:
            if _ROW.match(found := line.encode("latin-1").removeprefix(codecs.BOM_UTF8)):
                yield found if line[-1] in "\r\n" else found + b"\n"


def libsvm_excerpt(stream: BinaryIO, path: Path, rows: np.ndarray) -> bytes:
    """The lines of some rows."""
    wanted = set(rows.tolist())
    lines = {row: line for row, line in enumerate(libsvm_lines(stream)) if row in wanted}
    return b"".join(lines[row] for row in rows.tolist())


def pairs_text(indices: Iterable[int], values: Iterable[float]) -> list[str]:
    """Fields that read back exactly."""
    return [f"{i}:{value!r}".removesuffix(".0") for i, value in zip(indices, values, strict=True)]


def libsvm_bytes(X: np.ndarray, y: np.ndarray) -> bytes:
    """Dense rows as text. A last 0 is written too, to show the width."""

    def line(label: float, row: np.ndarray) -> str:
        used = np.append(np.flatnonzero(row[:-1]), len(row) - 1)
        return f"{label} {' '.join(pairs_text((used + 1).tolist(), row[used].tolist()))}\n"

    return "".join(map(line, y.tolist(), X, strict=True)).encode()


def parse_line(line: str, labelled: bool = True) -> tuple[str, list[int], list[float]]:
    """The label, indices and values of a line. It is slow, but names what is wrong with one."""
    content = line.partition("#")[0].strip(" \t\r")
    fields = re.split("[ \t]+", content)
    if ":" not in content and re.search(r"[,;]|(\s.*){2}", content):
        raise ValueError(
            f"expected 'label index:value ...' as on the other lines, found {content[:40]!r}"
        )
    if (labels := _LABEL_LIST.match(content)) and _are_labels(labels[0]):
        raise ValueError(f"found multiple labels, {labels[0][:40]!r}, but a row can have only one")
    if not _is_number(label := fields.pop(0) if labelled else "0"):
        raise ValueError(f"expected a number as the label, found {label[:40]!r}")
    indices, values = [-1], []
    for field in fields:
        index, _, value = field.partition(":")
        if index == "qid":
            continue
        if not (index.isdecimal() and _is_number(value)):
            raise ValueError(f"expected index:value, found {field[:40]!r}")
        if float(index) > MAX_INDEX:
            raise ValueError(_TOO_WIDE)
        if int(index) <= indices[-1]:
            raise ValueError(f"feature indices must increase, but {index} follows {indices[-1]}")
        indices.append(int(index))
        values.append(float(value))
    return label, indices[1:], values


def _is_number(text: str) -> bool:
    try:
        float(text.encode())
    except ValueError:
        return False
    return True


def align(data: Dataset, n_features: int, first_index: int | None) -> Dataset:
    """Give rows of LIBSVM text the columns of a model, whose `first_index` may be unknown.

    The format states neither its width nor its first index, so the training data settles both.
    """
    assert data.first_index is not None
    name, X = data.files[0], data.X
    if first_index is None:
        first_index = data.first_index
    columns = X.indices + (data.first_index - first_index)
    known = (columns >= 0) & (columns < n_features)
    n_rows, n_known = X.shape[0], int(known.sum())
    n_unknown = X.nnz - n_known
    expected = f"{n_features} features, numbered {first_index} to {n_features - 1 + first_index}"
    if n_unknown:
        example = columns[~known].max() + first_index
        # New documents bring a few new words, and a few training images may all lack a pixel,
        # but a table never gains a column that most of its rows use.
        new_column = n_known > 0.2 * n_rows * n_features and n_unknown > 0.5 * n_rows
        if new_column or n_unknown > 0.25 * X.nnz:
            raise ValueError(
                f"{name} has the wrong width: it uses feature {example}, "
                f"but the model has {expected}"
            )
        warnings.warn(
            f"{name}: ignored {n_unknown:,} of {X.nnz:,} values, of features that training "
            f"never saw (such as {example})",
            stacklevel=2,
        )
    elif n_rows >= 10 and X.nnz > 0.9 * n_rows * X.shape[1] and X.shape[1] < n_features:
        warnings.warn(
            f"{name} looks like a table of {X.shape[1]} features, but the model has {expected}; "
            "the others count as 0",
            stacklevel=2,
        )
    starts = np.concatenate([[0], np.cumsum(known)])[X.indptr]
    X = sparse.csr_matrix((X.data[known], columns[known], starts), shape=(n_rows, n_features))
    return replace(data, X=X, first_index=first_index)
