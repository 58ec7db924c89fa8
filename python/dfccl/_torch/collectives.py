"""Each collective, as the core's operations.

Which operations a call becomes depends only on what all ranks agree on. It never depends on
strides, or on whether the call is asynchronous.
"""

from collections.abc import Sequence

from torch import Tensor

from dfccl import _native
from dfccl._torch.call import Call
from dfccl._torch.errors import invalid


def all_reduce(call: Call, tensor: Tensor) -> None:
    call.add(_native.ALL_REDUCE, *call.in_place(tensor))


def broadcast(call: Call, tensor: Tensor, root: int) -> None:
    buffer = call.source(tensor) if call.rank == root else call.target(tensor)
    call.add(_native.BROADCAST, buffer, buffer, root)


def reduce(call: Call, tensor: Tensor, root: int) -> None:
    source, target = call.in_place(tensor) if call.rank == root else (call.source(tensor), None)
    call.add(_native.REDUCE, source, target, root)


def all_gather(call: Call, output: Tensor, tensor: Tensor) -> None:
    call.add(_native.ALL_GATHER, call.source(tensor), call.target(output))


def all_gather_list(call: Call, outputs: Sequence[Tensor], tensor: Tensor) -> None:
    _check_sizes("all_gather", [outputs[call.rank]], tensor)
    source = call.source(tensor)
    if _even(outputs):
        call.add(_native.ALL_GATHER, source, call.target(*outputs))
        return
    for root, output in enumerate(outputs):
        call.add(_native.BROADCAST, source, call.target(output), root)


def reduce_scatter(call: Call, output: Tensor, tensor: Tensor) -> None:
    call.add(_native.REDUCE_SCATTER, call.source(tensor), call.target(output))


def reduce_scatter_list(call: Call, output: Tensor, inputs: Sequence[Tensor]) -> None:
    _check_sizes("reduce_scatter", [inputs[call.rank]], output)
    target = call.target(output)
    if _even(inputs):
        call.add(_native.REDUCE_SCATTER, call.source(*inputs), target)
        return
    for root, tensor in enumerate(inputs):
        call.add(_native.REDUCE, call.source(tensor), target if root == call.rank else None, root)


def gather(call: Call, outputs: Sequence[Tensor], tensor: Tensor, root: int) -> None:
    """On the root, `outputs` is one tensor for each rank or one for all. Elsewhere it is empty."""
    if len(outputs) > 1:
        _check_sizes("gather", outputs, tensor)
    call.add(_native.GATHER, call.source(tensor), call.target(*outputs) if outputs else None, root)


def scatter(call: Call, output: Tensor, inputs: Sequence[Tensor], root: int) -> None:
    _check_sizes("scatter", inputs, output)
    call.add(_native.SCATTER, call.source(*inputs) if inputs else None, call.target(output), root)


def all_to_all(
    call: Call, output: Tensor, tensor: Tensor, out_rows: Sequence[int], in_rows: Sequence[int]
) -> None:
    counts = _counts(call, "input", tensor, in_rows), _counts(call, "output", output, out_rows)
    source, target = call.source(tensor), call.target(output)
    if in_rows or out_rows:
        call.add(_native.ALL_TO_ALL_V, call.apart(source, target), target, detail=counts)
    else:
        call.add(_native.ALL_TO_ALL, source, target)


def all_to_all_list(call: Call, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    counts = [tensor.numel() for tensor in inputs], [tensor.numel() for tensor in outputs]
    source, target = call.source(*inputs), call.target(*outputs)
    call.add(_native.ALL_TO_ALL_V, call.apart(source, target), target, detail=counts)


def _even(tensors: Sequence[Tensor]) -> bool:
    return len({tensor.numel() for tensor in tensors}) == 1


def _check_sizes(name: str, listed: Sequence[Tensor], single: Tensor) -> None:
    for tensor in listed:
        if tensor.numel() != single.numel():
            raise invalid(
                f"{name}: a tensor in the list has {tensor.numel()} elements, "
                f"but must have {single.numel()}"
            )


def _counts(call: Call, what: str, tensor: Tensor, rows: Sequence[int]) -> list[int]:
    length = tensor.size(0) if tensor.dim() else 1
    if not rows:
        if length % call.size:
            raise invalid(
                f"all_to_all: the {what}'s {length} rows do not divide among {call.size} ranks"
            )
        rows = [length // call.size] * call.size
    if len(rows) != call.size or sum(rows) != length:
        raise invalid(
            f"all_to_all: {what}_split_sizes is {list(rows)}, "
            f"but must share {length} rows among {call.size} ranks"
        )
    return [count * tensor.shape[1:].numel() for count in rows]
