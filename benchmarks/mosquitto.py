"""A Mosquitto broker of our own on loopback, for the benchmarks and the tests."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Self

# Debian puts it where a user's PATH does not look.
PROGRAM = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
OPEN = "allow_anonymous true\nset_tcp_nodelay true"


class Mosquitto:
    """Runs in `folder`, on a free port. `settings` follow the line that names the listener."""

    def __init__(self, folder: str | os.PathLike[str], settings: str = OPEN) -> None:
        if PROGRAM is None:
            raise FileNotFoundError("Mosquitto is not installed")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.url = Path(folder), f"mqtt://127.0.0.1:{self.port}"
        # Started as root, it would otherwise become a user that cannot read the folder.
        start = f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n"
        (self.folder / "own.conf").write_text(f"{start}{settings}\n")

    def start(self) -> Self:
        log = self.folder / "broker.log"
        with log.open("w") as stream:
            command = [PROGRAM, "-c", "own.conf"]
            self._process = subprocess.Popen(command, cwd=self.folder, stderr=stream)
        while " running" not in log.read_text():
            if self._process.poll() is not None:
                raise OSError(f"Mosquitto did not start: {log.read_text()}")
            time.sleep(0.01)
        return self

    def kill(self, *failure: object) -> None:
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, kill
