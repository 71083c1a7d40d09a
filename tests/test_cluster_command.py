"""``train --scheduler``, against real worker processes on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from leansvm import load

distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")
parts = pytest.importorskip("leansvm.workflows.cluster.parts")


def frame(count=900):
    """Rows sorted by class, with a category that the first rows lack, gaps and an identifier."""
    random = np.random.default_rng(0)
    label = np.sort(random.choice([3, 10, 20], count))
    size = random.normal(label * 40, 150)
    size[::50] = np.nan
    colour = np.where((label == 20) & (random.random(count) < 0.7), "red", "blue")
    names = [f"row-{k}" for k in range(count)]
    return pd.DataFrame({"name": names, "size": size, "colour": colour, "label": label})


def write(table, kind="parquet", cuts=(0, 0, 7, 300, 650, None)):
    for k in range(len(cuts) - 1):
        part = table[cuts[k] : cuts[k + 1]]
        if kind == "parquet" or len(part):
            getattr(part, f"to_{kind}")(f"part-{k}.{kind}", index=False)
    return f"part-*.{kind}"


@pytest.fixture
def both(run, client):
    """Train in memory and on the cluster, and check that the results agree."""

    def both(options, rows):
        local = run(f"train {options} -o local.model --json").json
        spread = run(
            f"train {options} -o spread.model --json --scheduler {client.scheduler.address}"
        )
        for name in "n_rows", "n_features", "classes", "columns", "evaluation", "n_evaluated":
            assert spread.json.get(name) == local.get(name)
        score = "r2" if "r2" in local else "accuracy"
        assert spread.json[score] == pytest.approx(local[score], abs=0.004)
        ours, theirs = (load(f"{name}.model").predict(rows) for name in ("spread", "local"))
        assert ours.dtype.kind == theirs.dtype.kind
        assert np.mean(ours == theirs if score == "accuracy" else abs(ours - theirs) < 0.05) > 0.99
        return spread

    return both


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["", "--task regress", "--l1 0.01 --classes 3,20", "--tune --pca 2 --gamma 1"]
)
def test_parquet_parts_give_the_model_of_memory(both, options):
    table = frame()
    table[::3].to_parquet("test.parquet")
    both(f"{write(table, cuts=(0, 0, 300, 307, 650, None))} --test test.parquet {options}", table)


@pytest.mark.slow
def test_text_parts_with_missing_labels_are_cross_validated(both):
    table = frame().drop(columns="name").query("label > 3")
    table["label"] = table.label.map({10: "ten", 20: "twenty"}).mask(table.index % 90 == 0)
    spread = both(write(table, "csv", (0, 7, 300, None)), table)
    assert f"Skipped {table.label.isna().sum()} of {len(table)} rows" in spread.err
    assert spread.err.count("Skipped") == 1


def test_other_formats_are_sent_to_the_workers(both):
    both("wine --test wine", np.eye(13))


@pytest.mark.slow
def test_a_sample_prepares_the_columns_and_all_rows_train(run, client, monkeypatch):
    monkeypatch.setattr(parts, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(parts, "LEAST_SAMPLE", 300)
    monkeypatch.setattr("leansvm.workflows.steps.evaluation.MAX_CROSS_VALIDATED", 0)
    table = frame(3000)
    table.loc[2999, "label"] = 99
    source = write(table, cuts=(0, 1500, None))
    result = run(f"train {source} --scheduler {client.scheduler.address} --json")
    assert "random rows of 3,000" in result.err
    assert (result.json["n_rows"], result.json["classes"]) == (3000, [3, 10, 20, 99])
    assert result.json["evaluation"] == "held-out" and result.json["accuracy"] > 0.75


def test_a_bad_cell_is_reported_with_its_file_and_line(run, client):
    table = frame().astype({"size": object})
    table.loc[702, "size"] = "huge"
    source = write(table, "csv", (0, 700, None))
    result = run(f"train {source} --scheduler {client.scheduler.address}")
    assert result.code == 1 and "part-1.csv, line 4" in result.err


def test_a_local_cluster_is_started(run):
    result = run(f"train {write(frame())} --test part-3.parquet --scheduler local --json")
    assert result.json["n_rows"] == 900


def test_an_unreachable_scheduler_is_an_error(run, monkeypatch):
    monkeypatch.setattr("leansvm.workflows.cluster.scheduler._PATIENCE_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = run(f"train wine --scheduler {address}")
    assert result.code == 1 and f"cannot reach the scheduler at {address}" in result.err


def test_a_missing_extra_is_an_error(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "leansvm.workflows.cluster.scheduler", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("train wine --scheduler local")
    assert result.code == 1 and "'.[dask]'" in result.err


@pytest.mark.parametrize("options", ["--nu 0.6", "--nu 0.3 --task regress"])
def test_nu_gives_the_model_of_memory(both, options):
    table = frame().drop(columns="name")
    table[::3].to_parquet("test.parquet")
    both(f"{write(table, cuts=(0, 300, None))} --test test.parquet {options}", table)


def test_outliers_need_no_labels(run, client):
    table = frame().drop(columns=["name", "label"])
    command = f"train {write(table, cuts=(0, 300, None))} --task outliers --nu 0.1 --json -o"
    local = run(f"{command} local.model").json
    spread = run(f"{command} spread.model --scheduler {client.scheduler.address}").json
    assert spread["n_rows"] == local["n_rows"] == len(table)
    ours, theirs = (load(f"{name}.model").decision_function(table) for name in ("spread", "local"))
    assert ours == pytest.approx(theirs, abs=0.01)


def test_a_report_and_libsvm_text_come_from_a_sample(run, client, monkeypatch):
    monkeypatch.setattr(parts, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(parts, "LEAST_SAMPLE", 300)
    table = frame().dropna().assign(noise=lambda table: np.sin(table.index)).drop(columns="colour")
    table[::3].to_parquet("test.parquet")
    options = "--target label --test test.parquet --scale max"
    options += f" --scheduler {client.scheduler.address} --json"
    source = write(table, cuts=(0, 300, None))
    facts = run(f"train {source} {options} --format libsvm -o m.txt --report r.html").json
    assert facts["n_rows"] == len(table)
    assert "The decision boundary" in Path("r.html").read_text()
    predicted = load("m.txt").predict(table[["size", "noise"]][::3].to_numpy())
    assert np.mean(predicted == table.label[::3]) == pytest.approx(facts["accuracy"])


@pytest.mark.slow
def test_the_documented_tls_settings_work(run):
    security = distributed.Security.temporary()
    Path("cluster.pem").write_text(security.tls_ca_file)
    Path("cluster.key").write_text(security.tls_client_key)
    page = (Path(__file__).parents[1] / "docs" / "cluster.md").read_text()
    exports = [line.split()[1] for line in page.splitlines() if line.startswith("export DASK_")]
    environment = os.environ | dict(line.split("=") for line in exports)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tls://127.0.0.1:{free.getsockname()[1]}"
    local = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        for command in (["scheduler", "--host", address], ["worker", address, "--no-nanny"]):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *local], env=environment
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        train = f"train wine --test wine --scheduler {address}"
        subprocess.run(
            [sys.executable, "-m", "leansvm.cli", *train.split()], env=environment, check=True
        )
        assert "cannot reach the scheduler" in run(train).err
