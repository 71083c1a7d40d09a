"""Models that follow a growing set of rows, each fit starting from the one before."""

import numpy as np

from leansvm.kernels.rows import Matrix
from leansvm.selection.batches import Batch
from leansvm.selection.models import Model, margins, problem_signs, working_copy


class Learner:
    """The model of rows that are only ever appended to. Their codes run from 0 without gaps."""

    def __init__(self, template: Model) -> None:
        self._template = template
        self._signs = np.empty((0, 0))

    def train(self, kept: Batch, labels: np.ndarray) -> None:
        """Fit the rows, of two classes or more. `labels` gives the label of each code."""
        classes = int(kept.codes.max()) + 1
        if classes != len(self._signs):
            self._signs = problem_signs(self._template, classes)
            self._model = working_copy(self._template)
            if isinstance(weights := self._template.class_weight, dict):
                named = enumerate(labels[:classes].tolist())
                self._model.class_weight = {code: weights.get(label, 1.0) for code, label in named}
        self._model.fit(kept.X, kept.codes)

    def losses(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        """1 - y f(x), at its worst among the binary problems that involve each row's class."""
        return 1 - margins(self._model.decision_function(X), self._signs[codes]).min(axis=1)
