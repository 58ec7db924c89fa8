"""The C interface to shareable memory."""

import ctypes
from pathlib import Path

import dfccl

HOST = -2  # DFCCL_DEVICE_NONE

_library = ctypes.CDLL(str(Path(dfccl.library_dir()) / "libdfccl.so"))
_library.dfccl_last_error.restype = ctypes.c_char_p


def _call(name, *arguments):
    if status := getattr(_library, f"dfccl_{name}")(*arguments):
        raise dfccl.Error(dfccl.Status(status), _library.dfccl_last_error().decode())


def alloc(nbytes, device):
    address = ctypes.c_void_p()
    _call("alloc", ctypes.c_size_t(nbytes), device, ctypes.byref(address))
    return address.value


def free(address):
    _call("free", ctypes.c_void_p(address))


def register(address):
    _call("register", ctypes.c_void_p(address))


def lend(address):
    _call("lend", ctypes.c_void_p(address))


def deregister(address):
    released = ctypes.c_int()
    _call("deregister", ctypes.c_void_p(address), ctypes.byref(released))
    return bool(released.value)
