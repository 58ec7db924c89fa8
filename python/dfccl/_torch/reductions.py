"""From a ReduceOp to the core's operator."""

from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp

from dfccl._torch.errors import invalid, unsupported

# By hash, which is the operator's number and three times quicker to read than `.op`.
UNSCALED = {
    hash(ReduceOp(kind)): name
    for kind, name in (
        (ReduceOp.SUM, "sum"),
        (ReduceOp.AVG, "avg"),
        (ReduceOp.PRODUCT, "prod"),
        (ReduceOp.MIN, "min"),
        (ReduceOp.MAX, "max"),
        (ReduceOp.BAND, "and"),
        (ReduceOp.BOR, "or"),
        (ReduceOp.BXOR, "xor"),
    )
}
_PREMUL_SUM = hash(dist._make_nccl_premul_sum(1.0))

# The operator, and its factor. A factor on a GPU stays a tensor, since to read it would block.
Reduction = tuple[str, float | Tensor | None]


def read(op: Any) -> Reduction:
    if name := UNSCALED.get(hash(op)):
        return name, None
    if hash(op) != _PREMUL_SUM:
        raise unsupported(f"the reduction {op.op}")
    factor = op.__getstate__()[1]
    if isinstance(factor, Tensor) and factor.numel() != 1:
        raise invalid(f"the factor of PREMUL_SUM has {factor.numel()} elements, and must have 1")
    return "premul_sum", factor if isinstance(factor, Tensor) and factor.is_cuda else float(factor)
