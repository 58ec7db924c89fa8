"""A rank's process: runs the tests that it is sent, until the connection closes."""

import faulthandler
import importlib
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection

from harness import cuda
from harness.rank import Rank


def describe(error):
    """Return the traceback, and the variables that pytest's rewritten asserts would show."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    tests = [frame for frame in frames if frame.f_globals["__name__"].startswith("test_")]
    variables = tests[-1].f_locals if tests else {}
    lines = [f"    {name} = {value!r:.200}\n" for name, value in variables.items()]
    return "".join(traceback.format_exception(error) + lines)


def main(address, backend, index):
    faulthandler.register(signal.SIGUSR1)
    # A process that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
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
        except EOFError:
            return
        rank = Rank(tell, device, **place)
        try:
            getattr(importlib.import_module(module), name)(rank, **arguments)
            rank.finish()
        except BaseException as error:
            tell("failed", describe(error))
            rank.abort()
            return
        tell("passed", "")


if __name__ == "__main__":
    main(*sys.argv[1:])
