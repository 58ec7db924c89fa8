"""What the backend needs to know about a tensor's memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dfccl._torch.errors import invalid, unsupported

Span = tuple[int, int]  # From the first byte to just past the last.

_CORE_DTYPES = frozenset(
    getattr(torch, name)
    for names in (
        ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
        ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        ("bool", "complex64", "complex128"),
    )
    for name in names
)
_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def plain(tensor: Tensor, reduces: bool) -> Tensor:
    """Return the same memory as a strided tensor, of a dtype that the core can move."""
    if type(tensor) is not Tensor:
        # The result of a functional collective, which PyTorch's dispatcher would unwrap.
        if hasattr(tensor, "trigger_wait"):
            tensor = tensor.trigger_wait()
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise unsupported(f"tensors of type {type(tensor).__name__}")
    if tensor.layout is not torch.strided:
        raise unsupported(f"tensors with layout {tensor.layout} in this call")
    if reduces or tensor.dtype in _CORE_DTYPES:
        return tensor
    return tensor.view(_INTEGER_OF_SIZE[tensor.element_size()])


def is_direct(tensor: Tensor) -> bool:
    """Tell whether its memory holds its values in row-major order.

    Channels-last memory does not, and a peer's tensor may be laid out differently.
    """
    return bool(tensor.is_contiguous() and not tensor.is_neg() and not tensor.is_conj())


def span(tensor: Tensor) -> Span:
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


def overlap(a: Span, b: Span) -> bool:
    return max(a[0], b[0]) < min(a[1], b[1])


def as_one(tensors: Sequence[Tensor]) -> Tensor | None:
    """Return one view of tensors that lie end to end in one storage, as chunk() makes them."""
    first = tensors[0]
    for tensor in tensors:
        if (tensor.dtype, tensor.device) != (first.dtype, first.device):
            raise invalid(
                f"a list mixes {first.dtype} on {first.device} "
                f"with {tensor.dtype} on {tensor.device}"
            )
    end = first.data_ptr()
    for tensor in tensors:
        if tensor.data_ptr() != end or not is_direct(tensor):
            return None
        end += tensor.nbytes
    storage = first.untyped_storage()
    if end > storage.data_ptr() + storage.nbytes():
        return None
    return first.detach().as_strided((sum(tensor.numel() for tensor in tensors),), (1,))


def temporary(like: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.empty(shape, dtype=like.dtype, device=like.device)


def parts_of(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Cut `flat` into views with the shapes of `tensors`."""
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def copy(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copy on the current stream, unseen by autograd, as the core's own writes are."""
    with torch.inference_mode():
        for target, source in zip(targets, sources, strict=True):
            target.data.copy_(source)
