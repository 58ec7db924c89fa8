"""Survivors form a new communicator, and learn where they all stand."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dfccl import NO_STREAM, Status
from harness import ranks
from harness.checks import fails
from harness.memory import ones
from harness.mishaps import KILLED, beside, die, freeze, frozen, kill
from harness.operation import Operation
from harness.slab import run_and_check

# Each kill costs a GPU test a new CUDA context.
CHEAP = ("host", "emulated")


def shrink(rank, comm, survivors):
    """Shrink, and check that the result has these of the old ranks and works."""
    began = time.monotonic()
    new = rank.own(comm.shrink())
    rank.report(f"shrank in {time.monotonic() - began:.2f} s")
    assert new.recovery.survivors == survivors
    assert (new.rank, new.size) == (survivors.index(comm.rank), len(survivors))
    assert new.device == comm.device
    run_and_check(rank, [Operation("all_reduce", 100_001), Operation("all_gather", 3)], new)
    return new


def lose(rank, comm, victim, x):
    """Kill a rank while the others wait for it."""
    comm.barrier()
    if comm.rank == victim:
        time.sleep(0.05)
        die()
    with fails(Status.PEER, rf"rank {victim} (\(global rank \d\) )?died"):
        comm.all_reduce(x.array, stream=NO_STREAM)
    return tuple(peer for peer in range(comm.size) if peer != victim)


@ranks(3, mps=False, ends={1: KILLED})
def test_after_a_kill(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.comm, ones(rank)
    recovery = shrink(rank, comm, lose(rank, comm, 1, x)).recovery
    assert (recovery.submitted, recovery.completed, recovery.last) == (2, 1, "collective number 0")
    with fails(Status.CLOSED, "closed"):
        comm.shrink()


@ranks(3, mps=False, ends={0: KILLED})
def test_after_rank_0_is_killed_while_streams_wait(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.comm, ones(rank, 1_100_001)
    if rank.index == 0:
        rank.meet()
        die()
    work = comm.all_reduce(x.array, async_op=True, stream=rank.stream)
    if rank.device is not None:
        work.wait(rank.stream)
    rank.meet()
    rank.stream.synchronize()
    with fails(Status.PEER, "rank 0 died"):
        work.synchronize()
    assert shrink(rank, comm, (1, 2)).recovery.last == ""


@ranks(4, on=CHEAP, ends={0: KILLED, 1: KILLED, 3: KILLED})
def test_again_and_again_down_to_one_rank(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.comm, ones(rank)
    for victim in (1, 0, 1):
        comm = shrink(rank, comm, lose(rank, comm, victim, x))
    assert (rank.index, comm.size) == (2, 1)


def kill_during_shrink(rank, victim, stage):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, pids = rank.comm, rank.pids()
    survivors = tuple(peer for peer in range(rank.size) if peer != victim)
    if rank.index == victim:
        comm.shrink()
        pytest.fail("it shrank without the others")
    with fails(Status.PEER, f"rank {victim} shrank"):
        comm.barrier()
    if rank.index != 1:
        shrink(rank, comm, survivors)
        return
    time.sleep(0.2)
    # A rank that has only just frozen counts as a member, and is then missing from the meeting.
    freeze(pids[victim])

    def finish_it_off():
        time.sleep(0.4 * (stage == "meeting"))
        kill(pids[victim])

    if stage == "gathering":
        finish_it_off()
        shrink(rank, comm, survivors)
    else:
        with beside(finish_it_off):
            shrink(rank, comm, survivors)


@ranks(3, on=CHEAP, ends={0: KILLED})
@pytest.mark.parametrize("stage", ["gathering", "meeting"])
def test_rank_0_is_killed_during_shrink(rank, stage):
    kill_during_shrink(rank, 0, stage)


@ranks(3, mps=False, ends={2: KILLED})
def test_another_rank_is_killed_during_shrink(rank):
    kill_during_shrink(rank, 2, "meeting")


@ranks(3, mps=False)
def test_a_frozen_rank_is_left_out_and_told_so(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x, pids = rank.impatient(2), ones(rank), rank.pids()

    def survive():
        with fails(Status.TIMEOUT, r"rank 1 \(not responding"):
            comm.all_reduce(x.array, stream=NO_STREAM)
        shrink(rank, comm, (0, 2))

    if rank.index == 0:
        with frozen(pids[1]):
            rank.post("frozen")
            survive()
        rank.post("resumed")
    elif rank.index == 2:
        rank.expect("frozen")
        survive()
    else:
        rank.expect("resumed")
        with fails(Status.TIMEOUT, r"rank 1 came too late: ranks \[0 2\] have shrunk"):
            comm.shrink()


@ranks(3)
@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("last", ["collective number 4", 'the collective with key "b"'])
def test_recovery_says_where_to_go_on_from(rank, in_order, last):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    comm, x = rank.init(in_order=in_order), ones(rank)
    for key in [None, None, "a", None, None, None] + ["b"] * ("key" in last):
        comm.all_reduce(x.array, key=key, stream=NO_STREAM)
    # Neither a transfer nor a collective that a survivor lacks may count.
    if rank.index < 2:
        (comm.send, comm.recv)[rank.index](x.array, 1 - rank.index, stream=NO_STREAM)
        for key in ["pending"] + [None] * (2 - rank.index):
            comm.all_reduce(x.array, key=key, async_op=True, stream=rank.stream)
    rank.meet()
    if rank.index == 2:
        comm.close()
        return
    recovery = shrink(rank, comm, (0, 1)).recovery
    counts = [(7 - rank.index, 5), (0, 0)][:: -1 if in_order and rank.device is not None else 1]
    assert recovery == ((0, 1), *counts[0], *counts[1], last)


@ranks(2, on=("host",))
def test_shrinking_with_every_rank_alive_leaks_nothing(rank):
    comm, counts = rank.comm, []
    for _ in range(20):
        comm = rank.own(comm.shrink())
        assert comm.recovery.survivors == (0, 1)
        counts.append(len(os.listdir("/proc/self/fd")))
    assert min(counts[10:]) <= min(counts[:10])


@pytest.mark.parametrize("backend", [pytest.param("host", marks=pytest.mark.host)])
def test_the_example_keeps_training(environment):
    command = [sys.executable, Path(__file__).parent.parent / "examples" / "keep_training.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
    assert "rank 2 died" in done.stdout
    assert "ranks (0, 1, 3) go on from step 10" in done.stdout
    for rank in (0, 1, 3):
        assert re.search(
            rf"rank {rank} finished with the weights \[-?0. +1. +2. .* 7.\]", done.stdout
        )
