"""Operations that share a launch, and blocking calls that share a report."""

import time
from contextlib import suppress

import pytest

import dfccl
from dfccl import Status
from harness import DEVICES, ranks
from harness.checks import fails
from harness.memory import ones
from harness.operation import KINDS, Operation
from harness.rank import until
from harness.slab import Slab


def mixed(rank, count):
    """Operations of many kinds on two communicators. The second needs a turn."""
    groups = rank.comm, rank.group("other")
    chosen = [Operation(KINDS[i % 8], 101 + i, root=1) for i in range(count)]
    chosen[1] = Operation("all_reduce", 300_001)
    return Slab(rank, chosen, [groups[i % 2] for i in range(count)])


def run_batch(rank, slab, numbers):
    with dfccl.batch():
        for number in numbers:
            slab.submit(number, keyed=True, stream=rank.stream)


def check(rank, slab):
    rank.stream.synchronize()
    slab.check()


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("count", [2, 8, 9, 19])
def test_batches_in_opposite_order(rank, count):
    slab = mixed(rank, count)
    for seed in range(2):
        slab.fill(seed)
        run_batch(rank, slab, slab.numbers[:: -1 if rank.index else 1])
        check(rank, slab)


@ranks(3, on=DEVICES)
@pytest.mark.parametrize("count", [2, 8])
def test_a_late_peer_that_does_not_fuse(rank, count):
    slab = Slab(rank, [Operation(KINDS[i], 101, root=1) for i in range(count)])
    if rank.index == 2:
        for number in reversed(slab.numbers):
            time.sleep(0.01)
            slab.submit(number, keyed=True, stream=rank.stream)
    else:
        run_batch(rank, slab, slab.numbers)
    check(rank, slab)


@ranks(2, on=DEVICES)
def test_a_batch_keeps_the_order_of_an_ordered_communicator(rank):
    chain, x = rank.init("chain", in_order=True), ones(rank, 20_000)
    with dfccl.batch():
        for _ in range(10):
            chain.all_reduce(x.array, stream=rank.stream)
    rank.stream.synchronize()
    assert set(x.read()) == {2**10}


@ranks(2, on=DEVICES)
def test_a_mismatch_in_the_middle(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, buffers = rank.comm, [ones(rank, count) for count in (4, 4 + rank.index, 4)]
    if rank.index == 1:
        rank.expect("submitted")
    with fails(Status.MISMATCH, "disagree on collective number 1"):
        with dfccl.batch():
            for x in buffers:
                comm.all_reduce(x.array, stream=rank.stream)
        rank.post("submitted")
        rank.stream.synchronize()
        comm.barrier()
    rank.stream.synchronize()
    assert [set(x.read()) for x in buffers[1:]] == [{1}, {1}]
    with suppress(dfccl.Error):
        comm.close()


@ranks(2, on=DEVICES)
def test_a_long_run_of_blocking_calls_against_a_peer_that_polls(rank):
    """The peer's daemon starts only if it hears of each call, and a root does not wait for it."""
    kinds = "broadcast", "all_reduce", "reduce", "scatter"
    slab = Slab(rank, [Operation(kinds[i % 4], 33, root=i // 4 % 2) for i in range(70)])
    if rank.index == 0:
        with rank.stream.held():
            for number in slab.numbers:
                slab.submit(number, stream=rank.stream)
    else:
        for number in slab.numbers:
            (work,) = slab.submit(number, stream=rank.stream, async_op=True)
            until(work.done)
            rank.progress()
    check(rank, slab)


@ranks(2, on=DEVICES, mps=True)
def test_a_cycle_through_a_wait_between_two_blocking_calls(rank):
    """The first call has ended, and must not seem to be what holds its stream."""
    rank.setenv("DFCCL_ON_ERROR", "raise")
    groups, x, y = (rank.group("tp"), rank.group("dp")), ones(rank), ones(rank)
    tp, dp = groups
    with rank.stream.held():
        if rank.index == 0:
            work = tp.all_reduce(y.array, stream=rank.stream, async_op=True)
        dp.all_reduce(x.array, stream=rank.stream)
        if rank.index == 0:
            work.wait(rank.stream)
        dp.all_reduce(x.array, stream=rank.stream)
        if rank.index == 1:
            tp.all_reduce(y.array, stream=rank.stream)
        rank.meet()
        if rank.index == 0:
            time.sleep(0.2)  # A call that has to wait for its peer reports its own end.
    rank.stream.synchronize()
    for comm in groups:
        with fails(Status.DEADLOCK, "queued behind a wait on the same stream"):
            comm.barrier()
        with suppress(dfccl.Error):
            comm.close()
