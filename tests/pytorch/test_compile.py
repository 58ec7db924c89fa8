"""Collectives and DDP under torch.compile."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch._dynamo.testing import CompileCounterWithBackend

from harness import torch_ranks
from pytorch.models import assert_same_weights, ddp, mlp, train, train_alone


def compiled(rank, function, backend="aot_eager", **options):
    # The graphs name groups that end with the test.
    rank.cleanup.callback(torch.compiler.reset)
    return torch.compile(function, backend=backend, **options)


def inputs(rank, call):
    """Return every rank's input: small integers, whose sums are exact."""
    base = torch.arange(8.0 * rank.size, device=rank.device).view(2 * rank.size, 4)
    return [base * (peer + 1) + call for peer in range(rank.size)]


@torch_ranks(2, 3)
def test_functional_collectives(rank):
    def collectives(x):
        group = dist.group.WORLD
        return [
            functional.all_reduce(x * 2, "sum", group) + 1,
            functional.all_gather_tensor(x, 0, group),
            functional.reduce_scatter_tensor(x, "max", 0, group),
            functional.all_to_all_single(x, None, None, group),
            functional.broadcast(x, 1, group),
            *functional.all_reduce_coalesced([x, -x], "sum", group),
        ]

    function = compiled(rank, collectives, fullgraph=True)
    for call in range(3):
        xs = inputs(rank, call)
        mine = [x.chunk(rank.size)[rank.index] for x in xs]
        total = sum(xs)
        expected = [
            total * 2 + 1,
            torch.cat(xs),
            mine[-1],
            torch.cat(mine),
            xs[1],
            total,
            -total,
        ]
        torch.testing.assert_close(function(xs[rank.index]), expected, rtol=0, atol=0)


@torch_ranks(2)
def test_plain_calls_are_traced(rank):
    def collectives(x):
        total, gathered = x * 2, x.new_empty(rank.size * len(x), 4)
        dist.all_reduce(total)
        dist.all_gather_into_tensor(gathered, x)
        return total + 1, gathered

    function = compiled(rank, collectives, fullgraph=True)
    for call in range(3):
        xs = inputs(rank, call)
        expected = (sum(xs) * 2 + 1, torch.cat(xs))
        torch.testing.assert_close(function(xs[rank.index]), expected, rtol=0, atol=0)


@torch_ranks(2, patience=120)
def test_inductor(rank):
    """Inductor reduces in place and reuses buffers. Products need no generated kernel."""

    def collectives(x, weight):
        total = functional.all_reduce(x @ weight, "sum", dist.group.WORLD)
        return functional.all_gather_tensor(total @ weight, 0, dist.group.WORLD) @ weight

    rank.setenv("TORCHINDUCTOR_CACHE_DIR", str(rank.directory / f"cache {rank.index}"))
    function = compiled(
        rank, collectives, "inductor", fullgraph=True, options={"compile_threads": 1}
    )
    weight = torch.ones(4, 4, device=rank.device).triu()
    for call in range(3):
        xs = inputs(rank, call)
        expected = (sum(xs) @ weight @ weight @ weight).repeat(rank.size, 1)
        torch.testing.assert_close(function(xs[rank.index], weight), expected, rtol=0, atol=0)


class Traceable(torch.nn.Module):
    """Dynamo starts no graph in the forward of one of PyTorch's own modules."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


@torch_ranks(2)
@pytest.mark.parametrize("outer", ["compile", "ddp"])
def test_compiled_ddp(rank, outer):
    # Dynamo cuts the graph at the ends of buckets, and takes none below a megabyte.
    width, bucket_cap_mb = 600, 1
    counter = CompileCounterWithBackend("aot_eager")
    model = Traceable(mlp(rank.device, width, seed=rank.index))
    if outer == "compile":
        model = compiled(rank, ddp(model, bucket_cap_mb), counter)
    else:
        model = ddp(compiled(rank, model, counter), bucket_cap_mb)
    train(model, rank.index)
    assert counter.frame_count > 1
    assert_same_weights(model, train_alone(mlp(rank.device, width), rank.size))
