"""Estimators that predict from a LIBSVM model as svm-predict does.

They are not `SVC` and its kin, because the file has no width, no training parameters and no row
numbers, and because the order of its labels settles tied votes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import Tags, check_array

from leansvm.estimators.fitting import validation as check
from leansvm.formats.libsvm.text import LibsvmModel
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team, thread_count
from leansvm.model.contests import Contests
from leansvm.model.machine import Machine
from leansvm.model.matrices import RowsLike, as_dense, well_formed


class LibsvmEstimator(BaseEstimator):
    """A model of svm-train. It takes rows of any width, as svm-predict does, and cannot be fitted.

    Parameters
    ----------
    model : LibsvmModel
        The content of the file.
    first_index : {0, 1}, default=1
        The feature index that column 0 of the rows stands for.
    n_jobs : int, optional
        As in `SVC`.

    Attributes
    ----------
    n_features_in_ : int
        The columns up to the last that a support vector uses. Training may have had more.
    support_vectors_, dual_coef_, intercept_, n_support_, coef_
        As in `SVC`, in the order of the sorted classes.
    """

    def __init__(self, model: LibsvmModel, first_index: int = 1, n_jobs: int | None = None) -> None:
        self.model = model
        self.first_index = first_index
        self.n_jobs = n_jobs

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        facts = f"{self.model.svm_type}, {self.kernel}, {self.n_support_.sum()} support vectors"
        return f"{type(self).__name__}({facts}, first_index={self.first_index})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: RowsLike, y: ArrayLike | None = None) -> None:
        """Refuse: the file does not hold the parameters of training."""
        raise TypeError(
            "A LIBSVM model file does not keep C, nu or epsilon, so it cannot be refitted."
        )

    @property
    def n_features_in_(self) -> int:
        return self.model.machine.vectors.shape[1] - self.first_index

    @property
    def kernel(self) -> str:
        return "precomputed" if self.model.precomputed else str(self.model.machine.kernel.name)

    @property
    def support_vectors_(self) -> sparse.csr_array:
        return self._machine().vectors

    @property
    def dual_coef_(self) -> np.ndarray:
        if not self.model.labels:
            return self._machine().weights.T.toarray()
        codes = np.repeat(np.arange(len(self.model.labels)), self.n_support_)
        return self.model.contests.dual_coef(self._machine().weights, codes)

    @property
    def intercept_(self) -> np.ndarray:
        return self._machine().intercepts

    @property
    def n_support_(self) -> np.ndarray:
        counts = self.model.counts or [self.model.machine.vectors.shape[0]]
        return np.array(counts, np.int32)[np.argsort(self.model.labels or [0])]

    @property
    def coef_(self) -> np.ndarray:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return as_dense(self._machine().planes)

    def _machine(self) -> Machine:
        """The model as `SVC` would hold it: for the sorted classes, and the columns of the rows."""
        machine, contests = self.model.machine, self.model.contests
        machine = replace(machine, vectors=machine.vectors[:, self.first_index :])
        if len(self.model.labels) < 2:
            return machine
        order = np.argsort(self.model.labels)
        rows = np.argsort(np.argsort(order)[self.model.codes], kind="stable")
        positive, negative = (order[side] for side in contests.pairs)
        pairs = contests.between(positive, negative)
        signs = np.where(contests.pairs[0][pairs] == positive, 1.0, -1.0)
        weights = sparse.csr_array(machine.weights[rows][:, pairs] * signs)
        return Machine(
            machine.kernel, machine.vectors[rows], weights, machine.intercepts[pairs] * signs
        )

    def _score(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Pass the outputs through `finish`, a batch of rows at a time."""
        first = check.number(lambda value: value in (0, 1), "0 or 1")
        check.check_parameters(self, {"first_index": first, "n_jobs": check.JOBS})
        X = check_array(well_formed(X), accept_sparse="csr", ensure_min_features=0, input_name="X")
        # Sparse rows may just lack the last features. An array that does is the wrong array.
        if not sparse.issparse(X) and X.shape[1] < self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but the model uses at least {self.n_features_in_}."
            )
        machine, rows = self.model.machine, sparse.csr_array(X, dtype=np.float64)
        shape = rows.shape[0], max(machine.vectors.shape[1], rows.shape[1] + self.first_index)
        rows = sparse.csr_array((rows.data, rows.indices + self.first_index, rows.indptr), shape)
        if vars(self).get("_prepared", [None])[:2] != (id(self.model), shape[1]):
            vectors = machine.vectors.copy()
            vectors.resize(vectors.shape[0], shape[1])
            self._prepared = (
                id(self.model),
                shape[1],
                Scorer(replace(machine, vectors=vectors)),
                self.model,
            )
        return self._prepared[2](rows, Team(thread_count(self.n_jobs)), finish)


class LibsvmClassifier(ClassifierMixin, LibsvmEstimator):
    """A c_svc or nu_svc model. `classes_` is sorted, whatever the order in the file."""

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.model.labels)

    @property
    def _contests(self) -> Contests:
        return self.model.contests

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the class of each row. A tie goes to the class that the file names first."""
        labels = np.array(self.model.labels)
        return self._score(X, lambda scores: labels[self.model.contests.votes(scores).argmax(1)])

    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows as `SVC` does: for the second of two classes, or else for each class."""
        order = np.argsort(self.model.labels)
        if len(order) == 2:
            return self._score(X, lambda scores: scores[:, 0] * (-1 if order[0] else 1))
        return self._score(X, lambda scores: self.model.contests.votes(scores, True)[:, order])


class LibsvmRegressor(RegressorMixin, LibsvmEstimator):
    """An epsilon_svr or nu_svr model."""

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return the estimate for each row."""
        return self._score(X, np.ravel)


class LibsvmOneClass(OutlierMixin, LibsvmEstimator):
    """A one_class model."""

    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Score rows: positive inside."""
        return self._score(X, np.ravel)

    def score_samples(self, X: RowsLike) -> np.ndarray:
        """Score rows without the offset. Lower is more unusual."""
        return self.decision_function(X) - self.model.machine.intercepts

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return 1 for each row inside, and -1 for each on the boundary or outside."""
        return np.where(self.decision_function(X) > 0, 1, -1)


def from_libsvm(model: LibsvmModel) -> LibsvmEstimator:
    """The estimator of a model. Its indices count from 1 unless a 0 occurs, as in data files."""
    first_index = 0 if (sparse.csr_array(model.machine.vectors).indices == 0).any() else 1
    if model.svm_type == "one_class":
        return LibsvmOneClass(model, first_index)
    return (LibsvmClassifier if model.labels else LibsvmRegressor)(model, first_index)
