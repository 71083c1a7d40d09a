"""Selection where a class is rare."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.svm import SVC as Reference

import leansvm
from leansvm.selection import CompactSelector


@pytest.fixture(scope="module")
def rare():
    X, y = make_classification(
        9000, 8, n_informative=4, weights=[0.96], class_sep=0.5, flip_y=0, random_state=1
    )
    return (X[:3000], y[:3000]), (X[3000:], y[3000:])


def test_select_keeps_a_rare_class_by_default(rare):
    train, (X, y) = rare
    result = leansvm.select(train, test=(X, y), budget=100, repeats=2)
    facts, found = result.facts, result.model.predict(X)
    full = Reference(class_weight="balanced").fit(*train).predict(X)
    assert facts["metric"] == "balanced_accuracy" and "Balanced accuracy" in str(result)
    assert facts["accuracy"] == pytest.approx(accuracy_score(y, found))
    assert facts["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, found))
    assert facts["balanced_accuracy"] > balanced_accuracy_score(y, full) - 0.05


def test_compare_follows_the_metric(rare):
    train, (X, y) = rare
    settings = {"scale": "none", "class_weight": "balanced", "budgets": [50], "alphas": []}
    facts = leansvm.compare(train, test=(X, y), metric="auc", methods=["random"], **settings).facts
    scores = Reference(class_weight="balanced").fit(*train).decision_function(X)
    assert facts["score_all"] == pytest.approx(roc_auc_score(y, scores), abs=1e-3)
    assert facts["curves"]["random"][0]["score"] < facts["score_all"]


def test_the_rows_are_written_though_scoring_fails(rare, tmp_path, monkeypatch):
    monkeypatch.setattr("leansvm.workflows.steps.choice.make_trial", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        leansvm.select(rare[0], method="random", budget=20, output=tmp_path / "kept.npz")
    assert len(np.load(tmp_path / "kept.npz")["y"]) == 20


def test_all_rows_need_not_be_trained_on(rare, tmp_path):
    page = tmp_path / "page.html"
    result = leansvm.select(rare[0], method="random", budget=20, with_all=False, report=page)
    assert result.facts["accuracy_all"] is None and "add --with-all" in str(result)
    assert "with as many random rows." in page.read_text()


def test_more_effort_fits_the_rows_better(rare):
    X, y = rare[0]
    model, scores = leansvm.SVC(class_weight="balanced"), []
    for effort in 0.001, 1:
        found = CompactSelector(model, 30, effort=effort, random_state=0).fit(X, y).predict(X)
        scores.append(balanced_accuracy_score(y, found))
    assert scores[1] > scores[0] + 0.02
