"""Collective communication that finishes in any order.

comm = dfccl.init()
work = comm.all_reduce(gradient, key="fc1.grad", async_op=True)
work.wait()
"""

from dfccl import _native
from dfccl._batch import batch
from dfccl._communicator import Communicator, Stats, init
from dfccl._errors import Error, Status
from dfccl._native import NO_STREAM, Work
from dfccl._paths import include_dir, library_dir

__version__: str = _native.VERSION

__all__ = [
    "NO_STREAM",
    "Communicator",
    "Error",
    "Stats",
    "Status",
    "Work",
    "batch",
    "include_dir",
    "init",
    "library_dir",
]
