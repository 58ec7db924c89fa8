"""Futures that complete when their operation has ended, and the callbacks on them.

NCCL's futures complete at once, and block a stream. These hold nothing, so their callbacks run
later and on another thread. Two things make up for that. A callback's collectives get a key, as
they would otherwise race with the program's. And a device sync waits for the callbacks.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.futures import Future

from dfccl import _native
from dfccl._torch.dynamo import untraced
from dfccl._torch.pending import Pending

_keys: weakref.WeakKeyDictionary[Future, str] = weakref.WeakKeyDictionary()
# The GPU futures whose callbacks have yet to return.
_unfinished: dict[Future, Sequence[Pending]] = {}
_thread = threading.local()


def _new(device: int | None) -> Future:
    return Future(devices=None if device is None else [torch.device("cuda", device)])


def completed(value: object, device: int | None, key: str | None) -> Future:
    """On a GPU, whoever waits for it follows the current stream."""
    future = _new(device)
    future.set_result(value)
    if key is not None:
        _keys[future] = key
    return future


def following(
    pendings: Sequence[Pending],
    device: int | None,
    result: Callable[[], list[Tensor]],
    key: str | None,
) -> Future:
    """Return a future of `result()`, which is called once the operations have ended."""
    # Only an exception from a callback fails a future in a way that C++ understands. On a GPU
    # the callback gets a stream from PyTorch's pool, and the future follows that.
    trigger = _new(device)
    future = trigger.then(lambda _: result())
    if key is not None:
        _keys[future] = key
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


def keying(attach: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap Future.then or Future.add_done_callback, to pass the key down a chain.

    The callback carries the key itself, since it runs on the caller's thread if the future has
    completed already, which may be so on one rank and not on another.
    """

    @untraced
    def attach_keyed(future: Future, callback: Callable[[Future], object]) -> Any:
        key = _keys.get(future)
        if key is None:
            return attach(future, callback)

        def run(done: Future) -> object:
            outer = _native.use_key(key)
            try:
                return callback(done)
            finally:
                _native.use_key(outer)

        if (child := attach(future, run)) is not None:
            _keys[child] = key
        return child

    return attach_keyed
