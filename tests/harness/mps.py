"""A private MPS daemon, under which the ranks that share a GPU run side by side."""

import os
import subprocess
import tempfile
from contextlib import suppress

CONTROL = "nvidia-cuda-mps-control"


class Daemon:
    def __init__(self, scratch):
        directory = tempfile.mkdtemp(dir=scratch)
        self._variables = {
            "CUDA_MPS_PIPE_DIRECTORY": directory,
            "CUDA_MPS_LOG_DIRECTORY": directory,
        }
        self._control("-d", stdin=subprocess.DEVNULL, check=True)

    def admit(self, env):
        """Return a client's environment. The daemon has already chosen and renumbered the GPUs."""
        return {k: v for k, v in env.items() if k != "CUDA_VISIBLE_DEVICES"} | self._variables

    def stop(self):
        with suppress(subprocess.TimeoutExpired):
            self._control(input=b"quit -t 2\n", check=False)

    def _control(self, *arguments, **how):
        subprocess.run([CONTROL, *arguments], env=os.environ | self._variables, timeout=20, **how)
