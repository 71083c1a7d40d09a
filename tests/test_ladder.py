"""The means that make wide and large fits quick must not change their answers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.scorer import optimality_gap
from leansvm import SVC, SVR
from leansvm.kernels import gram as grams
from leansvm.kernels import rounding, space
from leansvm.kernels.columns import COARSE, DOUBLE, SINGLE
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.kept import ROUNDING, KeptValues
from leansvm.kernels.threads import Team
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.solvers import ladder, smo

seeds = st.integers(0, 10**6)


@pytest.fixture(autouse=True, scope="module")
def everything_is_large():
    with pytest.MonkeyPatch.context() as patch:
        for module in grams, ladder:
            patch.setattr(module, "LARGE", 0)
        patch.setattr(rounding, "PAIRS_ARE_QUICK", True)
        patch.setattr(space, "_WORTH_KEEPING", 0)
        yield


def wide(kind, count, seed=0, classes=2):
    """Rows whose classes overlap. "bits" have many equal entries, and are stored sparse."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    X = random.normal(size=(count, 301)) + 0.15 * random.normal(size=(classes, 301))[y]
    return (X > 0.8) * 1.0 if kind == "bits" else X, y


def gram_and_matrix(X):
    gamma = 1 / (X.shape[1] * X.var())
    return ComputedGram(Kernel("rbf", gamma), X), rbf_kernel(X, gamma=gamma)


@pytest.mark.parametrize("kind", ["normal", "bits"])
def test_pairs_keep_their_error_bound_when_all_terms_have_one_sign(kind):
    gram, K = gram_and_matrix(wide(kind, 700)[0])
    every, by = np.arange(700), np.ones(700)
    errors = np.abs(gram.apply(every, every, by, COARSE, Team(2)) - K @ by)
    bounds = rounding.CAUTION * gram.rounding(COARSE) * np.sqrt(by @ by + by @ K @ by)
    assert errors.max() > 10 * np.abs(gram.apply(every, every, by, SINGLE, Team(2)) - K @ by).mean()
    assert (errors < bounds / 2).all()


def test_one_huge_entry_still_fits_a_pair():
    X = wide("normal", 100)[0]
    X[0, 0] = 60
    gram, K = gram_and_matrix(X)
    assert gram.block(np.arange(100), COARSE, Team(1))[:, :100] == pytest.approx(K, abs=1e-3)


@settings(max_examples=10)
@given(seeds)
def test_a_block_is_right_whatever_it_keeps_of_the_last(seed):
    random, (gram, K) = np.random.default_rng(seed), gram_and_matrix(wide("normal", 600)[0])
    means, reused = (SINGLE, Team(2), space.Space()), 0
    for size in random.integers(400, 600, size=4):
        rows = random.permutation(600)[:size]
        if (order := gram.order(rows, *means)) is not None:
            assert sorted(order) == list(range(size))
            rows, reused = rows[order], reused + 1
        np.testing.assert_allclose(
            gram.block(rows, *means)[:, :size], K[np.ix_(rows, rows)], atol=1e-5
        )
    assert reused == 3


@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 1e5, 1e9]))
def test_kept_values_give_the_sums_and_are_computed_once(seed, room):
    random, (gram, K) = np.random.default_rng(seed), gram_and_matrix(wide("normal", 400)[0])
    kept = KeptValues(gram, SINGLE, 400, room)
    for _ in range(3):
        rows, columns = (random.permutation(400)[: random.integers(150, 400)] for _ in range(2))
        by = random.normal(size=len(columns))
        sums, _ = kept.apply(rows, columns, by, Team(2))
        bound = 6 * ROUNDING * np.linalg.norm(by)
        np.testing.assert_allclose(sums, K[np.ix_(rows, columns)] @ by, atol=bound)
    again = kept.apply(rows, columns, by, Team(2))[1] / (len(rows) * len(columns))
    assert again == 1 if not room else again < 0.25 or room < 1e9


def test_the_check_uses_both_sides_of_the_diagonal():
    random, (gram, K) = np.random.default_rng(0), gram_and_matrix(wide("normal", 900)[0])
    rows, columns, by = (
        random.permutation(900)[:800],
        random.permutation(900)[:700],
        random.normal(size=700),
    )
    sums, bounds = gram.check(rows, columns, by, 1e-3, Team(2))
    np.testing.assert_allclose(sums, K[np.ix_(rows, columns)] @ by, atol=1e-12)
    assert np.abs(sums - gram.apply(rows, columns, by, DOUBLE, Team(1))).max() < bounds.min()


@pytest.mark.parametrize(("kind", "tol"), [("normal", 1e-3), ("bits", 1e-3), ("normal", 1e-7)])
def test_a_rough_start_ends_at_the_gap_that_it_reports(kind, tol):
    X, y = wide(kind, 1500)
    model = SVC(C=10, tol=tol).fit(X, y)
    assert optimality_gap(model, X, y) == pytest.approx(model.optimality_gap_, abs=1e-9)
    assert model.optimality_gap_ <= tol
    assert np.array_equal(SVC(C=10, tol=tol, n_jobs=1).fit(X, y).dual_coef_, model.dual_coef_)


@pytest.mark.parametrize(("threads", "split"), [(2, 0), (5, 0), (3, 330)])
def test_threads_take_the_same_steps_as_one(threads, split, monkeypatch):
    monkeypatch.setattr(smo, "_LEAST_SHARE", 100)
    X, y = wide("bits", 700)
    K, signs = gram_and_matrix(X)[0].block(np.arange(700), SINGLE, Team(1)), 2.0 * y - 1
    results = []
    for team in Team(1), Team(threads):
        b, r, bounds = np.zeros(700), signs.copy(), (np.minimum(signs, 0), np.maximum(signs, 0))
        steps = smo.shared_smo(team, K, *bounds, b, r, split, (0.0, 0.0), 1e-3, 10**5)
        results.append([steps, *b, *r])
    assert results[0] == results[1] and results[0][0] > 300


@pytest.mark.parametrize(("classes", "scheme"), [(2, "ovo"), (4, "ovo"), (3, "ovr")])
def test_a_rough_score_never_changes_a_label(classes, scheme):
    X, y = wide("normal", 3000, classes=classes)
    model = SVC(C=10, multi_class=scheme).fit(X[:600], y[:600])
    X[-5:] *= 10  # Too long for pairs.
    ends = X[:600][y[:600] == 0][:20], X[:600][y[:600] == 1][:20]
    for _ in range(30):  # Bisect toward the boundary.
        middle = np.mean(ends, axis=0)
        same = (model.predict(middle) == model.predict(ends[0]))[:, None]
        ends = np.where(same, middle, ends[0]), np.where(same, ends[1], middle)
    X = np.vstack([X, *ends])
    few_at_a_time = np.concatenate([model.predict(part) for part in np.array_split(X, 20)])
    assert np.array_equal(model.predict(X), few_at_a_time)


@given(seeds, st.integers(2, 6), st.sampled_from(["ovo", "ovr"]))
def test_a_move_within_the_lead_keeps_the_winner(seed, classes, scheme):
    random, contests = np.random.default_rng(seed), Contests.of(classes, scheme)
    scores = random.normal(size=(50, len(contests)))
    moves = 0.999 * contests.leads(scores).clip(0)[:, None] * random.choice([-1, 1], scores.shape)
    assert moves.any()
    assert np.array_equal(
        contests.votes(scores + moves).argmax(1), contests.votes(scores).argmax(1)
    )


@pytest.mark.parametrize(
    ("dtype", "form", "model"),
    [
        (np.uint8, np.asarray, SVC(gamma="knn")),
        (np.float32, np.asarray, SVR(kernel="linear", C=1e-3)),
        (np.float32, sparse.csr_array, SVC()),
    ],
)
def test_compact_rows_give_the_model_of_float64(dtype, form, model):
    X, y = wide("normal", 300)
    X = (X[:, :40] * 50 * (X[:, :40] > 1)).clip(0, 255).astype(dtype)
    expected = model.fit(form(X.astype(float)), y).predict(form(X.astype(float)))
    assert model.fit(form(X), y).predict(form(X)) == pytest.approx(expected, abs=1e-9)
    assert model.support_vectors_.dtype == np.float64


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.slow
def test_compact_rows_are_not_copied(dtype):
    y = np.arange(200_000) % 2
    X = np.random.default_rng(0).integers(1, 100, size=(len(y), 40), dtype=np.uint8).repeat(4, 1)
    X[y == 1] += 100
    X = X.astype(dtype)
    model = SVC().fit(X[:300], y[:300])
    for call, limit in (lambda: model.predict(X), X.nbytes), (lambda: model.fit(X, y), 4 * X.size):
        call()  # Compiling takes memory too.
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < limit
