import re
from pathlib import Path

import numpy as np
import pytest

import leansvm

HEADER = "id,code,kind,day,size\n"
ROWS = [
    f"{row},{['007', '7', 'x'][row % 3]},{['01', '=B', 'c, d'][row % 3]!r},{row % 28 + 1}/02/2024,"
    f"{row % 3 + row % 5 / 10}\n".replace("'", '"')
    for row in range(45)
]


@pytest.fixture
def trained(run):
    Path("t.csv").write_text(HEADER + "99,x,,1/02/2024,1\n" + "".join(ROWS))
    result = run("train t.csv --target KIND -o m --json")
    assert result.json["accuracy"] == 1
    return result


def test_train_says_once_what_it_did(trained, run):
    assert trained.err.splitlines() == [
        "Skipped 1 of 46 rows without a label.",
        "Left out, as like identifiers: 'id'.",
        "Encoded as categories: 'code'.",
        "Dates, encoded as days, weekend, day of week: 'day'.",
    ]
    assert trained.json["classes"] == ["01", "=B", "c, d"]
    assert run("inspect m --json").json["columns"] == trained.json["columns"]
    assert re.search(r"Label +kind\nColumns +code, day, size\n", run("inspect m").out)
    assert "code=007" in run("train t.csv --target 3 --drop size,day --l1 0.01").out
    row = {"size": [0.2], "day": ["01/02/2024"], "code": ["007"]}
    assert leansvm.load("m").predict(row).tolist() == ["01"]


@pytest.mark.parametrize(
    ("text", "options", "accuracy"),
    [
        ("SIZE;extra;Day;code\n0,2;9;01/02/2024;007\n", "", None),
        ("kind,size,day,code\n01,,,007\n", "", 1),
        ("truth,size,day,code\n=b.,0.2,,007\n", "--target truth", 0),
        ("1,007,01,01/02/2024,0.2\n", "", 1),
        ("1,007,01/02/2024,0.2\n", "", None),
        ("1,007,01/02/2024,\n", "", None),
        ("007 01/02/2024 0.2\n", "", None),
        ("01,1,007,01/02/2024,0.2\n", "--target 1", 1),
    ],
)
def test_one_row_is_read_as_the_model_learnt(trained, run, text, options, accuracy):
    Path("new").write_text(text)
    found = run(f"predict m new --json {options}").json
    assert found.items() >= {"n_rows": 1, "accuracy": accuracy, "labels": ["01"]}.items()


def test_predict_answers_every_row_and_reports_odd_labels(trained, run):
    Path("new").write_text('code,day,size,kind\n7,,1,=b.\nx,,2,\nx,,2,E\nnew,,2.2,"C,D"\n')
    code, out, err = run("predict m new")
    assert (code, out) == (0, "=B\nc, d\nc, d\nc, d\n")
    for part in ("'=b.' to '=B'", "'new' in 'code'", "1 of 4 rows have no", "know (E)", "66.67%"):
        assert part in err
    run("predict m new -o out.csv")
    assert Path("out.csv").read_text().splitlines()[:2] == ["'=B", '"c, d"']
    assert run("train t.csv --target kind --test new --json").json["n_evaluated"] == 3


def test_a_label_like_two_classes_is_matched_to_neither(run):
    Path("t").write_text("x,y\n" + "0.1,a\n0.9,A\n" * 3)
    Path("new").write_text("x,y\n0.1,a.\n0.9,A\n")
    result = run("train t --test new --json")
    assert result.json["accuracy"] == 0.5 and "does not know (a.)" in result.err


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("predict m new", "code,day\n7,\n", "new: the model needs the column 'size'"),
        ("predict m new", "code,day,size\n7,,1\n7,,big\n", "new, line 3: column 'size'"),
        ("predict m new", "7,1\n", "wrong width"),
        ("train t.csv --target 3 --test new", "code,day,size\n7,,1\n", "new has no labels"),
        ("train t.csv", "", "'size' of t.csv is a quantity.*--task regress"),
        ("train t.csv --target day", "", "28 values in 46 rows"),
        ("train t.csv --target id", "", "--task regress"),
        ("train t.csv --target kind --task regress", "", "line 4: column 'kind'"),
        ("train t.csv --target 3 -o new --format libsvm", "", "libsvm.*'code' holds categories"),
        ("train t.csv --target 3 --pca 9", "", "at most 8"),
        ("select t.csv --target 3 -o new.npz", "", "as arrays"),
        ("train wine --target 3", "", "--target is for tables"),
    ],
)
def test_faults_are_named(trained, run, command, text, message):
    Path("new").write_text(text)
    code, out, err = run(command)
    assert (code, out) == (1, "") and re.search(f"^error: .*{message}", err.splitlines()[-1])
    assert Path("new").read_text() == text


def test_select_copies_the_rows_that_it_lists(trained, run):
    options = "--target kind --classes 01,=B --method random --budget 6 --repeats 1"
    indices = run(f"select t.csv {options} -o kept --model m --json").json["indices"]
    assert len(indices) == 6 and all(index % 3 for index in indices)
    assert Path("kept").read_text() == HEADER + "".join(ROWS[index - 1] for index in indices)
    assert run("predict m kept --json").json["accuracy"] == 1


def test_a_table_of_numbers_is_the_same_as_its_arrays(run):
    data = leansvm.files.read("wine")
    np.savetxt("wine.txt", np.c_[data.X.toarray(), data.y], "%g")
    for options in ("", "--task regress", "--pca 3", "--kernel linear --format libsvm"):
        table = run(f"train wine.txt -o table {options} --json").json
        text = run(f"train wine -o text {options} --json").json
        assert table["gamma"] == pytest.approx(text["gamma"])
        answers = [
            np.array(run(f"predict {model} {rows}").out.split(), float)
            for model in ("table", "text")
            for rows in ("wine.txt", "wine")
        ]
        np.testing.assert_allclose(answers, [answers[0]] * 4, atol=0.01)
        assert len(answers[0]) == 178
    assert run("train wine.txt --task outliers --json").json["n_features"] == 14


def test_the_example_in_the_manual_runs(run, capsys):
    page = (Path(__file__).parents[1] / "docs" / "tables.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out.endswith("['apple' 'plum' 'apple']\n")


@pytest.mark.parametrize(
    ("command", "least"),
    [
        ("tables/penguins.csv --target species", 0.97),
        ("tables/penguins-raw.csv --target species", 0.97),
        ("tables/titanic.csv --target Survived", 0.79),
        ("tables/adult.data --test {}/tables/adult.test", 0.85),
        ("streams/occupancy/datatraining.txt --test {}/streams/occupancy/datatest2.txt", 0.95),
    ],
)
def test_real_tables_with_defaults(run, real_data, command, least):
    assert run(f"train {real_data}/{command.format(real_data)} --json").json["accuracy"] >= least
