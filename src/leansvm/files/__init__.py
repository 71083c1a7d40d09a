"""Data readers and model files."""

from leansvm.files.built_in import gaussian
from leansvm.files.dataset import Dataset
from leansvm.files.excerpts import write_rows
from leansvm.files.sources import read

__all__ = ["Dataset", "gaussian", "read", "write_rows"]
