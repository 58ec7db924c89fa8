"""What cannot finish says why, on every rank that it affects."""

import os
import queue
import signal
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pytest

import dfccl
from dfccl import NO_STREAM, Status
from harness import DEVICES, cuda, ranks, reference
from harness.checks import fails
from harness.memory import ones
from harness.operation import Operation
from harness.slab import Slab, run_and_check


def check_a_new_communicator_works(rank):
    run_and_check(rank, [Operation("all_reduce", 1001)], rank.init("new"))


@ranks(2)
def test_mismatch(rank):
    """Every rank is told both sides, and no output is written."""
    x, out = ones(rank, 300_000), ones(rank, 300_000)

    def call(comm, kind="all_reduce", count=8, dtype="float32", **options):
        arrays = [buffer.memory.view(dtype, count) for buffer in (x, out)]
        getattr(comm, kind)(arrays[0], out=arrays[1], stream=NO_STREAM, **options)

    for pattern, *sides in [
        ("of 8 float32.*of 9 float32", {}, {"count": 9}),
        ("of 8 float32.*of 300000 float32", {}, {"count": 300_000}),
        ("of 8 float32.*of 8 int32", {}, {"dtype": "int32"}),
        ('key "grad".*with sum.*with max', {"key": "grad"}, {"key": "grad", "op": "max"}),
        ("all_reduce.*all_to_all", {}, {"kind": "all_to_all"}),
        ("root 0.*root 1", {"kind": "reduce", "root": 0}, {"kind": "reduce", "root": 1}),
    ]:
        comm = rank.own(rank.comm.split(0))
        # The message names the earlier rank first, so allow for either order.
        either = "".join(f"(?=.*{part})" for part in pattern.split(".*"))
        with fails(Status.MISMATCH, f"ranks disagree{either}"):
            call(comm, **sides[rank.index])
        with fails(Status.MISMATCH, "ranks disagree"):
            call(comm)
        comm.close()
    reference.assert_same(out.read(), np.ones(out.count, np.float32))
    run_and_check(rank, [Operation("all_reduce", 1001)])


@ranks(2)
def test_mismatch_of_uneven_counts(rank):
    x, out = ones(rank, 8), ones(rank, 8)
    counts = ([4, 4], [4, 4]) if rank.index == 0 else ([3, 5], [3, 5])
    with fails(Status.MISMATCH, "all_to_all_v"):
        rank.comm.all_to_all(x.array, out.array, *counts, stream=NO_STREAM)


@ranks(2)
def test_mismatch_of_a_transfer(rank):
    transfer = rank.comm.recv if rank.index else rank.comm.send
    x = ones(rank, 50_000 + rank.index)
    with fails(Status.MISMATCH, "from rank 0 to rank 1 with tag 3"):
        transfer(x.array, 1 - rank.index, tag=3, stream=NO_STREAM)


@ranks(3)
def test_timeout_names_the_missing_rank(rank):
    comm, x = rank.impatient(0.5), ones(rank)
    if rank.index != 1:
        with fails(Status.TIMEOUT, r'key "late".*not submitted by (rank 0, )?rank 1'):
            comm.all_reduce(x.array, key="late", stream=NO_STREAM)
    rank.meet()
    with fails(Status.TIMEOUT, "timed out"):
        comm.all_reduce(x.array, key="late", stream=NO_STREAM)


@ranks(1, on=("host",))
def test_start_up_timeout_names_the_missing_rank(rank):
    with fails(Status.TIMEOUT, "rank 1 never arrived"):
        rank.init(size=2, timeout=0.5)


@ranks(3, mps=False, ends={1: -signal.SIGKILL})
def test_peer_dies(rank):
    comm, x = rank.comm, ones(rank)
    rank.meet()
    if rank.index == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with fails(Status.PEER, "rank 1 died"):
        comm.all_reduce(x.array, stream=NO_STREAM)
    rank.post(f"{rank.index} was told")
    rank.expect(f"{2 - rank.index} was told")


@ranks(2)
def test_peer_closes(rank):
    comm, x = rank.comm, ones(rank)
    if rank.index == 1:
        comm.close()
    else:
        work, told = comm.all_reduce(x.array, async_op=True, stream=rank.stream), queue.Queue()
        work.add_done_callback(told.put)
        assert told.get() is work
        for ask in (work.done, work.synchronize, work.wait):
            with fails(Status.PEER, "rank 1 closed the communicator"):
                ask()
    check_a_new_communicator_works(rank)


@ranks(3)
def test_abort(rank):
    comm, x = rank.comm, ones(rank)
    work = comm.all_reduce(x.array, key=f"only {rank.index}", async_op=True, stream=rank.stream)
    rank.meet()
    if rank.index == 2:
        comm.abort()
    status = Status.CLOSED if rank.index == 2 else Status.PEER
    with fails(status, "rank 2 aborted"):
        work.synchronize()
    with fails(status, "rank 2 aborted"):
        comm.barrier()
    comm.close()
    check_a_new_communicator_works(rank)


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("count", [8, 1_100_001])
def test_abort_releases_the_callers_own_stream(rank, count):
    comm, x = rank.comm, ones(rank, count)
    if rank.index == 0:
        comm.all_reduce(x.array, stream=rank.stream)
        comm.abort()
        rank.stream.synchronize()
        with fails(Status.CLOSED, "rank 0 aborted"):
            comm.close()
    check_a_new_communicator_works(rank)


@ranks(2)
def test_close_finishes_the_matched_and_fails_the_rest(rank):
    slab, x = Slab(rank, [Operation("all_reduce", 600_001)]), ones(rank)
    [matched] = slab.start(0, stream=rank.stream)
    if rank.index == 0:
        lonely = rank.comm.all_reduce(x.array, key="lonely", async_op=True, stream=rank.stream)
    rank.meet()
    if rank.index == 0:
        rank.comm.close()
        assert matched.done()
        with fails(Status.CLOSED, "rank 0 closed"):
            lonely.synchronize()
    rank.meet()
    matched.synchronize()
    slab.check()


@ranks(2, on=DEVICES)
def test_close_finishes_what_a_stream_waits_for(rank):
    slab = Slab(rank, [Operation("all_reduce", 1001)])
    if rank.index == 1:
        rank.expect("closing")
        time.sleep(0.05)
    slab.submit(0, stream=rank.stream)
    rank.post("closing")
    rank.comm.close()
    rank.stream.synchronize()
    slab.check()


def press_ctrl_c_once_blocked(function):
    """Interrupt the main thread once it has stayed at one instruction of a function."""

    def where():
        frame = sys._current_frames()[threading.main_thread().ident]
        return frame.f_code.co_name, frame.f_lasti

    def watch():
        seen = []
        while len(seen) < 5 or set(seen[-5:]) != {(function, seen[-1][1])}:
            time.sleep(0.02)
            seen.append(where())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch).start()


@ranks(2)
def test_ctrl_c_in_a_wait_leaves_the_operation_going(rank):
    slab = Slab(rank, [Operation("all_reduce", 1001)])
    if rank.index == 1:
        rank.expect("interrupted")
    [work] = slab.start(0, stream=rank.stream)
    if rank.index == 0:
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_once_blocked(sys._getframe().f_code.co_name)
            work.synchronize()
        rank.post("interrupted")
    work.synchronize()
    slab.check()


@ranks(2)
def test_ctrl_c_in_a_blocking_call_aborts(rank):
    comm, x = rank.comm, ones(rank)
    if rank.index == 0:
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_once_blocked("all_reduce")
            comm.all_reduce(x.array, stream=NO_STREAM)
    rank.meet()
    if rank.index == 1:
        with fails(Status.PEER, "rank 0 gave up"):
            comm.all_reduce(x.array, stream=NO_STREAM)
    check_a_new_communicator_works(rank)


def wait_on_a_stream_for_a_peer_that_aborts(rank, how):
    comm, stream, x = rank.comm, rank.stream, ones(rank, 1_100_001 if how == "gated" else 8)
    if how == "graph":
        with cuda.Graph(stream) as graph:
            comm.all_reduce(x.array, stream=stream)
    if rank.index == 1:
        rank.expect("waiting")
        comm.abort()
    else:
        if how == "graph":
            graph.launch()
        elif work := comm.all_reduce(x.array, async_op=how == "async", stream=stream):
            work.wait(stream)
        rank.post("waiting")
        stream.synchronize()
    if how == "graph":
        graph.destroy()


@ranks(2, on=DEVICES, mps=False, ends={0: 1}, says="rank 1 aborted.*ending the process")
@pytest.mark.parametrize("how", ["blocking", "async", "graph"])
def test_stream_behind_a_failure_ends_the_process(rank, how):
    wait_on_a_stream_for_a_peer_that_aborts(rank, how)
    assert rank.index == 1, "the stream went on without its result"


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("how", ["blocking", "gated", "async", "graph"])
def test_stream_behind_a_failure_is_released_on_request(rank, how):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    wait_on_a_stream_for_a_peer_that_aborts(rank, how)
    if rank.index == 0:
        with fails(Status.PEER, "rank 1 aborted"):
            rank.comm.barrier(device=True, stream=rank.stream)
        # It may report the failure again.
        with suppress(dfccl.Error):
            rank.comm.close()
    check_a_new_communicator_works(rank)
