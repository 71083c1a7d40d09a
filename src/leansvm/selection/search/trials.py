"""What the model of some rows makes of the others, and what one row more or less would change.

A *margin* belongs to a row and a rival class. It is the score of the row's own class against that
rival, and is positive if the row wins. A *trial* adds one row, or removes one, and refits.

*Work* is counted, never timed, so that a seed gives the same rows on a busy machine. A unit of it
is one to three nanoseconds of one core.
"""

from typing import NamedTuple, Protocol

import numpy as np
from sklearn.base import clone

from leansvm.estimators.svc import SVC
from leansvm.kernels.threads import Team
from leansvm.model.matrices import Matrix
from leansvm.selection.models import Model, contests_of, working_copy
from leansvm.selection.search.watch import Effects, Room, Watch


class Costs(NamedTuple):
    """The work of a fit, of preparing for trials, and of one trial."""

    fit: float
    setup: float
    trial: float


class Trials(Protocol):
    """A model that is fitted again and again, to rows of one table that has every code from 0."""

    def fit(self, kept: np.ndarray) -> np.ndarray:
        """Fit these rows. Return all margins, with infinity against a row's own class."""

    def changes(self, tried: np.ndarray, watch: Watch) -> Effects:
        """Try rows that are all new, or all kept and not the last of their classes.

        No row vouches for itself: a trial leaves its own margins as they are.
        """

    @staticmethod
    def costs(sizes: np.ndarray, rows: int, width: float, watched: int) -> Costs:
        """The work, given the kept rows of each class, all rows, and the entries in a row."""


def for_codes(template: Model, labels: np.ndarray) -> Model:
    """Return a copy whose `class_weight` speaks of codes. `labels` gives the label of each code."""
    model = clone(template)
    if isinstance(weights := template.class_weight, dict):
        # A trace of weight keeps every binary problem solvable.
        named = enumerate(labels.tolist())
        model.class_weight = {code: weights.get(label, 1.0) or 1e-9 for code, label in named}
    return model


def in_pairs(model: Model, classes: int) -> bool:
    """Whether this is an `SVC` with a binary problem for each pair of classes."""
    return isinstance(model, SVC) and contests_of(model, classes).pairwise


class RefitTrials(Trials):
    """Trials for any model, each a whole fit."""

    def __init__(self, model: Model, X: Matrix, codes: np.ndarray, team: Team, work: float) -> None:
        self._model, self._X, self._codes = working_copy(model), X, codes

    def fit(self, kept: np.ndarray) -> np.ndarray:
        self._kept = kept
        return self._refit(kept, self._X, self._codes)

    def changes(self, tried: np.ndarray, watch: Watch) -> Effects:
        distinct, places = np.unique(watch.rows, return_inverse=True)
        X, codes, count = self._X[distinct], self._codes[distinct], len(tried)
        changes = np.empty((count, len(places)), np.float32)
        signs = np.sign(watch.weights)
        for line, row in zip(changes, tried, strict=True):
            others = self._kept[self._kept != row]
            kept = others if len(others) < len(self._kept) else np.append(others, row)
            line[:] = self._refit(kept, X, codes)[places, watch.rivals] * signs - watch.scores
            line[watch.rows == row] = 0
        effects = Effects.blank(
            watch, *np.divmod(np.arange(len(watch.firsts) * count), count), Room()
        )
        np.concatenate(np.hsplit(changes, watch.starts[1:-1]), axis=None, out=effects.changes)
        return effects

    @staticmethod
    def costs(sizes: np.ndarray, rows: int, width: float, watched: int) -> Costs:
        refit = 1e6 + (len(sizes) - 1) * (5e5 + 10 * sizes.sum() * (300 + width))
        return Costs(refit + rows * width, 1e6, refit + min(rows, watched) * width)

    def _refit(self, kept: np.ndarray, X: Matrix, codes: np.ndarray) -> np.ndarray:
        """The margins of other rows under the model of `kept`."""
        model = self._model.fit(self._X[kept], self._codes[kept])
        scores = model.decision_function(X).reshape(len(codes), -1)
        classes, own = len(model.classes_), codes[:, None]
        if classes == 2:
            margins = np.repeat(scores * (2 * own - 1), 2, axis=1)
        elif in_pairs(model, classes):
            pairs = model._contests.between(own, np.arange(classes)).clip(0, scores.shape[1] - 1)
            margins = np.take_along_axis(scores, pairs, axis=1)
            margins *= np.sign(np.arange(classes) - own)
        else:
            margins = (np.take_along_axis(scores, own, axis=1) - scores) / 2
        np.put_along_axis(margins, own, np.inf, axis=1)
        return margins
