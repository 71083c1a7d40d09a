"""A machine's outputs on the GPU, in float64."""

import numpy as np
import torch
from scipy import sparse

from leansvm.gpu.device import DEVICE, on_gpu, total_memory, uploaded
from leansvm.gpu.gram import DeviceRows, used_columns
from leansvm.kernels.gram import prepared
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix, is_sparse

# The share of the card's memory for one batch of rows, or for its kernel values.
_ROOM = 1 / 32


class DeviceScorer(Scorer):
    """Keeps the vectors on the GPU. A linear model's planes stay on the host, beside the rows."""

    @on_gpu()
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        vectors, weights = machine.vectors, machine.weights.T.tocoo()
        self._on_host = self._columns is not None or not weights.nnz
        if self._on_host:
            return
        self._used = used_columns(vectors) if is_sparse(vectors) else None
        self._activation, self._frame, self._vectors = prepared(
            machine.kernel, self._narrowed(vectors), DeviceRows.of
        )
        places, values = uploaded(np.array(weights.coords, np.int64)), uploaded(weights.data)
        with torch.sparse.check_sparse_tensor_invariants():
            self._weights = torch.sparse_coo_tensor(
                places, values.double(), weights.shape
            ).coalesce()
        longest = max(self._vectors.side.values.shape[1], weights.shape[1] * (weights.shape[0] > 1))
        self._batch = (
            min(int(_ROOM * total_memory() / 8 / longest), 2**25 // weights.shape[0], 2**21) + 1
        )

    def _narrowed(self, X: Matrix) -> Matrix:
        """The columns that sparse vectors use, and one more for the length of the others."""
        if self._used is None:
            return X
        X = sparse.csr_array(X)
        others = sparse.csr_array(
            (X.data * ~np.isin(X.indices, self._used), X.indices.copy(), X.indptr.copy()), X.shape
        )
        lengths = np.sqrt(others.multiply(others).sum(axis=1))
        return sparse.hstack([X[:, self._used], sparse.csr_array(lengths[:, None])], format="csr")

    @on_gpu()
    def _sums(self, X: Matrix, team: Team) -> np.ndarray:
        if self._on_host:
            return super()._sums(X, team)
        rows = DeviceRows.of(self._frame, self._narrowed(X))
        products = rows.against(self._vectors, self._activation)
        outputs, count = self._weights.shape
        which, columns = (torch.arange(n, device=DEVICE)[None] for n in (X.shape[0], count))
        if outputs == 1:
            return products.apply(which, columns, self._weights.to_dense()).T.cpu().numpy()
        turned = products._replace(left=products.right, right=products.left)
        return torch.sparse.mm(self._weights, turned.block(columns, which)[0]).T.cpu().numpy()
