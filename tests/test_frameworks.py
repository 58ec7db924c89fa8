"""PyTorch's and CuPy's arrays, on their current streams. They are slow to import, so the tests
keep to processes of their own, and import them only there."""

from importlib.util import find_spec

import numpy as np
import pytest

from dfccl import Status
from harness import cuda, ranks, reference
from harness.checks import fails

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
needs_cupy = pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy")
on_two_gpu_ranks = ranks(2, on=("gpu",), pool="frameworks", patience=60)


def data(rank, count, seed=0, dtype="float32"):
    """Return this rank's input and the sum over all ranks."""
    sources = [reference.values(dtype, count, (seed, peer)) for peer in range(rank.size)]
    return sources[rank.index], reference.reduce(sources)


def import_torch(rank):
    import torch

    torch.cuda.set_device(rank.device)
    return torch


@needs_torch
@on_two_gpu_ranks
def test_torch_dtypes(rank):
    torch = import_torch(rank)
    for dtype in reference.DTYPES:
        mine, expected = data(rank, 1001, dtype=dtype)
        for device in ("cuda", "cpu"):
            raw = torch.tensor(mine.view(np.uint8), device=device)
            rank.comm.all_reduce(raw.view(getattr(torch, dtype)))
            reference.assert_same(raw.cpu().numpy().view(dtype), expected, f"{dtype} on {device}")


@needs_torch
@on_two_gpu_ranks
def test_torch_refusals(rank):
    torch = import_torch(rank)
    x = torch.empty(4, 4, dtype=torch.complex64, device="cuda")
    for pattern, tensor in [
        ("contiguous", x.t()),
        ("conjugate", x.conj()),
        ("neither", torch.empty(4, device="meta")),
    ]:
        with fails(Status.INVALID, pattern):
            rank.comm.all_reduce(tensor)


@needs_torch
@on_two_gpu_ranks
@pytest.mark.parametrize("async_op", [False, True])
def test_torch_current_stream(rank, async_op):
    torch, comm = import_torch(rank), rank.comm
    mine, expected = data(rank, 200_001)
    source, stream = torch.from_numpy(mine).cuda(), torch.cuda.Stream()
    x, result = torch.empty_like(source), torch.empty_like(source)
    # A kernel's first launch would wait for the held stream.
    torch.neg(source, out=result)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cuda.Stream(stream.cuda_stream).held():
        torch.neg(source, out=x)
        if work := comm.all_reduce(x, async_op=async_op):
            work.wait()
        torch.neg(x, out=result)
        rank.meet()
    stream.synchronize()
    # Unlike the bits, the values do not depend on the sign of a zero.
    assert np.array_equal(result.cpu().numpy(), expected)


@needs_torch
@on_two_gpu_ranks
def test_torch_graph(rank):
    torch, comm, counts = import_torch(rank), rank.comm, (1001, 1_100_001)
    inputs = [torch.zeros(count, device="cuda") for count in counts]
    assert not (inputs[0] * 2).any()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # These come from the graph's own pool.
        small, large = (x * 2 for x in inputs)
        work = comm.all_reduce(large, async_op=True)
        comm.all_reduce(small)
        work.wait()
        results = [small * 2, large * 2]
    for seed in range(5):
        pairs = [data(rank, count, seed) for count in counts]
        for x, (mine, _) in zip(inputs, pairs, strict=True):
            x.copy_(torch.from_numpy(mine))
        graph.replay()
        for result, (_, expected) in zip(results, pairs, strict=True):
            reference.assert_same(result.cpu().numpy(), expected * 4)
    graph.reset()


@needs_cupy
@on_two_gpu_ranks
@pytest.mark.parametrize("async_op", [False, True])
def test_cupy_current_stream(rank, async_op):
    import cupy

    comm = rank.comm
    mine, expected = data(rank, 200_001)
    source, x, result = (cupy.asarray(a) for a in (mine, np.zeros_like(mine), np.zeros_like(mine)))
    stream = cupy.cuda.Stream(non_blocking=True)
    result.data.copy_from_device(x.data, x.nbytes)
    rank.synchronize()
    with stream, cuda.Stream(stream.ptr).held():
        x.data.copy_from_device_async(source.data, x.nbytes, stream)
        if work := comm.all_reduce(x, async_op=async_op):
            work.wait()
        result.data.copy_from_device_async(x.data, x.nbytes, stream)
        rank.meet()
    stream.synchronize()
    reference.assert_same(result.get(), expected)
    with fails(Status.INVALID, "contiguous"):
        comm.all_reduce(x[::2])
