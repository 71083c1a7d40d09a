import json
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

from leansvm import L1SVC, SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, load, save
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.targets import StandardTargets
from leansvm.formats import archive as model_file
from leansvm.formats.classes import CLASSES
from leansvm.formats.encoding import decode, encode

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "iris.model"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "sparse.model"
    save(make_pipeline(AutoScaler("max"), SVC()).fit(sparse.csr_matrix(X), Y), path)
    return path


def resave(source, target, change, monkeypatch):
    """Write a changed model under a valid checksum."""
    model = load(source)
    change(model)
    with monkeypatch.context() as patch:
        patch.setattr("leansvm.formats.encoding.check_consistent", lambda _: None)
        save(model, target)


@pytest.mark.parametrize(
    ("model", "rows", "labels"),
    [
        (SVC(class_weight={0: 2, np.int64(1): 0.5}), X, Y),
        (SVC(kernel="poly", degree=2, coef0=1), X.astype(np.float32), Y.astype(float)),
        (SVC(kernel="linear"), sparse.csr_array(X), Y > 0),
        (SVC(kernel="precomputed"), X @ X.T, NAMES),
        (SVC(), pd.DataFrame(X, columns=list("abcd")), pd.Series(NAMES)),
        (make_pipeline(AutoScaler(), PCA(2, whiten=True), SVC()), X, NAMES),
        (make_pipeline(StandardScaler(), "passthrough", SVC()), X, Y.astype(np.uint8)),
        (make_pipeline(MinMaxScaler(clip=True), MaxAbsScaler(), SVC()), X, Y),
        (L1SVC(), X, NAMES),
        (NuSVC(probability=True), X, Y > 1),
        (SVC(probability=True, gamma="knn"), X, NAMES),
        (SVC(multi_class="ovr"), sparse.csr_matrix(X), Y),
        (NuSVC(nu=0.3, multi_class="ovr", probability=True), X, Y),
        (SVCCV([1, 10], cv=KFold(2), probability=True), pd.DataFrame(X, columns=list("abcd")), Y),
        (make_pipeline(AutoScaler(), SVCCV([1], [0.1])), X, Y),
        (SVR(), sparse.csr_matrix(X), Y),
        (SVR(epsilon=10), X, Y),
        (NuSVR(kernel="linear"), X, Y),
        (OneClassSVM(), X, None),
        (make_pipeline(AutoScaler(), StandardTargets(SVR())), X, 1000 * Y),
        (StandardTargets(make_pipeline(AutoScaler(), NuSVR())), X, 1000 * Y),
    ],
)
@pytest.mark.filterwarnings("error:X has feature names")
def test_a_loaded_model_gives_identical_results(path, model, rows, labels):
    save(model.fit(rows, labels), path)
    loaded = load(path)
    for method in "predict", "decision_function", "predict_proba", "score_samples":
        if hasattr(model, method):
            found, expected = getattr(loaded, method)(rows), getattr(model, method)(rows)
            assert np.array_equal(found, expected)
            assert found.dtype == expected.dtype
    assert np.array_equal(clone(loaded).fit(rows, labels).predict(rows), model.predict(rows))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(SCALARS, inner)
    )
)
def test_values_survive_strict_json(value):
    text = json.dumps(encode(value, []), allow_nan=False)
    assert repr(decode(json.loads(text), [])) == repr(value)


def test_saving_again_gives_the_same_bytes(saved, path):
    save(load(saved), path)
    assert path.read_bytes() == saved.read_bytes()


@given(st.data())
def test_any_changed_byte_or_truncation_is_noticed(saved, data):
    content = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    for damaged in (content, content[:place]):
        saved.with_name("damaged.model").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged\.model"):
            load(saved.with_name("damaged.model"))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[-1].n_support_.fill(1000),
        lambda model: model[-1].support_.fill(-1),
        lambda model: model[-1].dual_coef_.fill(np.nan),
        lambda model: setattr(model[-1], "intercept_", np.zeros(2)),
        lambda model: setattr(model[-1], "support_vectors_", model[-1].support_vectors_[1:]),
        lambda model: setattr(model[-1], "kernel", "other"),
        lambda model: delattr(model[-1], "gamma_"),
        lambda model: setattr(model[0], "scale_", np.ones(1)),
        lambda model: model[0].fit(X[:, :2]),
        lambda model: setattr(
            model[-1], "support_vectors_", out_of_range(model[-1].support_vectors_)
        ),
    ],
)
def test_an_inconsistent_model_is_refused(saved, path, change, monkeypatch):
    resave(saved, path, change, monkeypatch)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (SVC(probability=True), "calibration_", np.ones((2, 2))),
        (SVC(probability=True), "calibration_", -np.ones((3, 2))),
        (SVC(multi_class="ovr"), "intercept_", np.zeros(1)),
        (NuSVC(), "dual_coef_", np.zeros((2, 1))),
        (SVR(), "intercept_", np.zeros(2)),
        (NuSVR(), "n_support_", np.array([1])),
        (OneClassSVM(), "support_vectors_", np.zeros((1, 4))),
        (StandardTargets(SVR()), "scale_", 0.0),
        (StandardTargets(SVR()), "mean_", np.nan),
        (StandardTargets(SVR()), "estimator_", None),
    ],
)
def test_every_kind_of_model_is_checked(path, model, name, value, monkeypatch):
    save(model.fit(X, Y), path)
    resave(path, path, lambda loaded: setattr(loaded, name, value), monkeypatch)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def out_of_range(rows):
    rows = sparse.csr_matrix(rows)
    rows.indices[0] = 99
    return rows


def test_a_newer_version_is_refused(saved, path, monkeypatch):
    model = load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "VERSION", model_file.VERSION + 1)
        save(model, path)
    with pytest.raises(ValueError, match=r"newer leansvm.*upgrade"):
        load(path)


def test_only_allowed_classes_are_loaded(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(CLASSES, "Normalizer", ("sklearn.preprocessing", lambda _: None))
        save(make_pipeline(Normalizer(), SVC()).fit(X, Y), path)
    with pytest.raises(ValueError, match="the class 'Normalizer'"):
        load(path)


def test_the_file_is_json_and_plain_arrays_and_a_pickle_is_refused(saved, path):
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("model.json"))["version"] == 1
        for name in archive.namelist()[1:]:
            assert np.load(archive.open(name), allow_pickle=False).size
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(ValueError, match="not a leansvm model"):
        load(path)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (SVC, NotFittedError, "not fitted"),
        (lambda: SVC(kernel=lambda A, B: A @ B.T).fit(X, Y), ValueError, "callable kernel"),
        (lambda: svm.SVC().fit(X, Y), ValueError, r"cannot save sklearn\.svm"),
        (lambda: make_pipeline(Normalizer(), SVC()).fit(X, Y), ValueError, "Normalizer"),
        (SVCCV, NotFittedError, "not fitted"),
        (lambda: SVCCV([1], [1], refit=False).fit(X, Y), ValueError, "refit=False"),
        (lambda: "iris.model", TypeError, "estimator first"),
    ],
)
def test_a_refused_model_leaves_the_old_file(path, build, error, cause):
    path.write_text("old")
    with pytest.raises(error, match=cause):
        save(build(), path)
    assert path.read_text() == "old"


def test_an_interrupted_write_leaves_only_the_old_file(saved, path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(load(saved), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_permissions_and_links_behave_as_for_any_file(saved, path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    save(load(saved), path)
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o640)
    link.symlink_to(plain)
    save(load(saved), link)
    assert plain.read_bytes() == saved.read_bytes()
    assert plain.stat().st_mode & 0o777 == 0o640
