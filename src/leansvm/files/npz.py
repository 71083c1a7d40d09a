"""NumPy archives that hold the arrays ``X`` and, optionally, ``y``."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from leansvm.files.dataset import Dataset, check_arrays


def read_npz(stream: BinaryIO, path: Path) -> Dataset:
    """Read an archive written by ``numpy.savez(path, X=X, y=y)``."""
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        if "X" not in archive:
            found = ", ".join(archive.files[:6]) or "nothing"
            raise ValueError(f"{path} needs arrays named X and y, but holds {found}")
        try:
            X = np.asarray(archive["X"])
            y = np.asarray(archive["y"]) if "y" in archive else None
        except ValueError as error:
            raise ValueError(
                f"{path}: X and y must be whole arrays of numbers or, for y, of str ({error})"
            ) from error
    return check_arrays(X, y, (path,))
