"""The installed wheel: its import, its library and its command."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dfccl


def run(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_import_starts_no_thread_and_loads_no_array_library():
    program = (
        "import dfccl, os, sys;"
        "print(len(os.listdir('/proc/self/task')), {'numpy', 'torch', 'cupy'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", program) == "1 set()\n"


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_library_exports_exactly_the_header():
    header = Path(dfccl.include_dir(), "dfccl.h").read_text()
    declared = re.findall(r"\b(dfccl_\w+)\(", re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL))
    symbols = run("nm", "--dynamic", "--defined-only", Path(dfccl.library_dir(), "libdfccl.so"))
    # An absolute symbol is the name of a version.
    exported = re.findall(r"^\w+ [^A] (\w+)", symbols, re.MULTILINE)
    assert "dfccl_run" in declared
    assert sorted(exported) == sorted(declared)


def test_statuses_match_the_header():
    header = Path(dfccl.include_dir(), "dfccl.h").read_text()
    [body] = re.findall(r"enum dfccl_status \{(.*?)\}", header, re.DOTALL)
    declared = {name: int(value) for name, value in re.findall(r"DFCCL_(\w+) = (\d+)", body)}
    assert declared == {status.name: status.value for status in dfccl.Status}


def test_demo(backend, environment):
    flags = ["--ranks=3", "--iterations=2"] if backend == "emulated" else ["--iterations=10"]
    said = run(sys.executable, "-m", "dfccl", "demo", *flags, env=environment)
    assert "Passed" in said
    assert ("on the CPU" in said) == (backend == "host")


def test_doctor(backend, environment):
    said = run(sys.executable, "-m", "dfccl", "doctor", env=environment)
    assert "Driver" in said
    assert ("emulated GPU" in said) == (backend == "emulated")
