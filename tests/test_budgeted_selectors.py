"""What the two selectors with a budget achieve, and the parts that they share."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_moons

from leansvm import L1SVC, SVC
from leansvm.kernels.threads import Team
from leansvm.selection import CompactSelector, RandomSelector, StreamSelector
from leansvm.selection.draws import dealt
from leansvm.selection.online.batches import Batch
from leansvm.selection.online.order import drifts
from leansvm.selection.online.typical import typical_rows
from leansvm.selection.online.window import lowest
from leansvm.selection.search.pair_trials import PairTrials
from leansvm.selection.search.trials import RefitTrials
from leansvm.selection.search.watch import Watch

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LINEAR = SVC(kernel="linear")


def gaussians(rows, seed=0, classes=2):
    centres = [[-1, 1], [1, -1], [2, 2]][:classes]
    return make_blobs(rows, centers=centres, random_state=seed)


def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order[:1300]], y[order[:1300]], X[order[1300:]], y[order[1300:]]


def random_score(model, budget, X, y, *test):
    draws = (RandomSelector(budget, random_state=seed).fit_resample(X, y) for seed in range(5))
    return np.mean([clone(model).fit(*rows).score(*test) for rows in draws])


@pytest.mark.parametrize(("first", "work"), [(8, 0), (24, 0), (24, 1e9)])
def test_short_trials_agree_with_whole_fits(first, work):
    X, y = gaussians(200, classes=3)
    X = np.tile(X, 25) / 5  # So wide that a long search holds all kernel values.
    model, kept, rows = SVC(gamma=0.5), np.arange(24), np.flatnonzero(y != 1)
    margins, changes = [], np.zeros((2, 16, len(rows)))
    for found, trials in zip(changes, (PairTrials, RefitTrials), strict=True):
        trials = trials(model, X, y, Team(2), work)
        margins.append(trials.fit(kept))
        watch = Watch.of(rows, 2 - y[rows], np.ones(len(rows)), y, margins[-1])
        effects = trials.changes(np.arange(first, first + 16), watch)
        found[effects.trials] = effects.changes.reshape(-1, len(rows))
    np.testing.assert_allclose(*margins, atol=0.05)
    np.testing.assert_allclose(*changes, atol=0.08)
    assert np.abs(changes).max() > 0.3


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60))
def test_dealing_and_the_latest_rows_share_out_the_classes(codes):
    codes, half = np.array(codes), len(codes) // 2
    order = dealt(codes, np.ones(len(codes)), np.random.default_rng(0))
    assert sorted(order) == list(range(len(codes)))
    counts = np.bincount(codes, minlength=4)
    assert np.abs(np.bincount(codes[order[:half]], minlength=4) - counts / 2).max() <= 1
    held = np.bincount(codes[lowest(codes, -np.arange(len(codes)), half)], minlength=4)
    assert held.sum() == half and np.all((held == counts) | (held >= held.max() - 1))


@pytest.mark.parametrize(("selector", "times"), [(CompactSelector, 4), (StreamSelector, 2)])
def test_as_good_as_several_times_as_many_random_rows(selector, times):
    X, y, *test = digits()
    model = SVC(C=10, gamma=0.001)
    found = selector(model, 30, random_state=0).fit(X, y)
    assert len(found.sample_indices_) == 30
    assert found.score(*test) >= random_score(model, 30 * times, X, y, *test) - 0.01


@pytest.mark.slow
@pytest.mark.parametrize("selector", [CompactSelector, StreamSelector])
@pytest.mark.parametrize(
    "model",
    [L1SVC(0.01), SVC(kernel=lambda A, B: A @ B.T), SVC(multi_class="ovr", gamma=0.2)],
    ids=["l1", "callable", "ovr"],
)
def test_models_without_short_trials_beat_random_rows(selector, model):
    (X, y), test = gaussians(600, classes=3), gaussians(3000, 1, 3)
    found = selector(model, 15, random_state=0).fit(X, y)
    assert found.score(*test) > random_score(model, 15, X, y, *test)


def test_two_rows_stand_for_two_gaussians():
    (X, y), test = gaussians(2000), gaussians(20_000, 1)
    score = CompactSelector(LINEAR, 2, random_state=0).fit(X, y).score(*test)
    assert score > clone(LINEAR).fit(X, y).score(*test) - 0.01


def test_without_a_budget_the_tolerance_sets_the_size():
    X, y, *test = digits()
    tight, loose = (
        CompactSelector(SVC(C=10), tolerance=tolerance, random_state=0).fit(X, y)
        for tolerance in (0.01, 0.1)
    )
    assert len(loose.sample_indices_) < len(tight.sample_indices_) < 500
    assert tight.score(*test) > SVC(C=10).fit(X, y).score(*test) - 0.025


@pytest.mark.parametrize("memory", [0, 2000])
@pytest.mark.parametrize("trouble", ["noise", "sorted", "rare"])
def test_troubled_streams(trouble, memory):
    (X, y), test = gaussians(8000), gaussians(20_000, 1)
    random = np.random.default_rng(0)
    if trouble == "noise":
        y = y ^ (random.random(len(y)) < 0.15)
    elif trouble == "sorted":
        X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    else:
        (X, y), test = (
            [part[(labels == 0) | (np.arange(len(labels)) % 20 == 0)] for part in (rows, labels)]
            for rows, labels in ((X, y), test)
        )
    # On sorted classes that overlap, the search loses about a point, give or take two.
    seeds, allowed = (4, 0.04) if trouble == "sorted" and memory else (1, 0.01)
    selectors = (StreamSelector(LINEAR, 80, memory, random_state=seed) for seed in range(seeds))
    score = np.mean([selector.fit(X, y).score(*test) for selector in selectors])
    assert score > random_score(LINEAR, 80, X, y, *test) - allowed


@settings(max_examples=12)
@given(
    cuts=st.sets(st.integers(1, 899), max_size=6),
    memory=st.sampled_from([0, 200]),
    budget=st.sampled_from([3, 40, 0.03, 0.4]),
    by_class=st.booleans(),
    form=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_the_budget_holds_wherever_the_stream_is_cut(cuts, memory, budget, by_class, form):
    X, y = gaussians(900, classes=3)
    if by_class:
        X, y = X[np.argsort(y)], np.sort(y)
    selector = StreamSelector(LINEAR, budget, memory, 900, random_state=0)
    whole = clone(selector).fit(form(X), y)
    for part in np.split(np.arange(900), sorted(cuts)):
        selector.partial_fit(form(X[part]), y[part], classes=[0, 1, 2])
        limit = budget if budget > 1 else max(3, budget * selector.n_samples_seen_)
        assert len(selector.sample_indices_) <= limit
    np.testing.assert_array_equal(selector.finish().sample_indices_, whole.sample_indices_)
    assert selector.classes_.tolist() == [0, 1, 2]


def test_without_memory_a_row_is_decided_at_once():
    selector = StreamSelector(LINEAR, 0.2, memory=0, random_state=0)
    for place, (row, label) in enumerate(zip(*gaussians(100), strict=True)):
        earlier = set(selector.sample_indices_) if place else set()
        assert set(selector.partial_fit([row], [label]).sample_indices_) - earlier <= {place}
    assert 10 < len(selector.sample_indices_) == len(selector.finish().sample_indices_)


def test_memory_is_flat():
    selector, sizes = StreamSelector(LINEAR, 10, 400, 40_000, random_state=0), []
    for seed in range(10):
        sizes.append(len(pickle.dumps(selector.partial_fit(*gaussians(4000, seed)))))
    assert sizes[-1] < 1.2 * sizes[1]


def test_a_late_class_needs_reserved_room():
    X, y = gaussians(300)
    selector = StreamSelector(LINEAR, 10, 200, 200, random_state=0)
    told = clone(selector).partial_fit(X, y, classes=[0, 1, 2]).partial_fit([[5, 5]], [2])
    assert told.finish().classes_.tolist() == [0, 1, 2] and len(told.sample_indices_) == 10
    with pytest.warns(UserWarning, match="classes="):
        selector.partial_fit(X, y).partial_fit([[5, 5]], [2])
    assert len(selector.finish().sample_indices_) == 10


def test_a_count_needs_a_horizon():
    with pytest.raises(ValueError, match="needs a horizon"):
        StreamSelector(budget=10).partial_fit(*gaussians(50))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_drift_is_told_from_chance_and_from_sorted_classes(form):
    X, codes = np.random.default_rng(0).normal(size=(1000, 3)) + 1e6, np.arange(1000) // 600
    assert not drifts(Batch(form(X + 5 * codes[:, None]), codes, np.arange(1000)))
    assert drifts(Batch(form(X + np.linspace(0, 4, 1000)[:, None]), codes, np.arange(1000)))


def test_a_large_budget_on_clean_rows_is_filled_from_the_support_vectors(monkeypatch):
    monkeypatch.setattr("leansvm.selection.compact._LARGE_BUDGET", 500)
    random = np.random.default_rng(0)
    X = random.normal(size=(1800, 16))
    y = np.sum(X[:, :8] ** 2, axis=1) > np.sum(X[:, 8:] ** 2, axis=1)
    model = SVC(C=100, gamma=0.2)
    kept = CompactSelector(model, 500, random_state=0).fit(X, y).sample_indices_
    assert len(kept) == 500 and np.isin(kept, model.fit(X, y).support_).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_threads_do_not_change_the_rows(classes):
    X, y = gaussians(4000, classes=classes)
    models = (SVC(C=10, n_jobs=n_jobs) for n_jobs in (1, 3))
    one, other = (CompactSelector(m, 60, effort=0.2, random_state=0).fit(X, y) for m in models)
    assert one.sample_indices_.tolist() == other.sample_indices_.tolist()


def test_typical_rows_cover_the_clusters_and_pay_what_is_owed():
    X, clusters = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    batch = Batch(X, 1 * (clusters == 3), np.arange(600))
    rows = typical_rows(batch, 4, owed=np.array([3.2, 0.8]))
    assert sorted(clusters[rows]) == [0, 1, 2, 3]


def test_a_stream_that_is_sorted_and_drifts_beats_random_rows():
    X, y = make_moons(12_000, noise=0.25, random_state=0)
    order, model = np.lexsort((X[:, 0], y)), SVC(gamma=1)
    test = make_moons(5000, noise=0.25, random_state=1)
    found = StreamSelector(model, 40, random_state=0).fit(X[order], y[order])
    assert found.score(*test) > random_score(model, 40, X, y, *test)
