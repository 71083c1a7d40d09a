"""Choosing the reader for a source of data."""

import glob
import io
import re
from dataclasses import replace
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from leansvm.files.built_in import BUILT_IN
from leansvm.files.dataset import Dataset, check_arrays
from leansvm.files.idx import is_idx, is_images_file, read_idx, read_idx_folder
from leansvm.files.libsvm_text import is_libsvm, read_libsvm
from leansvm.files.npz import WORKBOOK, read_npz
from leansvm.files.storage import open_unpacked
from leansvm.files.tables.database import Connection, database
from leansvm.files.tables.frames import FrameFile, is_numeric, lacks_labels
from leansvm.files.tables.parquet import ParquetFile, partition_of
from leansvm.files.tables.reader import File, TableReader, blaming
from leansvm.files.tables.settings import Settings
from leansvm.files.tables.table import Schema
from leansvm.files.tables.text import TextFile, check_is_text, text_encoding
from leansvm.model.matrices import well_formed

_START = 2**16


def read(
    source: Any,
    first_index: int | None = None,
    *,
    like: Schema | None = None,
    labels: str | None = "auto",
    **settings: Any,
) -> Dataset:
    """Read a table, LIBSVM text, IDX or .npz data, plain or compressed, or a built-in set.

    The content of a file decides its format, not its name. All parameters after `first_index`
    are for tables, which docs/tables.md describes. A column is given by its name, or by its
    number from 1.

    Parameters
    ----------
    source : str, path, data frame, array, or a tuple of rows and their labels
        A file, a pattern such as "part-*.parquet" for tables with the same columns, a folder of
        Parquet or IDX files, or one of "digits", "gaussian" and "mnist". A path wins.
    first_index : {0, 1}, optional
        The index of the first feature in LIBSVM text: by default 1, unless the file uses 0.
    like : Schema, optional
        A fitted `TableEncoder`'s ``schema()``: read the columns that it uses, as the kinds that
        it learnt. Every row is then kept, and labels are text as written, or "" for none.
    labels : {"auto", "numbers", None}, default="auto"
        "numbers" is for regression, where with `like` a missing label is NaN. With None, there
        is no label unless `target` names one.
    target : str or int, optional
        The label column; by default the last. Rows without a label are skipped.
    drop : list of columns, optional
        Columns to leave out.
    categories, numbers : list of columns, optional
        Columns to take as such, whatever they look like. A word among `numbers` is a missing cell.
    text : list of columns, optional
        Columns of free text, which `TableEncoder` turns into TF-IDF features.
    group, time : str or int, optional
        The columns that give the `groups` and the `times`. That of the groups is no feature.
    keep : list of columns, optional
        With `like`: the columns to copy as `kept`.
    header : bool, optional
        Whether the first row names the columns.
    separator, decimal, encoding : str, optional
        As ";", "," and "cp1252".
    dates : {"dmy", "mdy"}, optional
        The order in dates such as 01/02/2024.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If the data is malformed or not finite. The message names the line or row.
    OSError
        If the source cannot be opened or downloaded.

    Examples
    --------
    >>> digits = read("digits")
    >>> digits.X.shape, digits.y[:3]
    ((1797, 64), array([0, 1, 2]))
    """
    if labels not in ("auto", "numbers", None):
        raise ValueError(f"labels must be 'auto', 'numbers' or None, not {labels!r}")
    given = Settings(**settings)
    if not isinstance(source, str | PathLike):
        rows, y = source if isinstance(source, tuple) else (source, None)
        return _from_memory(rows, y, given, like, labels)
    path = Path(source)
    if not path.exists() and isinstance(source, str) and source in BUILT_IN:
        return BUILT_IN[source]()
    if _holds_images(path):
        return read_idx_folder(path)
    paths = regular_files(str(source)) or [path]
    given.root = given.root or root_of(str(source))
    with database() as opened:
        files = {}
        for each in paths:
            found = open_file(opened, each, given, first_index, like)
            if isinstance(found, Dataset):
                if len(paths) > 1:
                    raise ValueError(f"{source} matches {each}, but only tables can come in parts")
                return found
            files[each] = found
        return TableReader(files, given).read(like, labels)


def name_of(source: object, role: str = "") -> str:
    """What messages call a source."""
    return (
        str(source) if isinstance(source, str | PathLike) else f"the {role} data".replace("  ", " ")
    )


def _from_memory(
    X: Any, y: Any, settings: Settings, like: Schema | None, labels: str | None
) -> Dataset:
    if isinstance(X, Dataset) and y is None:
        return X
    if isinstance(X, str | PathLike):
        raise ValueError(f"{X} holds its own labels, so it takes no y; target= names their column")
    gaps = y is not None and lacks_labels(y)
    if gaps and sparse.issparse(X):
        raise ValueError("y has missing labels; leave out those rows of a sparse matrix")
    if sparse.issparse(X) or (is_numeric(X) and not gaps and settings == Settings()):
        rows = sparse.csr_matrix(well_formed(X)) if sparse.issparse(X) else np.asarray(X)
        y = None if y is None else np.asarray(y)
        return check_arrays(
            rows, np.array(y.tolist()) if y is not None and y.dtype.hasobject else y, (), None
        )
    if y is not None and settings.target is not None and like is None:
        raise ValueError("give y or target=, not both")
    frame = FrameFile(X, y, like)
    is_frame = hasattr(X, "columns") or frame.named
    if labels and not (like or is_frame or frame.target or settings.target is not None):
        raise ValueError("the data has no labels: give y, or target= for their column")
    settings = settings if frame.named else _counted_from_zero(settings)
    settings = replace(
        settings,
        target=frame.target or settings.target,
        categories=[*settings.categories, *frame.chosen - set(settings.text)],
    )
    return replace(
        TableReader({Path("the data"): frame}, settings).read(like, labels), files=(), format=None
    )


def _counted_from_zero(settings: Settings) -> Settings:
    """Python numbers columns from 0, and files from 1."""

    def moved(column: Any) -> Any:
        return int(column) + 1 if str(column).isdecimal() else column

    lists: dict[str, Any] = {
        name: [moved(each) for given in getattr(settings, name) for each in str(given).split(",")]
        for name in ("drop", "categories", "numbers", "text", "keep")
    }
    single = {name: moved(getattr(settings, name)) for name in ("target", "group", "time")}
    return replace(settings, **single, **lists)


def _holds_images(path: Path) -> bool:
    return path.is_dir() and any(map(is_images_file, path.iterdir()))


def regular_files(source: str) -> list[Path]:
    """The files that a source names, with part-2 before part-10.

    There are none in a folder of images, a pipe or a built-in set.
    """
    path = Path(source)
    if _holds_images(path) or (source in BUILT_IN and not path.exists()):
        return []
    if path.is_dir():
        paths = _parts_in(path)
    elif path.exists():
        return [path] if path.is_file() else []
    else:
        paths = [Path(name) for name in glob.glob(source, recursive=True) if Path(name).is_file()]
    if not paths:
        raise FileNotFoundError(
            f"{source}: no such file, folder or built-in set ({', '.join(BUILT_IN)})"
        )

    def order(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]

    return sorted(paths, key=order)


def _parts_in(folder: Path) -> list[Path]:
    """A folder's parts of a table. As for pandas, names that start with _ or . are not data."""
    parts = [
        path
        for path in folder.rglob("*")
        if re.search(r"(?i)^part[-._]|\.(parquet|parq|pq)$", path.name)
        and not any(name[0] in "._" and "=" not in name for name in path.relative_to(folder).parts)
        and path.is_file()
    ]
    if not parts:
        raise ValueError(
            f"{folder} holds no Parquet files, and no IDX images such as train-images-idx3-ubyte.gz"
        )
    return parts


def root_of(source: str) -> Path | None:
    """A folder, or the one that a pattern starts from. A single file has none."""
    if (path := Path(source)).exists():
        return path.resolve() if path.is_dir() else None
    return Path(*takewhile(lambda name: not glob.has_magic(name), path.parts)).resolve()


def open_file(
    opened: Connection,
    path: Path,
    settings: Settings,
    first_index: int | None = None,
    like: Schema | None = None,
) -> Dataset | File:
    """A file of a table, ready to be read, or the content of a file in another format."""
    with open_unpacked(path) as stream:
        kind, start = format_of(stream, path, settings, like)
        if kind in ("npz", "idx"):
            return (read_npz if kind == "npz" else read_idx)(stream, path)
        if kind == "libsvm":
            return read_libsvm(io.BytesIO(start + stream.read()), path, first_index)
        local = opened.local(path, start, stream)
    with blaming(path):
        if kind == "parquet":
            return ParquetFile(opened, local, partition_of(path, settings.root))
        return TextFile(opened, local, text_encoding(start, settings.encoding), settings, like)


def format_of(
    stream: io.BufferedReader, path: Path, settings: Settings, like: Schema | None = None
) -> tuple[str, bytes]:
    """A `Dataset.format`, and what was taken from the stream to see it."""
    start = stream.peek(8)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "npz", b""
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} {WORKBOOK}")
    if is_idx(start):
        return "idx", b""
    start = stream.read(_START)
    if start.startswith(b"PAR1") and not start[:8].decode("latin-1").isprintable():
        return "parquet", start
    head = start.decode(text_encoding(start, settings.encoding), "replace").removeprefix("\ufeff")
    table = settings.separator is not None or settings.header is not None
    if not head.strip() or (not table and is_libsvm(head, lone_labels=like is None)):
        return "libsvm", start
    with blaming(path):
        check_is_text(head)
    return "text", start
