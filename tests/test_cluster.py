"""Training on Dask data, against real worker processes on loopback."""

import gc
import os
import pickle
import signal
import time
from _thread import interrupt_main

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.metrics import log_loss

import leansvm
from benchmarks.scorer import l1_objective, optimality_gap
from leansvm import L1SVC, SVC, SVR
from leansvm.files import gaussian
from leansvm.selection import CompactSelector, SupportSelector

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
pool = pytest.importorskip("leansvm.cluster.pool")
fits = pytest.importorskip("leansvm.estimators.dask.fits")
Session = pytest.importorskip("leansvm.cluster.session").Session
gram = pytest.importorskip("leansvm.cluster.gram")

pytestmark = pytest.mark.usefixtures("client")


def spread(X, *others, parts=4):
    return [
        da.from_array(each, chunks=(-(-X.shape[0] // parts), *each.shape[1:]))
        for each in (X, *others)
    ]


def noisy(count, **options):
    return make_classification(count, n_features=6, n_informative=4, random_state=0, **options)


@pytest.fixture(autouse=True)
def small_trips(monkeypatch):
    """Make a few thousand rows enough for the workers to apply changes."""
    monkeypatch.setattr(gram, "_WORTH_A_TRIP", 2e7)


@pytest.fixture
def nesting(monkeypatch):
    """Make a few thousand rows enough for pools that stay on the workers."""
    monkeypatch.setattr(fits, "_MOST_ROWS", 0)
    monkeypatch.setattr(pool, "_MOST_PART", 600)
    monkeypatch.setattr(pool, "_LEAST_PART", 300)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1.0},
        {"tol": 1e-8, "gamma": "auto"},
        {"C": 300, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_the_gap_holds_over_all_rows(options):
    X, y = noisy(3000, weights=[0.7])
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = SVC(**options).fit(*spread(X, y, weights))
    assert optimality_gap(model, X, y, weights) <= 2 * model.tol
    assert np.array_equal(model.support_vectors_, X[model.support_])
    local = SVC(**options).fit(X, y, weights)
    assert model.gamma_ == pytest.approx(local.gamma_)
    assert model.margin_ == pytest.approx(local.margin_, rel=1e-2)
    assert model.shape_fit_ == X.shape
    assert model.decision_function(X) == pytest.approx(local.decision_function(X), 0.01, 0.02)


def test_large_parts_stay_on_the_workers(nesting, monkeypatch):
    X, y = gaussian(6000, seed=0)
    sizes, init = [], pool.SpreadPool.__init__

    def record(self, *arguments):
        init(self, *arguments)
        sizes.append(len(self))

    monkeypatch.setattr(pool.SpreadPool, "__init__", record)
    model = SVC().fit(*spread(X, y))
    assert sizes[0] == len(y) and min(sizes) < len(y) / 3
    assert optimality_gap(model, X, y) <= 2 * model.tol


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("NuSVC", {"nu": 0.4}),
        ("NuSVC", {"nu": 0.8, "kernel": "linear"}),
        ("NuSVR", {"nu": 0.3}),
        ("OneClassSVM", {"nu": 0.2}),
    ],
    ids=str,
)
def test_the_nu_models_match_libsvm(name, options):
    X, y = noisy(2500)
    model = getattr(leansvm, name)(**options).fit(*spread(X, y))
    reference = getattr(svm, name)(**options, tol=1e-5).fit(X, y)
    score = "predict" if name == "NuSVR" else "decision_function"
    assert getattr(model, score)(X) == pytest.approx(getattr(reference, score)(X), abs=0.02)
    assert model.traffic_["bytes"] > 0


def test_far_rows_keep_their_distances_on_the_workers():
    X, y = noisy(1500)
    X[:, 0] += 1e9 * (np.arange(len(y)) % 2)
    ours, local = SVC(gamma=0.2).fit(*spread(X, y)), SVC(gamma=0.2).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(local.decision_function(X), abs=0.01)


def test_rows_stay_on_the_workers():
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 100))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 2, -2)
    model = SVC(kernel="linear").fit(*spread(X, y))
    assert optimality_gap(model, X, y) <= 2 * model.tol
    assert model.traffic_["bytes"] < 0.75 * X.nbytes
    assert model.traffic_["rounds"] <= 6
    assert not hasattr(model.fit(X[:50], y[:50]), "traffic_")


# Hypothesis objects when Dask's threads draw from `random` while it makes an example.
@pytest.mark.parametrize(("seed", "kernel"), list(enumerate(["rbf", "linear"] * 2)))
def test_partitions_may_be_uneven_empty_or_of_one_class(seed, kernel):
    cuts = np.random.default_rng(seed).integers(601, size=2 * seed)
    X, y = noisy(600, n_classes=3, weights=[0.6, 0.39], shuffle=False, flip_y=0)
    X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    sizes = tuple(np.diff(sorted([0, 0, *cuts, *np.flatnonzero(np.diff(y)) + 1, 600])).tolist())
    model = SVC(kernel=kernel).fit(da.from_array(X, (sizes, 4)), da.from_array(y, 250))
    assert optimality_gap(model, X, y) <= 2 * model.tol


def test_a_data_frame_with_text_labels(tmp_path):
    X, y = noisy(3000, n_classes=3)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(list("xyz"))[y])
    frame = frame.astype({"b": "float32"})
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy, frame = lazy[lazy.a > -1], frame[frame.a > -1]
    rows = frame.drop(columns="label")
    model = SVC(multi_class="ovr").fit(lazy.drop(columns="label"), lazy.label)
    local = SVC(multi_class="ovr").fit(rows, frame.label)
    assert list(model.feature_names_in_) == list("abcdef")
    predicted = model.predict(lazy.drop(columns="label"))
    assert isinstance(predicted, da.Array)
    assert np.mean(predicted.compute() == local.predict(rows)) > 0.998
    assert model.score(lazy.drop(columns="label"), lazy.label) == model.score(rows, frame.label)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[list("bacdef")])
    leansvm.save(model, tmp_path / "model")
    for copy in leansvm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.predict(rows), model.predict(rows))


def test_sparse_partitions():
    X, y = load_digits(return_X_y=True)
    X, y = sparse.csr_matrix(X[y < 3] * (X[y < 3] > 12)), y[y < 3]
    lazy = da.from_array(X, chunks=(200, -1), asarray=False)
    for model in SVC(), SVC(kernel="linear", C=0.01):
        assert optimality_gap(model.fit(lazy, y), X, y) <= 2 * model.tol
        assert sparse.issparse(model.support_vectors_)
        assert np.array_equal(model.predict(lazy).compute(), model.predict(X))
    assert L1SVC().fit(lazy, y).objective_ == pytest.approx(L1SVC().fit(X, y).objective_)


def test_prediction_is_lazy_and_outlives_a_refit():
    X, y = noisy(300, n_classes=3)
    rows = da.from_array(X, ((100, 0, 200), 4))
    for model in SVC(probability=True), L1SVC(), SVR(), leansvm.OneClassSVM():
        names = "predict", "decision_function", "predict_proba"
        methods = [getattr(model.fit(X, y), name) for name in names if hasattr(model, name)]
        expected, lazy = ([method(each) for method in methods] for each in (X, rows))
        model.fit(-X, y)
        for found, wanted in zip(lazy, expected, strict=True):
            assert isinstance(found, da.Array)
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            assert np.allclose(found.compute(), wanted, atol=1e-5)


@pytest.mark.slow
def test_probabilities_are_as_good_as_in_memory():
    X, y = noisy(4000, flip_y=0.1)
    model = SVC(probability=True, gamma="knn").fit(*spread(X[:3000], y[:3000]))
    local = clone(model).fit(X[:3000], y[:3000])
    assert model.gamma_ == pytest.approx(local.gamma_, rel=0.1)
    losses = [log_loss(y[3000:], each.predict_proba(X[3000:])) for each in (model, local)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_the_hard_margin():
    X, y = gaussian(3000, seed=0)
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel="linear", C=np.inf).fit(*spread(X, y))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.5, -0.5)
    model = SVC(kernel="linear", C=np.inf).fit(*spread(X, y))
    assert model.margin_ == pytest.approx(1, abs=0.01)
    assert optimality_gap(model, X, y) <= 2 * model.tol


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_regression_matches_libsvm(kernel):
    X, y = make_friedman1(2500, noise=0.5, random_state=0)
    weights = np.random.default_rng(0).integers(1, 3, len(y))
    options = {"kernel": kernel, "epsilon": 1.0, "gamma": 0.5, "tol": 1e-5}
    model = SVR(**options).fit(*spread(X, y, weights))
    expected = svm.SVR(**options).fit(X, y, weights).predict(X)
    assert np.abs(model.predict(X) - expected).max() < 1e-3
    assert np.array_equal(model.support_vectors_, X[model.support_])
    assert len(SVR(epsilon=100).fit(*spread(X, y)).support_) == 0


@pytest.mark.parametrize("alpha", [1e-4, 0.03, 10])
def test_the_l1_minimum_is_that_of_all_rows(alpha):
    X, y = noisy(20_000, weights=[0.8])
    order = np.argsort(y, kind="stable")
    X, y = X[order].round(1), y[order]
    model, local = L1SVC(alpha).fit(*spread(X, y)), L1SVC(alpha).fit(X, y)
    assert l1_objective(model, X, y) == pytest.approx(local.objective_[0], rel=1e-7)
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-7)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    assert set(np.flatnonzero(margins < 1 - 1e-6)) <= set(model.support_)
    assert margins[model.support_].max() < 1 + 1e-6
    assert np.array_equal(model.n_support_, np.bincount(y[model.support_]))


def test_l1_with_many_classes_and_weights():
    X, y = noisy(5000, n_classes=4, n_clusters_per_class=1)
    weights = np.random.default_rng(0).integers(0, 3, len(y)) * (y != 2)
    model = L1SVC(class_weight="balanced")
    expected = clone(model).fit(X, y, weights).objective_
    assert model.fit(*spread(X, y, weights)).objective_ == pytest.approx(expected, rel=1e-7)
    assert 2 not in model.predict(X)


@pytest.mark.parametrize("estimator", [SVC(), SVC(kernel="linear", C=1e-4), L1SVC(0.01)], ids=repr)
def test_the_support_rows_give_the_same_model(estimator):
    X, y = noisy(3000)
    selector = SupportSelector(estimator)
    rows, labels = selector.fit_resample(*spread(X, y))
    assert np.array_equal(rows, X[selector.sample_indices_])
    assert np.array_equal(labels, y[selector.sample_indices_])
    assert len(rows) < len(X)
    expected = clone(estimator).fit(X, y).decision_function(X)
    assert np.abs(selector.decision_function(X) - expected).max() < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("budget", [10, None])
def test_compact_rows_of_a_data_frame(budget):
    X, y = gaussian(5000, seed=0)
    frame = pd.DataFrame(X, columns=["u", "v"]).assign(y=y)
    lazy = dd.from_pandas(frame, npartitions=3)
    selector = CompactSelector(SVC(kernel="linear"), budget, random_state=0)
    rows, labels = selector.fit_resample(lazy[["u", "v"]], lazy.y)
    assert rows.equals(frame.iloc[selector.sample_indices_, :2])
    assert labels.equals(frame.y.iloc[selector.sample_indices_])
    assert len(rows) <= 10
    assert np.mean(selector.predict(lazy[["u", "v"]]).compute() == y) > 0.91


def test_bad_input_names_its_cause():
    X, y = noisy(100)
    rows, labels = spread(X, y)
    holed = da.where(rows > 3, np.nan, rows)
    for fit, cause in [
        (lambda: SVC().fit(holed, labels), "NaN"),
        (lambda: SVC().fit(rows, labels[1:]), "99 rows"),
        (lambda: SVC().fit(rows, 0 * labels), "1 class"),
        (lambda: SVC().fit(rows, rows[:, 0]), "continuous"),
        (lambda: SVC().fit(rows, labels, 0 * y), "sample_weight"),
        (lambda: SVC().fit(rows[:0], labels[:0]), "0 rows"),
        (lambda: SVC().fit(rows[:, 0], labels), "1 dimension"),
        (lambda: SVC(kernel="precomputed").fit(rows, labels), "kernel must be"),
        (lambda: SVC(kernel="poly", degree=300, gamma=9).fit(rows, labels), "overflows"),
        (lambda: L1SVC().fit(rows, None), "requires y"),
        (lambda: SupportSelector().fit(rows, 0 * labels), "1 class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit()


def on_trips(monkeypatch, trips, action):
    count, ask, done = iter(range(1, 10**6)), Session.ask, []

    def asking(self, *arguments, **shared):
        if next(count) in trips:
            done.append(True)
            action()
        return ask(self, *arguments, **shared)

    monkeypatch.setattr(Session, "ask", asking)
    return done


def held_keys(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) + sum(
        client.run(lambda dask_worker: len(dask_worker.data)).values()
    )


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ctrl_c_frees_the_cluster(client, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    gc.collect()
    eventually(lambda: held_keys(client) == 0)
    X, y = gaussian(6000, seed=0)
    held = []
    on_trips(monkeypatch, [9], lambda: (held.append(held_keys(client)), interrupt_main()))
    model = SVC()
    with pytest.raises(KeyboardInterrupt) as kept_as_in_a_notebook:
        model.fit(*spread(X, y))
    assert held[0] > 0 and kept_as_in_a_notebook.tb
    eventually(lambda: held_keys(client) == 0)
    assert not hasattr(model, "classes_")
    assert optimality_gap(model.fit(*spread(X, y)), X, y) <= 2 * model.tol


@pytest.mark.slow
@pytest.mark.parametrize("most_rows", [0, 10**6])
def test_a_killed_worker_costs_only_time(client, nesting, monkeypatch, most_rows):
    monkeypatch.setattr(fits, "_MOST_ROWS", most_rows)
    X, y = gaussian(5000, seed=0)

    def kill():
        busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
        os.kill(client.run(os.getpid)[busiest], signal.SIGKILL)

    killed = on_trips(monkeypatch, [11], kill)
    model = SVC().fit(*spread(X, y))
    assert killed
    assert optimality_gap(model, X, y) <= 2 * model.tol
    client.wait_for_workers(2)
