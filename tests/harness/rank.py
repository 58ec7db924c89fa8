"""What a test gets in each rank's process."""

import functools
import itertools
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

import dfccl
from harness import cuda, reference
from harness.memory import Buffer, DeviceMemory, HostMemory


class HostStream:
    """Host operations ignore their stream, and have ended when their wait returns."""

    cuda_stream = 0

    def synchronize(self):
        pass


class BaseRank:
    """A rank's place among the others, and its link to pytest."""

    def __init__(self, tell, *, index, size, backend, mps, patience, hosts, directory):
        self.index, self.size, self.backend = index, size, backend
        self.directory, self.hosts = Path(directory), hosts[:size]
        # Each hop between ranks costs milliseconds: they take turns on a GPU, or emulate one.
        self.slow = backend == "emulated" or (backend == "gpu" and not mps)
        self.cleanup = ExitStack()
        self._tell, self._patience = tell, patience
        self._meetings, self._told = 0, time.monotonic()

    def start(self):
        """Do the part of the set-up that involves the other ranks."""

    def setenv(self, name, value):
        """Set a variable until the test ends."""
        if name in os.environ:
            self.cleanup.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            self.cleanup.callback(os.environ.pop, name)
        os.environ[name] = value

    def post(self, news):
        """Tell the other ranks something, without dfccl."""
        (self.directory / news).touch()

    def expect(self, news):
        while not (self.directory / news).exists():
            time.sleep(0.001)

    def meet(self):
        """A barrier that does without dfccl."""
        self._meetings += 1
        self.post(f"meeting {self._meetings} {self.index}")
        for peer in range(self.size):
            self.expect(f"meeting {self._meetings} {peer}")

    def pids(self):
        """Return every rank's process id. All must call it."""
        (self.directory / f"pid {self.index}").write_text(str(os.getpid()))
        self.meet()
        return [int((self.directory / f"pid {peer}").read_text()) for peer in range(self.size)]

    def progress(self):
        """Put off the deadline, so that a hang shows soon and a slow machine fails nothing."""
        if time.monotonic() - self._told > 1:
            self._told = time.monotonic()
            self._tell("progress", "")

    def report(self, text):
        """Have rank 0's text printed at the end of the run."""
        if self.index == 0:
            self._tell("report", text)


class Rank(BaseRank):
    def __init__(self, tell, device, **place):
        super().__init__(tell, **place)
        self.device, self._comms = device, []
        reference.HOSTS[:], self._hosts = self.hosts, {}
        self._copies, self.stream = self.new_stream(), self.new_stream()

    @functools.cached_property
    def comm(self):
        """The test's communicator. Every rank must use it, since making it is collective."""
        return self.init()

    def init(self, name="world", **arguments):
        defaults = {
            "rank": self.index,
            "size": self.size,
            "rendezvous": f"{self.directory.parent.name} {self.directory.name} {name}",
            "device": "cpu" if self.device is None else self.device,
            "timeout": self._patience,
        }
        if self.hosts:
            defaults["bulletin"] = functools.partial(self._bulletin, name)
        return self.own(dfccl.init(**defaults | arguments))

    def _bulletin(self, name, key, note):
        path = self.directory / f"{name} {key}"
        if note:
            path.with_suffix(".new").write_text(note)
            path.with_suffix(".new").replace(path)
        return path.read_text() if path.exists() else ""

    def impatient(self, seconds):
        """Return a communicator with this timeout, or a longer one if start-up needs that."""
        world = self.comm
        for attempt in itertools.count():
            self.meet()
            comm = None
            with suppress(dfccl.Error):
                comm = self.init(f"try {attempt}", timeout=seconds * 2**attempt)
            made = np.array([comm is not None])
            world.all_reduce(made, "and")
            if made[0]:
                return comm

    def group(self, name, members=None):
        """Split off a named communicator, which is None on the other ranks. All must call it."""
        inside = members is None or self.index in members
        if comm := self.own(self.comm.split(0 if inside else None)):
            comm.set_name(name)
        return comm

    def own(self, comm):
        """Close a communicator, which may be None, when the test ends."""
        if comm:
            self._comms.append(comm)
        return comm

    def hosts_of(self, comm):
        """Return a letter for each member's host. The first time, all members must call it."""
        if self.hosts and comm not in self._hosts:
            mine = np.frombuffer(self.hosts[self.index].encode(), np.uint8)
            letters = np.empty(comm.size, np.uint8)
            comm.all_gather(mine, out=letters, key="hosts")
            self._hosts[comm] = letters.tobytes().decode()
        return self._hosts.get(comm, "")

    def new_stream(self):
        if self.device is None:
            return HostStream()
        stream = cuda.Stream()
        self.cleanup.callback(stream.destroy)
        return stream

    def allocate(self, nbytes, allocator="plain"):
        if self.device is None:
            return HostMemory(nbytes, allocator)
        memory = DeviceMemory(max(nbytes, 1), self.device, self._copies, allocator)
        self.cleanup.callback(memory.free)
        return memory

    def buffer(self, values):
        return Buffer(self.allocate(values.nbytes), values)

    def synchronize(self):
        """Wait for the whole device, if there is one."""
        if self.device is not None:
            cuda.synchronize()

    def finish(self):
        for comm in reversed(self._comms):
            comm.close()
        self.synchronize()
        self.cleanup.close()

    def abort(self):
        """Release the peers and the kernels after a failure."""
        for comm in self._comms:
            with suppress(dfccl.Error):
                comm.abort()


def until(condition):
    """Poll. The test's deadline is the way out."""
    while not condition():
        time.sleep(0.001)
