"""Order, waits, futures and keys, on either device."""

import gc
import random
import threading
import time
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import dfccl
from harness import torch_ranks
from harness.rank import until
from pytorch.tensors import LAYOUTS, laid_out, same, total, values


def mine(rank, layout="contiguous", rows=4):
    return laid_out(values(rank.index, rows, 3), rank.device, layout)


SUM = total(2, 4, 3)


def lag(rank):
    """Let rank 0 issue its calls before any of them can finish."""
    rank.synchronize()
    rank.meet()
    time.sleep(0.05 * rank.index)


@torch_ranks(2)
def test_the_last_wait_covers_a_chain(rank):
    for layout in LAYOUTS:
        x, shard, out = mine(rank, layout), mine(rank, layout, 2), mine(rank, layout)
        listed = [mine(rank, layout, 2) for _ in range(2)]
        lag(rank)
        dist.reduce_scatter_tensor(shard, x, async_op=True)
        dist.all_gather(listed, shard, async_op=True)
        dist.reduce_scatter(shard, listed, async_op=True)
        dist.all_gather_into_tensor(out, shard, async_op=True).wait()
        same([out, torch.cat(listed)], [2 * SUM, SUM], layout)


@torch_ranks(2)
def test_a_copy_in_follows_an_earlier_result(rank):
    x = mine(rank)
    lag(rank)
    dist.all_reduce(x, async_op=True)
    dist.all_reduce(x[:, 0], async_op=True).wait()
    same(x, SUM * torch.tensor([2, 1, 1]))


@torch_ranks(2)
def test_a_later_call_covers_an_unrelated_copy_back(rank):
    laters = {
        "blocking": dist.all_reduce,
        "wait": lambda y: dist.all_reduce(y, async_op=True).wait(),
        "future": lambda y: dist.all_reduce(y, async_op=True).get_future().wait(),
        "barrier": lambda _: dist.barrier(),
    }
    for name, later in laters.items():
        x, y = mine(rank, "strided"), mine(rank)
        lag(rank)
        dist.all_reduce(x, async_op=True)
        later(y)
        same(x, SUM, name)


@torch_ranks(2)
def test_groups_in_opposite_order(rank):
    groups = [dist.new_group(), dist.new_group()][:: 1 - 2 * rank.index]
    xs = [mine(rank, layout) for _ in groups for layout in LAYOUTS]
    works = [dist.all_reduce(x, group=groups[n // 3], async_op=True) for n, x in enumerate(xs)]
    for work in works:
        work.wait()
    same(xs, [SUM] * 6)


@torch_ranks(2)
def test_is_completed_and_a_wait_with_a_timeout(rank):
    for layout in LAYOUTS:
        x = mine(rank, layout)
        if rank.index == 1:
            rank.expect(layout)
        work = dist.all_reduce(x, async_op=True)
        if rank.index == 0:
            assert not work.is_completed()
            with pytest.raises(dist.DistBackendError, match="all_reduce timed out"):
                work.wait(timedelta(milliseconds=10))
            rank.post(layout)
        until(work.is_completed)
        assert work.is_success()
        same([x, *work.result()], [SUM, SUM], layout)


@torch_ranks(2)
def test_a_future_completes_when_the_operation_has_ended(rank):
    for layout in LAYOUTS:
        x = mine(rank, layout)
        if rank.index == 1:
            rank.expect(layout)
        future = dist.all_reduce(x, async_op=True).get_future()
        doubled = future.then(lambda done: 2 * done.value()[0])
        if rank.index == 0:
            assert not future.done()
            rank.post(layout)
        same([doubled.wait(), x], [2 * SUM, SUM], layout)


@torch_ranks(2)
def test_the_future_of_a_waited_call_is_complete(rank):
    lag(rank)
    work = dist.all_reduce(mine(rank), async_op=True)
    work.wait()
    assert work.get_future().done()
    same(work.get_future().value(), [SUM])


@torch_ranks(2)
def test_a_failure_reaches_the_future_and_the_work(rank):
    if rank.index == 0:
        work = dist.all_reduce(torch.ones(701, device=rank.device), async_op=True)
        future = work.get_future()
        rank.post("submitted")
        with pytest.raises(RuntimeError, match=r"701.*907"):
            future.wait()
        with pytest.raises(dist.DistBackendError, match=r"701.*907") as caught:
            work.wait()
        assert caught.value.status is dfccl.Status.MISMATCH
        assert work.is_completed() and not work.is_success()
    else:
        rank.expect("submitted")
        with pytest.raises(dist.DistBackendError, match=r"701.*907"):
            dist.all_reduce(torch.ones(907, device=rank.device))
    rank.meet()


@torch_ranks(2)
def test_collectives_in_callbacks_do_not_race_with_the_program(rank):
    """Rank 0's callbacks run after its next call. Rank 1's run before it, on its own thread."""

    def again(done):
        [x] = done.value()
        return dist.all_reduce(x, async_op=True).get_future().wait()

    x, y = mine(rank), mine(rank, rows=5)
    if rank.index == 1:
        rank.expect("submitted")
    future = dist.all_reduce(x, async_op=True).get_future()
    if rank.index == 1:
        future.wait()
    future = future.then(again).then(again)
    work = dist.all_reduce(y, async_op=True)
    rank.post("submitted")
    future.wait()
    work.wait()
    same([x, y], [4 * SUM, total(2, 5, 3)])


@torch_ranks(2)
def test_callbacks_of_different_calls_do_not_pair_up(rank):
    """The two futures have the same number or key, and the ranks attach in opposite order."""
    groups, works = [dist.new_group(), dist.new_group()], []

    def in_its_own_group(n, x):
        return dist.all_reduce(x, group=groups[n], async_op=True)

    def under_one_key(_, x):
        with dfccl.key("twice"):
            return dist.all_reduce(x, async_op=True)

    def again(done):
        works.append(dist.all_reduce(done.value()[0], async_op=True))

    for issue in (in_its_own_group, under_one_key):
        xs = [mine(rank), 100 * mine(rank)]
        futures = [issue(n, x).get_future() for n, x in enumerate(xs)]
        for future in futures:
            future.wait()
        for future in [future.then(again) for future in futures[:: 1 - 2 * rank.index]]:
            future.wait()
        for work in works:
            work.wait()
        same(xs, [2 * SUM, 200 * SUM], issue.__name__)


@torch_ranks(2)
def test_a_callback_needs_a_key_to_reach_beyond_its_group(rank):
    def keyed(_):
        with dfccl.key("across"):
            dist.all_reduce(x)

    x, (alone, _) = mine(rank), dist.new_subgroups(1)
    future = dist.all_reduce(x, group=alone, async_op=True).get_future()
    with pytest.raises(RuntimeError, match=r"dfccl\.key"):
        future.then(lambda _: dist.all_reduce(x)).wait()
    future.then(keyed).wait()
    rank.synchronize()
    same(x, SUM)


@torch_ranks(2)
def test_dropped_tensors_live_until_the_operation_ends(rank):
    out = mine(rank, rows=8)
    if rank.index == 1:
        rank.expect("dropped")
    x = mine(rank)
    dist.all_gather_into_tensor(out, x, async_op=True)
    reference = weakref.ref(x)
    del x
    gc.collect()
    squatters = [torch.full((4, 3), -1.0, device=rank.device) for _ in range(20)]
    rank.post("dropped")
    dist.barrier()
    same(out, torch.cat([values(0, 4, 3), values(1, 4, 3)]))
    same(squatters, [torch.full((4, 3), -1.0)] * 20)
    dist.barrier()
    assert reference() is None


@torch_ranks(3)
def test_keys_match_in_any_order(rank):
    names = list(range(12))
    random.Random(rank.index).shuffle(names)
    xs = {n: laid_out(values(rank.index + n, 4, 3), rank.device, LAYOUTS[n % 3]) for n in names}
    uneven = {n: [mine(rank, rows=r + 1) for r in range(3)] for n in names}
    works = []
    for n in names:
        with dfccl.key(f"layer {n // 2}"), dfccl.key(str(n % 2)):
            works.append(dist.all_reduce(xs[n], async_op=True))
            own = mine(rank, rows=rank.index + 1) + n
            works.append(dist.all_gather(uneven[n], own, async_op=True))
    for work in works:
        work.wait()
    for n in names:
        same(xs[n], sum(values(r + n, 4, 3) for r in range(3)), n)
        same(uneven[n], [values(r, r + 1, 3) + n for r in range(3)], n)


@torch_ranks(2)
def test_a_key_belongs_to_its_thread(rank):
    x, y = mine(rank), mine(rank, rows=5)
    if rank.index == 0:
        with dfccl.key("x"):
            work = dist.all_reduce(x, async_op=True)
            thread = threading.Thread(target=dist.all_reduce, args=[y])
            thread.start()
            thread.join()
        work.wait()
    else:
        dist.all_reduce(y)
        with dfccl.key("x"):
            dist.all_reduce(x)
    same([x, y], [SUM, total(2, 5, 3)])
