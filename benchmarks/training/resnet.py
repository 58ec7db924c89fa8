"""ResNet-50 under DDP, and what DDP pays for futures that complete when the operation ends."""

import copy
import importlib
import statistics
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from measure.cases import Case
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from training.bench import Bench, Step, say

Batch = tuple[torch.Tensor, torch.Tensor]


def wait_at_once(
    state: tuple[Any, torch.cuda.Stream | None], bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """A comm hook that gives up preemption: a stream waits for the bucket from the start.

    If that is a side stream, backward goes on meanwhile, as it does with NCCL's futures.
    """
    group, side = state
    tensor = bucket.buffer().div_(group.size())
    work = dist.all_reduce(tensor, group=group, async_op=True)
    future: torch.futures.Future[torch.Tensor]
    future = torch.futures.Future(devices=[tensor.device] if tensor.is_cuda else None)
    with nullcontext() if side is None else torch.cuda.stream(side):
        work.wait()
        future.set_result(tensor)
    return future


def make_model(bench: Bench) -> nn.Module:
    torch.manual_seed(0)
    model: nn.Module
    if bench.on_gpu:
        model = importlib.import_module("torchvision.models").resnet50()
    else:
        stem = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()]
        model = nn.Sequential(*stem, nn.Linear(8 * 6 * 6, 1000))
    return model.to(bench.device, memory_format=torch.channels_last)


def make_batch(bench: Bench) -> Batch:
    """Return this rank's one batch, which the model learns by heart."""
    count, side = (32, 224) if bench.on_gpu else (4, 8)
    torch.manual_seed(1 + dist.get_rank())
    images = torch.randn(count, 3, side, side, device=bench.device)
    labels = torch.randint(1000, (count,), device=bench.device)
    return images.contiguous(memory_format=torch.channels_last), labels


def stepper(model: nn.Module, batch: Batch) -> Step:
    images, labels = batch
    optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(images.device.type, torch.bfloat16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def run(bench: Bench, case: Case, contenders: list[str]) -> None:
    groups = {name: bench.group(name) for name in contenders}
    # NCCL hangs beside cuDNN's convolutions when its ranks share a GPU.
    torch.backends.cudnn.enabled = False
    original, batch = make_model(bench), make_batch(bench)
    say(f"\nResNet under DDP on {case.ranks} ranks, bfloat16, {list(batch[0].shape)} per rank")

    def replica(contender: str) -> DistributedDataParallel:
        bench.announce(contender, "starting")
        return DistributedDataParallel(copy.deepcopy(original), process_group=groups[contender])

    models = {name: replica(name) for name in contenders}
    side = torch.cuda.Stream() if bench.on_gpu else None
    streams = {"dfccl wait()": None, "dfccl wait() aside": side} if "dfccl" in groups else {}
    for name, stream in streams.items():
        models[name] = replica("dfccl")
        models[name].register_comm_hook((groups["dfccl"], stream), wait_at_once)

    steps = {name: stepper(model, batch) for name, model in models.items()}
    times = bench.train(steps, case.repetitions)
    for name in streams:
        costs = [late - early for late, early in zip(times["dfccl"], times[name], strict=True)]
        low, middle, high = (f(costs) / 1e3 for f in (min, statistics.median, max))
        say(f'  Late futures cost {middle:.1f} ms ({low:.1f} to {high:.1f}) over "{name}"')
