"""A device sync in the middle of backward, behind buckets that a peer has yet to submit."""

import time

import torch
import torch.distributed as dist

from harness import cuda, torch_ranks
from pytorch.models import assert_same_weights, ddp, loss_of, mlp, sgd, train, train_alone


def train_with_late_peer(rank, in_backward, before_backward):
    """In the last step, rank 0 calls `in_backward` and rank 1 `before_backward`."""
    model, last, calls = ddp(mlp(rank.device)), 3, []
    optimizer = sgd(model)
    train(model, rank.index, range(last), optimizer)
    assert "," in model._get_ddp_logging_data()["rebuilt_bucket_sizes"], "one bucket only"

    def interrupt(_gradient):
        in_backward()
        calls.append("in backward")

    def loss(model, replica, step):
        value = loss_of(model, replica, step)
        if replica == 0:
            # The first layer's gradient comes last, when the other layers' buckets are out.
            model.module[0][0].weight.register_hook(interrupt)
        else:
            before_backward()
            calls.append("before backward")
        return value

    train(model, rank.index, [last], optimizer, loss)
    assert len(calls) == 1
    assert_same_weights(model, train_alone(mlp(rank.device), rank.size, range(last + 1)))


@torch_ranks(2)
def test_explicit_sync(rank):
    def synchronize():
        rank.post("in backward")
        rank.synchronize()

    def dawdle():
        rank.expect("in backward")
        time.sleep(0.5)

    train_with_late_peer(rank, synchronize, dawdle)


@torch_ranks(2)
def test_hidden_sync(rank):
    """The peer comes only after a sync in the driver, such as cudaFree's, has returned."""

    def synchronize():
        if rank.device.type == "cuda":
            cuda.use(rank.device.index)
            cuda.synchronize()
        rank.post("synchronized")

    train_with_late_peer(rank, synchronize, lambda: rank.expect("synchronized"))


@torch_ranks(2)
def test_syncs_on_both_sides(rank):
    """Each rank syncs behind an operation that the other submits only after its own sync."""
    group, works = dist.new_group(), []
    count = torch.ones(1, device=rank.device)

    def submit():
        works.append(dist.all_reduce(count, group=group, async_op=True))

    def sync_then_submit():
        rank.synchronize()
        submit()

    def submit_then_sync():
        submit()
        rank.synchronize()

    train_with_late_peer(rank, sync_then_submit, submit_then_sync)
    works[0].wait()
    assert count.item() == rank.size
