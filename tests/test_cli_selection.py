"""The commands `select` and `compare`."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_wine
from test_excerpts import idx_bytes

from leansvm import load
from leansvm.files import built_in, read
from leansvm.files.dataset import Dataset
from leansvm.selection import METHODS

X, Y = load_wine(return_X_y=True)
QUICK = "--budgets 3,12 --repeats 3 --thresholds 0.5 --alphas 0.05 --levels 50,99.99%"


@pytest.mark.parametrize(
    "options",
    [
        "--budget 12",
        "--tolerance 3%",
        "--method stream --budget 10% --memory 0",
        "--method hinge --threshold 0.5 --l1 0.01",
        "--method distance --budget 90 --lower-bound 1",
        "--method support --kernel linear -C inf",
        "--method random --budget 0.2 --pca 3",
    ],
)
def test_every_method_writes_the_lines_that_it_lists(run, options):
    facts = run(f"select wine {options} -o kept --repeats 2 --json").json
    lines = Path("wine").read_text().splitlines()
    assert Path("kept").read_text().splitlines() == [lines[row] for row in facts["indices"]]
    assert set(Y[facts["indices"]]) == {0, 1, 2}
    assert facts["n_kept"] == len(facts["indices"]) < facts["n_rows"] == 178
    assert (facts["evaluation"], facts["n_evaluated"]) == ("held-out", 36)
    assert facts["accuracy"] > 0.7


def test_another_library_gets_the_reported_accuracy_from_the_written_rows(run):
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    np.savez("even.npz", X=scaled[::2], y=Y[::2])
    np.savez("odd.npz", X=scaled[1::2], y=Y[1::2].astype(str))
    facts = run("select even.npz --test odd.npz --scale none --budget 6 -o kept --json").json
    kept = read("kept")
    peer = svm.SVC(C=facts["C"], gamma=facts["gamma"]).fit(kept.X, kept.y)
    assert facts["accuracy"] == peer.score(scaled[1::2], Y[1::2]) > facts["accuracy_random"]
    trained = run("train even.npz --test odd.npz --scale none --json").json
    assert (facts["accuracy_all"], facts["evaluation"]) == (trained["accuracy"], "test")


def test_test_rows_change_neither_the_choice_nor_the_scaling(run):
    dump_svmlight_file(100 * X[::3], Y[::3], "far", zero_based=False)
    alone = run("select wine --budget 9 --pca 4 --json").json
    tested = run("select wine --budget 9 --pca 4 --test far --model m --json").json
    assert (alone["indices"], alone["gamma"]) == (tested["indices"], tested["gamma"])
    assert load("m")[0].offset_ == pytest.approx(X.mean(axis=0))
    assert run("predict m far --json").json["accuracy"] == tested["accuracy"]


def test_accuracy_is_not_measured_on_rows_that_the_selector_saw(run):
    np.savez("noise.npz", X=X, y=np.random.default_rng(0).integers(2, size=len(X)))
    options = "noise.npz -C 100 --gamma 10 --json"
    assert run(f"select {options} --method support").json["accuracy"] < 0.75
    assert run(f"compare {options} --methods support --alphas none").json["accuracy_all"] < 0.75


def test_indices_count_the_rows_of_other_classes(run):
    command = "select wine --classes 1,2 --method random --budget 20 --indices"
    result = run(command)
    assert set(Y[np.array(result.out.split(), int)]) == {1, 2}
    assert "20 of 119" in result.err
    assert "With random rows" in run(f"{command} -o places").out
    assert Path("places").read_text() == result.out != run(f"{command} --seed 1").out
    run("select wine --classes 1,2 --method random --budget 20 -o kept")
    assert read("kept").X.toarray() == pytest.approx(X[np.array(result.out.split(), int)])


def test_idx_goes_to_a_folder_but_not_to_its_own(run):
    Path("in").mkdir()
    Path("in/a-images-idx3").write_bytes(idx_bytes(X[:, :12].astype("u1").reshape(-1, 3, 4), 8))
    Path("in/a-labels-idx1").write_bytes(idx_bytes(Y.astype("u1"), 8))
    command = "select in --method random --budget 5 --json -o"
    assert np.array_equal(Y[run(f"{command} out").json["indices"]], read("out").y)
    for output in ("in", "in/a-images-idx1"):
        assert "will not write over" in run(f"{command} {output}").err
    assert len(read("in").y) == 178


def test_classes_of_one_row(run):
    Path("two").write_text("1 1:1\n2 1:2\n")
    assert "not measured" in run("select two --budget 5").out
    assert "give --test" in run("compare two").err


def test_compare_measures_every_method(run):
    facts = run(f"compare wine {QUICK} --json").json
    assert list(facts["curves"]) == list(METHODS)
    assert [point["rows"] for point in facts["curves"]["random"]] == facts["budgets"] == [3, 12]
    assert facts["curves"]["support"][0]["accuracy"] == facts["accuracy_all"]
    assert facts["levels"] == pytest.approx([0.5, 0.9999])
    assert facts["rows_needed"]["compact"][0] == 3
    assert facts["rows_needed"]["random"][1] is None
    assert facts["thresholds"][0]["seen"] == facts["n_rows"] == 142
    assert 0 < facts["alphas"][0]["features"] <= 13
    selected = run("select wine --budget 12 --repeats 3 --json").json
    assert facts["curves"]["compact"][1]["accuracy"] == selected["accuracy"]

    text = run(f"compare wine {QUICK}").out
    assert f"{facts['curves']['stream'][0]['accuracy']:.2%}" in text
    assert all(title in text for title in ("Rows needed", "by threshold", "by alpha"))


def test_compare_samples_large_data(run):
    result = run("compare wine --methods random --alphas none --max-rows 50 --repeats 2 --json")
    assert (result.json["n_rows"], result.json["budgets"]) == (50, [3, 5, 10, 20, 25])
    assert "Using 50 of 142" in result.err


def test_compare_asks_for_a_set_on_a_terminal(run, monkeypatch):
    keyboard = io.StringIO("wine\ngaussian\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", keyboard)
    monkeypatch.setitem(built_in.BUILT_IN, "gaussian", lambda: Dataset(*built_in.gaussian(50)))
    result = run("compare --methods support --alphas none --json")
    assert result.json["n_rows"] == 40
    assert "no built-in set named 'wine'" in result.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("select wine --budget 2", "below the number of classes, 3"),
        ("select wine --budget 1% --method distance", "below the number of classes, 3"),
        ("select wine --budget 0", "--budget takes"),
        ("select wine --budget 2.5", "--budget takes"),
        ("select wine --budget 150%", "--budget takes"),
        ("select wine --method stream", "needs --budget"),
        ("select wine --method hinge --budget 9", "takes no --budget"),
        ("select wine --budget 9 --threshold 0", "--threshold is for --method hinge"),
        ("select wine --budget 9 --tolerance 1%", "not both"),
        ("select wine --tolerance 0.5", "write 0.5%"),
        ("select wine --method hinge --threshold nan", "--threshold takes"),
        ("select wine -o wine", "will not write over"),
        ("select wine --model wine", "will not write over"),
        ("select wine -o same --model same", "both the rows and the model"),
        ("select wine -o missing/kept", "does not exist"),
        ("compare", "give DATA"),
        ("compare wine --budgets 10,2", "below the number of classes, 3"),
        ("compare wine --max-rows 2", "below the number of classes, 3"),
        ("compare wine --methods best", "not 'best'"),
        ("compare wine --levels 101", "--levels takes"),
        ("compare wine --alphas 1,-1", "--alphas takes"),
        ("compare wine --methods random --thresholds 1", "--thresholds is for"),
    ],
)
def test_bad_requests_get_one_line(run, command, message):
    code, out, err = run(command)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
