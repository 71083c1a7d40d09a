import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels
from threadpoolctl import threadpool_info, threadpool_limits

from leansvm.kernels.columns import DOUBLE, SINGLE
from leansvm.kernels.gram import ComputedGram
from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team, one_blas_thread, thread_count
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine

kernels = st.builds(
    Kernel,
    st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    st.floats(0.01, 1),
    st.floats(-1, 1),
    st.integers(0, 5),
)


@st.composite
def matrices(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(1, 150)), draw(st.integers(1, 70))
    X = random.random(shape) * (random.random(shape) < draw(st.sampled_from([0, 0.05, 0.3, 1])))
    return draw(st.sampled_from([X, X - 1, sparse.csr_array(X)]))


def exact(kernel, A, B):
    if kernel.name == "poly" and kernel.degree == 0:  # scikit-learn's function refuses it.
        return np.ones((A.shape[0], B.shape[0]))
    return pairwise_kernels(A, B, kernel.name, filter_params=True, **kernel._asdict())


@given(kernels, matrices(), st.sampled_from([(SINGLE, 3e-5), (DOUBLE, 1e-12)]))
def test_blocks_and_sums_match_scikit_learn(kernel, X, precision):
    like, error = precision
    random = np.random.default_rng(0)
    which, columns = (random.permutation(X.shape[0])[: X.shape[0] // k + 1] for k in (1, 2))
    by = random.normal(size=len(columns))
    gram, K = ComputedGram(kernel, X), exact(kernel, X, X)
    error *= 1 + np.abs(K).max()

    block = gram.block(which, like, Team(2))
    np.testing.assert_allclose(block[:, : len(which)], K[np.ix_(which, which)], atol=error)
    sums = gram.apply(which, columns, by, like, Team(2))
    np.testing.assert_allclose(sums, K[np.ix_(which, columns)] @ by, atol=10 * error)


@given(kernels, matrices(), st.integers(1, 4), st.booleans())
def test_a_machine_scores_dense_and_sparse_rows(kernel, support, outputs, as_sparse):
    random = np.random.default_rng(1)
    weights = sparse.random_array((support.shape[0], outputs), density=0.6, rng=random).tocsr()
    X = sparse.random_array((70, support.shape[1]), density=0.2, rng=random).tocsr()
    expected = exact(kernel, X, support) @ weights
    found = Scorer(Machine(kernel, support, weights, np.zeros(outputs)))(
        X if as_sparse else X.toarray(), Team(1)
    )
    np.testing.assert_allclose(found, expected, atol=1e-11 * (1 + np.abs(expected).max()))


def test_far_flung_rows_keep_their_small_distances():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 3)) + 1e9 * random.integers(3, size=(80, 1))
    block = ComputedGram(Kernel("rbf", 0.5), X).block(np.arange(80), DOUBLE, Team(1))
    np.testing.assert_allclose(block[:, :80], np.exp(-0.5 * cdist(X, X, "sqeuclidean")), atol=1e-5)


def test_repeated_sparse_entries_add_up():
    X = sparse.csr_array(([1.0, 2.0, 5.0], [7, 7, 2], [0, 2, 3]), shape=(2, 40))
    block = ComputedGram(Kernel("linear"), X).block(np.arange(2), DOUBLE, Team(1))
    assert block[:, :2].tolist() == [[9, 0], [0, 25]]
    assert X.nnz == 3


def test_a_failure_in_one_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Team(3).map(lambda k: 1 / k, [3, 2, 1, 0, 5])


def test_blas_gets_its_threads_back_when_the_last_holder_leaves():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before = counts()
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert counts() <= {1}
        assert counts() == before


def test_the_default_thread_count_follows_a_joblib_worker_s_share(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)
