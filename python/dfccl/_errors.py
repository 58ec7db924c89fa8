"""The one exception, and the statuses that it carries."""

import enum


class Status(enum.IntEnum):
    """The values of dfccl_status, which dfccl.h describes."""

    OK = 0
    INVALID = 1
    LIMIT = 2
    CLOSED = 3
    MISMATCH = 4
    PEER = 5
    TIMEOUT = 6
    INTERRUPTED = 7
    SYSTEM = 8
    FORKED = 9
    INTERNAL = 10
    DEADLOCK = 11


class Error(RuntimeError):
    """Any failure, a bad argument included. `status` says which kind."""

    __module__ = "dfccl"

    def __init__(self, status: int, message: str) -> None:
        # With both in args, the error survives pickling on its way out of a worker.
        super().__init__(status, message)
        self.status = Status(status)

    def __str__(self) -> str:
        return str(self.args[1])
