"""The scorer against known answers, and the command from end to end."""

import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from benchmarks.contestants import ScikitLearn, chosen_peers
from benchmarks.runner import best_time, in_child
from benchmarks.scorer import l1_objective, liblinear_objective, optimality_gap, score
from benchmarks.suites import family
from benchmarks.workloads import WORKLOADS, Data

LINE, SIDES = np.array([[-1.0], [1.0], [3.0]]), np.array([-1, 1, 1])


def line_model(alpha, C):
    """A model with w = 2 * alpha, optimal at alpha = min(C, 1/2)."""
    return SimpleNamespace(
        kernel="linear",
        C=C,
        classes_=[-1, 1],
        class_weight_=[1, 1],
        support_=[0, 1],
        dual_coef_=[[-alpha, alpha]],
        intercept_=[0.0],
    )


@pytest.mark.parametrize(
    ("alpha", "C", "dual", "primal", "gap"),
    [
        (0.5, 1.0, 0.5, 0.5, 0.0),
        (0.5, np.inf, 0.5, 0.5, 0.0),
        (0.25, 0.25, 0.375, 0.375, 0.0),
        (0.25, 1.0, 0.375, 1.125, 1.0),
        (0.5, 0.25, 0.5, 0.5, np.inf),
    ],
)
def test_scores_worked_by_hand(alpha, C, dual, primal, gap):
    assert score(line_model(alpha, C), LINE, SIDES) == pytest.approx((dual, primal, gap))


def test_a_bound_must_be_met_exactly_without_slack():
    model = line_model(0.25 - 1e-9, C=0.25)
    assert optimality_gap(model, LINE, SIDES) == pytest.approx(1.0)
    assert optimality_gap(model, LINE, SIDES, slack=1e-6) == 0


def test_linear_objectives_worked_by_hand():
    model = SimpleNamespace(coef_=[[0.5]], intercept_=np.array([0.25]), C=2.0, alpha=0.1)
    assert liblinear_objective(model, LINE, SIDES) == pytest.approx(0.15625 + 2.0)
    assert l1_objective(model, LINE, SIDES) == pytest.approx(1 / 3 + 0.05)


def blobs(classes):
    X, y = make_blobs(150, centers=classes, cluster_std=4.0, random_state=0)
    return X / 10, y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed", np.inner])
def test_a_tight_libsvm_fit_has_no_gap(kernel, classes):
    X, y = blobs(classes)
    X = X @ X.T if kernel == "precomputed" else X
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    model = SVC(kernel=kernel, tol=1e-6, class_weight={1: 2.0}).fit(X, y, weights)
    dual, primal, gap = score(model, X, y, weights)
    assert gap < 1e-4
    assert primal == pytest.approx(dual, rel=1e-4)
    assert optimality_gap(model, X, y, 2 * weights) > 0.1


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_an_adopted_model_predicts_like_its_source(layout, classes):
    X, y = blobs(classes)
    X = layout(X)
    source = SVC(gamma=2.0).fit(X, y)
    source.gamma_ = source.gamma
    heir = ScikitLearn({})
    heir.adopt(source, X, y)
    assert heir.model.decision_function(X) == pytest.approx(source.decision_function(X))


def overrun():
    yield {"started": True}
    yield {"time": best_time(lambda: time.sleep(60), limit=0.05)}


def test_a_stopped_child_keeps_its_earlier_findings():
    assert in_child(overrun) == {"started": True}


@pytest.mark.slow
def test_the_family_suite_compares_outputs():
    X, y = blobs(3)
    labels = {"svr-cal_housing": X[:, 0] ** 2}
    rows = {}
    for name in [*labels, "ovr-mnist-pca50", "probability-usps", "search-usps"]:
        data = Data(X, labels.get(name, y), X, labels.get(name, y))
        rows[name] = family.run(data, WORKLOADS[name].parameters | {"tol": 1e-6}, ["scikit-learn"])
    assert rows["svr-cal_housing"][0]["Largest difference"] < 1e-3
    assert rows["search-usps"][0]["Largest difference"] < 0.01
    assert rows["ovr-mnist-pca50"][0]["Agreement"] > 0.99
    assert [row["Scheme"] for row in rows["probability-usps"]] == ["ovo", "ovr"]
    assert all(abs(row["Change"]) < 0.2 for row in rows["probability-usps"])
    assert len(family.tables(rows)) == 4


@pytest.mark.parametrize("module", ["benchmarks", "benchmarks.wide"])
def test_a_peer_that_does_not_import_stops_the_run(module, tmp_path):
    (tmp_path / "libsvm.py").write_text("raise ImportError('no binary')")
    command = [sys.executable, "-m", module, str(tmp_path), "--peers", "libsvm,scikit-learn"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    finished = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, text=True, capture_output=True
    )
    assert (finished.returncode, finished.stdout) == (1, "")
    assert "Cannot run libsvm (ImportError: no binary)" in finished.stderr


def test_only_a_peer_without_a_build_is_left_out_unasked(monkeypatch):
    wanted = ["intelex-float32", "scikit-learn"]
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert chosen_peers(None, wanted) == ["scikit-learn"]
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("benchmarks.contestants.Intelex.library", "absent_library")
    with pytest.raises(SystemExit, match="Cannot run intelex-float32"):
        chosen_peers(None, wanted)
    assert chosen_peers("scikit-learn", wanted) == ["scikit-learn"]


@pytest.mark.slow
def test_the_command_prints_tables_though_a_workload_fails(tmp_path):
    arguments = [str(tmp_path), "a9a", "gauss-50k", "--rows", "300", "--peers", "scikit-learn"]
    command = [sys.executable, "-m", "benchmarks", *arguments]
    finished = subprocess.run(
        command, cwd=Path(__file__).parents[1], text=True, capture_output=True
    )
    output = finished.stdout
    assert finished.returncode == 1
    assert "**a9a failed:**" in output
    lines = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]
    header, _, *rows = lines[3:]
    ours, peer = (dict(zip(header, row, strict=True)) for row in rows)
    assert "Fit ratio" in lines[0]
    assert (ours["Contestant"], peer["Contestant"]) == ("leansvm", "scikit-learn")
    assert float(ours["Gap"]) <= 2e-3
    assert float(ours["Objective"]) == pytest.approx(float(peer["Objective"]), rel=1e-4)
