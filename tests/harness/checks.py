"""Checks that several test files share."""

from contextlib import contextmanager

import pytest

import dfccl


@contextmanager
def fails(status, pattern):
    """The block must raise dfccl.Error, with this status and a message that has the pattern."""
    with pytest.raises(dfccl.Error, match=pattern) as caught:
        yield
    assert caught.value.status == status, f"{caught.value.status!r}: {caught.value}"
