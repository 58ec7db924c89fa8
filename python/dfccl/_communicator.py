"""A communicator's life: start, split, close, and the interpreter's exit."""

from __future__ import annotations

import atexit
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import NamedTuple

from dfccl import _native
from dfccl._errors import Error, Status
from dfccl._operations import Operations


class Stats(NamedTuple):
    """Counters. The GPU's share of each covers all communicators on that GPU."""

    preemptions: int
    daemon_launches: int
    daemon_exits: int
    direct_operations: int
    mapped_bytes: int


class Recovery(NamedTuple):
    """Where the survivors of `Communicator.shrink` stand.

    `submitted` counts this rank's collectives without a key, and `completed` how many of those,
    from the first on, every survivor finished. With `in_order` the GPU's are counted apart.
    """

    survivors: tuple[int, ...]  # The old rank of each new one.
    submitted: int
    completed: int
    submitted_on_gpu: int
    completed_on_gpu: int
    last: str  # Names the latest collective, with a key or not, that every survivor finished.


class Communicator(Operations):
    """A group of ranks, made by `init`, `split` or `shrink`. It lasts until `close` or exit."""

    def __init__(self, handle: int, recovery: Recovery | None = None) -> None:
        self.recovery = recovery
        rank, size, self._device, *_ = _native.info(handle)
        self._handle = handle
        self._member = (handle, rank, size)
        self._closed = False
        _open[handle] = self

    @property
    def rank(self) -> int:
        return self._member[1]

    @property
    def size(self) -> int:
        return self._member[2]

    @property
    def device(self) -> int | None:
        """The CUDA ordinal, or None if the communicator serves host memory only."""
        return None if self._device == _native.DEVICE_NONE else self._device

    def split(self, color: int | None, order: int = 0) -> Communicator | None:
        """Form a communicator of the ranks with this color, ordered by (order, old rank).

        Every rank must call it. One that passes None joins no communicator and gets None.
        """
        child = _native.split(self._handle, -1 if color is None else color, order)
        return Communicator(child) if child else None

    def stats(self) -> Stats:
        return Stats(*_native.info(self._handle)[3:])

    def set_name(self, name: str) -> None:
        """Name the communicator in this rank's messages, status and timeline."""
        _native.set_name(self._handle, name)

    def shrink(self) -> Communicator:
        """Abort and close this communicator, and form a new one of the ranks that also call this.

        It waits for no rank that has died or closed, and for any other until the timeout. The
        result's `recovery` says who survived, and what they had all finished.
        """
        self._closed = True
        _open.pop(self._handle, None)
        try:
            child, ranks, counts, last = _native.shrink(self._handle)
        except Error as error:
            if error.status is Status.LIMIT:  # It spans hosts, and is still open.
                self._closed, _open[self._handle] = False, self
            raise
        survivors = tuple(rank for rank in range(self.size) if ranks >> rank & 1)
        return Communicator(child, Recovery(survivors, *counts, last))

    def close(self) -> None:
        """Finish the operations that can finish, fail the rest, and free the communicator."""
        self._close(hurry=False)

    def _close(self, hurry: bool) -> None:
        """A program that is failing waits for no late peer, and keeps its own exception."""
        if not self._closed:
            self._closed = True
            _open.pop(self._handle, None)
            with suppress(*[Error] * hurry):
                _native.close(self._handle, hurry)

    def abort(self) -> None:
        """Fail every rank's pending and later operations, without waiting for any peer."""
        _native.abort(self._handle)

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        # A forked child that unwinds through its parent's `with` has nothing to close.
        if self._handle in _open:
            self._close(hurry=isinstance(error, Exception | KeyboardInterrupt))

    def __repr__(self) -> str:
        return f"<dfccl.Communicator rank={self.rank} size={self.size} device={self.device}>"


def init(
    *,
    rank: int | None = None,
    size: int | None = None,
    rendezvous: str | os.PathLike[str] | None = None,
    device: int | str | None = None,
    timeout: float | timedelta | None = None,
    in_order: bool = False,
    bulletin: Callable[[str, str], str] | None = None,
) -> Communicator:
    """Join a job, and block until all its ranks have.

    Args:
        rank, size: By default from torchrun, mpirun or Slurm.
        rendezvous: A name that is unique to the job on this host, the absolute path of a
            directory that the ranks share, or "tcp://HOST:PORT" on rank 0's host. By default
            from the launcher too.
        device: A CUDA ordinal, "cuda:1", or "cpu" to leave CUDA untouched. By default the
            current GPU, else one by local rank, else none.
        timeout: Seconds allowed for start-up and for each operation.
        in_order: Start each collective without a key only once the one before it has ended,
            so that to wait for one is to wait for all before it.
        bulletin: For ranks on several hosts that have a store of their own. `bulletin(key, note)`
            stores the note unless it is empty, and returns what is stored under the key, or "".
    """
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    main_thread = threading.main_thread().ident
    ordinal = _ordinal(device)
    return Communicator(
        _native.init(rank, size, rendezvous, ordinal, seconds, in_order, main_thread, bulletin)
    )


def synchronize() -> int:
    """Block until this process's GPU operations have ended, which a device sync does not.

    Returns how many it passed over, because their ranks are blocked in a cycle of waits and
    of calls like this one. Each must be waited for later, or closing its communicator fails.
    """
    # With nothing open there is no reason to load the core.
    return _native.synchronize() if _open else 0


def write_trace(path: str | os.PathLike[str]) -> None:
    """Write the recent operations of this process and its peers, as a trace for Perfetto."""
    _native.write_trace(path)


def _ordinal(device: object) -> int:
    if device is None:
        return _native.DEVICE_AUTO
    # Going by the text lets a torch.device and a NumPy integer through as well.
    if str(device) == "cpu":
        return _native.DEVICE_NONE
    if match := re.fullmatch(r"(?:cuda:)?([0-9]+)", str(device)):
        return int(match[1])
    raise Error(Status.INVALID, f'device must be a CUDA ordinal, "cuda:N" or "cpu", not {device!r}')


def _shut_down() -> None:
    crashed = hasattr(sys, "last_value")  # An uncaught exception sets it.
    # The stack unwinds newest first, and goes on past a failure.
    with ExitStack() as stack:
        stack.callback(_native.shut_down)
        for communicator in list(_open.values()):
            stack.callback(communicator._close, crashed)


_open: dict[int, Communicator] = {}

# Registered at import, so that the program's own exit handlers run first.
atexit.register(_shut_down)
os.register_at_fork(after_in_child=_open.clear)
