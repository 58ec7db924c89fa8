"""Reading a group method's arguments.

torch.distributed passes lists of one tensor and an options object. Programs that call a group
directly may use the short forms of PyTorch's bindings, as in `group.broadcast(tensor, root)`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.distributed import AllreduceOptions, ReduceOp

from dfccl._torch import reductions
from dfccl._torch.errors import invalid, unsupported

HAVE_CONFIG = hasattr(AllreduceOptions, "config")


class Options(NamedTuple):
    async_op: bool
    root: int
    reduction: reductions.Reduction | None


def read(given: Sequence[Any], named: Mapping[str, Any], *short_form: str) -> Options:
    """Read the arguments after the tensors. `short_form` is those of "root" and "op" that apply."""
    rooted, reduces = "root" in short_form, "op" in short_form
    opts: Any = given[0] if given else named.get("opts")
    if hasattr(opts, "asyncOp"):
        if HAVE_CONFIG and getattr(opts, "config", None) is not None:
            raise unsupported("the config argument of a collective")
        reduction = reductions.read(opts.reduceOp) if reduces else None
        return Options(opts.asyncOp, opts.rootRank if rooted else 0, reduction)

    names = (*short_form, "timeout")
    values = dict(zip(names, given, strict=False), **named)
    if len(given) > len(names) or not set(values) <= set(names):
        raise unsupported(f"the arguments {[*given, *named]}; it takes opts, or {list(names)}")
    op = values.get("op", ReduceOp.SUM)
    op = ReduceOp(op) if isinstance(op, ReduceOp.RedOpType) else op
    reduction = reductions.read(op) if reduces else None
    return Options(True, values.get("root", 0), reduction)


def one(tensors: Tensor | Sequence[Tensor]) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise unsupported(f"a call with {len(tensors)} tensors on one rank; pass one")
    return tensors[0]


def per_rank(lists: Sequence[Any], size: int, what: str) -> list[Tensor]:
    """Return the one list in `lists`, which may also be that list itself."""
    if lists and not isinstance(lists[0], Tensor):
        if len(lists) != 1:
            raise unsupported(f"a call with {len(lists)} lists of tensors on one rank; pass one")
        lists = lists[0]
    if len(lists) != size:
        raise invalid(f"{what} has {len(lists)} tensors for {size} ranks")
    return list(lists)
