"""The hub's model for sensors, as `device.scores` computes it, but for many rows at once."""

import numpy as np
from scipy import sparse

from leansvm.fleet.device import Bits, tag_of
from leansvm.fleet.wire.packing import MAX_WIDTH, from_cells, with_width
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.affine import Affine
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine
from leansvm.model.matrices import Matrix

#: The kernels by their numbers.
KERNELS = "linear", "rbf", "poly", "sigmoid"
# Choices need scores to a few hundredths only.
_ERROR = 0.02


def framed(frame: tuple, X: sparse.csr_array) -> Matrix:
    """Raw rows in the units of a model's frame."""
    width, _, columns = frame
    centres, steps = (np.resize([each[k] for each in columns], width).astype(float) for k in (1, 4))
    return Affine(centres * steps, steps)(with_width(X, width), dense=bool(centres.any()))


class SensorModel:
    """Scores raw rows. A malformed `content` raises ValueError."""

    def __init__(self, content: bytes) -> None:
        try:
            self.fields = fields = Bits(content).model({})
            self.labels, width = fields["labels"], fields["frame"][0]
            outputs = len(self.labels) - (len(self.labels) == 2)
            if len(set(self.labels)) < max(2, len(self.labels)) or not 0 < width <= MAX_WIDTH:
                raise ValueError("it needs distinct labels, two at least, and some features")
            if not (fields["near"] and fields["far"] and fields["frame"][2]):
                raise ValueError("it lacks its policy or its frame")
            vectors = from_cells(fields["vectors"], width)
            weights = from_cells(fields["weights"], outputs)
            kernel = Kernel(
                KERNELS[fields["kernel"]], fields["gamma"], fields["coef0"], fields["degree"]
            )
            if not (
                0 <= kernel.gamma < np.inf and np.isfinite(kernel.coef0) and kernel.degree < 2**31
            ):
                raise ValueError("its kernel has no meaning")
            intercepts = weights[-1:].toarray()[0]
            machine = (
                Machine(kernel, vectors, weights[:-1], intercepts)
                if fields["kernel"]
                else Machine.of_planes(vectors, intercepts)
            )
        except (ArithmeticError, IndexError) as error:
            raise ValueError(f"it is malformed: {error}") from None
        self.content, self.tag, self._scorer = content, tag_of(content), Scorer(machine, _ERROR)
        self._codes = {label: code for code, label in enumerate(self.labels)}

    def scores(self, X: sparse.csr_array) -> np.ndarray:
        """A column for each label."""
        found = self._scorer(framed(self.fields["frame"], X), Team(1))
        return found * [-1, 1] if len(self.labels) == 2 else found

    def predict(self, X: sparse.csr_array) -> np.ndarray:
        return np.array(self.labels)[self.scores(X).argmax(axis=1)]

    def margins(self, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
        """Half of the lead of each row's own class, or NaN if the model does not know that."""
        codes = np.array([self._codes.get(label, -1) for label in y.tolist()])
        scores, rows = self.scores(X), np.arange(len(y))
        own, scores[rows, codes] = scores[rows, codes], -np.inf
        return np.where(codes < 0, np.nan, (own - scores.max(axis=1)) / 2)
