"""NumPy archives that hold the arrays ``X`` and, optionally, ``y``."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np

from leansvm.files.dataset import Dataset, check_arrays

WORKBOOK = "is a spreadsheet's workbook; save the sheet as CSV UTF-8, and give that file"


def read_npz(stream: BinaryIO, path: Path) -> Dataset:
    """Read an archive written by ``numpy.savez(path, X=X, y=y)``."""
    return check_arrays(*_read_arrays(stream, path), (path,), "npz")


def npz_bytes(X: np.ndarray, y: np.ndarray) -> bytes:
    """An archive of these rows and labels."""
    content = io.BytesIO()
    np.savez_compressed(content, X=X, y=y)
    return content.getvalue()


def npz_excerpt(stream: BinaryIO, path: Path, rows: np.ndarray) -> bytes:
    """An archive of some rows of another, with their stored shape and type."""
    X, y = _read_arrays(stream, path)
    assert y is not None
    return npz_bytes(X[rows], y[rows])


def _read_arrays(stream: BinaryIO, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        if "X" not in archive:
            if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.files):
                raise ValueError(f"{path} {WORKBOOK}")
            found = ", ".join(archive.files[:6]) or "nothing"
            if any("." in name for name in archive.files):
                raise ValueError(f"{path} is a ZIP archive of {found}; unpack it and give one")
            raise ValueError(f"{path} needs arrays named X and y, but holds {found}")
        try:
            X = np.asarray(archive["X"])
            y = np.asarray(archive["y"]) if "y" in archive else None
        except ValueError as error:
            raise ValueError(
                f"{path}: X and y must be whole arrays of numbers or, for y, of str ({error})"
            ) from error
    return X, y
