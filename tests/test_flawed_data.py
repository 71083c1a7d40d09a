"""Sentinels, timestamps, huge units and overlap: an exact answer, or a good one with a warning."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from leansvm import L1SVC, SVC, SVCCV, SVR, NuSVC, OneClassSVM, load, save
from leansvm.estimators.scaling import AutoScaler
from leansvm.selection import StreamSelector
from tests import differential

forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
may_warn = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("first", range(0, 160, 40))
def test_random_fits_of_the_whole_family(first):
    results = {seed: differential.run(seed) for seed in range(first, first + 40)}
    assert {seed: faults for seed, (*_, faults) in results.items() if faults} == {}
    assert all(case.flaws or outcome != "warned" for case, outcome, *_ in results.values())


@pytest.mark.parametrize("seed", [5582, 8281, 13780, 17566])
def test_fits_whose_rounding_is_hard_to_bound(seed):
    assert differential.run(seed)[3] == set()


def one_hot(last_column):
    random = np.random.default_rng(0)
    kinds = random.integers(40, size=600)
    y = (kinds % 2 == 0) != (random.random(600) < 0.03)
    return np.column_stack([np.eye(40)[kinds], last_column]), y


FAR_COLUMNS = {
    "sentinels": np.isin(np.arange(600), [7, 9, 11, 13]) * 999_999_999.0,
    "seconds": 1.7e9 + np.arange(600) // 20,
    "nanoseconds and zeros": (1.7e18 + np.arange(600) // 20 * 256) * (np.arange(600) % 3 > 0),
}


@forms
@pytest.mark.parametrize("column", FAR_COLUMNS.values(), ids=FAR_COLUMNS)
def test_far_rows_are_solved_and_scored_from_their_exact_distances(column, form):
    X, y = one_hot(column)
    model = SVC(gamma=0.5, C=10).fit(form(X), y)
    b, signs = np.zeros(600), np.where(y, 1, -1)
    b[model.support_] = differential.dense(model.dual_coef_)[0]
    f = np.exp(-0.5 * cdist(X, X, "sqeuclidean")) @ b
    assert differential.true_gap("SVC", model, f, b, signs, y, np.ones(600)) <= model.tol
    for rows in X, sparse.csr_array(X):
        np.testing.assert_allclose(model.decision_function(rows), f + model.intercept_, atol=1e-3)


@forms
@pytest.mark.parametrize("outlier", [1e5, 1e9, 1e15, 1e30])
def test_one_huge_cell_does_not_hide_its_column_from_l1(outlier, form):
    y = np.arange(240) % 2
    X = y[:, None] * 1.0
    X[1] = outlier
    model = L1SVC(0.01).fit(form(X), y)
    assert model.objective_ == pytest.approx(0.02) and model.score(X, y) == 1


def plain_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 6))
    return X, X[:, 0] + X[:, 1] + random.normal(size=3000) / 2


@may_warn
@forms
@pytest.mark.parametrize("factor", [1e5, 1e7, 1e12])
def test_a_linear_model_copes_with_a_huge_column(factor, form, tmp_path):
    X, signal = plain_rows()
    huge = form(X * [factor, 1, 1, 1, 1, 1])
    for model, y in (SVC(kernel="linear"), signal > 0), (SVR(kernel="linear"), signal):
        expected = model.fit(X, y).score(X, y)
        save(model.fit(huge, y), tmp_path / "model")
        assert load(tmp_path / "model").score(huge, y) == pytest.approx(expected, abs=0.005)


@forms
def test_a_linear_model_is_exact_beside_timestamps(form):
    X, signal = plain_rows()
    moved = X.round(3) + np.array([1.7e9, 0, 0, 0, 0, 0])
    expected = SVC(kernel="linear").fit(X.round(3), signal > 0).decision_function(X.round(3))
    model = SVC(kernel="linear").fit(form(moved), signal > 0)
    np.testing.assert_allclose(model.decision_function(moved), expected, atol=0.02)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("steps", [1, 7, 60])
def test_a_fit_that_is_cut_short_is_no_worse_than_a_constant(kernel, steps):
    X, signal = plain_rows()
    signs = np.where(signal > 1, 1, -1)
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel=kernel, C=1000, max_iter=steps).fit(X, signs)
    loss = np.maximum(1 - signs * model.decision_function(X), 0).sum()
    assert 2 / model.margin_**2 + 1000 * loss <= 1000 * 2 * np.sum(signs > 0)


def overlapping(seed):
    y = np.arange(330) % 2
    return (np.random.default_rng(seed).normal(size=330) + y / 2)[:, None], y


@may_warn
@pytest.mark.parametrize("seed", range(5))
def test_hopeless_fits_take_few_steps(seed):
    assert NuSVC(nu=0.1).fit(*overlapping(seed)).n_iter_ < 2e6
    random = np.random.default_rng(seed)
    X = random.normal(size=(1500, 2))
    y, X[5, 0] = X[:, 0] + random.normal(size=1500) > 0, -99999
    for gamma in "scale", 1:
        model = SVC(kernel="poly", gamma=gamma, coef0=seed % 2)
        assert model.fit(X, y, random.uniform(0.1, 10, 1500)).n_iter_ < 5e6


def test_a_nu_without_a_margin_is_raised_to_the_least_with_one():
    X, y = overlapping(0)
    with pytest.warns(ConvergenceWarning, match=r"nu=0.5 to leave a margin, so nu=0.8\d+ is used"):
        model = NuSVC(kernel="linear").fit(X, y)
    expected = svm.SVC(kernel="linear", C=100).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.02)


def test_the_sigmoid_kernel_gives_the_model_of_libsvm():
    X, y = load_iris(return_X_y=True)
    ours, theirs = (kind(kernel="sigmoid").fit(X, y) for kind in (NuSVC, svm.NuSVC))
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.95


@pytest.mark.parametrize("count", [190, 201, 600, 3000])
@pytest.mark.parametrize("nu", [0.001, 0.01, 0.2])
def test_at_most_nu_of_the_rows_are_outliers(count, nu):
    X = np.random.default_rng(0).normal(size=(count, 30))
    assert np.mean(OneClassSVM(nu=nu).fit(X).predict(X) < 0) <= nu


@pytest.mark.parametrize("C", [1, 30, 1000])
@pytest.mark.parametrize("grain", [1e-9, 1])
def test_scores_are_within_tol_of_float64(C, grain):
    X, signal = plain_rows()
    X = (X / grain).round() * grain * 10.0 ** np.arange(5, -1, -1)
    model = SVC(C=C).fit(X, signal > 0)
    K = np.exp(-model.gamma_ * cdist(X, model.support_vectors_, "sqeuclidean"))
    exact = K @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), exact, rtol=0, atol=model.tol)


def test_one_unequal_pair_in_a_precomputed_kernel_is_found():
    K = np.eye(500)
    K[7, 13] = 0.5
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(K, np.arange(500) % 2)


def malformed():
    def changed(form, name, value):
        X = sparse.eye_array(4, 200).asformat(form)
        (X.coords[1] if name == "coords" else getattr(X, name))[1] = value
        return X

    for value in 10**9, -5:
        yield from (changed(form, "indices", value) for form in ("csr", "csc", "bsr"))
        yield from (changed(form, "indptr", value) for form in ("csr", "csc"))
        yield changed("coo", "coords", value)
        yield changed("lil", "rows", [value])
    yield sparse.csr_array(([1.0], [0], [0, 10**9, 0, 0, 0]), shape=(4, 200))


@pytest.mark.parametrize("X", list(malformed()), ids=lambda X: X.format)
def test_a_malformed_sparse_matrix_is_refused(X):
    y, good = [0, 1, 0, 1], sparse.eye_array(4, 200, format="csr")
    uses = [StreamSelector(budget=2).partial_fit, lambda X, y: AutoScaler().fit(good).transform(X)]
    for model in SVC(), SVR(kernel="linear"), OneClassSVM(), L1SVC(), SVCCV([1], [1], cv=2):
        uses += [model.fit(good, y).fit, lambda X, y, model=model: model.predict(X)]
    for use in uses:
        with pytest.raises(ValueError, match="malformed"):
            use(X, y)


def test_attributes_that_no_longer_fit_together_are_refused():
    X, y = load_iris(return_X_y=True)
    for name in "dual_coef_", "support_vectors_", "classes_", "n_support_":
        model = SVC().fit(X, y)
        setattr(
            model,
            name,
            np.concatenate([getattr(model, name)] * 2, axis=-(name != "support_vectors_")),
        )
        with pytest.raises((ValueError, IndexError)):
            model.predict(X)


def test_a_prediction_during_a_refit_is_that_of_one_whole_model():
    X, y = load_iris(return_X_y=True)
    labels = y, y % 2 + 5
    model, answers = SVC().fit(X, y), [SVC().fit(X, each).predict(X).tolist() for each in labels]
    with ThreadPoolExecutor(1) as thread:
        refits = thread.submit(lambda: [model.fit(X, labels[k % 2]) for k in range(300)])
        while not refits.done():
            assert model.predict(X).tolist() in answers
    assert refits.result()
