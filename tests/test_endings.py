"""However a rank ends, its peers learn the first cause, and nothing of it stays behind."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import dfccl
from dfccl import NO_STREAM, Status
from harness import DEVICES, ranks
from harness.checks import fails
from harness.cuda import FreshKernels
from harness.memory import ones
from harness.mishaps import KILLED, die, frozen, kill, press_ctrl_c_in_a_stall
from harness.operation import Operation
from harness.slab import run_and_check


def pass_a_failure_down_a_line(rank, cause, status, pattern):
    """Rank 0 causes it, and each later rank closes its groups once it has been told."""
    groups = [rank.group(f"link {i}", (i, i + 1)) for i in range(rank.size - 1)]
    x = ones(rank, 5 if rank.index == 0 else 4)
    rank.meet()
    if rank.index == 0:
        cause(groups[0], x)
        return
    pattern = f'in group "link 0", {pattern}'
    if rank.index > 1:
        status, pattern = Status.PEER, f"closed .*\nBefore that, it had failed: {pattern}"
    with fails(status, pattern):
        groups[rank.index - 1].all_reduce(x.array, stream=NO_STREAM)


@ranks(4)
def test_a_mismatch_is_named_across_groups(rank):
    def disagree(comm, x):
        with fails(Status.MISMATCH, "ranks disagree"):
            comm.all_reduce(x.array, stream=NO_STREAM)

    pass_a_failure_down_a_line(rank, disagree, Status.MISMATCH, "ranks disagree")


@ranks(4, on=("host",), ends={0: KILLED})
def test_a_death_is_named_across_groups(rank):
    pass_a_failure_down_a_line(rank, lambda *_: die(), Status.PEER, "rank 0 died")


@ranks(3, on=("host",), ends={0: KILLED})
@pytest.mark.parametrize("leave", ["abort", "shrink"])
def test_a_rank_that_gives_up_passes_on_a_death(rank, leave):
    near, far = rank.group("near", (0, 1)), rank.group("far", (1, 2))
    rank.meet()
    if rank.index == 0:
        die()
    if rank.index == 1:
        with fails(Status.PEER, "rank 0 died"):
            near.barrier()
        rank.own(getattr(far, leave)())
    else:
        with fails(Status.PEER, 'communicator\nBefore that, .* "near", rank 0 died'):
            far.barrier()


@ranks(2)
def test_a_buffered_send_is_told_of_a_mismatch_at_close(rank):
    comm, x = rank.comm, ones(rank, 8 + rank.index)
    both = "send of 8 float32.*recv of 9 float32"
    if rank.index == 0:
        comm.send(x.array, 1, stream=NO_STREAM)
        rank.post("sent")
        rank.expect("refused")
        with fails(Status.MISMATCH, both):
            comm.close()
    else:
        rank.expect("sent")
        with fails(Status.MISMATCH, both):
            comm.recv(x.array, 0, stream=NO_STREAM)
        rank.post("refused")


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("late", [0, 1], ids=["failed before", "fails meanwhile"])
def test_synchronize_raises_for_an_operation_that_nobody_waited_for(rank, late):
    comm, x = rank.comm, ones(rank)
    if rank.index == 0:
        comm.all_reduce(x.array, async_op=True, stream=rank.stream)
    rank.meet()
    time.sleep(0.3 * (rank.index == late))
    if rank.index == 1:
        comm.abort()
    else:
        with fails(Status.PEER, "rank 1 aborted"):
            dfccl.synchronize()


@ranks(2, on=("gpu",), mps=False, pool="fault", ends={1: KILLED})
def test_a_faulted_gpu_is_named_while_its_process_lives(rank):
    comm, x, fault = rank.comm, ones(rank), FreshKernels(1, "trap;")
    rank.meet()
    if rank.index == 1:
        comm.all_reduce(x.array, key="pending", async_op=True, stream=rank.stream)
        fault.launch_next(rank.stream)
        rank.expect("named")
        die()
    with fails(Status.PEER, "rank 1.* has lost its GPU: .*CUDA_ERROR_"):
        comm.all_reduce(x.array, key="never", stream=NO_STREAM)
    rank.post("named")


def stall_a_stream_until_ctrl_c(rank):
    comm, x, pids = rank.comm, ones(rank), rank.pids()
    if rank.index == 0:
        comm.all_reduce(x.array, stream=rank.stream)
        rank.post("stalled")
        with pytest.raises(KeyboardInterrupt):
            rank.stream.synchronize()
    else:
        rank.expect("stalled")
        press_ctrl_c_in_a_stall(pids[0])
    with fails((Status.INTERRUPTED, Status.PEER)[rank.index], "rank 0 was interrupted while a"):
        comm.barrier(key="never")


@ranks(2, on=DEVICES)
def test_ctrl_c_releases_a_stream_sync_on_request(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    stall_a_stream_until_ctrl_c(rank)
    # It may report the failure again.
    with suppress(dfccl.Error):
        rank.comm.close()


@ranks(2, on=("emulated",), ends={0: 1}, says="interrupted.*not submitted by rank 1.*ending the")
def test_ctrl_c_in_a_stream_sync_ends_the_process(rank):
    stall_a_stream_until_ctrl_c(rank)
    assert rank.index == 1, "the stream went on without its result"


LEAVE_WORK_PENDING = """
import sys
import dfccl, numpy as np

device, ending = sys.argv[2:]
comm = dfccl.init(rank=1, size=2, rendezvous=sys.argv[1], device=device, timeout=3600)
comm.barrier()
comm.send(np.ones(100_000), 0, async_op=True)
comm.all_reduce(np.ones(4), key="pending", async_op=True).add_done_callback(print)
if device != "cpu":
    comm.barrier(device=True, key="on the GPU", async_op=ending == "exit")
if ending == "exception":
    raise ValueError("the program's own")
"""


@ranks(1, mps=False, patience=30)
@pytest.mark.parametrize("ending", ["exit", "exception"])
def test_a_program_ends_with_work_pending(rank, ending):
    device = "cpu" if rank.device is None else str(rank.device)
    command = [sys.executable, "-c", LEAVE_WORK_PENDING, rank.directory, device, ending]
    peer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    rank.cleanup.callback(peer.kill)
    comm = rank.init(size=2, rendezvous=rank.directory)
    comm.barrier()
    with fails(Status.PEER, "rank 1"):
        comm.barrier(key="never")
    said = peer.communicate()[1]
    if ending == "exit":
        assert (peer.returncode, said) == (0, "")
    else:
        assert peer.returncode == 1
        assert said.endswith("ValueError: the program's own\n")


@ranks(2, mps=False)
def test_a_peer_that_resumes_after_an_abort_writes_to_no_reused_memory(rank):
    comm, x, pids = rank.comm, ones(rank, 4_000_000), rank.pids()
    if rank.index == 1:
        work = comm.all_reduce(x.array, async_op=True, stream=rank.stream)
        # A kernel would go on while its process is frozen.
        rank.synchronize()
        rank.post("submitted")
        rank.expect("resumed")
        with fails(Status.PEER, "rank 0 aborted"):
            work.synchronize()
        comm.close()
        rank.post("finished")
        return
    rank.expect("submitted")
    pattern = np.arange(x.count, dtype=np.float32)
    with frozen(pids[1]):
        comm.all_reduce(x.array, async_op=True, stream=rank.stream)
        time.sleep(0.1)
        comm.abort()
        comm.close()
        x.memory.write(pattern)
        reused = [x, *(rank.buffer(pattern) for _ in range(4))]
    rank.post("resumed")
    rank.expect("finished")
    assert all(np.array_equal(buffer.read(), pattern) for buffer in reused)


def shared_mappings(pid):
    rows = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return {row[5] for row in rows if row[1] == "rw-s"}


@ranks(3, on=("host", "emulated"), ends={1: KILLED, 2: KILLED})
def test_nothing_is_left_after_sigkill(rank):
    pids, place = rank.pids(), rank.directory / "job"
    place.mkdir(exist_ok=True)
    if rank.index > 0:
        rank.setenv("TMPDIR", str(place))
        comm = rank.init(rank=rank.index - 1, size=2, rendezvous=place)
        run_and_check(rank, [Operation("all_reduce", 300_001)], comm)
        comm.all_reduce(ones(rank).array, key=str(rank.index), async_op=True, stream=rank.stream)
        rank.meet()
        rank.expect("never")
    rank.meet()
    for pid in pids[1:]:
        mappings = shared_mappings(pid)
        assert any(name.startswith("/memfd:dfccl") for name in mappings)
        assert all(name.startswith(("/memfd:", "/dev/zero")) for name in mappings)
        assert not any(path.read_text() for path in Path(f"/proc/{pid}").glob("task/*/children"))
        kill(pid)
    assert not os.listdir(place)


MOUNT = 'mount -t tmpfs -o size=4k tmpfs /dev/shm && exec "$@"'
SMALL_SHM = ("unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh")


@pytest.fixture
def _can_mount():
    if subprocess.run(["env", *SMALL_SHM, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")


@ranks(2, on=("host", "emulated"), prefix=SMALL_SHM)
@pytest.mark.usefixtures("_can_mount")
def test_one_page_of_dev_shm_is_enough(rank):
    assert os.statvfs("/dev/shm").f_blocks == 1
    run_and_check(rank, [Operation("all_reduce", 2_000_001)])
    assert not os.listdir("/dev/shm")
    assert not any(name.startswith("/dev/shm") for name in shared_mappings("self"))
