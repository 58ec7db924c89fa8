"""The short form of soak.py."""

import subprocess
import sys
from pathlib import Path

import pytest

COUNTS = {"host": (20_000, 8), "emulated": (300, 2), "gpu": (1_000, 3)}


def test_soak(backend, environment):
    operations, kills = COUNTS[backend]
    if backend == "gpu" and "CUDA_MPS_PIPE_DIRECTORY" in environment:
        kills = 0  # A client that is killed with a kernel resident can take the others with it.
    memory = "host" if backend == "host" else "cuda"
    flags = [f"--operations={operations}", f"--kills={kills}", f"--memory={memory}"]
    command = [sys.executable, Path(__file__).with_name("soak.py"), *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    assert f"{operations:,} operations were right" in done.stdout
    assert (f"{kills} kills each named the right rank" in done.stdout) == (kills > 0)
