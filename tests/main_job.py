"""The main job, through the installed command: ``python -m tests.main_job``. It needs no extra."""

import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.mosquitto import Mosquitto

PROGRAM = Path(sys.executable).with_name("leansvm")


def run(command):
    done = subprocess.run(
        [PROGRAM, *command.split(), "--json"], stdout=subprocess.PIPE, check=True, timeout=240
    )
    return json.loads(done.stdout)


def main():
    assert run("train digits -o digits.model")["accuracy"] > 0.97
    assert run("predict digits.model digits -o labels.txt")["accuracy"] > 0.98
    assert run("select digits --classes 1,7 --budget 20 -o few.txt")["accuracy"] > 0.95

    with Mosquitto(Path.cwd()) as broker:
        link = f"--broker {broker.url} --topic plant"
        hub = subprocess.Popen([PROGRAM, *f"hub --state hub --kernel linear {link}".split()])
        try:
            run(f"sensor digits --classes 1,7 --id door --state door --budget 30 {link}")
        finally:
            hub.terminate()
        assert hub.wait(60) == 0
    assert run("hub --state hub --status")["rows"] == 30
    assert run("predict hub/model digits --classes 1,7")["accuracy"] > 0.95
    print(f"The main job runs on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        main()
