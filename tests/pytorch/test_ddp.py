"""DistributedDataParallel and its options give the weights that one process would."""

import functools

import pytest
import torch
from torch import nn
from torch.distributed.algorithms import Join
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.functional import mse_loss

from harness import torch_ranks
from pytorch.models import (
    FEATURES,
    SGD,
    assert_same_weights,
    batch,
    ddp,
    loss_of,
    mlp,
    sgd,
    train,
    train_alone,
)


@torch_ranks(2, 3)
@pytest.mark.parametrize("width", [64, 1200])
@pytest.mark.parametrize("views", [False, True], ids=["copies", "views"])
def test_buckets(rank, width, views):
    # Only DDP's first broadcast makes the ranks agree.
    model = ddp(mlp(rank.device, width, seed=rank.index), gradient_as_bucket_view=views)
    train(model, rank.index)
    assert_same_weights(model, train_alone(mlp(rank.device, width), rank.size))


class Branches(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.trunk = mlp(device)
        self.heads = nn.ModuleList(nn.Linear(FEATURES, FEATURES) for _ in range(4)).to(device)

    def forward(self, x, head):
        return self.heads[head](self.trunk(x))


@torch_ranks(2, 3)
def test_unused_parameters(rank):
    # Each head is used by one rank at most, and the last by none.
    def loss(model, replica, step):
        x, y = batch(rank.device, replica, step)
        return mse_loss(model(x, (replica + step) % 3), y)

    model = ddp(Branches(rank.device), find_unused_parameters=True)
    train(model, rank.index, loss=loss)
    assert_same_weights(model, train_alone(Branches(rank.device), rank.size, loss=loss))


@torch_ranks(2, 3)
@pytest.mark.parametrize("divisor", ["all ranks", "active ranks"])
def test_join(rank, divisor):
    def steps(replica):
        return range(2 + 2 * replica)

    def loss(model, replica, step):
        active = [peer for peer in range(rank.size) if step in steps(peer)]
        scale = rank.size / len(active) if divisor == "active ranks" else 1
        return loss_of(model, replica, step) * scale if replica in active else None

    model = ddp(mlp(rank.device))
    with Join([model], divide_by_initial_world_size=divisor == "all ranks"):
        train(model, rank.index, steps(rank.index))
    reference = train_alone(mlp(rank.device), rank.size, steps(rank.size - 1), loss)
    assert_same_weights(model, reference)


@torch_ranks(2)
def test_fp16_hook(rank):
    model = ddp(mlp(rank.device))
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    train(model, rank.index)
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, wire=torch.float16))


@torch_ranks(2)
@pytest.mark.parametrize("bucket_cap_mb", [25, 0.01], ids=["one bucket", "several buckets"])
def test_powersgd_hook(rank, bucket_cap_mb):
    """The hook's callbacks start further collectives, and wait for them."""
    # A gradient's rank is at most the number of rows behind it, so this compression is exact.
    rows = 2
    state = powerSGD_hook.PowerSGDState(
        None, matrix_approximation_rank=rows * rank.size, start_powerSGD_iter=2
    )
    loss, steps = functools.partial(loss_of, rows=rows), range(6)
    model = ddp(mlp(rank.device), bucket_cap_mb=bucket_cap_mb)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    train(model, rank.index, steps, loss=loss)
    assert state.compression_stats()[0] > 2
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, steps, loss))


@torch_ranks(2, 3)
@pytest.mark.parametrize("views", [False, True], ids=["copies", "views"])
def test_zero(rank, views):
    model = ddp(mlp(rank.device))
    optimizer = ZeroRedundancyOptimizer(
        model.parameters(), torch.optim.SGD, parameters_as_bucket_view=views, **SGD
    )
    train(model, rank.index, optimizer=optimizer)
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size))


@torch_ranks(2, on=("gpu",))
@pytest.mark.parametrize("width", [64, 1200])
def test_cuda_graph(rank, width):
    # PyTorch asks for a side stream, and for eleven eager steps before the capture.
    eager, side = 11, torch.cuda.Stream()
    with torch.cuda.stream(side):
        model = ddp(mlp(rank.device, width))
        optimizer = sgd(model)
        train(model, rank.index, range(eager), optimizer)
    torch.cuda.current_stream().wait_stream(side)

    x, y = (torch.zeros_like(tensor) for tensor in batch(rank.device, 0, 0))
    graph = torch.cuda.CUDAGraph()
    rank.cleanup.callback(graph.reset)
    optimizer.zero_grad()
    with torch.cuda.graph(graph, stream=side):
        mse_loss(model(x), y).backward()
        optimizer.step()

    for step in range(eager, eager + 4):
        for static, fresh in zip((x, y), batch(rank.device, rank.index, step), strict=True):
            static.copy_(fresh)
        graph.replay()
    assert_same_weights(model, train_alone(mlp(rank.device, width), rank.size, range(eager + 4)))
