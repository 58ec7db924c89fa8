"""Train a OneFlow model on CPU tensors, and average its gradients with dfccl.

python -m oneflow.distributed.launch --nproc_per_node 2 examples/oneflow_gradients.py
"""

import oneflow as flow

import dfccl

with dfccl.init(device="cpu") as comm:
    flow.manual_seed(comm.rank)
    model = flow.nn.Linear(16, 1)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    # numpy() waits for a CPU tensor's pending work, and shares its memory.
    for parameter in model.parameters():
        comm.broadcast(parameter.numpy(), root=0)

    for _ in range(50):
        x = flow.randn(32, 16)
        loss = flow.nn.MSELoss()(model(x), x.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        pending = [
            comm.all_reduce(parameter.grad.numpy(), "avg", key=name, async_op=True)
            for name, parameter in model.named_parameters()
        ]
        for work in pending:
            work.wait()
        optimizer.step()

    largest = model.weight.numpy().copy()
    comm.all_reduce(largest, "max")
    assert (largest == model.weight.numpy()).all()
    print(
        f"rank {comm.rank} finished with loss {loss.item():.6f}, and the same weights as the others"
    )
