"""What an asynchronous call returns."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from dfccl._errors import Error, Status
from dfccl._torch import futures
from dfccl._torch.backlog import Backlog
from dfccl._torch.callbacks import ORIGINS, Origin
from dfccl._torch.dynamo import untraced
from dfccl._torch.errors import BackendError, invalid, translated, unsupported
from dfccl._torch.pending import Pending

Part = tuple[Pending, Backlog]


def poll(condition: Callable[[], bool], timeout: timedelta) -> bool:
    """Block until the condition holds or the time is up, and tell which."""
    deadline, pause = time.monotonic() + timeout.total_seconds(), 20e-6
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 2e-3)
    return True


@untraced
class Work(dist.Work):
    """It has several parts when it stands for a barrier or for several calls."""

    def __init__(
        self,
        name: str,
        parts: Sequence[Part],
        results: list[Tensor],
        origin: Callable[[], Origin] | None = None,
        blocks_thread: bool = False,
    ) -> None:
        super().__init__()
        self._name = name
        self._parts = parts
        self._results = results
        self._origin = origin
        self._blocks_thread = blocks_thread
        self._waited = False
        self._future: Future | None = None

    @staticmethod
    def of_all(name: str, works: Sequence[Work], blocks_thread: bool = False) -> Work:
        parts = [part for work in works for part in work._parts]
        results = [result for work in works for result in work._results]
        origin = next((work._origin for work in works if work._origin), None)
        return Work(name, parts, results, origin, blocks_thread)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """As on NCCL, a timeout makes it block the thread. The operation outlives it."""
        if timeout and timeout > timedelta(0) and not poll(self._ended, timeout):
            raise BackendError(
                Status.TIMEOUT,
                f"the wait for {self._name} timed out after {timeout.total_seconds():g} s",
            )
        _wait(self._parts, self._blocks_thread)
        self._waited = True
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        if any(pending.device is None for pending, _ in self._parts):
            raise unsupported("block_current_stream on CPU tensors")
        self.wait()

    def _ended(self) -> bool:
        return all(pending.ended() for pending, _ in self._parts)

    def is_completed(self) -> bool:
        if not self._ended():
            return False
        try:
            self.wait()
        except Error:
            return True
        return all(
            other.result_in_place()
            for pending, backlog in self._parts
            for other in (pending, *backlog.copying_before(pending.number))
        )

    def exception(self) -> Error | None:
        failures = (pending.failure() for pending, _ in self._parts)
        return next((translated(failure) for failure in failures if failure), None)

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        return self._results

    def _source_rank(self) -> int:
        peer = self._parts[0][0].operations[0].peer if self._name == "recv" else None
        if peer is None:
            raise invalid("only a receive that has been waited for has a source rank")
        return peer

    source_rank = _source_rank

    def get_future(self) -> Future:
        if self._future is None:
            self._future = self._new_future()
            if self._origin:
                ORIGINS[self._future] = self._origin()
        return self._future

    def _new_future(self) -> Future:
        # The future must not refer to this object, as the collector cannot see into it.
        parts, results = self._parts, self._results
        pendings = [pending for pending, _ in parts]
        device = next((p.device for p in pendings if p.device is not None), None)
        # The host never sees a captured operation end. After a wait a stream is held already,
        # and DDP's reducer reads the value without waiting again.
        if self._waited or any(p.captured for p in pendings) or self._ended():
            with contextlib.suppress(BackendError):
                self.wait()
                return futures.completed(results, device)

        def result() -> list[Tensor]:
            _wait(parts, blocks_thread=False)
            return results

        return futures.following(pendings, device, result)

    def get_future_result(self) -> Future:
        raise unsupported("Work.get_future_result; use get_future")

    def _get_duration(self) -> float:
        raise unsupported("Work._get_duration; use torch.profiler")


def _wait(parts: Sequence[Part], blocks_thread: bool) -> None:
    try:
        for pending, backlog in parts:
            if blocks_thread:
                pending.block()
            for earlier in backlog.copying_before(pending.number):
                earlier.wait()
            pending.wait()
    except Error as error:
        raise translated(error) from None


@untraced
class _Done(dist.Work):
    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def result(self) -> list[Tensor]:
        raise unsupported("the result of a call with asyncOp=False")

    def get_future(self) -> Future:
        raise unsupported("a future of a call with asyncOp=False")


# What every blocking call returns. None would do for Python, but C++ callers dereference it.
DONE = _Done()
