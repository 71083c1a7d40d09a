"""Margins: the widest one, soft ones, a lift into a third dimension, and overfitting."""

from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from sklearn.datasets import make_circles, make_moons
from study import Study

from leansvm import SVC
from leansvm.report import plot_boundary

BLUE, ORANGE = "#2a6fb0", "#e07b1a"


def main(arguments: list[str] | None = None) -> None:
    study = Study("margins", __doc__, arguments)
    y = np.repeat([-1, 1], 25)
    X = np.random.default_rng(3).normal(scale=0.7, size=(50, 2)) + np.outer(y, [1.5, 1.1])
    widest(study, X, y)
    # One row far on the way to the other class.
    soft(study, np.vstack([X, [-0.1, -0.9]]), np.append(y, 1))
    lift(study)
    overfit(study)


def widest(study: Study, X: np.ndarray, y: np.ndarray) -> None:
    """In each direction, a supporting line touches each class. The SVM finds the widest pair."""

    def touches(degrees: float) -> tuple[np.ndarray, float, float]:
        normal = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        return normal, (X[y < 0] @ normal).max(), (X[y > 0] @ normal).min()

    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    angles = np.linspace(-90, 180, 2701 if study.quick else 27_001)
    widths = np.array([high - low for _, low, high in map(touches, angles)])
    found = {
        f"Trying {len(angles):,} directions": (angles[widths.argmax()], widths.max()),
        "`SVC(C=inf)`": (np.degrees(np.arctan2(*model.coef_[0, ::-1])), model.margin_),
    }
    lines = [
        {"Found by": name, "Direction": f"{angle:.2f}°", "Width": f"{width:.4f}"}
        for name, (angle, width) in found.items()
    ]
    study.table("widest", lines)

    with study.figure("widest", "Supporting lines, and the widest margin", (12, 3.6)) as figure:
        other, curve, best = figure.subplots(1, 3)
        plot_boundary(model, X, y, legend=False, ax=best).set_title(
            f"The widest: {model.margin_:.2f}"
        )
        normal, low, high = touches(np.quantile(angles[widths > 0], 0.15))
        for rows, level, colour in (X[y < 0], low, BLUE), (X[y > 0], high, ORANGE):
            other.scatter(*rows.T, color=colour, linewidths=0)
            other.fill(*rows[ConvexHull(rows).vertices].T, color=colour, alpha=0.15, linewidth=0)
            other.axline(level * normal, level * normal + normal[::-1] * [1, -1], color=colour)
        other.set(xlim=best.get_xlim(), ylim=best.get_ylim(), aspect=1)
        other.set_title(f"Another supporting pair: {high - low:.2f}")
        best.set(xlabel="", ylabel="", aspect=1)
        curve.plot(angles[widths > 0], widths[widths > 0], color="#1c2430")
        curve.plot(*found["`SVC(C=inf)`"], "o", color=ORANGE)
        curve.set(xlabel="Direction in degrees", ylabel="Width", title="Every separating direction")
        for ax in other, curve:
            ax.spines[["top", "right"]].set_visible(False)


def soft(study: Study, X: np.ndarray, y: np.ndarray) -> None:
    """As C grows the margin narrows, until it is the hard one."""
    models = {C: SVC(kernel="linear", C=C).fit(X, y) for C in (0.01, 0.1, 1, 10, 1000, np.inf)}
    lines = [
        {
            "C": f"{C:g}",
            "Width": f"{model.margin_:.3f}",
            "On the margin": model.n_on_margin_[0],
            "Inside it": model.n_inside_margin_[0],
            "Training errors": np.count_nonzero(model.predict(X) != y),
        }
        for C, model in models.items()
    ]
    study.table("soft", lines)
    with study.figure("soft", "Soft margins and the hard one", (12, 3.5)) as figure:
        for ax, C in zip(figure.subplots(1, 3), (0.1, 1, np.inf), strict=True):
            plot_boundary(models[C], X, y, legend=False, ax=ax).set(title=f"C = {C:g}", aspect=1)


def lift(study: Study) -> None:
    """No line parts two rings, but with the squared length as a third feature a plane does."""

    def lifted(X: np.ndarray) -> np.ndarray:
        return np.column_stack([X, (X**2).sum(axis=1)])

    X, y = make_circles(200, noise=0.07, factor=0.45, random_state=0)
    X_test, y_test = make_circles(2000, noise=0.07, factor=0.45, random_state=1)
    line = SVC(kernel="linear").fit(X, y)
    plane = SVC(kernel="linear", C=np.inf).fit(lifted(X), y)
    # The kernel gives the products of lifted rows, so its model is that plane.
    circle = SVC(kernel=lambda A, B: lifted(A) @ lifted(B).T, C=np.inf).fit(X, y)
    models = {
        "Linear, in two dimensions": (line, X_test),
        "Linear, lifted": (plane, lifted(X_test)),
        "The kernel x·x' + ‖x‖²‖x'‖²": (circle, X_test),
    }
    lines = [
        {"Model": name, "Test accuracy": f"{model.score(rows, y_test):.2%}"}
        | {"Support vectors": len(model.support_), "Width": f"{model.margin_:.4f}"}
        for name, (model, rows) in models.items()
    ]
    study.table("rings", lines)

    with study.figure("rings", "Two rings, lifted into a third dimension", (12, 4)) as figure:
        left = plot_boundary(line, X, y, support=False, legend=False, ax=figure.add_subplot(131))
        left.set(title="No line will do", aspect=1)
        space = figure.add_subplot(132, projection="3d", elev=12)
        space.set_title("At the height ‖x‖², a plane does", y=0.98, pad=0)
        space.scatter(*lifted(X).T, c=np.where(y, ORANGE, BLUE), linewidths=0)
        (a, b, c), across = plane.coef_[0], np.meshgrid([-1.2, 1.2], [-1.2, 1.2])
        heights = -(a * across[0] + b * across[1] + plane.intercept_[0]) / c
        space.plot_surface(*across, heights, color="#6b7280", alpha=0.3)
        space.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1], zticks=[0, 0.5, 1])
        right = plot_boundary(circle, X, y, legend=False, ax=figure.add_subplot(133))
        right.set(title="The same model, from above", ylabel="", aspect=1)


def overfit(study: Study) -> None:
    """Training error falls as the kernel gets more flexible, but test error turns back up."""
    moons = (
        *make_moons(120, noise=0.3, random_state=0),
        *make_moons(500 if study.quick else 20_000, noise=0.3, random_state=1),
    )
    X, y, X_test, y_test = study.digits([4, 9])
    digits = X[:2000], y[:2000], X_test, y_test

    kernels: dict[str, dict[str, Any]] = {}
    for p in (1, 3, 12) if study.quick else (1, 2, 3, 5, 8, 12):
        kernels[f"degree {p}"] = {"kernel": "poly", "degree": p, "gamma": 1, "coef0": 1}
    for sigma in (4, 0.5, 0.1) if study.quick else (4, 2, 1, 0.5, 0.25, 0.1):
        kernels[f"sigma {sigma}"] = {"gamma": 1 / (2 * sigma**2)}

    lines = {name: {"Kernel": name} for name in kernels}
    with study.figure("overfit", "Boundaries from too stiff to too supple", (12, 6.6)) as figure:
        shown = ["degree 1", "degree 3", "degree 12", "sigma 4", "sigma 0.5", "sigma 0.1"]
        axes = dict(zip(shown, figure.subplots(2, 3).flat, strict=True))
        for data, (X, y, X_test, y_test) in {"Moons": moons, "4 v 9": digits}.items():
            # In units of the rows' spread, the same kernels suit both sets.
            centre, unit = X.mean(axis=0), X.var(axis=0).sum() ** 0.5
            X, X_test = (X - centre) / unit, (X_test - centre) / unit
            for name, kernel in kernels.items():
                model = SVC(C=10, **kernel).fit(X, y)
                errors = 1 - model.score(X, y), 1 - model.score(X_test, y_test)
                lines[name][f"{data}: training error"] = f"{errors[0]:.1%}"
                lines[name][f"{data}: test error"] = f"{errors[1]:.1%}"
                if data == "Moons" and name in axes:
                    title = "{}: {:.1%} training, {:.1%} test error".format(name, *errors)
                    ax = plot_boundary(model, X, y, support=False, legend=False, ax=axes[name])
                    ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
    study.table("overfit", list(lines.values()))


if __name__ == "__main__":
    main()
