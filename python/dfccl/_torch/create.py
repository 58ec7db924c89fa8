"""Making a group for init_process_group or new_group, and choosing its GPU.

The choice cannot wait for the first CUDA tensor. Opening a communicator blocks until every rank
does, and ranks may use their groups in any order.
"""

import os
from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist

from dfccl._torch import patches
from dfccl._torch.errors import unsupported
from dfccl._torch.group import Group, refuse_options


def create(options: Any, pg_options: object, caller: Mapping[str, Any]) -> Group:
    """`caller` holds the variables of the PyTorch function that makes the group."""
    refuse_options(pg_options)
    if getattr(options, "enable_reconfigure", False):
        raise unsupported("enable_reconfigure")
    device_id: Any = caller.get("device_id")
    device = None
    members = options.global_ranks_in_group or range(options.group_size)
    if _serves_cuda(str(caller.get("backend", "dfccl"))) and torch.cuda.is_available():
        on_gpu = device_id is not None and device_id.type == "cuda"
        device = device_id.index if on_gpu else _choose_gpu(members[options.group_rank])

    patches.apply()
    group = Group(options.store, options.group_rank, members, device, options.timeout)
    group.bound_device_id = device_id
    return group


def _serves_cuda(backend: str) -> bool:
    if ":" not in backend:
        return True
    backends = dict(pair.split(":") for pair in backend.lower().split(","))
    # PyTorch gives a group that is written in Python the tensors of every device.
    for device, name in backends.items():
        if device != "cpu" and (device, name) != ("cuda", "dfccl"):
            raise unsupported(f'"{device}:{name}" in its group; make another group for that')
    return "cuda" in backends


def _choose_gpu(global_rank: int) -> int:
    current: int = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    if current != 0:
        return current
    world = dist.group.WORLD
    if isinstance(world, Group) and world._channel.device is not None:
        return world._channel.device
    # GPU 0 is current by default too. It has a context only once it has been chosen or used.
    if torch.cuda.is_initialized() and torch._C._cuda_hasPrimaryContext(0):
        return 0
    return int(os.environ.get("LOCAL_RANK") or global_rank) % int(torch.cuda.device_count())
