"""Every kind of operation, at sizes that reach every path."""

import itertools

import numpy as np

from harness import cuda, ranks, reference
from harness.operation import KINDS, Operation
from harness.slab import run_and_check

KIB, MIB = 1 << 10, 1 << 20
# In place or not, and the misalignment of each buffer: none, an element, a byte.
LAYOUTS = list(itertools.product([(0, 0), (4, 8), (1, 3)], [False, True]))


def count_for(kind, size, sent):
    """Return an odd count of float32 with which the busiest rank sends about so many bytes."""
    peers = max(size - 1, 1)
    pieces = {"all_reduce": size, "reduce": size, "broadcast": peers, "shift": peers}.get(kind, 1)
    return sent // peers * pieces // 4 | 1


def operations(rank, kind, counts, layouts):
    """Return each count in some layouts. They take turns, so a few counts meet them all."""
    turn = itertools.count(KINDS.index(kind) + rank.size)
    return [
        Operation(kind, count, root=i % rank.size, skew=skew, in_place=in_place)
        for count in counts
        for i in itertools.islice(turn, layouts)
        for skew, in_place in [LAYOUTS[i % len(LAYOUTS)]]
    ]


@ranks(1, 2, 3, 5, 8)
def test_small(rank):
    """On a GPU these take one hop."""
    layouts = 2 if rank.slow and rank.size > 3 else len(LAYOUTS)
    counts = [0, 1, 1024, 5003]
    run_and_check(rank, [o for kind in KINDS for o in operations(rank, kind, counts, layouts)])


@ranks(1, 2, 3, 5, 8)
def test_medium(rank):
    """On a GPU these take one round of staging, or two hops for the first all-reduce."""
    layouts = (1 if rank.size > 3 else 2) if rank.slow else len(LAYOUTS)
    chosen = operations(rank, "all_reduce", [(300 * KIB // 4) | 1, 150_001], len(LAYOUTS))
    for kind in KINDS[1:]:
        chosen += operations(rank, kind, [count_for(kind, rank.size, 300 * KIB)], layouts)
    run_and_check(rank, chosen)


@ranks(1, 2, 3, 5, 8)
def test_large(rank):
    """On a GPU these wait behind a gate, and take three rounds of staging or more."""
    sent = 2 * MIB + 40 * KIB
    if rank.backend == "gpu":
        lanes = min(48, cuda.multiprocessors(rank.device) * 8 // 11 // rank.size)
        sent = max(sent, lanes * 270 * KIB)
    for kind in KINDS:
        counts = [count_for(kind, rank.size, sent)]
        run_and_check(rank, operations(rank, kind, counts, 1 if rank.slow else 2))


@ranks(16, on=("host", "gpu"))
def test_sixteen_ranks(rank):
    run_and_check(rank, [Operation("all_reduce", 101), Operation("all_reduce", 200_003)])


@ranks(3)
def test_barrier_waits_for_the_last_rank(rank):
    on_device, last = rank.device is not None, rank.size - 1
    comm = rank.comm
    if rank.index == last:
        rank.meet()
        comm.barrier(device=on_device, stream=rank.stream)
        rank.stream.synchronize()
    else:
        work = comm.barrier(device=on_device, async_op=True, stream=rank.stream)
        rank.stream.synchronize()
        assert not work.done()
        rank.meet()
        work.synchronize()
        assert work.done()


@ranks(2, on=("host", "gpu"), mps=True, patience=30)
def test_count_beyond_32_bit_indices(rank):
    count, stride = 2**31 + 4099, 256 * reference.PERIOD
    sources = [reference.values("uint8", stride, seed) for seed in range(rank.size)]
    expected, guard = reference.reduce(sources), np.full(256, 0x5A, np.uint8)
    memory = rank.allocate(count + guard.size)
    memory.write(guard, count)
    for at in range(0, count, stride):
        memory.write(sources[rank.index][: count - at], at)
        rank.progress()

    rank.comm.all_reduce(memory.view("uint8", count), stream=rank.stream)
    rank.stream.synchronize()

    for at in range(0, count, stride):
        part = expected[: count - at]
        reference.assert_same(memory.read("uint8", part.size, at), part, f"from {at}")
        rank.progress()
    reference.assert_same(memory.read("uint8", guard.size, count), guard, "the guard")
