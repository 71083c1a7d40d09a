"""`device="cuda"`. What needs no GPU comes first, and the rest skips without one."""

import importlib.util
import pickle
import threading

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels

import leansvm
from leansvm import SVC, SVCCV
from leansvm.gpu.turns import in_lockstep
from leansvm.kernels.threads import Team
from tests import differential


def has_gpu():
    if not all(map(importlib.util.find_spec, ["torch", "triton"])):
        return False
    return importlib.import_module("torch").cuda.is_available()


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU and the extra 'gpu'")
needs_none = pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")


def rows(count, classes=2, width=12):
    return make_classification(
        count, width, n_informative=6, n_classes=classes, flip_y=0.05, random_state=0
    )


@needs_none
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SVCCV"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_without_a_gpu_a_fit_is_refused(name, kernel):
    with pytest.raises((ModuleNotFoundError, ValueError), match="device='cuda' needs"):
        getattr(leansvm, name)(kernel=kernel, device="cuda").fit(*rows(40))


@needs_none
def test_without_a_gpu_only_a_model_that_asks_for_none_predicts(tmp_path):
    X, y = rows(40)
    expected = (model := SVC().fit(X, y)).decision_function(X)
    with pytest.raises((ModuleNotFoundError, ValueError), match="device='cuda' needs"):
        model.set_params(device="cuda").predict(X)
    leansvm.save(model, tmp_path / "model")
    assert np.array_equal(leansvm.load(tmp_path / "model").decision_function(X), expected)
    copied = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert np.array_equal(copied.decision_function(X), expected)


@needs_none
def test_without_a_gpu_the_commands_say_so(run):
    assert run("train wine --device cpu -o model").code == 0
    for command in "train wine", "predict model wine":
        result = run(f"{command} --device cuda")
        assert result.code == 1 and "device='cuda' needs" in result.err and not result.out


def test_what_cannot_run_on_a_gpu_is_refused(run):
    X, y = rows(40)
    with pytest.raises(ValueError, match="'device' parameter"):
        SVC(device="gpu").fit(X, y)
    with pytest.raises(ValueError, match="no precomputed"):
        SVC(kernel="precomputed", device="cuda").fit(X @ X.T, y)
    with pytest.raises(ValueError, match="Dask data"):
        SVC(device="cuda").fit(pytest.importorskip("dask.array").from_array(X), y)
    assert "takes no --l1" in run("train wine --l1 0.01 --device cuda").err
    assert run("train wine --l1 0.01 -o model").code == 0
    assert "kernel models" in run("predict model wine --device cuda").err


def test_jobs_in_lockstep_are_answered_together():
    batches = []

    def answer(questions):
        batches.append(questions)
        return [-question for question in questions]

    jobs = [lambda ask, n=n: [ask(10 * n + k) for k in range(n)] for n in (2, 0, 3, 1)]
    assert in_lockstep(jobs, answer, Team(1)) == [[-20, -21], [], [-30, -31, -32], [-10]]
    assert batches == [[20, 30, 10], [21, 31], [32]]


@pytest.mark.parametrize(("asked", "divided"), [(0, 1), (1, 0)])
def test_a_failure_ends_all_jobs_in_lockstep(asked, divided):
    before = threading.active_count()
    jobs = [lambda ask: ask(1) + ask(1), lambda ask: ask(asked) / divided, lambda ask: ask(1)]
    with pytest.raises(ZeroDivisionError):
        in_lockstep(jobs, lambda questions: [1 / each for each in questions], Team(1))
    assert threading.active_count() <= before


@needs_gpu
@pytest.mark.parametrize("seed", [k for k in range(100) if differential.draw(k).kernel])
def test_flawed_data_gets_an_exact_answer_or_a_warning(seed):
    assert differential.run(seed, "cuda")[3] == set()


@needs_gpu
@pytest.mark.parametrize(
    ("name", "classes", "settings"),
    [
        ("SVC", 2, {"C": 10}),
        ("SVC", 2, {"C": 10, "tol": 1e-8}),
        ("SVC", 2, {"C": 1e4, "gamma": 0.3}),
        ("SVC", 2, {"kernel": "poly", "coef0": 1}),
        ("SVC", 2, {"kernel": "linear"}),
        ("SVC", 5, {"C": 10}),
        ("NuSVC", 3, {"nu": 0.3}),
        ("SVR", 2, {}),
        ("NuSVR", 2, {}),
        ("OneClassSVM", 2, {"nu": 0.1}),
    ],
)
def test_the_gap_is_within_tol_on_blocks_of_many_pieces(name, classes, settings):
    X, y = rows(9000, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = getattr(leansvm, name)(device="cuda", **settings).fit(X, y, weights)
    kernel = {"gamma": model.gamma_, "coef0": model.coef0, "degree": model.degree}
    K = pairwise_kernels(X, metric=model.kernel, filter_params=True, **kernel)
    for own, signs, b in differential.problems(name, model, y, weights):
        f = K[np.ix_(own, own)] @ b
        assert differential.true_gap(name, model, f, b, signs, y[own], weights[own]) <= model.tol
        assert name == "OneClassSVM" or abs(b.sum()) < 1e-9 * np.abs(b).sum()


@needs_gpu
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_scores_are_libsvm_s_on_either_device(tmp_path, classes, form):
    X, y = rows(2500, classes)
    X[np.abs(X) < 1], X[:2000, 3] = 0, 0  # Only test rows use that column.
    X, y, test = form(X[:2000]), y[:2000], form(X[2000:])
    settings = {"tol": 1e-7, "decision_function_shape": "ovo"}
    model = SVC(device="cuda", **settings).fit(X, y)
    expected = svm.SVC(**settings).fit(X, y).decision_function(test)
    np.testing.assert_allclose(model.decision_function(test), expected, atol=2e-5)
    leansvm.save(model, tmp_path / "model")
    loaded = leansvm.load(tmp_path / "model")
    assert loaded.device == "cpu"
    np.testing.assert_allclose(loaded.decision_function(test), expected, atol=2e-5)


@needs_gpu
def test_fits_repeat_exactly():
    X, y = rows(20_000, 3)
    first, second = (SVC(C=10, device="cuda").fit(X, y) for _ in range(2))
    assert np.array_equal(first.dual_coef_, second.dual_coef_)


@needs_gpu
def test_probabilities_and_searches_agree_with_the_cpu():
    X, y = rows(1500, 3)
    ours, theirs = (
        SVCCV([0.1, 10], [0.05], cv=3, probability=True, tol=1e-6, device=device).fit(X, y)
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("limit", [5, 3000])
def test_max_iter_holds(limit):
    with pytest.warns(UserWarning, match="max_iter"):
        assert SVC(C=10, max_iter=limit, device="cuda").fit(*rows(9000)).n_iter_ <= limit


@needs_gpu
def test_too_little_memory_is_an_error_that_the_gpu_survives():
    X = sparse.eye_array(300_000, format="csr")
    with pytest.raises(MemoryError, match="too little free memory"):
        SVC(device="cuda").fit(X, np.arange(300_000) % 2)
    assert SVC(device="cuda").fit(*rows(300)).fit_status_ == 0


@needs_gpu
def test_the_commands_use_the_gpu(run):
    assert run("train digits --device cuda -o model --json").json["accuracy"] > 0.97
    assert run("predict model digits --device cuda").out == run("predict model digits").out
