"""Choosing the reader for a source of data."""

from os import PathLike
from pathlib import Path

from leansvm.files.built_in import BUILT_IN
from leansvm.files.dataset import Dataset
from leansvm.files.idx import is_idx, read_idx, read_idx_folder
from leansvm.files.libsvm_text import read_libsvm
from leansvm.files.npz import read_npz
from leansvm.files.storage import open_unpacked


def read(source: str | PathLike[str], first_index: int | None = None) -> Dataset:
    """Read LIBSVM text, IDX or .npz data, plain or compressed, or a built-in set.

    The content of a file decides its format, not its name.

    Parameters
    ----------
    source : str or path
        A file, a folder of IDX files, or one of "digits", "gaussian" and "mnist".
        An existing path wins over a built-in set of the same name.
    first_index : {0, 1}, optional
        The index of the first feature in LIBSVM text: by default 1, unless the file uses 0.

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
    path = Path(source)
    if not path.exists():
        if isinstance(source, str) and source in BUILT_IN:
            return BUILT_IN[source]()
        names = ", ".join(BUILT_IN)
        raise FileNotFoundError(f"{path}: no such file, folder or built-in set ({names})")
    if path.is_dir():
        return read_idx_folder(path)
    with open_unpacked(path) as stream:
        start = stream.peek(4)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return read_npz(stream, path)
        if is_idx(start):
            return read_idx(stream, path)
        return read_libsvm(stream, path, first_index)
