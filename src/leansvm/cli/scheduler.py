"""``train --scheduler``: the connection, and how the rows reach the workers."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
from distributed import Client, KilledWorker
from sklearn.pipeline import Pipeline

from leansvm.cli.data import checked_training, read_training
from leansvm.cli.models import Fit
from leansvm.cli.options import DataOptions, Task
from leansvm.cli.part_reader import first_rows
from leansvm.cli.parts import Parts
from leansvm.cluster.session import Session
from leansvm.files import Dataset
from leansvm.files.sources import regular_files, root_of
from leansvm.kernels.threads import thread_count

_PATIENCE_SECONDS = 5
# Whoever reaches a scheduler can run code on it, so even on loopback it asks for a certificate.
_LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True}


@contextmanager
def training_rows(
    address: str, source: str, test: str | None, options: DataOptions, task: Task
) -> Iterator[tuple[Dataset, Fit]]:
    """The rows, or a sample of them, and a function that fits a pipeline to all on the cluster."""
    paths = [path.resolve() for path in regular_files(source)]
    labels = "numbers" if task == Task.regress else "auto"
    with _connect(address), Session() as session:
        try:
            asked = {
                "labels": labels,
                "settings": options.table_settings() | {"root": root_of(source)},
            }
            if paths and (first := session.ask(first_rows, [paths], **asked)[0]):
                parts = Parts(session, paths, first, labels, options.classes)
                yield checked_training(parts.sample, source, test, options, task), parts.fit
            else:
                yield read_training(source, test, options, task), _fit_from_memory
        except KilledWorker as error:
            raise ConnectionError(
                "several workers died on one task; a file may be too large for their memory"
            ) from error


def _connect(address: str) -> Client:
    if address == "local":
        workers = {"n_workers": thread_count(None), "threads_per_worker": 1}
        return Client(**_LOCAL, **workers, silence_logs=logging.CRITICAL)
    try:
        return Client(address, timeout=_PATIENCE_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = error.__cause__ or error
        raise ConnectionError(f"cannot reach the scheduler at {address}: {cause}") from error


def _fit_from_memory(model: Pipeline, data: Dataset) -> None:
    X: Any = model[:-1].fit_transform(data.X)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        model[-1].fit(da.from_array(X, chunks=("auto", -1), asarray=False), data.y)
