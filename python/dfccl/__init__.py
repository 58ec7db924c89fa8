"""Collective communication that finishes in any order.

comm = dfccl.init()
work = comm.all_reduce(gradient, key="fc1.grad", async_op=True)
work.wait()
"""

import _dfccl_register
from dfccl import _census, _native  # noqa: F401 (the library calls _census)
from dfccl._batch import batch
from dfccl._communicator import Communicator, Recovery, Stats, init, synchronize, write_trace
from dfccl._errors import Error, Status
from dfccl._key import key
from dfccl._memory import host_buffer
from dfccl._native import NO_STREAM, Work
from dfccl._paths import include_dir, library_dir
from dfccl._segments import torch_allocator

__version__: str = _native.VERSION

__all__ = [
    "NO_STREAM",
    "Communicator",
    "Error",
    "Recovery",
    "Stats",
    "Status",
    "Work",
    "batch",
    "host_buffer",
    "include_dir",
    "init",
    "key",
    "library_dir",
    "synchronize",
    "torch_allocator",
    "write_trace",
]

_dfccl_register.register()
