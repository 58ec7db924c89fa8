"""The sum of sparse tensors: every rank gathers all the entries, and adds them in rank order."""

import torch
from torch import Tensor

from dfccl._torch import collectives
from dfccl._torch.call import Call
from dfccl._torch.channel import Channel
from dfccl._torch.errors import invalid, unsupported
from dfccl._torch.pending import Pending
from dfccl._torch.reductions import Reduction
from dfccl._torch.work import Work


def all_reduce(channel: Channel, tensor: Tensor, reduction: Reduction | None) -> Work:
    """This blocks the thread, which needs the peers' numbers of entries to allocate."""
    if reduction != ("sum", None):
        raise unsupported("any ReduceOp but SUM on sparse tensors")
    with torch.no_grad():
        mine = tensor.coalesce()
        counts = _agree(channel, mine)
        indices = _gather_rows(channel, mine.indices().t(), counts).t()
        values = _gather_rows(channel, mine.values(), counts)
        total = torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=False)
        tensor.copy_(total.coalesce())

    device = tensor.device.index if tensor.is_cuda else None
    pending = Pending([], [], [], [], None, device)
    if device is not None:
        pending.mark_result()
    return Work("all_reduce", [(pending, channel.host)], [tensor])


def _agree(channel: Channel, tensor: Tensor) -> list[int]:
    """Return each rank's number of entries."""
    facts = [tensor._nnz(), tensor.sparse_dim(), *tensor.shape]
    table = _gather(channel, torch.tensor(facts, device="cpu")).tolist()
    for rank, (_, sparse_dim, *shape) in enumerate(table):
        if [sparse_dim, *shape] != facts[1:]:
            raise invalid(
                f"all_reduce: the sparse tensor has shape {facts[2:]} with {facts[1]} sparse "
                f"dimensions on rank {channel.rank}, but {shape} with {sparse_dim} on rank {rank}"
            )
    return [row[0] for row in table]


def _gather_rows(channel: Channel, rows: Tensor, counts: list[int]) -> Tensor:
    padded = rows.new_zeros((max(counts), *rows.shape[1:]))
    padded[: len(rows)] = rows
    gathered = _gather(channel, padded)
    return torch.cat([part[:count] for part, count in zip(gathered, counts, strict=True)])


def _gather(channel: Channel, tensor: Tensor) -> Tensor:
    output = tensor.new_empty((channel.size, *tensor.shape))
    with Call(channel, "sparse_all_reduce", tensor.device) as call:
        collectives.all_gather(call, output, tensor)
        call.run_blocking()
    return output
