"""The drop-in for NCCL, called as a C program would call NCCL."""

import ctypes
import functools
from contextlib import contextmanager
from ctypes import Structure, byref, c_char, c_char_p, c_int, c_size_t, c_uint, c_uint64
from pathlib import Path

import numpy as np
import pytest

import dfccl
from harness.rank import until

LIBRARY = Path(dfccl.library_dir(), "nccl", "libnccl.so.2")

INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = 4, 5, 6, 7
MAGIC, UNSET = 0xCAFEBEEF, -(2**31)
# Both are in the order of NCCL's numbers.
TYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
)
OPS = ("sum", "prod", "max", "min", "avg")
FLOAT32, SUM = TYPES.index("float32"), 0


class UniqueId(Structure):
    _fields_ = (("internal", c_char * 128),)


class Config(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint),
        ("version", c_uint),
        ("blocking", c_int),
        ("tuning", c_int * 7),
        ("name", c_char_p),
    )


def config(blocking=UNSET, name=None):
    return byref(Config(ctypes.sizeof(Config), MAGIC, 22809, blocking, name=name))


class Failure(Exception):
    def __init__(self, result):
        super().__init__(library().ncclGetErrorString(result).decode())
        self.result = result


@functools.cache
def library():
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.ncclGetErrorString.restype = loaded.ncclGetLastError.restype = c_char_p
    return loaded


def call(name, *arguments):
    """Return 0 or IN_PROGRESS. Integers go as 64 bits, which suits a narrower parameter too."""
    wide = [c_uint64(a) if isinstance(a, int) else a for a in arguments]
    result = getattr(library(), f"nccl{name}")(*wide)
    if result not in (0, IN_PROGRESS):
        raise Failure(result)
    return result


def ask(name, *arguments):
    """Call a function that answers through its last parameter."""
    answer = c_int()
    call(name, *arguments, byref(answer))
    return answer.value


@contextmanager
def fails(result, pattern):
    with pytest.raises(Failure, match=pattern) as caught:
        yield
    assert caught.value.result == result, caught.value


@contextmanager
def group():
    call("GroupStart")
    try:
        yield
    finally:
        call("GroupEnd")


def settle(comm):
    """Wait until a communicator that does not block is ready."""
    until(lambda: ask("CommGetAsyncError", comm) != IN_PROGRESS)
    if state := ask("CommGetAsyncError", comm):
        raise Failure(state)


def await_failure(comm):
    until(lambda: ask("CommGetAsyncError", comm))
    raise Failure(ask("CommGetAsyncError", comm))


def new_id():
    made = UniqueId()
    call("GetUniqueId", byref(made))
    return made


def share_id(rank, name="world", maker=0):
    rank.setenv("NCCL_SOCKET_IFNAME", "lo")
    path = rank.directory / f"{name} id"
    if rank.index == maker:
        path.write_bytes(new_id())
        rank.post(f"{name} has an id")
    rank.expect(f"{name} has an id")
    return UniqueId.from_buffer_copy(path.read_bytes())


def own(rank):
    """Return the place for a communicator, which is ended with the test if that has not."""
    comm = c_uint64()
    rank.cleanup.callback(library().ncclCommDestroy, comm)
    return comm


def init(rank, name="world", maker=0):
    comm = own(rank)
    call("CommInitRank", byref(comm), rank.size, share_id(rank, name, maker), rank.index)
    return comm


def all_reduce(rank, comm, value, count=4, stream=None):
    """Submit a sum in place, and return its buffer."""
    x = rank.buffer(np.full(count, value, np.float32))
    on = (stream or rank.stream).cuda_stream
    call("AllReduce", x.address, x.address, count, FLOAT32, SUM, comm, on)
    return x


def sum_of(rank, comm, value):
    x = all_reduce(rank, comm, value)
    rank.stream.synchronize()
    [total] = set(x.read())
    return total
