"""`select` on files that it reads piece by piece."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import leansvm
from leansvm.files import pieces, read

ROWS = 9000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for name, value in {"LONG": 1000, "_LEAST_ROWS": 1000, "_MOST_ROWS": 1000}.items():
        monkeypatch.setattr(pieces, name, value)


def table(rows=ROWS):
    """Sorted by class, with a last class that a sample is likely to miss."""
    y = np.append(np.arange(rows - 1) * 2 // rows, 2)
    X = np.random.default_rng(0).normal(size=(rows, 3)).round(5) + np.c_[4 * y, y * 0, y * 0]
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=y)


def write(frame, path):
    match path.name:
        case "rows.svm":
            dump_svmlight_file(frame.iloc[:, :3], frame.label, str(path), zero_based=False)
        case "rows.parquet":
            frame.to_parquet(path, row_group_size=2500)
        case "titled.csv":
            path.write_text("Readings\n\n" + frame.to_csv(index=False, sep=";", decimal=","))
        case _:
            frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "name", ["rows.csv", "rows.csv.gz", "titled.csv", "rows.svm", "rows.parquet"]
)
def test_the_kept_rows_are_copied_from_their_places(tmp_path, name):
    frame, output = table(), tmp_path / "kept"
    source = write(frame, tmp_path / name)
    result = leansvm.select(source, method="stream", budget=60, output=output, kernel="linear")
    places, kept = result.facts["indices"], read(output)
    assert result.facts["n_rows"] == ROWS and 55 <= len(places) <= 60
    assert result.facts["accuracy"] > 0.95 and "from a sample" in repr(result)
    values = kept.X.toarray() if name == "rows.svm" else np.asarray(kept.X)
    np.testing.assert_allclose(values, frame.iloc[places, :3])
    assert kept.y.tolist() == frame.label[places].tolist() and ROWS - 1 in places


def test_rows_without_a_wanted_label_are_passed_over(tmp_path):
    frame = table().sample(frac=1, random_state=0).reset_index(drop=True)
    frame["label"] = np.array(["no", "yes", "yes"])[frame.label]
    frame.loc[::3, "label"], frame.loc[1::7, "label"], frame.loc[3000:4500, "label"] = (
        "",
        "odd",
        "odd",
    )
    source = write(frame, tmp_path / "rows.csv")
    result = leansvm.select(source, method="stream", budget=40, classes=["no", "yes"], C=1000)
    kept = frame.iloc[result.facts["indices"]]
    assert set(kept.label) == {"no", "yes"} and len(kept) > 30
    assert result.model.score(kept, kept.label) == 1


def test_a_bad_cell_is_named_with_its_place(tmp_path):
    lines = write(table(), tmp_path / "rows.svm").read_text().splitlines()
    lines[8004] = "1 2:x"
    (source := tmp_path / "bad.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    with pytest.raises(ValueError, match=r"bad\.gz, from row 8,001, line 5"):
        leansvm.select(source, method="hinge", threshold=2, seed=1)


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for rows in 8000, 8000, 80_000:
        source = write(table(rows), tmp_path / "rows.svm")
        tracemalloc.start()
        leansvm.select(source, method="stream", budget=20, memory=0, output=tmp_path / "kept")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
