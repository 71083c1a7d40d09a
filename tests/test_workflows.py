"""The commands from Python."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import leansvm

X, Y = load_wine(return_X_y=True)


def timeless(facts):
    if isinstance(facts, dict):
        return {key: timeless(value) for key, value in facts.items() if "seconds" not in key}
    return [timeless(each) for each in facts] if isinstance(facts, list) else facts


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("train wine -C 10 --kernel poly --degree 2", {"C": 10, "kernel": "poly", "degree": 2}),
        ("train wine -C inf --classes 0,1", {"cost": np.inf, "classes": [0, 1]}),
        ("train wine --pca 2,4 --multi-class ovr", {"pca": [2, 4], "multi_class": "ovr"}),
        ("train wine --task regress --test wine", {"task": "regress", "test": "wine"}),
        ("select wine --method random --budget 10%", {"method": "random", "budget": 0.1}),
        ("compare wine --methods distance --alphas none", {"methods": ["distance"], "alphas": []}),
        ("simulate wine --sensors 2 --budget 20", {"sensors": 2, "budget": 20}),
    ],
)
def test_the_facts_are_what_json_prints(run, command, options):
    result = getattr(leansvm, command.split()[0])("wine", **options)
    assert timeless(result.facts) == timeless(run(f"{command} --json").json)


def test_a_model_answers_the_same_from_memory_and_from_its_file(run):
    model = leansvm.train("wine", probability=True, output="model").model
    printed = run("predict model wine --proba --json").json
    assert leansvm.evaluate("model", "wine", proba=True).facts == printed
    assert leansvm.evaluate(model, "wine", proba=True).facts == printed
    assert leansvm.describe("model").facts == run("inspect model --json").json


def test_a_frame_trains_as_its_file_does(run):
    frame = pd.DataFrame({"kind": np.array(["red", "white", "NA"])[Y], "size": X[:, 0]})
    frame["town"] = np.where(X[:, 1] > 2, "Bonn", "Ulm")
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 4], "D")
    frame.loc[::9, "size"], frame.loc[::11, "town"] = np.nan, None
    frame.to_csv("table.csv", index=False)
    ours, theirs = (leansvm.train(source, target="kind") for source in (frame, "table.csv"))
    assert timeless(ours.facts) == timeless(theirs.facts)
    assert ours.facts["classes"] == ["red", "white"]
    np.testing.assert_allclose(*(each.model.decision_function(frame) for each in (ours, theirs)))


def test_arrays_train_as_their_file_does(run, capsys):
    np.savez("rows.npz", X=X, y=Y)
    result = leansvm.train(X, Y, test=(X[::2], Y[::2]))
    assert capsys.readouterr() == ("", "")
    assert result.facts["accuracy"] == np.mean(result.model.predict(X[::2]) == Y[::2])
    assert timeless(leansvm.train(X, Y).facts) == timeless(run("train rows.npz --json").json)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"costs": 1}, TypeError, "no option 'costs'"),
        ({"C": "1"}, TypeError, "C takes a value of the type float"),
        ({"kernel": "cubic"}, ValueError, "kernel takes one of"),
        ({"tune": True, "tune_rows": 2}, ValueError, "at least 10"),
        ({"kernel": "linear", "gamma": 1}, ValueError, "takes no --gamma"),
    ],
)
def test_a_wrong_option_is_named(options, error, cause):
    with pytest.raises(error, match=cause):
        leansvm.train(X, Y, **options)


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [(X, None, "no labels"), (X, Y[:5], "labels"), (X * np.inf, Y, "infinite")],
)
def test_wrong_arrays_are_named(rows, labels, cause):
    with pytest.raises(ValueError, match=cause):
        leansvm.train(rows, labels)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_columns_in_memory_count_from_zero(form):
    result = leansvm.train(form(np.column_stack([Y, 7 * Y, X])), target=0, drop=[1])
    assert result.facts["accuracy"] == leansvm.train(X, Y).facts["accuracy"] < 1


def test_numbered_columns_may_change_places():
    frame = pd.DataFrame(X)
    model = leansvm.train(frame, Y).model
    assert np.array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(frame))
    assert leansvm.evaluate(model, frame.iloc[:, ::-1], Y).facts["accuracy"] > 0.98


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("holder", [list, pd.Series, lambda y: pd.Series(y, dtype="string")])
def test_labels_stay_text_and_missing_ones_are_skipped(form, holder):
    labels = holder([None, np.nan, *np.array(["True", "False", "False"])[Y[2:]].tolist()])
    facts = leansvm.train(form(X), labels).facts
    assert (facts["classes"], facts["n_rows"]) == (["False", "True"], len(Y) - 2)


def test_labels_that_are_left_in_the_frame_are_no_feature():
    frame = pd.DataFrame({"kind": Y, "wait": pd.to_timedelta(X[:, 12], "min")})
    assert leansvm.train(frame, frame["kind"]).facts["columns"] == {"wait": "numbers"}
    facts = leansvm.train(frame, target="kind", test=(frame[["wait"]], Y)).facts
    assert 0.6 < facts["accuracy"] < 0.9


def test_a_spreadsheet_s_day_numbers_are_dates():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 4], "D")
    written = pd.DataFrame({"order_date": days, "y": Y})
    numbered = written.assign(order_date=45292 + X[:, 4])
    model, other = (leansvm.train(frame).model for frame in (written, numbered))
    expected = model.decision_function(written)
    assert np.array_equal(model.decision_function(numbered), expected)
    assert np.array_equal(other.decision_function(written), expected)
    assert leansvm.train(numbered.set_axis(["pay", "y"], axis=1)).facts["n_features"] == 1


def test_a_result_can_be_pickled():
    copied = pickle.loads(pickle.dumps(result := leansvm.train(X, Y)))
    assert (copied.facts, str(copied)) == (result.facts, str(result))


def test_rows_of_a_frame_are_not_written_as_another_format(tmp_path):
    with pytest.raises(ValueError, match="indices"):
        leansvm.select(pd.DataFrame(X), Y, output=tmp_path / "rows.csv")
