"""Host and device memory behind one interface, and the arrays that dfccl sees in them."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np

import dfccl
from harness import cuda, shareable

DL_CUDA, DL_CUDA_MANAGED = 2, 13
DL_CODES = {
    "int": 0,
    "uint": 1,
    "float8_e4m3fn": 10,
    "float8_e5m2": 12,
    "float": 2,
    "bfloat": 4,
    "complex": 5,
    "bool": 6,
}


class _VersionedTensor(ctypes.Structure):
    """DLManagedTensorVersioned, as far as the type's code."""

    _fields_ = (
        ("header", ctypes.c_uint64 * 4),
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray:
    def __init__(self, address, dtype, count, device, read_only=False):
        name, size = np.dtype(dtype).name, np.dtype(dtype).itemsize
        self._code = next(code for prefix, code in DL_CODES.items() if name.startswith(prefix))
        self._device = device
        self._interface = {
            "version": 3,
            "data": (address, read_only),
            "shape": (count,),
            "typestr": "<c16" if size == 16 else f"<u{size}",
        }

    def __dlpack_device__(self):
        return self._device

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        # NumPy makes the capsule, and keeps this array alive for it, without touching the data.
        alias = np.asarray(SimpleNamespace(__array_interface__=self._interface, owner=self))
        capsule = alias.__dlpack__(max_version=(1, 0))
        tensor = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        tensor.device, tensor.code = self._device, self._code
        return capsule


class HostMemory:
    def __init__(self, nbytes, allocator="plain"):
        if allocator == "shareable":
            whole = np.frombuffer(dfccl.host_buffer(nbytes + 256), np.uint8)
        else:
            whole = np.empty(nbytes + 256, np.uint8)
        self._bytes = whole[-whole.ctypes.data % 256 :][:nbytes]
        self.address = self._bytes.ctypes.data

    def view(self, dtype, count, at=0, read_only=False):
        array = np.ndarray(count, dtype, self._bytes, at)
        array.flags.writeable = not read_only
        return array

    def write(self, values, at=0):
        self._bytes[at : at + values.nbytes] = values.view(np.uint8)

    def read(self, dtype, count, at=0):
        return self.view(dtype, count, at).copy()


class DeviceMemory:
    """Reads and writes use a stream of their own, so they wait for no operation."""

    def __init__(self, nbytes, device, stream, allocator):
        self._stream, self._device = stream, (DL_CUDA, device)
        if allocator == "plain":
            self.address = cuda.get("cuMemAlloc_v2", nbytes)
            self.free = partial(cuda.call, "cuMemFree_v2", self.address)
        elif allocator == "shareable":
            self.address = shareable.alloc(nbytes, device)
            self.free = partial(shareable.free, self.address)
        elif allocator == "pool":
            self.address = cuda.get("cuMemAllocAsync", nbytes, stream.cuda_stream)
            self.free = partial(cuda.call, "cuMemFreeAsync", self.address, stream.cuda_stream)
        elif allocator == "managed":
            self.address = cuda.get("cuMemAllocManaged", nbytes, 1)
            self.free = partial(cuda.call, "cuMemFree_v2", self.address)
            self._device = (DL_CUDA_MANAGED, device)
        else:
            assert allocator == "virtual"
            self.address, self.free = cuda.map_two_halves(nbytes, device)

    def view(self, dtype, count, at=0, read_only=False):
        return DeviceArray(self.address + at, dtype, count, self._device, read_only)

    def write(self, values, at=0):
        self._copy("cuMemcpyHtoDAsync_v2", self.address + at, values.ctypes.data, values.nbytes)

    def read(self, dtype, count, at=0):
        values = np.empty(count, dtype)
        self._copy("cuMemcpyDtoHAsync_v2", values.ctypes.data, self.address + at, values.nbytes)
        return values

    def _copy(self, function, to, source, nbytes):
        if nbytes:
            cuda.call(function, to, source, nbytes, self._stream.cuda_stream)
            self._stream.synchronize()


class Buffer:
    """One array with its memory, for tests that need no more."""

    def __init__(self, memory, values):
        self.memory, self.dtype, self.count = memory, values.dtype, values.size
        self.array, self.address = memory.view(values.dtype, values.size), memory.address
        memory.write(values)

    def read(self):
        return self.memory.read(self.dtype, self.count)


def ones(rank, count=4):
    return rank.buffer(np.ones(count, np.float32))
