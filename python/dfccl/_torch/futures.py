"""Futures that complete when their operation has ended.

NCCL's futures complete at once, and block a stream. These hold nothing, so their callbacks run
later and on another thread. callbacks.py and sync.py make up for that.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.futures import Future

from dfccl import _native
from dfccl._torch.pending import Pending

# The GPU futures whose callbacks have yet to return.
_unfinished: dict[Future, Sequence[Pending]] = {}
_thread = threading.local()


def _new(device: int | None) -> Future:
    return Future(devices=None if device is None else [torch.device("cuda", device)])


def completed(value: object, device: int | None) -> Future:
    """On a GPU, whoever waits for it follows the current stream."""
    future = _new(device)
    future.set_result(value)
    return future


def following(
    pendings: Sequence[Pending],
    device: int | None,
    result: Callable[[], list[Tensor]],
) -> Future:
    """Return a future of `result()`, which is called once the operations have ended."""
    # Only an exception from a callback fails a future in a way that C++ understands. On a GPU
    # the callback gets a stream from PyTorch's pool, and the future follows that.
    trigger = _new(device)
    future = trigger.then(lambda _: result())
    if device is not None:
        _unfinished[trigger] = pendings
    operations = [operation for pending in pendings for operation in pending.decisive]

    def on_end(_: _native.Work) -> None:
        if operations:
            operations.pop().add_done_callback(on_end)
            return
        if device is not None:
            torch.cuda.set_device(device)  # A library thread starts on GPU 0.
        _thread.firing = True
        try:
            trigger.set_result(None)
        finally:
            _thread.firing = False
            _unfinished.pop(trigger, None)

    operations.pop().add_done_callback(on_end)
    return future


def unfinished() -> list[Sequence[Pending]]:
    """Return the calls whose callbacks a device sync on this thread must wait for."""
    return [] if getattr(_thread, "firing", False) else list(_unfinished.values())
