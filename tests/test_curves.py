"""Each curve is what its selector gives, scored on test rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs

from leansvm import L1SVC, SVC
from leansvm.selection import (
    CompactSelector,
    DistanceSelector,
    HingeSelector,
    StreamSelector,
    SupportSelector,
)
from leansvm.selection.curves import Curve, Point, Trial

X, Y = make_blobs(700, centers=3, cluster_std=2.5, random_state=1)
TRAIN, TEST = (X[:200], Y[:200]), (X[200:], Y[200:])


@pytest.fixture(params=[np.asarray, sparse.csr_matrix])
def trial(request):
    return Trial(SVC(), request.param(TRAIN[0]), TRAIN[1], request.param(TEST[0]), TEST[1])


def test_rows_are_scored_with_the_gamma_of_all_training_rows(trial):
    peer = svm.SVC(gamma=1 / (2 * TRAIN[0].var())).fit(X[:12], Y[:12])
    assert trial.score(np.arange(12)) == pytest.approx((12, peer.score(*TEST), 0), abs=0.002)
    assert trial.all_rows.accuracy == pytest.approx(svm.SVC().fit(*TRAIN).score(*TEST), abs=0.002)


def test_curves_agree_with_their_selectors(trial):
    model = trial.estimator
    assert trial.distance()(31) == trial.score_selector(DistanceSelector(10))
    assert trial.hinge(0.3)(200) == trial.score_selector(HingeSelector(model, 0.3))
    assert trial.stream()(9) == trial.score_selector(StreamSelector(model, 9, random_state=0))
    assert trial.compact()(9) == trial.score_selector(CompactSelector(model, 9, random_state=0))


def test_a_stopped_pass_is_the_start_of_the_whole_pass(trial):
    whole, stopped = trial.hinge_pass(0.1), trial.hinge_pass(0.1, limit=20)
    assert whole.seen == 200
    assert (stopped.seen, stopped.kept.tolist()) == (whole.kept[19] + 1, whole.kept[:20].tolist())


def test_support_rows_are_scored_with_their_rescaled_alpha():
    trial = Trial(L1SVC(0.1), *TRAIN, *TEST)
    assert trial.score_selector(SupportSelector(L1SVC(0.1))).accuracy == trial.all_rows.accuracy


def test_random_rows_are_seeded_and_averaged(trial):
    few, many = trial.random(10)(3), trial.random(10)(100)
    assert few == trial.random(10)(3) != Trial(SVC(), *TRAIN, *TEST, 1).random(10)(3)
    assert few.accuracy < many.accuracy and few.spread > many.spread > 0
    assert trial.random(10)(1000) == trial.all_rows
    with pytest.raises(ValueError, match="below the number of classes"):
        trial.random(10)(2)


@given(jump=st.integers(2, 600), resolution=st.sampled_from([0.0, 0.25]))
def test_rows_needed_finds_a_jump(jump, resolution):
    curve = Curve(lambda rows: Point(rows, float(rows >= jump)), 2, resolution)
    found = curve.rows_needed(0.9, [500, 10, 100])
    assert found is None if jump > 500 else jump <= found <= jump / (1 - resolution)
