"""The buffers of many operations in one allocation, with guard bytes between them.

One copy fills them all and one reads them back, which matters where ranks take turns on a GPU.
"""

from dataclasses import dataclass

import numpy as np

from harness import reference
from harness.operation import REDUCING, Operation

GUARD = 256
FILLER = 0x5A


@dataclass
class _Placed:
    operation: Operation
    comm: object
    # Each is (dtype, count, offset), or None.
    input: tuple | None
    output: tuple | None


def _view(image, dtype, count, at):
    return np.ndarray(count, dtype, image, at)


class Slab:
    """`comms` holds each operation's communicator, or None where this rank takes no part."""

    def __init__(self, rank, operations, comms=None, seed=0, allocator="plain"):
        self._rank, self._nbytes = rank, GUARD
        comms = comms or [rank.comm] * len(operations)
        self._hosts = {comm: rank.hosts_of(comm) for comm in dict.fromkeys(comms) if comm}
        self._placed = {
            number: self._place(operation, comm)
            for number, (operation, comm) in enumerate(zip(operations, comms, strict=True))
            if comm
        }
        self.numbers = list(self._placed)
        self.memory = rank.allocate(self._nbytes, allocator)
        self.fill(seed)

    def _reserve(self, nbytes, skew):
        at = self._nbytes + skew
        self._nbytes = -(-(at + nbytes) // GUARD) * GUARD + GUARD
        return at

    def _place(self, operation, comm):
        lengths = operation.lengths(comm.rank, comm.size)
        item = np.dtype(operation.dtype).itemsize
        if operation.in_place and None not in lengths and operation.kind not in _NEVER_IN_PLACE:
            start = self._reserve(max(lengths) * item, operation.skew[1])
            offsets = [start + (n < max(lengths)) * comm.rank * n * item for n in lengths]
        else:
            pairs = zip(lengths, operation.skew, strict=True)
            offsets = [self._reserve((n or 0) * item, skew) for n, skew in pairs]
        buffers = [
            None if count is None else (operation.dtype, count, at)
            for count, at in zip(lengths, offsets, strict=True)
        ]
        return _Placed(operation, comm, *buffers)

    def fill(self, seed):
        """Write new inputs, and spoil the outputs."""
        self._seed, self._image = seed, np.full(self._nbytes, FILLER, np.uint8)
        for number, p in self._placed.items():
            if p.input:
                data = p.operation.input(p.comm.rank, p.comm.size, (seed, number))
                _view(self._image, *p.input)[:] = data
        self.memory.write(self._image)

    def submit(self, number, keyed=False, **options):
        p = self._placed[number]
        x, out = (buffer and self.memory.view(*buffer) for buffer in (p.input, p.output))
        return p.operation.submit(p.comm, x, out, number if keyed else None, **options)

    def start(self, number, **options):
        """Submit an operation under its key, and return its works."""
        return self.submit(number, keyed=True, async_op=True, **options)

    def check(self):
        """Check every output, and that no other byte has changed. The caller has waited."""
        got = self.memory.read(np.uint8, self._nbytes)
        for number, p in self._placed.items():
            if p.output:
                result = _view(got, *p.output)
                reference.assert_same(
                    result,
                    p.operation.output(
                        p.comm.rank, p.comm.size, (self._seed, number), self._hosts[p.comm]
                    ),
                    f"number {number}, {p.operation}, seed {self._seed}",
                    any_nan=p.operation.kind in REDUCING,
                )
                result.view(np.uint8)[:] = _view(self._image, *p.output).view(np.uint8)
        if not np.array_equal(got, self._image):
            stray = np.flatnonzero(got != self._image)
            raise AssertionError(
                f"{stray.size} bytes outside the outputs changed, from {stray[0]} to {stray[-1]}, "
                f"near {min(self._placed.values(), key=lambda p: _distance(p, stray[0]))}"
            )
        self._rank.progress()


_NEVER_IN_PLACE = ("all_to_all_v", "shift")


def _distance(placed, at):
    buffers = [buffer for buffer in (placed.input, placed.output) if buffer]
    ends = [start + n * np.dtype(t).itemsize for t, count, start in buffers for n in (0, count)]
    return min((abs(end - at) for end in ends), default=np.inf)


def run_and_check(rank, operations, comm=None, **how):
    """Run the operations as blocking calls on one stream."""
    slab = Slab(rank, operations, comm and [comm] * len(operations), **how)
    for number in slab.numbers:
        slab.submit(number, stream=rank.stream)
        rank.progress()
    rank.stream.synchronize()
    slab.check()
