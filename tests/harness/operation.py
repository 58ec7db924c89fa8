"""One operation as data: what each rank passes, and what it must get."""

from dataclasses import dataclass

import numpy as np

import dfccl
from harness import reference

REDUCING = ("all_reduce", "reduce_scatter", "reduce")
# In a shift, each rank sends to the one `root` places after it, and receives likewise.
MOVING = ("all_gather", "broadcast", "gather", "scatter", "all_to_all", "all_to_all_v", "shift")
KINDS = (*REDUCING, *MOVING)


@dataclass(frozen=True)
class Operation:
    kind: str
    count: int
    dtype: str = "float32"
    op: str = "sum"
    root: int = 0
    # Ignored by the kinds that cannot work in place.
    in_place: bool = False
    # How many bytes past a round address the input and the output start.
    skew: tuple = (0, 0)
    awkward: bool = False

    def share(self, sender, receiver):
        """Return how many elements pass between two ranks of an all-to-all."""
        if self.kind == "all_to_all":
            return self.count
        return self.count * ((sender + 2 * receiver + self.root + 1) % 4) // 3

    def lengths(self, rank, size):
        """Return the input's and the output's, with None for an array that the rank lacks."""
        one, many, is_root = self.count, size * self.count, rank == self.root
        if self.kind.startswith("all_to_all"):
            return tuple(map(sum, self._shares(rank, size)))
        return {
            "all_reduce": (one, one),
            "reduce_scatter": (many, one),
            "reduce": (one, one if is_root else None),
            "all_gather": (one, many),
            "broadcast": (one if is_root else None, one),
            "gather": (one, many if is_root else None),
            "scatter": (many if is_root else None, one),
            "shift": (one, one),
            "barrier": (None, None),
        }[self.kind]

    def _shares(self, rank, size):
        peers = range(size)
        return [self.share(rank, p) for p in peers], [self.share(p, rank) for p in peers]

    def input(self, rank, size, seed):
        return self._part(rank, seed, 0, self.lengths(rank, size)[0])

    def _part(self, rank, seed, first, count):
        return reference.values(self.dtype, count, (seed, rank), self.awkward, first)

    def output(self, rank, size, seed, hosts=None):
        count, kind = self.count, self.kind
        first = rank * count if kind in ("reduce_scatter", "scatter") else 0
        if kind in REDUCING:
            sources = [self._part(peer, seed, first, count) for peer in range(size)]
            return reference.reduce(sources, self.op, hosts)
        if kind in ("broadcast", "scatter"):
            return self._part(self.root, seed, first, count)
        if kind == "shift":
            return self._part((rank - self.root) % size, seed, 0, count)
        if kind in ("all_gather", "gather"):
            return np.concatenate([self._part(peer, seed, 0, count) for peer in range(size)])
        sent = [self._shares(peer, size)[0] for peer in range(size)]
        return np.concatenate(
            [self._part(peer, seed, sum(row[:rank]), row[rank]) for peer, row in enumerate(sent)]
        )

    def submit(self, comm, x, out, number=None, **options):
        """Return the works, if there are any. A number serves as the key or the tag."""
        if self.kind == "shift":
            tag = -1 if number is None else number
            with dfccl.batch():
                works = [
                    comm.send(x, (comm.rank + self.root) % comm.size, tag, **options),
                    comm.recv(out, (comm.rank - self.root) % comm.size, tag, **options),
                ]
            return [work for work in works if work]
        if number is not None:
            options["key"] = f"operation {number}"
        if self.kind in REDUCING:
            options["op"] = self.op
            if self.op == "premul_sum":
                options["scale"] = reference.scale_of(comm.rank, self.dtype)
        if self.kind in ("reduce", "broadcast", "gather", "scatter"):
            options["root"] = self.root
        if self.kind == "barrier":
            work = comm.barrier(device=comm.device is not None, **options)
        elif self.kind == "all_to_all_v":
            work = comm.all_to_all(x, out, *self._shares(comm.rank, comm.size), **options)
        else:
            work = getattr(comm, self.kind)(x, out=out, **options)
        return [work] if work else []
