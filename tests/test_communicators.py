"""Making communicators, and what they count."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import dfccl
from harness import DEVICES, ranks, reference
from harness.operation import KINDS, Operation
from harness.rank import until
from harness.slab import Slab, run_and_check

SAMPLE = [Operation("all_reduce", 1001), Operation("all_reduce", 300_001)]


def members(rank, comm):
    """Return the world's ranks that a communicator holds, in its order."""
    mine, everyone = np.array([rank.index]), np.zeros(comm.size, int)
    comm.all_gather(mine, everyone)
    return everyone.tolist()


@ranks(5)
def test_split(rank):
    colors, orders = [7, 0, 7, None, 7], [1, 0, 1, 0, -5]
    child = rank.own(rank.comm.split(colors[rank.index], orders[rank.index]))
    if rank.index == 3:
        assert child is None
    else:
        expected = [1] if rank.index == 1 else [4, 0, 2]
        assert members(rank, child) == expected
        assert (child.rank, child.device) == (expected.index(rank.index), rank.device)
        run_and_check(rank, SAMPLE, child)
    assert rank.comm.split(-1) is None
    run_and_check(rank, SAMPLE)


@ranks(4)
def test_nested_split_outlives_its_parents(rank):
    child = rank.own(rank.comm.split(0, -rank.index))
    grandchild = rank.own(child.split(child.rank // 2))
    child.close()
    rank.comm.close()
    assert members(rank, grandchild) == ([3, 2] if rank.index >= 2 else [1, 0])
    run_and_check(rank, [Operation(kind, 300_001, root=1) for kind in KINDS], grandchild)


@ranks(2)
def test_init_reads_torchrun_variables(rank):
    variables = {
        "RANK": rank.index,
        "WORLD_SIZE": rank.size,
        "LOCAL_RANK": rank.index,
        "LOCAL_WORLD_SIZE": rank.size,
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": rank.directory.name,
    }
    for name, value in variables.items():
        rank.setenv(name, str(value))
    rank.comm = rank.own(dfccl.init())
    assert (rank.comm.rank, rank.comm.size, rank.comm.device) == (rank.index, 2, rank.device)
    run_and_check(rank, SAMPLE)


@ranks(1)
def test_two_ranks_in_one_process(rank):
    with ThreadPoolExecutor(2) as threads:
        comms = list(threads.map(lambda i: rank.init(rank=i, size=2), range(2)))
    chosen = [*SAMPLE, Operation("all_reduce", 1_100_001), Operation("shift", 50_001, root=1)]
    slabs = [Slab(rank, chosen, [comm] * len(chosen)) for comm in comms]
    for number in range(len(chosen)):
        with dfccl.batch():
            for slab in slabs:
                slab.submit(number, stream=rank.stream)
    rank.stream.synchronize()
    for slab in slabs:
        slab.check()


@ranks(2)
def test_threads_share_a_communicator(rank):
    slab = Slab(rank, [Operation("all_reduce", count) for count in (5, 1001, 90_001, 200_001) * 3])

    def run(number):
        slab.submit(number, keyed=True, stream=dfccl.NO_STREAM)

    with ThreadPoolExecutor(len(slab.numbers)) as threads:
        list(threads.map(run, slab.numbers[:: -1 if rank.index else 1]))
    slab.check()


@ranks(2, on=DEVICES)
def test_gpu_communicator_serves_host_memory_too(rank):
    slab = Slab(rank, SAMPLE[:1])
    sources = [reference.values("float64", 70_001, peer) for peer in range(rank.size)]
    x = sources[rank.index].copy()
    slab.submit(0, stream=rank.stream)
    rank.comm.all_reduce(x)
    rank.stream.synchronize()
    slab.check()
    reference.assert_same(x, reference.reduce(sources))


@ranks(3)
def test_ranks_may_disagree_on_priorities(rank):
    priorities = [-128, 0, 127]
    slab = Slab(rank, SAMPLE * 3)
    works = [
        work
        for n in slab.numbers
        for work in slab.start(n, stream=rank.stream, priority=priorities[(n + rank.index) % 3])
    ]
    for work in works:
        work.synchronize()
    slab.check()


@ranks(2, on=DEVICES)
def test_counters(rank):
    """Rank 0's operations all stall, and then only its daemon can finish them."""
    slab, before = Slab(rank, SAMPLE * 2), rank.comm.stats()
    if rank.index == 1:
        rank.expect("stalled")
    order = slab.numbers[:: -1 if rank.index else 1]
    works = [work for number in order for work in slab.start(number, stream=rank.stream)]
    rank.synchronize()
    rank.post("stalled")
    for work in works:
        until(work.done)
    slab.check()

    until(lambda: (stats := rank.comm.stats()).daemon_exits == stats.daemon_launches)
    after = rank.comm.stats()
    if rank.index == 0:
        assert after.preemptions > before.preemptions
        assert after.daemon_exits > before.daemon_exits


@ranks(2, on=("host",))
def test_counters_on_the_host(rank):
    slab = Slab(rank, SAMPLE * 2)
    if rank.index == 0:
        works = [work for number in slab.numbers for work in slab.start(number)]
        rank.post("submitted")
        for work in works:
            work.wait()
        assert rank.comm.stats().preemptions > 0
    else:
        rank.expect("submitted")
        for number in reversed(slab.numbers):
            slab.submit(number, keyed=True)
    slab.check()
    assert rank.comm.stats().daemon_launches == 0
