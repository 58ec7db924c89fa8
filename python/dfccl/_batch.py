"""Submitting several operations together."""

from collections.abc import Iterator
from contextlib import contextmanager

from dfccl import _native


@contextmanager
def batch() -> Iterator[None]:
    """Collect this thread's operations, on any communicators, and submit them on exit.

    All are submitted before any is waited for, so their order cannot deadlock. None is
    submitted if the block raises. A Work made inside becomes usable on exit. An inner
    batch joins the outer one.
    """
    calls: list[object] = []
    outer = _native.collect(calls)
    try:
        yield
    finally:
        _native.collect(outer)
    if outer is not None:
        outer.extend(calls)
    elif calls:
        _native.run(calls)
