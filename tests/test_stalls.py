"""A stall is logged with the ranks that cause it, and fails nothing before the timeout."""

import time

from dfccl import NO_STREAM, Status
from harness import ranks
from harness.checks import Log, fails
from harness.memory import ones
from harness.mishaps import frozen

SILENT = r"not submitted by rank 1 \(not responding for \d+s\)"


@ranks(2, mps=False)
def test_a_frozen_rank_is_logged_and_may_resume(rank):
    comm, x, log, pids = rank.comm, ones(rank), Log(), rank.pids()
    if rank.index == 0:
        with frozen(pids[1]):
            began = time.monotonic()
            work = comm.all_reduce(x.array, async_op=True, stream=rank.stream)
            log.expect(f'rank 0 has waited .* in group "world" for collective number 0 .*{SILENT}')
            rank.report(f"logged in {time.monotonic() - began:.2f} s")
        rank.post("resumed")
        work.synchronize()
    else:
        rank.expect("resumed")
        comm.all_reduce(x.array, stream=NO_STREAM)
    assert list(x.read()) == [2] * 4


@ranks(2, mps=False)
def test_a_frozen_rank_is_named_at_the_timeout(rank):
    comm, x, pids = rank.impatient(2), ones(rank), rank.pids()
    if rank.index == 1:
        rank.expect("resumed")
        with fails(Status.TIMEOUT, SILENT):
            comm.all_reduce(x.array, stream=NO_STREAM)
        return
    with frozen(pids[1]), fails(Status.TIMEOUT, f"rank 0 timed out after .*{SILENT}"):
        comm.all_reduce(x.array, stream=NO_STREAM)
    rank.post("resumed")


@ranks(2, on=("host",))
def test_a_rank_that_froze_after_it_submitted_is_named(rank):
    comm, x, log, pids = rank.comm, ones(rank, 4_000_000), Log(), rank.pids()
    if rank.index == 1:
        work = comm.all_reduce(x.array, async_op=True)
        rank.post("submitted")
    else:
        rank.expect("submitted")
        with frozen(pids[1]):
            work = comm.all_reduce(x.array, async_op=True)
            log.expect(r"(not finished|not yet started) by (rank 0, )?rank 1 \(not responding")
    work.synchronize()
    assert set(x.read()) == {2}


@ranks(3, on=("host", "emulated"))
def test_a_long_stall_logs_who_is_late_and_why(rank):
    """The first line comes at a quarter of the timeout."""
    rank.setenv("DFCCL_TIMEOUT", "8")
    rank.comm = rank.init(timeout=None)
    near, far = rank.group("near", (0, 1)), rank.group("far", (1, 2))
    x, log = ones(rank), Log()
    if rank.index == 0:
        work = near.all_reduce(x.array, async_op=True, stream=rank.stream)
        log.expect(
            'rank 0 has waited .* in group "near" for collective number 0 .*: not submitted by '
            'rank 1\nIn turn:\n  rank 1 waits in .* of group "far", which rank 2 has not submitted'
        )
        rank.post("logged")
        work.synchronize()
        assert list(x.read()) == [3] * 4
    else:
        if rank.index == 2:
            rank.expect("logged")
        for comm in filter(None, (far, near)):
            comm.all_reduce(x.array, stream=NO_STREAM)
    assert "not responding" not in log.text()
    assert "deadlock" not in log.text()
