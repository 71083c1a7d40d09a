"""Training on a kernel matrix, whose columns stand for its rows."""

from dataclasses import replace

import numpy as np

from leansvm.files import Dataset, Table
from leansvm.model.matrices import as_dense
from leansvm.words import note
from leansvm.workflows.options.common import KernelName, Scale
from leansvm.workflows.options.train import TrainOptions
from leansvm.workflows.steps.libsvm_format import as_numbers


def with_kernel_matrix(data: Dataset, options: TrainOptions) -> tuple[Dataset, TrainOptions]:
    """If the rows are a kernel matrix, put them in the order of its columns, without scaling."""
    if options.kernel is None and options.l1 is None and data.serials is not None:
        note("The rows have serial numbers and are symmetric, so they are a precomputed kernel.")
    elif options.kernel != KernelName.precomputed:
        return data, options
    if isinstance(data.X, Table):
        data = as_numbers(data)
    if data.serials is not None:
        data = data.take(np.argsort(data.serials))
    if data.X.shape[0] != data.X.shape[1]:
        raise ValueError(
            f"a precomputed kernel needs a column for each row, but there are {data.X.shape[0]:,} "
            f"rows and {data.X.shape[1]:,} columns"
        )
    options = replace(options, kernel=KernelName.precomputed, scale=Scale.none)
    return replace(data, X=as_dense(data.X)), options
