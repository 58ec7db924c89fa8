"""PyTorch's own NCCL backend, as far as it runs on the drop-in without a GPU."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import dfccl

pytestmark = pytest.mark.skipif(not dist.is_nccl_available(), reason="needs PyTorch with NCCL")

PROGRAM = """
import torch
print("libdfccl_core" in open("/proc/self/maps").read(), bytes(torch.cuda.nccl.unique_id())[:7])
"""


def symbols(which, *libraries):
    listing = subprocess.check_output(["nm", "--dynamic", which, *libraries], text=True)
    return set(re.findall(r" (p?nccl\w+)$", listing, re.MULTILINE))


def test_every_symbol_that_torch_imports_is_there():
    imported = symbols("--undefined-only", *Path(torch.__file__).parent.glob("lib/libtorch*.so"))
    assert "ncclAllReduce" in imported
    assert imported <= symbols("--defined-only", Path(dfccl.library_dir(), "nccl/libnccl.so.2"))


def test_torch_calls_the_drop_in():
    program = ["env", "NCCL_SOCKET_IFNAME=lo", sys.executable, "-c", PROGRAM]
    command = [sys.executable, "-m", "dfccl", "run", *program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.stdout == "False b'ticket:'\n", done.stderr
