"""Letting peers map the CuPy arrays that are used again and again.

CuPy says nothing before it frees memory, so a lent array's memory is held until no peer maps it.
"""

import threading
import weakref
from collections import Counter
from typing import Any

from dfccl import _native
from dfccl._errors import Error

_PROVING_USES = 3
_RETRY_SECONDS = 0.1

_uses: Counter[int] = Counter()  # By the id of the array that owns the memory.


def note(array: Any) -> None:
    """Count one use of a large array."""
    owner = array if array.base is None else array.base
    # Threads may count the same use twice, but none may skip the one that arranges the taking back.
    uses = _uses[id(owner)] = _uses[id(owner)] + 1
    memory = owner.data.mem
    if uses == 1:
        weakref.finalize(owner, _uses.pop, id(owner), None).atexit = False
    # Any other kind belongs to another library, which frees it as it likes.
    if uses >= _PROVING_USES and type(memory).__name__ in ("Memory", "PooledMemory"):
        if uses == _PROVING_USES:
            weakref.finalize(owner, _take_back, memory).atexit = False
        # Each time, since the end of an array in the same allocation takes that back.
        _native.lend(memory.ptr)


def _take_back(memory: Any) -> None:
    try:
        released = _native.deregister(memory.ptr)
    except Error:  # In a forked child.
        return
    if not released:
        retry = threading.Timer(_RETRY_SECONDS, _take_back, [memory])
        retry.daemon = True
        retry.start()
