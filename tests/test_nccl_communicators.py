"""Making and ending NCCL's communicators, and their failures, through the drop-in."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import byref, c_int, c_uint64

import numpy as np

from harness import DEVICES, cuda, nccl, ranks
from harness.checks import Log
from harness.mishaps import KILLED, die
from harness.nccl import (
    IN_PROGRESS,
    INVALID_ARGUMENT,
    INVALID_USAGE,
    REMOTE_ERROR,
    ask,
    call,
    fails,
    group,
    own,
    sum_of,
)

SHRINK_ABORT = 1


def place(comm):
    return ask("CommUserRank", comm), ask("CommCount", comm)


def shrink(rank, comm, excluded, flags=0):
    child = own(rank)
    call("CommShrink", comm, (c_int * 1)(excluded), 1, byref(child), None, flags)
    return child


@ranks(2)
def test_ways_to_start(rank):
    ids = (nccl.UniqueId * 2)(*(nccl.share_id(rank, f"scalable {i}", maker=i) for i in range(2)))
    scalable, named = own(rank), own(rank)
    call("CommInitRankScalable", byref(scalable), 2, rank.index, 2, ids, nccl.config())
    named_id, config = nccl.share_id(rank, "named"), nccl.config(name=b"tp")
    call("CommInitRankConfig", byref(named), 2, named_id, rank.index, config)
    for comm in (scalable, named, nccl.init(rank, maker=1)):
        assert place(comm) == (rank.index, 2)
        assert ask("CommCuDevice", comm) == (-2 if rank.device is None else rank.device)
        assert sum_of(rank, comm, 1 + rank.index) == 3
    properties = (c_int * 36)(144, 0, nccl.MAGIC, 23203, *[7] * 32)
    call("CommQueryProperties", named, properties)
    assert (properties[4:6], properties[8:10]) == ([rank.index, 2], [0, 0])
    with fails(INVALID_USAGE, 'in group "tp", ranks disagree'):
        nccl.all_reduce(rank, named, 1, 4 + rank.index)
        nccl.await_failure(named)
    call("CommAbort", named)


@ranks(3, on=("host",), hosts="abc")
def test_the_maker_of_an_id_need_not_be_a_rank(rank):
    shared = nccl.share_id(rank, maker=2)
    if rank.index < 2:
        call("CommInitRank", byref(comm := own(rank)), 2, shared, rank.index)
        assert sum_of(rank, comm, 1) == 2
    rank.meet()
    with fails(REMOTE_ERROR, "it has been used, the process that issued it has ended"):
        call("CommInitRank", byref(comm := own(rank)), 3, shared, rank.index)
    assert comm.value == 0


@ranks(1, on=("host",))
def test_bad_starts(rank):
    comm, shared = own(rank), nccl.share_id(rank)
    with fails(INVALID_ARGUMENT, "not from dfccl's ncclGetUniqueId"):
        call("CommInitRank", byref(comm), 1, nccl.UniqueId(b"\x01" * 128), 0)
    with fails(INVALID_ARGUMENT, "not set from its initializer"):
        call("CommInitRankConfig", byref(comm), 1, shared, 0, byref(nccl.Config()))
    with fails(INVALID_ARGUMENT, "there is no GPU 0"):
        call("CommInitAll", (c_uint64 * 2)(), 2, None)
    with fails(INVALID_ARGUMENT, "rank -1 is not one of 2"), group():
        call("CommInitRank", byref(comm), 2, shared, 1)
        call("CommInitRank", byref(own(rank)), 2, shared, -1)
    assert comm.value == 0


def drive(rank, comms):
    streams = [rank.new_stream() for _ in comms]
    for count in (4, 40_000):
        with group():
            sums = [nccl.all_reduce(rank, c, i, count, streams[i]) for i, c in enumerate(comms)]
        rank.synchronize()
        assert all((x.read() == sum(range(len(comms)))).all() for x in sums)


@ranks(1)
def test_one_thread_drives_several_ranks(rank):
    shared, comms, children = nccl.share_id(rank), *([own(rank) for _ in range(3)] for _ in "ab")
    with group():
        for index, comm in enumerate(comms):
            call("CommInitRank", byref(comm), 3, shared, index)
    drive(rank, comms)
    with group():
        for index, comm in enumerate(comms):
            call("CommSplit", comm, 0 if index else -1, -index, byref(children[index]), None)
    assert [child.value and place(child) for child in children] == [0, (1, 2), (0, 2)]
    drive(rank, children[1:])
    with group():
        for comm in comms:
            call("CommFinalize", comm)


@ranks(1, on=DEVICES, env={"CUDA_EMULATOR_DEVICES": "2"})
def test_init_all(rank):
    rank.setenv("NCCL_SOCKET_IFNAME", "lo")
    devices, comms = [(rank.device + i) % cuda.device_count() for i in (1, 0)], (c_uint64 * 2)()
    call("CommInitAll", comms, 2, (c_int * 2)(*devices))
    assert [ask("CommCuDevice", comm) for comm in comms] == devices
    buffers = []
    with group():
        for comm, device in zip(comms, devices, strict=True):
            cuda.use(device)
            buffers.append(x := cuda.get("cuMemAlloc_v2", 4))
            cuda.call("cuMemcpyHtoD_v2", x, byref(c_int(5)), 4)
            call("AllReduce", x, x, 1, nccl.TYPES.index("int32"), nccl.SUM, comm, 0)
    for device, x in zip(devices, buffers, strict=True):
        cuda.use(device)
        assert cuda.get("cuMemcpyDtoH_v2", x, 4, kind=c_int) == 10
    # Aborting the first rank must not wait for the stream that the second one holds.
    call("AllReduce", x, x, 1, nccl.FLOAT32, nccl.SUM, comms[1], 0)
    for comm in comms:
        call("CommAbort", comm)
    for x in buffers:
        cuda.call("cuMemFree_v2", x)


@ranks(2)
def test_without_blocking(rank):
    comm, child, shared = own(rank), own(rank), nccl.share_id(rank)

    def rank_0_first(step, name, *arguments):
        if rank.index == 1:
            rank.expect(step)
        assert call(name, *arguments) == IN_PROGRESS
        if rank.index == 0:
            assert ask("CommGetAsyncError", comm) == IN_PROGRESS
            rank.post(step)
        nccl.settle(comm)

    rank_0_first("init", "CommInitRankConfig", byref(comm), 2, shared, rank.index, nccl.config(0))
    rank_0_first("split", "CommSplit", comm, 5, -rank.index, byref(child), None)
    assert place(child) == (1 - rank.index, 2)
    assert sum_of(rank, child, 1) == 2
    if rank.device is not None:
        if rank.index == 1:
            rank.expect("finalize")
        x = nccl.all_reduce(rank, comm, 1)
        rank_0_first("finalize", "CommFinalize", comm)
        rank.stream.synchronize()
        assert list(x.read()) == [2] * 4


@ranks(1)
def test_abort_ends_a_start_up(rank):
    comm = own(rank)
    call("CommInitRankConfig", byref(comm), 2, nccl.share_id(rank), 0, nccl.config(0))
    call("CommAbort", comm)
    with fails(INVALID_USAGE, "closed"):
        ask("CommCount", comm)

    def abort():
        nccl.until(lambda: blocked.value)
        time.sleep(0.1)
        call("CommAbort", blocked)

    blocked = own(rank)
    (watchdog := threading.Thread(target=abort)).start()
    with fails(INVALID_USAGE, "aborted during its start-up|closed"):
        call("CommInitRank", byref(blocked), 2, nccl.new_id(), 1)
    watchdog.join()


@ranks(3, hosts="aba")
def test_shrink_leaves_the_parent_usable(rank):
    comm = nccl.init(rank)
    for excluded in (0, 1, 0):
        if rank.index != excluded:
            child = shrink(rank, comm, excluded)
            assert place(child) == (rank.index - (rank.index > excluded), 2)
            assert sum_of(rank, child, rank.index) == 3 - excluded
    with fails(INVALID_ARGUMENT, "excludes itself"):
        shrink(rank, comm, rank.index)
    assert sum_of(rank, comm, 1) == 3


@ranks(3, ends={1: KILLED}, mps=False)
def test_survivors_name_a_killed_rank_and_shrink(rank):
    comm = nccl.init(rank)
    rank.meet()
    if rank.index == 1:
        die()
    with fails(REMOTE_ERROR, "rank 1 died or exited"):
        nccl.all_reduce(rank, comm, 1)
        nccl.await_failure(comm)
    assert b"rank 1 died or exited" in nccl.library().ncclGetLastError(None)
    with fails(REMOTE_ERROR, "rank 1 died or exited before it joined"):
        shrink(rank, comm, 2 - rank.index)
    child = shrink(rank, comm, 1, SHRINK_ABORT)
    assert ask("CommGetAsyncError", comm) == 0
    assert sum_of(rank, child, rank.index) == 2


@ranks(2, on=DEVICES)
def test_a_stream_is_held_until_the_abort(rank):
    for ending in ("CommAbort", "CommRevoke", "CommDestroy"):
        comm, log = nccl.init(rank, ending), Log()
        if rank.index == 1:
            rank.expect(ending)
        with fails(INVALID_USAGE, "ranks disagree on collective number 0: rank 0 passed .* of 4 "):
            nccl.all_reduce(rank, comm, 1, 4 + rank.index)
            rank.post(ending)
            nccl.await_failure(comm)
        if rank.index == 0:
            log.expect("ranks disagree.*\n.*held until the program aborts")
            with fails(INVALID_USAGE, "ranks disagree"), group():
                for _ in range(2):
                    call("Recv", 0, 0, nccl.FLOAT32, 1, comm, rank.stream.cuda_stream)
            time.sleep(0.1)
            assert not rank.stream.is_idle()
        call(ending, comm, 0)
        rank.stream.synchronize()


@ranks(2, on=DEVICES, env={"DFCCL_ON_ERROR": "exit"}, ends={0: 1}, says="ending the", mps=False)
def test_the_process_may_end_instead(rank):
    comm = nccl.init(rank)
    if rank.index == 0:
        nccl.all_reduce(rank, comm, 1)
        rank.post("submitted")
        rank.stream.synchronize()
    rank.expect("submitted")
    call("CommAbort", comm)


@ranks(2, on=DEVICES)
def test_opposite_orders_on_one_stream_are_named(rank):
    comms = [nccl.init(rank, name) for name in "ab"][:: -1 if rank.index else 1]
    rank.meet()
    for comm in comms:
        nccl.all_reduce(rank, comm, 1)
    with fails(INVALID_USAGE, "deadlock:\n.*has a stream waiting in"):
        nccl.await_failure(comms[0])
    rank.meet()
    for comm in comms:
        call("CommAbort", comm)
    rank.stream.synchronize()


@ranks(2, on=DEVICES)
def test_opposite_orders_on_two_streams_finish(rank):
    pairs = [(nccl.init(rank, name), rank.new_stream()) for name in "ab"]
    order = pairs[:: -1 if rank.index else 1]
    sums = [nccl.all_reduce(rank, comm, 1, 40_000, stream) for comm, stream in order]
    rank.synchronize()
    assert all((x.read() == 2).all() for x in sums)


@ranks(2, on=("emulated",))
def test_a_device_sync_between_opposite_orders_is_logged(rank):
    pairs, log = [(nccl.init(rank, name), rank.new_stream()) for name in "ab"], Log()
    comm, stream = pairs[rank.index]
    nccl.all_reduce(rank, comm, 1, stream=stream)

    def watch():
        log.expect("possible deadlock:(.*\\n)*.*none is set")
        rank.meet()
        call("CommAbort", comm)

    (watchdog := threading.Thread(target=watch)).start()
    rank.synchronize()
    watchdog.join()


@ranks(2)
def test_a_peer_that_has_finished_may_abort(rank):
    comm = nccl.init(rank)
    assert sum_of(rank, comm, 1) == 2
    rank.meet()
    if rank.index == 1:
        call("CommAbort", comm)
    rank.meet()
    if rank.index == 0:
        assert ask("CommGetAsyncError", comm) == 0
        with fails(REMOTE_ERROR, "rank 1 closed the communicator before it finished"):
            nccl.all_reduce(rank, comm, 1)
            nccl.await_failure(comm)
        assert ask("CommGetAsyncError", comm) == REMOTE_ERROR
        call("CommAbort", comm)


def finish(rank, comm):
    """Wait for the stream as a program that watches for failures does."""
    if rank.device is not None:
        nccl.until(lambda: rank.stream.is_idle() or ask("CommGetAsyncError", comm))
    nccl.settle(comm)


@ranks(3, on=DEVICES, hosts="aab")
def test_an_abort_spares_the_peers_that_are_still_finishing(rank):
    for number in range(4):
        comm, x = nccl.init(rank, f"{number}"), rank.buffer(np.ones(200_000, np.float32))
        stream = rank.stream.cuda_stream
        call("AllReduce", x.address, x.address, 200_000, nccl.FLOAT32, nccl.SUM, comm, stream)
        finish(rank, comm)
        call("CommAbort", comm)
        assert (x.read() == 3).all()


@ranks(2)
def test_a_small_send_outlasts_its_senders_abort(rank):
    comm, x = nccl.init(rank), rank.buffer(np.full(4, rank.index, np.float32))
    if rank.index == 0:
        rank.expect("aborted")
    name = "Send" if rank.index else "Recv"
    call(name, x.address, 4, nccl.FLOAT32, 1 - rank.index, comm, rank.stream.cuda_stream)
    finish(rank, comm)
    call("CommAbort", comm)
    rank.post("aborted")
    assert list(x.read()) == [1] * 4


@ranks(2, hosts="ab")
def test_an_idle_rank_that_revokes_is_missed(rank):
    comm = nccl.init(rank)
    if rank.index == 1:
        call("CommRevoke", comm, 0)
        with fails(INVALID_USAGE, "rank 1 aborted the communicator"):
            nccl.all_reduce(rank, comm, 1)
    else:
        with fails(REMOTE_ERROR, "rank 1 closed the communicator before it finished"):
            nccl.all_reduce(rank, comm, 1)
            nccl.await_failure(comm)
    rank.meet()
    call("CommAbort", comm)


@ranks(2, on=DEVICES)
def test_an_abort_with_work_pending_fails_every_rank(rank):
    comm = nccl.init(rank)
    if rank.index == 1:
        nccl.all_reduce(rank, comm, 1)
        call("CommAbort", comm)
    rank.meet()
    if rank.index == 0:
        with fails(REMOTE_ERROR, "rank 1 aborted the communicator"):
            nccl.all_reduce(rank, comm, 1)
            nccl.await_failure(comm)


@ranks(2)
def test_a_rank_with_no_color_may_abort(rank):
    for number in range(4):
        comm, child = nccl.init(rank, f"{number}"), own(rank)
        time.sleep(0.05 * rank.index)
        call("CommSplit", comm, -rank.index, 0, byref(child), None)
        call("CommAbort", comm)
        assert (child.value and place(child)) == (0 if rank.index else (0, 1))


@ranks(2, ends={1: KILLED}, mps=False)
def test_a_split_names_a_rank_that_dies_halfway(rank):
    comm, child = own(rank), own(rank)
    call("CommInitRankConfig", byref(comm), 2, nccl.share_id(rank), rank.index, nccl.config(0))
    nccl.settle(comm)
    rank.meet()
    if rank.index == 0:
        rank.expect("dying")
        time.sleep(0.02)
    call("CommSplit", comm, 0, 0, byref(child), None)
    if rank.index == 1:
        time.sleep(0.05)
        rank.post("dying")
        die()
    for asked in (comm, child):
        with fails(REMOTE_ERROR, "rank 1 died or exited"):
            nccl.settle(asked)


@ranks(2, on=DEVICES)
def test_finalize_covers_the_operations_of_its_group(rank):
    comm = nccl.init(rank)
    if rank.index == 1:
        rank.expect("polled")
        time.sleep(0.3)
        rank.post("late")
        assert sum_of(rank, comm, 1) == 2
        return
    with group():
        x = nccl.all_reduce(rank, comm, 1)
        call("CommFinalize", comm)
        assert ask("CommGetAsyncError", comm) == 0  # As a watchdog may, at any time.
        rank.post("polled")
    assert (rank.directory / "late").exists()
    rank.stream.synchronize()
    assert list(x.read()) == [2] * 4


@ranks(1, on=("emulated",), env={"CUDA_EMULATOR_DEVICES": "2"})
def test_a_destroy_does_not_wait_for_another_threads_rank(rank):
    rank.setenv("NCCL_SOCKET_IFNAME", "lo")
    world, doomed = (c_uint64 * 2)(), (c_uint64 * 2)()
    call("CommInitAll", world, 2, None)
    places = {}
    for device in (1, 0):
        cuda.use(device)
        places[device] = cuda.get("cuMemAlloc_v2", 4), cuda.Stream()

    def work(device):
        cuda.use(device)
        x, stream = places[device]
        if device == 0:
            call("CommDestroy", doomed[0])
        call("AllReduce", x, x, 1, nccl.FLOAT32, nccl.SUM, world[device], stream.cuda_stream)
        stream.synchronize()

    with ThreadPoolExecutor(2) as threads, ExitStack() as ending:
        for comm in world:
            ending.callback(call, "CommAbort", comm)
        for _ in range(8):
            call("CommInitAll", doomed, 2, None)
            call("CommDestroy", doomed[1])
            with rank.stream.held():  # Rank 1 submits while rank 0 is in its first free.
                works = [threads.submit(work, 0)]
                time.sleep(0.05)
                works.append(threads.submit(work, 1))
                time.sleep(0.05)
            for each in works:
                each.result(timeout=10)
            rank.progress()


@ranks(1, on=("host",))
def test_a_timeout_is_the_users_to_set(rank):
    rank.setenv("DFCCL_TIMEOUT", "0.3")
    with fails(REMOTE_ERROR, "rank 1 never arrived at the ticket from 127.0.0.1.*timed out"):
        call("CommInitRank", byref(own(rank)), 2, nccl.share_id(rank), 0)
