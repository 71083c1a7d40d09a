"""Files that were once misread without a word, or that could exhaust the machine."""

import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel

import leansvm
from leansvm import SVC
from leansvm.estimators.scaling import AutoScaler
from leansvm.files import read

X, Y = load_iris(return_X_y=True)
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def table(run):
    def table(text, **settings):
        Path("t").write_text(text)
        return read("t", **settings)

    return table


@pytest.mark.parametrize("label", ["1.000000", "21.345678", "-1.0000000", "20240101", "1.5e+10"])
def test_libsvm_text_is_known_whatever_its_labels(table, label):
    data = table(f"{label} 1:0.5 2:2.0\n" * 4)
    assert (data.format, data.y[0], data.X.shape) == ("libsvm", float(label), (4, 2))


@pytest.mark.parametrize("labels", ["0, 7", "0,7", "3, 4, 5"])
def test_multiple_labels_are_named(table, labels):
    with pytest.raises(ValueError, match="line 1: found multiple labels"):
        table(f"{labels} 1:1.5 2:1\n" * 4)


@pytest.mark.parametrize("option", ["--kernel precomputed", ""])
def test_a_kernel_file_gives_the_model_of_its_kernel(run, option):
    def write(name, rows, serials):
        lines = (
            f"{Y[row]} 0:{serial} " + " ".join(f"{k}:{x}" for k, x in enumerate(K[row, ::2], 1))
            for row, serial in zip(rows, serials, strict=True)
        )
        Path(name).write_text("\n".join(lines))

    K, order = rbf_kernel(X), np.random.default_rng(0).permutation(75)
    write("train", 2 * order, order + 1)
    write("test", range(1, 150, 2), "?" * 40 + "1" * 35)
    expected = svm.SVC(kernel="precomputed").fit(K[::2, ::2], Y[::2]).predict(K[1::2, ::2])
    facts = run(f"train train {option} -o m --json").json
    assert (facts["kernel"], facts["n_features"]) == ("precomputed", 75) and facts["accuracy"] > 0.9
    result = run("predict m test --json")
    assert (result.json["labels"], result.err) == (expected.tolist(), "")
    assert run(f"train train {option} --test test --json").json["accuracy"] == np.mean(
        expected == Y[1::2]
    )
    assert "--tune" in run(f"train train {option} --tune").err


@pytest.mark.parametrize("count", [1, 3])
def test_a_last_row_that_only_starts_with_total_is_data(table, count):
    rows = ["none,1,a", "none,2,b", "partial,4,a", "partial,3,b", *["total,5,a"] * count]
    assert len(table("\n".join(["cover,size,y", *rows])).y) == len(rows)


def test_totals_are_known_by_their_sums_and_noted_in_every_part(table):
    for name in "ab":
        Path(f"{name}.csv").write_text("town,size,y\nx,1,p\nz,2,q\nx,4,p\nTotal,7,3\n")
    data = read("*.csv")
    assert len(data.y) == 6 and sum("totals" in line for line in data.notes) == 2


@pytest.mark.parametrize("title", ["", "A title\n"])
def test_a_row_of_empty_cells_keeps_its_line_among_predictions(run, title):
    Path("t").write_text("a,b,y\n" + "0.1,0.2,low\n0.9,0.8,high\n0.2,0.1,low\n" * 3)
    Path("new").write_text(title + "a,b\n0.9,0.8\n,\n\n0.9,0.8\n,\n")
    run("train t -o m")
    assert run("predict m new").out == "high\nlow\nhigh\n"
    Path("new").write_text(title + "a,b\n0.9,0.8\n,\n0.9,big\n")
    assert f"line {4 + bool(title)}:" in run("predict m new").err


@pytest.mark.parametrize("words", [("FALSE", "TRUE"), ("no", "Yes"), ("f", "t"), ("N", "Y")])
def test_yes_and_no_are_one_and_zero(table, words):
    found = table("x,y\n" + "{0},a\n{1},b\n,a\n{1},b\n".format(*words)).X.columns["x"]
    np.testing.assert_array_equal(found, [0, 1, np.nan, 1])


@pytest.mark.parametrize(("name", "code"), [("x", "01234"), ("Zip code", "1234")])
def test_codes_are_categories_even_if_the_first_rows_do_not_show_it(table, name, code):
    data = table(f"{name},y\n" + "94105,a\n10001,b\n" * 200 + f"{code},a\n")
    assert data.X.columns[name].tolist()[-3:] == ["94105", "10001", code]


@pytest.mark.parametrize(
    "labels", [("0.0", "1.0"), ("FALSE", "TRUE"), ("-1", "+1"), ("0.000", "1.000")]
)
def test_labels_have_the_type_of_pandas_and_are_written_as_they_were(run, labels):
    Path("t.csv").write_text("x,y\n" + "0.1,{}\n0.9,{}\n".format(*labels) * 4)
    run("train t.csv -o m")
    frame, result = pd.read_csv("t.csv"), run("predict m t.csv")
    assert leansvm.load("m").score(frame, frame.y) == 1
    assert result.out.split() == [*labels] * 4
    assert result.err.endswith("\nAccuracy: 100.00% on 8 rows\n")
    assert (
        leansvm.load("m").predict([{"x": 0.9}, {"other": 1, "x": 0.1}]).tolist()
        == frame.y[1:3].tolist()
    )


@pytest.mark.parametrize("day", ["2024-02-01T", "1 Feb 2024 "])
def test_the_same_instant_is_the_same_in_any_zone(table, day):
    times = "03:00Z", "12:00+09:00", "12:00:00.5+0900", "01:30-01:30", "03:00", "04:00+01"
    found = table("at,y\n" + "".join(f"{day}{each},a\n" for each in times)).X.columns["at"]
    assert {*found.astype(str)} == {"2024-02-01T03:00:00"}


def test_a_slip_in_a_row_counter_does_no_harm(table):
    rows = [f"{row if row != 1 else 'about 1'},{row % 7}.5,{row % 2}" for row in range(40)]
    assert table("\n".join(["n,x,y", *rows])).X.identifiers == {"n"}


def test_parquet_is_read_as_pandas_reads_it(run):
    frame = pd.DataFrame({"x": X[:, 2], "site": ["a/b", "c"] * 75, "y": Y})
    frame.set_index(pd.Index(np.arange(150) ** 2, name="key")).to_parquet("indexed")
    assert read("indexed").X.names == ["x", "site"]
    frame.to_parquet("hive", partition_cols=["site", "y"], index=False)
    Path("hive/_SUCCESS").touch()
    for source in "hive", "hive/*/*/*.parquet":
        data, expected = read(source), pd.read_parquet("hive")
        assert data.y.tolist() == expected.y.tolist()
        assert all(
            data.X.columns[name].tolist() == expected[name].tolist() for name in ("x", "site")
        )
    run("select hive --method random --budget 6 --repeats 1 -o kept")
    assert read("kept").X.names == ["x", "site"] and len(set(read("kept").y)) == 3


def mixed_units(kind):
    random = np.random.default_rng(0)
    if kind == "counts":
        large = random.lognormal(8, 1, 2000) * (random.random(2000) < 0.6)
        X = np.column_stack([random.poisson(0.1, (2000, 200)), large])
    else:
        X = random.exponential(size=(2000, 60)).round(1) * np.tile([1, 30, 1000], 20)
    signal = X[:, :30:3].sum(axis=1) + random.normal(size=2000) / 10
    return X, signal > np.median(signal)


@pytest.mark.parametrize("kind", ["counts", "measurements"])
def test_automatic_scaling_is_as_good_as_standard_on_mixed_units(kind):
    X, y = mixed_units(kind)
    auto, standard = (AutoScaler(method).fit_transform(X) for method in ("auto", "standard"))
    scores = [SVC().fit(rows[::2], y[::2]).score(rows[1::2], y[1::2]) for rows in (auto, standard)]
    assert scores[0] >= scores[1] - 0.02 > 0.7


@pytest.mark.parametrize(
    ("unit", "cause"),
    [(b"\0", "zero bytes"), (b"1,2,3,4\n", "500 times"), (b"1 1:1  \n", "500 times")],
)
def test_a_file_that_unpacks_without_end_is_refused(run, unit, cause):
    Path("bomb").write_bytes(gzip.compress(unit * (2**24 // len(unit))) * 100)
    assert cause in run("train bomb").err


def test_limits_of_a_line_are_named(table):
    for start in 1, 400:
        with pytest.raises(ValueError, match=f"line {start + 2}: .*limit of 2 MB"):
            table("a,y\n" + "1,p\n" * start + "x" * 5_000_000 + ",q\n")


def test_predictions_are_compressed_if_their_name_says_so(run):
    run("train wine -o m")
    run("predict m wine -o labels.gz")
    assert gzip.decompress(Path("labels.gz").read_bytes()).decode() == run("predict m wine").out


COMMAND = [sys.executable, "-m", "leansvm.cli"]


@posix
def test_output_that_is_cut_short_is_an_error(run):
    run("train wine --kernel linear --task regress -o m")
    shell = ["bash", "-c", 'ulimit -f 1; "$@" > out', "-", *COMMAND, "predict", "m", "wine"]
    done = subprocess.run(shell, env=os.environ | {"PYTHONUNBUFFERED": "1"}, capture_output=True)
    assert done.returncode == 1 and done.stderr.endswith(b"File too large\n")


@posix
def test_termination_leaves_no_temporary_file(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "train", "/dev/stdin"], stdin=subprocess.PIPE, env=environment
    ) as process:
        process.stdin.write(b"1,2,3\n" * 500_000)
        process.stdin.flush()
        while not any(tmp_path.glob("*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        process.stdin.close()
        assert process.wait() == 128 + signal.SIGTERM and not any(tmp_path.iterdir())
