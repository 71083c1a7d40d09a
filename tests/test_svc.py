"""SVC as a replacement for scikit-learn's, which wraps LIBSVM."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from leansvm import SVC

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def classes_of(count, rows=150, features=10):
    return make_classification(
        rows, features, n_informative=6, n_classes=count, flip_y=0.05, random_state=count
    )


@parametrize_with_checks([SVC(), SVC(kernel="linear"), SVC(kernel="precomputed")])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_every_parameter_of_scikit_learn_is_there_with_its_default():
    theirs = svm.SVC().get_params() | {"probability": False}
    assert theirs.items() <= SVC().get_params().items()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rows", [120, 900])
def test_attributes_and_scores_match_libsvm(kernel, classes, rows):
    X, y = classes_of(classes, rows)
    settings = {"kernel": kernel, "tol": 1e-8, "C": 0.5, "class_weight": {1: 2.0}, "coef0": 0.1}
    settings["gamma"] = 0.002 if kernel == "sigmoid" else "scale"
    ours, theirs = SVC(**settings).fit(X, y), svm.SVC(**settings).fit(X, y)
    for name in ["support_", "support_vectors_", "n_support_", "classes_", "class_weight_"]:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    # LIBSVM keeps kernel values in float32, which limits the agreement.
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    assert (ours.shape_fit_, ours.n_iter_.shape) == (theirs.shape_fit_, theirs.n_iter_.shape)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ["ovr", "ovo"]:
        scores = [
            m.set_params(decision_function_shape=shape).decision_function(X) for m in (ours, theirs)
        ]
        np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("break_ties", [False, True])
def test_ties_go_as_in_scikit_learn(break_ties):
    X, y = make_blobs(random_state=27, cluster_std=3)
    grid = X.mean(axis=0) + np.mgrid[-4:4:0.03, -4:4:0.03].reshape(2, -1).T
    settings = {"kernel": "linear", "tol": 1e-9, "break_ties": break_ties}
    ours, theirs = SVC(**settings).fit(X, y), svm.SVC(**settings).fit(X, y)
    tied = np.ptp(np.round(ours.decision_function(grid)), axis=1) == 0
    assert tied.sum() > 10
    assert np.mean(ours.predict(grid[tied]) == theirs.predict(grid[tied])) > 0.95
    expected = ours.decision_function(grid[tied]).argmax(axis=1) if break_ties else 0
    assert (ours.predict(grid[tied]) == expected).all()


def test_a_score_of_exactly_zero_goes_as_in_scikit_learn():
    X, y = [[-1.0], [1.0]], ["a", "b"]
    ours, theirs = SVC(kernel="linear").fit(X, y), svm.SVC(kernel="linear").fit(X, y)
    assert ours.decision_function([[0.0]]) == 0
    assert ours.predict([[0.0]]) == theirs.predict([[0.0]])


def test_columns_follow_the_sorted_classes():
    model = SVC().fit([[9.0], [5.0], [0.0]], ["z", "m", "a"])
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.decision_function([[0.0], [5.0], [9.0]]).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_coef_gives_the_scores(classes, form):
    X, y = classes_of(classes)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(form(X), y)
    scores = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(scores.squeeze(), model.decision_function(X), atol=1e-10)
    assert not hasattr(SVC().fit(X, y), "coef_")


@pytest.mark.parametrize("rows", [100, 1500])
def test_precomputed_and_callable_kernels_match_the_built_in_one(rows):
    X, y = classes_of(3, rows)
    expected = SVC(gamma=0.1, tol=1e-7).fit(X, y).decision_function(X[:50])
    K = rbf_kernel(X, gamma=0.1)
    given = SVC(kernel="precomputed", tol=1e-7).fit(K, y)
    called = SVC(kernel=lambda A, B: rbf_kernel(A, B, gamma=0.1), tol=1e-7).fit(X, y)
    np.testing.assert_allclose(given.decision_function(K[:50]), expected, atol=1e-5)
    np.testing.assert_allclose(called.decision_function(X[:50]), expected, atol=1e-5)
    assert cross_val_score(given, K, y, cv=2).min() > 0.4


def test_a_matrix_that_is_no_kernel_is_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(np.triu(np.ones((300, 300))), np.arange(300) % 2)


def test_many_pairs_of_wide_rows_are_scored_without_their_planes():
    X = sparse.random_array((300, 2_000_000), density=1e-5, rng=0).tocsr()
    y = np.arange(300) % 100  # The 4,950 planes would take 79 GB.
    assert SVC(kernel="linear").fit(X, y).score(X, y) == 1


def test_a_callable_kernel_may_compare_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["ab", "xy"]).tolist() == [0, 1]


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = {
    "float32": np.float32,
    "uint8": np.uint8,
    "fortran": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "int64 indices": wide_indices,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_the_form_of_the_input_makes_no_difference(form, kernel):
    X, y = load_digits(n_class=3, return_X_y=True)
    X, y = np.where(X > 13, X, 0)[:180], y[:180]
    plain, other = SVC(kernel=kernel).fit(X, y), SVC(kernel=kernel).fit(form(X), y)
    expected = plain.decision_function(X)
    for model, rows in [(other, form(X)), (other, X), (plain, form(X))]:
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows_too_wide_to_be_dense(kernel):
    X = sparse.random_array((3000, 5_000_000), density=2e-6, rng=0).tocsr()
    y = np.arange(3000) % 2
    model = SVC(kernel=kernel, C=10).fit(X, y)
    assert sparse.issparse(model.support_vectors_) and sparse.issparse(model.dual_coef_)
    assert model.score(X, y) > 0.99


def test_gamma_scale_ignores_units_and_offsets():
    X, y = classes_of(2)
    expected = SVC().fit(X, y).decision_function(X)
    for moved in [10 * X, 1e-30 * X, X + 1e7]:
        np.testing.assert_allclose(
            SVC().fit(moved, y).decision_function(moved), expected, atol=1e-6
        )


@pytest.mark.parametrize("rows", [40, 600])
def test_whole_weights_equal_repeated_rows(rows):
    X, y = classes_of(3, rows)
    counts = np.random.default_rng(0).integers(4, size=rows)
    model = SVC(class_weight="balanced", tol=1e-3 if rows == 40 else 1e-9)
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-7)


@pytest.mark.parametrize("absent", [[0], [1], [3], [0, 1]])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(absent, kernel):
    X, y = classes_of(4)
    kept = ~np.isin(y, absent)
    model = SVC(kernel=kernel, class_weight="balanced").fit(X, y, kept)
    without = SVC(kernel=kernel, class_weight="balanced").fit(X[kept], y[kept])
    np.testing.assert_array_equal(model.predict(X), without.predict(X))
    assert model.decision_function(X).shape == (len(X), 4)
    assert not np.isin(model.decision_function(X).argmax(axis=1), absent).any()


def test_support_indexes_the_rows_as_given_despite_zero_weights():
    X, y = classes_of(2)
    model = SVC().fit(X[:10], y[:10], [0, 0, 0, 1, 1, 1, 1, 1, 1, 1])
    np.testing.assert_array_equal(X[model.support_], model.support_vectors_)
    assert model.support_.min() >= 3 and model.n_support_.sum() == len(model.support_)


@pytest.mark.parametrize(
    "weights", [[0, 0, 0, 0], [1, 1, 0, 0], [1, -1, 1, 1], [1, 1, np.nan, 1], [1, 1]]
)
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        SVC().fit([[0], [1], [2], [3]], [0, 0, 1, 1], weights)


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"C": np.nan},
        {"gamma": -1},
        {"gamma": "wide"},
        {"kernel": "gauss"},
        {"degree": 2.5},
        {"tol": 0},
        {"n_jobs": 0},
        {"class_weight": "equal"},
        {"class_weight": {0: -1}},
    ],
    ids=str,
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SVC(**bad).fit([[0], [1]], [0, 1])


def test_a_failed_fit_changes_nothing():
    X, y = load_iris(return_X_y=True)
    model = SVC()
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X[:50], y[:50])
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X[:100, :2] * 1e200, y[:100])
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_row_s_score_does_not_depend_on_its_batch(rows, kernel):
    X, y = classes_of(3, rows)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    X[7] *= 40
    alone = np.vstack([model.decision_function(X[[k]]) for k in range(50)])
    np.testing.assert_allclose(alone, model.decision_function(X)[:50], rtol=1e-14, atol=1e-11)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_warm_start_saves_steps_and_ends_at_the_same_model(kernel):
    X, y = classes_of(3, 2500)
    cold = SVC(kernel=kernel, tol=1e-5).fit(X, y)
    warm = SVC(kernel=kernel, tol=1e-5, warm_start=True).fit(X[:2490], y[:2490]).fit(X, y)
    assert warm.n_iter_.sum() < cold.n_iter_.sum()
    np.testing.assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=1e-3)


def test_a_warm_start_from_other_data_is_still_right():
    model = SVC(warm_start=True)
    for classes, rows, C in [(4, 400, 10), (2, 100, 0.1), (3, 150, 5)]:
        X, y = classes_of(classes, rows, 6 + classes + 2)
        cold = SVC(C=C).fit(X, y).decision_function(X)
        np.testing.assert_allclose(
            model.set_params(C=C).fit(X, y).decision_function(X), cold, atol=1e-2
        )


def test_verbose_draws_a_bar_on_standard_error(capsys):
    SVC(verbose=True).fit(*classes_of(3))
    output = capsys.readouterr()
    assert output.out == "" and "100%" in output.err
