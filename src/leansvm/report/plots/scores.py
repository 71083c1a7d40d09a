"""What a picture needs to know of a fitted model: its steps, binary problems and raw scores."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from leansvm.estimators.steps import steps_of
from leansvm.model.contests import Contests
from leansvm.model.matrices import as_dense

# The scores held at once, where a thousand classes have half a million for each row.
_BATCH = 2**23


def take(X: Any, rows: np.ndarray) -> Any:
    """Some rows of an array, a sparse matrix, a data frame or a table."""
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def holds_numbers(X: Any) -> bool:
    """Whether these rows are numbers only."""
    types = X.dtypes if hasattr(X, "iloc") else [getattr(X, "dtype", np.dtype(object))]
    return all(each.kind in "biuf" for each in types)


def names_after(steps: Sequence[Any], X: Any, names: Sequence[Any] | None) -> list[str]:
    """The names of the columns that these transformers make of X. Numbers count from 0."""
    if names is None:
        names = getattr(X, "names", getattr(X, "columns", None))
    names = [f"Feature {k}" for k in range(X.shape[1])] if names is None else list(names)
    if len(names) != X.shape[1]:
        raise ValueError(f"There are {len(names)} feature names for {X.shape[1]} features.")
    for step in steps:
        if hasattr(step, "n_components_"):
            names = [f"Principal component {k + 1}" for k in range(step.n_components_)]
        elif hasattr(step, "get_feature_names_out"):
            # A step that was fitted to named columns knows them, and objects to other names.
            known = hasattr(step, "feature_names_in_")
            names = step.get_feature_names_out(None if known else [str(name) for name in names])
        else:
            return []
    return [str(name) for name in names]


class ModelView:
    """A fitted classifier or outlier detector, with any transformers before it."""

    def __init__(self, model: BaseEstimator) -> None:
        *before, self.svm = steps_of(model)
        # A selector in a pipeline passes rows on unchanged.
        self.steps = [step for step in before if hasattr(step, "transform")]
        if not (hasattr(self.svm, "support_") or hasattr(self.svm, "agreement_")) or not hasattr(
            self.svm, "decision_function"
        ):
            raise ValueError("A boundary needs a fitted SVM classifier or outlier detector.")
        if getattr(self.svm, "kernel", None) == "precomputed":
            raise ValueError("A precomputed kernel leaves no rows to draw a boundary among.")
        self.detects_outliers = not hasattr(self.svm, "classes_")
        self.classes = np.array([-1, 1]) if self.detects_outliers else self.svm.classes_
        self.contests = Contests(2, pairwise=True) if self.detects_outliers else self.svm._contests
        self.count = len(self.contests)
        # The margins lie at raw scores of -1 and 1, which calibration would hide.
        self._raw = copy(self.svm)
        self._raw.calibration_, self._raw.decision_function_shape = None, "ovo"

    def prepared(self, X: Any, start: int | None = None, stop: int | None = None) -> Any:
        """Rows after a slice of the steps; after all of them, as the SVM takes them."""
        for step in self.steps[start:stop]:
            X = step.transform(X)
        return X

    def scores(self, prepared: Any, problems: Any = slice(None)) -> np.ndarray:
        """The raw scores of prepared rows in some binary problems, by default in all."""
        rows = np.arange(prepared.shape[0])
        batches = np.array_split(rows, min(len(rows), len(rows) * self.count // _BATCH + 1))
        scores = (self._raw.decision_function(take(prepared, batch)) for batch in batches)
        return np.concatenate([each.reshape(len(each), -1)[:, problems].copy() for each in scores])

    def codes(self, y: np.ndarray) -> np.ndarray:
        """Each label's place among the classes."""
        labels, places = np.unique(y, return_inverse=True)
        known = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise ValueError(f"y holds {unknown[0]!r}, which is not a class of the model.")
        return np.array([known[label] for label in labels.tolist()])[places]

    def sides(self, problem: int) -> tuple[int | None, int]:
        """The places of a problem's negative and positive class. None is all the others."""
        return self.contests[problem].negative, self.contests[problem].positive

    def problem(self, classes: Sequence[Any] | None) -> int:
        """The problem that parts two classes, or by default the one with the narrowest margin."""
        if classes is None:
            return int(np.argmin(getattr(self.svm, "margin_", 0)))
        known = self.classes.tolist()
        if len(classes) != 2 or classes[0] == classes[1] or not all(c in known for c in classes):
            raise ValueError(f"classes must be two classes of the model, not {classes!r}.")
        places = [known.index(label) for label in classes]
        return int(self.contests.between(*places)) if self.contests.pairwise else places[0]

    @property
    def threshold(self) -> float:
        """The raw score at which the prediction turns: 0, unless calibration has moved it."""
        sigmoids = getattr(self.svm, "calibration_", None)
        if sigmoids is None or len(self.classes) > 2:
            return 0.0
        slope, offset = sigmoids[0]
        if (weights := self.svm.calibration_weights_) is not None:
            offset += np.log(weights[1] / weights[0])
        return float(-offset / slope) if slope else float(np.copysign(np.inf, -offset))

    def support(
        self, X: Any, codes: np.ndarray, kept: np.ndarray, problem: int | None
    ) -> np.ndarray:
        """The places in X of the support vectors, of one problem or of all.

        There are none unless the SVM was fitted to X or to its kept rows.
        """
        for fitted in (np.arange(X.shape[0]), kept) if hasattr(self.svm, "support_") else ():
            if len(fitted) == self.svm.shape_fit_[0]:
                rows = fitted[self.svm.support_]
                if len(rows) and self._are_support(X, codes, rows):
                    whole = problem is None or self.count == 1
                    return rows if whole else rows[self._supports(X, rows, codes[rows], problem)]
        return np.empty(0, int)

    def _supports(self, X: Any, rows: np.ndarray, codes: np.ndarray, problem: Any) -> np.ndarray:
        """Which of the support vectors, with these places and classes, count in one problem."""
        if hasattr(self.svm, "dual_coef_"):
            return self.svm._weights()[:, [problem]].toarray().ravel() != 0
        # L1SVC: those that are not beyond its margin.
        return (
            self.contests.margins(self.scores(self.prepared(take(X, rows))), codes)[:, problem]
            < 1 + 1e-6
        )

    def _are_support(self, X: Any, codes: np.ndarray, rows: np.ndarray) -> bool:
        """Tell the training rows from as many other rows."""
        vectors = getattr(self.svm, "support_vectors_", np.empty((0, 0)))[:5]
        if vectors.shape[0]:
            found = as_dense(self.prepared(take(X, rows[:5])))
            return np.allclose(found, as_dense(vectors), atol=1e-4 * abs(vectors).max())
        counts = np.bincount(codes[rows], minlength=len(self.classes))
        return self.detects_outliers or np.array_equal(counts, self.svm.n_support_)


def widest_direction(X: Any, scores: np.ndarray) -> np.ndarray:
    """Each row's place along the main spread that the scores leave unexplained.

    It is the first principal component by power iteration, which keeps sparse rows sparse.
    """
    X = X.astype(float) if sparse.issparse(X) else np.asarray(X, float)
    explained = np.column_stack([np.ones(len(scores)), scores])
    inverse = np.linalg.pinv(explained)
    places = np.random.default_rng(0).standard_normal(len(scores))
    for _ in range(20):
        direction = X.T @ (places - explained @ (inverse @ places))
        places = X @ (direction / (np.linalg.norm(direction) or 1))
    return places - explained @ (inverse @ places)
