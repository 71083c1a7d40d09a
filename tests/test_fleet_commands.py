"""``leansvm simulate``, ``hub`` and ``sensor`` as people use them."""

import json
import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from leansvm import L1SVC, SVC, load
from leansvm.fleet import Broker, Hub, LineReader, Recording, Sensor, read_rows, simulate
from leansvm.fleet.simulation.splits import split_rows
from tests import fleet_helpers
from tests.fleet_helpers import LINEAR, blobs, lines, serving, talk

broker = fleet_helpers.broker
X, Y = blobs(400)
X, STATES = X.round(3), np.array(["empty", "in use"])[Y]
TABLE = "state,heat,note,light,air\n" + "".join(
    f'{state},{heat},"so, so",{light},{air}\n'
    for state, (heat, light, air) in zip(STATES, X.tolist(), strict=True)
)


def test_simulate_prints_every_way_and_writes_a_page(run):
    Path("t.csv").write_text(TABLE)
    command = "simulate t.csv --target state --drop note --kernel linear --sensors 3 --budget 20"
    printed = run(f"{command} --report page.html").out
    facts = run(f"{command} --json --baselines all").json
    assert facts["rows_sent"] == 20 and facts["accuracy"] > facts["accuracy_all"] - 0.06
    both = facts["bytes_up"] + facts["bytes_down"]
    assert re.search(rf"leansvm +20 +{both:,} .* {facts['accuracy']:.2%}\n", printed)
    page = Path("page.html").read_text("utf-8")
    for method in "Every row", "Random rows", "The hinge rule", "Averaged models":
        assert method in printed and method in page
    assert f"the hub scores {facts['accuracy']:.2%}" in page


def test_simulate_takes_categories_and_many_classes(run):
    Path("t.csv").write_text(TABLE.replace("so, so", "so", 150))
    facts = run("simulate t.csv --target state --sensors 2 --budget 5% --baselines none --json")
    assert facts.json["accuracy"] > 0.8 and list(facts.json["curves"]) == ["leansvm"]
    command = "simulate wine --sensors 3 --budget 24 --split class --baselines averaging --json"
    facts = run(f"{command} --kernel linear").json
    # No sensor that sees one class can fit a model of its own.
    assert facts["accuracy"] > 0.85 and facts["curves"]["averaging"][0]["accuracy"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sensors 500", "there can be 1 to"),
        ("--budget 2", "below the number of classes"),
        ("--baselines best", "baselines some of"),
        ("--report wine", "it is an input"),
    ],
)
def test_simulate_refuses(run, options, message):
    result = run(f"simulate wine {options}")
    assert result.code == 1 and message in result.err


def test_a_simulation_counts_every_message_also_when_lost(monkeypatch):
    counted = {"step": 4 * 54, "receive": 4 * 10}  # MQTT's connections.
    step, receive = Sensor.step, Hub.receive

    def stepped(*arguments):
        counted["step"] += (
            14 + len(request) + (len(request) > 115) if (request := step(*arguments)) else 0
        )
        return request

    def received(*arguments):
        replies = receive(*arguments)
        counted["receive"] += sum(16 + len(reply) + (len(reply) > 113) for _, reply in replies)
        return replies

    def trial(**network):
        options = {"sensors": 4, "budget": 21, "baselines": [], "random_state": 0}
        return simulate(X, Y, X, Y, LINEAR, split="region", **options, **network)

    clean = trial()
    assert trial() == clean
    assert clean["bytes_all"] == 27 * len(Y)
    monkeypatch.setattr(Sensor, "step", stepped)
    monkeypatch.setattr(Hub, "receive", received)
    lossy = trial(delay=1, loss=0.3)
    assert (lossy["bytes_up"], lossy["bytes_down"]) == tuple(counted.values())
    assert lossy["rows_sent"] == clean["rows_sent"] == 21 and lossy["bytes_up"] > clean["bytes_up"]


def test_the_splits_deal_each_row_once():
    split = {
        name: split_rows(name, X, Y, 4, np.random.default_rng(0))
        for name in ("random", "class", "region")
    }
    for parts in split.values():
        assert len(parts) == 4 and sorted(np.concatenate(parts)) == list(range(len(Y)))
    assert {len(set(Y[part])) for part in split["class"]} == {1}
    spreads = {name: np.mean([X[part].var(axis=0) for part in split[name]]) for name in split}
    assert spreads["region"] < 0.6 * spreads["random"]


@pytest.mark.parametrize(
    "model", [LINEAR, SVC(kernel="linear", multi_class="ovr"), L1SVC()], ids=str
)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_average_of_one_sensors_model_is_the_model_of_all_rows(model, classes):
    X, y = make_blobs(300, centers=classes, cluster_std=1.5, random_state=0)
    options = {"sensors": 1, "budget": 3, "baselines": ["all", "averaging"], "random_state": 0}
    facts = simulate(X, y, X, y, model, **options)
    assert facts["curves"]["averaging"][0]["accuracy"] == facts["accuracy_all"] < 1


def test_the_cost_on_real_data(real_data, run):
    def simulated(options):
        return run(f"simulate {options} --kernel linear --baselines all --json").json

    digits, room = f"{real_data / 'mnist'} --classes 1,7", real_data / "streams" / "occupancy"
    facts = simulated(f"{digits} --budget 100")
    assert facts["accuracy"] >= 0.99 and facts["rows_sent"] <= 100
    assert facts["bytes_up"] + facts["bytes_down"] <= facts["bytes_all"] / 10
    for budget, options in [
        (200, f"{digits} --split class"),
        (162, f"{room / 'datatraining.txt'} --test {room / 'datatest2.txt'} --drop date"),
    ]:
        facts = simulated(f"{options} --budget {budget}")
        assert facts["accuracy"] >= facts["accuracy_all"] - 0.005 and facts["rows_sent"] <= budget


@pytest.fixture
def sensor(run, broker, monkeypatch):
    """Run a sensor, with this text on standard input, against a hub whose state is "hub"."""

    def sensor(options, text=""):
        Path("input").write_text(text)
        with open("input") as stream, serving("hub", Broker(broker.url)):
            monkeypatch.setattr("sys.stdin", stream)
            return run(f"sensor {options} --broker {broker.url} --topic plant")

    return sensor


def test_a_table_as_a_file_and_on_standard_input_gives_one_model(sensor, run):
    Path("t.csv").write_text(TABLE)
    options = "--target state --drop note --json"
    first = sensor(f"t.csv --id a --state a --budget 20 {options}").json
    second = sensor(f"- --id b --state b --threshold 1 {options}", f"{TABLE}empty,?,,1,2\n").json
    assert (first["rows_chosen"], second["rows_seen"], second["lines_skipped"]) == (20, 400, 1)

    rows, facts = read_rows("hub"), run("hub --state hub --status --json").json
    places = [origin[2] for origin in rows.origins]
    assert np.array_equal(rows.X.toarray(), X[places]) and np.array_equal(rows.y, STATES[places])
    assert facts["rows"] == facts["model_rows"] == 20 + second["rows_chosen"]
    first["bytes_up"], first["bytes_down"] = (
        facts["sensors"]["a"][f"bytes_{way}"] for way in ("up", "down")
    )
    shown = run("hub --state hub --status").out
    assert re.search(rf"\n +a +20 +400 +{first['bytes_up']:,} +{first['bytes_down']:,} +0 ", shown)
    assert run("predict hub/model t.csv -o labels --json").json["accuracy"] > 0.85
    assert load("hub/model").predict({"air": [9], "light": [0], "heat": [4]}).tolist() == ["in use"]


def test_libsvm_text_as_a_file_and_on_standard_input_gives_one_model(sensor, run):
    printed = sensor("wine --classes 0 --id a --state a --budget 100%").out
    assert re.search(r"Rows chosen +59\n", printed)
    text = Path("wine").read_text()
    assert (
        sensor("- --classes 1,2 --id b --state b --budget 20% --json", text).json["rows_seen"]
        == 119
    )
    assert run("predict hub/model wine -o labels --json").json["accuracy"] > 0.9


def test_a_sensor_says_why_the_hub_refuses_it(sensor, run):
    assert sensor("- --id a --state a --budget 100%", lines(X, Y)).code == 0
    result = sensor("- --id b --state b --budget 100%", lines(X[:, :2], Y))
    assert result.code == 1 and "have 2 features, and the hub's 3" in result.err
    assert "Rejected (width)" in run("hub --state hub --status").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("t.csv --target state", "give --budget"),
        ("t.csv --target state --budget 9 --threshold 1", "not both"),
        ("t.csv --target state --budget 9", "--drop 'note' leaves it out"),
        ("t.csv --target stat --budget 9", "state"),
        ("wine --budget 9 --drop 1", "--drop is for tables"),
        ("wine --budget 9 --horizon 100", "for live rows"),
        ("missing.csv --budget 9", "missing.csv"),
    ],
)
def test_a_sensor_refuses(run, monkeypatch, options, message):
    monkeypatch.setattr("leansvm.fleet.services.Link", lambda *_: pytest.fail("it would connect"))
    Path("t.csv").write_text(TABLE)
    result = run(f"sensor {options} --id a --state a --broker mqtt://broker.example --topic plant")
    assert result.code == 1 and message in result.err


def test_the_status_needs_a_hub_and_shows_no_control_characters(run):
    assert "not the state folder of a hub" in run("hub --state hub --status").err
    assert "give --broker and --topic" in run("hub --state hub").err
    assert not Path("hub").exists()
    source = Recording([[0], [1]], ["\x1b[2Jlow", "high"])
    with Hub("hub") as hub, Sensor(None, "a", source, budget=2) as sensor:
        talk(hub, sensor)
        shown = run("hub --state hub --status").out
    assert "low" in shown and "\x1b" not in shown


def read_lines(content, size=7, **settings):
    stream = BytesIO(content)
    reader = LineReader(lambda _: stream.read(size), **settings)
    for batch in reader:
        reader.feed.put(*batch)
    X, y = reader.feed.peek(0, 100)
    return X.toarray().tolist(), y.tolist(), reader.skipped


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (b"1.5,0,1\n2,-3,0", {}),
        (b'{"a": 1.5, "b": false, "y": 1}\n{"y": 0, "b": "-3", "a": 2}', {}),
        (b"id,a,b,y\n7,1.5,0,1\n8,2,-3,0\n", {}),
        (b"1.5;0;1\n2;-3;0\n", {"separator": "semicolon"}),
        (b"\xef\xbb\xbfa,b,y\r\n1.5, 0, 1\r\n\r\n2,-3,0.0\r\n", {}),
        (b"y;a;b\n1;1,5;0\n0;2;-3\n", {"target": "Y", "decimal": "comma"}),
        (b"# a comment\n1.5\t0\t+1\n2\t-3\t0\n", {}),
        (b"a,b,y,\n1.5,FALSE,1,\n2,-3,0,\n", {}),
        (b"1.5  0 1\n2 -3 0\n", {}),
        (b'"day","a","b","y"\n"1","1 May",1.5,0,1\n"2",2 May,2,-3,0\n', {"drop": ["day"]}),
        (b"1 1:1.5\n0 1:2 2:-3 # a comment\n", {}),
        (b"1 0:1.5\n0 0:2 1:-3\n", {"first_index": 0}),
    ],
)
def test_lines_in_any_usual_form_give_the_same_rows(content, settings):
    assert read_lines(content, **settings) == ([[1.5, 0], [2, -3]], [1, 0], 0)


def test_a_pipe_has_the_missing_cells_and_the_numbers_of_a_file():
    lines = b"a;b;y\n12%;(3);on\n1;2;NA\n1;n/a;off\n1;2;?\n1,234;2;on\n$5;2;off\n"
    assert read_lines(lines) == ([[0.12, -3], [5, 2]], ["on", "off"], 4)
    assert read_lines(b"1,EU\n2,NA\n")[1] == ["EU", "NA"]


@pytest.mark.parametrize("first", [b"NA,NA,x", b",,", b"1,2,3,x"])
def test_a_bad_first_row_spoils_no_other(first):
    assert read_lines(b"a,b,y\n%s\n1,2,x\n3,4,z" % first) == ([[1, 2], [3, 4]], ["x", "z"], 1)


def test_gaps_are_no_mistake_in_the_options_and_a_torn_line_waits():
    content = b"a,b,y\n" + b"1,,busy\n" * 26 + b"1,2,\n" * 49 + b"1,2,busy\n3,4,bu"
    assert read_lines(content) == ([[1, 2]], ["busy"], 75)


def test_a_log_with_a_torn_line_is_not_sent_again(sensor):
    text = "a,b,c,y\n" + lines(X, STATES)
    for end in text.index("in use", 3000) + 4, text.index(",", 5000), len(text) - 1:
        Path("log.csv").write_text(text[:end])
        assert sensor("log.csv --id a --state a --budget 100%").code == 0
    assert np.array_equal(read_rows("hub").X.toarray(), X)


def test_a_sensor_prints_a_prediction_for_each_line(sensor):
    records = [
        {"heat": a, "light": b, "state": own} for (a, b, _), own in zip(X, STATES, strict=True)
    ]
    for record in records[1::2]:
        del record["state"]
    text = "".join(f"{json.dumps(record)}\n" for record in records)
    Path("log.jsonl").write_text(text + "torn\n")
    printed = sensor("log.jsonl --id a --state a --budget 3kB --predict").out.splitlines()
    assert len(printed) == 401 and not printed[-1] and np.mean(printed[:400] == STATES) > 0.85
    assert sensor("- --id a --state a --budget 3kB --predict", text).out.count("\n") == 400


def test_bad_lines_are_skipped_and_counted_unless_all_are_bad():
    bad = [b"1,2", b"1,2,3,4", b"nan,1,0", b"1,,0", b"1e99,1,0", b"1,2,0.5", b"1,2,one", b"\xff"]
    content = b"\n".join([b"1,2,0", *bad, b"9" * 2**23, b"3,4,1"])
    assert read_lines(content, 2**18) == ([[1, 2], [3, 4]], [0, 1], 9)
    with pytest.raises(ValueError, match=r"line 21: 'day' holds 'May'.*--drop"):
        read_lines(b"day,a,y\n" + b"May,1,0\n" * 50)


@pytest.mark.parametrize("top", [b"sep=,", b"Values,,", b"Report of May,,\n,,"])
def test_a_line_above_the_header_is_not_taken_for_it(top):
    with pytest.raises(ValueError, match="has no number: the header must be one line"):
        read_lines(top + b"\na,b,y\n1,2,0\n")


def test_the_manuals_python_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs" / "fleet.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert load("hub/model").classes_.tolist() == [0, 1]
