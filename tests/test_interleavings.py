"""Particular interleavings of kernels, threads and failures."""

import threading
import time

import numpy as np
import pytest

import dfccl
from harness import DEVICES, cuda, ranks
from harness.memory import DeviceMemory, ones
from harness.rank import until


@ranks(2, on=DEVICES)
def test_abandoned_result_is_not_passed_on(rank):
    """Rank 0's second operation would push what its first never reduced."""
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.comm, ones(rank)

    def twice():
        for _ in range(2):
            comm.all_reduce(x.array, stream=rank.stream)

    if rank.index == 0:
        twice()
        rank.expect("submitted")
        comm.abort()
        rank.stream.synchronize()
        rank.post("aborted")
    else:
        with rank.stream.held():
            twice()
            rank.post("submitted")
            rank.expect("aborted")
        rank.stream.synchronize()
        assert (x.read() <= 2).all()
    with pytest.raises(dfccl.Error, match="rank 0 aborted"):
        comm.close()


@ranks(2, on=DEVICES)
def test_no_stream_calls_get_past_a_stuck_free(rank):
    comm, (x, y, z) = rank.comm, (ones(rank) for _ in range(3))
    junk = DeviceMemory(16, rank.device, rank.stream, "plain") if rank.index == 0 else None

    def free():
        cuda.use(rank.device)
        junk.free()

    freeing = threading.Thread(target=free)
    rank.meet()
    if rank.index == 0:
        comm.all_reduce(x.array, key="x", stream=rank.stream)
        freeing.start()
        time.sleep(0.3)
    comm.all_reduce(y.array, key="y", stream=dfccl.NO_STREAM)
    comm.all_reduce(z.array, key="z", stream=dfccl.NO_STREAM)
    if rank.index == 1:
        comm.all_reduce(x.array, key="x", stream=rank.stream)
    else:
        freeing.join()
    rank.stream.synchronize()
    assert all((buffer.read() == 2).all() for buffer in (x, y, z))


@ranks(2, on=DEVICES)
def test_daemon_serves_communicators_of_different_widths(rank):
    wide = rank.init(f"alone {rank.index}", rank=0, size=1)
    comm = rank.comm
    buffers = [ones(rank, 100_000) for _ in range(30)]
    source, target = ones(rank, 1 << 20), rank.buffer(np.zeros(1 << 20, np.float32))
    with rank.stream.held():
        works = [comm.all_reduce(x.array, async_op=True, stream=rank.stream) for x in buffers]
        works.append(
            wide.all_reduce(
                source.array, out=target.array, async_op=True, stream=rank.stream, priority=9
            )
        )
    for work in works:
        until(work.done)
        rank.progress()
    assert all((x.read() == 2).all() for x in buffers)
    assert (target.read() == 1).all()


@ranks(2, on=DEVICES)
def test_close_lets_a_launched_replay_finish(rank):
    comm, x = rank.comm, ones(rank)
    with cuda.Graph(rank.stream) as graph:
        comm.all_reduce(x.array, stream=rank.stream)
    rank.meet()
    if rank.index == 0:
        with rank.stream.held():
            graph.launch()
            comm.close()
            time.sleep(0.5)  # Long enough for rank 1 to hear of a departure.
    else:
        graph.launch()
    rank.stream.synchronize()
    assert (x.read() == 2).all()
    graph.destroy()


@ranks(2, on=DEVICES)
def test_close_spoils_no_capture(rank):
    comm, x, y = rank.comm, ones(rank), rank.buffer(np.zeros(4, np.float32))
    with cuda.Graph(rank.stream) as graph:
        rank.stream.copy(y.memory.address, x.memory.address, 16)
        comm.close()
    graph.launch()
    rank.stream.synchronize()
    assert (y.read() == 1).all()
    graph.destroy()


@ranks(2, on=DEVICES)
def test_a_broadcast_that_nobody_takes_does_not_end_its_root(rank):
    comm, x = rank.comm, ones(rank)
    if rank.index == 0:
        comm.broadcast(x.array, stream=rank.stream)
    rank.meet()
    comm.close()
    rank.stream.synchronize()
    assert (x.read() == 1).all()
