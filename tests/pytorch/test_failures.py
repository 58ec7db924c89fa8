"""Cycles, deaths and Ctrl-C, as a program that uses torch.distributed meets them."""

import functools
import time

import pytest
import torch
import torch.distributed as dist

import dfccl
from dfccl import Status
from harness import torch_ranks
from harness.checks import Log, cycle, fails
from harness.mishaps import KILLED, beside, die, press_ctrl_c_in_a_stall

# A thread that another test's compiler or data loader left would make every cycle uncertain.
alone = functools.partial(torch_ranks, pool="failures", init=False)


def start(rank):
    rank.setenv("DFCCL_ON_ERROR", "raise")
    rank.init()
    return torch.ones(1, device=rank.device)


def two_groups(rank):
    groups = [dist.new_group(group_desc=name) for name in ("tp", "dp")]
    return groups[:: -1 if rank.index else 1]


def stuck_in(rank, group, peer):
    return f'rank {rank} .* collective .*all_reduce .* of group "{group}", which rank {peer} has .*'


TP_AND_DP = cycle(stuck_in(0, "tp", 1), stuck_in(1, "dp", 0))


def expect_failure(rank, status, pattern, call, x, sync=torch.Tensor.item):
    """On a GPU the first call returns, the sync is released, and the next call raises."""
    with fails(status, pattern) as caught:
        for _ in range(2):
            call()
            sync(x)
    assert isinstance(caught.value, dist.DistBackendError)
    rank.meet()
    rank.abort()


@alone(2)
def test_two_groups_in_opposite_order(rank):
    x, groups = start(rank), two_groups(rank)

    def call():
        for group in groups:
            dist.all_reduce(x, group=group)

    expect_failure(rank, Status.DEADLOCK, TP_AND_DP, call, x)


@alone(3)
def test_a_ring_of_pairs_is_told_in_global_ranks(rank):
    x, ring = start(rank), [(0, 1), (1, 2), (2, 0)]
    pairs = [dist.new_group(sorted(pair), group_desc=f"pair {pair[0]}") for pair in ring]
    pattern = cycle(*(stuck_in(i, f"pair {i}", j) for i, j in ring))
    call = functools.partial(dist.all_reduce, x, group=pairs[rank.index])
    expect_failure(rank, Status.DEADLOCK, pattern, call, x)


@alone(2)
def test_keys_in_opposite_order(rank):
    x = start(rank)

    def call():
        with dfccl.key("ab"[rank.index]):
            dist.all_reduce(x)

    pattern = cycle('rank 0 .* key "a" .*, which rank 1 .*', 'rank 1 .* key "b" .* which rank 0 .*')
    expect_failure(rank, Status.DEADLOCK, pattern, call, x)


@alone(2)
def test_large_send_against_large_send(rank):
    x = start(rank)
    call = functools.partial(dist.send, x.repeat(50_000), 1 - rank.index)
    lines = [f"rank {i} .* transfer from rank {i} to rank {1 - i} .*" for i in (0, 1)]
    expect_failure(rank, Status.DEADLOCK, cycle(*lines), call, x)


@alone(2)
def test_both_receive_from_any_source(rank):
    x = start(rank)
    lines = [f"rank {i} waits in a receive from any source .*" for i in (0, 1)]
    expect_failure(rank, Status.DEADLOCK, cycle(*lines), functools.partial(dist.recv, x), x)


SYNCS = {
    "item": torch.Tensor.item,
    "cpu": torch.Tensor.cpu,
    "to the host": lambda x: x.to("cpu"),
    "to the device": lambda x: torch.ones(4).to(x.device),
    "synchronize": lambda _: torch.cuda.synchronize(),
}


@alone(2, on=("gpu",))
@pytest.mark.parametrize("sync", SYNCS)
def test_the_main_thread_is_stuck_in_a_sync_behind_a_cycle(rank, sync):
    x, (first, _) = start(rank), two_groups(rank)
    # The first use may allocate or load code, and block there instead.
    SYNCS[sync](x)
    call = functools.partial(dist.all_reduce, x, group=first)
    expect_failure(rank, Status.DEADLOCK, TP_AND_DP, call, x, SYNCS[sync])


@alone(2)
def test_a_spare_thread_may_end_a_logged_cycle(rank):
    x, (first, second), log = start(rank), two_groups(rank), Log()
    y, stream = x.clone(), torch.cuda.Stream() if x.is_cuda else None
    rank.synchronize()

    def rescue():
        log.expect("possible deadlock:" + TP_AND_DP)
        rank.meet()
        with torch.cuda.stream(stream):
            dist.all_reduce(y, group=second)

    with beside(rescue):
        dist.all_reduce(x, group=first)
    rank.synchronize()
    assert (x.item(), y.item()) == (2, 2)


@alone(2)
def test_a_slow_rank_is_no_cycle(rank):
    x, log = start(rank), Log()
    time.sleep(1.3 * rank.index)
    dist.all_reduce(x)
    assert x.item() == 2
    assert "deadlock" not in log.text()


@alone(2)
def test_ctrl_c_while_a_peer_is_missing(rank):
    x, pids = start(rank), rank.pids()
    if rank.index == 0:
        with pytest.raises(KeyboardInterrupt):
            rank.post("stalling")
            dist.all_reduce(x)
            x.item()
            # Python hears a signal between two instructions of its own choosing.
            time.sleep(1)
        rank.post("interrupted")
        rank.meet()
        rank.abort()
    else:
        rank.expect("stalling")
        press_ctrl_c_in_a_stall(pids[0])
        rank.expect("interrupted")
        call = functools.partial(dist.all_reduce, x)
        expect_failure(rank, Status.PEER, "rank 0 .*interrupted", call, x)


@alone(3, mps=False, ends={2: KILLED})
def test_a_dead_rank_is_named_with_its_group_and_global_rank(rank):
    x, group = start(rank), dist.new_group([1, 2], group_desc="tp")
    rank.meet()
    if rank.index == 2:
        die()
    if rank.index == 1:
        with fails(Status.PEER, r'in group "tp", rank 1 \(global rank 2\) died'):
            for _ in range(2):
                dist.all_reduce(x, group=group)
                x.item()
        rank.post("told")
    rank.expect("told")
    rank.abort()


@alone(2, mps=False, ends={0: 0})
def test_exit_with_work_pending(rank):
    x = start(rank)
    if rank.index == 0:
        with dfccl.key("pending"):
            dist.all_reduce(x, async_op=True).get_future().then(lambda _: None)
        # The worker would destroy the group, and a bare exit is what is under test.
        rank.finish = lambda: None
        return
    with fails(Status.PEER, "rank 0 closed"):
        for _ in range(2):
            dist.all_reduce(x)
            x.item()
    rank.abort()
