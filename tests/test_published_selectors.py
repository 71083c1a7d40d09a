"""The hinge rule, the distance programme, lossless selection and random rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_classification

from leansvm import L1SVC, SVC
from leansvm.files import read
from leansvm.files.built_in import gaussian
from leansvm.selection import (
    DistanceSelector,
    HingeSelector,
    RandomSelector,
    SupportSelector,
    distance,
)
from leansvm.selection.online.base import PREFIX


def sample(classes, rows=120, seed=0, width=6):
    shares = np.arange(1, classes + 1) / np.arange(1, classes + 1).sum()
    return make_classification(
        rows,
        width,
        n_informative=4,
        n_redundant=0,
        n_classes=classes,
        weights=shares,
        class_sep=2,
        random_state=seed,
    )


def hinge_rule(model, X, y, threshold):
    """The rule as published: a row at a time, with a fresh fit after each that is kept."""
    kept = []
    for i, label in enumerate(y):
        classes = sorted(set(y[kept]))
        if label not in classes:
            loss = np.inf
        elif len(classes) == 1:
            continue
        else:
            scores = np.ravel(model.decision_function(X[i : i + 1]))
            if len(classes) == 2:
                signs = [1 if label == classes[1] else -1]
            elif isinstance(model, L1SVC):
                signs = [1 if label == own else -1 for own in classes]
            else:
                pairs = [(a, b) for a in classes for b in classes if a < b]
                signs = [int(label == a) - int(label == b) for a, b in pairs]
            loss = max(1 - sign * score for sign, score in zip(signs, scores, strict=True) if sign)
        if loss > threshold:
            kept.append(i)
            if len(set(y[kept])) > 1:
                model = clone(model).fit(X[kept], y[kept])
    return kept


@pytest.mark.parametrize(("classes", "form"), [(2, sparse.csr_array), (4, np.asarray)])
@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear"},
        {"kernel": "linear", "C": 0.01},
        {"gamma": 0.05, "C": 5, "class_weight": "balanced"},
        {"kernel": "poly", "gamma": 0.1, "coef0": 1, "class_weight": {0: 1, 1: 0.05, 2: 1, 3: 2}},
        {"kernel": lambda A, B: 0.1 * sparse.csr_array(A @ B.T).toarray()},
    ],
)
def test_hinge_rule_with_kernels(parameters, classes, form):
    X, y = sample(classes)
    selector = HingeSelector(SVC(**parameters, tol=1e-9), 0.2).fit(form(X), y)
    judge = svm.SVC(**parameters, tol=1e-9, decision_function_shape="ovo")
    assert selector.sample_indices_.tolist() == hinge_rule(judge, X, y, 0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "form"), [(2, sparse.csr_array), (3, np.asarray)])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3}])
def test_hinge_rule_with_l1(class_weight, classes, form):
    X, y = sample(classes, width=30)
    model = L1SVC(0.005, class_weight=class_weight)
    selector = HingeSelector(model, 0.2).fit(form(X), y)
    assert selector.sample_indices_.tolist() == hinge_rule(model, X, y, 0.2)


@pytest.mark.parametrize("model", [SVC(kernel="linear", C=100), L1SVC(1e-3)])
def test_hinge_rule_passes_over_copies_of_rows_on_the_margin(model):
    X, y = np.tile([[0.1, 0.7], [1.3, 0.2]], (50, 1)), np.tile([0, 1], 50)
    assert HingeSelector(model, 0).fit(X, y).sample_indices_.tolist() == [0, 1]


def test_gamma_comes_from_the_prefix():
    X, y = sample(2, 300)
    X[PREFIX:] *= 2
    assert HingeSelector().fit(X, y).estimator_.gamma == pytest.approx(1 / (6 * X[:PREFIX].var()))


def test_class_weight_may_name_a_class_that_is_still_to_come():
    selector = HingeSelector(SVC(kernel="linear", class_weight={"b": 2, "z": 3}))
    assert selector.partial_fit([[0], [4]], ["a", "b"]).predict([[3]]) == ["b"]
    assert selector.partial_fit([[9]], ["z"]).estimator_.class_weight_.tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_a_batch_may_bring_many_classes():
    X, y = np.arange(90.0)[:, None] // 3, np.arange(90) // 3
    assert len(HingeSelector(SVC(gamma=1)).partial_fit(X, y).classes_) == 30


def test_only_kept_rows_take_memory():
    X, y = gaussian(5000)
    X += 5 * np.outer(y, [1, -1])
    selector = HingeSelector().partial_fit(X, y)
    size = len(pickle.dumps(selector))
    for _ in range(20):
        selector.partial_fit(X, y)
    assert selector.n_samples_seen_ == 105_000
    assert len(pickle.dumps(selector)) < 1.5 * size < X.nbytes


def test_a_stream_that_failed_half_way_does_not_go_on():
    selector = HingeSelector(SVC(gamma=1)).partial_fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="overflow"):
        selector.partial_fit([[1e200]], [2])
    with pytest.raises(RuntimeError, match="cannot go on"):
        selector.partial_fit([[0.5]], [1])


@given(st.integers(0, 99), st.integers(2, 4), st.integers(1, 5), st.sampled_from([0, 0.3]))
def test_distance_programme_against_linprog(seed, classes, per_class, quantile):
    X, y = sample(classes, seed=seed)
    others = y[:, None] != y
    M = (cdist(X, X) * others).sum(axis=1)
    means = M / others.sum(axis=1)
    bound = 0.999 * min(np.quantile(means[y == label], quantile) for label in range(classes))
    relaxed = linprog(
        M / np.linalg.norm(M),
        A_ub=-np.eye(classes)[y].T,
        b_ub=np.full(classes, -per_class),
        bounds=[(0, int(mean >= bound)) for mean in means],
    )
    selector = DistanceSelector(per_class, lower_bound=bound).fit(X, y)
    np.testing.assert_array_equal(selector.sample_indices_, np.flatnonzero(relaxed.x.round()))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize(("density", "offset"), [(0.03, 0), (1, 1e8)])
def test_distances_in_tiles(monkeypatch, form, density, offset):
    monkeypatch.setattr(distance, "_TILE", 17)
    X, y = sample(3, width=200)
    X = X * (np.random.default_rng(0).random(X.shape) < density) + offset
    expected = np.mean(cdist(X, X), axis=1, where=y[:, None] != y)
    given_rows = form(X.copy())
    np.testing.assert_allclose(DistanceSelector().fit(given_rows, y).mean_distances_, expected)
    assert abs(given_rows - form(X)).max() == 0


def test_distance_counts_and_shares():
    X, y = np.arange(110.0)[:, None], np.repeat([0, 1], [100, 10])
    for per_class, counts in [(20, [20, 10]), (0.29, [29, 2]), (0.001, [1, 1])]:
        assert np.bincount(DistanceSelector(per_class).fit_resample(X, y)[1]).tolist() == counts
    with pytest.raises(ValueError, match="leaves no row of the class 1"):
        DistanceSelector(lower_bound=70).fit(X, y)


def test_published_figures_on_the_gaussians():
    (X, y), test, model = gaussian(12_000), gaussian(100_000, seed=1), L1SVC(0.001)
    hinge = HingeSelector(model, 0.3).fit(X, y)
    assert len(hinge.sample_indices_) == pytest.approx(2370, rel=0.2)
    assert hinge.score(*test) == pytest.approx(0.920, abs=0.005)

    def score(selector):
        return model.fit(*selector.fit_resample(X, y)).score(*test)

    assert score(DistanceSelector(1080)) == pytest.approx(0.915, abs=0.005)
    assert score(DistanceSelector(1000)) < 0.1
    assert score(DistanceSelector(1000, lower_bound=2)) > 0.91


def test_published_figures_on_mnist(real_data):
    def pair(data):
        rows = np.isin(data.y, [1, 7])
        return data.X[rows], data.y[rows]

    data, model = read(real_data / "mnist"), L1SVC(0.03)
    train, test = pair(data), pair(data.test)
    hinge = HingeSelector(model, 0.1).fit(*train)
    assert len(hinge.sample_indices_) == pytest.approx(414, rel=0.2)
    assert hinge.score(*test) == pytest.approx(0.987, abs=0.005)
    model.fit(*DistanceSelector(2000).fit_resample(*train))
    assert model.score(*test) == pytest.approx(0.946, abs=0.005)


@given(
    st.integers(0, 99),
    st.integers(2, 4),
    st.sampled_from(["rbf", "linear", "poly"]),
    st.sampled_from([1e-3, 0.03, 1, 30]),
    st.sampled_from([None, "balanced", {0: 3}]),
)
def test_support_is_lossless(seed, classes, kernel, C, class_weight):
    X, y = sample(classes, seed=seed)
    model = SVC(kernel=kernel, C=C, class_weight=class_weight, decision_function_shape="ovo")
    selector = SupportSelector(model).fit(X, y)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(selector.decision_function(X), expected, atol=1e-6)
    assert len(selector.sample_indices_) <= len(model.support_) + 2 * sum(model.n_on_margin_ <= 1)


def test_support_keeps_the_rows_that_limit_a_loose_intercept():
    X, y = np.array([[-9.0], [-1], [1], [6], [30]]), np.array([0, 0, 1, 1, 1])
    model = SVC(kernel="linear", C=0.1).fit(X, y)
    alone = clone(model).fit(X[model.support_], y[model.support_])
    assert abs(alone.intercept_ - model.intercept_) > 0.1
    selector = SupportSelector(model).fit(X, y)
    assert selector.estimator_.intercept_ == pytest.approx(model.intercept_)
    assert selector.sample_indices_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [SVC, L1SVC])
def test_support_keeps_a_row_of_a_class_without_weight(kind):
    X, y = sample(3)
    model = kind(class_weight={1: 0})
    selector = SupportSelector(model).fit(X, y)
    assert np.sum(y[selector.sample_indices_] == 1) == 1
    np.testing.assert_array_equal(selector.predict(X), model.fit(X, y).predict(X))


@given(
    st.integers(0, 99),
    st.integers(2, 3),
    st.sampled_from([1e-4, 0.02, 0.3, 10]),
    st.sampled_from([None, "balanced"]),
    st.booleans(),
)
def test_support_keeps_the_l1_objective(seed, classes, alpha, class_weight, discrete):
    X, y = sample(classes, seed=seed, width=20)
    X = np.sign(X) if discrete else X
    whole = L1SVC(alpha, class_weight=class_weight).fit(X, y)
    selector = SupportSelector(whole).fit(X, y)
    model, weights = selector.estimator_, whole.class_weight_[y]
    share = weights[selector.sample_indices_].sum() / weights.sum()
    assert model.alpha * share == pytest.approx(alpha)
    signs = (2 * np.eye(classes)[y] - 1)[:, -len(model.coef_) :]
    losses = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    reached = np.average(losses, axis=0, weights=weights) + alpha * np.abs(model.coef_).sum(axis=1)
    np.testing.assert_allclose(reached, whole.objective_, rtol=1e-6)


def test_random_rows_are_drawn_evenly():
    X, y = np.zeros((20, 1)), np.arange(20) % 2
    draws = [RandomSelector(0.25, random_state=seed).fit(X, y) for seed in range(400)]
    counts = np.bincount(np.concatenate([draw.sample_indices_ for draw in draws]), minlength=20)
    assert counts.sum() == 5 * 400
    assert np.abs(counts - 100).max() < 30
