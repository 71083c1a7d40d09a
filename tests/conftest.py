import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from sklearn.datasets import dump_svmlight_file, load_wine

from leansvm.cli import main
from leansvm.fleet import Hub
from tests.fleet_helpers import LINEAR

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds the wine data as LIBSVM text."""
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(*load_wine(return_X_y=True), "wine", zero_based=False)

    def run(command):
        with pytest.raises(SystemExit) as exit:
            main(command.split())
        out, err = capsys.readouterr()
        # Which test is the first to compile depends on their order.
        return Result(exit.value.code, out, re.sub("leansvm: compiling .*\n", "", err))

    return run


def program(name):
    """The path of a program, without which the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def client():
    """A Dask client of two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(host="127.0.0.1", **options) as client:
        yield client


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hub", LINEAR) as hub:
        yield hub
