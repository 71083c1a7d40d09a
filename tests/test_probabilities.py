"""Probabilities are frequencies, and calibration keeps what the model learned."""

from itertools import product

import numpy as np
import pytest
from sklearn.datasets import make_classification

from leansvm import SVC
from leansvm.selection import CompactSelector, StreamSelector, SupportSelector


@pytest.mark.parametrize("bits", [2, 4, 6])
def test_parity_survives_though_every_held_out_row_is_wrong(bits):
    X = np.array([*product([0, 1], repeat=bits)])
    y = X.sum(axis=1) % 2
    assert SVC(C=100, gamma=2, probability=True).fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("seed", range(4))
def test_many_classes_of_few_rows_are_predicted_as_without_probabilities(seed, multi_class):
    random = np.random.default_rng(seed)
    centres, y = random.normal(size=(25, 8)), np.repeat(np.arange(25), random.integers(1, 4, 25))
    X, new = (centres[y] + random.normal(size=(len(y), 8)) * 0.4 for _ in range(2))
    plain, calibrated = (
        SVC(C=10, probability=flag, multi_class=multi_class).fit(X, y) for flag in (False, True)
    )
    assert calibrated.score(X, y) == plain.score(X, y)
    assert calibrated.score(new, y) >= plain.score(new, y) - 0.05


def rare(classes=2, seed=0):
    shares = [0.93] if classes == 2 else [0.8, 0.15]
    settings = {"n_informative": 5, "n_classes": classes, "flip_y": 0.03, "class_sep": 0.6}
    return make_classification(4000, 10, weights=shares, random_state=seed, **settings)


@pytest.mark.parametrize(("classes", "multi_class"), [(2, "ovo"), (3, "ovo"), (3, "ovr")])
def test_class_weights_move_the_predictions_and_not_the_probabilities(classes, multi_class):
    X, y = rare(classes)
    model = SVC(probability=True, class_weight="balanced", multi_class=multi_class)
    p, predicted = model.fit(X[::2], y[::2]).predict_proba(X[1::2]), model.predict(X[1::2])
    np.testing.assert_allclose(p.mean(axis=0), np.bincount(y[::2]) / 2000, atol=0.025)
    np.testing.assert_array_equal((p * model.class_weight_).argmax(axis=1), predicted)
    assert np.mean(predicted[y[1::2] == classes - 1] == classes - 1) > 0.45


def test_row_weights_count_as_repeated_rows():
    X, y = rare()
    weights = 1 + 4 * y
    p = SVC(probability=True).fit(X[::2], y[::2], weights[::2]).predict_proba(X[1::2])[:, 1]
    assert np.average(p - y[1::2], weights=weights[1::2]) == pytest.approx(0, abs=0.03)


def test_lossless_selection_keeps_the_probabilities():
    X, y = rare()
    kept = SupportSelector(SVC(probability=True)).fit(X, y).estimator_
    expected = SVC(probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(kept.predict_proba(X), expected, atol=0.005)


@pytest.mark.parametrize("kind", [CompactSelector, StreamSelector])
def test_the_model_of_few_rows_has_the_frequencies_of_all(kind):
    X, y = (part[:1000] for part in rare())
    model = kind(SVC(probability=True), 10, random_state=0).fit(X, y).estimator_
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
