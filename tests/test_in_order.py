"""Communicators that keep NCCL's order, and the synchronise that covers pending operations."""

import time

import numpy as np
import pytest

import dfccl
from harness import DEVICES, cuda, ranks
from harness.memory import ones

COUNTS = [4, 40_000, 700_001]


@ranks(2, 3)
@pytest.mark.parametrize("count", COUNTS)
def test_each_operation_sees_the_last_ones_result(rank, count):
    comm, x, other = rank.init(in_order=True), ones(rank, count), rank.new_stream()
    if rank.index != 0:
        rank.expect("submitted")
    for stream in (rank.stream, other, dfccl.NO_STREAM, rank.stream):
        comm.all_reduce(x.array, async_op=True, stream=stream)
    rank.post("submitted")
    comm.all_reduce(x.array, stream=other)
    comm.all_reduce(x.array, stream=rank.stream)
    rank.stream.synchronize()
    assert (x.read() == rank.size**6).all()


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("count", COUNTS)
def test_order_holds_in_a_graph(rank, count):
    comm, x = rank.init(in_order=True), ones(rank, count)
    with cuda.Graph(rank.stream) as graph:
        works = [comm.all_reduce(x.array, async_op=True, stream=rank.stream) for _ in range(3)]
        works[-1].wait(rank.stream)
        comm.all_reduce(x.array, stream=rank.stream)
    for replay in range(1, 4):
        time.sleep(0.02 * (rank.index == replay % 2))
        graph.launch()
        rank.stream.synchronize()
        assert (x.read() == 16**replay).all()
    graph.destroy()


@ranks(2, on=DEVICES)
def test_a_replay_follows_an_earlier_operation(rank):
    comm, x = rank.init(in_order=True), ones(rank)
    with cuda.Graph(rank.stream) as graph:
        comm.all_reduce(x.array, stream=rank.stream)
    rank.meet()
    time.sleep(0.2 * rank.index)
    comm.all_reduce(x.array, async_op=True, stream=rank.stream)
    graph.launch()
    rank.stream.synchronize()
    assert (x.read() == 4).all()
    graph.destroy()


@ranks(2, on=DEVICES)
def test_synchronize_takes_no_slow_stream_for_a_cycle(rank):
    comm, x, y = rank.init(in_order=True), ones(rank), ones(rank)
    if rank.index == 0:
        comm.all_reduce(x.array, async_op=True, stream=rank.stream)
        assert dfccl.synchronize() == 0
        assert (x.read() == 2).all()
        comm.all_reduce(y.array, stream=rank.stream)
    else:
        with rank.stream.held():
            comm.all_reduce(x.array, async_op=True, stream=rank.stream)
            comm.all_reduce(y.array, stream=rank.stream)
            time.sleep(0.6)


@ranks(2)
def test_close_gives_a_late_receiver_its_message(rank):
    comm, x = rank.comm, rank.buffer(np.full(20_000, 1 - rank.index, np.float32))
    if rank.index == 0:
        comm.send(x.array, 1, async_op=True, stream=rank.stream)
        comm.close()
    else:
        time.sleep(0.5)
        comm.recv(x.array, 0, stream=rank.stream)
        rank.stream.synchronize()
    assert (x.read() == 1).all()


@ranks(2)
def test_receive_from_any_source_overtakes_a_later_wait(rank):
    comm, x, y = rank.comm, rank.buffer(np.full(20_000, rank.index, np.float32)), ones(rank)
    if rank.index == 0:
        work = comm.recv(x.array, None, async_op=True, stream=rank.stream)
        comm.all_reduce(y.array, stream=rank.stream)
        work.wait(rank.stream)
    else:
        time.sleep(0.2)
        comm.send(x.array, 0, stream=rank.stream)
        comm.all_reduce(y.array, stream=rank.stream)
    rank.stream.synchronize()
    assert (x.read() == 1).all()


@ranks(2, on=DEVICES)
def test_synchronize_waits_for_a_late_peer(rank):
    comm, x = rank.comm, ones(rank)
    time.sleep(0.5 * rank.index)
    work = comm.all_reduce(x.array, async_op=True, stream=rank.stream)
    assert dfccl.synchronize() == 0
    assert work.done()
    assert (x.read() == 2).all()


def cycle(rank):
    """Each rank starts with the pair that its partner there does last."""
    pairs = {}
    for pair in range(3):
        if (seat := (rank.index - pair) % 3) < 2:
            pairs[seat] = rank.init(f"pair {pair}", rank=seat, size=2)
    buffers, works, passed = [ones(rank), ones(rank)], [], 0
    for seat in range(2):
        works.append(pairs[seat].all_reduce(buffers[seat].array, async_op=True, stream=rank.stream))
        passed += dfccl.synchronize()
    if passed:
        rank.post("somebody passed over one")
    rank.meet()
    assert (rank.directory / "somebody passed over one").exists()
    return pairs, buffers, works, passed


@ranks(3, on=DEVICES)
def test_synchronize_passes_over_a_cycle(rank):
    _, buffers, works, _ = cycle(rank)
    for work in works:
        work.wait(rank.stream)
    rank.stream.synchronize()
    assert all((x.read() == 2).all() for x in buffers)


@ranks(3, on=DEVICES)
def test_passed_over_and_never_waited_for_is_an_error(rank):
    pairs, _, _, passed = cycle(rank)
    if passed:
        with pytest.raises(dfccl.Error, match="never waited"):
            pairs[0].close()


@ranks(3)
@pytest.mark.parametrize("count", [4, 100_001])
def test_receive_from_any_source(rank, count):
    comm = rank.comm
    x = rank.buffer(np.full(count, rank.index, np.float32))
    if rank.index != 0:
        comm.send(x.array, 0, tag=3, stream=rank.stream)
        return
    sources = []
    for _ in range(2):
        work = comm.recv(x.array, None, tag=3, async_op=True, stream=rank.stream)
        work.wait(rank.stream)
        rank.stream.synchronize()
        assert (x.read() == work.peer).all()
        sources.append(work.peer)
    assert sorted(sources) == [1, 2]
