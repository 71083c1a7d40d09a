"""Ten digits: kernels, many classes and PCA, and then shifted support vectors.

Every choice is made by cross-validation on training rows. Test rows only score the result.
"""

import time
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import shift
from sklearn.base import clone
from sklearn.decomposition import PCA
from study import Study

from leansvm import SVC, SVCCV
from leansvm.report import plot_confusion, plot_grid, plot_images, plot_pca_sizes

SEARCHED_ROWS = 10_000
SCHEMES = {"ovo": "one-vs-one", "ovr": "one-vs-rest"}


class Run(NamedTuple):
    pca: PCA
    model: SVC
    search_error: float
    test_error: float
    seconds: float

    def line(self) -> dict[str, str]:
        return {
            "C": f"{self.model.C:g}",
            "Cross-validated error": f"{self.search_error:.2%}",
            "Test error": f"{self.test_error:.2%}",
            "Support vectors": f"{len(self.model.support_):,}",
        }


def main(arguments: list[str] | None = None) -> None:
    study = Study("ten-digits", __doc__, arguments)
    X, y, X_test, y_test = study.digits()
    X, X_test = X / X.max(), X_test / X.max()
    sizes, usual = ([5, 20], 20) if study.quick else ([10, 20, 30, 40, 50, 100, 200], 50)
    pcas = {size: PCA(size, svd_solver="covariance_eigh").fit(X) for size in sizes}
    costs, folds = ([1, 10], 2) if study.quick else ([0.01, 0.1, 1, 10, 100], 5)
    searched = np.random.default_rng(0).permutation(len(y))[:SEARCHED_ROWS]

    def run(size: int, scheme: str, gamma: Any = "knn", degree: int = 3, **kernel: Any) -> Run:
        pca = pcas[size]
        rows, shared = pca.transform(X), {"multi_class": scheme, **kernel}
        search = SVCCV(costs, [gamma], [degree], folds, refit=False, **shared)
        search.fit(rows[searched], y[searched])
        # Processor time depends less than the clock on what else the machine does.
        start = time.process_time()
        model = SVC(**search.best_params_, **shared).fit(rows, y)
        seconds = time.process_time() - start
        error = 1 - model.score(pca.transform(X_test), y_test)
        return Run(pca, model, 1 - search.best_score_, error, seconds)

    # With x in units of its root mean square length, x.x' and the 1 are of one size.
    unit = {"gamma": 1 / pcas[usual].explained_variance_.sum(), "coef0": 1}
    kernels: dict[str, dict[str, Any]] = {"linear": {"kernel": "linear"}}
    for p in [2] if study.quick else [2, 3, 4, 5]:
        kernels[f"polynomial, p = {p}"] = {"kernel": "poly", "degree": p, **unit}
    kernels["Gaussian"] = {}
    gaussian = {(size, scheme): run(size, scheme) for size in sizes for scheme in SCHEMES}
    lines: list[dict[str, Any]] = []
    for name, kernel in kernels.items():
        for scheme, words in SCHEMES.items():
            result = run(usual, scheme, **kernel) if kernel else gaussian[usual, scheme]
            lines.append({"Kernel": name, "Classes": words, **result.line()})
    study.table("kernels", lines)

    lines = [
        {"Components": size, "Classes": SCHEMES[scheme], "Sigma": f"{sigma(each.model):.2f}"}
        | each.line()
        for (size, scheme), each in gaussian.items()
    ]
    study.table("sizes", lines)
    with study.figure("sizes", "Test error and time against PCA size", (10, 3.8)) as figure:
        for ax, (scheme, words) in zip(figure.subplots(1, 2), SCHEMES.items(), strict=True):
            runs = [gaussian[size, scheme] for size in sizes]
            errors, seconds = [r.test_error for r in runs], [r.seconds for r in runs]
            plot_pca_sizes(sizes, errors, seconds, error_name="Test error", ax=ax).set_title(words)

    rows = pcas[usual].transform(X[searched])
    by_neighbours = SVC(gamma="knn").fit(rows, y[searched]).gamma_
    gammas = by_neighbours * 2.0 ** np.arange(-3, 3)
    search = SVCCV(costs, gammas, cv=folds, refit=False).fit(rows, y[searched])
    with study.figure("grid", "Cross-validated accuracy for C and gamma", (6.4, 3.8)) as figure:
        ax = plot_grid(search.cv_results_, ax=figure.subplots())
        ax.set_title(f"The neighbours' rule gives gamma = {by_neighbours:.3g}", fontsize="medium")

    best = min(gaussian.values(), key=lambda each: each.search_error)
    shift_and_retrain(study, best, X, y, X_test, y_test)


def shift_and_retrain(
    study: Study, best: Run, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, y_test: np.ndarray
) -> None:
    """Train on the support vectors and their copies, moved by a pixel in all eight directions."""
    shape, support = study.shape, best.model.support_
    images = X[support].reshape(-1, *shape)
    moves = [(0, down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    moved = (shift(images, move, order=0).reshape(len(images), -1) for move in moves)
    rows = np.concatenate([best.pca.transform(each) for each in moved])
    model = clone(best.model).set_params(gamma=best.model.gamma_)
    model.fit(rows, np.tile(y[support], len(moves)))

    test_rows, lines = best.pca.transform(X_test), []
    for name, fitted in {"All rows": best.model, "Shifted support vectors": model}.items():
        predicted = fitted.predict(test_rows)
        wrong = predicted != y_test
        lines.append(
            {
                "Trained on": name,
                "Model": f"{rows.shape[1]} components, {SCHEMES[model.multi_class]}",
                "Rows": f"{fitted.shape_fit_[0]:,}",
                "Support vectors": f"{len(fitted.support_):,}",
                "Test error": f"{wrong.mean():.2%}",
            }
        )
    study.table("shifts", lines)
    with study.figure("mistakes", "The last model's mistakes", (10.5, 4)) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[1, 1.15])
        plot_confusion(y_test, predicted, ax=left)
        if wrong.any():
            plot_images(X_test[wrong], y_test[wrong], shape, ax=right).set_ylabel("True class")


def sigma(model: SVC) -> float:
    return (2 * model.gamma_) ** -0.5


if __name__ == "__main__":
    main()
