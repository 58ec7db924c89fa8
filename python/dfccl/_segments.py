"""Letting peers map the memory of CUDA tensors."""

import functools
import importlib
from typing import Any

from dfccl import _native


@functools.cache
def lend() -> None:
    """Lend the caching allocator's segments, both those that it has and those to come."""
    torch: Any = importlib.import_module("torch")
    if torch.cuda.get_allocator_backend() != "native" or not _native.watch_segments():
        return
    for segment in torch.cuda.memory_snapshot():
        # Another pool's segments may come from an allocator that does not use cudaFree.
        if not segment["is_expandable"] and tuple(segment["segment_pool_id"]) == (0, 0):
            _native.lend(segment["address"])


@functools.cache
def torch_allocator() -> Any:
    """Return the allocator for a `torch.cuda.MemPool` whose tensors peers use in place."""
    torch: Any = importlib.import_module("torch")
    names = "dfccl_pool_alloc", "dfccl_pool_free"
    return torch.cuda.memory.CUDAPluggableAllocator(_native.__file__, *names).allocator()
