"""A long seeded run in random order with random delays, and then kills at random moments.

    python tests/soak.py
    python tests/soak.py --memory cuda --operations 100000 --kills 20 --seed 7

The seed fixes the operations, each rank's order and delays, and the victims, but not how the
processes are scheduled. Anything that the library logs in the first part is a false alarm.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dfccl
from harness import cuda
from harness.memory import DeviceMemory, HostMemory

KINDS = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all", "barrier", "send")
ROUND = 50  # Operations that may be in flight together.
SLAB = 1 << 19  # Elements for a round's inputs, and as many for its outputs.
PATIENCE = 60  # Seconds after which an operation counts as hung.
# The chance of a pause before a call, and its longest time. In the first a cycle would be found.
PAUSES = ((4e-6, 2.0), (2e-4, 0.02), (1e-2, 2e-4))
# How far each may grow from the first half of a run to its end. Go's heap swings by some MiB
# between collections, and its runtime keeps every thread that it has once needed.
GROWTH = {"private MiB": 8, "shared MiB": 8, "GPU MiB": 8, "threads": 4, "descriptors": 0}


class Failure(Exception):
    pass


class Operation(NamedTuple):
    kind: str
    group: int
    members: tuple  # Of a send: the sender and the receiver. Of a broadcast: the root first.
    count: int
    key: str | None
    at: int  # Where its input and its output lie in their slabs.


def groups_of(size):
    """The world, and two groups that overlap."""
    return [tuple(range(size)), tuple(range(size - 1)), tuple(range(1, size))]


def draw_round(shared, size, length):
    at, groups = 0, groups_of(size)
    for _ in range(length):
        kind, group = shared.choice(KINDS), shared.randrange(len(groups))
        members = groups[group]
        if kind in ("send", "broadcast"):
            members = tuple(shared.sample(members, 2 if kind == "send" else len(members)))
        count = int(2 ** shared.uniform(0, 16 if shared.random() < 0.05 else 8))
        count = max(1, min(count, (SLAB - at) // size // 2))
        key = f"key {shared.randrange(1000)}" if shared.random() < 0.7 else None
        yield Operation(kind, group, members, count, key, at)
        at += count * size


def disorder(operations, own):
    """Shuffle, but keep in order those that match by their order: a group's with one key."""
    lines = {}
    for op in operations:
        lines.setdefault((op.group, op.at if op.kind == "send" else op.key), []).append(op)
    turns = [line for line in lines.values() for _ in line]
    own.shuffle(turns)
    return [line.pop(0) for line in turns]


class Rank:
    def __init__(self, index, options):
        self.index, self.size, self.seed = index, options.ranks, options.seed
        self.groups, self.device, self.streams = groups_of(self.size), None, [None]
        if options.memory == "cuda":
            self.device = index % cuda.device_count()
            cuda.use(self.device)
            self.free, self.streams = cuda.free_bytes(), [cuda.Stream(), cuda.Stream()]
            copies = cuda.Stream()
            self.x, self.out = (DeviceMemory(4 * SLAB, self.device, copies, "plain") for _ in "xy")
        else:
            self.x, self.out = HostMemory(4 * SLAB), HostMemory(4 * SLAB)
        # Whole numbers, so that sums are exact in any order.
        self.values = np.random.default_rng(self.seed).integers(0, 1 << 16, 2 * SLAB).astype("f4")
        for slab in (self.x, self.out):
            slab.write(self.values[:SLAB])

    def connect(self, name):
        device = "cpu" if self.device is None else self.device
        world = dfccl.init(
            rank=self.index, size=self.size, rendezvous=name, device=device, timeout=PATIENCE
        )
        splits = [world.split(0 if self.index in group else None) for group in self.groups[1:]]
        self.comms = [world, *splits]

    def prepare(self, op, inputs):
        """Return the name of this rank's call, its arguments, and the output to expect."""
        members, count = self.groups[op.group], op.count
        me, whole, first = members.index(self.index), count * len(members), op.members[0]

        def given(rank, length=count, skip=0):
            return inputs[rank][op.at + skip :][:length]

        def x(length=count):
            return self.x.view("f4", length, 4 * op.at)

        def out(length=count):
            return self.out.view("f4", length, 4 * op.at)

        match op.kind:
            case "all_reduce":
                return op.kind, (x(), "sum", out()), sum(map(given, members))
            case "all_gather":
                return op.kind, (x(), out(whole)), np.concatenate([*map(given, members)])
            case "reduce_scatter":
                return op.kind, (x(whole), out()), sum(given(r, skip=me * count) for r in members)
            case "all_to_all":
                parts = [given(rank, skip=me * count) for rank in members]
                return op.kind, (x(whole), out(whole)), np.concatenate(parts)
            case "broadcast":
                return op.kind, (x(), members.index(first), out()), given(first)
            case "barrier":
                return op.kind, (self.device is not None,), ()
            case "send" if self.index == first:
                return "send", (x(), members.index(op.members[1]), op.at), ()
        return "recv", (out(), members.index(first), op.at), given(first)

    def pause(self, own):
        luck = own.random()
        for chance, longest in self.pauses:
            if luck < chance:
                time.sleep(own.uniform(0, longest))
                return
        if self.device is not None and luck > 0.99:
            cuda.synchronize()

    def play(self, number, length=ROUND):
        """Run a round. In most the ranks disagree on the order, and in the rest calls may block."""
        shared = random.Random(f"{self.seed} {number}")
        own = random.Random(f"{self.seed} {number} {self.index}")
        operations = list(draw_round(shared, self.size, length))
        used = operations[-1].at + operations[-1].count * self.size
        inputs = [self.values[shared.randrange(SLAB) :][:used] for _ in range(self.size)]
        expected, agreed = np.full(used, -1, "f4"), shared.random() < 0.2
        self.x.write(inputs[self.index])
        self.out.write(expected)

        mine, works = [op for op in operations if self.index in op.members], []
        for op in mine if agreed else disorder(mine, own):
            name, arguments, result = self.prepare(op, inputs)
            expected[op.at :][: len(result)] = result
            how = {"async_op": not agreed or own.random() < 0.3, "stream": own.choice(self.streams)}
            if op.kind != "send":
                how["key"] = op.key
            self.pause(own)
            works.append(getattr(self.comms[op.group], name)(*arguments, **how))
        own.shuffle(works)
        for work in filter(None, works):
            self.pause(own)
            work.wait(own.choice(self.streams))
        for stream in filter(None, self.streams):
            stream.synchronize()

        wrong = np.flatnonzero(self.out.read("f4", used) != expected)
        if wrong.size:
            # A stream that a failure has released has no result, and the next call says so.
            for comm in filter(None, self.comms):
                comm.barrier(key="has it failed?", async_op=True).done()
            culprit = [op for op in operations if op.at <= wrong[0]][-1]
            raise Failure(f"rank {self.index} has a wrong value in round {number}, in {culprit}")

    def usage(self):
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
        return {
            "private MiB": int(status["RssAnon"]) / 1024,
            "shared MiB": int(status["RssShmem"]) / 1024,
            "GPU MiB": 0 if self.device is None else (self.free - cuda.free_bytes()) / 2**20,
            "threads": int(status["Threads"]),
            "descriptors": len(os.listdir("/proc/self/fd")),
        }

    def endure(self, tell, name, operations):
        self.connect(name)
        self.pauses = PAUSES
        starts, usages = range(0, operations, ROUND), []
        for number, start in enumerate(starts):
            self.play(number, min(ROUND, operations - start))
            if number % -(-len(starts) // 100) == 0:
                usages.append(self.usage())
            tell(None)
        self.comms[0].barrier()
        for comm in filter(None, self.comms):
            comm.close()
        tell(usages)

    def outlive(self, tell, name, first_round):
        """Run until a rank is killed, and then go on with the rest."""
        self.connect(name)
        self.pauses = PAUSES[1:]  # A long one would count as time that the library took.
        self.comms[0].barrier()
        tell("running")
        try:
            with ExitStack() as splits:
                for comm in filter(None, self.comms[1:]):
                    splits.enter_context(comm)
                try:
                    for number in itertools.count(first_round):
                        self.play(number)
                except dfccl.Error as error:
                    tell((time.monotonic(), error.status, str(error)))
                    raise
        except dfccl.Error:
            with self.comms[0].shrink() as comm:
                comm.all_reduce(total := np.array([self.index]))
            tell((comm.recovery.survivors, int(total[0])))


def serve(index, options, parent, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    rank = Rank(index, options)
    for method, *arguments in iter(parent.recv, None):
        getattr(rank, method)(parent.send, *arguments)


class Crew:
    """The ranks' processes, which end with the `with` block."""

    def __init__(self, options, log):
        self._options, self._log = options, log
        self.processes, self._links, self._jobs = {}, {}, itertools.count()

    def __enter__(self):
        for index in range(self._options.ranks):
            self.start(index)
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.join()

    def start(self, index):
        spawn = multiprocessing.get_context("spawn")
        self._links[index], theirs = spawn.Pipe()
        arguments = (index, self._options, theirs, self._log)
        self.processes[index] = spawn.Process(target=serve, args=arguments)
        self.processes[index].start()

    def order(self, method, argument):
        name = f"soak {os.getpid()} {next(self._jobs)}"
        for link in self._links.values():
            link.send((method, name, argument))

    def hear(self, index):
        if not self._links[index].poll(PATIENCE + 10):
            raise Failure(f"rank {index} hangs")
        try:
            return self._links[index].recv()
        except (EOFError, ConnectionResetError):
            raise Failure(f"rank {index} has ended") from None


def check_flat(histories):
    """Compare the most that each rank used in the first half with the most that it ever used."""
    for what, allowed in GROWTH.items():
        series = [[usage[what] for usage in history] for history in histories]
        early, late = max(
            ((max(values[: len(values) // 2 + 1]), max(values)) for values in series),
            key=lambda pair: pair[1] - pair[0],
        )
        if late > 0:
            print(f"  {what}: {early:.4g} in the first half, and {late:.4g} in all")
        if late - early > allowed:
            raise Failure(f"{what} grew by {late - early:.4g}")


def soak(crew, options, log):
    began = time.monotonic()
    crew.order("endure", options.operations)
    for _ in range(0, options.operations, ROUND):
        for index in crew.processes:
            crew.hear(index)
    histories = [crew.hear(index) for index in crew.processes]
    if log.read_text():
        raise Failure("a false alarm")
    print(f"{options.operations:,} operations were right, in {time.monotonic() - began:.0f} s")
    check_flat(histories)


def kill(crew, options):
    chance, delays = random.Random(options.seed), []
    for trial in range(options.kills):
        crew.order("outlive", trial * 1000)
        for index in crew.processes:
            crew.hear(index)
        victim = chance.randrange(options.ranks)
        survivors = tuple(index for index in crew.processes if index != victim)
        time.sleep(chance.uniform(0, 0.2))
        killed = time.monotonic()
        crew.processes[victim].kill()
        for index in survivors:
            told, status, text = crew.hear(index)
            named = {int(rank) for rank in re.findall(r"rank (\d+)\)? died", text)}
            if status != dfccl.Status.PEER or named != {victim} or told < killed:
                raise Failure(f"kill {trial} was of rank {victim}, but rank {index} heard: {text}")
            delays.append(told - killed)
        for index in survivors:
            if (outcome := crew.hear(index)) != (survivors, sum(survivors)):
                raise Failure(f"after kill {trial}, of rank {victim}, rank {index} has {outcome}")
        crew.processes[victim].join()
        crew.start(victim)
    print(f"{options.kills} kills each named the right rank, and the survivors shrank")
    median, longest = 1000 * statistics.median(delays), 1000 * max(delays)
    print(f"  from kill to error: {median:.0f} ms at the median, and {longest:.0f} ms at most")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--operations", type=int, default=1_000_000, help="each counted once")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--ranks", type=int, default=4, choices=range(3, 65), metavar="3..64")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--memory", choices=("host", "cuda"), default="host")
    options = parser.parse_args()
    os.environ.update(DFCCL_ON_ERROR="raise", OPENBLAS_NUM_THREADS="1")
    os.environ.setdefault("DFCCL_TRACE", "off")
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        try:
            with Crew(options, log) as crew:
                if options.operations > 0:
                    soak(crew, options, log)
                if options.kills > 0:
                    kill(crew, options)
        except Failure as failure:
            sys.exit(f"{log.read_text()}Failed with seed {options.seed}: {failure}")


if __name__ == "__main__":
    main()
