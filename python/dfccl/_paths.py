"""Where the wheel keeps what C programs build against."""

import os


def include_dir() -> str:
    """Return the directory that holds dfccl.h."""
    return os.path.join(os.path.dirname(__file__), "include")


def library_dir() -> str:
    """Return the directory that holds libdfccl.so."""
    return os.path.join(os.path.dirname(__file__), "lib")
