"""Shareable host memory: the results of reading it in place, and its life."""

import ctypes
import os
import random
from pathlib import Path

import numpy as np
import pytest

import dfccl
from harness import ranks, shareable
from harness.mishaps import KILLED, die
from harness.operation import KINDS, Operation
from harness.slab import Slab

HOST = ("host",)
LARGE = 300_000  # Elements. Too many for an eager pass.
DIRECT = [kind for kind in KINDS if kind != "all_to_all_v"]


def offers(rank, slab):
    """Run and check a slab until it is mapped, and count the last run's offers to be read."""
    for seed in range(3):
        before = rank.comm.stats().direct_operations
        slab.fill(seed)
        for number in slab.numbers:
            slab.submit(number)
        slab.check()
    return rank.comm.stats().direct_operations - before


def mapped(rank, operations):
    slab = Slab(rank, operations, allocator="shareable")
    assert offers(rank, slab) == len(operations)
    return slab


def heap_bytes():
    """Return the memory in every heap that this process holds, its peers' included."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    files = [link.stat() for link in links if "dfccl-heap" in str(link.readlink())]
    return sum({file.st_ino: 512 * file.st_blocks for file in files}.values())


def punches_holes():
    file = ctypes.CDLL(None).memfd_create(b"probe", 0)  # Some builds of Python lack it.
    try:
        os.write(file, bytes(4096))
        punch_and_keep_size, start, length = 3, ctypes.c_int64(0), ctypes.c_int64(4096)
        return ctypes.CDLL(None).fallocate(file, punch_and_keep_size, start, length) == 0
    finally:
        os.close(file)


@ranks(2, 3, 8, on=HOST)
@pytest.mark.parametrize("in_place", [False, True])
def test_every_kind(rank, in_place):
    chosen = [Operation(kind, 40_001, root=1, in_place=in_place) for kind in DIRECT]
    # Only the root's input is read in a broadcast or a scatter, and not its own in a gather
    # or in a reduce between two ranks.
    expected = len(DIRECT) - 2 * in_place - (1 + (rank.size == 2) if rank.index == 1 else 2)
    assert offers(rank, Slab(rank, chosen, allocator="shareable")) == expected


@ranks(2, 3, on=HOST)
def test_many_rounds_and_awkward_buffers(rank):
    chosen = [
        Operation("all_reduce", 4_500_003, "bfloat16", skew=(0, 2 * rank.index)),
        Operation("all_reduce", 1_000_001, "float32", "premul_sum", skew=(4, 8)),
        Operation("all_reduce", 5001, "float32", "avg", skew=(4, 8)),
        Operation("reduce_scatter", 400_001, "float64", "max"),
        Operation("all_gather", 4_500_001, "uint8", skew=(rank.index, 1)),
        Operation("shift", 9_000_001, "uint8", root=1),
    ]
    mapped(rank, chosen)


@ranks(3, on=HOST)
def test_in_any_order(rank):
    chosen = [Operation(kind, LARGE, root=1) for kind in (*DIRECT, "shift", "shift")]
    slab = Slab(rank, chosen, allocator="shareable")
    for seed in range(6):
        slab.fill(seed)
        order = random.Random(f"{seed} {rank.index}").sample(slab.numbers, len(chosen))
        for work in [work for number in order for work in slab.start(number)]:
            work.wait()
        slab.check()
    assert rank.comm.stats().direct_operations > 0


@ranks(3, on=HOST)
def test_one_rank_shares_nothing(rank):
    chosen = [Operation(kind, LARGE, root=1) for kind in DIRECT]
    slab = Slab(rank, chosen, allocator="plain" if rank.index == 0 else "shareable")
    assert (offers(rank, slab) > 0) == (rank.index > 0)


@ranks(2, on=HOST)
def test_only_one_rank_works_in_place(rank):
    chosen = [Operation("all_reduce", LARGE, in_place=rank.index == 0)]
    assert offers(rank, Slab(rank, chosen, allocator="shareable")) == rank.index


@ranks(2, on=HOST)
def test_memory_that_comes_and_goes(rank):
    ballast = []
    for turn in range(12):
        ballast.append(dfccl.host_buffer(turn << 25))  # Untouched, but the heap grows.
        x = np.frombuffer(dfccl.host_buffer(4 * LARGE), np.float32)
        out = np.empty_like(x)
        for value in range(3):
            x[:] = turn + value + rank.index
            rank.comm.all_reduce(x, out=out)
            assert (out == 2 * (turn + value) + 1).all()
    assert rank.comm.stats().direct_operations >= 12


@pytest.mark.skipif(not punches_holes(), reason="this kernel cannot punch holes")
@ranks(2, on=HOST, pool="host memory")
def test_the_last_reference_frees_it_whatever_the_peers_do(rank):
    x = np.frombuffer(dfccl.host_buffer(4 * LARGE), np.float32)
    x[:] = 1
    for _ in range(3):
        rank.comm.all_reduce(x, out=np.empty_like(x))
    part = x[-5:]
    del x
    assert (part == 1).all()
    assert heap_bytes() >= 2 * 4 * LARGE
    rank.meet()
    del part
    rank.meet()
    assert heap_bytes() == 0


@ranks(2, on=HOST)
def test_an_input_that_was_taken_back_is_never_received(rank):
    array = mapped(rank, [Operation("shift", LARGE, root=1)]).memory.view(np.float32, LARGE)
    # Closing gives up at once a collective that a peer has not submitted.
    if rank.index == 1:
        work = rank.comm.gather(array, root=0, async_op=True)
        rank.comm.close()
        with pytest.raises(dfccl.Error, match="cancelled"):
            work.wait()
    rank.meet()
    if rank.index == 0:
        with pytest.raises(dfccl.Error, match="rank 1"):
            rank.comm.gather(array, np.empty(2 * LARGE, np.float32), root=0)


@ranks(2, on=HOST, ends={0: KILLED})
def test_a_reader_outlives_the_owner(rank):
    array = mapped(rank, [Operation("shift", LARGE, root=1)]).memory.view(np.float32, LARGE)
    sent = np.arange(LARGE, dtype=np.float32)
    if rank.index == 0:
        array[:] = sent
        rank.comm.send(array, 1, async_op=True)
        rank.post("offered")
        die()
    rank.expect("offered")
    try:
        rank.comm.recv(array, 0)
        assert np.array_equal(array, sent)
    except dfccl.Error as error:
        assert "rank 0" in str(error)


@ranks(1, on=HOST)
def test_a_forked_child_frees_nothing(rank):
    x = np.frombuffer(dfccl.host_buffer(64), np.uint8)
    x[:] = 7
    if (child := os.fork()) == 0:
        del x
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert (x == 7).all()


@ranks(1, on=HOST)
def test_sizes_and_bad_pointers(rank):
    assert [len(dfccl.host_buffer(n)) for n in (0, 1, np.int64(4097))] == [0, 1, 4097]
    for nbytes, message in ((-1, "nbytes"), (1.5, "nbytes"), (1 << 41, "no room")):
        with pytest.raises(dfccl.Error, match=message):
            dfccl.host_buffer(nbytes)
    address = shareable.alloc(100, shareable.HOST)
    with pytest.raises(dfccl.Error, match="not the start"):
        shareable.free(address + 1)
    shareable.free(address)
    for stale in (address, 8):
        with pytest.raises(dfccl.Error, match="not in memory from"):
            shareable.free(stale)
