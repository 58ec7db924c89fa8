"""Host memory that peers can read in place."""

import ctypes
import operator
import weakref

from dfccl import _native


def host_buffer(nbytes: int) -> memoryview:
    """Return uninitialised host memory, for `numpy.frombuffer` or `torch.frombuffer` to wrap.

    Peers read large inputs straight from it. It is freed once nothing refers to it.
    """
    address = _native.alloc(nbytes)
    owner = (ctypes.c_ubyte * operator.index(nbytes)).from_address(address)
    weakref.finalize(owner, _native.free, address).atexit = False  # Other exit hooks may use it.
    return memoryview(owner).cast("B")
