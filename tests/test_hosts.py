"""What is particular to ranks on several hosts. `make test-hosts` runs other files across hosts."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np
import pytest

import network
from dfccl import NO_STREAM, Status
from harness import DEVICES, ranks
from harness.checks import fails
from harness.memory import ones
from harness.mishaps import KILLED, beside, die, frozen
from harness.operation import KINDS, Operation
from harness.slab import run_and_check


def listening_ports():
    """Return this process's TCP sockets that are listening."""
    mine = set()
    for fd in Path("/proc/self/fd").iterdir():
        if fd.is_symlink() and fd.exists():
            mine.add(os.readlink(fd))
    tables = [path.read_text().splitlines()[1:] for path in Path("/proc/self/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in mine]


@ranks(2, on=("host",), hosts="a", pool="one host")
def test_one_host_opens_no_port(rank):
    run_and_check(rank, [Operation("all_reduce", 1001)])
    assert not listening_ports()


@ranks(2, on=("host",), hosts="ab")
def test_groups_share_one_port(rank):
    rank.comm.barrier()
    ports = listening_ports()
    for comm in (rank.init("second"), rank.group("third")):
        comm.barrier()
    assert len(ports) == 1
    assert listening_ports() == ports


@ranks(4, hosts="aaba")
def test_uneven_hosts(rank):
    operations = [
        Operation(kind, count, "bfloat16", "avg", root=2, in_place=count > 9)
        for kind in KINDS
        for count in (9, 700_001)
    ]
    run_and_check(rank, operations)


@ranks(2, hosts="ab")
def test_two_roots_are_told(rank):
    """Neither needs any data of the other."""
    x = ones(rank)
    with fails(Status.MISMATCH, "ranks disagree on .*root [01].*root [01]"):
        rank.comm.broadcast(x.array, root=rank.index, stream=NO_STREAM)


@ranks(4, hosts="aabb", ends={3: KILLED}, mps=False)
def test_a_death_is_named_on_every_host(rank):
    x = ones(rank)
    rank.comm.barrier()
    rank.meet()
    if rank.index == 3:
        die()
    with fails(Status.PEER, "rank 3 died"):
        rank.comm.all_reduce(x.array, stream=NO_STREAM)


@ranks(2, on=("host",), hosts="ab", ends={0: 0})
def test_a_small_send_outlives_its_process(rank):
    x = np.full(4, rank.index + 1)
    comm, pids = rank.comm, rank.pids()
    if rank.index == 0:
        comm.send(x, 1)
        return
    while Path(f"/proc/{pids[0]}/fd/0").exists():
        time.sleep(0.01)
    comm.recv(x, 0)
    assert list(x) == [1] * 4


@ranks(2, on=("host",), hosts="ab")
def test_closing_cancels_what_a_departed_rank_never_joined(rank):
    comm = rank.group("brief", (0, 1))
    if rank.index == 0:
        work = comm.all_reduce(np.ones(4), async_op=True)
    rank.meet()
    comm.close()
    if rank.index == 0:
        with fails(Status.CLOSED, "cancelled, because rank 0 closed"):
            work.wait()


@ranks(3, on=("host",), hosts="aab")
def test_a_rank_that_finished_and_closed_is_not_blamed_for_a_slow_one(rank):
    comm, x, pids = rank.group("brief", range(3)), np.ones(4), rank.pids()
    comm.barrier()
    if rank.index < 2:
        work = comm.all_reduce(x, async_op=True)
        rank.meet()
        work.wait()
    else:
        rank.meet()
        time.sleep(0.5)  # Their host's sum is sent by now.
        with frozen(pids[0]):
            comm.all_reduce(x)
            comm.close()
            time.sleep(2.5)
    assert list(x) == [3] * 4


@ranks(4, on=("host",), hosts="aabb", ends={3: KILLED})
def test_a_death_is_named_to_a_rank_that_waits_for_a_late_one(rank):
    rank.comm.barrier()
    rank.meet()
    if rank.index == 3:
        die()
    if rank.index == 1:
        with fails(Status.PEER, "rank 3 died"):
            rank.comm.all_reduce(np.ones(4))
        rank.post("named")
    else:
        rank.expect("named")


@ranks(4, on=("host",), hosts="aaab")
def test_a_late_rank_may_submit_and_close_at_once(rank):
    comm, x = rank.init("ordered", in_order=True), np.ones(4)
    time.sleep((0, 1, 1.5, 0)[rank.index])
    work = comm.all_reduce(x, async_op=True)
    if rank.index == 1:
        comm.close()
    work.wait()
    assert list(x) == [4] * 4


@ranks(2, on=DEVICES, hosts="ab")
def test_closing_finishes_what_a_peer_has_only_just_submitted(rank):
    comm, x = rank.group("brief", (0, 1)), ones(rank)
    if rank.index == 0:
        work = comm.all_reduce(x.array, async_op=True, stream=NO_STREAM)
        rank.expect("submitted")
        comm.close()
    else:
        time.sleep(0.5)
        with rank.stream.held():
            work = comm.all_reduce(x.array, async_op=True, stream=rank.stream)
            rank.post("submitted")
            time.sleep(0.3)
    work.wait(NO_STREAM)
    assert (x.read() == 2).all()


@ranks(2, on=DEVICES, hosts="ab")
def test_the_gpu_goes_on_while_a_waiting_thread_lacks_the_interpreter(rank):
    comm, x = rank.comm, ones(rank)

    def on_the_gpu():
        time.sleep(0.2 + 0.3 * rank.index)
        comm.all_reduce(x.array, key="gpu", stream=rank.stream)
        holding_the_lock = ctypes.PyDLL("libcuda.so.1")
        assert holding_the_lock.cuStreamSynchronize(ctypes.c_uint64(rank.stream.cuda_stream)) == 0

    if rank.index == 0:
        with beside(on_the_gpu):
            comm.all_reduce(np.ones(4), key="host")
    else:
        on_the_gpu()
        comm.all_reduce(np.ones(4), key="host")
    assert (x.read() == 2).all()


@ranks(2, on=DEVICES, hosts="ab")
def test_two_threads_on_one_stream_keep_their_data_apart(rank):
    """Small blocking calls reuse pinned memory, which their kernels fill."""
    comm, count = rank.comm, 40
    arrays = [rank.buffer(np.full(999, number, np.float32)) for number in range(count)]

    def reduce_every(step, first, **how):
        return [
            comm.all_reduce(arrays[number].array, key=str(number), stream=rank.stream, **how)
            for number in range(first, count, step)
        ]

    if rank.index == 0:
        with beside(lambda: reduce_every(2, 0)):
            reduce_every(2, 1)
    else:
        for work in reduce_every(1, 0, async_op=True):
            work.wait(NO_STREAM)
    rank.stream.synchronize()
    assert [set(x.read()) for x in arrays] == [{2 * number} for number in range(count)]


@ranks(2, on=("host",), hosts="ab")
def test_shrinking_is_refused(rank):
    with fails(Status.LIMIT, "spans hosts"):
        rank.comm.shrink()
    run_and_check(rank, [Operation("all_reduce", 1001)])


@pytest.mark.skipif(network.INSIDE not in os.environ, reason="needs tests/network.py and --netns")
@ranks(4, on=("host",), hosts="aabb", pool="partition")
def test_a_partition_is_named(rank):
    x = np.ones(1 << 20, np.float32)
    rank.comm.all_reduce(x)
    rank.meet()
    if rank.index == 0:
        network.lose(100)
        rank.cleanup.callback(network.lose, 0)
    rank.meet()
    began = time.monotonic()
    with fails(Status.PEER, "rank [0-3] died, exited or was cut off"):
        rank.comm.all_reduce(x)
    rank.report(f"named after {time.monotonic() - began:.1f} s")
    rank.meet()
