"""Writing some rows of a data set, unchanged and in the format that they came in."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.files.dataset import Dataset
from leansvm.files.idx import idx_excerpt, labels_path
from leansvm.files.libsvm_text import libsvm_bytes, libsvm_excerpt
from leansvm.files.npz import npz_bytes, npz_excerpt
from leansvm.files.sources import open_file
from leansvm.files.storage import open_unpacked, write_packed
from leansvm.files.tables.database import database
from leansvm.files.tables.parquet import parquet_excerpt
from leansvm.files.tables.table import Table
from leansvm.files.tables.text import text_excerpt

_EXCERPTS = {"idx": idx_excerpt, "libsvm": libsvm_excerpt, "npz": npz_excerpt}


def write_rows(data: Dataset, rows: np.ndarray, path: str | Path) -> None:
    """Write some rows of a labelled data set, in the format that it was read from.

    Parameters
    ----------
    data : Dataset
        As `read` returned it. Rows without a file of their own are written as LIBSVM text.
    rows : array of indices
    path : str or path
        A name that ends in .npz gives arrays, whatever the source, and one that ends in .gz, .bz2,
        .xz or .zst is compressed. IDX data takes a folder, or a file with "images" in its name,
        beside which the labels go.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from leansvm.files import read
    >>> with TemporaryDirectory() as folder:
    ...     write_rows(read("digits"), [3, 7], f"{folder}/two.gz")
    ...     read(f"{folder}/two.gz").y
    array([3, 7])
    """
    path, chosen = Path(path), data.take(np.asarray(rows))
    assert chosen.y is not None and chosen.positions is not None
    if _is_converted(data, path):
        excerpt_paths(data, path)
        X = chosen.X.toarray() if sparse.issparse(chosen.X) else np.asarray(chosen.X)
        write_packed(path, (npz_bytes if ".npz" in path.suffixes else libsvm_bytes)(X, chosen.y))
        return
    copy_rows(data, chosen.positions, path)


def copy_rows(data: Dataset, positions: np.ndarray, path: Path) -> None:
    """Copy the rows at these places in the files of a data set."""
    targets = excerpt_paths(data, path)
    if data.settings is not None:
        with database() as opened:
            files: list[Any] = [
                open_file(opened, source, data.settings) for source in data.files[: data.n_parts]
            ]
            excerpt = text_excerpt if data.format == "text" else parquet_excerpt
            write_packed(path, excerpt(files, positions))
        return

    contents = []
    for source in data.files[: len(targets)]:
        with open_unpacked(source) as stream:
            contents.append(_EXCERPTS[str(data.format)](stream, source, positions))
    if path not in targets:
        path.mkdir(exist_ok=True)
    for target, content in zip(targets, contents, strict=True):
        write_packed(target, content)
    if data.first_index == 0 and not re.search(rb"\s0:", contents[0]):
        warnings.warn(
            f"no row of {path} uses feature 0, so say --first-index 0 when you read it",
            stacklevel=3,
        )


def excerpt_paths(data: Dataset, path: Path) -> list[Path]:
    """The files that `write_rows` would write, so that callers can check them before long work."""
    if _is_converted(data, path):
        textual = isinstance(data.X, Table) or np.asarray(data.y).dtype.kind not in "iuf"
        if textual and ".npz" not in path.suffixes:
            raise ValueError(
                f"cannot write rows from memory to {path}; take them by facts['indices'], or "
                "write to a name that ends in .npz"
            )
        try:
            if isinstance(data.X, Table):
                np.asarray(data.X)
        except ValueError as error:
            raise ValueError(f"cannot write {path} as arrays: {error}") from None
        return [path]
    if not data.files[0].is_file():
        raise ValueError(
            f"cannot copy rows of {data.files[0]}, which can be read only once; "
            "save it to a file first, or write to a name that ends in .npz"
        )
    if data.format != "idx":
        return [path]
    if "images" in path.name and not path.is_dir():
        return [path, labels_path(path)]
    if path.is_dir() or not (path.suffix or path.exists()):
        return [path / source.name for source in data.files[:2]]
    raise ValueError(
        f"cannot write IDX images and labels to {path}: give a folder, a name such as "
        "kept-images-idx3-ubyte.gz, or a name that ends in .npz"
    )


def _is_converted(data: Dataset, path: Path) -> bool:
    """Whether the rows are written from their values, not copied from their file."""
    return data.format is None or (data.format != "npz" and ".npz" in path.suffixes)
