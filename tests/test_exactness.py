"""The optimality conditions, recomputed in float64 by code that shares nothing with the solver."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.scorer import optimality_gap, score
from leansvm import SVC
from leansvm.files import read
from leansvm.solvers.newton import newton
from leansvm.solvers.problem import survey_groups


def assert_exact(model, X, y, weights=None):
    model.fit(X, y, weights)
    gap = optimality_gap(model, X, y, weights, slack=0.0 if weights is None else 1e-15)
    assert gap <= 1.1 * model.tol
    assert model.optimality_gap_ == pytest.approx(gap, abs=0.1 * model.tol)


def noisy(rows, features=6, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    return X, X[:, 0] * X[:, -1] + X[:, 0] + random.normal(size=rows) / 2 > 0


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([4, 30, 250, 1500]),
    features=st.integers(1, 40),
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    C=st.sampled_from([1e-4, 0.1, 1, 100, 1e4]),
    tol=st.sampled_from([1e-2, 1e-3, 1e-6]),
    flaw=st.sampled_from(["none", "units", "repeats", "sparse", "weights"]),
)
def test_random_problems(seed, rows, features, kernel, C, tol, flaw):
    X, y = noisy(rows, features, seed)
    y[:2] = False, True
    random = np.random.default_rng(seed)
    if flaw == "units":
        X *= 10 ** random.uniform(-2, 1.5, features)
    X = {"repeats": X.round(), "sparse": sparse.csr_array(X * (X > 1))}.get(flaw, X)
    weights = 10 ** random.uniform(-2, 1, rows) if flaw == "weights" else None
    assert_exact(SVC(kernel=kernel, C=C, tol=tol), X, y, weights)


@pytest.mark.parametrize(
    "settings",
    [{}, {"C": 1e4}, {"tol": 1e-8}, {"gamma": 5}, {"kernel": "poly"}, {"kernel": "linear"}],
    ids=str,
)
def test_rows_enough_for_nested_rounds(settings):
    X, y = noisy(10_000, 3)
    order = np.argsort(y)
    assert_exact(SVC(**settings), X[order], y[order])


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
@pytest.mark.parametrize(
    "settings",
    [
        {"C": 1e6},
        {"gamma": "auto"},
        {"kernel": "linear"},
        {"kernel": "linear", "C": 100},
        {"kernel": "poly", "C": 1e4},
    ],
    ids=str,
)
def test_unscaled_data(load, settings):
    assert_exact(SVC(**settings), *load(return_X_y=True))


def test_outliers_that_float32_cannot_place():
    X, y = noisy(6000)
    X[:40] += 300
    assert_exact(SVC(gamma=0.2, C=10), X, y)


def test_outliers_that_dwarf_the_other_kernel_values():
    X, y = noisy(1000, 2)
    X[:3] *= 300
    assert_exact(SVC(kernel="poly", coef0=1, C=1e4, tol=0.1), X, y)


def test_one_row_of_a_class_among_many():
    X, _ = noisy(20_000)
    assert_exact(SVC(C=100), X, np.arange(20_000) == 12_345)


@pytest.mark.parametrize("name", ["heart_scale", "svmguide1", "reuters.bz2", "usps.gz", "leu.gz"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_real_data(real_data, name, kernel):
    data = read(real_data / "libsvm" / name)
    assert_exact(SVC(kernel=kernel, C=10), data.X, data.y)


def test_a_tight_tolerance_gives_the_objective_of_a_general_solver():
    X, y = noisy(40)
    signs, C = np.where(y, 1.0, -1.0), 0.1
    Q = np.outer(signs, signs) * (X @ X.T)
    best = optimize.minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1),
        np.zeros(40),
        jac=True,
        bounds=[(0, C)] * 40,
        constraints={"type": "eq", "fun": lambda a: a @ signs},
        method="SLSQP",
        options={"ftol": 1e-14},
    )
    found = score(SVC(kernel="linear", C=C, tol=1e-10).fit(X, y), X, y)
    assert abs(found.dual) == pytest.approx(-best.fun, rel=1e-9)


HOPELESS = {
    "two rows": ([[0, 1e5], [1, 1e5]], [0, 1], {"degree": 2, "gamma": "auto"}),
    "iris": (
        *(part[50:] for part in datasets.load_iris(return_X_y=True)),
        {"degree": 8, "gamma": 4000},
    ),
    "noise": (noisy(2000)[0] * 1e3 + 1e4, noisy(2000)[1], {"degree": 4, "gamma": 1}),
}


@pytest.mark.parametrize(("X", "y", "settings"), HOPELESS.values(), ids=HOPELESS)
def test_a_hopeless_fit_ends_with_a_solution_or_a_word_about_scaling(X, y, settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SVC(kernel="poly", **settings).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    if caught:
        assert caught[0].category is ConvergenceWarning and "scaling" in str(caught[0].message)
        assert model.fit_status_ == 1
    else:
        assert optimality_gap(model, np.asarray(X), np.asarray(y)) <= 2 * model.tol


def test_a_tolerance_beyond_float64_warns():
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(tol=1e-300).fit(*noisy(3000))
    assert model.optimality_gap_ < 1e-10


def test_a_tiny_problem_settles_for_the_precision_that_it_can_have():
    X, y = noisy(150, 1)
    model = SVC(kernel="poly", C=1e4, coef0=1).fit(X, y)
    assert model.optimality_gap_ < 1e-6 and model.n_iter_ < 10**6


def test_max_iter_stops_early_and_reports_the_true_gap():
    X, y = noisy(3000)
    with pytest.warns(ConvergenceWarning, match="max_iter=50"):
        model = SVC(max_iter=50).fit(X, y)
    assert model.n_iter_.tolist() == [50]
    assert model.optimality_gap_ == pytest.approx(optimality_gap(model, X, y))


def test_overflow_is_named():
    X, y = datasets.make_blobs(n_features=300, centers=2, random_state=0)
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly", degree=30, gamma=100).fit(X.astype(np.float32), y)
    model = SVC(kernel="poly", degree=30).fit(X.astype(np.float32), y)
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="overflow"):
        model.predict(X * 1e30)


@pytest.mark.parametrize("split", [0, 120])
@pytest.mark.parametrize("seed", range(3))
def test_newton_steps_keep_the_sums_and_reach_the_optimum(seed, split):
    X, y = noisy(300, 3, seed)
    K, t = rbf_kernel(X, gamma=1.0), np.where(y, 1.0, -1.0)
    lower, upper, b, r = np.minimum(1e3 * t, 0), np.maximum(1e3 * t, 0), np.zeros(300), t.copy()
    for _ in range(100):
        state = survey_groups(lower, upper, b, r, split, 1e-6)
        if state.gap < 1e-6 or not newton(K, lower, upper, b, r, split, state.intercepts, 1e-6):
            break
    assert np.all((lower <= b) & (b <= upper))
    for group in np.arange(split), np.arange(split, 300):
        exact = (t - K @ b)[group]
        rising, falling = exact[(b < upper)[group]], exact[(b > lower)[group]]
        assert abs(b[group].sum()) < 1e-8
        assert rising.max(initial=-np.inf) - falling.min(initial=np.inf) < 1e-5
