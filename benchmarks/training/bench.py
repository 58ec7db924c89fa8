"""Process groups for each contender, turn-by-turn timing, and the comparison of losses."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

PAIR = [0, 1]
TIMEOUT = timedelta(seconds=20)
STEPS_PER_TURN = 5
# Of the first loss. Some of PyTorch's kernels round differently from run to run.
LOSS_TOLERANCE = 0.01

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


def spread(values: Sequence[float], scale: float) -> str:
    """Return the median and the range."""
    low, middle, high = (scale * f(values) for f in (min, statistics.median, max))
    return f"{middle:8.1f} ({low:.1f} to {high:.1f})"


def speed(times: Mapping[str, Sequence[float]], name: str) -> float:
    """Return a contender's speed over that of the fastest which is not dfccl."""
    peers = [values for peer, values in times.items() if not peer.startswith("dfccl")]
    return min(map(statistics.median, peers)) / statistics.median(times[name])


@dataclass
class Bench:
    device: torch.device
    repetitions: int
    failures: list[str] = field(default_factory=list)

    @property
    def on_gpu(self) -> bool:
        return bool(self.device.type == "cuda")

    def contenders(self, nccl_caps: Sequence[int]) -> list[str]:
        """Return the names to pass to `new_group`. The first is the reference."""
        peers = [f"nccl/{cap}" for cap in nccl_caps] if self.on_gpu else ["gloo"]
        return [*peers, "dfccl"]

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def time(
        self, calls: Mapping[str, Callable[[], object]], count: int, judges: Any
    ) -> dict[str, list[float]]:
        """Return the slowest rank's seconds per call in each turn, after one turn to warm up.

        A turn is `count` calls with no sync between, so that the host may run ahead as it does in
        training. `judges` is a gloo group of the ranks that take part.
        """
        names = list(calls)
        seconds = torch.zeros(len(names), 1 + self.repetitions, dtype=torch.float64)
        for turn in range(1 + self.repetitions):
            for place in range(len(names)):
                # The order rotates, so that nobody always follows the same contender.
                index = (turn + place) % len(names)
                call = calls[names[index]]
                self.synchronize()
                dist.barrier(judges)
                start = time.perf_counter()
                for _ in range(count):
                    call()
                self.synchronize()
                seconds[index, turn] = (time.perf_counter() - start) / count
        dist.all_reduce(seconds, dist.ReduceOp.MAX, judges)
        return dict(zip(names, seconds[:, 1:].tolist(), strict=True))

    def train(self, steps: Mapping[str, Step], judges: Any) -> dict[str, list[float]]:
        """Train each contender's model, print a table, and return the step times."""
        losses: dict[str, list[torch.Tensor]] = {name: [] for name in steps}

        def next_step(name: str) -> Callable[[], None]:
            return lambda: losses[name].append(steps[name]().detach())

        times = self.time({name: next_step(name) for name in steps}, STEPS_PER_TURN, judges)
        curves = {name: torch.stack(values).cpu() for name, values in losses.items()}
        reference = next(iter(curves.values()))
        say(f"  {'':22}{'ms per step (range)':>28}{'speed':>8}{'loss':>20}{'largest gap':>13}")
        for name, curve in curves.items():
            gap = float((curve - reference).abs().max())
            say(
                f"  {name:22}{spread(times[name], 1e3):>28}{speed(times, name):8.3f}"
                f"{f'{curve[0]:.4f} to {curve[-1]:.4f}':>20}{gap:13.1e}"
            )
            # A flat curve would be easy to follow. The comparisons are false for NaN.
            allowed = LOSS_TOLERANCE * float(reference[0])
            if not (gap <= allowed and float(curve[0] - curve[-1]) > 2 * allowed):
                self.failures.append(
                    f"rank {dist.get_rank()}: the losses of {name} do not fall with the reference's"
                    f"\n{curve}\n{reference}"
                )
        return times
