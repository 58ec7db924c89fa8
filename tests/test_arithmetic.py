"""Every type under every operator, bit for bit."""

import numpy as np
import pytest

import dfccl
from harness import ranks, reference
from harness.checks import fails
from harness.operation import MOVING, Operation
from harness.reference import DTYPES, OPS, defined_ops
from harness.slab import run_and_check


def every_operator(kind, dtype, nbytes, **how):
    count = nbytes // np.dtype(dtype).itemsize | 1
    return [Operation(kind, count, dtype, op, awkward=True, **how) for op in defined_ops(dtype)]


@ranks(1, 3)
def test_small(rank):
    run_and_check(rank, [o for t in DTYPES for o in every_operator("all_reduce", t, 12_000)])


@ranks(2)
def test_small_and_misaligned(rank):
    chosen = [o for t in DTYPES for o in every_operator("all_reduce", t, 3000, skew=(1, 3))]
    run_and_check(rank, chosen)


@ranks(3)
def test_staged(rank):
    # A reduce is staged from a quarter of the size that an all-reduce is.
    kind, nbytes = ("reduce", 135_000) if rank.slow else ("all_reduce", 530_000)
    for dtype in DTYPES:
        run_and_check(rank, every_operator(kind, dtype, nbytes, root=1))


@ranks(2)
def test_moving_keeps_the_bits_of_every_type(rank):
    chosen = [
        Operation(MOVING[i % len(MOVING)], 1001, dtype, root=1, awkward=True)
        for i, dtype in enumerate(DTYPES)
    ]
    run_and_check(rank, chosen)


@ranks(5)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_same_bits_on_every_path_and_rank(rank, dtype):
    """Unlike a comparison with the reference, this covers the bits of NaNs."""
    comm, stream, part = rank.comm, rank.stream, 60_001
    whole, item = part * rank.size, np.dtype(dtype).itemsize
    x = rank.buffer(reference.values(dtype, whole, rank.index, awkward=True))
    counts = [whole, 3, 5001, 100_001]
    outs = [rank.buffer(np.zeros(count, dtype)) for count in counts]
    scattered, at_root = rank.buffer(np.zeros(whole, dtype)), rank.buffer(np.zeros(whole, dtype))
    of_last_rank = rank.buffer(np.zeros(whole, dtype))

    for out in outs:
        comm.all_reduce(x.memory.view(dtype, out.count), out=out.array, stream=stream)
    mine = scattered.memory.view(dtype, part, rank.index * part * item)
    comm.reduce_scatter(x.array, mine, stream=stream)
    comm.all_gather(mine, scattered.array, stream=stream)
    comm.reduce(x.array, root=2, out=at_root.array, stream=stream)
    comm.broadcast(at_root.array, root=2, stream=stream)
    comm.broadcast(outs[0].array, root=rank.size - 1, out=of_last_rank.array, stream=stream)
    stream.synchronize()

    agreed = of_last_rank.read()
    sources = [reference.values(dtype, whole, peer, awkward=True) for peer in range(rank.size)]
    reference.assert_same(agreed, reference.reduce(sources), any_nan=True)
    for i, out in enumerate([*outs, scattered, at_root]):
        reference.assert_same(out.read(), agreed[: out.count], f"result {i}")


@ranks(2)
def test_undefined_pairs_are_refused(rank):
    memory = rank.allocate(256)
    for dtype in DTYPES:
        for op in set(OPS) - set(defined_ops(dtype)):
            scale = 2.0 if op == "premul_sum" else None
            with fails(dfccl.Status.INVALID, f"{op} is not defined on"):
                rank.comm.all_reduce(memory.view(dtype, 4), op, scale=scale)
    run_and_check(rank, [Operation("all_reduce", 5)])


@pytest.mark.parametrize(
    ("dtype", "op", "sources", "expected"),
    [
        ("float8_e4m3fn", "sum", [448, 448], 448),
        ("float8_e5m2", "sum", [-57344, -57344], -57344),
        ("float8_e5m2", "sum", [np.inf, 1], np.inf),
        ("float16", "sum", [65504, 65504], np.inf),
        ("bfloat16", "sum", [256, 1, 1], 258),
        ("float32", "sum", [2**24, 1, 1], 2**24),
        ("float32", "min", [0.0, -0.0], 0.0),
        ("float32", "max", [-0.0, 0.0], -0.0),
        ("float64", "max", [1, np.nan, 2], np.nan),
        ("int8", "avg", [-3, -4], -3),
        ("int8", "avg", [127, 1], -64),
        ("bool", "sum", [True, True], True),
    ],
)
def test_the_reference_follows_the_documented_rules(dtype, op, sources, expected):
    got = reference.reduce([np.array([source], dtype) for source in sources], op)
    reference.assert_same(got, np.array([expected], dtype), any_nan=True)
