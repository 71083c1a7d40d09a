"""The selection suite's data preparation, and its tables on small cases."""

import gzip

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from benchmarks import rivals, selection
from benchmarks.every_set import load_set
from leansvm import SVC
from leansvm.selection.curves import Trial


@pytest.fixture
def folder(tmp_path):
    """A stream of 400 rows with a clock, a category, an identifier and a gap."""
    lines = [f"{row},{'ab'[row % 2]},id{row},{row % 7 or ''},{row % 2}" for row in range(400)]
    (tmp_path / "streams").mkdir()
    with gzip.open(tmp_path / "streams" / "elec.csv.gz", "wt") as stream:
        stream.write("\n".join(["clock,kind,name,value,class", *lines]))
    return tmp_path


def test_a_stream_stays_in_order_and_is_tested_on_its_end(folder):
    X, _, X_test, _ = load_set("elec", folder, 200)
    assert (X.shape, X_test.shape) == ((200, 4), (100, 4))
    assert (np.diff(np.concatenate([X[:, 0], X_test[:, 0]])) > 0).all()
    assert X[:, :2].mean(axis=0) == pytest.approx([0, 0])


def test_every_way_gets_a_figure(folder, monkeypatch):
    monkeypatch.setattr(selection, "SEEDS", 2)
    line = selection._budgeted(selection.Budgeted("elec", 10, True), folder, 100)
    assert line["Kept"] == "10 of 100"
    assert float(line["Compact"].partition("%")[0]) > 80  # Guessing gets half right.
    assert sum("±" in str(cell) for cell in line.values()) == 5


@pytest.mark.parametrize("way", [rivals.stratified, rivals.medoids, rivals.uncertain])
def test_a_rival_keeps_distinct_rows_of_every_class(way):
    X, y = make_blobs([300, 60, 3], random_state=0)
    rows = way(Trial(SVC(), X, y, X, y), 20, 0)
    assert len(set(rows)) == 20 and set(y[rows]) == {0, 1, 2}
