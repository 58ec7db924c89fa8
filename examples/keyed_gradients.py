"""Average each gradient as soon as it is ready, in an order that differs by rank.

torchrun --nproc-per-node 2 examples/keyed_gradients.py
"""

import functools
import random

import torch
import torch.distributed as dist
from torch import nn

import dfccl

dist.init_process_group("dfccl")
rank, size, gpus = dist.get_rank(), dist.get_world_size(), torch.cuda.device_count()
device = torch.device("cuda", rank % gpus) if gpus else torch.device("cpu")

torch.manual_seed(0)
branches = nn.ModuleList(nn.Linear(16, 1, bias=False) for _ in range(6)).to(device)
optimizer = torch.optim.SGD(branches.parameters(), lr=0.02)
pending = {}


def average(name, parameter):
    with dfccl.key(name):
        pending[name] = dist.all_reduce(parameter.grad, dist.ReduceOp.AVG, async_op=True)


for name, parameter in branches.named_parameters():
    parameter.register_post_accumulate_grad_hook(functools.partial(average, name))

torch.manual_seed(1 + rank)
shuffler = random.Random(rank)
for step in range(20):
    x = torch.randn(32, 16, device=device)
    # The order of the forward pass decides the order of the gradients.
    prediction = sum(branch(x) for branch in shuffler.sample(list(branches), len(branches)))
    loss = nn.functional.mse_loss(prediction, x.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    if step == 0:
        print(f"rank {rank} reduces {', '.join(pending)}")
    while pending:
        pending.popitem()[1].wait()
    optimizer.step()

weights = nn.utils.parameters_to_vector(branches.parameters()).detach()
everyones = [torch.empty_like(weights) for _ in range(size)]
dist.all_gather(everyones, weights)
assert all(torch.equal(weights, theirs) for theirs in everyones)
print(f"rank {rank} finished with loss {loss.item():.4f}, and the same weights as the others")
dist.destroy_process_group()
