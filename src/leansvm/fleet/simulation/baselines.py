"""The simpler ways to train from many sensors, and the test that all ways are put to."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches

from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet.hub.training import as_pipeline, fit
from leansvm.fleet.sensor.sources import checked
from leansvm.fleet.wire.packing import canonical, pack_rows
from leansvm.model.matrices import as_dense
from leansvm.selection.models import contests_of
from leansvm.selection.random import random_rows

#: The rows and bytes that have been sent, and the accuracy, which is None without a model.
type Point = dict[str, Any]
# Random rows are drawn several times, unless they are many.
_DRAWS, _MANY, _BATCH = 3, 5000, 4096


class Yardstick:
    """Training and test rows. The baselines get the scaling of all rows for nothing."""

    def __init__(self, X: Any, y: Any, X_test: Any, y_test: Any, model: Any, scale: str) -> None:
        self.X, self.y = checked(X, y)
        self.size, self.steps = len(self.y), as_pipeline(model)
        self.codes = np.unique(self.y, return_inverse=True)[1]
        self.n_classes = int(self.codes.max()) + 1
        if self.n_classes < 2:
            raise ValueError("a classifier needs rows of two classes at least")
        self.scaler = AutoScaler(scale).fit(self.X)
        self.scaled = self.scaler.transform(self.X)
        self._X_test, self._y_test = X_test, np.asarray(y_test)

    def accuracy(self, X: Any, y: np.ndarray, scaler: AutoScaler | None = None) -> float | None:
        """The test accuracy of the model of these raw rows."""
        scaler = scaler or self.scaler
        if len(np.unique(y)) < 2:
            return None
        predicted = fit(self.steps, scaler.transform(X), y).predict(scaler.transform(self._X_test))
        return float(np.mean(predicted == self._y_test))

    def bytes_of(self, rows: np.ndarray) -> int:
        """About the bytes of these rows, exact and in large batches."""
        parts = (rows[batch] for batch in gen_batches(len(rows), _BATCH)) if len(rows) else ()
        return sum(len(row) + 2 for part in parts for row in pack_rows(canonical(self.X[part])))

    def random(self, count: int, random: np.random.Generator, size: int | None = None) -> Point:
        """The mean over some draws of `count` exact rows, or of rows of this `size`."""
        count = min(max(count, self.n_classes), self.size)
        draws = [
            random_rows(self.codes, count, random) for _ in range(_DRAWS if count < _MANY else 1)
        ]
        scores = [self.accuracy(self.X[rows], self.y[rows]) or 0 for rows in draws]
        total = self.bytes_of(draws[0]) if size is None else size * count
        return {"rows": int(count), "bytes": int(total), "accuracy": float(np.mean(scores))}

    def plain(self, total: int, random: np.random.Generator) -> Point:
        """Random rows for so many bytes, at four for each feature and one for the label."""
        return self.random(total // (size := 4 * self.X.shape[1] + 1), random, size)

    def averaging(self, parts: list[np.ndarray]) -> Point | None:
        """Each sensor sends its own linear model, and the hub weighs them by their rows.

        A binary problem that no sensor can pose has no say. Other kernels give None.
        """
        model, classes = self.steps[-1], self.n_classes
        if getattr(model, "kernel", "linear") != "linear":
            return None
        X, X_test = self.scaled, self.scaler.transform(self._X_test)
        if len(self.steps) > 1:
            shared = fit(self.steps[:-1], X, self.y)
            X, X_test = shared.transform(X), shared.transform(X_test)
        contests, size = contests_of(model, classes), 0
        planes, weights = np.zeros((len(contests), X.shape[1] + 1)), np.zeros(len(contests))
        for rows in parts:
            if len(own := np.unique(self.codes[rows])) > 1:
                fitted = clone(model).fit(X[rows], self.y[rows])
                sent = np.column_stack([as_dense(fitted.coef_), fitted.intercept_])
                size += 4 * sent.size
                # Each of its problems is one of all, perhaps with the other class positive.
                for plane, contest in zip(sent, fitted._contests, strict=True):
                    positive, *other = (own[side] for side in contest if side is not None)
                    posed = (
                        contests.between(positive, np.array(other))
                        if contests.pairwise
                        else [positive, *other]
                    )
                    planes[posed] += len(rows) * contests.signs[positive, posed, None] * plane
                    weights[posed] += len(rows)
        if not size:
            return {"rows": 0, "bytes": 0, "accuracy": None}
        planes /= weights.clip(1)[:, None]
        scores = X_test @ planes[:, :-1].T + planes[:, -1]
        if contests.pairwise:  # Votes for and against cancel where a score is 0.
            votes = contests.votes(scores, True) * 1.0 - contests.votes(-scores, True)
        else:
            votes = np.where(weights > 0, scores, -np.inf)
        predicted = np.unique(self.y)[votes.argmax(axis=1)]
        return {"rows": 0, "bytes": size, "accuracy": float(np.mean(predicted == self._y_test))}
