import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from leansvm import L1SVC, load, save
from leansvm.files import read


def classes_of(count, rows=300):
    return make_classification(rows, 30, n_informative=4, n_classes=count, random_state=1)


@parametrize_with_checks([L1SVC()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_many_classes_are_one_against_the_rest():
    X, y = classes_of(3)
    model = L1SVC(0.03).fit(X, y)
    alone = [L1SVC(0.03).fit(X, y == label) for label in range(3)]
    np.testing.assert_array_equal(model.coef_, np.vstack([each.coef_ for each in alone]))
    assert set(model.support_) == {row for each in alone for row in each.support_}
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size / 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_support_alone_gives_the_same_objective(form):
    X, y = classes_of(2)
    weights = np.arange(len(y)) % 3
    model = L1SVC(0.02, class_weight={0: 3}).fit(form(X), y, weights)
    weights = weights * np.where(y, 1, 3)
    loss = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
    objective = np.average(loss, weights=weights) + 0.02 * np.abs(model.coef_).sum()
    assert model.objective_ == pytest.approx([objective])

    rows = model.support_
    share = weights[rows].sum() / weights.sum()
    assert weights[rows].all() and share < 0.8
    small = L1SVC(0.02 / share).fit(X[rows], y[rows], weights[rows])
    assert small.objective_ * share == pytest.approx([objective])
    assert model.n_inside_margin_ == np.sum((loss > 1e-9) & (weights > 0))


def test_a_warm_fit_follows_new_rows_and_another_alpha():
    X, y = classes_of(3, 600)
    warm = L1SVC(0.02, warm_start=True).fit(X[:590], y[:590])
    for alpha in [0.02, 0.021, 0.3]:
        warm.set_params(alpha=alpha).fit(X, y)
        assert warm.objective_ == pytest.approx(L1SVC(alpha).fit(X, y).objective_)


def test_a_class_without_weight_is_never_predicted(tmp_path):
    X, y = classes_of(3)
    save(L1SVC().fit(X, y, y != 1), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.decision_function(X).shape == (len(X), 3)
    assert set(model.predict(1e3 * X)) == {0, 2}


def test_mnist_1_against_7(real_data):
    data = read(real_data / "mnist")
    rows, test_rows = (np.isin(part.y, [1, 7]) for part in (data, data.test))
    model = L1SVC(0.03).fit(data.X[rows], data.y[rows])
    assert model.objective_ == pytest.approx([0.01045676], rel=1e-6)
    assert model.score(data.test.X[test_rows], data.test.y[test_rows]) >= 0.994
