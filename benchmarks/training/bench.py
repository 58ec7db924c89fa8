"""Process groups for each contender, turn-by-turn timing, and the comparison of losses."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

TIMEOUT = timedelta(seconds=20)
# A turn is long enough to hide how far apart the ranks leave gloo's barrier.
TURN_MICROSECONDS = 20_000
MIN_CALLS = 3
# Peers map a buffer in the background after its first uses.
MAPPING_SECONDS = 0.02
STEPS_PER_TURN = 5
# Of the first loss. Some of PyTorch's kernels round differently from run to run.
LOSS_TOLERANCE = 0.01

Calls = Mapping[str, Callable[[], object]]
# Takes a training step, and returns the loss without waiting for it.
Step = Callable[[], torch.Tensor]


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text)


def new_group(contender: str, ranks: Sequence[int]) -> Any:
    """Make a group for a contender such as "dfccl" or "nccl/16". Every rank must call this."""
    backend, _, blocks = contender.partition("/")
    options = None
    if blocks:
        options = dist.ProcessGroupNCCL.Options()
        options.config.max_ctas = int(blocks)
        options._timeout = TIMEOUT  # PyTorch warns if the two differ.
    return dist.new_group(list(ranks), timeout=TIMEOUT, backend=backend, pg_options=options)


def greatest(value: float) -> float:
    """Return the greatest of all ranks' values."""
    tensor = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return float(tensor)


@dataclass
class Bench:
    """The default group is gloo's, and only coordinates."""

    device: torch.device
    reports: Path
    groups: dict[str, Any] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    def report(self, **fields: object) -> None:
        """Tell run.py something, as native/report.h describes."""
        if dist.get_rank() == 0:
            with self.reports.open("a") as file:
                file.write(json.dumps(fields) + "\n")

    def announce(self, name: str, doing: str) -> None:
        self.synchronize()
        dist.barrier()
        self.report(contender=name.partition(" ")[0], doing=doing)

    def report_series(self, name: str, samples: list[float], wrong: int) -> None:
        self.report(series=name, samples=samples, wrong=int(greatest(wrong)))

    def group(self, contender: str) -> Any:
        """Return the contender's group of all ranks."""
        if contender not in self.groups:
            self.announce(contender, "starting")
            self.groups[contender] = new_group(contender, range(dist.get_world_size()))
        return self.groups[contender]

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def turn(self, name: str, call: Callable[[], object], count: int) -> float:
        """Return the slowest rank's microseconds per call.

        There is no sync between the calls, so that the host may run ahead as it does in training.
        """
        self.announce(name, "running")
        dist.barrier()
        start = time.perf_counter()
        for _ in range(count):
            call()
        self.synchronize()
        return greatest(time.perf_counter() - start) / count * 1e6

    def calibrate(self, calls: Calls) -> dict[str, int]:
        """Warm up, and return how many calls make a turn."""
        for name, call in calls.items():
            self.turn(name, call, MIN_CALLS)
        time.sleep(MAPPING_SECONDS)
        estimates = {name: self.turn(name, call, MIN_CALLS) for name, call in calls.items()}
        return {name: MIN_CALLS + int(TURN_MICROSECONDS / us) for name, us in estimates.items()}

    def time(
        self,
        calls: Calls,
        counts: Mapping[str, int],
        repetitions: int,
        prepare: Callable[[], None] = lambda: None,
    ) -> dict[str, list[float]]:
        """Return the times of each contender's turns, after one turn to warm up."""
        names = list(calls)
        times: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(1 + repetitions):
            for place in range(len(names)):
                # The order rotates, so that nobody always follows the same contender.
                name = names[(turn + place) % len(names)]
                prepare()
                times[name].append(self.turn(name, calls[name], counts[name]))
        return {name: samples[1:] for name, samples in times.items()}

    def train(self, steps: Mapping[str, Step], repetitions: int) -> dict[str, list[float]]:
        """Train each contender's model, and return the step times. The first is the reference."""
        losses: dict[str, list[torch.Tensor]] = {name: [] for name in steps}

        def next_step(name: str) -> Callable[[], None]:
            return lambda: losses[name].append(steps[name]().detach())

        calls = {name: next_step(name) for name in steps}
        times = self.time(calls, dict.fromkeys(steps, STEPS_PER_TURN), repetitions)
        curves = {name: torch.stack(values).cpu() for name, values in losses.items()}
        reference = next(iter(curves.values()))
        say(f"  {'':22}{'loss':>20}{'largest gap':>13}")
        for name, curve in curves.items():
            gap = float((curve - reference).abs().max())
            say(f"  {name:22}{f'{curve[0]:.4f} to {curve[-1]:.4f}':>20}{gap:13.1e}")
            # A flat curve would be easy to follow. The comparisons are false for NaN.
            allowed = LOSS_TOLERANCE * float(reference[0])
            follows = gap <= allowed and float(curve[0] - curve[-1]) > 2 * allowed
            if not follows:
                print(
                    f"rank {dist.get_rank()}: {name} had\n{curve}\nand the reference\n{reference}"
                )
            self.report_series(name, times[name], 0 if follows else len(curve))
        return times
