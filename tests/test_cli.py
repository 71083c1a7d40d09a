import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_digits, load_wine

from leansvm import SVC, load, save
from leansvm.estimators.scaling import METHODS
from leansvm.workflows.options.common import Scale
from leansvm.workflows.steps import evaluation, models

X, Y = load_wine(return_X_y=True)


def test_train_predict_and_inspect_agree(run):
    dump_svmlight_file(X[::2], Y[::2], "even", zero_based=False)
    dump_svmlight_file(X[1::2], Y[1::2], "odd", zero_based=False)
    trained = run("train even --test odd -o wine.model --json").json
    assert (trained["n_rows"], trained["evaluation"]) == (89, "test")
    assert trained["accuracy"] > 0.95

    predicted = run("predict wine.model odd")
    assert predicted.out.split("\n")[:-1] == [str(y) for y in load("wine.model").predict(X[1::2])]
    assert f"{trained['accuracy']:.2%}" in predicted.err
    assert run("predict wine.model odd -o labels --json").json["accuracy"] == trained["accuracy"]
    assert Path("labels").read_text() == predicted.out

    facts = run("inspect wine.model --json").json
    assert sum(facts["n_support_per_class"]) == facts["n_support"] == trained["n_support"]
    assert f"Support vectors    {facts['n_support']}" in run("inspect wine.model").out


def test_digits_are_cross_validated_and_the_model_uses_all_rows(run):
    facts = run("train digits --pca 20 --classes 1.0,+7,9 -o digits.model --json").json
    images, digits = load_digits(return_X_y=True)
    assert facts["n_rows"] == facts["n_evaluated"] == np.isin(digits, [1, 7, 9]).sum()
    assert (facts["evaluation"], facts["pca"], facts["scale"]) == ("cross-validated", 20, "max")
    assert facts["accuracy"] > 0.97
    assert load("digits.model").predict(images[[1, 7, 9]]).tolist() == [1, 7, 9]
    assert "does not know (0, 2, 3" in run("predict digits.model digits").err
    assert run("predict digits.model digits --classes 1,7 --json").json["accuracy"] > 0.98


def test_large_data_holds_rows_out(run, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_CROSS_VALIDATED", 100)
    result = run("train wine")
    assert "on 36 held-out rows" in result.out
    assert "Rows 178 " in " ".join(result.out.split())


def test_accuracy_is_not_measured_on_training_rows(run):
    np.savez("noise.npz", X=X, y=np.random.default_rng(0).integers(2, size=len(X)))
    assert run("train noise.npz -C 100 --gamma 10 --json").json["accuracy"] < 0.65


def test_classes_of_one_row(run):
    Path("two").write_text("1 1:1\n2 1:2\n")
    assert run("train two --json").json["accuracy"] is None
    Path("three").write_text("1 1:1\n2 1:2\n2 1:3\n")
    assert run("train three --pca 1 --json").json["n_evaluated"] == 2


def test_model_options_reach_the_estimator(run):
    run("train wine --kernel poly -C 3 --gamma 0.5 --degree 2 --coef0 1 --scale max -o m")
    svc = load("m")[-1]
    assert (svc.kernel, svc.C, svc.gamma, svc.degree, svc.coef0) == ("poly", 3, 0.5, 2, 1)
    assert load("m")[0].method_ == "max"
    assert tuple(Scale) == METHODS


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        ([1.0, 2.0, 3.0], "1"),
        (["[red]é[/]", "b", "c"], "[red]é[/]"),
        ([True, False, False], "True"),
    ],
)
def test_labels_are_written_plainly_for_rows_without_labels(run, labels, written):
    np.savez("train.npz", X=X, y=np.array(labels)[Y])
    np.savez("new.npz", X=X[:1])
    assert written in run("train train.npz -o m").out
    assert run("predict m new.npz") == (0, written + "\n", "")


def test_the_training_file_settles_the_first_index(run):
    Path("zero").write_text("1 0:1\n2 1:1\n3 2:1\n" * 3)
    Path("new").write_text("1:1\n")
    run("train zero -o m")
    assert run("predict m new") == (0, "2\n", "")

    save(SVC().fit(np.eye(3), [1, 2, 3]), "m")
    guessed = run("predict m new")
    assert guessed.out == "1\n"
    assert "--first-index" in guessed.err
    assert run("predict m new --first-index 0") == (0, "2\n", "")


@pytest.mark.parametrize(
    ("command", "content", "cause"),
    [
        ("train bad", "1 1:1\n2 1:x\n", "line 2"),
        ("train bad", "1 1:1\n2 1:nan\n", "NaN"),
        ("train bad", "1 1:1\n1.0 1:2\n", "only one class (1)"),
        ("train bad", "1\n2\n", "no features"),
        ("train bad", "1:1\n1:2\n", "no labels"),
        ("train bad", "0.5 1:1\n2 1:2\n", "regression"),
        ("train bad", "".join(f"{label} 1:1\n" for label in range(1001)), "limit is 1,000"),
        ("train bad", "1 1:1\n[bold],b\n", "found '[bold],b'"),
        ("train missing", "", "no such file"),
        ("train .", "", "no IDX images"),
        ("train wine --test bad", "1 14:1\n", "wrong width"),
        ("train wine --classes 1,9", "", "no row has the label 9"),
        ("train wine --pca 14", "", "at most 13"),
        ("train wine --gamma wide", "", "--gamma"),
        ("train wine -C nan", "", "-C"),
        ("predict bad wine", "text", "not a leansvm model"),
        ("predict missing wine", "", "missing: No such file"),
        ("predict old digits", "", "64 features, but the model has 13"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_gives_one_line_and_leaves_files_alone(run, command, content, cause):
    save(SVC().fit(X, Y), "old")
    Path("bad").write_text(content)
    Path("output").write_text("keep")
    code, out, err = run(command + " -o output")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("error: ")
    assert cause in err
    assert Path("output").read_text() == "keep"


@pytest.mark.parametrize(
    ("output", "cause"), [("./wine", "an input"), ("none/m", "does not exist"), (".", "a folder")]
)
def test_the_output_is_checked_before_training(run, monkeypatch, output, cause):
    monkeypatch.setattr(models, "fit_model", None)
    assert cause in run(f"train wine -o {output}").err


def test_predict_does_not_write_over_its_model(run):
    save(SVC().fit(X, Y), "m")
    assert "an input" in run("predict m wine -o m").err


def test_a_warning_is_one_line_and_ctrl_c_is_quiet(run, monkeypatch):
    def fit(*_, **__):
        warnings.warn("slow\nprogress", stacklevel=1)
        warnings.warn("slow\nprogress", stacklevel=1)
        raise KeyboardInterrupt

    monkeypatch.setattr(models, "fit_model", fit)
    code, _, err = run("train wine -o m")
    assert (code, err.strip()) == (130, "warning: slow progress")
    assert not Path("m").exists()


def test_a_closed_pipe_is_quiet(run):
    save(SVC().fit(X, Y), "m")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "leansvm.cli", "inspect", "m"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "leansvm.cli", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--kernel" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "scipy", "numba", "sklearn"}


def test_unscaled_real_data_needs_no_options(run, real_data):
    for name in ("svmguide1", "svmguide1.t"):
        Path(name).write_bytes((real_data / "libsvm" / name).read_bytes())
    assert run("train svmguide1 --test svmguide1.t --json").json["accuracy"] > 0.96
