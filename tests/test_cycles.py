"""A cycle of waits fails at once if it is certain, and never while something can still end it."""

import queue
import time
from contextlib import suppress

import pytest

import dfccl
from dfccl import NO_STREAM, Status
from harness import DEVICES, ranks
from harness.checks import Log, cycle, fails
from harness.memory import ones
from harness.mishaps import beside, spare_thread

# Seconds in which a certain cycle would have been found.
LONG = 1.3
SUM = r"\(all_reduce of 4 float32 with sum on the (host|GPU)\)"


def waits_in(rank, group, peer, operation="collective number 0"):
    return (
        f'rank {rank} waits in {operation} {SUM} of group "{group}", '
        f"which rank {peer} has not submitted"
    )


def opposite(rank, *things):
    return things[:: -1 if rank.index else 1]


def two_groups(rank):
    return opposite(rank, rank.group("tp"), rank.group("dp"))


def assert_sums(*buffers):
    assert [list(buffer.read()) for buffer in buffers] == [[2] * 4] * len(buffers)


@ranks(2)
def test_two_groups_in_opposite_order(rank):
    groups, x = two_groups(rank), ones(rank)
    rank.meet()
    began = time.monotonic()
    for comm in groups:
        with fails(Status.DEADLOCK, cycle(waits_in(0, "tp", 1), waits_in(1, "dp", 0))):
            comm.all_reduce(x.array, stream=NO_STREAM)
    rank.report(f"found in {time.monotonic() - began:.2f} s")
    rank.comm.all_reduce(x.array, stream=NO_STREAM)
    assert_sums(x)


@ranks(3, 4)
def test_ring_of_pairs(rank):
    """Of four ranks, those across the ring share no group."""
    ring, x = [(i, (i + 1) % rank.size) for i in range(rank.size)], ones(rank)
    pairs = [rank.group(f"pair {i}", (i, j)) for i, j in ring]
    rank.comm.close()
    rank.meet()
    began = time.monotonic()
    with fails(Status.DEADLOCK, cycle(*(waits_in(i, f"pair {i}", j) for i, j in ring))):
        pairs[rank.index].all_reduce(x.array, stream=NO_STREAM)
    rank.report(f"found in {time.monotonic() - began:.2f} s")


@ranks(2)
def test_keys_in_opposite_order(rank):
    comm, x = rank.comm, ones(rank)
    lines = [waits_in(i, "world", 1 - i, f'the collective with key "{"ab"[i]}"') for i in (0, 1)]
    with fails(Status.DEADLOCK, cycle(*lines)):
        comm.all_reduce(x.array, key="ab"[rank.index], stream=NO_STREAM)


@ranks(2)
def test_large_send_against_large_send(rank):
    comm, x = rank.comm, ones(rank, 50_000)
    lines = [
        f"rank {i} waits in the transfer from rank {i} to rank {1 - i} with tag 7 "
        rf'\(send of 50000 float32 .*\) of group "world", which rank {1 - i} has not submitted'
        for i in (0, 1)
    ]
    with fails(Status.DEADLOCK, cycle(*lines)):
        comm.send(x.array, 1 - rank.index, tag=7, stream=NO_STREAM)


@ranks(2, 3)
def test_every_rank_receives_from_any_source(rank):
    comm, x = rank.comm, ones(rank)
    line = r"rank \d waits in a receive from any source with tag 7 .*, which no rank has sent"
    with fails(Status.DEADLOCK, cycle(line, line)):
        comm.recv(x.array, None, tag=7, stream=NO_STREAM)


def queued_on_a_stream(rank, group, peer, number=0):
    return (
        f'rank {rank} has a stream waiting in collective number {number} {SUM} of group "{group}", '
        f"which rank {peer} has queued behind a wait on the same stream"
    )


def assert_all_have_failed(rank, groups, pattern):
    for comm in groups:
        with fails(Status.DEADLOCK, pattern):
            comm.barrier()
        # It may report the failure again.
        with suppress(dfccl.Error):
            comm.close()


ON_ONE_STREAM = cycle(queued_on_a_stream(0, "tp", 1), queued_on_a_stream(1, "dp", 0))


@ranks(2, on=DEVICES)
def test_blocking_calls_on_one_stream(rank):
    """No thread can end this cycle, so a spare one does not hide it."""
    rank.setenv("DFCCL_ON_ERROR", "raise")
    groups, x = two_groups(rank), ones(rank)
    with spare_thread():
        for comm in groups:
            comm.all_reduce(x.array, stream=rank.stream)
        rank.stream.synchronize()
    assert_all_have_failed(rank, groups, ON_ONE_STREAM)


@ranks(2, on=("emulated",), ends={0: 1, 1: 1}, says=f"deadlock:{ON_ONE_STREAM}.*ending the process")
def test_a_cycle_of_streams_ends_the_processes(rank):
    groups, x = two_groups(rank), ones(rank)
    for comm in groups:
        comm.all_reduce(x.array, stream=rank.stream)
    rank.stream.synchronize()
    pytest.fail("the stream went on without its result")


@ranks(2)
def test_waiting_for_the_end_of_an_ordered_chain(rank):
    other, chain, x = rank.group("other"), rank.init("chain", in_order=True), ones(rank)
    chain.set_name("chain")
    lines = (
        waits_in(0, "chain", 1).replace("waits in", "has yet to finish"),
        waits_in(1, "other", 0),
        "rank 0 waits in collective number 2 .*, which rank 0 has queued behind an earlier .*",
    )
    with fails(Status.DEADLOCK, cycle(*lines)):
        if rank.index == 0:
            for _ in range(2):
                chain.all_reduce(x.array, async_op=True, stream=NO_STREAM)
        (chain, other)[rank.index].all_reduce(x.array, stream=NO_STREAM)


@ranks(2, on=DEVICES)
def test_streams_that_only_an_ordered_chain_joins(rank):
    """Every operation has been submitted, and the chain's two are on different streams."""
    rank.setenv("DFCCL_ON_ERROR", "raise")
    other, chain = rank.group("other"), rank.init("chain", in_order=True)
    chain.set_name("chain")
    (x, y), main, side = (ones(rank), ones(rank)), rank.stream, rank.new_stream()
    if rank.index == 0:
        chain.all_reduce(x.array, async_op=True, stream=side)
        chain.all_reduce(x.array, stream=main)
        other.all_reduce(y.array, async_op=True, stream=main)
    else:
        other.all_reduce(y.array, stream=main)
        chain.all_reduce(x.array, async_op=True, stream=main)
        chain.all_reduce(x.array, async_op=True, stream=side)
    main.synchronize()
    either = '(?s)(?=.*group "chain")(?=.*group "other").*behind an earlier operation of the group'
    assert_all_have_failed(rank, (chain, other), either)


@ranks(2)
def test_a_spare_thread_may_end_a_logged_cycle(rank):
    (first, second), x, y, log = two_groups(rank), ones(rank), ones(rank), Log()

    def rescue():
        log.expect("possible deadlock:" + cycle(waits_in(0, "tp", 1), waits_in(1, "dp", 0)))
        rank.report(f"logged in {time.monotonic() - began:.2f} s")
        rank.meet()
        second.all_reduce(y.array, stream=NO_STREAM)

    rank.meet()
    began = time.monotonic()
    with beside(rescue):
        first.all_reduce(x.array, stream=NO_STREAM)
    assert_sums(x, y)
    assert log.text().count("possible deadlock") == 1


KEYS_CROSS = cycle(*(waits_in(i, ".*", 1 - i, f'the collective with key "{i}"') for i in (0, 1)))


@ranks(2, on=("host", "emulated"))
def test_the_timeout_shows_a_cycle_that_was_only_possible(rank):
    comm, x = rank.impatient(1.5), ones(rank)
    with spare_thread(), fails(Status.TIMEOUT, "cycle of waits:" + KEYS_CROSS):
        comm.all_reduce(x.array, key=str(rank.index), stream=NO_STREAM)
    rank.meet()


@ranks(2, on=("host", "emulated"))
def test_the_first_timeout_ends_a_possible_cycle_of_two_groups(rank):
    comm, x, y = rank.impatient(1.5), ones(rank), ones(rank)
    with spare_thread():
        if rank.index == 0:
            with fails(Status.TIMEOUT, "cycle of waits:" + KEYS_CROSS):
                comm.all_reduce(x.array, key="0", stream=NO_STREAM)
        rank.comm.all_reduce(y.array, key="1", stream=NO_STREAM)
    assert_sums(y)


@ranks(3)
def test_a_chain_that_ends_at_a_slow_rank_is_no_cycle(rank):
    near, far = rank.group("near", (0, 1)), rank.group("far", (1, 2))
    x, y, log = ones(rank), ones(rank), Log()
    rank.meet()
    time.sleep(LONG * (rank.index == 2))
    for comm, buffer in ((far, x), (near, y)):
        if comm:
            comm.all_reduce(buffer.array, stream=NO_STREAM)
            assert_sums(buffer)
    assert "deadlock" not in log.text()


@ranks(3)
def test_a_receive_from_any_source_with_one_slow_sender_is_no_cycle(rank):
    comm, x, log = rank.comm, ones(rank), Log()
    if rank.index == 2:
        time.sleep(LONG)
    else:
        work = comm.recv(x.array, (None, 0)[rank.index], async_op=True, stream=NO_STREAM)
        work.synchronize()
        assert work.peer == (rank.index - 1) % 3
    if rank.index != 1:
        comm.send(x.array, (rank.index + 1) % 3, stream=NO_STREAM)
    rank.meet()
    assert "deadlock" not in log.text()


@ranks(2)
def test_threads_on_different_groups(rank):
    (first, second), x, y = two_groups(rank), ones(rank), ones(rank)

    def late():
        time.sleep(LONG)
        second.all_reduce(y.array, stream=NO_STREAM)

    with beside(late):
        first.all_reduce(x.array, stream=NO_STREAM)
    assert_sums(x, y)


@ranks(3)
@pytest.mark.parametrize("slow", ["peer", "callback"])
def test_a_callback_ends_what_looks_like_a_cycle(rank, slow):
    tp, dp, side = rank.group("tp", (0, 1)), rank.group("dp", (0, 1)), rank.group("side", (0, 2))
    x, y, z, works = ones(rank), ones(rank), ones(rank), queue.Queue()

    def submit(_work):
        time.sleep(LONG * (slow == "callback"))
        works.put(dp.all_reduce(y.array, async_op=True, stream=NO_STREAM))

    if rank.index == 0:
        side.all_reduce(z.array, async_op=True, stream=NO_STREAM).add_done_callback(submit)
        rank.post("attached")
        tp.all_reduce(x.array, stream=NO_STREAM)
        works.get().synchronize()
    elif rank.index == 1:
        dp.all_reduce(y.array, stream=NO_STREAM)
        tp.all_reduce(x.array, stream=NO_STREAM)
    else:
        rank.expect("attached")
        time.sleep(LONG * (slow == "peer"))
        side.all_reduce(z.array, stream=NO_STREAM)
    assert_sums(*[(x, y, z), (x, y), (z,)][rank.index])


@ranks(2, on=DEVICES)
def test_a_second_stream_ends_what_looks_like_a_cycle(rank):
    (first, second), x, y, other = two_groups(rank), ones(rank), ones(rank), rank.new_stream()
    first.all_reduce(x.array, stream=rank.stream)
    time.sleep(LONG)
    second.all_reduce(y.array, stream=other)
    rank.synchronize()
    assert_sums(x, y)
