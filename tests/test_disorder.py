"""Any order finishes, whatever synchronisation comes between the submissions."""

import os
import random
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import dfccl
from harness import DEVICES, cuda, ranks
from harness.operation import Operation
from harness.slab import Slab

KIB, MIB = 1 << 10, 1 << 20
PAPER_BYTES = [256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, 512 * KIB, MIB]
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
HIDDEN_SYNCS = ["cudaFree", "cudaFreeHost", "first_launch"]


@contextmanager
def measured(rank, what):
    before, began = rank.comm.stats(), time.monotonic()
    yield
    seconds = time.monotonic() - began
    counts = dfccl.Stats(*(new - old for new, old in zip(rank.comm.stats(), before, strict=True)))
    rank.report(f"{what} in {seconds:.2f} s with checks, {counts}")


def shuffled(items, *seed):
    return random.Random(repr(seed)).sample(items, len(items))


def run_the_papers_test(rank, between):
    iterations = {"host": 50, "emulated": 3, "gpu": 200}[rank.backend]
    slab = Slab(rank, [Operation("all_reduce", nbytes // 4) for nbytes in PAPER_BYTES])
    with measured(rank, f"{iterations} iterations"):
        for iteration in range(iterations):
            slab.fill(iteration)
            order, works = shuffled(slab.numbers, iteration), []
            # A rotation, so that no two ranks have the same order.
            for number in order[rank.index :] + order[: rank.index]:
                works += slab.start(number, stream=rank.stream)
                between()
            # A stream's wait spins away its time slice, where the daemon gives it up.
            on_stream = iteration % (50 if rank.slow else 2) == 1
            for work in works:
                work.wait(rank.stream if on_stream else dfccl.NO_STREAM)
            rank.stream.synchronize()
            slab.check()


@ranks(8)
def test_paper(rank):
    run_the_papers_test(rank, between=lambda: None)


@ranks(8, on=DEVICES)
def test_paper_with_device_syncs(rank):
    run_the_papers_test(rank, between=cuda.synchronize)


def prepare_hidden_sync(rank, name, times):
    """Return a function that waits for the resident kernels, and holds up launches meanwhile."""
    if name == "first_launch":
        kernels, stream = cuda.FreshKernels(times), rank.new_stream()
        rank.cleanup.callback(kernels.unload)
        return lambda: kernels.launch_next(stream)
    allocate, free = {
        "cudaFree": ("cuMemAlloc_v2", "cuMemFree_v2"),
        "cudaFreeHost": ("cuMemAllocHost_v2", "cuMemFreeHost"),
    }[name]
    spare = [cuda.get(allocate, 4 * KIB) for _ in range(times)]
    return lambda: cuda.call(free, spare.pop())


def run_with_hidden_syncs(rank, name):
    world = rank.comm
    groups = [world, rank.own(world.split(rank.index % 2)), rank.own(world.split(0, -rank.index))]
    streams = [rank.new_stream() for _ in range(3)]
    sizes = [64, 100_001, 700_001]
    operations = [Operation("all_reduce", count) for count in sizes for _ in groups]
    slab = Slab(rank, operations, groups * len(sizes))
    iterations = 2 if rank.slow else rank.size
    hidden_sync = prepare_hidden_sync(rank, name, iterations * (len(operations) + 1))

    with measured(rank, f"{iterations} iterations"):
        for iteration in range(iterations):
            slab.fill(iteration)
            late = iteration % rank.size
            if rank.index == late:
                for peer in set(range(rank.size)) - {late}:
                    rank.expect(f"{peer} waits in {iteration}")
                # Long enough for them to be inside the call.
                time.sleep(0.03)
            works = []
            for i, number in enumerate(shuffled(slab.numbers, iteration, rank.index)):
                works += slab.start(number, stream=streams[i % len(streams)])
                hidden_sync()
            for i, work in enumerate(shuffled(works, iteration, rank.index, "waits")):
                work.wait(streams[i % len(streams)])
            rank.post(f"{rank.index} waits in {iteration}")
            hidden_sync()
            for stream in streams:
                stream.synchronize()
            slab.check()


@ranks(4, on=DEVICES)
@pytest.mark.parametrize("name", HIDDEN_SYNCS)
def test_hidden_syncs(rank, name):
    run_with_hidden_syncs(rank, name)


@ranks(4, on=DEVICES, env=ONE_QUEUE)
@pytest.mark.parametrize("name", HIDDEN_SYNCS)
def test_hidden_syncs_with_one_hardware_queue(rank, name):
    run_with_hidden_syncs(rank, name)


@ranks(2, on=DEVICES)
def test_more_operations_than_multiprocessors(rank):
    """Each has its own stream and wait, so on rank 0 they would fill the GPU if they spun."""
    count = cuda.multiprocessors(rank.device) + 20
    slab = Slab(rank, [Operation("all_reduce", 1000 + 500 * (i % 40)) for i in range(count)])
    streams = [rank.new_stream() for _ in range(count)]
    with measured(rank, f"{count} operations"):
        if rank.index == 1:
            rank.expect("0 waits")
        order = slab.numbers[:: -1 if rank.index else 1]
        works = {number: slab.start(number, stream=streams[number]) for number in order}
        for number, [work] in works.items():
            work.wait(streams[number])
        rank.post(f"{rank.index} waits")
        for stream in streams:
            stream.synchronize()
            rank.progress()
        slab.check()


def memory_in_use(rank):
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), 0 if rank.device is None else -cuda.free_bytes()


@ranks(2)
def test_ten_thousand_in_flight(rank):
    count = 1000 if rank.backend == "emulated" else 10_000
    # The first operation is pending for as long as all the others take.
    rank.comm = rank.init(timeout=280)
    slab = Slab(rank, [Operation("all_reduce", 64)] * count)
    rank.meet()
    before = memory_in_use(rank)
    with measured(rank, f"{count} operations"):
        if rank.index == 1:
            rank.expect("0 has submitted")
        works = []
        for number in slab.numbers[:: -1 if rank.index else 1]:
            works += slab.start(number, stream=rank.stream)
            rank.progress()
        rank.post(f"{rank.index} has submitted")
        during = memory_in_use(rank)
        # Rank 0's oldest gets the first turn, so in this order progress shows.
        for work in works[:: -1 if rank.index else 1]:
            work.synchronize()
            rank.progress()
        after = memory_in_use(rank)
        slab.check()
    host, device = (max(a, b) - start for start, a, b in zip(before, during, after, strict=True))
    rank.report(f"memory grew by {host / MIB:.1f} MiB, and {device / MIB:.1f} MiB on the device")
    assert host < 64 * MIB
    assert device < 32 * MIB
    rank.meet()
