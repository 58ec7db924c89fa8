"""Two ranks use two groups in opposite order. It hangs with "nccl" and finishes with "dfccl".

torchrun --nproc-per-node 2 examples/opposite_order.py dfccl
"""

import sys

import torch
import torch.distributed as dist

dist.init_process_group(sys.argv[1])
rank, gpus = dist.get_rank(), torch.cuda.device_count()
device = torch.device("cuda", rank % gpus) if gpus else torch.device("cpu")
a, b = dist.new_group(), dist.new_group()

pending = []
for group in (a, b) if rank == 0 else (b, a):
    x = torch.ones(1 << 20, device=device)
    pending.append((x, dist.all_reduce(x, group=group, async_op=True)))
    if gpus:
        torch.cuda.synchronize(device)

for x, work in pending:
    work.wait()
    assert (x == 2).all()
print(f"rank {rank} finished")
dist.destroy_process_group()
