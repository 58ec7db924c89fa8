"""No path reads or writes outside its buffers, even by a byte."""

import shutil

import numpy as np
import pytest

import dfccl
from harness import ranks, reference
from harness.operation import Operation

MEMCHECK = ("compute-sanitizer", "--tool=memcheck", "--error-exitcode=9", "--report-api-errors=no")

# An eager and a staged size of every program, one of them gated and in several rounds.
OPERATIONS = [
    *(Operation("all_reduce", count, "uint8") for count in (0, 1, 1001, 300_001, 600_001)),
    Operation("all_reduce", 3_300_001),
    Operation("all_reduce", 1001, "float16", "premul_sum"),
    *(
        Operation(kind, count, "uint8", root=1)
        for kind in ("reduce_scatter", "all_gather", "broadcast", "all_to_all_v", "shift")
        for count in (1001, 450_001)
    ),
]


def run_on_exact_allocations(rank):
    """Operations come in one order, as a tool may make every launch wait for the one before."""
    comm, me = rank.comm, (rank.index, rank.size)
    for number, operation in enumerate(OPERATIONS):
        lengths = operation.lengths(*me)
        x = None if lengths[0] is None else rank.buffer(operation.input(*me, number)).array
        out = rank.buffer(np.zeros(lengths[1], operation.dtype))
        stream = dfccl.NO_STREAM if number % 3 == 1 else rank.stream
        for work in operation.submit(comm, x, out.array, async_op=number % 3 == 0, stream=stream):
            work.wait(stream)
        rank.stream.synchronize()
        reference.assert_same(out.read(), operation.output(*me, number), operation)
        rank.progress()


@pytest.mark.skipif(not shutil.which(MEMCHECK[0]), reason="needs compute-sanitizer")
@ranks(
    2,
    on=("gpu",),
    mps=False,
    prefix=MEMCHECK,
    patience=45,
    ends={0: 0, 1: 0},
    says="ERROR SUMMARY: 0 errors",
)
def test_compute_sanitizer(rank):
    run_on_exact_allocations(rank)


@ranks(2, on=("emulated",))
def test_emulator_guard_pages(rank):
    run_on_exact_allocations(rank)
