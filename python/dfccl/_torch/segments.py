"""Letting peers map the memory of CUDA tensors."""

import functools
from typing import Any

import torch

from dfccl import _native


@functools.cache
def lend() -> None:
    """Lend the caching allocator's segments, both those that it has and those to come."""
    if torch.cuda.get_allocator_backend() != "native" or not _native.watch_segments():
        return
    for segment in torch.cuda.memory_snapshot():
        # Another pool's segments may come from an allocator that does not use cudaFree.
        if not segment["is_expandable"] and tuple(segment["segment_pool_id"]) == (0, 0):
            _native.lend(segment["address"])


@functools.cache
def allocator() -> Any:
    names = "dfccl_pool_alloc", "dfccl_pool_free"
    return torch.cuda.memory.CUDAPluggableAllocator(_native.__file__, *names).allocator()
