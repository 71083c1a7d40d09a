"""A fitted model, apart from its training rows and from how it was found."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from leansvm.model.affine import Affine
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix, as_dense, well_formed

LINEAR = Kernel("linear")


@dataclass(frozen=True, eq=False)
class Machine:
    """The outputs `K(x, vectors) @ weights + intercepts`. `kernels.scoring` computes them.

    The vectors need not be training rows. With a kernel that is a function, they need not be
    numbers.
    """

    kernel: Kernel
    vectors: Matrix
    #: A line for each vector and a column for each output.
    weights: sparse.csr_array
    intercepts: np.ndarray

    def __post_init__(self) -> None:
        # Compiled code trusts these shapes.
        count = (
            np.shape(well_formed(self.vectors))[0]
            if hasattr(self.vectors, "shape")
            else len(self.vectors)
        )
        if well_formed(self.weights).shape != (count, len(self.intercepts)):
            raise ValueError("The model's weights do not fit its vectors and intercepts.")

    @classmethod
    def of_planes(cls, planes: Matrix, intercepts: np.ndarray) -> Machine:
        """The linear model with a weight vector for each output."""
        return cls(LINEAR, planes, sparse.eye_array(len(intercepts), format="csr"), intercepts)

    @classmethod
    def of_columns(
        cls, columns: np.ndarray, width: int, weights: sparse.csr_array, intercepts: np.ndarray
    ) -> Machine:
        """A precomputed kernel's model is linear: each vector picks one of `width` columns."""
        parts = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
        return cls(LINEAR, sparse.csr_array(parts, (len(columns), width)), weights, intercepts)

    @property
    def planes(self) -> Matrix:
        """A linear model's weight vectors, a line for each output."""
        return self.weights.T @ self.vectors

    def after(self, affine: Affine) -> Machine:
        """The machine that does on x what this one does on `affine(x)`, if the kernel has one."""
        offset, scale = affine
        if not offset.any() and (scale == 1).all():
            return self
        vectors = sparse.csr_array(self.vectors)
        if self.kernel.name == "rbf":
            if (scale != scale[0]).any():
                raise ValueError("the rbf kernel cannot absorb a different scale for each column")
            vectors = (
                sparse.csr_array(as_dense(vectors) * scale + offset)
                if offset.any()
                else vectors * scale[0]
            )
            kernel = self.kernel._replace(gamma=float(self.kernel.gamma / scale[0] ** 2))
            return replace(self, kernel=kernel, vectors=vectors)
        if offset.any() and self.kernel.name != "linear":
            raise ValueError(
                f"the {self.kernel.name} kernel cannot absorb scaling that shifts the columns"
            )
        # The other kernels see only products, and s . (x / scale) = (s / scale) . x.
        vectors = vectors @ sparse.diags_array(1 / scale)
        return replace(
            self, vectors=vectors, intercepts=self.intercepts - self.weights.T @ (vectors @ offset)
        )
