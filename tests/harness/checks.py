"""Checks that several test files share."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

import dfccl
from harness.rank import until


@contextmanager
def fails(status, pattern):
    """The block must raise dfccl.Error, with this status and a message that has the pattern."""
    with pytest.raises(dfccl.Error, match=pattern) as caught:
        yield caught
    assert caught.value.status == status, f"{caught.value.status!r}: {caught.value}"


def cycle(*waits):
    """Return a pattern for a cycle and its advice, from a pattern for each of its lines."""
    return "".join(f"\n  {wait}" for wait in waits) + "\n.*same order on every rank"


class Log:
    """What a rank's process writes to its standard error, which is a file, from now on."""

    def __init__(self):
        self._start = os.fstat(2).st_size

    def text(self):
        return Path("/proc/self/fd/2").read_bytes()[self._start :].decode()

    def expect(self, pattern):
        until(lambda: re.search(pattern, self.text()))
