"""A bad argument gets a clear error, submits nothing, and leaves everything usable."""

import os
import warnings

import numpy as np
import pytest

import dfccl
from dfccl import Status
from harness import DEVICES, cuda, ranks
from harness.checks import fails
from harness.memory import DL_CUDA, DeviceArray
from harness.operation import Operation
from harness.slab import run_and_check


def check_usable(rank):
    """Only rank 0 makes the bad calls, so one that took a place in the order would show here."""
    run_and_check(rank, [Operation("all_reduce", 1001)])


@ranks(2)
def test_bad_arguments(rank):
    comm, memory = rank.comm, rank.allocate(4096)

    def array(count, at=0, dtype="float32", **how):
        return memory.view(dtype, count, at, **how)

    x, out, wide = array(8), array(8, 1024), array(16, 2048)
    calls = [
        ("read-only", lambda: comm.all_reduce(array(8, read_only=True))),
        ("read-only", lambda: comm.recv(array(8, read_only=True), 1)),
        ("has 7 elements, but must have 8", lambda: comm.all_reduce(x, out=array(7, 1024))),
        ("has 8 elements, but must have 16", lambda: comm.all_gather(x, out)),
        ("has 8 elements, but must have 16", lambda: comm.reduce_scatter(x, out)),
        ("do not divide among 2 ranks", lambda: comm.all_to_all(array(7))),
        ("float32.*int32", lambda: comm.all_reduce(x, out=array(8, 1024, "int32"))),
        ("overlap", lambda: comm.all_reduce(x, out=array(8, 4))),
        ("overlap", lambda: comm.all_gather(array(8, 2048 + 32), wide)),
        ("overlap", lambda: comm.all_to_all(x, x, [4, 4], [4, 4])),
        ("3 entries for 2 ranks", lambda: comm.all_to_all(x, out, [4, 2, 2], [4, 4])),
        ("given together", lambda: comm.all_to_all(x, out, [4, 4])),
        ("sends itself 3", lambda: comm.all_to_all(x, out, [3, 5], [4, 4])),
        ("xor is not defined on float32", lambda: comm.all_reduce(x, "xor")),
        ("unknown op 'mean'", lambda: comm.all_reduce(x, "mean")),
        ("needs a scale", lambda: comm.all_reduce(x, "premul_sum")),
        ("scale goes with", lambda: comm.all_reduce(x, scale=2.0)),
        ("root 2 is not one of the ranks 0 to 1", lambda: comm.broadcast(x, root=2)),
        ("root -1", lambda: comm.reduce(x, root=-1)),
        ("peer 2", lambda: comm.send(x, 2)),
        ("needs an output", lambda: comm.gather(x, None, root=0)),
        ("priority", lambda: comm.all_reduce(x, priority=128)),
        ("key", lambda: comm.all_reduce(x, key=5)),
        ("stream", lambda: comm.all_reduce(x, stream="fast")),
        ("expected a NumPy", lambda: comm.all_reduce([1.0, 2.0])),
        ("contiguous", lambda: comm.all_reduce(np.zeros(8)[::2])),
        ("not supported", lambda: comm.all_reduce(np.zeros(8, ">f4"))),
        ("not supported", lambda: comm.all_reduce(np.zeros(8, object))),
    ]
    if rank.index == 0:
        for pattern, call in calls:
            with fails(Status.INVALID, pattern):
                call()
        with fails(Status.LIMIT, "the limit is 1024"):
            comm.all_reduce(x, key="k" * 1025)
    check_usable(rank)


@ranks(2)
def test_failed_batch_submits_nothing(rank):
    comm, x = rank.comm, rank.buffer(np.ones(8)).array
    if rank.index == 0:
        with fails(Status.INVALID, "root 9"), dfccl.batch():
            work = comm.all_reduce(x, async_op=True)
            comm.broadcast(x, root=9)
        with fails(Status.INVALID, "not been submitted"):
            work.wait()
        with pytest.raises(ZeroDivisionError), dfccl.batch():
            comm.all_reduce(x)
            raise ZeroDivisionError
    check_usable(rank)


@ranks(2, on=DEVICES)
def test_buffers_in_the_wrong_place(rank):
    comm, host, x = rank.comm, np.ones(8), rank.buffer(np.ones(8))
    cpu_only = rank.init("cpu", device="cpu")
    if rank.index == 0:
        with fails(Status.INVALID, "input is in device memory, but the output is in host memory"):
            comm.all_reduce(x.array, out=host)
        with fails(Status.INVALID, "host memory only"):
            cpu_only.all_reduce(x.array)
        with fails(Status.INVALID, "in host memory, but the operation is on GPU"):
            comm.all_reduce(DeviceArray(host.ctypes.data, "float64", 8, (DL_CUDA, rank.device)))
        with fails(Status.INVALID, "its allocation ends after"):
            comm.all_reduce(x.memory.view("float64", 1 << 24))
    check_usable(rank)


@ranks(2, on=("emulated",), env={"CUDA_EMULATOR_DEVICES": "2"})
def test_buffer_on_another_gpu(rank):
    comm = rank.comm
    if rank.index == 0:
        cuda.use(1)
        address = cuda.get("cuMemAlloc_v2", 64)
        cuda.use(0)
        with fails(Status.INVALID, "on GPU 1, but the communicator is on GPU 0"):
            comm.all_reduce(DeviceArray(address, "float64", 8, (DL_CUDA, 1)))
    check_usable(rank)


@ranks(1)
def test_bad_init(rank):
    for pattern, arguments in [
        ("there is no GPU 99", {"device": 99}),
        ("device must be", {"device": "tpu"}),
        ("rank", {"rank": 1}),
        ("64", {"size": 65}),
        ("timeout", {"timeout": -1}),
    ]:
        with fails(Status.INVALID, pattern):
            rank.init(**arguments)
    check_usable(rank)
    rank.setenv("DFCCL_GPU_PATH", "scenic")
    with fails(Status.INVALID, "DFCCL_GPU_PATH"):
        rank.init("again")


@ranks(2)
def test_closed_communicator(rank):
    x = rank.buffer(np.ones(8)).array
    with rank.init("closed") as closed:
        pass
    closed.close()
    for call in (lambda: closed.all_reduce(x), lambda: closed.split(0), closed.stats, closed.abort):
        with fails(Status.CLOSED, "closed"):
            call()
    check_usable(rank)


@ranks(2)
def test_forked_child(rank):
    comm = rank.comm
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        refusals = 0
        try:
            for call in (lambda: comm.all_reduce(np.ones(8)), comm.stats, comm.close, rank.init):
                with fails(Status.FORKED, "forked"):
                    call()
                refusals += 1
        finally:
            os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
    check_usable(rank)
