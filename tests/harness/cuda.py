"""As much of the CUDA driver as an application needs, on a GPU or on the emulator."""

import ctypes
import functools
from contextlib import contextmanager
from ctypes import Structure, byref, c_int, c_size_t, c_uint64, c_void_p

NON_BLOCKING = 1
LOCATION_DEVICE = 1
MULTIPROCESSOR_COUNT = 16


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    """Integers go as 64 bits, which suits a narrower parameter too."""
    wide = [c_uint64(a) if isinstance(a, int) else a for a in arguments]
    if result := getattr(driver(), name)(*wide):
        text = ctypes.c_char_p()
        driver().cuGetErrorName(result, byref(text))
        raise RuntimeError(f"{name} failed with {result} {text.value}")


def get(name, *arguments, kind=c_uint64):
    """Call a function that answers through its first parameter."""
    answer = kind()
    call(name, byref(answer), *arguments)
    return answer.value


def device_count():
    call("cuInit", 0)
    return get("cuDeviceGetCount", kind=c_int)


def use(device):
    call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", device))


def multiprocessors(device):
    return get("cuDeviceGetAttribute", MULTIPROCESSOR_COUNT, device, kind=c_int)


def free_bytes():
    return get("cuMemGetInfo_v2", byref(c_size_t()))


def synchronize():
    call("cuCtxSynchronize")


class Stream:
    def __init__(self, handle=None):
        self.cuda_stream = get("cuStreamCreate", NON_BLOCKING) if handle is None else handle

    def synchronize(self):
        call("cuStreamSynchronize", self.cuda_stream)

    def is_idle(self):
        return driver().cuStreamQuery(c_uint64(self.cuda_stream)) == 0

    def copy(self, to, source, nbytes):
        call("cuMemcpyDtoDAsync_v2", to, source, nbytes, self.cuda_stream)

    @contextmanager
    def held(self):
        """Nothing that the block puts on the stream starts before the block ends."""
        libc, semaphore = ctypes.CDLL(None), (c_uint64 * 8)()
        libc.sem_init(semaphore, 0, 0)
        _semaphores.append(semaphore)
        # A C function, since a Python one would need the interpreter's lock.
        call("cuLaunchHostFunc", self.cuda_stream, ctypes.cast(libc.sem_wait, c_void_p), semaphore)
        try:
            yield
        finally:
            libc.sem_post(semaphore)

    def destroy(self):
        call("cuStreamDestroy_v2", self.cuda_stream)


# The driver's thread may read one at any time after its block has ended.
_semaphores = []


class Graph:
    """Captures what its `with` block puts on the stream, in the strictest mode."""

    def __init__(self, stream):
        self._stream = stream.cuda_stream

    def __enter__(self):
        call("cuStreamBeginCapture_v2", self._stream, 0)
        return self

    def __exit__(self, failure, *_):
        graph = c_uint64()
        if failure:
            driver().cuStreamEndCapture(c_uint64(self._stream), byref(graph))
            return
        call("cuStreamEndCapture", self._stream, byref(graph))
        self._executable = get("cuGraphInstantiateWithFlags", graph, 0)
        call("cuGraphDestroy", graph)

    def launch(self):
        call("cuGraphLaunch", self._executable, self._stream)

    def destroy(self):
        call("cuGraphExecDestroy", self._executable)


class FreshKernels:
    """A module of kernels. Under lazy loading, each is loaded by its first use."""

    def __init__(self, count, body="ret;"):
        self._names = [f"fresh{i}" for i in range(count)]
        entries = "".join(f".visible .entry {name}()\n{{\n  {body}\n}}\n" for name in self._names)
        ptx = f".version 7.0\n.target sm_80\n.address_size 64\n{entries}"
        self._module = get("cuModuleLoadData", ptx.encode())

    def launch_next(self, stream):
        function = get("cuModuleGetFunction", self._module, self._names.pop().encode())
        call("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 0, stream.cuda_stream, None, None)

    def unload(self):
        call("cuModuleUnload", self._module)


class _Properties(Structure):
    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location", c_int * 2),
        ("reserved", c_uint64 * 2),
    )


def map_two_halves(nbytes, device):
    """Return nbytes whose middle is the seam of two mappings, and a function that frees them."""
    pinned, read_write = 1, 3
    properties = byref(_Properties(pinned, 0, (LOCATION_DEVICE, device)))
    granule = get("cuMemGetAllocationGranularity", properties, 0)
    lead = nbytes // 512 * 256
    half = -(-(nbytes - lead) // granule) * granule
    start = get("cuMemAddressReserve", 2 * half, 0, 0, 0)
    for at in (start, start + half):
        handle = get("cuMemCreate", half, properties, 0)
        call("cuMemMap", at, half, 0, handle, 0)
        call("cuMemRelease", handle)
    call("cuMemSetAccess", start, 2 * half, (c_int * 3)(LOCATION_DEVICE, device, read_write), 1)

    def free():
        for at in (start, start + half):
            call("cuMemUnmap", at, half)
        call("cuMemAddressFree", start, 2 * half)

    return start + half - lead, free
