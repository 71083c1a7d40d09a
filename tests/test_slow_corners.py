"""Many small classes and very wide rows take their own ways, to the same answers."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

from leansvm import SVC
from leansvm.estimators import svc
from leansvm.kernels import scoring


def small_classes():
    """Fourteen classes in no order. One is too large for a tiny pair, and one has a single row."""
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(14), [1, 3, 230, 150, 90, *[6] * 9]))
    return random.normal(size=(14, 5))[y] + random.normal(size=(len(y), 5)), y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_pairs_that_are_solved_in_bulk_are_libsvm_s(kernel, form, monkeypatch):
    X, y = small_classes()
    X, weights = form(X), np.random.default_rng(1).uniform(0.5, 2, len(y))
    settings = {"kernel": kernel, "gamma": 0.2, "tol": 1e-8, "decision_function_shape": "ovo"}
    settings["class_weight"] = {3: 0.5}
    expected = svm.SVC(**settings | {"tol": 1e-5}).fit(X, y, weights).decision_function(X)
    model = SVC(**settings).fit(X, y, weights)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-3)

    monkeypatch.setattr(svc, "_MANY_CLASSES", 100)
    monkeypatch.setattr(scoring, "_MANY_OUTPUTS", 10)
    singly = SVC(**settings).fit(X, y, weights)
    np.testing.assert_allclose(singly.decision_function(X), model.decision_function(X), atol=1e-7)
    for name in "support_", "n_on_margin_", "n_inside_margin_", "margin_":
        np.testing.assert_allclose(getattr(model, name), getattr(singly, name), rtol=1e-6)


def test_a_small_class_without_weight_is_never_predicted():
    X, y = small_classes()
    assert 7 not in SVC().fit(X, y, y != 7).predict(X)


@pytest.mark.parametrize("scale", [1, 3000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_unused_columns_change_nothing_and_cost_nothing(kernel, scale):
    random = np.random.default_rng(0)
    narrow = sparse.random_array((500, 600), density=0.02, rng=random, format="csr") * scale
    y = narrow @ random.normal(size=600) > 0
    columns = np.sort(random.choice(2**22, 600, replace=False))
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (500, 2**22))
    model = SVC(kernel=kernel, gamma=0.3, C=scale**-2 if kernel == "linear" else 1, tol=1e-6)
    # The other rows have columns that these lack.
    expected = model.fit(narrow[:210], y[:210]).decision_function(narrow)
    tracemalloc.start()
    found = model.fit(wide[:210], y[:210]).decision_function(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert kernel == "linear" or peak < 8e6


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_model_of_wide_sparse_rows_scores_dense_ones(kernel):
    X = sparse.random_array((60, 70_000), density=3e-4, rng=0, format="csr")
    model = SVC(kernel=kernel, gamma=0.1, coef0=1).fit(X[:40], np.arange(40) % 2)
    np.testing.assert_allclose(model.decision_function(X.toarray()), model.decision_function(X))
