"""Sends, receives and barriers."""

import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from harness import torch_ranks
from pytorch.tensors import LAYOUTS, laid_out, same, values


@torch_ranks(2)
def test_tags_match_in_any_order(rank):
    peer = 1 - rank.index
    for layout in LAYOUTS:
        sent = [laid_out(values(rank.index + t, 3, 50_000), rank.device, layout) for t in range(3)]
        received = [laid_out(torch.zeros(3, 50_000), rank.device, layout) for _ in range(3)]
        works = [dist.irecv(received[tag], peer, tag=tag) for tag in (2, 0, 1)]
        works += [dist.isend(sent[tag], peer, tag=tag) for tag in range(3)]
        for work in works:
            work.wait()
        same(received, [values(peer + tag, 3, 50_000) for tag in range(3)], layout)


@torch_ranks(3)
def test_receive_from_any_source(rank):
    x = values(rank.index, 5).to(rank.device)
    if rank.index != 1:
        dist.send(x, 1, tag=7)
        return
    senders = []
    for _ in range(2):
        senders.append(dist.recv(x, tag=7))
        same(x, values(senders[-1], 5))
    assert sorted(senders) == [0, 2]


@torch_ranks(3)
def test_halo_exchange_in_a_batch(rank):
    """The four columns interleave in memory, and no receive may wait for another."""
    left, right = (rank.index - 1) % 3, (rank.index + 1) % 3
    grid = values(rank.index, 6, 4).to(rank.device)
    works = dist.batch_isend_irecv(
        [
            dist.P2POp(dist.irecv, grid[:, 0], left),
            dist.P2POp(dist.irecv, grid[:, 3], right),
            dist.P2POp(dist.isend, grid[:, 1], left),
            dist.P2POp(dist.isend, grid[:, 2], right),
        ]
    )
    assert len(works) == (1 if grid.is_cuda else 4)  # As on NCCL and on gloo.
    for work in works:
        work.wait()
    same([grid[:, 0], grid[:, 3]], [values(left, 6, 4)[:, 2], values(right, 6, 4)[:, 1]])


@torch_ranks(3)
def test_barriers_wait_for_the_last_rank(rank):
    barriers = (dist.barrier, lambda: dist.barrier(async_op=True).wait(), dist.monitored_barrier)
    for number, barrier in enumerate(barriers):
        if rank.index == number:
            time.sleep(0.1)
            rank.post(f"arrived {number}")
        barrier()
        assert (rank.directory / f"arrived {number}").exists(), number


@torch_ranks(3, on=("host",))
def test_monitored_barrier_names_the_missing_ranks(rank):
    if rank.index == 1:
        with pytest.raises(dist.DistBackendError, match=r"Ranks 0, 2 failed to pass .* 200 ms"):
            dist.monitored_barrier(timeout=timedelta(seconds=0.2), wait_all_ranks=True)
    rank.meet()
