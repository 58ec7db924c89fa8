"""pytest's end of one rank's process."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

START_SECONDS = 120


class Process:
    def __init__(self, scratch, backend, index, env, job):
        directory = Path(tempfile.mkdtemp(dir=scratch))
        self._log, self._logged = directory / "log", 0
        self.connection = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(directory / "link"))
        self._listener.listen()
        worker = ["-m", "harness.worker", str(directory / "link"), backend, str(index), job.kind]
        with self._log.open("ab") as log:
            self._popen = subprocess.Popen(
                [*job.prefix, sys.executable, "-u", *worker],
                env=env,
                cwd=Path(__file__).parent.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def connect(self):
        """Wait for the process to have started, and return whether it has."""
        self._listener.settimeout(0.1)
        deadline = time.monotonic() + START_SECONDS
        while not self.connection and self.status() is None and time.monotonic() < deadline:
            with suppress(TimeoutError):
                link, _ = self._listener.accept()
                link.setblocking(True)
                self.connection = Connection(link.detach())
        return self.connection is not None and self.status() is None

    def status(self, seconds=0):
        """Return the exit status, or None if the process is still running after some seconds."""
        with suppress(subprocess.TimeoutExpired):
            return self._popen.wait(max(seconds, 0))
        return None

    def output(self):
        """Return what the process has written since the last call."""
        text = self._log.read_bytes()[self._logged :]
        self._logged += len(text)
        return text.decode(errors="replace")

    def print_stack(self):
        self._signal(signal.SIGUSR1)

    def dismiss(self):
        self._listener.close()
        if self.connection:
            self.connection.close()

    def kill(self):
        self._signal(signal.SIGKILL)
        self.status(10)

    def _signal(self, number):
        # The group is the process and, under a prefix, its children.
        if self.status() is None:
            os.killpg(self._popen.pid, number)
