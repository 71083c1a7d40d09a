"""LIBSVM's model files, both ways, against LIBSVM itself."""

import ctypes
import math
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

from leansvm import L1SVC, SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, load, save
from leansvm.estimators.scaling import AutoScaler
from leansvm.estimators.targets import StandardTargets

RANDOM = np.random.default_rng(0)
X, TEST = np.split(RANDOM.normal(1, 1, (520, 4)) * (RANDOM.random((520, 4)) < 0.8), [120])
# Labels that appear out of order and overlap, so that some votes tie.
MANY = np.r_[7, -2, 9, 3, np.array([7, -2, 9, 3])[(X + RANDOM.normal(0, 2, X.shape)).argmax(1)[4:]]]
TWO, VALUES = np.where(MANY > 3, 5, 2), X @ [1, -2, 0.5, 0] + RANDOM.normal(0, 0.3, 120)
LARGEST = np.array([7, -2, 9])[X[:, :3].argmax(axis=1)]
UNITS = np.array([1, 30, 0.1, 5])

SMALL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 4 -1
nr_sv 1 1
SV
1 1:1 3:2
-1 2:1.5
"""


@pytest.fixture(scope="module")
def libsvm():
    return pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "libsvm.model"


def nodes(rows, first=1):
    return [{j: value for j, value in enumerate(row, first) if value} for row in rows.tolist()]


def kernel_nodes(matrix):
    return [dict(enumerate([number, *row])) for number, row in enumerate(matrix.tolist(), 1)]


def their_results(libsvm, path, rows):
    # The package's svm_predict overruns its buffer on a nu_svc model of more than two classes.
    model, labels, scores = libsvm.svm_load_model(str(path)), [], []
    values = (ctypes.c_double * math.comb(model.get_nr_class(), 2))()
    for row in rows:
        features, _ = libsvm.gen_svm_nodearray(row, isKernel=model.param.kernel_type == 4)
        labels.append(libsvm.libsvm.svm_predict_values(model, features, values))
        scores.append(values[:])
    return np.array(labels), np.array(scores)


def their_training(libsvm, path, rows, y, options):
    libsvm.svm_save_model(str(path), libsvm.svm_train(y.tolist(), rows, f"{options} -q"))


def check_written(libsvm, path, model, rows, first=1):
    save(model, path, format="libsvm", metadata={"first_index": first})
    labels, scores = their_results(libsvm, path, nodes(rows, first))
    assert labels == pytest.approx(model.predict(rows).astype(float), rel=1e-7, abs=1e-7)
    assert load(path).predict(rows) == pytest.approx(labels, rel=1e-7, abs=1e-7)
    if not is_regressor(model) and scores.shape[1] == 1:
        sign = -1 if is_classifier(model) else 1
        assert sign * scores[:, 0] == pytest.approx(model.decision_function(rows), abs=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(), TWO),
        (SVC(), MANY),
        (NuSVC(nu=0.6), np.where(np.median(VALUES) < VALUES, 1.0, -1.0)),
        (NuSVC(nu=0.6), LARGEST),
        (SVR(), VALUES),
        (NuSVR(), VALUES),
        (OneClassSVM(), None),
    ],
)
def test_libsvm_agrees_with_what_we_write(libsvm, path, model, y, kernel):
    model = clone(model).set_params(kernel=kernel, gamma=0.05, coef0=0.1, degree=2, tol=1e-8)
    check_written(libsvm, path, model.fit(X, y), np.r_[X, TEST])


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("steps", "y"),
    [
        ([AutoScaler("max"), SVC(tol=1e-8)], MANY),
        ([StandardScaler(with_std=False), AutoScaler("max"), "passthrough", SVC(tol=1e-8)], TWO),
        ([AutoScaler(), SVC(kernel="linear")], MANY),
        ([make_pipeline(MinMaxScaler(), StandardScaler()), SVC(kernel="linear")], TWO),
        ([MaxAbsScaler(), SVC(kernel="poly", coef0=1, tol=1e-8)], MANY),
        ([StandardScaler(with_mean=False), OneClassSVM(kernel="sigmoid", tol=1e-8)], None),
        ([AutoScaler(), L1SVC()], TWO),
        ([L1SVC(alpha=100)], TWO > 2),
        ([AutoScaler("max"), StandardTargets(SVR(tol=1e-8))], 1e4 * VALUES + 1e5),
        ([StandardTargets(make_pipeline(AutoScaler(), NuSVR(kernel="linear")))], VALUES),
        ([AutoScaler(), SVR(kernel="linear", epsilon=100)], VALUES),
        ([AutoScaler("max"), SVCCV([1, 10], [1], tol=1e-8)], MANY),
        ([AutoScaler("none"), SVC(multi_class="ovr", break_ties=True, tol=1e-8)], TWO),
        ([SVC(class_weight={3: 0}, tol=1e-8)], MANY),
    ],
)
def test_scaling_is_folded_in(libsvm, path, steps, y, first):
    model = make_pipeline(*steps).fit(X * UNITS, y)
    check_written(libsvm, path, model, TEST * UNITS, first)


def test_an_unused_first_column_keeps_its_place(libsvm, path):
    model = SVC(tol=1e-8).fit(sparse.csr_matrix(X * [0, 1, 1, 0]), MANY)
    check_written(libsvm, path, model, TEST, first=0)


def test_numbers_survive_exactly(path):
    model = SVR().fit(X, VALUES)
    save(model, path, format="libsvm")
    text, read = path.read_text(), load(path).model.machine
    assert np.array_equal(read.vectors.toarray()[:, 1:], model.support_vectors_)
    assert np.array_equal(read.weights.toarray().T, model.dual_coef_)
    assert (read.kernel.gamma, read.intercepts[0]) == (model.gamma_, model.intercept_[0])
    save(load(path), path, format="libsvm")
    assert path.read_text() == text


def test_precomputed_kernels_go_both_ways(libsvm, path):
    model, rows = SVC(kernel="precomputed").fit(X @ X.T, MANY), TEST @ X.T
    save(model, path, format="libsvm")
    assert np.array_equal(their_results(libsvm, path, kernel_nodes(rows))[0], model.predict(rows))
    their_training(libsvm, path, kernel_nodes(X @ X.T), MANY, "-t 4")
    assert np.array_equal(
        their_results(libsvm, path, kernel_nodes(rows))[0], load(path).predict(rows)
    )


@pytest.mark.parametrize(
    ("steps", "y", "cause"),
    [
        ([PCA(2), SVC()], TWO, "no PCA"),
        ([AutoScaler(), SVC()], TWO, "different scale for each column"),
        ([AutoScaler(), SVC(kernel="poly")], TWO, "shifts the columns"),
        ([MinMaxScaler(clip=True), SVC(kernel="linear")], TWO, "clip"),
        ([Normalizer(), SVC()], TWO, "Normalizer"),
        ([SVC(probability=True)], TWO, "probabilities"),
        ([SVC(multi_class="ovr")], MANY, "one-vs-rest"),
        ([L1SVC()], MANY, "one-vs-rest"),
        ([SVC(break_ties=True)], MANY, "break_ties"),
        ([SVC()], TWO.astype(str), "whole numbers"),
        ([SVC()], TWO * 2**31, "whole numbers"),
        ([SVC(kernel=np.inner)], TWO, "callable"),
        ([svm.SVC()], TWO, "not an SVM of leansvm"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_old_file(path, steps, y, cause):
    path.write_text("old")
    with pytest.raises(ValueError, match=cause):
        save(make_pipeline(*steps).fit(X, y), path, format="libsvm")
    assert path.read_text() == "old"


def test_wrong_arguments_are_named(path):
    with pytest.raises(NotFittedError):
        save(SVC(), path, format="libsvm")
    with pytest.raises(ValueError, match="format must be"):
        save(SVC().fit(X, TWO), path, format="pmml")


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize(
    ("options", "y"),
    [
        ("-s 0", TWO),
        ("-s 0", -TWO),
        ("-s 0 -b 1", MANY),
        ("-s 0", np.full(120, 3)),
        ("-s 1 -n 0.5", LARGEST),
        ("-s 2 -b 1", TWO),
        ("-s 3 -b 1", VALUES),
        ("-s 3 -p 100", VALUES),
        ("-s 4", VALUES),
    ],
)
def test_we_agree_with_what_libsvm_writes(libsvm, path, options, y, kernel):
    their_training(libsvm, path, nodes(X[:, :3]), y, f"{options} -t {kernel} -r 0.3")
    model = load(path)
    # The last column is new to the model, and the narrow rows lack one that it uses.
    for rows, layout in (
        (TEST, np.asarray),
        (TEST, sparse.csr_matrix),
        (TEST[:, :2], sparse.csr_array),
    ):
        labels, scores = their_results(libsvm, path, nodes(rows))
        assert model.predict(layout(rows)) == pytest.approx(labels, abs=1e-9)
        if len(set(y)) == 2:
            sign = -1 if is_classifier(model) and y[0] == y.min() else 1
            assert model.decision_function(layout(rows)) == pytest.approx(sign * scores[:, 0])


def test_ties_follow_the_file_and_scores_follow_the_sorted_classes(libsvm, path):
    their_training(libsvm, path, nodes(X), MANY, "-c 10")
    model, labels = load(path), their_results(libsvm, path, nodes(TEST))[0]
    votes = model.decision_function(TEST).round()
    tied = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
    in_sorted_order = model.classes_[votes.argmax(axis=1)]
    assert np.array_equal(model.predict(TEST), labels)
    assert np.array_equal(in_sorted_order[~tied], labels[~tied])
    assert (in_sorted_order != labels).any()


@pytest.mark.parametrize("used", [[1, 1, 1, 1], [0, 1, 1, 1]])
def test_indices_from_zero(libsvm, path, used):
    their_training(libsvm, path, nodes(X * used, 0), VALUES, "-s 3")
    model, expected = load(path), their_results(libsvm, path, nodes(TEST, 0))[0]
    assert model.first_index == 1 - used[0]
    assert model.set_params(first_index=0).predict(TEST) == pytest.approx(expected)


def test_a_small_file_worked_by_hand(path):
    path.write_bytes(b"\xef\xbb\xbf" + SMALL.replace("\n", " \r\n").encode())
    model, rows = load(path), [[1, 0, 2, 0], [1, 0, 2, 2]]
    expected = (1 - np.exp(-7.25 / 2)) * np.exp([0, -2]) - 0.25
    assert model.decision_function(rows) == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(model)).predict(rows).tolist() == [4, -1]
    assert make_pipeline("passthrough", model).score(rows, [4, 4]) == 0.5
    assert model.n_features_in_ == 3
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict([[1, 0]])
    with pytest.raises(ValueError, match="only with format='libsvm'"):
        save(model, path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c_svc", "ranking", "svm_type is 'ranking'"),
        ("gamma 0.5\n", "", "no gamma line"),
        ("gamma 0.5", "gamma 0,5", "'0,5' is not a valid value of gamma"),
        ("gamma 0.5", "gamma -1", "gamma"),
        ("gamma", "sigma", "line 3"),
        ("nr_class 2", "nr_class 1000000000", "rho has 1 values"),
        ("rho 0.25", "rho nan", "rho"),
        ("label 4 -1", "label 4 4", "twice"),
        ("nr_sv 1 1", "nr_sv 1 2", "nr_sv"),
        ("nr_sv 1 1", "nr_sv 3 -1", "nr_sv"),
        ("3:2", "3", "line 10"),
        ("3:2", "1:2", "must increase"),
        ("3:2", "99999999999:2", "must increase"),
        ("3:2", "3:inf", "infinite"),
        ("-1 2:1.5", "2:1.5", "line 11"),
        ("-1 2:1.5", "-1\n1", "3 support vectors"),
        ("rbf", "precomputed", "0:N"),
    ],
)
def test_a_malformed_file_gets_one_line(path, old, new, cause):
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(ValueError, match=rf"libsvm\.model .*{cause}[^\n]*\Z"):
        load(path)


def test_every_truncation_before_the_last_line_is_noticed(path):
    for length in range(SMALL.rindex("\n", 0, -1) + 2):
        path.write_text(SMALL[:length])
        with pytest.raises(ValueError, match=r"libsvm\.model"):
            load(path)


@given(st.integers(0, len(SMALL) - 1), st.text("019-.:e \nx\0", max_size=3))
def test_a_changed_file_is_refused_or_predicts(tmp_path_factory, place, text):
    path = tmp_path_factory.getbasetemp() / "changed.model"
    path.write_text(SMALL[:place] + text + SMALL[place + 1 :])
    try:
        model = load(path)
    except ValueError as error:
        assert "changed.model" in str(error)
    else:
        assert set(model.predict(sparse.csr_array(TEST))) <= set(model.classes_)


@pytest.mark.skipif(not shutil.which("svm-train"), reason="LIBSVM's programs are not installed")
@pytest.mark.parametrize(
    ("number", "model", "y"),
    [
        (0, SVC(), MANY),
        (1, NuSVC(), MANY),
        (2, OneClassSVM(), TWO),
        (3, StandardTargets(SVR()), VALUES),
        (4, NuSVR(), VALUES),
    ],
)
def test_the_programs_of_libsvm(tmp_path, monkeypatch, number, model, y):
    def svm_predict():
        subprocess.run(["svm-predict", "-q", "test", "model", "out"], check=True)
        return np.loadtxt("out")

    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X[:, :3], y, "train", zero_based=False)
    dump_svmlight_file(TEST, np.zeros(len(TEST)), "test", zero_based=False)
    subprocess.run(["svm-train", "-q", "-s", str(number), "train", "model"], check=True)
    assert load("model").predict(load_svmlight_file("test")[0]) == pytest.approx(svm_predict())
    model = make_pipeline(AutoScaler("max"), model).fit(X, y)
    save(model, "model", format="libsvm")
    assert svm_predict() == pytest.approx(model.predict(TEST), abs=1e-3)
