"""Seeded random programs, against the reference.

Ranks submit in orders of their own. A rank waits for operation i only once it has submitted all
of its operations up to i, so the lowest unfinished one can always finish: the waits form no cycle.
"""

import random
import threading

import numpy as np
import pytest

import dfccl
from harness import ranks, reference
from harness.operation import KINDS, Operation
from harness.rank import until
from harness.slab import Slab


def draw_operation(shared, own, size):
    """What ranks must agree on comes from the shared generator, and the rest from their own."""
    dtype = shared.choice(reference.DTYPES)
    item = np.dtype(dtype).itemsize
    nbytes = shared.choices([0, 40, 4000, 60_000, 400_000, 2_500_000], [1, 4, 6, 4, 3, 1])[0]
    return Operation(
        kind=shared.choice([*KINDS, "all_reduce", "barrier"]),
        count=shared.randint(nbytes // 2, nbytes) // item,
        dtype=dtype,
        op=shared.choice(reference.defined_ops(dtype)),
        root=shared.randrange(64) % size,
        awkward=shared.random() < 0.3,
        in_place=own.random() < 0.5,
        skew=tuple(own.choice([0, 0, item, own.randrange(16)]) for _ in range(2)),
    )


def draw_groups(rank, shared):
    """Return three ways to divide the ranks, each as this rank's communicator or None."""
    groups = [rank.comm]
    for _ in range(2):
        colors = [shared.choice([0, 0, 0, 1, 1, None]) for _ in range(rank.size)]
        orders = [shared.randrange(3) for _ in range(rank.size)]
        groups.append(rank.own(rank.comm.split(colors[rank.index], orders[rank.index])))
    return groups


def draw_order(own, numbers, queue_of):
    """Shuffle, but keep the order within each queue of operations that match by order."""
    reach = own.choice([2, 8, 1000])
    order = sorted(numbers, key=lambda number: number + own.uniform(0, reach))
    queues = {}
    for number in numbers:
        queues.setdefault(queue_of[number], []).append(number)
    return [queues[queue_of[number]].pop(0) for number in order]


def wait_somehow(work, own, streams):
    how = own.choice(["stream", "thread", "polling", "callback"])
    if how == "stream":
        work.wait(own.choice(streams))
    elif how == "thread":
        work.synchronize()
    elif how == "polling":
        until(work.done)
    else:
        called = threading.Event()
        work.add_done_callback(lambda _: called.set())
        called.wait()
        assert work.done()


def run_program(rank, groups, streams, seed, length):
    shared, own = random.Random(seed), random.Random(f"{seed} {rank.index}")
    comms = [shared.choice(groups) for _ in range(length)]
    operations = [draw_operation(shared, own, comm.size if comm else 1) for comm in comms]
    keyed = [shared.random() < 0.7 for _ in range(length)]
    slab = Slab(rank, operations, comms, seed)

    queue_of = [number if keyed[number] else comms[number] for number in range(length)]
    unsubmitted, pending = set(slab.numbers), []
    for number in draw_order(own, slab.numbers, queue_of):
        unsubmitted.remove(number)
        horizon = min(unsubmitted, default=length)
        works = slab.submit(
            number,
            keyed[number],
            async_op=number > horizon or own.random() < 0.6,
            stream=own.choice([*streams, dfccl.NO_STREAM]),
            priority=own.choice([0, 0, own.randint(-128, 127)]),
        )
        pending += [(number, work) for work in works]
        for entry in own.sample(pending, len(pending)):
            if entry[0] < horizon and (not unsubmitted or own.random() < 0.3):
                pending.remove(entry)
                wait_somehow(entry[1], own, streams)
                rank.progress()
    for stream in streams:
        stream.synchronize()
    slab.check()


@ranks(2, 3, 5)
@pytest.mark.parametrize("seed", [1, 2])
def test_random_programs(rank, seed):
    groups = draw_groups(rank, random.Random(f"groups {seed} {rank.size}"))
    streams = [rank.stream, rank.new_stream(), rank.new_stream()]
    for program in range(2 if rank.slow else 8):
        run_program(rank, groups, streams, f"{seed} {rank.size} {program}", length=24)
