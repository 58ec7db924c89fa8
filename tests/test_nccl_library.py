"""The drop-in as a library: its symbols, and `dfccl run`."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dfccl
from harness import nccl

SYMBOLS = Path(__file__).with_name("nccl_symbols.txt").read_text().splitlines()[1:]


def run(*command, **how):
    words = [sys.executable, "-m", "dfccl", "run", *command]
    return subprocess.run(words, capture_output=True, text=True, timeout=90, **how)


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_exports_exactly_those_of_nccl():
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", nccl.LIBRARY], text=True
    )
    assert sorted(line.split()[-1] for line in listing.splitlines()) == sorted(SYMBOLS)


@pytest.mark.parametrize("name", ["DevCommCreate", "PutSignal", "CommGrow", "CommSuspend"])
def test_what_is_missing_says_so(name):
    with nccl.fails(nccl.INVALID_USAGE, f"nccl{name} is not supported: ."):
        nccl.call(name, 0, 0, 0)


LAZY = """
import ctypes, os

def has_core():
    return "libdfccl_core" in open("/proc/self/maps").read()

def make_id():
    return nccl.ncclGetUniqueId(ctypes.create_string_buffer(128))

def in_child():
    if (pid := os.fork()) == 0:
        os._exit(make_id())
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

nccl = ctypes.CDLL("libnccl.so.2")
nccl.ncclGetVersion(ctypes.byref(version := ctypes.c_int()))
print(version.value, has_core(), len(os.listdir("/proc/self/task")), in_child())
print(make_id(), has_core(), in_child())
"""


def test_preloading_costs_nothing_until_a_call():
    env = os.environ | {"NCCL_SOCKET_IFNAME": "lo"}
    done = run("--", "sh", "-c", '"$0" -W ignore -c "$1"', sys.executable, LAZY, env=env)
    assert done.stdout == f"23100 False 1 0\n0 True {nccl.INVALID_USAGE}\n", done.stderr


def test_run_becomes_the_command():
    script = 'echo "$LD_PRELOAD" "$1"; grep SigIgn /proc/$$/status; exit 7'
    done = run("sh", "-c", script, "sh", "--help", env=os.environ | {"LD_PRELOAD": "libm.so.6"})
    preloads, ignored = done.stdout.splitlines()
    assert (done.returncode, preloads) == (7, f"{nccl.LIBRARY.resolve()}:libm.so.6 --help")
    assert not int(ignored.split()[1], 16) >> (signal.SIGPIPE - 1) & 1


def test_run_from_a_path_with_a_space(tmp_path):
    shutil.copytree(Path(dfccl.__file__).parent, tmp_path / "a b" / "dfccl")
    done = run("cat", "/proc/self/maps", cwd=tmp_path / "a b")
    assert "a b/dfccl/lib/nccl/libnccl.so.2" in done.stdout, done.stderr


def test_run_names_its_problem():
    assert run().returncode == 2
    done = run("no-such-program")
    assert done.returncode == 1
    assert '"no-such-program": executable file not found' in done.stderr
