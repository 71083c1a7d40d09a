"""The selection suite's data preparation, and its tables on small cases."""

import gzip
import re

import numpy as np
import pytest
from joblib import parallel_config

from benchmarks import selection
from benchmarks.every_set import load_set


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


def test_every_budget_with_room_for_the_classes_gets_a_line(folder, monkeypatch):
    monkeypatch.setattr(selection, "SETS", ["elec"])
    with parallel_config("sequential"):
        shares, multiples = selection.every_set(folder, 100)
    assert re.findall(r"\| (\d+) \(", shares) == ["2", "5", "20"]
    assert multiples.count("| elec |") == 1
