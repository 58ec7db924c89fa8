"""Opening a group's communicator, by way of its store.

Each other rank tells rank 0 where it runs, and gets back a name for the group and whether it may
span hosts. Whoever reads such a key deletes it before the communicator can open, so a store can
serve any number of groups of one name. The other keys have the new name in them.
"""

import contextlib
import os
import secrets
import socket
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from dfccl._communicator import Communicator, init
from dfccl._errors import Error, Status
from dfccl._torch.errors import BackendError, translated
from dfccl._torch.work import poll


def meet(
    store: dist.Store, rank: int, size: int, device: int | None, timeout: timedelta
) -> tuple[Communicator, str]:
    """Return the communicator, and a name that is unique to it."""
    setting = os.environ.get("DFCCL_RENDEZVOUS", "").strip()
    directory = Path(setting) if os.path.isabs(setting) else None
    place = _place(directory)
    lead = rank == 0
    answer = _lead(store, size, place, timeout) if lead else _follow(store, rank, place, timeout)
    name, _, spread = answer.partition(" ")

    def bulletin(key: str, note: str) -> str:
        if note:
            store.set(f"{name}/{key}", note)
        return store.get(f"{name}/{key}").decode() if store.check([f"{name}/{key}"]) else ""

    try:
        with contextlib.ExitStack() as stack:
            # Groups may form at the same time, so each has a directory of its own.
            rendezvous = str(directory / name) if directory else name
            if directory:
                _make_directory(rendezvous, stack)
            communicator = init(
                rank=rank,
                size=size,
                rendezvous=rendezvous,
                device="cpu" if device is None else device,
                timeout=timeout,
                in_order=True,
                bulletin=bulletin if spread else None,
            )
    except Error as error:
        raise translated(error) from None
    return communicator, name


def _make_directory(path: str, stack: contextlib.ExitStack) -> None:
    def remove() -> None:
        with contextlib.suppress(OSError):
            os.rmdir(path)

    try:
        Path(path).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise Error(Status.SYSTEM, f"DFCCL_RENDEZVOUS: {error}") from None
    stack.callback(remove)


def _place(directory: Path | None) -> str:
    """Return a text that differs between ranks that may be on different hosts."""
    kernel, reach = socket.gethostname(), ""
    with contextlib.suppress(OSError):
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    if not directory:
        with contextlib.suppress(OSError):
            reach = os.readlink("/proc/self/ns/net")
    return f"{kernel} {reach} {os.environ.get('NCCL_HOSTID', '')}"


def _lead(store: dist.Store, size: int, place: str, timeout: timedelta) -> str:
    others = range(1, size)
    places = _take(store, {rank: f"place/{rank}" for rank in others}, timeout)
    answer = f"dfccl-{secrets.token_hex(12)}" + " spread" * bool({*places.values()} - {place})
    for rank in others:
        store.set(f"answer/{rank}", answer)
    return answer


def _follow(store: dist.Store, rank: int, place: str, timeout: timedelta) -> str:
    store.set(f"place/{rank}", place)
    return _take(store, {0: f"answer/{rank}"}, timeout)[0]


def _take(store: dist.Store, keys: dict[int, str], timeout: timedelta) -> dict[int, str]:
    """Read and delete a key from each of some ranks."""
    # Store.wait would ignore Ctrl-C, and some stores round its timeout to seconds.
    if keys and not poll(lambda: store.check(list(keys.values())), timeout):
        silent = [str(rank) for rank, key in keys.items() if not store.check([key])]
        raise BackendError(
            Status.TIMEOUT,
            f"making the group timed out after {timeout.total_seconds():g} s, "
            f"waiting for rank{'s' * (len(silent) > 1)} {', '.join(silent)}",
        )
    values = {rank: store.get(key).decode() for rank, key in keys.items()}
    for key in keys.values():
        store.delete_key(key)
    return values
