"""Distributed checkpoints hold the weights that one process would have, and training resumes."""

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh

from harness import torch_ranks
from pytorch.models import assert_same_weights, ddp, fsdp, mlp, sgd, train, train_alone

BEFORE, AFTER, BOTH = range(2), range(2, 6), range(6)


def state_of(model, optimizer):
    return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))


def sharded_and_trained(rank):
    model = fsdp(mlp(rank.device), init_device_mesh(rank.device.type, (rank.size,)))
    optimizer = sgd(model)
    train(model, rank.index, BEFORE, optimizer)
    return model, optimizer


def assert_resumes(rank, path):
    """Load the shards into whole replicas, and go on from there."""
    model = ddp(mlp(rank.device, seed=1))
    optimizer = sgd(model)
    state = state_of(model, optimizer)
    dcp.load(state, checkpoint_id=path)
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, BEFORE))
    train(model, rank.index, AFTER, optimizer)
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, BOTH))


def train_during_save(rank, group):
    model, optimizer = sharded_and_trained(rank)
    path = rank.directory / "checkpoint"
    saved = dcp.async_save(state_of(model, optimizer), checkpoint_id=path, process_group=group)
    train(model, rank.index, AFTER, optimizer)
    saved.result()
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, BOTH))
    assert_resumes(rank, path)


@torch_ranks(2, 3)
def test_save(rank):
    path = rank.directory / "checkpoint"
    dcp.save(state_of(*sharded_and_trained(rank)), checkpoint_id=path)
    assert_resumes(rank, path)


@torch_ranks(2, 3)
def test_async_save(rank):
    train_during_save(rank, dist.new_group())


@torch_ranks(2, on=("gpu",))
def test_async_save_on_the_training_group(rank):
    """As under "cpu:gloo,cuda:nccl", a group orders its CPU and its CUDA collectives apart."""
    train_during_save(rank, None)
