import os
from collections.abc import Callable
from typing import Final, final

VERSION: Final[str]
NO_STREAM: Final[int]
DEVICE_AUTO: Final[int]
DEVICE_NONE: Final[int]

ALL_REDUCE: Final[int]
ALL_GATHER: Final[int]
REDUCE_SCATTER: Final[int]
BROADCAST: Final[int]
REDUCE: Final[int]
GATHER: Final[int]
SCATTER: Final[int]
ALL_TO_ALL: Final[int]
ALL_TO_ALL_V: Final[int]
BARRIER: Final[int]
SEND: Final[int]
RECV: Final[int]

@final
class Work:
    @property
    def peer(self) -> int | None: ...
    def wait(self, stream: object = None) -> None: ...
    def synchronize(self) -> None: ...
    def done(self) -> bool: ...
    def add_done_callback(self, fn: Callable[[Work], object], /) -> None: ...
    def _peek(self) -> bool: ...
    def _order(self, stream: object, /) -> None: ...
    def _drop_arrays(self) -> None: ...

def init(
    rank: int | None,
    size: int | None,
    rendezvous: str | os.PathLike[str] | None,
    device: int,
    timeout: float | None,
    in_order: bool,
    main_thread: int | None,
    /,
) -> int: ...
def split(comm: int, color: int, order: int, /) -> int: ...
def info(comm: int, /) -> tuple[int, int, int, int, int, int]: ...
def close(comm: int, /) -> None: ...
def abort(comm: int, /) -> None: ...
def submit(
    member: tuple[int, int, int],
    kind: int,
    input: object,
    output: object,
    key: str | None,
    async_op: bool,
    priority: int,
    stream: object,
    peer: int | None = ...,
    op: str | None = ...,
    scale: float | None = ...,
    detail: object = ...,
    /,
) -> Work | None: ...

submit_now = submit  # It ignores an open batch.

def collect(calls: list[object] | None, /) -> list[object] | None: ...
def run(calls: list[object], /) -> None: ...
def key(given: str | None, /) -> str | None: ...
def use_key(key: str | None, /) -> str | None: ...
def synchronize() -> int: ...
def shut_down() -> None: ...
def command(launcher_count: int, argv: list[bytes], /) -> int: ...
