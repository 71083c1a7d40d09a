"""`LinearSVC` and `LinearSVR`, against LIBLINEAR and a general optimiser."""

import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import leansvm
from benchmarks.scorer import linear_objective
from leansvm import LinearSVC, LinearSVR
from leansvm.estimators.pipelines import tune
from leansvm.selection import SupportSelector

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(epsilon=0.1),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.3),
]


def problem(model, shape, seed, classes=3):
    """Narrow and dense, wide and dense, or very wide and sparse rows: each has its own method."""
    random = np.random.default_rng(seed)
    count, width, density = shape
    X = random.normal(size=(count, width)) * (random.random((count, width)) < density)
    X /= (width * density) ** 0.5
    scores = X @ random.normal(size=(width, classes)) + 0.3 * random.normal(size=(count, classes))
    y = scores[:, 0] + 2 if isinstance(model, LinearSVR) else scores.argmax(axis=1)
    return sparse.csr_matrix(X) if density < 1 else X, y


def liblinear(model, X, y, weights=None, **changes):
    own = {name: value for name, value in model.get_params().items() if name != "n_jobs"}
    own |= {"tol": 1e-8, "max_iter": 20_000, "random_state": 0} | changes
    with warnings.catch_warnings(action="ignore"):
        return getattr(svm, type(model).__name__)(**own).fit(X, y, weights)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("shape", [(200, 5, 1), (150, 160, 1), (200, 3000, 0.005)], ids=str)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10**6), C=st.sampled_from([0.05, 1, 30]), bias=st.sampled_from([0, 1, 5])
)
def test_the_minimum_is_liblinear_s(model, shape, seed, C, bias):
    model = clone(model).set_params(C=C, fit_intercept=bias > 0, intercept_scaling=bias or 1)
    X, y = problem(model, shape, seed, classes=2 + seed % 2)
    # LIBLINEAR's Crammer-Singer solver mistakes the rows' weights once it has sorted them.
    weighted = getattr(model, "multi_class", "ovr") == "ovr"
    weights = np.random.default_rng(seed).integers(1, 3, len(y)) if weighted else np.ones(len(y))
    ours, theirs = (
        linear_objective(model.get_params(), each, X, y, weights)
        for each in (model.fit(X, y, weights), liblinear(model, X, y, weights))
    )
    assert ours == pytest.approx(model.objective_.sum(), rel=1e-9)
    assert ours * (1 - model.duality_gap_) <= theirs * (1 + 1e-12)
    assert ours <= theirs * (1 + 2e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [MODELS[0], MODELS[3]], ids=str)
def test_class_weights_mean_what_they_do_in_scikit_learn(model, classes):
    model = clone(model).set_params(class_weight={0: 5, 1: 0.5}, tol=1e-6)
    X, y = problem(model, (300, 5, 1), 0, classes)
    expected = liblinear(model, X, y).decision_function(X)
    assert model.fit(X, y).decision_function(X) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("model", MODELS[:3] + MODELS[4:], ids=str)
def test_unscaled_features_end_at_the_minimum(model):
    X, y = load_breast_cancer(return_X_y=True)
    X = np.column_stack([X, 1.7e9 + 1e4 * np.arange(len(y))])
    model = clone(model).fit(X, y)
    units = np.append(np.abs(X).max(axis=0), 1)

    def objective(v):
        rival = clone(model)
        rival.classes_, rival.coef_, rival.intercept_ = np.arange(2), (v / units)[:-1], v[-1]
        return linear_objective(model.get_params(), rival, X, y)

    start = np.append(model.coef_, model.intercept_) * units
    polished = optimize.minimize(objective, start, method="Powell", options={"maxfev": 2000})
    assert polished.fun > objective(start) * (1 - 2e-6)
    assert objective(start) < linear_objective(
        model.get_params(), liblinear(model, X, y, max_iter=1000), X, y
    )


def test_crammer_singer_needs_no_scaling_of_few_features():
    X, y = load_wine(return_X_y=True)
    model = LinearSVC(multi_class="crammer_singer").fit(X, y)
    ours, theirs = (
        linear_objective(model.get_params(), each, X, y)
        for each in (model, liblinear(model, X, y, tol=0.1))
    )
    assert model.duality_gap_ < 1e-6 and model.objective_ == pytest.approx(ours) and ours < theirs


def test_a_huge_column_among_words_does_not_stall():
    X, y = problem(MODELS[0], (600, 3000, 0.005), 0, classes=2)
    prices = np.random.default_rng(0).lognormal(10, size=(600, 1))
    for model in MODELS[:3]:
        mixed = sparse.hstack([X, prices], format="csr")
        # The column is useless, but a weight of zero is allowed.
        assert clone(model).fit(mixed, y).objective_ <= clone(model).fit(X, y).objective_ * 1.000002


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_path_gives_the_models_of_single_fits(model):
    X, y = problem(model, (150, 160, 1), 1)
    for found, C in zip(model.path(X, y, Cs := [3, 0.1, 1, 3]), Cs, strict=True):
        assert found.C == C
        assert found.objective_ == pytest.approx(
            clone(model).set_params(C=C).fit(X, y).objective_, rel=3e-6
        )
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_fit_that_stops_short_warns_and_beats_zero(model):
    X, y = problem(model, (200, 5, 1), 2)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        found = clone(model).set_params(max_iter=1, C=50, tol=1e-9).fit(X * [1, 1, 1, 1, 30], y)
    with pytest.warns(ConvergenceWarning):
        zero = clone(found).set_params(max_iter=0).fit(X, y)
    assert found.fit_status_ == 1 and found.objective_.sum() <= zero.objective_.sum()


def test_threads_do_not_change_the_model():
    X, y = load_digits(return_X_y=True)
    for labels in y, y % 2:
        one, two = (LinearSVC(C=0.01, n_jobs=count).fit(X, labels) for count in (1, 2))
        assert np.array_equal(one.coef_, two.coef_)


@pytest.mark.slow
def test_float32_rows_with_wide_indices_are_not_copied():
    random = np.random.default_rng(0)
    parts = random.random(2_000_000, np.float32), np.tile(np.arange(200) * 50, 10_000)
    X = sparse.csr_array((*parts, np.arange(10_001) * 200), shape=(10_000, 10_000))
    y = X[:, [0]].toarray().ravel() > 0.5
    assert X.indices.dtype == np.int64
    expected = LinearSVC(C=0.01).fit(sparse.csr_matrix(X, dtype=float), y).coef_
    LinearSVC(C=0.01).fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    model = LinearSVC(C=0.01).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.data.nbytes / 2
    assert model.coef_ == pytest.approx(expected)


@pytest.mark.parametrize("model", [MODELS[0], LinearSVC(fit_intercept=False), MODELS[4]], ids=str)
@pytest.mark.parametrize("form", ["leansvm", "libsvm"])
def test_saving_and_loading(model, form, tmp_path):
    X, y = problem(model, (100, 5, 1), 3, classes=2)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    leansvm.save(pipeline, tmp_path / "model", format=form)
    assert leansvm.load(tmp_path / "model").predict(X) == pytest.approx(pipeline.predict(X))


def test_the_support_rows_give_the_same_model():
    X, y = load_wine(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    selector = SupportSelector(LinearSVC()).fit(X, y)
    assert len(selector.sample_indices_) < len(y) / 3
    assert selector.estimator_.coef_ == pytest.approx(LinearSVC().fit(X, y).coef_, abs=1e-4)


def test_the_search_scores_as_single_fits_do():
    from sklearn.model_selection import cross_val_score

    from leansvm.estimators.fitting.folds import Splitter

    X, y = problem(MODELS[0], (300, 160, 1), 4)
    found = tune(make_pipeline(LinearSVC()), X, y)
    splits = Splitter(y).folds()
    expected = cross_val_score(svm.LinearSVC(**found.best.params), X, y, cv=splits).mean()
    assert len(found.results["params"]) == 10
    assert found.best.score == pytest.approx(expected, abs=0.011)


@parametrize_with_checks([LinearSVC(tol=1e-10), LinearSVR(tol=1e-10)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)
