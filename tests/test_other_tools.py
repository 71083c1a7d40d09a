"""Living beside scikit-learn, skops, LIBSVM and Numba's cache."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import sklearn
import skops.io
from libsvm import svmutil
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

import leansvm
from leansvm import L1SVC, SVC, SVCCV, SVR, OneClassSVM

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_the_parameters_of_scikit_learn_are_taken_as_they_are(name):
    model = getattr(leansvm, name)(**getattr(svm, name)().get_params()).fit(X, Y)
    assert not hasattr(model, "predict_proba")
    np.testing.assert_array_equal(model.predict(X), getattr(leansvm, name)().fit(X, Y).predict(X))


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_attributes_follow_the_setting_of_scikit_learn(interface):
    with sklearn.config_context(sparse_interface=interface):
        models = [kind(kernel="linear").fit(sparse.csr_array(X), Y) for kind in (SVC, svm.SVC)]
        for name in "support_vectors_", "dual_coef_", "coef_":
            assert len({isinstance(getattr(model, name), sparse.sparray) for model in models}) == 1


@pytest.mark.parametrize("refit", ["f1", "roc_auc", False, lambda results: 1])
def test_a_search_takes_several_scores(refit):
    settings = {"scoring": ["f1", "roc_auc"], "refit": refit}
    ours = SVCCV([0.05, 10], [0.2], **settings).fit(X, Y == 1)
    theirs = GridSearchCV(svm.SVC(), {"C": [0.05, 10], "gamma": [0.2]}, **settings).fit(X, Y == 1)
    for key in "mean_test_f1", "split2_test_roc_auc", "rank_test_f1":
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=0.01)
    assert getattr(ours, "best_params_", None) == getattr(theirs, "best_params_", None)
    if isinstance(refit, str):
        assert ours.score(X, Y == 1) == pytest.approx(theirs.score(X, Y == 1), abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [SVC(probability=True), SVC(warm_start=True), SVR(), OneClassSVM(), L1SVC(), SVCCV([1], [1])],
    ids=str,
)
def test_skops_needs_to_trust_only_the_estimators(model):
    expected = model.fit(X, Y).predict(X)
    trusted = [f"{kind.__module__}.{kind.__name__}" for kind in (type(model), SVC)]
    np.testing.assert_array_equal(
        skops.io.loads(skops.io.dumps(model), trusted).predict(X), expected
    )


@pytest.mark.parametrize("labels", [[5, 2], [2, 5], [7, 2, 5], [2, 7, 5], [4, 9, 1, 6]], ids=str)
def test_a_libsvm_model_has_the_attributes_of_svc(labels, tmp_path):
    rows = X[: len(labels) * 37] + np.random.default_rng(0).normal(size=(len(labels) * 37, 4)) / 9
    y, path = np.repeat(labels, 37), tmp_path / "model"
    svmutil.svm_save_model(str(path), svmutil.svm_train(y, rows, "-t 0 -e 1e-9 -q"))
    path.write_text(path.read_text().rstrip())
    ours, theirs = leansvm.load(path), svm.SVC(kernel="linear", tol=1e-9).fit(rows, y)
    np.testing.assert_allclose(ours.support_vectors_.toarray(), theirs.support_vectors_, atol=1e-6)
    for name in "coef_", "intercept_", "dual_coef_", "n_support_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=5e-3)


def test_the_version_is_told(run):
    assert run("--version").out == f"leansvm {leansvm.__version__}\n"
    assert leansvm.__version__ == version("leansvm")


@pytest.mark.slow
def test_compiled_code_is_renewed_after_an_edit_elsewhere_or_damage_to_the_cache(tmp_path):
    shutil.copytree(
        Path(leansvm.__file__).parent,
        tmp_path / "leansvm",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (tmp_path / "leansvm/probe.py").write_text(
        "from leansvm.kernels.jit import compiled\nfrom leansvm.solvers.chance import chance\n"
        "@compiled\ndef probe(): return chance(1, 1)\n"
    )

    def run(limit="unlimited"):
        script = "from leansvm.probe import probe; print(probe())"
        command = [
            "bash",
            "-c",
            f'ulimit -f {limit}; "$@"',
            "-",
            sys.executable,
            "-B",
            "-c",
            script,
        ]
        environment = os.environ | {"NUMBA_CACHE_DIR": "cache"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return float(done.stdout), done.stderr

    first, message = run(limit=1)
    assert "NUMBA_CACHE_DIR" in message
    assert run()[0] == first and run() == (first, "")
    for suffix in "nbi", "nbc":
        for path in tmp_path.rglob(f"*.{suffix}"):
            path.write_bytes(b"")
        assert run()[0] == first
    assert run() == (first, "")
    source = tmp_path / "leansvm/solvers/chance.py"
    source.write_text(source.read_text().replace("2.0**-53", "2.0**-52"))
    assert run()[0] == 2 * first
