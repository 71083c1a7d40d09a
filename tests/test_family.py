"""NuSVC, SVR, NuSVR and OneClassSVM against scikit-learn's, which wrap LIBSVM."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import is_regressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import leansvm
from leansvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

NAMES = ["NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def sample(name, rows, seed=0, classes=3):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(size=rows) / 4
    return X, y if name.endswith("R") else np.argsort(np.argsort(y)) * classes // rows


def outputs(model, X):
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def beyond_nu(estimator):
    reason = "with nu, both classes pull equally, so weights cannot make one vanish"
    return {"check_class_weight_classifiers": reason} if isinstance(estimator, NuSVC) else {}


# The weight checks use classes so unequal that the default nu is infeasible. Others set
# max_iter, or give one row several labels, which leaves NuSVC next to no margin.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [NuSVC(nu=0.3), SVR(), NuSVR(), OneClassSVM(), SVR(kernel="linear")],
    expected_failed_checks=beyond_nu,
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_of_scikit_learn_is_there_with_its_default(name):
    theirs, ours = getattr(svm, name)().get_params(), getattr(leansvm, name)().get_params()
    assert all(ours[key] == value for key, value in theirs.items() if key != "probability")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("kernel", "rows"), [("rbf", 60), ("poly", 500), ("linear", 1500), ("rbf", 3000)]
)
def test_scores_and_attributes_match_libsvm(name, kernel, rows):
    X, y = sample(name, rows)
    X, weights = X + (name == "OneClassSVM"), 1.0 + np.arange(rows) % 3
    settings = {"kernel": kernel, "gamma": 0.2, "coef0": 1, "tol": 1e-7} | (
        {"nu": 0.6} if "Nu" in name else {}
    )
    ours, theirs = (getattr(home, name)(**settings).fit(X, y, weights) for home in (leansvm, svm))
    expected = outputs(theirs, X)
    np.testing.assert_allclose(outputs(ours, X), expected, atol=3e-4 * np.abs(expected).max())
    assert len(np.setxor1d(ours.support_, theirs.support_)) <= rows // 500
    np.testing.assert_array_equal(X[ours.support_], ours.support_vectors_)
    assert ours.dual_coef_.shape == (len(theirs.dual_coef_), len(ours.support_))
    for attribute in ["n_support_", "intercept_", "n_iter_"]:
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))


@pytest.mark.parametrize("name", NAMES)
def test_sparse_and_precomputed_input_give_the_same_model(name):
    X, y = sample(name, 90)
    kind = getattr(leansvm, name)
    expected = outputs(kind(gamma=0.2).fit(X, y), X)
    np.testing.assert_allclose(
        outputs(kind(gamma=0.2).fit(sparse.csr_array(X), y), X), expected, atol=1e-7
    )
    K = rbf_kernel(X, gamma=0.2)
    np.testing.assert_allclose(
        outputs(kind(kernel="precomputed").fit(K, y), K), expected, atol=1e-7
    )


@given(st.integers(0, 10**6), st.sampled_from([9, 400, 9000]), st.floats(0, 1), st.integers(-2, 2))
def test_regression_meets_its_optimality_conditions(seed, rows, epsilon, power):
    X, y = sample("SVR", rows, seed)
    model = SVR(C=min(10.0**power, 1e4 / rows), epsilon=epsilon).fit(X, y)
    b = np.bincount(model.support_, model.dual_coef_[0], minlength=rows)
    errors = y - model.intercept_
    if len(model.support_):
        errors -= rbf_kernel(X, model.support_vectors_, model.gamma_) @ model.dual_coef_[0]
    assert abs(b.sum()) < 1e-9 * model.C
    assert np.all(np.abs(errors[np.abs(b) < model.C]) <= epsilon + 1e-3)
    assert np.all((errors * np.sign(b))[b != 0] >= epsilon - 1e-3)


@pytest.mark.parametrize("nu", [0.02, 0.3, 0.9])
def test_nu_lies_between_the_shares_of_errors_and_of_support_vectors(nu):
    X, y = sample("NuSVC", 9000, classes=2)
    models = NuSVC(nu=max(nu, 0.2)), NuSVR(nu=nu), OneClassSVM(nu=nu)
    for model in models:
        b = np.abs(model.fit(X, y if model is models[0] else X[:, 0] ** 2 + y).dual_coef_[0])
        assert np.sum(b == b.max()) <= model.nu * len(X) + 1e-6
        assert b.sum() / b.max() == pytest.approx(model.nu * len(X), rel=1e-2)
    assert np.mean(models[2].predict(X) == -1) == pytest.approx(nu, abs=0.01)


@pytest.mark.parametrize("rows", [100, 2000])
def test_a_tiny_nu_gives_the_hard_margin(rows):
    X = sample("NuSVC", rows)[0]
    y = X[:, 0] > 0
    hard = SVC(C=np.inf).fit(X, y).decision_function(X)
    np.testing.assert_allclose(NuSVC(nu=1e-9).fit(X, y).decision_function(X), hard, rtol=0.02)


def test_a_tiny_nu_encloses_all_rows_tightly():
    X = sample("OneClassSVM", 2000)[0]
    model = OneClassSVM(nu=1e-9).fit(X)
    assert model.decision_function(X).min() > -0.02 * model.offset_
    assert model.predict([[9, 9, 9, 9, 9]]) == -1
    np.testing.assert_allclose(
        model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-18
    )


def test_a_nu_that_cannot_work_is_explained():
    X = sample("NuSVC", 600)[0]
    with pytest.raises(ValueError, match=r"infeasible.*at most 0\.2"):
        NuSVC(nu=0.3).fit(X, np.arange(600) < 60)


def test_nu_of_one_makes_every_row_a_support_vector():
    X, y = sample("NuSVC", 300, classes=2)
    for model in NuSVC(nu=1), OneClassSVM(nu=1):
        assert (
            len(model.fit(X, y).support_) == 300 and np.isfinite(model.decision_function(X)).all()
        )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_targets_within_epsilon_give_a_constant(kernel, form):
    X = form(sample("SVR", 20)[0])
    model = SVR(kernel=kernel).fit(X, np.linspace(6.95, 7.05, 20))
    assert model.n_support_.tolist() == [0] and model.support_vectors_.shape == (0, 5)
    np.testing.assert_allclose(model.predict(X), 7)


@pytest.mark.parametrize("model", [SVR(), NuSVR(), OneClassSVM()], ids=str)
def test_support_counts_add_up_on_five_points(model):
    model.fit([[0], [0.44], [0.45], [0.46], [1]], [0, 1, 2, 3, 4])
    assert model.n_support_.tolist() == [len(model.support_)]
