"""One torch.distributed call: its tensors as the core's buffers, and its operations."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dfccl import _native
from dfccl._errors import Error
from dfccl._torch import tensors
from dfccl._torch.callbacks import RUNNING, Origin
from dfccl._torch.channel import Channel
from dfccl._torch.errors import invalid, translated
from dfccl._torch.pending import Pending
from dfccl._torch.reductions import Reduction
from dfccl._torch.work import DONE, Work

profiling = torch.autograd._profiler_enabled
_c10d = torch._C._distributed_c10d


class Call:
    """Inside its `with` block: turn tensors into buffers, `add` operations on them, and `run`."""

    def __init__(
        self,
        channel: Channel,
        name: str,
        device: torch.device,
        reduction: Reduction | None = None,
        paired: bool = False,
    ) -> None:
        self.rank, self.size = channel.rank, channel.size
        self._channel = channel
        self._name = name
        self._device = device
        self._gpu: int | None = device.index if device.type == "cuda" else None
        self._backlog = channel.host if self._gpu is None else channel.gpu
        self._op = reduction[0] if reduction else None
        self._factor = reduction[1] if reduction else None
        self._key = None if paired else _native.key(None)
        self._callback_key = None
        if RUNNING and not paired and self._key is None:
            origin = RUNNING.get(threading.get_ident())
            self._callback_key = origin.next_key(channel.name, channel.members) if origin else None
        self._ordered = not (paired or self._key or self._callback_key)
        self._operations: list[tuple[Any, ...]] = []
        self._targets: list[Tensor] = []
        self._copies: list[tuple[Tensor, Tensor]] = []
        self._range: Any = None

    def __enter__(self) -> Call:
        if self._gpu is not None and self._gpu != self._channel.device:
            raise self._on_another_gpu()
        if self._channel.busy:
            self._channel.prune()
        if profiling():
            self._range = torch.profiler.record_function(f"dfccl:{self._name}")
            self._range.__enter__()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._range is not None:
            self._range.__exit__(None, None, None)
        if isinstance(error, Error) and (other := translated(error)) is not error:
            raise other from None

    def _on_another_gpu(self) -> Error:
        bound = self._channel.device
        if bound is None:
            return invalid(
                f"{self._name}: the tensor is on {self._device}, but this group serves only the "
                'CPU; make it with the backend "dfccl"'
            )
        return invalid(
            f"{self._name}: the tensor is on {self._device}, but this group is bound to "
            f"cuda:{bound}; call torch.cuda.set_device before making the group, or pass device_id"
        )

    def _admit(self, tensor: Tensor) -> Tensor:
        tensor = tensors.plain(tensor, reduces=self._op is not None)
        if tensor.device != self._device:
            raise invalid(f"{self._name}: its tensors are on {self._device} and {tensor.device}")
        return tensor

    def _use_directly(self, tensor: Tensor) -> Tensor:
        # Only an ordered operation follows the earlier ones by itself.
        if self._channel.busy:
            self._backlog.wait_for_writers(tensor, direct_too=not self._ordered)
        return tensor

    def _copy_in(self, sources: Sequence[Tensor], flat: Tensor | None = None) -> Tensor:
        for source in sources:
            self._backlog.wait_for_writers(source, direct_too=True)
        if flat is None:
            flat = tensors.temporary(sources[0], [sum(source.numel() for source in sources)])
        tensors.copy(tensors.parts_of(flat, sources), sources)
        return flat

    def source(self, *given: Tensor) -> Tensor:
        """Return a buffer that holds these tensors, end to end."""
        sources = [self._admit(tensor) for tensor in given]
        whole = _whole(sources)
        if not isinstance(self._factor, Tensor):
            return self._copy_in(sources) if whole is None else self._use_directly(whole)
        return self._copy_in(sources).mul_(self._factor.detach().reshape(()))

    def target(self, *given: Tensor) -> Tensor:
        """Return a buffer whose contents end up in these tensors."""
        targets = [self._admit(tensor) for tensor in given]
        self._targets += targets
        if (whole := _whole(targets)) is not None:
            return self._use_directly(whole)
        for target in targets:
            self._use_directly(target)
        flat = tensors.temporary(targets[0], [sum(target.numel() for target in targets)])
        self._copies += zip(targets, tensors.parts_of(flat, targets), strict=True)
        return flat

    def in_place(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Return the source and the target for one tensor, with one temporary at most."""
        tensor = self._admit(tensor)
        if isinstance(self._factor, Tensor):
            return self.source(tensor), self.target(tensor)
        buffer = self.target(tensor)
        if buffer is not tensor:
            self._copy_in([tensor], buffer)
        return buffer, buffer

    def apart(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the source buffer, or a copy if it overlaps the target buffer."""
        shared = tensors.overlap(tensors.span(source), tensors.span(target))
        return self._copy_in([source]) if shared else source

    def add(
        self,
        kind: int,
        source: Tensor | None,
        target: Tensor | None,
        peer: int | None = 0,
        detail: object = None,
        stream: object = None,
    ) -> None:
        self._operations.append((kind, source, target, stream, peer, detail))

    def _submit(self, submit: Callable[..., Any], async_op: bool) -> list[Any]:
        member, op, key = self._channel.member, self._op, self._callback_key
        scale = 1.0 if isinstance(self._factor, Tensor) else self._factor
        return [
            submit(member, kind, x, out, key, async_op, 0, stream, peer, op, scale, detail)
            for kind, x, out, stream, peer, detail in self._operations
        ]

    def _submit_together(self) -> list[Any]:
        """A bad argument leaves none submitted. The program's own batch has no part in this."""
        if len(self._operations) == 1:
            return self._submit(_native.submit_now, True)
        calls: list[object] = []
        outer = _native.collect(calls)
        try:
            operations = self._submit(_native.submit, True)
        finally:
            _native.collect(outer)
        _native.run(calls)
        return operations

    def run(self, async_op: bool, results: Sequence[Tensor]) -> Any:
        """Return what the group's method does. `results` is the value of its future."""
        channel = self._channel
        if channel.coalesced is not None:
            channel.coalesced.append(self.start(results))
            return None
        if async_op:
            work = self.start(results)
            if _c10d._allow_inflight_collective_as_graph_input():
                for result in results:
                    _c10d._register_work(result, work)
            return work
        self.run_blocking()
        return DONE

    def run_blocking(self) -> None:
        self._submit(_native.submit_now, False)
        if self._ordered:
            self._backlog.issued += 1
            for earlier in self._backlog.copying_before(self._backlog.issued):
                earlier.wait()
        if self._copies:
            tensors.copy(*zip(*self._copies, strict=True))

    def start(self, results: Sequence[Tensor]) -> Work:
        channel, number = self._channel, None
        operations = self._submit_together()
        if self._ordered:
            number = self._backlog.issued
            self._backlog.issued += 1
        buffers = [b for entry in self._operations for b in entry[1:3] if b is not None]
        written = [tensors.span(target) for target in self._targets]
        pending = Pending(operations, buffers, self._copies, written, number, self._gpu)
        self._backlog.add(pending)
        channel.busy = True
        return Work(self._name, [(pending, self._backlog)], list(results), self._origin(number))

    def _origin(self, number: int | None) -> Callable[[], Origin] | None:
        """Return what names the call, should its future be asked for. A send has no name."""
        if self._key is not None:
            return functools.partial(self._channel.origin_of_key, self._key)
        if number is not None:
            return functools.partial(self._channel.origin, f"{self._device.type} call {number}")
        if self._callback_key is not None:
            return functools.partial(self._channel.origin, self._callback_key)
        return None


def _whole(parts: Sequence[Tensor]) -> Tensor | None:
    if len(parts) > 1:
        return tensors.as_one(parts)
    return parts[0] if tensors.is_direct(parts[0]) else None
