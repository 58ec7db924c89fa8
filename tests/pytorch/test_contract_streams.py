"""What NCCL's users rely on from streams, the device sync, the allocator and graphs."""

import functools
import time

import torch
import torch.distributed as dist
from torch.cuda import synchronize as synchronize_imported_early

from harness import torch_ranks
from pytorch.tensors import LAYOUTS, laid_out, same, total, values

gpu_ranks = functools.partial(torch_ranks, on=("gpu",))
SHAPE = (4, 3)
SUM = total(2, *SHAPE)
DELAY = 100_000_000  # GPU cycles: about 50 ms.


def mine(rank, layout="contiguous"):
    return laid_out(values(rank.index, *SHAPE), rank.device, layout)


def warm_up(rank):
    """A kernel's first launch can block the host until resident kernels have left."""
    torch.cuda._sleep(1)
    for layout in LAYOUTS:
        dist.all_reduce(mine(rank, layout).add_(1).mul_(2).fill_(0).clone())
        dist.all_reduce(mine(rank, layout))
    torch.cuda.synchronize()


@gpu_ranks(2)
def test_a_call_follows_its_stream_and_a_wait_orders_another(rank):
    warm_up(rank)
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    for layout in LAYOUTS:
        for async_op in (False, True):
            x = mine(rank, layout)
            torch.cuda.synchronize()
            with torch.cuda.stream(first):
                torch.cuda._sleep(DELAY * rank.index)
                work = dist.all_reduce(x.add_(1), async_op=async_op)
            for stream in (second, first) if async_op else (first,):
                with torch.cuda.stream(stream):
                    if async_op:
                        work.wait()
                    same(x.cpu(), SUM + 2, f"{layout}, async_op={async_op}")


@gpu_ranks(2)
def test_only_a_wait_holds_the_stream_and_nothing_holds_the_host(rank):
    warm_up(rank)
    xs, stream = [mine(rank, layout) for layout in LAYOUTS], torch.cuda.current_stream()
    if rank.index == 1:
        rank.expect("issued")
    works = [dist.all_reduce(x, async_op=True) for x in xs]
    future = works[0].get_future()
    stream.synchronize()
    works[-1].wait()
    dist.all_reduce(xs[0])
    if rank.index == 0:
        assert not stream.query()
        assert not future.done()
        rank.post("issued")
    same(xs, [2 * SUM, SUM, SUM])


@gpu_ranks(2)
def test_a_device_sync_alone_covers_a_late_peer(rank):
    syncs = (torch.cuda.synchronize, synchronize_imported_early, torch.accelerator.synchronize)
    for sync, late in zip(syncs, (3, 0.2, 0.2), strict=True):
        xs, results = [mine(rank, layout) for layout in LAYOUTS], []

        def slowly(done, results=results):
            time.sleep(0.05)
            results.append(2 * done.value()[0])

        rank.meet()
        time.sleep(late * rank.index)
        for x in xs:
            dist.all_reduce(x, async_op=True)
        dist.all_reduce(mine(rank), async_op=True).get_future().then(slowly)
        sync()
        with torch.cuda.stream(torch.cuda.Stream()):
            same([x.cpu() for x in xs + results], [SUM, SUM, SUM, 2 * SUM], sync)


@gpu_ranks(2)
def test_a_device_sync_between_groups_in_opposite_order(rank):
    groups = [dist.new_group(), dist.new_group()][:: 1 - 2 * rank.index]
    for layout in LAYOUTS:
        xs, futures = [mine(rank, layout), mine(rank, layout)], []
        for x, group in zip(xs, groups, strict=True):
            futures.append(dist.all_reduce(x, group=group, async_op=True).get_future())
            torch.cuda.synchronize()
        for future in futures:
            future.wait()
        same(xs, [SUM, SUM], layout)


@gpu_ranks(2)
def test_destroy_waits_for_a_late_peer(rank):
    x = values(rank.index, 1 << 20).to(rank.device)
    rank.meet()
    time.sleep(0.3 * rank.index)
    dist.broadcast(x, 0, async_op=True)
    dist.destroy_process_group()
    same(x, values(0, 1 << 20))


@gpu_ranks(2)
def test_a_barrier_waits_for_every_stream(rank):
    torch.cuda._sleep(DELAY * rank.index)
    event = torch.cuda.current_stream().record_event()
    dist.barrier()
    assert event.query()


@gpu_ranks(2)
def test_the_allocator_leaves_a_waited_tensor_alone_on_another_stream(rank):
    warm_up(rank)
    out, side = torch.zeros(8, 3, device=rank.device), torch.cuda.Stream()
    if rank.index == 1:
        rank.expect("dropped")
    x = mine(rank)
    work, address = dist.all_gather_into_tensor(out, x, async_op=True), x.data_ptr()
    with torch.cuda.stream(side):
        work.wait()
    del x, work
    addresses = [t.data_ptr() for t in [out.new_empty(SHAPE) for _ in range(20)]]
    rank.post("dropped")
    assert rank.index == 1 or address not in addresses
    side.synchronize()
    same(out, torch.cat([values(0, *SHAPE), values(1, *SHAPE)]))


def blocking(x):
    dist.all_reduce(x)
    return x


def waited(x):
    dist.all_reduce(x, async_op=True).wait()
    return x


def by_a_future(x):
    return dist.all_reduce(x, async_op=True).get_future().then(lambda f: f.value()[0] * 1).wait()


def on_another_stream(x):
    work, side = dist.all_reduce(x, async_op=True), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work.wait()
    torch.cuda.current_stream().wait_stream(side)
    return x


def with_dropped_tensors(x):
    shard, out = x.new_empty(2, 3), x.new_empty(SHAPE)
    dist.reduce_scatter_tensor(shard, x.clone(), async_op=True)
    work = dist.all_gather(list(out.chunk(2)), shard, async_op=True)
    del shard
    for _ in range(4):
        x.new_empty(SHAPE).fill_(-1)
    work.wait()
    return out


@gpu_ranks(2)
def test_graphs(rank):
    warm_up(rank)
    for program in (blocking, waited, by_a_future, on_another_stream, with_dropped_tensors):
        for layout in ("contiguous", "strided"):
            x, graph = mine(rank, layout), torch.cuda.CUDAGraph()
            program(mine(rank, layout))
            with torch.cuda.graph(graph):
                result = program(x)
            for replay in range(3):
                x.copy_(values(rank.index, *SHAPE) + replay)
                time.sleep(0.01 * (rank.index == replay))
                graph.replay()
                same(result, SUM + 2 * replay, f"{program.__name__}, {layout}, replay {replay}")
            torch.cuda.synchronize()
            graph.reset()
            rank.progress()


@gpu_ranks(2, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
def test_expandable_segments(rank):
    for count in (1000, 30_000_000, 1000):
        x = torch.full((count,), rank.index + 1.0, device=rank.device)
        dist.all_reduce(x)
        dist.all_reduce(x, async_op=True).wait()
        assert x.aminmax() == (6, 6)
        assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
        del x
        torch.cuda.empty_cache()
