"""The data sets that are known by name."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from leansvm.files.dataset import Dataset
from leansvm.files.idx import read_idx_folder

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def gaussian(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw two equally likely classes with means (-1, 1) and (1, -1) and unit covariance.

    No classifier can be right on more than 92.1% of new rows.

    Parameters
    ----------
    n_rows : int
    seed : int, default=0

    Returns
    -------
    X : ndarray of shape (n_rows, 2)
    y : ndarray of shape (n_rows,)
        -1 for the first class and 1 for the second.

    Examples
    --------
    >>> X, y = gaussian(1000)
    >>> X[y == 1].mean(axis=0).round()
    array([ 1., -1.])
    """
    random = np.random.default_rng(seed)
    y = random.choice([-1, 1], size=n_rows)
    return random.standard_normal((n_rows, 2)) + np.outer(y, [1, -1]), y


def _gaussian() -> Dataset:
    return Dataset(*gaussian(12_000, seed=0), test=Dataset(*gaussian(100_000, seed=1)))


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return Dataset(X, y, image_shape=(8, 8))


def _mnist() -> Dataset:
    import pooch

    folder = Path(os.environ.get("LEANSVM_DATA") or pooch.os_cache("leansvm")) / "mnist"
    for name, checksum in MNIST_CHECKSUMS.items():
        try:
            pooch.retrieve(MNIST_URL + name, checksum, fname=name, path=folder)
        except (OSError, ValueError) as error:
            cause = "wrong checksum" if isinstance(error, ValueError) else type(error).__name__
            raise OSError(
                f"cannot download {MNIST_URL}{name} to {folder} ({cause}); to work offline, "
                "give the path of a folder with the four MNIST IDX files instead of 'mnist'"
            ) from error
    return read_idx_folder(folder)


BUILT_IN: dict[str, Callable[[], Dataset]] = {
    "digits": _digits,
    "gaussian": _gaussian,
    "mnist": _mnist,
}
