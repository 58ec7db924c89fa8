"""DDP under torchrun on two hosts, with no settings. It needs tests/network.py."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import dfccl
import network
from pytorch.models import assert_same_weights, ddp, mlp, train, train_alone


@pytest.mark.skipif(network.INSIDE not in os.environ, reason="needs tests/network.py")
@pytest.mark.parametrize("counts", [(2, 2), (3, 1)], ids=str)
def test_ddp(counts):
    agents = [
        subprocess.Popen(
            [
                *f"ip netns exec {host} {sys.executable} -m torch.distributed.run".split(),
                *f"--nnodes 2 --node-rank {node} --nproc-per-node {counts[node]}".split(),
                *f"--master-addr {network.HOSTS['host-a']} -m {__name__}".split(),
            ],
            cwd=Path(__file__).parent.parent,
        )
        for node, host in enumerate(network.HOSTS)
    ]
    try:
        assert [agent.wait(180) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()


def main():
    dist.init_process_group("dfccl")
    rank, size, cpu = dist.get_rank(), dist.get_world_size(), torch.device("cpu")
    model = ddp(mlp(cpu, 1200, seed=rank))
    train(model, rank)
    assert_same_weights(model, train_alone(mlp(cpu, 1200), size))
    dist.destroy_process_group()
    with dfccl.init(device="cpu") as comm:
        count = torch.ones(1)
        comm.all_reduce(count)
        assert count == size


if __name__ == "__main__":
    main()
