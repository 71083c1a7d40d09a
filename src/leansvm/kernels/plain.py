"""A small machine's outputs in NumPy, for a process that would else load compiled code for them."""

import numpy as np

from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix

_AT_ONCE = 2**16


class Plain:
    #: The multiplications that this process may still spend here. A command sets it.
    allowance = 0.0

    @classmethod
    def takes(cls, machine: Machine, X: Matrix) -> bool:
        vectors = machine.vectors
        if not (isinstance(X, np.ndarray) and isinstance(vectors, np.ndarray)):
            return False
        cls.allowance -= len(X) * len(vectors) * (X.shape[1] + 4)
        return cls.allowance > 0 and X.shape[1] == vectors.shape[1]

    @staticmethod
    def sums(machine: Machine, X: np.ndarray) -> np.ndarray:
        """`K(X, vectors) @ weights` in float64. Distances are taken from differences."""
        (name, gamma, coef0, degree), vectors = machine.kernel, machine.vectors.astype(float)
        sums, step = np.empty((len(X), machine.weights.shape[1])), _AT_ONCE // vectors.size + 1
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(X), step):
                rows = X[start : start + step]
                if name == "rbf":
                    apart = rows[:, None] - vectors
                    values = np.exp(-gamma * np.vecdot(apart, apart))
                else:
                    values = rows @ vectors.T
                    if name != "linear":
                        values = gamma * values + coef0
                        values = values**degree if name == "poly" else np.tanh(values)
                sums[start : start + step] = values @ machine.weights
        return sums
