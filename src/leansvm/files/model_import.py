"""Estimators that predict from a LIBSVM model as svm-predict does.

They are not `SVC` and its kin, because the file has no width, no training parameters and no row
numbers, and because the order of its labels settles tied votes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, gen_batches

from leansvm.estimators import validation as check
from leansvm.estimators.one_vs_one import pair_weights, tally
from leansvm.files.libsvm_model import LibsvmModel
from leansvm.kernels.expansion import Expansion
from leansvm.kernels.gram import Kernel
from leansvm.kernels.matrices import as_dense, well_formed
from leansvm.kernels.threads import Team, thread_count

# Numbers held for one batch of rows being scored.
_BATCH = 2**22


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
        model = self.model
        facts = f"{model.svm_type}, {model.kernel}, {model.vectors.shape[0]} support vectors"
        return f"{type(self).__name__}({facts}, first_index={self.first_index})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> None:
        """Refuse: the file does not hold the parameters of training."""
        raise TypeError(
            "A LIBSVM model file does not keep C, nu or epsilon, so it cannot be refitted."
        )

    @property
    def n_features_in_(self) -> int:
        return self.model.vectors.shape[1] - self.first_index

    @property
    def support_vectors_(self) -> sparse.csr_array:
        return self._in_class_order[0][:, self.first_index :]

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._in_class_order[1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._in_class_order[2]

    @property
    def n_support_(self) -> np.ndarray:
        counts = self.model.counts or [self.model.vectors.shape[0]]
        return np.array(counts, np.int32)[np.argsort(self.model.labels or [0])]

    @property
    def coef_(self) -> np.ndarray:
        if self.model.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        _, coefficients, _ = self._in_class_order
        weights = (
            pair_weights(coefficients, self.n_support_) if self.model.labels else coefficients.T
        )
        return as_dense(weights.T @ self.support_vectors_)

    @property
    def _in_class_order(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """The vectors, coefficients and intercepts, with the order and the signs of `SVC`."""
        model = self.model
        if not model.labels:
            return model.vectors, model.coefficients, -model.rho
        order, count = np.argsort(model.labels), len(model.labels)
        owners = np.repeat(np.arange(count), model.counts)
        rows = np.argsort(np.argsort(order)[owners], kind="stable")
        # A coefficient favours its vector's class, and a pair's score the class that comes first.
        lines = np.arange(count - 1)[:, None]
        ranks = np.argsort(order)[owners[rows]]
        rivals = order[lines + (lines >= ranks)]
        own = model.coefficients[rivals - (rivals > owners[rows]), rows]
        own = own * np.where((rivals > owners[rows]) == (lines >= ranks), 1, -1)
        rho = np.zeros((count, count))
        rho[np.triu_indices(count, 1)] = model.rho
        intercepts = (rho.T - rho)[np.ix_(order, order)][np.triu_indices(count, 1)]
        sign = -1 if count == 2 else 1
        return model.vectors[rows], sign * own, sign * intercepts

    def _score(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Pass LIBSVM's decision values through `finish`, a batch of rows at a time."""
        first = check.number(lambda value: value in (0, 1), "0 or 1")
        check.check_parameters(self, {"first_index": first, "n_jobs": check.JOBS})
        X = check_array(well_formed(X), accept_sparse="csr", ensure_min_features=0, input_name="X")
        # Sparse rows may just lack the last features. An array that does is the wrong array.
        if not sparse.issparse(X) and X.shape[1] < self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but the model uses at least {self.n_features_in_}."
            )
        if vars(self).get("_prepared", [None])[0] is not self.model:
            self._prepared = self.model, _summation(self.model)
        size = _BATCH // (X.size // X.shape[0] + len(self.model.rho) + 1) + 1
        return np.concatenate(
            [finish(self._outputs(X[rows])) for rows in gen_batches(X.shape[0], size)]
        )

    def _outputs(self, X: Any) -> np.ndarray:
        rows, width = sparse.csr_array(X, dtype=np.float64), self.model.vectors.shape[1]
        shape = rows.shape[0], max(width, rows.shape[1] + self.first_index)
        rows = sparse.csr_array((rows.data, rows.indices + self.first_index, rows.indptr), shape)
        sums = self._prepared[1](rows[:, :width], Team(thread_count(self.n_jobs)))
        if self.model.kernel == "rbf":
            # Features that no support vector has add the same to every squared distance.
            sums *= np.exp(-self.model.gamma * rows[:, width:].power(2).sum(axis=1))[:, None]
        if not np.isfinite(sums).all():
            raise ValueError("The kernel overflows on these rows. Are they scaled as in training?")
        return sums - self.model.rho


def _summation(model: LibsvmModel) -> Callable[[Any, Team], np.ndarray]:
    """The function from rows to outputs before rho is taken off."""
    if not model.coefficients.size:
        return lambda X, team: np.zeros((X.shape[0], len(model.rho)))
    weights = model.weights()
    if model.kernel in ("linear", "precomputed"):
        columns = model.vectors.T @ weights
        return lambda X, team: (X @ columns).toarray()
    kernel = Kernel(model.kernel, model.gamma, model.coef0, model.degree)
    return Expansion(kernel, model.vectors, weights, error=0.0)


class LibsvmClassifier(ClassifierMixin, LibsvmEstimator):
    """A c_svc or nu_svc model. `classes_` is sorted, whatever the order in the file."""

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.model.labels)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row. A tie goes to the class that the file names first."""
        labels = np.array(self.model.labels)
        return self._score(X, lambda scores: labels[tally(scores, len(labels), False).argmax(1)])

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows as `SVC` does: for the second of two classes, or else for each class."""
        order = np.argsort(self.model.labels)
        if len(order) == 2:
            return self._score(X, lambda scores: scores[:, 0] * (1 if order[0] else -1))
        return self._score(X, lambda scores: tally(scores, len(order), True)[:, order])


class LibsvmRegressor(RegressorMixin, LibsvmEstimator):
    """An epsilon_svr or nu_svr model."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the estimate for each row."""
        return self._score(X, np.ravel)


class LibsvmOneClass(OutlierMixin, LibsvmEstimator):
    """A one_class model."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows: positive inside."""
        return self._score(X, np.ravel)

    def score_samples(self, X: Any) -> np.ndarray:
        """Score rows without the offset. Lower is more unusual."""
        return self.decision_function(X) + self.model.rho

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for each row inside, and -1 for each on the boundary or outside."""
        return np.where(self.decision_function(X) > 0, 1, -1)


def from_libsvm(model: LibsvmModel) -> LibsvmEstimator:
    """The estimator of a model. Its indices count from 1 unless a 0 occurs, as in data files."""
    first_index = 0 if (model.vectors.indices == 0).any() else 1
    if model.svm_type == "one_class":
        return LibsvmOneClass(model, first_index)
    return (LibsvmClassifier if model.labels else LibsvmRegressor)(model, first_index)
