"""What can befall a rank's process."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.rank import until

KILLED = -signal.SIGKILL


def die():
    os.kill(os.getpid(), signal.SIGKILL)
    threading.Event().wait()


def state(pid):
    """Return the kernel's letter for a process's state, which is Z once it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: state(pid) in "ZX")


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    until(lambda: state(pid) == "T")


@contextmanager
def frozen(pid):
    freeze(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def press_ctrl_c_in_a_stall(pid):
    """A process whose thread is stuck in CUDA hears nothing in a stall's first half second."""
    time.sleep(1.5)
    os.kill(pid, signal.SIGINT)


@contextmanager
def beside(function):
    """Run a function on a second thread, and pass on its exception after the block."""
    threads = ThreadPoolExecutor(1)
    outcome = threads.submit(function)
    yield
    threads.shutdown()
    outcome.result()


@contextmanager
def spare_thread():
    """Keep a thread alive that, for all that the library knows, may yet submit."""
    done = threading.Event()
    with beside(done.wait):
        try:
            yield
        finally:
            done.set()
