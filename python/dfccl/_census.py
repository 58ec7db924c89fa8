"""What the library asks the interpreter, on a thread of its own, while a wait has stalled."""

import _thread
import os
import signal
import threading


def threads() -> list[int]:
    """Return the kernel's ids of the program's threads, or nothing if some are not known."""
    known = [t for t in threading.enumerate() if not isinstance(t, threading._DummyThread)]
    if len(known) != _thread._count() + 1:
        return []
    # Before Python 3.13, the main thread of a forked child keeps its parent's id.
    main = threading.main_thread()
    forked = not os.path.exists(f"/proc/self/task/{main.native_id}")
    return [os.getpid() if forked and t is main else t.native_id or 0 for t in known]


def ctrl_c_raises() -> bool:
    """A program with a handler of its own may mean to go on."""
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler
