"""Moves free vectors Z and their weights W until their outputs imitate given ones.

    minimise the mean over rows x of loss(K(x, Z) W + b, target(x))

An RBF kernel's gamma is free too, since few vectors have to reach further than many. The method is
Adam (Kingma and Ba, 2015) in stages. Each stage whitens the kernel values anew, so that all
directions of W move equally fast, and draws rows in proportion to their error.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leansvm.compression.vectors import FreeVectors
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix

BATCH = 256
STAGES = 16
# The steps of a vector as a share of the rows' spread, of a whitened weight, and of log gamma.
_MOVE, _WEIGH, _WIDEN = 0.25, 0.018, 0.004
# Whitening adds this share of the mean variance to all, which keeps the weights from cancelling.
_RIDGE = 0.1
# Smaller kernel values would make denormal numbers, which are slow.
_LOWEST_EXPONENT = -30.0
# The rows on which the kernel values are whitened.
_SURVEYED = 4096
# A row without error is drawn as if it had this share of the mean error.
_EVEN = 0.25
# What Adam keeps of its mean gradient in each step, and of the mean square.
_B1, _B2 = 0.9, 0.99


#: Turns outputs into what is compared, such that the difference is the loss's gradient.
type Link = Callable[[np.ndarray], np.ndarray]


class Lesson(NamedTuple):
    """Rows with their two more columns, and a line of outputs for each."""

    X: Matrix
    targets: np.ndarray
    link: Link
    #: Intercepts that are not to be learnt.
    fixed: np.ndarray | None = None


class _Adam:
    def __init__(self, values: np.ndarray, rate: float) -> None:
        self._values, self._rate, self._steps = values, rate, 0
        self._mean, self._square = np.zeros((2, *values.shape), np.float32)

    def step(self, gradient: np.ndarray, pace: float) -> None:
        """It uses up the gradient."""
        self._steps += 1
        self._mean *= _B1
        self._mean += gradient
        self._square *= _B2
        self._square += np.square(gradient, out=gradient)
        self._square += 1e-24
        unbiased = (1 - _B1) / (1 - _B1**self._steps) * ((1 - _B2**self._steps) / (1 - _B2)) ** 0.5
        np.divide(self._mean, np.sqrt(self._square, out=gradient), out=gradient)
        gradient *= self._rate * pace * unbiased
        self._values -= gradient


class Pupil:
    """`spread` is the usual distance of an entry of a row from that of its nearest vector."""

    def __init__(self, kernel: Kernel, vectors: FreeVectors, lesson: Lesson, spread: float) -> None:
        self._kernel, self._vectors, self._lesson = kernel, vectors, lesson
        self._log_gamma = np.array([math.log(kernel.gamma)], np.float32)
        count, outputs = len(vectors.values), lesson.targets.shape[1]
        # The last line has the intercepts, as they are at the mean of the kernel values.
        self._whitened = np.zeros((count + 1, outputs), np.float32)
        self._basis = self._inverse = np.eye(count, dtype=np.float32)
        self._centre = np.zeros(count, np.float32)
        self._of_vectors = _Adam(vectors.values, _MOVE * spread)
        self._of_weights = _Adam(self._whitened, _WEIGH)
        self._of_gamma = _Adam(self._log_gamma, _WIDEN)

    def learn(self, steps: int, random: np.random.Generator, advance: Callable[[], None]) -> None:
        """Take about so many steps, and call `advance` after each of the `STAGES`."""
        (X, targets, link, _), each = self._lesson, steps // STAGES + 1
        for stage in range(STAGES):
            some = random.integers(len(targets), size=_SURVEYED)
            self._whiten(self._values(X[some])[0], targets[some] if stage == 0 else None)
            size = min(len(targets), max(each * BATCH, _SURVEYED))
            pool = np.sort(random.choice(len(targets), size, replace=False))
            rows, wanted = X if size == len(targets) else X[pool], link(targets[pool])
            parts = (rows[k : k + 4 * BATCH] for k in range(0, len(pool), 4 * BATCH))
            errors = link(np.vstack([self._outputs(self._values(part)[0]) for part in parts]))
            chances = np.abs(errors - wanted).sum(axis=1, dtype=float)
            chances += _EVEN * chances.mean() + 1e-30
            shares = (chances.mean() / chances / BATCH).astype(np.float32)[:, None]
            draws = np.repeat(
                np.arange(len(pool)), random.multinomial(each * BATCH, chances / chances.sum())
            )
            batches = random.permutation(draws).reshape(each, BATCH)
            for step, own in enumerate(batches, stage * each + 1):
                pace = min(step / each * 2, 1 - step / (STAGES * each + 1))
                self._step(rows[own], wanted.take(own, 0), shares.take(own, 0), pace)
            advance()
            advance()

    def machine(self) -> Machine:
        weights = self._basis.astype(float) @ self._whitened[:-1]
        kernel = self._kernel._replace(gamma=math.exp(self._log_gamma[0]))
        intercepts = self._whitened[-1] - self._centre @ weights
        return Machine(kernel, self._vectors.matrix(), sparse.csr_array(weights), intercepts)

    def _values(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernel values, their slopes in the products, and the vectors of those products."""
        (name, _, coef0, degree), Z = self._kernel, self._vectors.values
        gamma = math.exp(self._log_gamma[0])
        Z[:, -2:] = 0
        if name == "rbf":
            Z[:, -1], Z[:, -2] = np.vecdot(Z, Z) / -2, 1
            products = self._vectors.products(X, Z := Z * (2 * gamma))
            values = np.exp(np.maximum(products, _LOWEST_EXPONENT, out=products), out=products)
            return values, values, Z
        base = self._vectors.products(X, Z := Z * gamma) + float(coef0)
        if name == "sigmoid":
            return (values := np.tanh(base)), 1 - values * values, Z
        lower = base ** max(int(degree) - 1, 0)
        return lower * base, lower * int(degree), Z

    def _outputs(self, values: np.ndarray) -> np.ndarray:
        weights = self._basis @ self._whitened[:-1]
        return values @ weights + (self._whitened[-1] - self._centre @ weights)

    def _whiten(self, values: np.ndarray, targets: np.ndarray | None) -> None:
        """Choose a new basis for the weights. With targets, fit them by least squares."""
        fixed, weights = self._lesson.fixed, self._basis @ self._whitened[:-1]
        centre = values.mean(axis=0) * (fixed is None)
        self._whitened[-1] += (centre - self._centre) @ weights
        values = values - centre
        variances, axes = np.linalg.eigh((values.T @ values).astype(float) / len(values))
        deviations = np.sqrt(variances.clip(0) + _RIDGE * variances.mean() + 1e-20)
        self._basis, self._centre = (axes / deviations @ axes.T).astype(np.float32), centre
        self._whitened[:-1] = axes * deviations @ (axes.T @ weights)
        if targets is not None:
            self._whitened[-1] = targets.mean(axis=0) if fixed is None else fixed
            self._whitened[:-1] = self._basis @ (values.T @ (targets - self._whitened[-1]))
            self._whitened[:-1] /= len(values)

    def _step(self, X: Matrix, wanted: np.ndarray, shares: np.ndarray, pace: float) -> None:
        (values, slopes, Z), weights = self._values(X), self._basis @ self._whitened[:-1]
        outputs = values @ weights + (self._whitened[-1] - self._centre @ weights)
        errors = (self._lesson.link(outputs) - wanted) * shares
        total = errors.sum(axis=0) * (self._lesson.fixed is None)
        of_weights = self._basis @ (values.T @ errors - self._centre[:, None] * total)
        self._of_weights.step(np.vstack([of_weights, total]), pace)
        by = errors * weights.T if errors.shape[1] == 1 else errors @ weights.T
        by *= slopes
        pulls = self._vectors.pulls(by)
        if self._kernel.name == "rbf":
            self._of_gamma.step(np.array([np.vdot(pulls, Z)]), pace)
            pulls -= pulls[:, -1:] * self._vectors.values
        self._of_vectors.step(pulls, pace)
