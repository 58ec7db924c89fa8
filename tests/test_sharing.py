"""Peers using each other's buffers in place: the results, and the life of the mappings.

The emulator ends a process that frees memory which a peer maps.
"""

import itertools
import random
import time
from contextlib import suppress

import numpy as np
import pytest

import dfccl
from harness import DEVICES, ranks, shareable
from harness.memory import DL_CUDA, DeviceArray
from harness.mishaps import KILLED, die
from harness.operation import KINDS, Operation
from harness.rank import until
from harness.slab import Slab

LARGE = 300_000  # Elements. Too many for an eager pass.
DIRECT = [kind for kind in KINDS if kind != "all_to_all_v"]


def run(rank, slab):
    """Run and check a slab, and return how many operations this rank offered its buffers for."""
    comm = rank.comm
    before = comm.stats().direct_operations
    slab.fill(next(rank.__dict__.setdefault("seeds", itertools.count())))
    for number in slab.numbers:
        slab.submit(number, stream=rank.stream)
        rank.progress()
    rank.stream.synchronize()
    slab.check()
    return comm.stats().direct_operations - before


def everywhere(rank, holds):
    flag = np.array([holds], np.bool_)
    rank.comm.all_reduce(flag, op="and")
    return flag[0]


def until_mapped(rank, slab, offers=1):
    for _ in range(100):
        if everywhere(rank, run(rank, slab) >= offers):
            return
        time.sleep(0.01)
    pytest.fail(f"fewer than {offers} operations became direct")


def mapped(rank, operations=None):
    slab = Slab(rank, operations or [Operation("all_reduce", LARGE)], allocator="shareable")
    until_mapped(rank, slab)
    return slab


def mapped_bytes(rank):
    return rank.comm.stats().mapped_bytes


@ranks(2, 3, on=DEVICES)
@pytest.mark.parametrize("in_place", [False, True])
def test_every_kind(rank, in_place):
    chosen = [Operation(kind, LARGE + 1, root=1, in_place=in_place) for kind in DIRECT]
    # Only the root lends a buffer in a gather or a scatter, and between two ranks in a broadcast.
    offers = len(DIRECT) - in_place - (0 if rank.index == 1 else 2 + (rank.size == 2))
    until_mapped(rank, Slab(rank, chosen, allocator="shareable"), offers)


@ranks(3, on=DEVICES)
def test_many_rounds_and_awkward_buffers(rank):
    chosen = [
        Operation("all_reduce", 1_500_003, "bfloat16", in_place=True, skew=(0, 2 * rank.index)),
        Operation("all_reduce", 1_000_001, "float32", "premul_sum", skew=(4, 8)),
        Operation("reduce_scatter", 200_001, "float64", "max"),
        Operation("all_gather", 2_500_001, "uint8", skew=(rank.index, 1)),
        Operation("shift", 9_000_001, "uint8", root=1),
    ]
    until_mapped(rank, Slab(rank, chosen, allocator="shareable"), len(chosen))


@ranks(3, on=DEVICES)
def test_in_any_order(rank):
    chosen = [Operation(kind, LARGE, root=1) for kind in (*DIRECT, "shift", "shift")]
    slab = mapped(rank, chosen)
    for seed in range(3):
        slab.fill(seed)
        order = random.Random(f"{seed} {rank.index}").sample(slab.numbers, len(chosen))
        works = [work for number in order for work in slab.start(number, stream=rank.stream)]
        for work in works:
            work.wait(stream=rank.stream)
        rank.stream.synchronize()
        slab.check()


@ranks(3, on=DEVICES)
def test_one_rank_shares_nothing(rank):
    chosen = [Operation(kind, LARGE, root=1) for kind in DIRECT]
    slab = Slab(rank, chosen, allocator="plain" if rank.index == 0 else "shareable")
    until_mapped(rank, slab, 0 if rank.index == 0 else 6)


@ranks(2, on=("emulated",), env={"CUDA_EMULATOR_DEVICES": "2"})
def test_two_gpus(rank):
    mapped(rank)


@ranks(2, on=DEVICES)
def test_deregistered_memory_is_staged_and_may_be_freed(rank):
    slab = Slab(rank, [Operation("all_reduce", LARGE)])
    for _ in range(2):
        shareable.register(slab.memory.address + 5)
        until_mapped(rank, slab)
        until(lambda: shareable.deregister(slab.memory.address))
        assert mapped_bytes(rank) == 0
        rank.meet()  # A peer with an operation pending cannot unmap.
        assert run(rank, slab) == 0


@ranks(2, on=DEVICES)
def test_a_peer_that_waits_for_us_delays_the_free_and_not_the_call(rank):
    count, small = LARGE, rank.buffer(np.ones(1, np.float32))
    address = shareable.alloc(4 * count, rank.device)
    array = DeviceArray(address, np.float32, count, (DL_CUDA, rank.device))
    while not everywhere(rank, rank.comm.stats().direct_operations > 0):
        rank.comm.all_reduce(array, stream=rank.stream)
        rank.stream.synchronize()
    if rank.index == 1:
        rank.comm.all_reduce(small.array, stream=rank.stream)
    rank.meet()
    if rank.index == 0:
        shareable.free(address)
        assert mapped_bytes(rank) >= 4 * count
        rank.comm.all_reduce(small.array, stream=rank.stream)
    rank.stream.synchronize()
    if rank.index == 1:
        shareable.free(address)
    until(lambda: mapped_bytes(rank) == 0)
    assert small.read() == 2


@ranks(2, on=DEVICES)
def test_lent_memory_is_mapped_within_the_limit_and_displaced_when_idle(rank):
    rank.setenv("DFCCL_SHARE_LIMIT", " 5 mib")
    first, second = (Slab(rank, [Operation("all_reduce", LARGE + 50_000)]) for _ in range(2))
    for slab in (first, second):
        shareable.lend(slab.memory.address)
        rank.cleanup.callback(until, lambda a=slab.memory.address: shareable.deregister(a))
    run(rank, first)
    assert mapped_bytes(rank) == 0
    until_mapped(rank, first)
    for _ in range(20):
        assert (run(rank, first), run(rank, second)) == (1, 0)
    until_mapped(rank, second)
    assert run(rank, first) == 0
    assert 0 < mapped_bytes(rank) <= 5 << 20


@ranks(2, on=DEVICES)
def test_closing_unmaps(rank):
    mapped(rank)
    other = rank.init("other")
    rank.comm.close()
    until(lambda: other.stats().mapped_bytes == 0)


@ranks(2, on=DEVICES)
def test_an_input_that_was_taken_back_is_never_received(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    slab = mapped(rank, [Operation("shift", LARGE, root=1)])
    array = slab.memory.view(np.float32, LARGE)
    if rank.index == 0:
        work = rank.comm.send(array, 1, stream=rank.stream, async_op=True)
        rank.stream.synchronize()
        rank.expect("submitted")
        rank.comm.abort()
    else:
        with rank.stream.held():
            work = rank.comm.recv(array, 0, stream=rank.stream, async_op=True)
            work.wait(stream=rank.stream)
            rank.post("submitted")
            rank.expect("ended")
    with pytest.raises(dfccl.Error, match="rank 0 aborted"):
        work.synchronize()
    rank.post("ended")
    with suppress(dfccl.Error):
        rank.comm.close()


@ranks(3, on=DEVICES)
@pytest.mark.parametrize("delay", [0, 0.0002, 0.002, 0.01])
def test_nothing_is_written_after_an_abort_has_ended_the_operation(rank, delay):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    count = 1 << (21 if rank.backend == "emulated" else 27)
    memory, ones = rank.allocate(4 * count, "shareable"), np.ones(1 << 21, np.float32)
    array, tail = memory.view(np.float32, count), 4 * count - ones.nbytes
    while not everywhere(rank, rank.comm.stats().direct_operations > 0):
        rank.comm.all_reduce(array, stream=rank.stream)
        rank.stream.synchronize()
    rank.meet()
    with suppress(dfccl.Error):
        work = rank.comm.all_reduce(array, stream=rank.stream, async_op=True)
        work.wait(stream=rank.stream)
    if rank.index == 0:
        time.sleep(delay)
        rank.comm.abort()
        rank.stream.synchronize()
        memory.write(ones, tail)
    rank.stream.synchronize()
    with suppress(dfccl.Error):
        rank.comm.close()
    rank.meet()
    if rank.index == 0:
        assert np.array_equal(memory.read(np.float32, ones.size, tail), ones)


@ranks(2, on=DEVICES, mps=False, ends={0: KILLED})
def test_a_reader_outlives_the_owner(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    slab = mapped(rank, [Operation("shift", LARGE, root=1)])
    sent = np.arange(LARGE, dtype=np.float32)
    array = slab.memory.view(np.float32, LARGE)
    if rank.index == 0:
        slab.memory.write(sent)
        rank.comm.send(array, 1, stream=rank.stream, async_op=True)
        rank.stream.synchronize()
        rank.post("offered")
        die()
    rank.expect("offered")
    time.sleep(1)
    try:
        rank.comm.recv(array, 0, stream=rank.stream, async_op=True).synchronize()
        assert np.array_equal(slab.memory.read(np.float32, LARGE), sent)
    except dfccl.Error as error:
        assert "rank 0" in str(error)
    # The dead rank never says that it has unmapped ours.
    until(lambda: shareable.deregister(slab.memory.address))


@ranks(1, on=DEVICES)
def test_bad_pointers_are_refused(rank):
    host, memory = np.zeros(8), rank.allocate(1024, "shareable")
    for address in (0, 8, host.ctypes.data, rank.allocate(4 << 20, "virtual").address):
        with pytest.raises(dfccl.Error, match="not in memory from cudaMalloc"):
            shareable.register(address)
        assert shareable.deregister(address)
    with pytest.raises(dfccl.Error, match="not the start"):
        shareable.free(memory.address + 1)
    with pytest.raises(dfccl.Error, match="no GPU 99"):
        shareable.alloc(1, 99)


@ranks(2, on=("gpu",))
def test_a_cupy_array_in_repeated_use_is_mapped_until_it_is_dropped(rank):
    cupy = pytest.importorskip("cupy")
    pool = cupy.get_default_memory_pool()
    before, array = pool.used_bytes(), cupy.empty(4 * LARGE, cupy.float32)
    while not everywhere(rank, rank.comm.stats().direct_operations > 0):
        array.fill(rank.index + 1)
        rank.comm.all_reduce(array[LARGE:])
        assert np.array_equal(array[LARGE:].get(), np.full(3 * LARGE, 3))
    del array
    until(lambda: mapped_bytes(rank) == 0 and pool.used_bytes() == before)


@ranks(2, 5, on=DEVICES)
def test_misaligned_sums(rank):
    chosen = [
        Operation(kind, 2 * LARGE + 3, dtype, op, root=1, skew=(skew, skew * rank.index))
        for kind in ("all_reduce", "reduce")
        for dtype, op, skew in (
            ("float32", "sum", 4),
            ("float16", "avg", 2),
            ("bfloat16", "sum", 6),
        )
    ]
    until_mapped(rank, Slab(rank, chosen, allocator="shareable"), len(chosen))
