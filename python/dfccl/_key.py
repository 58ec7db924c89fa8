"""Giving a key to the collectives in a block."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from dfccl import _native
from dfccl._errors import Error, Status


def key(name: str) -> AbstractContextManager[None]:
    """Match this thread's collectives in the block by `name`, in any order among the others.

    It covers `torch.distributed` and communicators alike. Collectives with the same key match
    in the order of their calls. Nested keys join, as in "outer/inner".
    """
    if not isinstance(name, str) or not name:
        raise Error(Status.INVALID, f"a key must be a str that is not empty, not {name!r}")
    return _nested(name)


@contextmanager
def _nested(name: str) -> Iterator[None]:
    outer = _native.use_key(_native.key(name))
    try:
        yield
    finally:
        _native.use_key(outer)
