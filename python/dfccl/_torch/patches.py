"""The changes to PyTorch itself, made when the first group is. Other backends pass through."""

import functools
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from dfccl import _native
from dfccl._torch import callbacks, sync
from dfccl._torch.group import Group
from dfccl._torch.work import Work

Function = Callable[..., Any]


@functools.cache
def apply() -> object:
    """Return what must stay alive."""
    _native.watch_syncs()
    # torch.cuda.synchronize and its like look these up at each call, so references that the
    # program took earlier are covered.
    for name in ("_cuda_synchronize", "_accelerator_synchronizeDevice"):
        if hasattr(torch._C, name):
            _wrap(name, sync.covering_operations, torch._C)
    for name in ("then", "add_done_callback"):
        _wrap(name, callbacks.keying, torch._C.Future)
    _wrap("monitored_barrier", _on_any_backend, dist.distributed_c10d, dist)
    _wrap("batch_isend_irecv", _as_one_work, dist.distributed_c10d, dist)
    _wrap("_set_forward_pass_work_handle", _keeping_the_work, dist.Reducer)
    if hasattr(dist.distributed_c10d, "_maybe_attach_flight_recorder"):
        _wrap("_maybe_attach_flight_recorder", _except_to_ours, dist.distributed_c10d)
    return _gather_into_tensor_out()


def _wrap(name: str, wrapper: Callable[[Function], Function], *owners: object) -> None:
    original = getattr(owners[0], name)
    wrapped = functools.wraps(original)(wrapper(original))
    for owner in owners:
        setattr(owner, name, wrapped)


def _on_any_backend(monitored_barrier: Function) -> Function:
    """PyTorch 2.10 refuses every backend but gloo."""

    def barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> Any:
        ours = dist.group.WORLD if group is None else group
        if not isinstance(ours, Group):
            return monitored_barrier(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        return ours.monitored_barrier(ours._timeout if timeout is None else timeout)

    return barrier


def _as_one_work(batch_isend_irecv: Function) -> Function:
    """NCCL returns one Work for the whole batch, so its programs may wait for only one."""

    def batch(p2p_op_list: list[Any]) -> Any:
        works = batch_isend_irecv(p2p_op_list)
        if works and isinstance(works[0], Work) and p2p_op_list[0].tensor.is_cuda:
            return [Work.of_all("batch_isend_irecv", works)]
        return works

    return batch


def _keeping_the_work(set_handle: Function) -> Function:
    """DDP's reducer holds only the C++ half of a Work, whose own wait() never returns."""
    held: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()

    def set_and_keep(reducer: object, work: object, *given: Any) -> None:
        set_handle(reducer, work, *given)
        if isinstance(work, Work):
            held[reducer] = work

    return set_and_keep


def _except_to_ours(attach: Function) -> Function:
    """The flight recorder needs a C++ backend."""

    def attach_to_others(group: object, *given: Any, **named: Any) -> Any:
        return None if isinstance(group, Group) else attach(group, *given, **named)

    return attach_to_others


def _gather_into_tensor_out() -> torch.library.Library:
    """Compiled code uses this operator, whose C++ never reaches a group written in Python."""
    c10d, name = torch._C._distributed_c10d, "all_gather_into_tensor_out"

    def kernel(original: Any, keys: Any, input: Any, size: int, group: Any, *, out: Any) -> Any:
        ours = c10d._resolve_process_group(group) if isinstance(group, str) else group
        if not isinstance(ours, Group):
            return original.call_boxed(keys, input, size, group, out=out)
        c10d._register_work(out, ours.all_gather_single(out, input))
        return out

    library = torch.library.Library("_c10d_functional", "IMPL")
    for key in ("CPU", "CUDA"):
        original = torch.library.get_kernel(f"_c10d_functional::{name}", key)
        library.impl(name, functools.partial(kernel, original), key, with_keyset=True)
    return library
