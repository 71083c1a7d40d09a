"""One-vs-rest, probabilities and tuning."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from leansvm import SVC, SVCCV, NuSVC
from leansvm.estimators.fitting.calibration import coupled, fit_sigmoid


def classes_of(count, rows=300, features=10, seed=0):
    return make_classification(rows, features, n_informative=6, n_classes=count, random_state=seed)


@parametrize_with_checks([SVC(multi_class="ovr"), SVCCV(Cs=[1, 10], gammas=[0.1, "scale"], cv=2)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("rows", "features"), [(150, 10), (1500, 400)])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_vs_rest_matches_scikit_learn_s_wrapper(rows, features, kernel):
    X, y = classes_of(5, rows, features)
    settings = {"kernel": kernel, "tol": 1e-6, "C": 0.01 if kernel == "linear" else 1}
    ours = SVC(multi_class="ovr", **settings).fit(X, y)
    theirs = OneVsRestClassifier(svm.SVC(**settings)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    np.testing.assert_array_equal(ours.predict(X), ours.decision_function(X).argmax(axis=1))
    assert ours.dual_coef_.shape == (5, len(ours.support_))


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_class_without_weight_is_never_predicted(probability, multi_class, kind):
    X, y = classes_of(4)
    model = kind(multi_class=multi_class, probability=probability).fit(X, y, y != 1)
    assert set(model.predict(np.vstack([X, 5 * X]))) == {0, 2, 3}
    assert not probability or model.predict_proba(X)[:, 1].max() < 1e-6


@given(
    st.integers(0, 10**6),
    st.integers(2, 5),
    st.sampled_from([20, 300]),
    st.sampled_from(["ovo", "ovr"]),
    st.sampled_from([1e-3, 1, 100]),
    st.sampled_from([None, "balanced"]),
)
def test_probabilities_agree_with_everything_else(seed, classes, rows, multi_class, C, weight):
    X, y = classes_of(classes, rows, seed=seed)
    model = SVC(C=C, probability=True, multi_class=multi_class, class_weight=weight).fit(X, y)
    X = np.vstack([X, np.random.default_rng(seed).normal(size=(300, 10))])
    p, scores, predicted = model.predict_proba(X), model.decision_function(X), model.predict(X)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    np.testing.assert_array_equal((p * model.class_weight_).argmax(axis=1), predicted)
    np.testing.assert_array_equal(scores > 0 if classes == 2 else scores.argmax(axis=1), predicted)
    if classes == 2:
        raw = SVC(C=C, class_weight=weight).fit(X[:rows], y).decision_function(X)
        assert np.all(np.diff(p[np.argsort(raw), 1]) >= -1e-12)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("classes", [2, 4, 10])
def test_log_loss_is_as_good_as_scikit_learn_s_calibration(multi_class, classes):
    X, y = load_digits(return_X_y=True) if classes == 10 else classes_of(classes, 2400)
    ours = SVC(probability=True, multi_class=multi_class).fit(X[::2], y[::2])
    theirs = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[::2], y[::2])
    losses = [log_loss(y[1::2], model.predict_proba(X[1::2])) for model in (ours, theirs)]
    assert losses[0] <= 1.05 * losses[1]


def test_calibration_does_not_believe_a_model_that_memorises_noise():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 20)), random.integers(2, size=600)
    p = (
        SVC(C=100, gamma=0.2, probability=True)
        .fit(X, y)
        .predict_proba(random.normal(size=(99, 20)))
    )
    assert np.abs(p - 0.5).max() < 0.25


@given(st.integers(0, 10**6), st.floats(0.1, 20))
def test_with_many_rows_the_sigmoid_has_nearly_the_least_loss(seed, steepness):
    random = np.random.default_rng(seed)
    scores, weights = random.normal(size=2000), random.uniform(0.1, 3, 2000)
    signs = np.where(steepness * scores + random.logistic(1, size=2000) > 0, 1.0, -1.0)
    ups, downs = np.sum(signs > 0), np.sum(signs < 0)
    targets = np.where(signs > 0, (ups + 1) / (ups + 2), 1 / (downs + 2))

    def loss(line):
        odds = line[0] * scores + line[1]
        return weights @ (np.logaddexp(0, odds) - targets * odds)

    best = optimize.minimize(loss, [1, 0], bounds=[(0, None), (None, None)])
    assert loss(fit_sigmoid(scores, signs, weights, weights)) <= best.fun + 1


def test_consistent_pairs_are_coupled_exactly():
    logs = np.log([[0.5, 0.3, 0.15, 0.05]])
    first, second = np.triu_indices(4, 1)
    np.testing.assert_allclose(coupled(logs[:, first] - logs[:, second], np.ones(4, bool)), logs)


def test_probabilities_on_very_few_rows():
    X, y = load_iris(return_X_y=True)
    assert SVC(probability=True).fit(X[::50], y[::50]).score(X[::50], y[::50]) == 1
    lonely = SVC(probability=True, C=10).fit(X[49:], y[49:])
    assert lonely.predict_proba(X[:50])[:, 0].min() > lonely.predict_proba(X[50:])[:, 0].max()
    for step in 50, 25, 5:
        model = SVC(probability=True, class_weight="balanced").fit(X[::step], y[::step])
        np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    assert model.score(X, y) > 0.85


def test_probabilities_must_be_asked_for_before_the_fit():
    model = SVC().fit(*classes_of(2))
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba([[0] * 10])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gamma_knn_follows_the_seventh_neighbour_in_the_class(form):
    X, y = classes_of(3)
    distances = np.where(y[:, None] == y, cdist(X, X), np.inf)
    sigma = np.sort(distances, axis=1)[:, 7].mean()
    assert SVC(gamma="knn").fit(form(X), y).gamma_ == pytest.approx(1 / (2 * sigma**2))


def test_gamma_knn_copes_with_copies_and_single_rows():
    for X, y in [([[0], [2]] * 20, [0, 1] * 20), ([[0], [2]], [0, 1])]:
        assert SVC(gamma="knn").fit(X, y).gamma_ == 1


@pytest.mark.parametrize(
    ("classes", "features", "settings", "scoring"),
    [
        (2, 10, {}, "roc_auc"),
        (3, 300, {}, None),
        (3, 10, {"kernel": "poly", "class_weight": "balanced"}, "f1_macro"),
        (2, 10, {"kernel": "linear"}, None),
    ],
)
def test_the_search_gives_the_scores_of_grid_search(classes, features, settings, scoring):
    X, y = classes_of(classes, 600, features)
    grid = {"C": [10, 0.1, 1, 30], "gamma": [0.3 / features, 0.1 / features], "degree": [1, 2]}
    ours = SVCCV(*grid.values(), 3, scoring, tol=1e-5, **settings).fit(X, y)
    grid = {name: grid[name] for name in ours.best_params_}
    theirs = GridSearchCV(svm.SVC(tol=1e-5, **settings), grid, cv=3, scoring=scoring).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ["split0_test_score", "split2_test_score", "mean_test_score", "std_test_score"]:
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=2e-4)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_the_default_grid_finds_a_fine_pattern_and_a_coarse_one():
    random = np.random.default_rng(0)
    X = random.uniform(0, 8, size=(3000, 2))
    board, noisy = X.astype(int).sum(axis=1) % 2, X[:, 0] + random.normal(size=3000) > 4
    fine, coarse = (SVCCV(cv=3).fit(X[:1500], y[:1500]) for y in (board, noisy))
    assert fine.score(X[1500:], board[1500:]) > 0.88
    assert coarse.score(X[1500:], noisy[1500:]) > np.mean((X[:, 0] > 4) == noisy) - 0.02


def test_the_search_takes_groups_and_scores_probabilities():
    X, y = classes_of(3)
    settings = {"cv": GroupKFold(3), "scoring": "neg_log_loss", "probability": True}
    search = SVCCV([1e-3, 10], [0.05], **settings).fit(X, y, groups=np.arange(300) % 7)
    assert search.best_params_["C"] == 10 and -1 < search.best_score_ < 0
    assert search.predict_proba(X).shape == (300, 3)


@pytest.mark.parametrize(
    ("bad", "name"), [({"Cs": []}, "Cs"), ({"Cs": [1, -1]}, "'C'"), ({"gammas": "knn"}, "gammas")]
)
def test_a_bad_grid_is_named(bad, name):
    with pytest.raises(ValueError, match=name):
        SVCCV(**bad).fit(*classes_of(2))
