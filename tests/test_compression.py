"""Compressed models, against the originals and against Nystroem features."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline

import leansvm
from leansvm import SVC, SVR, LinearSVC, OneClassSVM, compress
from leansvm.compression import school, search
from leansvm.compression.vectors import SparseVectors, extended
from leansvm.model.contests import Contests

X, y = make_moons(3000, noise=0.3, random_state=0)
NEW, _ = make_moons(2000, noise=0.3, random_state=1)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(school, "_STEPS", 1200)
    monkeypatch.setattr(school, "_STEPS_A_VECTOR", 10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [{}, {"kernel": "poly", "coef0": 1}])
def test_few_vectors_answer_as_the_original_does(kernel, form, tmp_path):
    model = SVC(**kernel).fit(form(X), np.array(["no", "yes"])[y])
    small = compress(model, form(X), n_vectors=8)
    agreement = np.mean(small.predict(NEW) == model.predict(NEW))
    assert agreement > 0.985 and small.agreement_ == pytest.approx(agreement, abs=0.02)
    name, gamma, coef0, degree = small.kernel_
    settings = {"gamma": gamma, "coef0": coef0, "degree": degree, "filter_params": True}
    K = pairwise_kernels(NEW, small.support_vectors_, name, **settings)
    assert K.shape[1] == 8 and not hasattr(small, "predict_proba")
    expected = K @ small.dual_coef_[0] + small.intercept_
    np.testing.assert_allclose(small.decision_function(NEW), expected, atol=1e-3)
    leansvm.save(small, tmp_path / "small")
    for copy in leansvm.load(tmp_path / "small"), pickle.loads(pickle.dumps(small)):
        np.testing.assert_array_equal(copy.decision_function(NEW), small.decision_function(NEW))
    np.testing.assert_array_equal(compress(model, form(X), 8).dual_coef_, small.dual_coef_)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("weights", [None, {0: 4}])
def test_probabilities_and_class_weights_stay(classes, weights):
    rows, labels = make_blobs(3000, centers=classes, cluster_std=2.5, random_state=0)
    model = SVC(probability=True, class_weight=weights).fit(rows[:2000], labels[:2000])
    small, new = compress(model, rows[:2000], n_vectors=12), rows[2000:]
    assert np.abs(small.predict_proba(new) - model.predict_proba(new)).mean() < 0.025
    assert np.mean(small.predict(new) == model.predict(new)) > 0.97
    weighed = small.predict_proba(new) * model.class_weight_
    np.testing.assert_array_equal(small.predict(new), weighed.argmax(1))


def test_regression_in_a_pipeline():
    targets = 1e6 + 1e4 * np.sin(2 * X[:, 0]) * X[:, 1]
    model = leansvm.train(X * 1000, targets, task="regress").model
    before = model.predict(NEW * 1000)
    small = compress(model, X * 1000, n_vectors=15)
    assert small.score(NEW * 1000, before) > 0.99 < leansvm.describe(small).facts["agreement"]
    np.testing.assert_array_equal(model.predict(NEW * 1000), before)
    assert clone(small).fit(X * 1000, targets).score(X * 1000, targets) > 0.95


def test_far_rows_stay_outliers():
    model = OneClassSVM(nu=0.1).fit(X)
    small = compress(model, X, n_vectors=10)
    assert np.mean(small.predict(NEW) == model.predict(NEW)) > 0.98
    assert (small.predict(np.random.default_rng(0).normal(size=(200, 2)) * 300) == -1).all()


def test_a_tolerance_takes_few_vectors_and_a_tighter_one_more():
    model = SVC(gamma=3).fit(X, y)
    loose, tight = (compress(model, X, tolerance=share) for share in (0.15, 0.01))
    assert loose.n_vectors_ < tight.n_vectors_ < 30
    assert loose.agreement_ >= 0.85 and tight.agreement_ >= 0.99


@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC(), SVC(), SVR(kernel="linear")])
def test_linear_and_small_models_keep_their_answers(model, tmp_path):
    rows, labels = make_blobs(300, centers=4, random_state=0)
    leansvm.save(compress(model.fit(rows, labels), rows, n_vectors=500), tmp_path / "small")
    small = leansvm.load(tmp_path / "small")
    np.testing.assert_allclose(small.predict(rows), model.predict(rows), atol=1e-9)
    assert small.n_vectors_ <= 6 or model.kernel == "rbf"


def test_it_beats_nystroem_features_of_the_same_count():
    rows, labels = load_digits(return_X_y=True)
    train, test = slice(0, None, 2), slice(1, None, 2)
    model = SVC(C=10).fit(rows[train], labels[train])
    rival = make_pipeline(
        Nystroem(gamma=model.gamma_, n_components=15, random_state=0), LinearSVC()
    )
    theirs = rival.fit(rows[train], labels[train]).score(rows[test], labels[test])
    assert compress(model, rows[train], 15).score(rows[test], labels[test]) > theirs + 0.05


def test_wide_sparse_rows_give_sparse_vectors():
    random, labels = np.random.default_rng(0), np.arange(1500) % 3
    words = np.hstack(
        [
            random.integers(30, size=(1500, 4)) + 20 * labels[:, None],
            random.integers(100, 3000, (1500, 6)),
        ]
    )
    rows = sparse.csr_array(
        (np.ones(words.size), words.ravel() * 1000, np.arange(1501) * 10), (1500, 2**24)
    )
    rows.sum_duplicates()
    model = SVC().fit(rows[:1000], labels[:1000])
    small = compress(model, rows[:1000], n_vectors=10)
    assert small.support_vectors_.nnz <= model.support_vectors_.nnz / 2
    assert small.score(rows[1000:], labels[1000:]) > model.score(rows[1000:], labels[1000:]) - 0.02


def test_a_wild_cell_does_no_harm():
    rows, model = X.copy(), SVC().fit(X, y)
    rows[::500, 0] = 1e30
    assert np.mean(compress(model, rows, 8).predict(NEW) == model.predict(NEW)) > 0.98


@given(st.integers(0, 10**6))
def test_held_out_rows_have_no_copy_among_the_others(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(6, size=(60, 2)).astype(float)
    rest, held = search.split(rows, rows[:30], random)
    assert len(rest) + len(held) == 60 and not {*map(tuple, rest)} & {*map(tuple, held)}


@given(st.integers(0, 10**6))
def test_sparse_vectors_multiply_as_dense_ones(seed):
    random = np.random.default_rng(seed)
    centres, rows = (
        sparse.random_array((n, 30), density=0.2, format="csr", rng=random) for n in (4, 9)
    )
    vectors, by = SparseVectors(centres, 5), random.random((9, 4), np.float32)
    values, dense = vectors.values * ([1] * 5 + [0, 0]), vectors.matrix().toarray()
    np.testing.assert_allclose(vectors.products(extended(rows), values), rows @ dense.T, atol=1e-5)
    assert np.vdot(vectors.pulls(by), values) == pytest.approx(np.vdot(by.T @ rows, dense), 1e-4)


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_the_worst_score_of_each_class(seed, classes):
    contests = Contests(classes, pairwise=True)
    scores = np.random.default_rng(seed).normal(size=(5, len(contests)))
    expected = [contests.margins(scores, np.full(5, k)).min(axis=1) for k in range(classes)]
    np.testing.assert_array_equal(contests.worst(scores), np.transpose(expected))


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (X, {"n_vectors": 0}, "n_vectors"),
        (X, {"n_vectors": 5, "tolerance": 0.1}, "not both"),
        (X, {"tolerance": 5}, "tolerance"),
        (X[:1], {}, "more than one distinct row"),
        (X[:, :1], {}, "features"),
    ],
)
def test_bad_input_names_its_cause(rows, settings, cause):
    with pytest.raises(ValueError, match=cause):
        compress(SVC().fit(X[:500], y[:500]), rows, **settings)


def test_the_commands(run):
    assert run("train wine -o exact").code == 0
    facts = run("compress exact wine --vectors 6 -o small --json").json
    assert facts["n_support"] == 6 and facts["agreement"] > 0.85
    assert "compressed from" in run("inspect small").out
    assert run("predict small wine --json").json["accuracy"] > 0.95
    assert "bytes" in run("export small -o small.h --json").json
    assert "give --format" in run("export small -o small.txt").err
    assert "input" in run("compress exact wine --tolerance 5% -o exact").err
    facts = run("train wine --vectors 6 --test wine --json --report page.html").json
    assert facts["n_support"] == 6 and facts["accuracy"] > 0.95
    assert run("train wine --classes 0,1 --scale max --test wine -o text --format libsvm").code == 0
    assert run("compress text wine --vectors 4 -o other").code == 0
    assert run("export other --format libsvm -o again").code == 0
    assert run("predict again wine").out == run("predict other wine").out
