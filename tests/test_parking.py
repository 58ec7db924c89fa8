"""Ranks that take turns on a GPU, whose streams wait on a word between attempts."""

import time
from contextlib import suppress

import dfccl
from dfccl import Status
from harness import DEVICES, cuda, ranks
from harness.checks import fails
from harness.memory import ones
from harness.operation import KINDS, Operation
from harness.slab import Slab, run_and_check

SIZES = [Operation("all_reduce", count) for count in (101, 80_001, 300_001)]


def taking_turns(size):
    return ranks(size, on=DEVICES, mps=False, env={"CUDA_EMULATOR_MPS": "0"})


@taking_turns(3)
def test_every_kind(rank):
    run_and_check(rank, [*SIZES, *(Operation(kind, 501, root=1) for kind in KINDS)])


@taking_turns(2)
def test_streams_that_share_the_word_outlast_their_attempts(rank):
    slab, streams = Slab(rank, SIZES), [rank.new_stream() for _ in SIZES]
    time.sleep(0.5 * rank.index)
    for number in slab.numbers[:: -1 if rank.index else 1]:
        slab.submit(number, keyed=True, stream=streams[number])
    rank.synchronize()
    slab.check()


@taking_turns(2)
def test_a_batch_with_a_communicator_that_does_not_park(rank):
    alone = rank.own(rank.comm.split(rank.index))
    slab = Slab(rank, [Operation("all_reduce", 101)] * 4, [alone, rank.comm] * 2)
    with dfccl.batch():
        for number in slab.numbers:
            slab.submit(number, stream=rank.stream)
    rank.stream.synchronize()
    slab.check()


@taking_turns(2)
def test_a_graph_between_parked_calls(rank):
    comm, x = rank.comm, ones(rank)
    with cuda.Graph(rank.stream) as graph:
        comm.all_reduce(x.array, stream=rank.stream)
        comm.all_reduce(x.array, stream=rank.stream, async_op=True).wait(rank.stream)
    for _ in range(2):
        comm.all_reduce(x.array, stream=rank.stream)
        graph.launch()
    rank.stream.synchronize()
    graph.destroy()
    assert set(x.read()) == {2**6}


@taking_turns(2)
def test_closing_with_attempts_still_queued(rank):
    x = ones(rank)
    for number in range(3):
        comm = rank.init(f"brief {number}")
        comm.all_reduce(x.array, stream=rank.stream)
        comm.close()
    rank.stream.synchronize()
    assert set(x.read()) == {2**3}


@taking_turns(2)
def test_an_abort_frees_a_parked_stream(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.comm, ones(rank, 300_000)
    if rank.index == 0:
        comm.all_reduce(x.array, stream=rank.stream)
    rank.meet()
    if rank.index == 1:
        comm.abort()
    rank.stream.synchronize()
    with fails(Status.CLOSED if rank.index else Status.PEER, "rank 1 aborted"):
        comm.barrier()
    assert set(x.read()) == {1}
    with suppress(dfccl.Error):
        comm.close()
