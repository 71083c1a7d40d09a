"""Every contestant behind one interface.

Each imports its library on first use, in its own process, so that no library can affect
another and the optional ones may be absent. Parameters are leansvm's, and "estimator" among them
names a class other than SVC.
"""

import logging
import platform
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from logging.handlers import BufferingHandler
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier

import leansvm
from benchmarks.scorer import dense

type Parameters = dict[str, Any]
CACHE_MEGABYTES = 4096
ATTRIBUTES = (
    *("C", "alpha", "kernel", "degree", "coef0", "gamma_", "_gamma", "class_weight_", "classes_"),
    *("support_", "dual_coef_", "intercept_", "coef_", "n_passes_", "cv_results_"),
)
LIBSVM_TYPES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")  # in the order of its option -s
LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid")  # and of -t


def peer_model(library: Any, parameters: Parameters) -> Any:
    """Build the equal of a leansvm estimator from a module like `sklearn.svm`."""
    settings = dict(parameters)
    name, scheme = settings.pop("estimator", "SVC"), settings.pop("multi_class", "ovo")
    if name == "SVCCV":
        grid = {"C": settings.pop("Cs"), "gamma": settings.pop("gammas")}
        return GridSearchCV(peer_model(library, settings), grid)
    if name.startswith("Linear"):
        return getattr(library, name)(random_state=0, **settings)
    model = getattr(library, name)(cache_size=CACHE_MEGABYTES, **settings)
    return OneVsRestClassifier(model) if scheme == "ovr" else model


class Contestant:
    """An estimator with scikit-learn's interface. Only `fit` and `predict` are timed."""

    library = "sklearn"
    warm_up_rows = 200
    model: Any

    def convert(self, X: Any, y: np.ndarray) -> Any:
        """Put rows and labels in the contestant's own format."""
        return X, y

    def fit(self, rows: Any) -> None:
        self.model.fit(*rows)

    def predict(self, rows: Any) -> np.ndarray:
        return self.model.predict(rows[0])

    def solution(self) -> SimpleNamespace:
        """Return the fitted attributes, free of the library that made them."""
        names = [name for name in ATTRIBUTES if hasattr(self.model, name)]
        return SimpleNamespace(**{name: getattr(self.model, name) for name in names})

    def note(self) -> str:
        """Say what a reader must know to judge the times."""
        return ""


class Lean(Contestant):
    library = "leansvm"
    warm_up_rows = 10_000  # enough to load the compiled code that large problems use

    def __init__(self, parameters: Parameters) -> None:
        settings = dict(parameters)
        name = settings.pop("estimator", "L1SVC" if "alpha" in settings else "SVC")
        self.model = getattr(leansvm, name)(**settings)


class ScikitLearn(Contestant):
    def __init__(self, parameters: Parameters) -> None:
        self.model = peer_model(svm, parameters)

    def adopt(self, solution: SimpleNamespace, X: Any, y: np.ndarray) -> None:
        """Take another contestant's model, to predict without a fit that takes minutes."""
        classes, firsts = np.unique(y, return_index=True)
        examples = firsts.repeat(2)  # with one row a class, it warns of a regression problem
        model = self.model.set_params(gamma=solution.gamma_).fit(X[examples], y[examples])
        orientation = -1 if len(classes) == 2 else 1
        coefficients = np.ascontiguousarray(orientation * dense(solution.dual_coef_))
        model._dual_coef_ = _with_stored_zeros(coefficients) if sparse.issparse(X) else coefficients
        model._intercept_ = orientation * solution.intercept_
        model.support_ = solution.support_.astype(np.int32)
        model.support_vectors_ = X[solution.support_].astype(float)
        model._n_support = np.unique(y[solution.support_], return_counts=True)[1].astype(np.int32)


class Intelex(Contestant):
    library = "sklearnex.svm"

    def __init__(self, parameters: Parameters, dtype: type) -> None:
        import sklearnex.svm  # importing the classes leaves scikit-learn unpatched

        self.model, self.dtype = peer_model(sklearnex.svm, parameters), dtype
        # Only its log tells when it hands a call to scikit-learn.
        self.log = BufferingHandler(capacity=10**9)
        logger = logging.getLogger("sklearnex")
        logger.handlers, logger.propagate = [self.log], False
        logger.setLevel(logging.INFO)

    def convert(self, X: Any, y: np.ndarray) -> Any:
        return X.astype(self.dtype, copy=False), y

    def note(self) -> str:
        calls = [record.getMessage() for record in self.log.buffer]
        accelerated = calls and all("running accelerated version" in call for call in calls)
        return "" if accelerated else "fell back to scikit-learn"


class Libsvm(Contestant):
    library = "libsvm.svmutil"

    def __init__(self, parameters: Parameters) -> None:
        from libsvm import svmutil

        self.api, self.settings = svmutil, peer_model(svm, parameters)
        self.type = LIBSVM_TYPES.index(type(self.settings).__name__)
        self.classifies = is_classifier(self.settings)

    def convert(self, X: Any, y: np.ndarray) -> Any:
        # LIBSVM numbers classes as they first appear; sorting gives scikit-learn's order.
        order = np.argsort(y, kind="stable") if self.classifies else np.arange(len(y))
        classes, labels = np.unique(y, return_inverse=True) if self.classifies else (None, y)
        gamma = self.settings.gamma
        if gamma == "scale":
            variance = X.power(2).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
            gamma = 1 / (X.shape[1] * variance)
        problem = self.api.svm_problem(labels[order], sparse.csr_matrix(X)[order])
        return SimpleNamespace(problem=problem, order=order, classes=classes, gamma=gamma)

    def fit(self, rows: Any) -> None:
        given = self.settings.get_params()
        flags = {"C": "c", "nu": "n", "epsilon": "p", "tol": "e", "degree": "d", "coef0": "r"}
        options = " ".join(
            f"-{flag} {given[name]}" for name, flag in flags.items() if name in given
        )
        options += f" -s {self.type} -t {LIBSVM_KERNELS.index(given['kernel'])} -g {rows.gamma}"
        self.model = self.api.svm_train(rows.problem, f"{options} -m {CACHE_MEGABYTES} -q")
        self.rows = rows

    def predict(self, rows: Any) -> np.ndarray:
        predict, nodes = self.api.libsvm.svm_predict, rows.problem.x
        labels = np.empty(len(rows.order))
        labels[rows.order] = [predict(self.model, nodes[row]) for row in range(len(labels))]
        return self.rows.classes[labels.astype(int)] if self.classifies else labels

    def solution(self) -> SimpleNamespace:
        support = self.rows.order[np.array(self.model.get_sv_indices()) - 1]
        if not self.classifies:
            return SimpleNamespace(support_=support)
        count = len(self.rows.classes)
        orientation = -1 if count == 2 else 1
        return SimpleNamespace(
            **self.settings.get_params(),
            gamma_=self.rows.gamma,
            classes_=self.rows.classes,
            class_weight_=np.ones(count),
            support_=support,
            dual_coef_=orientation * np.array(self.model.get_sv_coef()).T,
            intercept_=-orientation * np.array(self.model.rho[: count * (count - 1) // 2]),
        )


class Liblinear(Contestant):
    def __init__(self, parameters: Parameters, passes: int) -> None:
        settings = {name: parameters[name] for name in {"C", "tol"} & set(parameters)}
        self.model = svm.LinearSVC(loss="hinge", max_iter=passes, random_state=0, **settings)

    def note(self) -> str:
        passes = self.model.n_iter_
        return f"not converged after {passes:,} passes" if passes >= self.model.max_iter else ""


class L1Programme(Contestant):
    """A general solver given the binary L1 problem, with labels -1 and 1."""

    def __init__(self, parameters: Parameters) -> None:
        self.model = SimpleNamespace(**parameters)

    def predict(self, rows: Any) -> np.ndarray:
        return np.where(rows[0] @ self.model.coef_ + self.model.intercept_ > 0, 1, -1)


class Highs(L1Programme):
    """The whole dual, with a column for each row and a constraint for each feature."""

    library = "highspy"

    def __init__(self, parameters: Parameters, **options: str) -> None:
        super().__init__(parameters)
        self.options = {"output_flag": False, **options}

    def convert(self, X: Any, y: np.ndarray) -> Any:
        with_ones = sparse.hstack([sparse.csr_array(X), np.ones((len(y), 1))])
        return X, sparse.csr_array(sparse.diags_array(y.astype(float)) @ with_ones)

    def fit(self, rows: Any) -> None:
        import highspy

        signed = rows[1]
        count, width = signed.shape
        limits = np.append(np.full(width - 1, self.model.alpha * count), 0.0)
        solver = highspy.Highs()
        for option, value in self.options.items():
            solver.setOptionValue(option, value)
        solver.addRows(width, -limits, limits, 0, [], [], [])
        ones, matrix = np.ones(count), (signed.nnz, signed.indptr, signed.indices, signed.data)
        solver.addCols(count, -ones, np.zeros(count), ones, *matrix)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            raise RuntimeError(f"HiGHS ended with {solver.getModelStatus()}")
        prices = -np.array(solver.getSolution().row_dual)
        self.model.coef_, self.model.intercept_ = prices[:-1], prices[-1]


class Cvxpy(L1Programme):
    """The primal, as a user would write it, with cvxpy's default solver."""

    library = "cvxpy"

    def fit(self, rows: Any) -> None:
        import cvxpy

        X, y = rows
        w, b = cvxpy.Variable(X.shape[1]), cvxpy.Variable()
        loss = cvxpy.sum(cvxpy.pos(1 - cvxpy.multiply(y, X @ w + b))) / len(y)
        self.problem = cvxpy.Problem(cvxpy.Minimize(loss + self.model.alpha * cvxpy.norm1(w)))
        self.problem.solve()
        self.model.coef_, self.model.intercept_ = w.value, b.value

    def note(self) -> str:
        return f"{self.problem.solver_stats.solver_name}, {self.problem.status}"


CONTESTANTS = {
    "leansvm": partial(Lean),
    "intelex-float32": partial(Intelex, dtype=np.float32),
    "intelex-float64": partial(Intelex, dtype=np.float64),
    "libsvm": partial(Libsvm),
    "scikit-learn": partial(ScikitLearn),
    "liblinear": partial(Liblinear, passes=10**6),
    "liblinear-1000": partial(Liblinear, passes=1000),
    "highs-simplex": partial(Highs, solver="simplex", presolve="off"),
    "highs-ipm": partial(Highs, solver="ipm", presolve="off"),
    "highs-default": partial(Highs),
    "cvxpy": partial(Cvxpy),
}
PEERS = [name for name in CONTESTANTS if name != "leansvm"]


def has_build(name: str) -> bool:
    """Whether a peer is made for this processor. Intel's is for x86, on Linux and Windows."""
    x86 = platform.machine().lower() in ("x86_64", "amd64") and sys.platform != "darwin"
    return x86 or CONTESTANTS[name].func is not Intelex


def chosen_peers(choice: str | None, wanted: Iterable[str] = PEERS) -> list[str]:
    """The `wanted` peers that a comma-separated `choice` names, or else all that have a build.

    Exit if one does not import, since ratios without it would be inflated.
    """
    names = [*filter(has_build, PEERS)] if choice is None else choice.split(",")
    if unknown := set(names) - {*PEERS, "none"}:
        sys.exit(f"Unknown peers: {', '.join(sorted(unknown))}")
    names = [name for name in wanted if name in names]
    for library in sorted({CONTESTANTS[name].func.library for name in names}):
        # A package may install and still lack its binaries. Importing it here could affect others.
        trial = subprocess.run([sys.executable, "-c", f"import {library}"], capture_output=True)
        if trial.returncode:
            peers = [name for name in names if CONTESTANTS[name].func.library == library]
            cause = trial.stderr.decode().strip().rpartition("\n")[2]
            sys.exit(
                f"Cannot run {' or '.join(peers)} ({cause}). Install '.[benchmark]' on Python "
                "3.14, or name the peers that you want with --peers."
            )
    return names


def _with_stored_zeros(array: np.ndarray) -> sparse.csr_matrix:
    """Store every cell, as scikit-learn reads sparse coefficients as a full table."""
    matrix = sparse.csr_matrix(np.ones_like(array))
    matrix.data = array.ravel()
    return matrix
