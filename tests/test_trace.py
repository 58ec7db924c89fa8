"""The timeline, as written on request and on failure."""

import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

import dfccl
from dfccl import NO_STREAM, Status
from harness import DEVICES, ranks
from harness.checks import Log, fails
from harness.memory import ones
from harness.mishaps import KILLED, die
from harness.reports import read_trace, status

LATE = 0.3  # Seconds.


def on_track(slices, rank, track):
    """A process keeps the operations of earlier tests too, whose groups have other names."""
    found = [s for s in slices if s.process.startswith(f"rank {rank} ") and s.track == track]
    return sorted(found, key=lambda s: s.start)


@ranks(2)
@pytest.mark.parametrize("by", ["write_trace", "status"])
def test_on_request(rank, by):
    comm, x, path = rank.group(by), ones(rank, 100_000), rank.directory / "trace.json"
    if rank.index == 0:
        work = comm.all_reduce(x.array, key="late", async_op=True, stream=NO_STREAM)
        rank.post("submitted")
        work.synchronize()
        comm.barrier(async_op=True)
    else:
        rank.expect("submitted")
        time.sleep(LATE)
        comm.all_reduce(x.array, key="late", stream=NO_STREAM)
    time.sleep(LATE)
    rank.meet()
    if rank.index == 0:
        if by == "status":
            assert status(os.getpid(), "--trace", path).returncode == 0
        else:
            dfccl.write_trace(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        slices = read_trace(path)
        late, preempted, pending, *_ = on_track(slices, 0, f'group "{by}"')
        theirs, *_ = on_track(slices, 1, f'group "{by}"')
        assert late.name == theirs.name == 'all_reduce "late"'
        assert late.args["arguments"].startswith("all_reduce of 100000 float32 with sum")
        assert late.start + LATE * 1e6 < theirs.start < late.end
        assert preempted.name == "preempted"
        assert late.start < preempted.start < theirs.start < preempted.end <= late.end + 1
        assert pending.name == "barrier #0 (pending)"
        wait = on_track(slices, 0, "thread waits")[-1]
        assert (wait.name, wait.end) == (f'wait for {late.name} of "{by}"', pytest.approx(late.end))
    rank.meet()


@ranks(2, on=DEVICES)
def test_the_wait_of_a_stream(rank):
    comm, x, path = rank.comm, ones(rank), rank.directory / f"trace {rank.index}"
    if rank.index == 1:
        rank.expect("waits")  # Where ranks take turns, a call that ends at once holds no stream.
    comm.all_reduce(x.array, key="blocking", stream=rank.stream)
    rank.post("waits")
    rank.stream.synchronize()
    dfccl.write_trace(path)
    wait = on_track(read_trace(path), 0, "stream waits")[-1]
    assert wait.name.startswith('wait for all_reduce "blocking"')
    rank.meet()


@ranks(1, on=("host",))
def test_only_the_latest_operations_are_kept(rank):
    comm, path = rank.comm, rank.directory / "trace.json"
    for _ in range(5000):
        comm.barrier()
    dfccl.write_trace(path)
    names = [s.name for s in read_trace(path) if s.args]
    assert names == [f"barrier #{i}" for i in range(5000 - 4096, 5000)]


@ranks(1, on=("host",))
def test_refusals(rank):
    with fails(Status.INVALID, "no communicator is open"):
        dfccl.write_trace(rank.directory / "trace.json")
    rank.comm.barrier()
    with fails(Status.SYSTEM, "missing/trace.json: no such file"):
        dfccl.write_trace(rank.directory / "missing" / "trace.json")
    rank.setenv("DFCCL_TRACE", str(rank.directory / "missing"))
    with fails(Status.INVALID, "DFCCL_TRACE .* must be off or a directory that exists"):
        rank.init("again")


# A process writes only so many traces, so these tests keep theirs to themselves.
@ranks(2, on=("host",), pool="death", ends={1: KILLED})
def test_a_failure_is_traced_with_the_dead_ranks_last_operations(rank):
    rank.setenv("DFCCL_TRACE", str(rank.directory))
    comm, log = rank.group("tp"), Log()
    comm.barrier(key="last")
    if rank.index == 1:
        die()
    with fails(Status.PEER, "rank 1 died"):
        comm.barrier()
    log.expect("wrote the timeline of its failure")
    [path] = rank.directory.glob("dfccl-trace-*.json")
    assert f'"{path}"' in log.text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    slices = [s for s in read_trace(path) if s.args]
    assert [s.name for s in on_track(slices, 1, 'group "tp"')] == ['barrier "last"']
    failed = on_track(slices, 0, 'group "tp"')[-1]
    assert failed.name == "barrier #0 (failed)"
    assert "rank 1 died" in failed.args["failure"]


@ranks(2, on=("host",), pool="many failures")
def test_which_failures_are_traced(rank):
    def close_early(comm):
        if rank.index == 0:
            with fails(Status.PEER, "rank 1 closed"):
                comm.barrier()

    here, log, counts = str(rank.directory), Log(), []
    cases = [("OFF", close_early), (here, dfccl.Communicator.abort), *[(here, close_early)] * 6]
    for number, (setting, cause) in enumerate(cases):
        rank.setenv("DFCCL_TRACE", setting)
        with rank.init(str(number)) as comm:
            cause(comm)
        rank.meet()
        counts.append(len(list(rank.directory.glob("dfccl-trace-*"))))
        rank.meet()
    assert counts == [0, 0, 1, 2, 3, 4, 4, 4]
    assert all(here in line for line in log.text().splitlines())


@pytest.mark.parametrize("backend", [pytest.param("host", marks=pytest.mark.host)])
def test_traces_go_to_the_temporary_directory_by_default(environment, tmp_path):
    del environment["DFCCL_TRACE"]
    example = Path(__file__).parent.parent / "examples" / "keep_training.py"
    subprocess.run(
        [sys.executable, example], env=environment | {"TMPDIR": tmp_path}, check=True, timeout=90
    )
    [path] = tmp_path.iterdir()
    assert len({s.process for s in read_trace(path)}) == 4


FORK = """
import multiprocessing, sys
import dfccl

def run(rank):
    with dfccl.init(rank=rank, size=24, rendezvous=sys.argv[1], device="cpu", timeout=60) as comm:
        comm.barrier()
        if rank == 0:
            dfccl.write_trace(f"{sys.argv[1]}/trace.json")
        comm.barrier()

for rank in range(24):
    multiprocessing.get_context("fork").Process(target=run, args=(rank,)).start()
"""


@pytest.mark.host
def test_ranks_that_were_forked_from_one_process_are_told_apart(tmp_path):
    subprocess.run([sys.executable, "-c", FORK, tmp_path], check=True, timeout=90)
    assert len({s.process for s in read_trace(tmp_path / "trace.json")}) == 24
