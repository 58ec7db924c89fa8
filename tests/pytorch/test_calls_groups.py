"""Making and ending groups, and registering the backend."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from harness import torch_ranks
from pytorch.tensors import same

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def check_members(rank, group, members):
    x = torch.tensor([rank.index], device=rank.device)
    dist.all_gather_into_tensor(out := x.new_zeros(len(members)), x, group=group)
    assert out.tolist() == members


@torch_ranks(3)
def test_new_group(rank):
    for members in ([0, 2], [1], [0, 1, 2]):
        group = dist.new_group(members, group_desc="some")
        if rank.index in members:
            check_members(rank, group, members)
            facts = dist.get_backend(group), group.name(), group.group_desc
            assert facts == ("dfccl", "dfccl", "some")
            dist.destroy_process_group(group)
    check_members(rank, None, [0, 1, 2])


@torch_ranks(3, init=False, on=("gpu",))
def test_device_id_and_split_group(rank):
    rank.init(device_id=rank.device)
    assert dist.group.WORLD.bound_device_id == rank.device
    halves = [[0, 2], [1]]
    check_members(rank, dist.split_group(split_ranks=halves), halves[rank.index % 2])
    check_members(rank, dist.new_group(), [0, 1, 2])
    dist.all_reduce(x := torch.ones(1), group=dist.new_group(backend="gloo"))
    assert x.item() == 3
    mesh = dist.device_mesh.init_device_mesh("cuda", (1, 3))
    check_members(rank, mesh.get_group(1), [0, 1, 2])


@torch_ranks(3)
def test_a_group_splits_itself(rank):
    """dist.split_group, which calls this, needs a GPU."""
    for _ in range(2):
        child = dist.group.WORLD.split_group([2, 0], group_name="ends")
        assert (child is None) == (rank.index == 1)
        if child is not None:
            x = torch.tensor([rank.index], device=rank.device)
            child.allgather(outs := [x.clone(), x.clone()], x).wait()
            assert (child.group_name, torch.cat(outs).tolist()) == ("ends", [2, 0])
            child.shutdown()


@torch_ranks(2, init=False)
def test_backend_strings(rank):
    for backend in ("cpu:gloo,cuda:dfccl", "cuda:dfccl", "cpu:dfccl,cuda:dfccl"):
        rank.init(backend)
        check_members(rank, None, [0, 1])
        dist.destroy_process_group()
    rank.init("cpu:dfccl")
    assert dist.group.WORLD._device_types == [torch.device("cpu")]
    if rank.device.type == "cuda":
        with pytest.raises(RuntimeError, match="serves only the CPU"):
            dist.all_reduce(torch.ones(1, device=rank.device))
    with pytest.raises(RuntimeError, match='"cuda:nccl"'):
        dist.new_group(backend="cpu:dfccl,cuda:nccl")


@torch_ranks(2, init=False, on=("host",))
def test_one_store_serves_many_inits_and_nothing_leaks(rank):
    store, descriptors = dist.FileStore(str(rank.directory / "shared"), -1), []
    for _ in range(5):
        rank.init(store=store)
        check_members(rank, dist.new_group(), [0, 1])
        dist.destroy_process_group()
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert descriptors[-1] <= descriptors[0]


@torch_ranks(4, init=False, on=("host",))
def test_groups_meet_in_a_directory_at_the_same_time(rank):
    directory = rank.directory / "rendezvous"
    directory.mkdir(exist_ok=True)
    rank.setenv("DFCCL_RENDEZVOUS", str(directory))
    rank.init()
    group, _ = dist.new_subgroups(2)
    check_members(rank, group, [[0, 1], [2, 3]][rank.index // 2])
    rank.meet()
    assert not list(directory.iterdir())


@torch_ranks(4, hosts="abab")
def test_groups_on_one_host_and_on_several(rank):
    for members in ([[0, 1], [2, 3]], [[0, 2], [1, 3]], [[0, 1, 2, 3]]):
        group, _ = dist.new_subgroups_by_enumeration(members)
        check_members(rank, group, next(ranks for ranks in members if rank.index in ranks))


@torch_ranks(2, on=("host",))
def test_making_a_group_times_out(rank):
    if rank.index == 0:
        with pytest.raises(dist.DistBackendError, match=r"timed out .* waiting for rank 1"):
            dist.new_group(timeout=timedelta(seconds=0.2))
    rank.meet()


@torch_ranks(2, on=("host",))
def test_an_operation_times_out(rank):
    rank.meet()
    group = dist.new_group(timeout=timedelta(seconds=1))
    if rank.index == 0:
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        with pytest.raises(dist.DistBackendError, match=r"timed out.*not submitted by rank 1"):
            work.wait()
    rank.meet()


@torch_ranks(2)
def test_abort_fails_the_peer(rank):
    if rank.index == 0:
        rank.expect("submitted")
        dist.distributed_c10d._abort_process_group()
    else:
        work = dist.all_reduce(torch.ones(1, device=rank.device), async_op=True)
        rank.post("submitted")
        with pytest.raises(dist.DistBackendError, match="rank 0 aborted"):
            work.wait(rank.timeout)
    rank.meet()


def run(*arguments, **variables):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"} | variables
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.host
@pytest.mark.parametrize(
    ("imports", "autoload"),
    [
        ("import dfccl, sys; assert 'torch' not in sys.modules; import torch", "0"),
        ("import torch, dfccl", "0"),
        ("import torch, sys; assert 'dfccl' not in sys.modules", "1"),
    ],
    ids=["dfccl first", "torch first", "entry point"],
)
def test_registration(imports, autoload):
    program = f"""{imports}
import torch.distributed as dist
for backend in "dfccl", "cpu:gloo":
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    assert dist.group.WORLD.name() == backend.removeprefix("cpu:"), dist.group.WORLD.name()
    dist.destroy_process_group()
print("finished")
"""
    assert "finished" in run("-c", program, TORCH_DEVICE_BACKEND_AUTOLOAD=autoload)


@pytest.mark.host
@pytest.mark.parametrize("script", [["opposite_order.py", "dfccl"], ["keyed_gradients.py"]])
def test_examples(script):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    said = run(*torchrun, "--local-addr=127.0.0.1", EXAMPLES / script[0], *script[1:])
    assert said.count("finished") == 2


@torch_ranks(2, on=("host",))
def test_a_destroyed_group_says_so(rank):
    group = dist.new_group()
    work = dist.all_reduce(x := torch.ones(2)[::2], group=group, async_op=True)
    work.wait()
    dist.destroy_process_group(group)
    assert work.wait()
    same(x, torch.tensor([2.0]))
    with pytest.raises(RuntimeError, match="closed"):
        group.allreduce([x])
