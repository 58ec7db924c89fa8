"""FSDP2, tensor parallelism and their products give the weights that one process would."""

import itertools

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from harness import torch_ranks
from pytorch.models import assert_same_weights, fsdp, mlp, tensor_parallel, train, train_alone


def mesh_of(rank, **dimensions):
    shape, names = tuple(dimensions.values()), tuple(dimensions)
    return init_device_mesh(rank.device.type, shape, mesh_dim_names=names)


# Three ranks get shards of unequal size.
@torch_ranks(2, 3)
@pytest.mark.parametrize("width", [64, 1201])
def test_fsdp(rank, width):
    model = fsdp(mlp(rank.device, width), mesh_of(rank, shard=rank.size))
    train(model, rank.index)
    assert_same_weights(model, train_alone(mlp(rank.device, width), rank.size))


@torch_ranks(4)
def test_hsdp(rank):
    model = fsdp(mlp(rank.device), mesh_of(rank, replicate=2, shard=2))
    train(model, rank.index)
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size))


@torch_ranks(2, 4)
def test_tensor_parallel(rank):
    # Only the scatter from rank 0 makes the shards agree.
    model = tensor_parallel(mlp(rank.device, seed=rank.index), mesh_of(rank, tensor=rank.size))
    train(model, replica=0)
    assert_same_weights(model, train_alone(mlp(rank.device), replicas=1))


@torch_ranks(4)
def test_fsdp_over_tensor_parallel(rank):
    mesh = mesh_of(rank, data=2, tensor=2)
    model = fsdp(tensor_parallel(mlp(rank.device), mesh["tensor"]), mesh["data"])
    train(model, mesh["data"].get_local_rank())
    assert_same_weights(model, train_alone(mlp(rank.device), replicas=2))


@torch_ranks(2, 3)
def test_redistribute(rank):
    mesh = mesh_of(rank, tensor=rank.size)
    whole = torch.arange(70.0, device=rank.device).view(7, 10)
    placements = [Replicate(), Shard(0), Shard(1)]
    sources = [distribute_tensor(whole, mesh, [placement]) for placement in placements]
    share = whole * (2 - rank.size if rank.index == 0 else 1)
    sources.append(DTensor.from_local(share, mesh, [Partial()]))
    for source, target in itertools.product(sources, placements):
        mine = whole if target.is_replicate() else whole.chunk(rank.size, target.dim)[rank.index]
        local = source.redistribute(mesh, [target]).to_local()
        assert local.tolist() == mine.tolist(), f"from {source.placements} to {target}"
