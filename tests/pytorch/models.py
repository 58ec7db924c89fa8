"""A tiny model, ways to spread it over ranks, and the single-process training to match."""

import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

FEATURES = 8
STEPS = 4


def mlp(device, width=64, seed=0):
    """Return four blocks of a linear layer and an activation."""
    torch.manual_seed(seed)
    shapes = [(FEATURES, width), (width, width), (width, width), (width, FEATURES)]
    blocks = [nn.Sequential(nn.Linear(*shape), nn.Tanh()) for shape in shapes]
    return nn.Sequential(*blocks).to(device)


def ddp(model, bucket_cap_mb=0.01, **options):
    """From its second step on, DDP has several of these small buckets in flight."""
    return DistributedDataParallel(model, bucket_cap_mb=bucket_cap_mb, **options)


def fsdp(model, mesh):
    for block in model:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, mesh):
    """Between the two pairs of layers the rows are sharded, as under sequence parallelism."""
    plan = {
        "0.0": ColwiseParallel(),
        "1.0": RowwiseParallel(output_layouts=Shard(0)),
        "2.0": ColwiseParallel(input_layouts=Shard(0)),
        "3.0": RowwiseParallel(),
    }
    return parallelize_module(model, mesh, plan)


def batch(device, replica, step, rows=8):
    """Return inputs and targets, which every rank can make for any replica."""
    generator = torch.Generator().manual_seed(1000 * step + replica)
    return torch.randn(2, rows, FEATURES, generator=generator).to(device).unbind()


# Adam would hide a gradient of the wrong scale.
SGD = {"lr": 0.1, "momentum": 0.9}


def sgd(model):
    return torch.optim.SGD(model.parameters(), **SGD)


def loss_of(model, replica, step, rows=8):
    x, y = batch(next(model.parameters()).device, replica, step, rows)
    return mse_loss(model(x), y)


def train(model, replica, steps=range(STEPS), optimizer=None, loss=loss_of):
    optimizer = optimizer or sgd(model)
    for step in steps:
        optimizer.zero_grad()
        loss(model, replica, step).backward()
        optimizer.step()


def train_alone(model, replicas, steps=range(STEPS), loss=loss_of, wire=torch.float32):
    """Take every replica's part in turn, and return the model.

    A loss of None leaves a replica out of a step. Gradients are averaged in the dtype `wire`.
    """
    parameters, optimizer = list(model.parameters()), sgd(model)
    for step in steps:
        losses = [loss(model, replica, step) for replica in range(replicas)]
        gradients = [
            torch.autograd.grad(value, parameters, allow_unused=True)
            for value in losses
            if value is not None
        ]
        for parameter, *parts in zip(parameters, *gradients, strict=True):
            shares = [part.to(wire) / replicas for part in parts if part is not None]
            parameter.grad = sum(shares).float() if shares else None
        optimizer.step()
    return model


def weights(model):
    """Return whole copies on the host. This is collective if the model is sharded."""
    whole = (p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters())
    return [tensor.detach().cpu() for tensor in whole]


def assert_same_weights(model, reference):
    torch.testing.assert_close(weights(model), weights(reference))
