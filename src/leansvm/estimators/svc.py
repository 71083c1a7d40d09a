"""The support vector classifier."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from leansvm.estimators import validation as check
from leansvm.estimators.geometry import record_margins
from leansvm.estimators.kernel_machine import RULES, KernelMachine
from leansvm.estimators.one_vs_one import pair_weights, tally
from leansvm.kernels.rows import as_dense
from leansvm.solvers.formulations import classification
from leansvm.solvers.problem import Problem, Solution, Status

_RULES = RULES | {
    "C": check.number(lambda value: value > 0, "a positive number or infinity"),
    "class_weight": check.CLASS_WEIGHT,
    "decision_function_shape": check.one_of("ovr", "ovo"),
    "break_ties": check.FLAG,
    "probability": check.Rule(
        lambda value: not value, "False; CalibratedClassifierCV(SVC()) gives probabilities"
    ),
}


class SVC(ClassifierMixin, KernelMachine):
    """Support vector classifier, a replacement for `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. `float("inf")` asks for the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of rows and returns their kernel matrix.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (features * weighted variance of X), and "auto" is 1 / features.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest optimality gap to accept.
    class_weight : dict or "balanced", optional
        Multiplies C for each class. "balanced" gives all classes the same total weight.
    verbose : bool, default=False
        Show a progress bar on standard error.
    max_iter : int, default=-1
        The most solver steps for each pair of classes. With -1 only a hopeless fit is cut short.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With many classes, return a score for each class or for each pair.
    break_ties : bool, default=False
        Settle tied votes by `decision_function`, not for the first class.
    warm_start : bool, default=False
        Start from the last fit's coefficients, matched to the rows by position.
    n_jobs : int, optional
        Threads. By default, all cores that the process may use. The result does not depend on it.
    shrinking, cache_size, random_state, probability
        Accepted as in scikit-learn. The first three have no effect; the last has to be False.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, coef_, \
intercept_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    gamma_ : float
        The value of gamma that was used.
    optimality_gap_ : float
        The largest violation of the optimality conditions, over all rows and pairs of classes.
    n_passes_ : float
        Kernel values computed, in units of one pass of all rows against the support vectors.
    margin_ : float, or an array with an entry for each pair of classes
        The width of the margin, 2 / ||w||, in the kernel's feature space.
    n_on_margin_, n_inside_margin_ : array with an entry for each pair of classes
        The counts of support vectors with coefficients below their bound, and at it.

    Examples
    --------
    >>> from leansvm import SVC
    >>> model = SVC(kernel="linear").fit([[0, 0], [0, 1], [2, 0], [2, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5, 3], [1.5, 3]]).tolist()
    ['a', 'b']
    >>> round(model.margin_, 6)
    2.0
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight has the effect of repeating it that many times."""
        check.check_parameters(self, _RULES)
        previous = self._previous_coefficients()
        with check.all_or_nothing(self):
            X, y = self._training_data(X, y)
            weights = check.row_weights(sample_weight, len(y))
            labels = check.encode_labels(y, weights, self.class_weight)
            self.classes_, self.class_weight_ = labels.classes, labels.class_weights
            gram = self._gram(X, weights)

            weights = weights * labels.class_weights[labels.codes]
            members = [
                np.flatnonzero((labels.codes == code) & (weights > 0))
                for code in range(len(labels.classes))
            ]
            problems = [
                self._problem(members[first], members[second], weights, previous, pair)
                for pair, (first, second) in enumerate(self._pairs())
            ]
            solutions = self._solve(gram, problems)
            support = self._lay_out(labels.codes, problems, solutions)
            if sparse.issparse(X) and not callable(self.kernel):
                self.dual_coef_ = sparse.csr_matrix(self.dual_coef_)
            self._record(X, support, solutions)
        return self

    def _pairs(self) -> list[tuple[int, int]]:
        """The positive and the negative class of each problem."""
        classes = len(self.classes_)
        return [(1, 0)] if classes == 2 else list(combinations(range(classes), 2))

    def _previous_coefficients(self) -> tuple[np.ndarray, sparse.csc_array] | None:
        if self.warm_start and hasattr(self, "support_"):
            return self.support_, self._weights().tocsc()
        return None

    def _problem(
        self,
        positive: np.ndarray,
        negative: np.ndarray,
        weights: np.ndarray,
        previous: tuple[np.ndarray, sparse.csc_array] | None,
        pair: int,
    ) -> Problem:
        rows = np.concatenate([positive, negative])
        signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
        guess = None
        if previous is not None and pair < previous[1].shape[1]:
            support, columns = previous
            entries = slice(*columns.indptr[pair : pair + 2])
            used = support[columns.indices[entries]]
            guess = np.bincount(used, columns.data[entries], minlength=len(weights))[rows]
        return classification(rows, signs, self.C * weights[rows], guess)

    def _lay_out(
        self, codes: np.ndarray, problems: list[Problem], solutions: list[Solution]
    ) -> np.ndarray:
        """Set the attributes that depend on the classes, and return the support."""
        used = np.zeros(len(codes), bool)
        fills = []
        for pair, problem, solution in zip(self._pairs(), problems, solutions, strict=True):
            if self.C == np.inf and solution.status is Status.DIVERGED:
                first, second = self.classes_[sorted(pair)].tolist()
                raise ValueError(
                    f"The classes {first!r} and {second!r} cannot be separated with this kernel, "
                    "so there is no hard margin. Use a finite C."
                )
            kept = solution.coefficients != 0
            used[problem.rows[kept]] = True
            fills.append(solution.coefficients[kept] / (problem.lower + problem.upper)[kept])
        support = np.flatnonzero(used)
        support = support[np.argsort(codes[support], kind="stable")]
        places = np.empty(len(codes), np.int64)
        places[support] = np.arange(len(support))

        self.dual_coef_ = np.zeros((len(self.classes_) - 1, len(support)))
        for pair, problem, solution in zip(self._pairs(), problems, solutions, strict=True):
            kept = solution.coefficients != 0
            rows = problem.rows[kept]
            lines = np.where(codes[rows] == min(pair), max(pair) - 1, min(pair))
            self.dual_coef_[lines, places[rows]] = solution.coefficients[kept]
        self.n_support_ = np.bincount(codes[support], minlength=len(self.classes_)).astype(np.int32)
        record_margins(self, (solution.squared_norm for solution in solutions), fills)
        return support

    def _weights(self) -> sparse.csr_array:
        return pair_weights(as_dense(self.dual_coef_), self.n_support_)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows. With two classes, a positive score stands for the second."""

        def shape(scores: np.ndarray) -> np.ndarray:
            if len(self.classes_) == 2:
                return scores[:, 0]
            if self.decision_function_shape == "ovo":
                return scores
            return tally(np.ascontiguousarray(scores), len(self.classes_), True)

        return self._score(X, shape)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def choose(scores: np.ndarray) -> np.ndarray:
            if len(self.classes_) == 2:
                return self.classes_.take(scores[:, 0] >= 0)
            votes = tally(np.ascontiguousarray(scores), len(self.classes_), bool(self.break_ties))
            return self.classes_.take(votes.argmax(axis=1))

        return self._score(X, choose)
