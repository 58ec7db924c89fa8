"""What one blocking collective of torch.distributed takes, called back to back."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from measure.cases import WIDTHS, Case

from training.bench import Bench

ROOT = 0
# The whole numbers up to this are exact in every type that a case may have.
EXACT = 256
WIDE_INPUT = ("reduce_scatter", "all_to_all")
WIDE_OUTPUT = ("all_gather", "all_to_all")
IN_PLACE = ("all_reduce", "broadcast", "reduce")


class Buffers:
    """This rank's tensors for a case."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.rank = case, dist.get_rank()
        self.generator = torch.Generator(device)
        self.seed = 0
        pieces = [
            case.ranks if case.collective in wide else 1 for wide in (WIDE_INPUT, WIDE_OUTPUT)
        ]
        count = max(1, case.size // WIDTHS[case.dtype] // max(pieces))

        def tensor(length: int) -> torch.Tensor:
            dtype = getattr(torch, case.dtype)
            return torch.empty(case.offset + length, dtype=dtype, device=device)[case.offset :]

        self.input = tensor(count * pieces[0])
        self.output = self.input if case.collective in IN_PLACE else tensor(count * pieces[1])

    def input_of(self, rank: int) -> torch.Tensor:
        self.generator.manual_seed(self.seed * self.case.ranks + rank)
        most = EXACT // self.case.ranks
        return torch.empty_like(self.input).random_(-most, most, generator=self.generator)

    def refill(self) -> None:
        self.input.copy_(self.input_of(self.rank))

    def reference(self) -> torch.Tensor:
        ranks, collective = self.case.ranks, self.case.collective
        if collective == "broadcast":
            return self.input_of(ROOT)
        if collective == "send_recv":
            return self.input_of((self.rank - 1) % ranks)
        inputs = map(self.input_of, range(ranks))
        if collective in WIDE_INPUT:
            inputs = map(lambda whole: whole.chunk(ranks)[self.rank], inputs)
        if collective in WIDE_OUTPUT:
            return torch.cat(list(inputs))
        return functools.reduce(torch.add, inputs)

    def count_wrong(self, call: Callable[[], object]) -> int:
        """Check one call on new data. Repeated sums in place soon leave the exact numbers."""
        self.seed += 1
        self.refill()
        call()
        if self.case.collective == "reduce" and self.rank != ROOT:
            return 0
        return int((self.output != self.reference()).sum())

    def call(self, group: Any) -> Callable[[], object]:
        x, y = self.input, self.output
        if self.case.collective == "send_recv":
            after, before = ((self.rank + step) % self.case.ranks for step in (1, -1))
            ends = [
                dist.P2POp(dist.isend, x, after, group),
                dist.P2POp(dist.irecv, y, before, group),
            ]
            return lambda: [work.wait() for work in dist.batch_isend_irecv(ends)]
        function, *arguments = {
            "all_reduce": (dist.all_reduce, x),
            "all_gather": (dist.all_gather_into_tensor, y, x),
            "reduce_scatter": (dist.reduce_scatter_tensor, y, x),
            "broadcast": (dist.broadcast, x, ROOT),
            "reduce": (dist.reduce, x, ROOT),
            "all_to_all": (dist.all_to_all_single, y, x),
        }[self.case.collective]
        return functools.partial(function, *arguments, group=group)


def run(bench: Bench, case: Case, contenders: list[str]) -> None:
    buffers = Buffers(case, bench.device)
    calls = {name: buffers.call(bench.group(name)) for name in contenders}
    buffers.refill()
    counts = bench.calibrate(calls)
    times = bench.time(calls, counts, case.repetitions, buffers.refill)
    for name, call in calls.items():
        bench.announce(name, "running")
        bench.report_series(name, times[name], buffers.count_wrong(call))
