"""The lottery, with a model of the kept rows that is trained on the spot."""

import numpy as np

from leansvm.selection.draws import sampling_weights
from leansvm.selection.models import Model
from leansvm.selection.online.batches import Batch, Store
from leansvm.selection.online.learners import learner_for
from leansvm.selection.online.lottery import Lottery, stride


class Sieve:
    """A lottery on the sampling weights that the model of the kept rows gives."""

    def __init__(self, template: Model, rate: float, random: np.random.Generator) -> None:
        self._learner, self._lottery, self._random = learner_for(template), Lottery(rate), random
        self._due, self._classes = 0, 0

    def sift(
        self, batch: Batch, limits: np.ndarray, blind: np.ndarray, kept: Store, labels: np.ndarray
    ) -> None:
        """Add rows to `kept`, which has a row of each of `labels`.

        With row i, it may have `limits[i]` rows. Rows marked `blind` are drawn without the model.
        """
        draws, start = self._random.random(batch.size), 0
        while start < batch.size:
            if len(kept) >= self._due or len(labels) > self._classes:
                self._due, self._classes = len(kept) + stride(len(kept)), len(labels)
                if len(labels) > 1:
                    self._learner.train(kept.rows, labels)
            most = self._due - len(kept)
            part = slice(start, start + self._lottery.look(most))
            ahead = batch.take(part)
            weights = np.full(ahead.size, np.nan)
            if len(labels) > 1:
                margins = 1 - self._learner.losses(ahead.X, ahead.codes)
                weights = np.where(blind[part], np.nan, sampling_weights(margins, len(labels)))
            places = self._lottery.draw(weights, draws[part], limits[part] - len(kept), most)
            kept.add(ahead.take(places))
            start += places[-1] + 1 if len(places) == most else ahead.size
