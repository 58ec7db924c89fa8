"""NCCL's operations and groups, through the drop-in."""

import ctypes
import mmap
from contextlib import nullcontext
from ctypes import byref, c_int, c_uint64

import numpy as np

from harness import DEVICES, cuda, nccl, ranks, reference
from harness.nccl import FLOAT32, INVALID_ARGUMENT, INVALID_USAGE, SUM, call, fails, group
from harness.operation import Operation

NAMES = {
    "all_reduce": "AllReduce",
    "reduce_scatter": "ReduceScatter",
    "reduce": "Reduce",
    "all_gather": "AllGather",
    "broadcast": "Broadcast",
    "gather": "Gather",
    "scatter": "Scatter",
    "all_to_all": "AlltoAll",
}
DEVICE_SCALAR, HOST_SCALAR = 0, 1


def premul_sum(comm, dtype, address, residence):
    op = c_int()
    call("RedOpCreatePreMulSum", byref(op), address, nccl.TYPES.index(dtype), residence, comm)
    return op.value


def submit(rank, comm, operation, op=None, suffix="", extra=()):
    """Return a function that checks the result."""
    inputs, outputs = operation.lengths(rank.index, rank.size)
    x = None if inputs is None else rank.buffer(operation.input(rank.index, rank.size, 0))
    out = None if outputs is None else rank.buffer(np.zeros(outputs, operation.dtype))
    buffers = [buffer.address if buffer else 0 for buffer in (x, out)]
    shape = operation.count, nccl.TYPES.index(operation.dtype)
    where = comm, rank.stream.cuda_stream
    if operation.kind == "shift":
        with group():
            call("Recv", buffers[1], *shape, (rank.index - operation.root) % rank.size, *where)
            call("Send", buffers[0], *shape, (rank.index + operation.root) % rank.size, *where)
    else:
        choices = []
        if "reduce" in operation.kind:
            choices.append(op or nccl.OPS.index(operation.op))
        if operation.kind in ("reduce", "broadcast", "gather", "scatter"):
            choices.append(operation.root)
        call(NAMES[operation.kind] + suffix, *buffers, *shape, *choices, *where, *extra)

    def check(expected=None, keeps=x):
        rank.stream.synchronize()
        if out:
            if expected is None:
                expected = operation.output(rank.index, rank.size, 0)
            reference.assert_same(out.read(), expected, str(operation))
        rank.progress()

    return check


@ranks(1, 3)
def test_every_operation(rank):
    comm = nccl.init(rank)
    for kind in (*NAMES, "shift"):
        for count in (5, 30_001):
            submit(rank, comm, Operation(kind, count, root=rank.size - 1))()
    x = rank.buffer(np.full(3, rank.index, np.float32))
    call("Bcast", x.address, 3, FLOAT32, rank.size - 1, comm, rank.stream.cuda_stream)
    rank.stream.synchronize()
    assert list(x.read()) == [rank.size - 1] * 3


@ranks(2, hosts="ab")
def test_every_operation_across_hosts(rank):
    comm = nccl.init(rank, maker=1)
    for kind in (*NAMES, "shift"):
        submit(rank, comm, Operation(kind, 1001, root=1))()


@ranks(2)
def test_every_type_and_operator(rank):
    comm = nccl.init(rank)
    for dtype in nccl.TYPES:
        for op in nccl.OPS:
            submit(rank, comm, Operation("all_reduce", 37, dtype, op))()


@ranks(2)
def test_premul_sum(rank):
    comm = nccl.init(rank)
    for dtype in nccl.TYPES:
        operation = Operation("all_reduce", 37, dtype, "premul_sum")
        factors = np.array([-3, 2] if dtype in reference.INTEGERS else [-1.5, 0.25]).astype(dtype)
        sources = [operation.input(peer, 2, 0) for peer in range(2)]
        if dtype in reference.NARROW:
            sources, factors = np.array(sources, np.float32), factors.astype(np.float32)
        terms = [source * factor for source, factor in zip(sources, factors, strict=True)]
        if len(set(rank.hosts)) > 1:  # Each host rounds its own.
            terms = [term.astype(dtype).astype(term.dtype) for term in terms]
        expected = (terms[0] + terms[1]).astype(dtype)
        for residence in (HOST_SCALAR, DEVICE_SCALAR):
            mine, late = factors[rank.index :][:1].astype(dtype), rank.buffer(np.zeros(1, dtype))
            op = premul_sum(comm, dtype, mine.ctypes.data if residence else late.address, residence)
            late.memory.write(mine)
            mine[0] = 0
            with group():
                check = submit(rank, comm, operation, op)
                call("RedOpDestroy", op, comm)
            check(expected)
    with fails(INVALID_ARGUMENT, "not an operator that was made for this communicator"):
        submit(rank, comm, operation, op)


@ranks(2)
def test_a_config_is_accepted_unless_it_has_an_event(rank):
    comm = nccl.init(rank)
    config = (c_uint64 * 9)(72, nccl.MAGIC)
    for kind in NAMES:
        submit(rank, comm, Operation(kind, 5, root=1), suffix="Config", extra=[config])()
    config[8] = 1
    with fails(INVALID_USAGE, "launchCompletionEvent is not supported"):
        submit(rank, comm, Operation("all_reduce", 5), suffix="Config", extra=[config])


@ranks(2)
def test_any_order_across_communicators_finishes_in_a_group(rank):
    comms = [nccl.init(rank, name) for name in "abc"]
    order = slice(None, None, -1 if rank.index else 1)
    for streams in ([rank.stream] * 3, [rank.new_stream() for _ in comms]):
        sums = {}
        with group():
            for i, comm in list(enumerate(comms))[order]:
                with group():
                    sums[i] = [nccl.all_reduce(rank, comm, i, n, streams[i]) for n in (4, 40_000)]
        rank.synchronize()
        assert all((x.read() == 2 * i).all() for i, pair in sums.items() for x in pair)


@ranks(3)
def test_the_calls_of_oneflow(rank):
    """It has several communicators, groups its collectives, and exchanges by pairs."""
    assert nccl.ask("GetVersion") >= 21200
    assert nccl.library().ncclGetErrorString(0) == b"no error"
    first, second = nccl.init(rank, "first"), nccl.init(rank, "second")
    kinds = ("all_reduce", "reduce_scatter", "all_gather", "reduce", "broadcast")
    with group():
        checks = [submit(rank, first, Operation(kind, 1000, root=1)) for kind in kinds]
    with group():
        checks += [submit(rank, second, Operation("shift", 3000, root=r)) for r in range(3)]
        checks += [submit(rank, second, Operation("shift", 7, "int8", root=r)) for r in range(3)]
    for check in checks:
        check()
    for comm in (first, second):
        call("CommDestroy", comm)


@ranks(2, on=DEVICES)
def test_collectives_take_effect_in_order_across_streams(rank):
    comm, other = nccl.init(rank), rank.new_stream()
    x, y = (rank.buffer(np.ones(4, np.float32)) for _ in range(2))
    with rank.stream.held():
        call("AllReduce", x.address, x.address, 4, FLOAT32, SUM, comm, rank.stream.cuda_stream)
        call("AllReduce", x.address, y.address, 4, FLOAT32, SUM, comm, other.cuda_stream)
        rank.meet()
    other.synchronize()
    assert list(y.read()) == [4] * 4


@ranks(2, on=DEVICES)
def test_a_group_keeps_its_order(rank):
    """Rank 0 has it share launches. Rank 1 makes its calls one by one, and is late."""
    comm, other, count = nccl.init(rank), rank.new_stream(), 20

    def add(source, to, stream=rank.stream):
        call("AllReduce", x + 16 * source, x + 16 * to, 4, FLOAT32, SUM, comm, stream.cuda_stream)

    # Pieces to read and to write. Some read, overwrite or clobber those of a step before them.
    steps = [(i, i) for i in range(11)] + [(10, 11), (12, 10), (13, 10), (14, 15), (16, 17)]
    for first_on in (rank.stream, other):
        expected = np.arange(count, dtype=np.float32).repeat(4).reshape(count, 4)
        x = (buffer := rank.buffer(expected.ravel())).address
        for source, to in [(0, 1), *steps, (15, 19)]:
            expected[to] = 2 * expected[source]
        if rank.index == 1:
            rank.expect(f"{first_on is other}")
        add(0, 1, first_on)
        with nullcontext() if rank.index else group():
            for step in steps:
                add(*step)
        add(15, 19, other)
        rank.post(f"{first_on is other}")
        other.synchronize()
        reference.assert_same(buffer.read(), expected.ravel())
        rank.synchronize()


@ranks(2, on=DEVICES)
def test_pinned_memory_is_ordered_on_the_stream(rank):
    comm, x = nccl.init(rank), (ctypes.c_float * 4).from_buffer(mmap.mmap(-1, mmap.PAGESIZE))
    cuda.call("cuMemHostRegister_v2", address := ctypes.addressof(x), mmap.PAGESIZE, 2)
    with rank.stream.held():
        call("AllReduce", address, address, 4, FLOAT32, SUM, comm, rank.stream.cuda_stream)
        x[:] = [3] * 4
    rank.stream.synchronize()
    assert list(x) == [6] * 4
    cuda.call("cuMemHostUnregister", address)


@ranks(2, on=DEVICES)
def test_graph(rank):
    comm, stream = nccl.init(rank), rank.stream.cuda_stream
    x, y = rank.buffer(np.full(4, 1 + rank.index, np.float32)), rank.buffer(np.zeros(4, np.float32))
    op = premul_sum(comm, "float32", y.address, DEVICE_SCALAR)
    with cuda.Graph(rank.stream) as graph:
        with group():
            call("Send", x.address, 4, FLOAT32, 1 - rank.index, comm, stream)
            call("Recv", y.address, 4, FLOAT32, 1 - rank.index, comm, stream)
        call("AllReduce", y.address, x.address, 4, FLOAT32, SUM, comm, stream)
        with fails(INVALID_ARGUMENT, "cannot be captured"):
            call("AllReduce", x.address, x.address, 4, FLOAT32, op, comm, stream)
    for expected in (3, 6, 12):
        graph.launch()
        rank.stream.synchronize()
        assert list(x.read()) == [expected] * 4
    graph.destroy()


@ranks(2)
def test_allocation_and_registration(rank):
    comm, count, stream = nccl.init(rank), 1 << 18, rank.stream.cuda_stream
    buffer, handle, window, back = (c_uint64() for _ in range(4))
    call("MemAlloc", byref(buffer), 4 * count)
    call("CommRegister", comm, buffer, 4 * count, byref(handle))
    call("CommWindowRegister", comm, buffer, 4 * count, byref(window), 1)
    call("WinGetUserPtr", comm, window, byref(back))
    assert back.value == buffer.value
    x = rank.buffer(np.ones(count, np.float32))
    for _ in range(3):
        call("AllReduce", x.address, buffer, count, FLOAT32, SUM, comm, stream)
        call("AllReduce", buffer, x.address, count, FLOAT32, SUM, comm, stream)
    rank.stream.synchronize()
    assert (x.read() == 64).all()
    call("CommDeregister", comm, handle)
    call("CommWindowDeregister", comm, window)
    call("MemFree", buffer)
    with fails(INVALID_ARGUMENT, "not from a registration"):
        call("CommDeregister", comm, 1)


@ranks(2)
def test_bad_calls_submit_nothing(rank):
    comm, stream = nccl.init(rank), rank.stream.cuda_stream
    at = (x := rank.buffer(np.ones(4, np.float32))).address
    for pattern, name, *arguments in [
        ("12 is not an ncclDataType_t", "AllGather", at, at, 1, 12, comm),
        ("99 is not an operator", "AllReduce", at, at, 1, FLOAT32, 99, comm),
        ("root 2 is not", "Bcast", at, 1, FLOAT32, 2, comm),
        ("peer -1 is not", "Recv", at, 1, FLOAT32, -1, comm),
        ("the output is null", "AllReduce", at, 0, 1, FLOAT32, SUM, comm),
        ("the communicator is null", "Send", at, 1, FLOAT32, 0, 0),
    ]:
        with fails(INVALID_ARGUMENT, pattern):
            call(name, *arguments, stream)
        # Some are found only at the group's end, which fails for all.
        with fails(INVALID_ARGUMENT, pattern), group():
            call("AllReduce", at, at, 4, FLOAT32, SUM, comm, stream)
            call(name, *arguments, stream)
    with fails(INVALID_USAGE, "no ncclGroupStart"):
        call("GroupEnd")
    call("GroupStart")
    with fails(INVALID_USAGE, "ncclGroupSimulateEnd is not supported"):
        call("GroupSimulateEnd", 0)
    if rank.index == 0:
        call("AllReduce", 0, 0, 0, FLOAT32, SUM, comm, stream)
    assert nccl.sum_of(rank, comm, 1) == 2
    assert list(x.read()) == [1] * 4
