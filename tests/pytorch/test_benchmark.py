"""The training benchmark works in its small mode, where it checks the losses against gloo's."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).resolve().parents[2] / "benchmarks" / "train.py"


@pytest.mark.host
def test_training_on_the_cpu():
    command = [sys.executable, PROGRAM, "--cpu", "--repetitions=1", "--timeout=280"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("ms per step") == 2
