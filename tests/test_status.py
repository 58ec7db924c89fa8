"""`dfccl status` on live jobs, and names that try to be more than text."""

import json
import os
import re
import subprocess
import sys

import pytest

import dfccl
from dfccl import NO_STREAM, Status
from harness import ranks
from harness.checks import Log, fails
from harness.memory import ones
from harness.mishaps import KILLED, frozen, kill, spare_thread
from harness.reports import job_of, read_trace, status

SUM = r"\(all_reduce of 4 float32 with sum on the (host|GPU)\)"


def job_in(pid, *states):
    """Wait until the ranks are in these states. A rank's board lags it by up to 100 ms."""
    while True:
        job = job_of(pid)
        if tuple(rank["state"] for rank in job["ranks"]) == states:
            return job


@ranks(3)
def test_a_chain_of_waits(rank):
    near, far = rank.group("near", (0, 1)), rank.group("far", (1, 2))
    x, pids = ones(rank), rank.pids()
    if rank.index == 2:
        job = job_in(pids[0], "waiting", "waiting", "running")
        assert [(r["rank"], r["pid"], r["waits_for"], r["holds_up"]) for r in job["ranks"]] == [
            (0, pids[0], [1], []),
            (1, pids[1], [2], [0]),
            (2, pids[2], [], [1]),
        ]
        assert (job["culprits"], job["cycles"]) == ([2], [])
        [group] = [group for group in job["ranks"][1]["groups"] if group["pending"]]
        [operation] = group["operations"]
        assert (group["name"], group["ranks"]) == ("far", [1, 2])
        assert 0 < operation["age_seconds"] < 60
        assert (operation["not_submitted_by"], operation["thread_waits"]) == ([2], True)

        lines = [
            "Job of 3 processes",
            rf"  rank 0 \(pid {pids[0]}\): waiting for rank 1",
            rf' +\S+s  group "near": the collective with key "k" {SUM}; a thread waits; .* rank 1',
            rf"  rank 1 \(pid {pids[1]}\): waiting for rank 2, holds up rank 0",
            rf' +\S+s  group "far": the collective with key "k" {SUM}; .*not submitted by rank 2',
            rf"  rank 2 \(pid {pids[2]}\): running, holds up rank 1",
            r"Held up by rank 2\.\n",
        ]
        assert re.fullmatch("\n".join(lines), text := status(pids[2]).stdout), text
        assert f"rank 0 (pid {pids[0]}): waiting" in status().stdout
    for comm in filter(None, (far, near)):
        comm.all_reduce(x.array, key="k", stream=NO_STREAM)


@ranks(3, on=("host",))
def test_a_cycle(rank):
    pair, pids = rank.group("pair", (0, 1)), rank.pids()
    if pair:
        with spare_thread(), fails(Status.PEER, "rank 2 aborted"):
            rank.comm.barrier(key="ab"[rank.index])
        return
    while not (cycles := job_of(pids[0])["cycles"]):
        pass
    [cycle] = cycles
    assert not cycle["certain"]
    assert [re.findall(r'rank \d|"\w"', line) for line in cycle["waits"]] == [
        ["rank 0", '"a"', "rank 1"],
        ["rank 1", '"b"', "rank 0"],
    ]
    assert "Possible deadlock:\n  " + "\n  ".join(cycle["waits"]) in status(pids[0]).stdout
    rank.comm.abort()


@ranks(2, on=("host",), ends={1: KILLED})
def test_a_frozen_rank_and_then_a_dead_one(rank):
    comm, pids = rank.comm, rank.pids()
    if rank.index == 1:
        rank.expect("never")
    work = comm.barrier(async_op=True)
    with frozen(pids[1]):
        job = job_in(pids[0], "running", "not responding")
        assert job["culprits"] == [1]
        assert job["ranks"][1]["silent_seconds"] >= 1
        assert re.search(r"not responding for \S+s, holds up rank 0", status(pids[0]).stdout)
    kill(pids[1])
    with fails(Status.PEER, "rank 1 died"):
        work.wait()
    job_in(pids[0], "running", "died or exited")
    assert "  rank 1: died or exited\nFailed: rank 1 died" in status(pids[0]).stdout


def test_no_job():
    done = status(os.getpid(), "--json")
    assert (done.returncode, json.loads(done.stdout)) == (1, {"jobs": []})
    assert f"process {os.getpid()} has no communicator open" in done.stderr
    assert status("all").returncode == 2


# The other user may be unable to read the installation, so the command is loaded first.
AS_NOBODY = """
import ctypes, os, sys
import dfccl.__main__

ctypes.CDLL(os.path.join(dfccl.library_dir(), "libdfccl_core.so"), os.RTLD_LAZY)
os.setgroups([])
os.setgid(65534)
os.setuid(65534)
sys.exit(dfccl.__main__.main())
"""


@ranks(1, on=("host",))
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_sees_nothing(rank):
    rank.comm.set_name("private")
    while "private" not in status(os.getpid(), "--json").stdout:
        pass
    command = [sys.executable, "-c", AS_NOBODY, "status", "--json", str(os.getpid())]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)) == (1, {"jobs": []})
    assert "is not this user's" in done.stderr


# It would clear the screen, set the title, fake a line, reverse the text and close a quote.
NASTY = '\x1b[2J\x1b]0;x\x07\r\n\x9b\u202e"\\ %s<b>é'
QUOTED = r'"\x1b[2J\x1b]0;x\a\r\n\u009b\u202e\"\\ %s<b>é"'


def assert_plain(text):
    assert text.replace("\n", "").isprintable(), ascii(text)


@ranks(2, on=("host",))
def test_keys_and_names_stay_plain_text(rank):
    rank.setenv("DFCCL_TRACE", str(rank.directory))
    comm, pids, log = rank.group(NASTY), rank.pids(), Log()
    child = rank.own(comm.split(0))
    if rank.index == 1:
        job_in(pids[0], "waiting", "running")
        text, data = status(pids[0]).stdout, status(pids[0], "--json").stdout
        assert f"group {QUOTED}: the collective with key {QUOTED} (" in text
        assert json.loads(data)["jobs"][0]["ranks"][0]["groups"][1]["name"] == NASTY
        assert_plain(text + data)
    with fails(Status.MISMATCH, re.escape(f"in group {QUOTED}, ")) as caught:
        comm.all_reduce(ones(rank, 4 + rank.index).array, key=NASTY)
    assert f"key {QUOTED}" in str(caught.value)
    with fails(Status.DEADLOCK, re.escape(f"key {QUOTED[:-1]}0")) as deadlock:
        child.barrier(key=f"{NASTY}{rank.index}")
    with fails(Status.INVALID, "root") as refusal:
        rank.comm.broadcast(ones(rank).array, root=9, key=NASTY)

    dfccl.write_trace(path := rank.directory / f"trace {rank.index}")
    slices = read_trace(path)
    assert (f"group {QUOTED}", f"all_reduce {QUOTED} (failed)") in [s[1:3] for s in slices]
    errors = [str(error.value) for error in (caught, deadlock, refusal)]
    shown = [text for s in slices for text in (s.track, s.name, *s.args.values())]
    assert_plain("".join([*errors, *shown, path.read_text(), status(pids[0]).stdout, log.text()]))
    rank.meet()
