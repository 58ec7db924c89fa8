"""A process group's identity and life. Its collectives are in calls.py."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from dfccl._errors import Error
from dfccl._segments import torch_allocator
from dfccl._torch.calls import Calls
from dfccl._torch.channel import Channel
from dfccl._torch.dynamo import untraced
from dfccl._torch.errors import invalid, translated, unsupported
from dfccl._torch.meet import meet
from dfccl._torch.work import Work


@untraced
class Group(Calls):
    """It has no C++ backend, so nothing can run on another one by mistake."""

    def __init__(
        self,
        store: dist.Store,
        rank: int,
        members: Sequence[int],
        device: int | None,
        timeout: timedelta,
    ) -> None:
        """`members` has the global rank of each of the group's ranks."""
        # In PyTorch 2.10, a subclass cannot use the constructor that takes the store.
        super().__init__(rank, len(members))
        self._store, self._members, self._timeout = store, members, timeout
        self._name = self._description = ""
        self._splits = 0
        self._channel = Channel(*meet(store, rank, len(members), device, timeout), members)

    def getBackendName(self) -> str:
        return "dfccl"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name
        self._label()

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
        self._label()

    def _label(self) -> None:
        """Give the communicator the name that the program is most likely to know it by."""
        name = self._name if self._description in ("", "undefined") else self._description
        if name:
            self._channel.communicator.set_name("world" if name == "default_pg" else name[:64])

    def get_group_store(self) -> dist.Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        names = ["cpu"] if self._channel.device is None else ["cpu", "cuda"]
        return [torch.device(name) for name in names]

    def _get_backend(self, device: torch.device) -> Backend:
        return Backend(self)

    get_backend = _get_backend

    def _get_sequence_number_for_group(self) -> int:
        return self._channel.host.issued + self._channel.gpu.issued

    def _set_sequence_number_for_group(self) -> None:
        """It starts at 0 on every rank."""

    def _start_coalescing(self, device: torch.device) -> None:
        self._channel.coalesced = []
        self._channel.busy = True

    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._channel.coalesced = self._channel.coalesced, None
        if works is None:
            raise invalid("no coalescing block is open")
        return Work.of_all("coalesced", works)

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: object = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: Sequence[torch.device] | None = None,
    ) -> Group | None:
        refuse_options(opts)
        # Not PyTorch's name for the group, which can differ between its members.
        prefix = f"split {self._splits} {list(ranks)}"
        self._splits += 1
        if self._channel.rank not in ranks:
            return None
        on_gpu = not device_types or any(device.type == "cuda" for device in device_types)
        child = Group(
            dist.PrefixStore(prefix, self._store),
            ranks.index(self._channel.rank),
            [self._members[rank] for rank in ranks],
            self._channel.device if on_gpu else None,
            timeout or self._timeout,
        )
        child._name = group_name or f"{self._name}:{prefix}"
        child.setGroupDesc(group_desc or f"{self._description}:split:{self._splits - 1}")
        return child

    def shutdown(self) -> None:
        try:
            self._channel.close()
        except Error as error:
            raise translated(error) from None

    def abort(self) -> None:
        # PyTorch forgets an aborted group without shutting it down.
        with contextlib.suppress(Error):
            self._channel.communicator.abort()
        with contextlib.suppress(Error):
            self._channel.close()

    def set_timeout(self, timeout: timedelta) -> None:
        raise unsupported("set_timeout; pass timeout when the group is made")

    def merge_remote_group(self, *given: object, **named: object) -> None:
        raise unsupported("merge_remote_group")

    def _register_on_completion_hook(self, *given: object, **named: object) -> None:
        raise unsupported("hooks on a process group; use Work.get_future")

    register_pre_hook = register_post_hook = _register_on_completion_hook


class Backend:
    """What PyTorch asks of the C++ backend that it expects to find in a group."""

    options = None
    supports_coalescing = False
    supports_shrinking = False
    supports_time_estimate = False

    def __init__(self, group: Group) -> None:
        self._group = group

    @property
    def supports_splitting(self) -> bool:
        # On a yes, new_group would pass this object to C++, for whichever backend it is making.
        return sys._getframe(1).f_code.co_name == "split_group"

    @property
    def mem_allocator(self) -> Any:
        """For a torch.cuda.MemPool, whose tensors peers then use in place, with no limit."""
        return torch_allocator()

    def register_mem_pool(self, pool: object, symm: bool = False) -> None:
        """Memory from mem_allocator needs no further step."""

    def deregister_mem_pool(self, pool: object) -> None:
        """It is taken back when the pool frees it."""

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, name)


def refuse_options(pg_options: object) -> None:
    if pg_options is not None:
        raise unsupported(f"pg_options, which is a {type(pg_options).__qualname__} here")
