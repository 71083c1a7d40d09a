import gzip
import pickle

import highspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_svmlight_file

from leansvm.solvers.l1 import inner as l1_inner
from leansvm.solvers.l1 import programme as l1
from leansvm.solvers.l1.programme import solve


def objective(X, signs, weights, alpha, coef, intercept):
    losses = np.maximum(0, 1 - signs * (X @ coef + intercept))
    return np.average(losses, weights=weights) + alpha * np.abs(coef).sum()


def optimum(X, signs, weights, alpha):
    """The objective at linprog's solution of the primal, in (w+, w-, b, losses)."""
    count, width = X.shape
    scales = abs(sparse.csr_array(X)).max(axis=0).toarray().ravel()
    scales[scales == 0] = 1
    signed = sparse.diags_array(signs) @ sparse.csr_array(X) @ sparse.diags_array(1 / scales)
    costs = np.concatenate([alpha / scales, alpha / scales, [0], weights / weights.sum()])
    result = linprog(
        np.minimum(costs, 2) * 1e4,
        A_ub=-sparse.hstack([signed, -signed, signs[:, None], sparse.eye_array(count)]),
        b_ub=-np.ones(count),
        bounds=[(0, None)] * (2 * width) + [(None, None)] + [(0, None)] * count,
        options={"dual_feasibility_tolerance": 1e-10, "primal_feasibility_tolerance": 1e-10},
    )
    assert result.success
    coef = (result.x[:width] - result.x[width : 2 * width]) / scales
    return objective(X, signs, weights, alpha, coef, result.x[2 * width])


def assert_optimal(solution, *problem):
    reached = objective(*problem, solution.coef, solution.intercept)
    assert solution.objective == pytest.approx(reached, rel=1e-9, abs=1e-14)
    assert reached == pytest.approx(optimum(*problem), rel=1e-6, abs=1e-12)


def blobs(count, width, seed=0, separation=1.0, positive=0.5):
    random = np.random.default_rng(seed)
    signs = np.where(random.random(count) < positive, 1.0, -1.0)
    signs[:2] = -1, 1
    shift = separation * random.normal(size=width) / np.arange(1, width + 1)
    return random.normal(size=(count, width)) + signs[:, None] * shift, signs


@st.composite
def problems(draw):
    seed = draw(st.integers(0, 2**32))
    random = np.random.default_rng(seed)
    count, width = draw(
        st.sampled_from([(2, 1), (9, 3), (30, 200), (150, 50), (500, 9), (1700, 3)])
    )
    separation = draw(st.sampled_from([0.0, 1.0, 5.0]))
    X, signs = blobs(count, width, seed, separation, draw(st.sampled_from([0.5, 0.1, 0.005])))
    weights = 10 ** (random.uniform(-1, 1, count) * draw(st.sampled_from([0, 1, 4])))
    if draw(st.booleans()):
        X = X.round()
    X *= random.random(X.shape) < draw(st.sampled_from([1.0, 0.3, 0.05]))
    if draw(st.booleans()):
        X[count // 2 :] = X[: count - count // 2]
    if width > 3 and draw(st.booleans()):
        X[:, 1], X[:, 2], X[:, 3] = 0.0, 0.1, X[:, 0]
    if draw(st.booleans()):
        X *= 10 ** random.uniform(-6, 6, width)
    if draw(st.booleans()):
        X, signs = X[np.argsort(signs)], np.sort(signs)
    if draw(st.booleans()):
        X = sparse.csr_array(X)
    return X, signs, weights, draw(st.sampled_from([0.01, 0.1, 1e-3, 1e-6, 1e3]))


@given(problems())
def test_objective_equals_linprog(problem):
    assert_optimal(solve(*problem), *problem)


@given(problems())
def test_dual_proves_optimality(problem):
    X, signs, weights, alpha = problem
    solution = solve(*problem)
    rows = solution.support
    u = solution.dual * weights[rows] / weights.sum()
    rounding = 1e-9 * (u @ abs(X[rows]))
    assert np.all((solution.dual > 0) & (solution.dual <= 1))
    assert abs(u @ signs[rows]) <= 1e-9 * u.sum()
    assert np.all(np.abs((u * signs[rows]) @ X[rows]) <= alpha * (1 + 1e-6) + rounding)
    assert u.sum() == pytest.approx(solution.objective, rel=1e-6, abs=1e-13)


@given(problems())
def test_support_rows_alone_give_the_objective(problem):
    X, signs, weights, alpha = problem
    whole = solve(*problem)
    rows = whole.support
    share = weights[rows].sum() / weights.sum()
    part = solve(X[rows], signs[rows], weights[rows], alpha / share)
    assert part.objective * share == pytest.approx(whole.objective, rel=1e-6, abs=1e-12)


@given(problems(), st.sampled_from([0.3, 0.99, 1.0]), st.sampled_from([0.01, 1.0, 1.1, 100.0]))
def test_warm_start_after_rows_are_added_or_alpha_changes(problem, share, factor):
    X, signs, weights, alpha = problem
    head = slice(int(share * len(signs)) + 1)
    start = solve(X[head], signs[head], weights[head], alpha * factor)
    assert_optimal(solve(*problem, start), *problem)


@pytest.mark.parametrize("shape", [(600, 8), (40, 8), (3000, 8), (600, 5)])
def test_start_from_other_data_is_harmless(shape):
    X, signs = blobs(*shape, seed=1)
    start = solve(1e4 * X, signs, np.ones(len(signs)), 0.01)
    problem = (*blobs(600, 8), np.ones(600), 0.01)
    assert_optimal(solve(*problem, start), *problem)


def test_restart_needs_few_pivots():
    X, signs = blobs(1000, 100)
    start = pickle.loads(pickle.dumps(solve(X[:-1], signs[:-1], np.ones(999), 0.003)))
    assert solve(X[:-1], signs[:-1], np.ones(999), 0.003, start).iterations == 0
    assert solve(X, signs, np.ones(1000), 0.003, start).iterations < 50


@given(problems())
def test_rows_added_one_by_one(problem):
    X, signs, weights, alpha = problem
    solution = None
    for count in range(max(2, len(signs) - 8), len(signs) + 1):
        solution = solve(X[:count], signs[:count], weights[:count], alpha, solution)
    assert_optimal(solution, *problem)


@pytest.mark.parametrize(("width", "separation"), [(2, 0.5), (40, 1.0), (300, 3.0)])
def test_new_rows_need_no_call_to_highs(monkeypatch, width, separation):
    X, signs = blobs(150, width, separation=separation)
    solution = solve(X[:20], signs[:20], np.ones(20), 0.01)
    monkeypatch.delattr("leansvm.solvers.l1.working_sets.simplex")
    for count in range(21, 151):
        solution = solve(X[:count], signs[:count], np.ones(count), 0.01, solution)
    assert_optimal(solution, X, signs, np.ones(150), 0.01)


def test_a_wrong_repair_is_noticed(monkeypatch):
    X, signs = blobs(100, 5)
    start = solve(X[:80], signs[:80], np.ones(80), 0.01)
    monkeypatch.setattr(l1, "repair", lambda X, signs, shares, alpha, old, sums: (*old[:3], 0))
    problem = X, signs, np.ones(100), 0.01
    assert_optimal(solve(*problem, start), *problem)


@pytest.mark.parametrize("separation", [1.0, 20.0])
def test_no_penalty(separation):
    X, signs = blobs(900, 6, separation=separation)
    X[:, 5] = 0.1
    problem = X, signs, np.ones(900), 0.0
    assert_optimal(solve(*problem), *problem)


@pytest.mark.parametrize("alpha", [1e-6, 1e-12, 1e-30])
def test_tiny_alpha_gives_the_separator_of_least_norm(alpha):
    X, signs = blobs(60, 100)
    expected = optimum(X, signs, np.ones(60), 1e-4) / 1e-4
    assert np.abs(solve(X, signs, np.ones(60), alpha).coef).sum() == pytest.approx(expected)


def test_huge_alpha_gives_the_heavier_class():
    X, signs = blobs(5000, 4, positive=0.2)
    solution = solve(X, signs, np.ones(5000), 1e30)
    assert not solution.coef.any()
    assert solution.intercept == pytest.approx(-1)


def test_offset_changes_only_the_intercept():
    X, signs = blobs(800, 5)
    plain, moved = (solve(X + offset, signs, np.ones(800), 0.01) for offset in (0, 1e7))
    np.testing.assert_allclose(moved.coef, plain.coef, atol=1e-6)


def test_unused_features_are_exactly_zero():
    X, signs = blobs(400, 60)
    coef = solve(np.sign(X), signs, np.ones(400), 0.05).coef
    assert 0 < np.count_nonzero(coef) == np.sum(np.abs(coef) > 1e-6) < 30


def test_results_repeat():
    problem = (*blobs(3000, 40), np.ones(3000), 0.002)
    np.testing.assert_equal(solve(*problem), solve(*problem))


def test_interrupted_runs_reach_the_same_optimum(monkeypatch):
    monkeypatch.setattr(l1_inner, "_ENTRIES_BETWEEN_INTERRUPTS", 0)
    X, signs = blobs(400, 300)
    X *= np.random.default_rng(0).random(X.shape) < 0.05
    problem = sparse.csr_matrix(X), signs, np.ones(400), 0.001
    assert_optimal(solve(*problem), *problem)


@pytest.mark.slow
def test_short_runs_get_past_a_degenerate_face(real_data):
    X, labels = load_svmlight_file(real_data / "libsvm" / "w8a.gz")
    rows = np.random.default_rng(1).permutation(len(labels))
    problem = X[rows], labels[rows], np.ones(len(labels)), 1e-4
    assert_optimal(solve(*problem), *problem)


def test_a_failure_of_highs_leaves_an_unproven_constant(monkeypatch):
    unknown = highspy.HighsModelStatus.kUnknown
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda _: unknown)
    found = solve(*blobs(100, 3), np.ones(100), 0.01)
    assert not found.proven and not found.coef.any() and found.objective <= 1


@pytest.mark.parametrize(
    ("name", "alpha"),
    [("heart_scale", 0.01), ("svmguide1", 0.001), ("leu.gz", 0.01), ("reuters.bz2", 0.003)],
)
def test_real_data(real_data, name, alpha):
    X, labels = load_svmlight_file(real_data / "libsvm" / name)
    problem = X, np.where(labels > 0, 1.0, -1.0), np.ones(len(labels)), alpha
    assert_optimal(solve(*problem), *problem)


@pytest.mark.parametrize(("digits", "expected"), [((1, 7), 0.01045676), ((4, 9), 0.06837005)])
def test_mnist_pairs(real_data, digits, expected):
    def read(pattern, offset):
        (path,) = (real_data / "mnist").glob(pattern)
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=offset)

    labels = read("train-labels*", 8)
    rows = np.isin(labels, digits)
    X = read("train-images*", 16).reshape(-1, 784)[rows].astype(float)
    signs = np.where(labels[rows] == digits[1], 1.0, -1.0)
    assert solve(X, signs, np.ones(len(X)), 0.03).objective == pytest.approx(expected, rel=1e-6)
