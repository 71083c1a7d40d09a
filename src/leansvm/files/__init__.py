"""Data readers, table encoding and model files."""

from typing import TYPE_CHECKING, Any

from leansvm.files.built_in import gaussian
from leansvm.files.dataset import Dataset
from leansvm.files.excerpts import write_rows
from leansvm.files.sources import read
from leansvm.files.table import Table

if TYPE_CHECKING:
    from leansvm.files.table_encoder import TableEncoder

__all__ = ["Dataset", "Table", "TableEncoder", "gaussian", "read", "write_rows"]


def __getattr__(name: str) -> Any:
    # The encoder loads on first use, so that reading does not wait for scikit-learn.
    if name != "TableEncoder":
        raise AttributeError(f"module 'leansvm.files' has no attribute {name!r}")
    from leansvm.files.table_encoder import TableEncoder

    return TableEncoder
