"""A row's sampling weight, which depends on the kind of stream that it is in."""

from copy import copy

import numpy as np
from scipy import sparse

from leansvm.selection.draws import class_ranks, sampling_weights
from leansvm.selection.online.order import Runs, is_serial

# The first rows, which show whether the stream is in time order.
_OPENING = 500
# Above these shares of mistakes, in time order and otherwise, a model is too poor to go by.
_NOISY_SERIES, _NOISY = 0.15, 0.3


class Observer:
    """Follows a stream of sparse rows, and the losses that some model has on them."""

    def __init__(self) -> None:
        self._runs, self._opening = Runs(), sparse.csr_array((0, 0))
        self._passed = self._judged = 0
        self._mistakes, self._serial = 0.0, False

    def ranks(self, codes: np.ndarray) -> np.ndarray:
        """For each of the next rows, how many of its class came before it."""
        return np.pad(self._runs.counts, (0, codes.max() + 1))[codes] + class_ranks(codes)

    def weights(self, codes: np.ndarray, losses: np.ndarray, classes: int) -> np.ndarray:
        """For the next rows, under a model of so many classes. NaN stands for a fair draw."""
        # Near the boundary of a poor model, labels are noise. With many classes, mistakes mostly
        # show which class lacks rows.
        if self._mistakes > (_NOISY_SERIES if self._serial else _NOISY) and classes == 2:
            return np.full(len(codes), np.nan)
        if self._serial:  # A rare mistake is then news of a drift, however large it is.
            return np.exp(1.5 * (losses.clip(-9, 1) - 1))
        blind = copy(self._runs).sorted_rows(codes, self._passed + np.arange(len(codes)))
        return np.where(blind, np.nan, sampling_weights(1 - losses, classes))

    def note(self, X: sparse.csr_array, codes: np.ndarray, losses: np.ndarray) -> None:
        """Take the rows that have been passed, which are the first ones of `X`."""
        self._runs.sorted_rows(codes, self._passed + np.arange(len(codes)))
        self._passed += len(codes)
        if len(losses := losses[~np.isnan(losses)]):
            # Later rows count for more, since the model improves. One bad spell counts for little.
            self._judged += len(losses)
            weight = min(1, 1.5 * len(losses) / (self._judged + _OPENING))
            self._mistakes += weight * (float(np.mean(losses > 1)) - self._mistakes)
        if (room := min(_OPENING - self._opening.shape[0], len(codes))) and not self._serial:
            parts = [self._opening, X[:room]]
            for part in parts:
                part.resize(part.shape[0], max(self._opening.shape[1], X.shape[1]))
            self._opening = sparse.vstack(parts, format="csr")
            self._serial = is_serial(self._opening)
