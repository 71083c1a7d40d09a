"""What every selector promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from leansvm import L1SVC, SVC, LinearSVC, selection

BUDGET = 30
SETTINGS = {
    "CompactSelector": {"budget": BUDGET, "random_state": 0},
    "DistanceSelector": {"per_class": BUDGET // 3},
    "HingeSelector": {},
    "RandomSelector": {"budget": BUDGET, "random_state": 0},
    "StreamSelector": {"budget": BUDGET, "memory": 50, "random_state": 0},
    "SupportSelector": {},
}
ESTIMATORS = {
    "default": None,
    "linear": SVC(kernel="linear", class_weight={"c": 2}),
    "poly": SVC(kernel="poly", degree=2, coef0=1, gamma="auto", class_weight="balanced"),
    "sigmoid": SVC(kernel="sigmoid", gamma=0.005),
    "ovr": SVC(multi_class="ovr", gamma="knn", C=10),
    "squared": LinearSVC(class_weight={"c": 2}),
    "l1": L1SVC(0.01, class_weight={"c": 2}),
}


def make(name, **changes):
    return getattr(selection, name)(**SETTINGS[name] | changes)


def those(condition):
    return pytest.mark.parametrize("name", [name for name in SETTINGS if condition(make(name))])


every = those(lambda selector: True)
with_estimator = those(lambda selector: hasattr(selector, "estimator"))
with_budget = those(lambda selector: hasattr(selector, "budget"))
online = those(lambda selector: hasattr(selector, "partial_fit"))


def blobs(classes=3, rows=200):
    """Training rows and labels, then test rows and labels."""
    centres = 3.0 * np.eye(4)[:classes]
    X, codes = make_blobs(rows + 500, centers=centres, random_state=0)
    X[np.abs(X) < 0.3] = 0
    y = np.array(["c", "a", "d", "b"])[codes]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def assert_valid(selector, y):
    indices = selector.sample_indices_
    assert indices.dtype.kind == "i"
    assert np.all(np.diff(indices) > 0) and indices[0] >= 0
    assert len(indices) <= getattr(selector, "budget", len(y))
    assert sorted(set(y[indices])) == sorted(set(y)) == selector.classes_.tolist()


@every
def test_indices_name_the_returned_rows(name):
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3
    selector = make(name, **{key: 9 for key in SETTINGS[name] if key == "budget"})
    rows, labels = selector.fit_resample(X, y)
    assert_valid(selector, y)
    np.testing.assert_array_equal(rows, X[selector.sample_indices_])
    np.testing.assert_array_equal(labels, y[selector.sample_indices_])


@with_estimator
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("classes", "form"), [(2, np.asarray), (4, sparse.csr_array)])
def test_anyone_gets_the_same_model_from_the_rows(name, estimator, classes, form):
    X, y, X_test, y_test = blobs(classes)
    selector = make(name, estimator=ESTIMATORS[estimator])
    rows, labels = selector.fit_resample(form(X), y)
    assert_valid(selector, y)
    assert not hasattr(selector.estimator, "classes_")
    model = selector.estimator_
    if estimator in ("l1", "squared"):
        other = clone(model).fit(rows, labels)
    else:
        assert isinstance(model.gamma, float)
        shared = {key: getattr(model, key) for key in ("C", "kernel", "gamma", "degree", "coef0")}
        other = svm.SVC(**shared, class_weight=model.class_weight, tol=1e-6)
        other = OneVsRestClassifier(other) if estimator == "ovr" else other
        other.fit(sparse.csr_array(rows).toarray(), labels)
    assert np.mean(selector.predict(form(X_test)) != other.predict(X_test)) <= 0.004
    assert selector.score(X_test, y_test) == pytest.approx(other.score(X_test, y_test), abs=0.004)
    np.testing.assert_array_equal(selector.decision_function(X), model.decision_function(X))


@every
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows_come_back_in_their_format(name, form):
    X, y, *_ = blobs()
    selector = make(name)
    rows, _ = selector.fit_resample(form(X), y)
    assert type(rows) is form
    np.testing.assert_array_equal(rows.toarray(), X[selector.sample_indices_])


@every
def test_other_containers_come_back_as_they_came(name):
    X, y, *_ = blobs()
    X = (4 * X).astype(np.int8)
    selector = make(name)
    assert selector.fit_resample(X, y)[0].dtype == np.int8
    kept = selector.sample_indices_
    assert selector.fit_resample(X.tolist(), y.tolist()) == (X[kept].tolist(), y[kept].tolist())

    frame = pd.DataFrame(X, columns=list("wxyz"), index=np.arange(len(y))[::-1])
    frame = frame.astype({"w": float})
    series = pd.Series(y, frame.index, dtype="category", name="kind")
    rows, labels = selector.fit_resample(frame, series)
    pd.testing.assert_frame_equal(rows, frame.iloc[kept])
    pd.testing.assert_series_equal(labels, series.iloc[kept])


@with_estimator
@pytest.mark.filterwarnings("error")
def test_prediction_checks_the_columns(name):
    X, y, *_ = blobs()
    frame = pd.DataFrame(X, columns=list("wxyz"))
    with pytest.raises(NotFittedError):
        make(name).predict(frame)
    selector = pickle.loads(pickle.dumps(make(name).fit(frame, y)))
    assert selector.score(frame, y) > 0.85
    with pytest.raises(ValueError, match="feature names"):
        selector.predict(frame[list("zyxw")])


@every
def test_a_class_of_one_last_row_is_present(name):
    X, y, *_ = blobs(2)
    y[-1] = "e"
    assert_valid(make(name).fit(X, y), y)


@every
def test_a_refit_forgets_and_repeats(name):
    X, y, X_other, y_other = blobs()
    used = make(name).fit(X_other[:60, :2], y_other[:60] == "a").fit(X, y)
    np.testing.assert_array_equal(used.sample_indices_, make(name).fit(X, y).sample_indices_)


def make_pipeline(*steps):
    reason = "make test installs imbalanced-learn"
    return pytest.importorskip("imblearn.pipeline", reason=reason).make_pipeline(*steps)


@every
def test_in_a_pipeline_of_imbalanced_learn(name):
    X, y, X_test, _ = blobs()
    pipeline = make_pipeline(StandardScaler(), make(name), SVC()).fit(X, y)
    scale, kept = pipeline[0].transform, pipeline[1].sample_indices_
    expected = SVC().fit(scale(X)[kept], y[kept]).predict(scale(X_test))
    np.testing.assert_array_equal(pipeline.predict(X_test), expected)


@with_estimator
def test_cross_validation(name):
    X, y, *_ = blobs()
    pipeline = make_pipeline(StandardScaler(), make(name))
    assert cross_val_score(pipeline, X, y, cv=2, error_score="raise").min() > 0.85
    assert cross_val_score(make(name), X, y == "a", cv=2, scoring="roc_auc").min() > 0.9


@with_budget
def test_a_float_budget_is_a_share(name):
    X, y, *_ = blobs()
    assert 3 <= len(make(name, budget=0.05).fit(X, y).sample_indices_) <= 10
    for budget in (3, 1000):
        assert_valid(make(name, budget=budget).fit(X, y), y)


@with_budget
@pytest.mark.parametrize("budget", [2, 0.01])
def test_a_budget_below_the_classes_is_an_error(name, budget):
    selector = make(name, budget=budget)
    with pytest.raises(ValueError, match="below the number of classes"):
        selector.fit(*blobs()[:2])
    assert not hasattr(selector, "sample_indices_")


@with_budget
@pytest.mark.parametrize("budget", [0, -1, 1.5, 30.0, np.nan, True, "10"])
def test_a_senseless_budget_is_an_error(name, budget):
    with pytest.raises(ValueError, match="'budget' parameter"):
        make(name, budget=budget).fit(*blobs()[:2])


@with_estimator
@pytest.mark.parametrize("estimator", [svm.SVC(), SVC(kernel="precomputed"), SVC, 30])
def test_an_unsuitable_estimator_is_an_error(name, estimator):
    with pytest.raises(ValueError, match="'estimator' parameter"):
        make(name, estimator=estimator).fit(*blobs()[:2])


@with_estimator
@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (SVC(C=-1), "'C'"),
        (SVC(gamma="big"), "'gamma'"),
        (L1SVC(-1), "'alpha'"),
        (L1SVC(class_weight={"a": -1}), "class_weight"),
    ],
)
def test_a_bad_parameter_of_the_estimator_is_named(name, estimator, cause):
    with pytest.raises(ValueError, match=cause):
        make(name, estimator=estimator).fit(*blobs()[:2])


@every
def test_bad_data_is_an_error(name):
    X, y, *_ = blobs()
    for rows, labels, cause in [
        (X * np.nan, y, "NaN"),
        (X, y[1:], "inconsistent"),
        (X, X[:, 0], "continuous"),
        (X, np.ones(len(y)), "1 class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make(name).fit(rows, labels)


def streaming(name, length, **changes):
    selector = make(name, **changes)
    return selector.set_params(horizon=length) if hasattr(selector, "horizon") else selector


@online
@pytest.mark.parametrize("estimator", ["default", "linear", "l1"])
@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 199)), by_class=st.booleans(), dense=st.booleans())
def test_batches_do_not_matter(name, estimator, cuts, by_class, dense):
    X, y, *_ = blobs()
    if by_class:
        X, y = X[np.argsort(y)[::-1]], np.sort(y)[::-1]
    X = X if dense else sparse.csr_array(X)
    selector = streaming(name, len(y), estimator=ESTIMATORS[estimator])
    whole, earlier = clone(selector).fit(X, y), set()
    for part in np.split(np.arange(len(y)), sorted(cuts)):
        rows = X[part]
        selector.partial_fit(rows, y[part], classes=["a", "c", "d"])
        rows *= np.nan  # Callers reuse their buffers.
        assert earlier <= (earlier := set(selector.sample_indices_))
        selector = pickle.loads(pickle.dumps(selector))
    kept = selector.finish().sample_indices_
    np.testing.assert_array_equal(kept, whole.sample_indices_)
    np.testing.assert_array_equal(selector.decision_function(X), whole.decision_function(X))
    assert abs(selector.kept_rows_ - X[kept]).max() == 0
    np.testing.assert_array_equal(selector.kept_labels_, y[kept])


@online
def test_a_refused_batch_changes_nothing(name):
    X, y, *_ = blobs()
    selector = streaming(name, len(y))
    whole = clone(selector).fit(X, y)
    selector.partial_fit(X[:150], y[:150], classes=["a", "c", "d"])
    for batch, cause in [
        ((X[:, :3], y), "3 features"),
        ((X[:1], ["z"]), r"\['z'\] are not in classes"),
        ((X[:1], [1]), "string and number"),
        ((X, y, ["a", "c"]), "first call"),
    ]:
        with pytest.raises(ValueError, match=cause):
            selector.partial_fit(*batch)
    selector.partial_fit(sparse.csr_array(X[150:]), y[150:]).finish()
    np.testing.assert_array_equal(selector.sample_indices_, whole.sample_indices_)


@online
def test_one_class_is_not_a_model_yet(name):
    with pytest.raises(NotFittedError, match="no rows"):
        make(name).finish()
    selector = streaming(name, 100).partial_fit([[0.0], [1.0]], [5, 5]).finish()
    with pytest.raises(NotFittedError, match="two classes"):
        selector.predict([[0.0]])
    assert selector.partial_fit([[9.0]], [2]).finish().predict([[9.0]]) == [2]
