"""The hard margin, and the geometry that models report."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.scorer import optimality_gap
from leansvm import SVC


def rings(inner, outer, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([inner * circle, outer * circle]), np.repeat([0, 1], count)


@pytest.mark.parametrize("count", [12, 2000])
def test_lifted_rings_are_parted_by_a_level_plane(count):
    X, y = rings(1, 2, count)
    lifted = np.column_stack([X, np.sum(X**2, axis=1)])
    model = SVC(kernel="linear", C=np.inf, tol=1e-7).fit(lifted, y)
    assert model.margin_ == pytest.approx(3)
    np.testing.assert_allclose(model.coef_, [[0, 0, 2 / 3]], atol=1e-6)
    assert model.intercept_ == pytest.approx([-5 / 3])
    assert model.n_inside_margin_ == 0 and model.n_on_margin_ == len(model.support_)


def test_the_margin_of_a_kernel_is_in_its_feature_space():
    two = SVC(gamma=0.3, C=np.inf).fit([[0.0], [2.0]], [0, 1])
    assert two.margin_ == pytest.approx(np.sqrt(2 - 2 * np.exp(-0.3 * 4)))
    # (x.z)^2 lifts a ring of radius r to a circle at the height r^2 / sqrt(2).
    squared = SVC(kernel="poly", degree=2, gamma=1, C=np.inf).fit(*rings(1, 2, 40))
    assert squared.margin_ == pytest.approx(3 / np.sqrt(2))


def test_soft_margins_and_counts_follow_from_the_coefficients():
    X = np.random.default_rng(0).normal(size=(4000, 4))
    y = X[:, 0] + X[::-1, 1] / 2 > 0
    model = SVC(gamma=0.2, C=2).fit(X, y)
    b = model.dual_coef_[0]
    squared_norm = b @ rbf_kernel(model.support_vectors_, gamma=0.2) @ b
    assert model.margin_ == pytest.approx(2 / np.sqrt(squared_norm), rel=1e-4)
    assert model.n_inside_margin_ == np.sum(np.abs(b) == 2) > model.n_on_margin_
    assert model.n_inside_margin_ + model.n_on_margin_ == len(b)


@given(st.integers(0, 10**6), st.integers(4, 900), st.integers(1, 8), st.floats(0, 0.05))
def test_a_hard_margin_exists_exactly_if_a_linear_programme_finds_a_plane(seed, rows, width, noise):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    scores = X[:, 0] + noise * random.normal(size=rows)
    signs = np.where(scores > np.median(scores), 1.0, -1.0)
    sides = -signs[:, None] * np.column_stack([X, np.ones(rows)])
    plane = optimize.linprog(np.zeros(width + 1), sides, -np.ones(rows), bounds=(None, None))
    model = SVC(kernel="linear", C=np.inf)
    if plane.success:
        assert optimality_gap(model.fit(X, signs), X, signs) <= 2e-3
        assert model.margin_ >= 0.99 * 2 / np.linalg.norm(plane.x[:-1])
    else:
        with pytest.raises(ValueError, match=r"cannot be separated.*finite C"):
            model.fit(X, signs)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
def test_one_row_in_both_classes_cannot_be_separated(kernel):
    X = np.random.default_rng(0).normal(size=(1500, 5))
    X[1], y = X[0], X[:, 0] > 0
    y[:2] = False, True
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel=kernel, C=np.inf).fit(rbf_kernel(X) if kernel == "precomputed" else X, y)


def test_the_error_names_the_classes_that_overlap():
    iris = load_iris()
    with pytest.raises(ValueError, match="'versicolor' and 'virginica'"):
        SVC(kernel="linear", C=np.inf).fit(iris.data, iris.target_names[iris.target])
