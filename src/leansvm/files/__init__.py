"""Data readers, labels, and the encoding of tables."""

from typing import TYPE_CHECKING

from leansvm.exports import on_first_use

if TYPE_CHECKING:
    from leansvm.files.built_in import gaussian
    from leansvm.files.dataset import Dataset
    from leansvm.files.excerpts import write_rows
    from leansvm.files.sources import read
    from leansvm.files.tables.encoder import TableEncoder
    from leansvm.files.tables.table import Table

_HOMES = {
    "built_in": "gaussian",
    "dataset": "Dataset",
    "excerpts": "write_rows",
    "sources": "read",
    "tables.table": "Table",
    "tables.encoder": "TableEncoder",
}
__all__, __getattr__ = on_first_use(__name__, _HOMES)
