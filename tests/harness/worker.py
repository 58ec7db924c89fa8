"""A rank's process: runs the tests that it is sent, until the connection closes."""

import faulthandler
import importlib
import pkgutil
import signal
import socket
import sys
import traceback
import unittest
from multiprocessing.connection import Connection
from pathlib import Path

from harness import cuda


def show(value):
    # Showing a tensor would wait for its device, which may be stuck, and a sharded one for peers.
    if getattr(value, "is_cuda", None) is True or type(value).__name__ == "DTensor":
        return f"a tensor of shape {tuple(value.shape)}"
    try:
        return f"{value!r:.200}"
    except Exception as error:
        return f"not shown: {error!r:.200}"


def describe(error):
    """Return the traceback, and the variables that pytest's rewritten asserts would show."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    tests = [frame for frame in frames if Path(frame.f_code.co_filename).name.startswith("test_")]
    variables = tests[-1].f_locals if tests else {}
    lines = [f"    {name} = {show(value)}\n" for name, value in variables.items()]
    return "".join(traceback.format_exception(error) + lines)


def run(test, rank, arguments):
    try:
        test(rank, **arguments)
    except unittest.SkipTest as reason:
        return "skipped", str(reason)
    return "passed", ""


def main(address, backend, index, kind):
    faulthandler.register(signal.SIGUSR1)
    # A process that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    make_rank = pkgutil.resolve_name(kind)
    device = None
    if backend != "host":
        device = int(index) % cuda.device_count()
        cuda.use(device)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        parent = Connection(link.detach())

    def tell(kind, text):
        parent.send((kind, text))

    while True:
        try:
            module, name, arguments, place = parent.recv()
        except (EOFError, ConnectionResetError):
            return
        rank = make_rank(tell, device, **place)
        try:
            test = getattr(importlib.import_module(module), name)
            rank.start()
            rank.progress()
            outcome = run(test, rank, arguments)
            rank.finish()
        except BaseException as error:
            tell("failed", describe(error))
            rank.abort()
            return
        tell(*outcome)


if __name__ == "__main__":
    main(*sys.argv[1:])
