"""What one blocking dist.all_reduce takes, called back to back."""

import functools

import torch
import torch.distributed as dist
from one_host import NCCL_CAPS_FOR_TWO

from training.bench import PAIR, Bench, new_group, say, speed, spread

# Calls per turn, by size in KiB.
GPU_CALLS = {1: 300, 32: 300, 1024: 300, 16 * 1024: 100, 256 * 1024: 20}
CPU_CALLS = {1: 5, 1024: 2}


def run(bench: Bench) -> None:
    groups = {name: new_group(name, PAIR) for name in bench.contenders(NCCL_CAPS_FOR_TWO)}
    judges = new_group("gloo", PAIR)
    if dist.get_rank() not in PAIR:
        return
    say("\ndist.all_reduce of float32 on 2 ranks, µs per call (range)")
    say(f"  {'KiB':>8}{''.join(f'{name:>30}' for name in groups)}{'speed':>8}")
    for kib, count in (GPU_CALLS if bench.on_gpu else CPU_CALLS).items():
        x = torch.empty(kib * 256, device=bench.device)
        calls = {name: functools.partial(dist.all_reduce, x, group=g) for name, g in groups.items()}
        for name, call in calls.items():
            x.fill_(dist.get_rank() + 1)
            call()
            if not x.eq(3).all():
                bench.failures.append(f"{name} gave a wrong sum of {kib} KiB")
        x.zero_()
        times = bench.time(calls, count, judges)
        cells = "".join(f"{spread(values, 1e6):>30}" for values in times.values())
        say(f"  {kib:8}{cells}{speed(times, 'dfccl'):8.2f}")
