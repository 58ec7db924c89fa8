"""Tensors whose values depend on the rank, in each memory layout."""

import torch

LAYOUTS = ("contiguous", "strided", "transposed")


def values(index, *shape, dtype=torch.float32):
    """Small whole numbers, so that every dtype holds them and their sums exactly."""
    ramp = torch.arange(torch.Size(shape).numel()).reshape(shape)
    return ((ramp * (index + 1) + index) % 5 + index % 3).to(dtype)


def total(size, *shape):
    return sum(values(index, *shape) for index in range(size))


def laid_out(tensor, device, layout="contiguous"):
    """Return a copy on the device. For `transposed` it must have two dimensions or more."""
    if layout == "strided":
        return tensor.new_zeros((*tensor.shape, 2), device=device)[..., 0].copy_(tensor)
    if layout == "transposed":
        return tensor.mT.to(device, copy=True, memory_format=torch.contiguous_format).mT
    return tensor.to(device, copy=True)


def same(got, want, what=""):
    """Compare tensors, or lists of them, exactly."""
    torch.testing.assert_close(
        got, want, rtol=0, atol=0, check_device=False, msg=lambda text: f"{what}: {text}"
    )


def finish(work):
    if work is not None:
        work.wait()
