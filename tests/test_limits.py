"""Each limit of docs/limits.md can be reached, and one step past it is refused at once."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import dfccl
from dfccl import NO_STREAM, Status
from harness import DEVICES, ranks
from harness.checks import fails
from harness.memory import DeviceArray, ones

IN_FLIGHT = 16_384


@ranks(2, on=("host",))
def test_operations_in_flight(rank):
    comm, x = rank.comm, np.ones((IN_FLIGHT, 1))

    def submit_all():
        return [comm.all_reduce(row, key=str(i), async_op=True) for i, row in enumerate(x)]

    if rank.index == 0:
        works = submit_all()
        with fails(Status.LIMIT, "already has 16384 operations in flight, which is the limit"):
            comm.barrier()
    rank.meet()
    for work in works if rank.index == 0 else submit_all():
        work.wait()
    assert (x == 2).all()
    rank.meet()
    comm.barrier()


@ranks(2, on=DEVICES, pool="limits", patience=60)
def test_operations_in_flight_on_a_gpu(rank):
    groups, x = [rank.group(name) for name in "ab"], ones(rank)
    if rank.index == 0:
        for i in range(IN_FLIGHT):
            groups[i % 2].all_reduce(x.array, async_op=True, stream=NO_STREAM)
            rank.progress()
        with fails(Status.LIMIT, r"GPU \d+ already has 16384 operations in flight"):
            rank.comm.all_reduce(x.array, stream=NO_STREAM)
        for comm in groups:
            comm.abort()
            comm.close()
    rank.meet()
    rank.comm.all_reduce((y := ones(rank)).array, stream=NO_STREAM)
    assert list(y.read()) == [2] * 4


@ranks(1, on=("host",))
def test_operations_in_a_batch(rank):
    def run(count):
        with dfccl.batch():
            for _ in range(count):
                rank.comm.barrier()

    with fails(Status.LIMIT, "a batch may have at most 16384 operations"):
        run(IN_FLIGHT + 1)
    run(IN_FLIGHT)


@ranks(1, on=DEVICES)
def test_buffer_size(rank):
    x = ones(rank)
    vast = DeviceArray(x.memory.address, "uint8", 2**40 + 1, x.array.__dlpack_device__())
    with fails(Status.LIMIT, f"at most {2**40} bytes"):
        rank.comm.all_reduce(vast)


@ranks(2)
def test_key_length(rank):
    """The limit is in bytes, and the last of them counts."""
    comm, buffers = rank.comm, {"a": ones(rank, 4), "b": ones(rank, 5)}
    with fails(Status.LIMIT, "the key has 1025 bytes, and the limit is 1024"):
        comm.barrier(key="é" * 512 + "a")
    with dfccl.batch():
        for last in sorted(buffers, reverse=rank.index == 1):
            comm.all_reduce(buffers[last].array, key="k" * 1023 + last, stream=NO_STREAM)
    assert all(set(buffer.read()) == {2} for buffer in buffers.values())


@ranks(1, on=("host",))
def test_name_length(rank):
    rank.comm.set_name("é" * 128)
    with fails(Status.LIMIT, "the name has 257 bytes, and the limit is 256"):
        rank.comm.set_name("é" * 128 + "a")
    with fails(Status.INVALID, "the name is empty"):
        rank.comm.set_name("")


@ranks(1, on=("host",), pool="limits")
def test_ranks(rank):
    def member(index):
        with rank.init(rank=index, size=64) as comm:
            comm.all_reduce(x := np.array([index]))
        return x[0]

    allow_descriptors()
    with fails(Status.INVALID, "65.* 64|64.* 65"):
        rank.init(size=65)
    with ThreadPoolExecutor(64) as threads:
        assert list(threads.map(member, range(64))) == [sum(range(64))] * 64


def allow_descriptors():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@ranks(2, on=("host",), pool="limits")
def test_communicators(rank):
    comms = [rank.comm, *(rank.group(str(i)) for i in range(1023))]
    limit = f"process {os.getpid()} already has 1024 communicators open, which is the limit"
    for make in (lambda: rank.comm.split(0), lambda: rank.init("another")):
        with fails(Status.LIMIT, limit):
            make()
    comms.pop().close()
    rank.group("in its place").all_reduce(x := np.ones(1))
    assert x[0] == 2
