"""Peers reading CUDA tensors in place, and the memory coming back."""

import time

import torch
import torch.distributed as dist

from harness import torch_ranks
from harness.rank import until

MIB = 1 << 20


def stats():
    return dist.group.WORLD._channel.communicator.stats()


def reduce_until_direct(rank, tensor):
    before = stats().direct_operations
    while True:
        tensor.fill_(rank.index + 1)
        dist.all_reduce(tensor)
        assert (tensor.min().item(), tensor.max().item()) == (3, 3)
        direct = torch.tensor([stats().direct_operations > before])
        dist.all_reduce(direct, dist.ReduceOp.MIN)
        if direct:
            return
        time.sleep(0.01)


@torch_ranks(2, on=("gpu",), pool="segments")
def test_a_tensor_in_repeated_use_is_mapped_until_its_memory_is_freed(rank):
    for mebibytes in (32, 48, 32):
        tensor = torch.empty(mebibytes * MIB // 4, device="cuda")
        reduce_until_direct(rank, tensor)
        assert stats().mapped_bytes >= mebibytes * MIB
        del tensor
        torch.cuda.empty_cache()
        until(lambda: stats().mapped_bytes == 0)


@torch_ranks(2, on=("gpu",), pool="segments")
def test_a_pool_of_shareable_memory_has_no_limit(rank):
    backend = dist.group.WORLD._get_backend(torch.device("cuda"))
    pool = torch.cuda.MemPool(backend.mem_allocator)
    with torch.cuda.use_mem_pool(pool):
        tensor = torch.empty(1024 * MIB // 4, device="cuda")
    backend.register_mem_pool(pool)
    reduce_until_direct(rank, tensor)
    backend.deregister_mem_pool(pool)
    del tensor, pool
    torch.cuda.empty_cache()
    until(lambda: stats().mapped_bytes == 0)


@torch_ranks(2, on=("gpu",), pool="segments")
def test_a_nearly_full_card(rank):
    """The cache must give up mapped segments for a tensor that fits in no other way."""
    tensor = torch.empty(400 * MIB // 4, device="cuda")
    reduce_until_direct(rank, tensor)
    rank.meet()
    ballast = None
    if rank.index == 0:
        free, _ = torch.cuda.mem_get_info()
        ballast = torch.empty(free - 100 * MIB, dtype=torch.uint8, device="cuda")
    rank.meet()
    del tensor
    tensor = torch.empty(430 * MIB // 4, device="cuda")
    reduce_until_direct(rank, tensor)
    del ballast, tensor
    torch.cuda.empty_cache()
