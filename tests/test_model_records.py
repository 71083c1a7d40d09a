"""`Machine`, `Contests` and `Affine`, against their definitions."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from leansvm.kernels.scoring import Scorer
from leansvm.kernels.threads import Team
from leansvm.model.affine import Affine, Moments
from leansvm.model.contests import Contests
from leansvm.model.kernel import Kernel
from leansvm.model.machine import Machine

randoms = st.integers(0, 10**6).map(np.random.default_rng)
kernels = st.sampled_from(["rbf", "linear", "poly", "sigmoid"])


def machine_of(name, random):
    weights = sparse.csr_array(random.normal(size=(7, 3)))
    return Machine(Kernel(name, 0.3, 1.0, 2), random.normal(size=(7, 4)), weights, np.ones(3))


@given(kernels, randoms)
def test_a_machine_s_outputs_are_its_definition(name, random):
    machine, X = machine_of(name, random), random.normal(size=(5, 4))
    K = pairwise_kernels(X, machine.vectors, name, filter_params=True, gamma=0.3, coef0=1, degree=2)
    np.testing.assert_allclose(Scorer(machine)(X, Team(1)), K @ machine.weights + 1, atol=1e-10)


@given(kernels, randoms)
def test_a_machine_absorbs_the_scaling_that_its_kernel_can(name, random):
    machine, X = machine_of(name, random), random.normal(size=(5, 4))
    offset = random.normal(size=4) * (name in ("rbf", "linear"))
    affine = Affine(offset, np.full(4, 1.7) if name == "rbf" else random.uniform(0.5, 2, 4))
    expected = Scorer(machine)(affine(X), Team(1))
    np.testing.assert_allclose(Scorer(machine.after(affine))(X, Team(1)), expected, atol=1e-9)


def test_a_machine_refuses_weights_of_another_shape():
    with pytest.raises(ValueError, match="do not fit"):
        Machine(Kernel("rbf"), np.ones((3, 2)), sparse.eye_array(2, format="csr"), np.ones(2))


@given(st.integers(3, 7), randoms)
def test_each_pair_gives_one_vote_and_keeps_its_coefficients(classes, random):
    contests = Contests(classes, pairwise=True)
    scores, votes = random.normal(size=(6, len(contests))), np.zeros((6, classes))
    for k, (first, second) in enumerate(combinations(range(classes), 2)):
        assert contests[k] == (first, second) and contests.between(second, first) == k
        votes[range(6), np.where(scores[:, k] > 0, first, second)] += 1
    assert np.array_equal(contests.votes(scores), votes)
    codes, dual_coef = np.sort(random.integers(classes, size=9)), random.random((classes - 1, 9))
    weights = contests.weights(dual_coef, codes)
    assert np.array_equal(weights.toarray() != 0, contests.signs[codes] != 0)
    assert np.array_equal(contests.dual_coef(weights, codes), dual_coef)


@given(st.integers(1, 19), randoms)
def test_joined_moments_are_those_of_all_rows(cut, random):
    X = random.normal(size=(20, 3)) * (random.random((20, 3)) < 0.6) + [0, 0, 1e9]
    moments = Moments.of(X[:cut]).joined(Moments.of(sparse.csr_array(X[cut:])))
    np.testing.assert_allclose(moments.means, X.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(moments.variances, X.var(axis=0), rtol=1e-5)
