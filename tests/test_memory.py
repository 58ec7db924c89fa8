"""Buffers from each allocator, and ranks that cannot reach each other's GPU memory."""

import shutil
import subprocess

import pytest

from harness import DEVICES, ranks
from harness.operation import KINDS, Operation
from harness.slab import run_and_check

UNSHARE = ("unshare", "--user", "--map-root-user", "--net", "--ipc", "--pid", "--kill-child")


def run_a_sample(rank):
    chosen = [Operation(kind, count, root=1) for count in (1001, 80_001) for kind in KINDS]
    run_and_check(rank, [*chosen, Operation("all_reduce", 1_000_001)])


def can_unshare():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("allocator", ["pool", "virtual", "managed"])
def test_allocator(rank, allocator):
    # One allocation each, so that the buffer lies across the seam of a virtual one.
    for count in (1001, 80_001, 600_001):
        run_and_check(rank, [Operation("all_reduce", count, in_place=True)], allocator=allocator)


@ranks(3, on=DEVICES)
def test_path_through_host_memory(rank):
    rank.setenv("DFCCL_GPU_PATH", "host")
    run_a_sample(rank)


@ranks(2, on=("emulated",), env={"CUDA_EMULATOR_DEVICES": "2"})
def test_two_gpus(rank):
    assert rank.comm.device == rank.index
    run_a_sample(rank)


def sees_only_its_own(index):
    return {"CUDA_EMULATOR_DEVICES": "2", "CUDA_VISIBLE_DEVICES": str(index)}


@ranks(2, on=("emulated",), env=sees_only_its_own)
def test_each_rank_sees_only_its_own_gpu(rank):
    assert rank.comm.device == 0
    run_a_sample(rank)


@ranks(2, on=("emulated",), env={"CUDA_EMULATOR_DEVICES": "2", "CUDA_EMULATOR_PEER_ACCESS": "0"})
def test_no_peer_access(rank):
    run_a_sample(rank)


@pytest.mark.skipif(not can_unshare(), reason="may not make namespaces")
@ranks(2, on=("host", "emulated"), prefix=UNSHARE)
def test_separate_containers_meet_in_a_directory(rank):
    shared = rank.directory / "shared"
    shared.mkdir(exist_ok=True)
    rank.comm = rank.init(rendezvous=shared)
    run_a_sample(rank)
    if rank.device is None:
        for _ in range(3):
            run_and_check(rank, [Operation("all_reduce", 80_001)], allocator="shareable")
        assert rank.comm.stats().direct_operations > 0
    rank.comm = rank.own(rank.comm.split(0, -rank.index))
    run_a_sample(rank)
