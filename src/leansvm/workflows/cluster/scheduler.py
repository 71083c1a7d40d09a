"""``train --scheduler``: the connection, and how the rows reach the workers."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
from distributed import Client, KilledWorker
from sklearn.pipeline import Pipeline

from leansvm.cluster.session import Session
from leansvm.files import Dataset
from leansvm.files.sources import regular_files, root_of
from leansvm.kernels.threads import thread_count
from leansvm.workflows.cluster.part_reader import first_rows
from leansvm.workflows.cluster.parts import Parts
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps.data import checked_training, labels_for, read_training
from leansvm.workflows.steps.models import Fitter

_PATIENCE_SECONDS = 5
# Whoever reaches a scheduler can run code on it, so even on loopback it asks for a certificate.
_LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True}


@contextmanager
def training_rows(source: Source, options: TrainOptions) -> Iterator[tuple[Dataset, Fitter]]:
    """The rows, or a sample of them, and a function that fits a pipeline to all on the cluster."""
    named, task = isinstance(source, str | Path), options.task
    paths = [path.resolve() for path in regular_files(str(source))] if named else []
    labels = labels_for(task, options)
    with _connect(str(options.scheduler)), Session() as session:
        try:
            asked = {
                "labels": labels,
                "settings": options.table_settings()
                | {"root": root_of(str(source)) if named else None},
            }
            if paths and (first := session.ask(first_rows, [paths], **asked)[0]):
                parts = Parts(session, paths, first, labels, options.classes)
                yield checked_training(parts.sample, str(source), options, task), parts.fit
            else:
                yield read_training(source, options, task), _fit_from_memory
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
