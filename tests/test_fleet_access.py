"""Nobody gets in by accident: TLS, passwords, names, and the shipped Mosquitto example."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.mosquitto import Mosquitto
from leansvm.fleet import Broker, Feed, Sensor, status
from leansvm.fleet.mqtt import Link
from tests import fleet_helpers
from tests.fleet_helpers import serving, until

broker = fleet_helpers.broker
ROOT = Path(__file__).parents[1]
SENSOR = "sensor wine --topic plant --id door --state door --budget 9 --json"
SECRET = "open-sesame"


@pytest.fixture
def secured(broker, tmp_path):
    """Runs the shipped example on a free port of loopback, with the manual's certificates."""
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("openssl or mosquitto_passwd is not installed")
    shutil.copytree(ROOT / "examples" / "mosquitto", tmp_path, dirs_exist_ok=True)
    manual = (ROOT / "docs" / "fleet.md").read_text("utf-8")
    (commands,) = re.findall(r"```sh\n(openssl .*?)```", manual, re.DOTALL)
    (tmp_path / "passwords").write_text(f"hub:{SECRET}\ndoor:{SECRET}\nroof:{SECRET}\n")
    commands += "mosquitto_passwd -U passwords"
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True, capture_output=True)
    broker.kill()

    @contextmanager
    def secured(*changes):
        settings = (tmp_path / "mosquitto.conf").read_text()
        for old, new in [("listener 8883", ""), *changes]:
            assert old in settings
            settings = settings.replace(old, new)
        with Mosquitto(tmp_path, settings) as running:
            yield running.url.replace("mqtt:", "mqtts:")

    return secured


def test_a_password_comes_from_a_file_or_the_environment_and_is_never_shown(
    secured, run, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    Path("right").write_bytes(f"{SECRET}\r\n".encode())
    with secured() as url, serving("hub", Broker(url, "hub", SECRET, "ca.crt")):
        command = f"{SENSOR} --broker {url} --ca ca.crt"
        nobody = run(command)
        monkeypatch.setenv("LEANSVM_PASSWORD", f"{SECRET}?")
        wrong = run(f"{command} --username door")
        assert status("hub")["sensors"] == {}
        from_file = run(f"{command} --username door --password-file right")
        monkeypatch.setenv("LEANSVM_PASSWORD", SECRET)
        from_environment = run(f"{command.replace('door', 'roof')} --username roof")
    for refused in nobody, wrong:
        assert refused.code == 1 and "refuses the connection: Not authorized" in refused.err
    assert from_file.json["rows_chosen"] == from_environment.json["rows_chosen"] == 9
    assert status("hub")["rows"] == 18
    shown = [wrong, from_file, from_environment, caplog.text, Broker(url, "hub", SECRET)]
    kept = [path.read_bytes() for path in Path().glob("*/*")]
    assert kept and SECRET not in repr([shown, kept])


def test_a_broker_of_another_authority_or_name_is_refused(secured, run):
    with secured() as url:
        assert "certificate verify failed" in run(f"{SENSOR} --broker {url}").err
    with secured(("file broker.", "file door.")) as url:
        result = run(f"{SENSOR} --broker {url} --ca ca.crt")
    assert result.code == 1 and "IP address mismatch" in result.err


def test_a_client_certificate_lets_a_sensor_in(secured, run):
    with secured(("#require_", "require_"), ("#use_", "use_")) as url:
        command = f"{SENSOR} --broker {url} --ca ca.crt"
        with serving("hub", Broker(url, ca="ca.crt", cert="hub.crt", key="hub.key")):
            without = run(command)
            assert without.code == 1 and "certificate" in without.err
            assert run(f"{command} --cert door.crt --key door.key").json["rows_chosen"] == 9
    assert status("hub")["sensors"]["door"]["rows"] == 9


def test_the_acl_keeps_a_sensor_to_its_own_topics(secured, tmp_path):
    with secured() as url:
        hub, door, roof = (
            Link(Broker(url, name, SECRET, tmp_path / "ca.crt"), ["#"], 100)
            for name in ("hub", "door", "roof")
        )

        def heard(link, last):
            """Each client's messages keep their order, so nothing comes after its last."""
            messages = []
            until(lambda: messages.extend(link.receive(0.01)) or last in dict(messages))
            return messages

        with hub, door, roof:
            until(lambda: hub.up and door.up and roof.up)
            for topic in "up/roof", "down/roof", "hub", "down/door", "up/door":
                door.publish(f"plant/{topic}", b"door")
            assert heard(hub, "plant/up/door") == [("plant/up/door", b"door")]
            roof.publish("plant/up/roof", b"roof")
            assert heard(hub, "plant/up/roof") == [("plant/up/roof", b"roof")]
            for topic in "plant/down/roof", "plant/down/door", "plant/hub":
                hub.publish(topic, b"hub")
            for name, link in ("door", door), ("roof", roof):
                own = [(f"plant/down/{name}", b"hub"), ("plant/hub", b"hub")]
                assert heard(link, "plant/hub") == own


@pytest.mark.parametrize(
    "host",
    ["broker.example", "192.0.2.1", "[2001:db8::1]", "localhost.example", "127.0.0.1.example"],
)
def test_a_password_for_another_host_needs_tls(host):
    """A `Broker` judges its URL, and connects to nothing."""
    with pytest.raises(ValueError, match="in clear text"):
        Broker(f"mqtt://{host}", "door", SECRET)
    assert Broker(f"mqtts://{host}", "door", SECRET).secure
    for local in "localhost", "127.0.0.1", "[::1]":
        assert Broker(f"mqtt://{local}:7", "door", SECRET).address == (local.strip("[]"), 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--broker mqtt://broker.example --username door", "in clear text"),
        (f"--broker mqtts://door:{SECRET}@broker.example", "does not belong in the broker's URL"),
        (f"--broker mqtts://door:{SECRET}/@broker.example", "must be given as mqtt://"),
        ("--broker http://broker.example", "must be given as mqtt://"),
        ("--broker mqtts://broker.example", "needs a user name"),
        ("--broker mqtt://broker.example --ca ca.crt", "certificates are for"),
        ("--broker mqtts://door@broker.example --topic plant/+", "wildcards"),
        ("--broker mqtts://door@broker.example --topic #", "wildcards"),
        ("--broker mqtts://door@broker.example --topic $SYS", "must not start with $"),
    ],
)
@pytest.mark.parametrize("command", [SENSOR, "hub --topic plant --state door"])
def test_an_unsafe_way_to_the_broker_is_refused_before_any_connection(
    run, monkeypatch, command, options, message
):
    monkeypatch.setattr("leansvm.fleet.services.Link", lambda *_: pytest.fail("it would connect"))
    monkeypatch.setenv("LEANSVM_PASSWORD", SECRET)
    result = run(f"{command} {options}")
    assert result.code == 1 and message in result.err
    assert SECRET not in result.err and not Path("door").exists()


@pytest.mark.parametrize("name", ["+", "#", "a/b", "door#", "a\x07", "x" * 129])
def test_a_name_is_one_level_of_a_topic(run, monkeypatch, name):
    monkeypatch.setattr("leansvm.fleet.services.Link", lambda *_: pytest.fail("it would connect"))
    result = run(f"{SENSOR} --broker mqtt://broker.example --id {name}")
    assert result.code == 1 and "--id must have" in result.err
    with pytest.raises(ValueError, match="a sensor's name must have"):
        Sensor(None, name, Feed(), budget=9)
