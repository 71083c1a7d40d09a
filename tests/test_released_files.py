"""Files of a released format must keep loading, with the same outputs. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

from leansvm.formats.saving import opened

FOLDER = Path(__file__).with_name("format_1")
NAMES = ["l1", "nusvr_sparse", "one_class", "ovr_probability", "pca_nusvc", "svc", "svr_targets"]
NAMES += ["table", "weighted_probability"]


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_format_1_gives_the_outputs_that_it_gave_when_written(name):
    """The models were fitted to a few random rows. Each file's metadata holds rows and outputs."""
    model, metadata, version, _ = opened(FOLDER / f"{name}.leansvm")
    assert version == 1
    assert "predict" in metadata["outputs"]
    for method, expected in metadata["outputs"].items():
        found = getattr(model, method)(metadata["rows"])
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
        else:
            assert found.tolist() == expected.tolist()


def test_a_model_of_the_command_reads_its_table_as_it_did(run):
    """The table has time zones, TRUE and FALSE, zip codes, and the labels 0.0 and 1.0."""
    result = run(f"predict {FOLDER}/shop.leansvm {FOLDER}/shop.csv --proba")
    header, *expected = (FOLDER / "shop-probabilities.csv").read_text().splitlines()
    assert result.out.splitlines()[0] == header and "Accuracy: 100.00%" in result.err
    found = np.loadtxt(result.out.splitlines()[1:], delimiter=",")
    np.testing.assert_allclose(found, np.loadtxt(expected, delimiter=","), atol=1e-6)
