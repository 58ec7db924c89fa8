"""Every collective in its list, tensor and coalesced forms, on any dtype and layout."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from harness import torch_ranks
from pytorch.tensors import LAYOUTS, finish, laid_out, same, total, values

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


class Trial:
    """One call's tensors. Odd ranks differ from even ones in layout and in blocking."""

    def __init__(self, rank, layout, async_op, columns):
        self.me, self.size, self.everyone = rank.index, rank.size, range(rank.size)
        self.root, self.columns = rank.size - 1, columns
        self.async_op = async_op != bool(rank.index % 2)
        layout = "contiguous" if rank.index % 2 else layout
        self._place = functools.partial(laid_out, device=rank.device, layout=layout)

    def want(self, index, rows=2):
        return values(index, rows, self.columns)

    def sum(self, rows=2):
        return total(self.size, rows, self.columns)

    def given(self, index, rows=2):
        return self._place(self.want(index, rows))

    def blank(self, rows=2):
        return self._place(torch.full((rows, self.columns), -1.0))

    def run(self, call, *arguments, **named):
        finish(call(*arguments, async_op=self.async_op, **named))


def all_reduce(t):
    t.run(dist.all_reduce, x := t.given(t.me))
    return x, t.sum()


def all_reduce_coalesced(t):
    t.run(dist.all_reduce_coalesced, xs := [t.given(t.me, rows) for rows in (2, 3)])
    return xs, [t.sum(2), t.sum(3)]


def broadcast(t):
    t.run(dist.broadcast, x := t.given(t.me), t.root)
    return x, t.want(t.root)


def reduce(t):
    t.run(dist.reduce, x := t.given(t.me), t.root)
    return x, t.sum() if t.me == t.root else t.want(t.me)


def all_gather(t):
    t.run(dist.all_gather, outs := [t.blank() for _ in t.everyone], t.given(t.me))
    return outs, [t.want(r) for r in t.everyone]


def all_gather_uneven(t):
    t.run(dist.all_gather, outs := [t.blank(r) for r in t.everyone], t.given(t.me, t.me))
    return outs, [t.want(r, r) for r in t.everyone]


def all_gather_in_place(t):
    outs = list(t.given(t.me, 2 * t.size).split(2))
    t.run(dist.all_gather, outs, outs[t.me])
    return outs, [t.want(r, 2 * t.size).split(2)[r] for r in t.everyone]


def all_gather_into_tensor(t):
    t.run(dist.all_gather_into_tensor, out := t.blank(2 * t.size), t.given(t.me))
    return out, torch.cat([t.want(r) for r in t.everyone])


def all_gather_coalesced(t):
    outs = [[t.blank(2), t.blank(3)] for _ in t.everyone]
    t.run(dist.all_gather_coalesced, outs, [t.given(t.me, 2), t.given(t.me, 3)])
    return outs, [[t.want(r, 2), t.want(r, 3)] for r in t.everyone]


def reduce_scatter(t):
    t.run(dist.reduce_scatter, out := t.blank(), [t.given(t.me + r) for r in t.everyone])
    return out, sum(t.want(r + t.me) for r in t.everyone)


def reduce_scatter_uneven(t):
    t.run(dist.reduce_scatter, out := t.blank(t.me), [t.given(t.me, r) for r in t.everyone])
    return out, t.sum(t.me)


def reduce_scatter_tensor(t):
    t.run(dist.reduce_scatter_tensor, out := t.blank(), t.given(t.me, 2 * t.size))
    return out, t.sum(2 * t.size).split(2)[t.me]


def gather(t):
    outs = [t.blank() for _ in t.everyone if t.me == t.root]
    t.run(dist.gather, t.given(t.me), outs or None, t.root)
    return outs, [t.want(r) for r in t.everyone if t.me == t.root]


def scatter(t):
    given = [t.given(r) for r in t.everyone] if t.me == t.root else None
    t.run(dist.scatter, out := t.blank(), given, t.root)
    return out, t.want(t.me)


def all_to_all(t):
    outs = [t.blank(r + 2 * t.me) for r in t.everyone]
    t.run(dist.all_to_all, outs, [t.given(t.me, t.me + 2 * r) for r in t.everyone])
    return outs, [t.want(r, r + 2 * t.me) for r in t.everyone]


def all_to_all_single(t):
    t.run(dist.all_to_all_single, out := t.blank(2 * t.size), t.given(t.me, 2 * t.size))
    return out, torch.cat([t.want(r, 2 * t.size).split(2)[t.me] for r in t.everyone])


def all_to_all_single_uneven(t):
    def sent(sender):
        return [sender + 2 * r for r in t.everyone]

    received = [sent(r)[t.me] for r in t.everyone]
    out, x = t.blank(sum(received)), t.given(t.me, sum(sent(t.me)))
    t.run(dist.all_to_all_single, out, x, received, sent(t.me))
    return out, torch.cat([t.want(r, sum(sent(r))).split(sent(r))[t.me] for r in t.everyone])


def all_to_all_single_in_place(t):
    x, rows = t.given(t.me, 2 * t.size), [2] * t.size
    t.run(dist.all_to_all_single, x, x, rows, rows)
    return x, torch.cat([t.want(r, 2 * t.size).split(2)[t.me] for r in t.everyone])


FORMS = (
    *(all_reduce, all_reduce_coalesced, broadcast, reduce, gather, scatter),
    *(all_gather, all_gather_uneven, all_gather_in_place, all_gather_into_tensor),
    *(all_gather_coalesced, reduce_scatter, reduce_scatter_uneven, reduce_scatter_tensor),
    *(all_to_all, all_to_all_single, all_to_all_single_uneven, all_to_all_single_in_place),
)


@torch_ranks(1, 3)
@pytest.mark.parametrize("columns", [0, 3, 30_000])
def test_collectives(rank, columns):
    for form, layout, async_op in itertools.product(FORMS, LAYOUTS, (False, True)):
        what = f"{form.__name__}, {layout}, async_op={async_op}"
        same(*form(Trial(rank, layout, async_op, columns)), what)
        rank.progress()


@torch_ranks(2)
def test_gather_single(rank):
    out = torch.zeros(6, device=rank.device)
    x = values(rank.index, 3).to(rank.device)
    if hasattr(dist, "gather_single"):
        dist.gather_single(x, out if rank.index == 1 else None, 1)
    else:
        dist.gather(x, list(out.chunk(2)) if rank.index == 1 else None, 1)
    same(out, torch.cat([values(0, 3), values(1, 3)]) * rank.index)


@torch_ranks(2)
def test_coalescing_manager(rank):
    for async_ops, device in itertools.product((False, True), (None, rank.device)):
        block = functools.partial(dist._coalescing_manager, device=device, async_ops=async_ops)
        xs = [values(rank.index, n).to(rank.device) for n in (2, 4)]
        gathered = [x.new_zeros(2 * len(x)) for x in xs]
        scattered = [x.new_zeros(len(x) // 2) for x in xs]
        with block() as gathering:
            for out, x in zip(gathered, xs, strict=True):
                dist.all_gather_into_tensor(out, x)
        with block() as scattering:
            for out, x in zip(scattered, xs, strict=True):
                dist.reduce_scatter_tensor(out, x)
        with block() as reducing:
            for x in xs:
                dist.all_reduce(x)
        for manager in (gathering, scattering, reducing):
            manager.wait()
        same(gathered, [torch.cat([values(0, n), values(1, n)]) for n in (2, 4)])
        same(scattered, [total(2, n).chunk(2)[rank.index] for n in (2, 4)])
        same(xs, [total(2, n) for n in (2, 4)])

    big, peer = values(rank.index, 1 << 20).to(rank.device), 1 - rank.index
    received = torch.zeros_like(big)
    with dist._coalescing_manager(device=rank.device):
        dist.send(big, peer)
        dist.recv(received, peer)
    same(received, values(peer, 1 << 20))


FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
FLOAT8S = (torch.float8_e4m3fn, torch.float8_e5m2)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
ARITHMETIC = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
}
BITWISE = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}


@torch_ranks(2)
def test_every_dtype_and_operator(rank):
    def check(dtype, op, combine, exact):
        x = values(rank.index, 20, dtype=dtype).to(rank.device)
        dist.all_reduce(x, op)
        want = combine(*(values(r, 20, dtype=exact) for r in range(2))).to(dtype)
        same(x.cpu().to(exact), want.to(exact), f"{op} on {dtype}")

    for dtype in FLOATS + FLOAT8S:
        for op, combine in (ARITHMETIC | {ReduceOp.AVG: lambda a, b: (a + b) / 2}).items():
            check(dtype, op, combine, torch.float64)
    for op, combine in (ARITHMETIC | BITWISE).items():
        for dtype in INTEGERS + UNSIGNED:
            check(dtype, op, combine, torch.int64)
        check(torch.bool, op, combine, torch.bool)
    for dtype in (torch.complex64, torch.complex128):
        x = (values(rank.index, 5) * (1 + 2j)).to(rank.device, dtype)
        dist.all_reduce(x)
        same(x, (total(2, 5) * (1 + 2j)).to(dtype))


@torch_ranks(2)
def test_dtypes_without_arithmetic_can_be_moved(rank):
    bits = values(rank.index, 8, dtype=torch.uint8).to(rank.device)
    x = bits.view(torch.float8_e8m0fnu)
    dist.broadcast(x, 1)
    same(bits, values(1, 8, dtype=torch.uint8))
    with pytest.raises(RuntimeError, match="float8_e8m0fnu is not supported"):
        dist.all_reduce(x)


@torch_ranks(2)
def test_premul_sum(rank):
    factor = rank.index + 0.5
    want = values(0, 4, 3) * 0.5 + values(1, 4, 3) * 1.5
    for given in (factor, torch.tensor([factor], device=rank.device)):
        for layout in LAYOUTS:
            op = dist._make_nccl_premul_sum(given)
            x = laid_out(values(rank.index, 4, 3), rank.device, layout)
            dist.reduce_scatter_tensor(out := x.new_zeros(2, 3), x, op)
            same(out, want.chunk(2)[rank.index], f"reduce_scatter, {layout}, {given}")
            dist.all_reduce(x, op, async_op=True).wait()
            same(x, want, f"all_reduce, {layout}, {given}")


@torch_ranks(2)
def test_channels_last_against_contiguous(rank):
    layout = (torch.channels_last, torch.contiguous_format)[rank.index]
    x = values(rank.index, 2, 3, 4, 5).to(rank.device).contiguous(memory_format=layout)
    dist.all_reduce(x)
    same(x, total(2, 2, 3, 4, 5))
    assert x.is_contiguous(memory_format=layout)


@torch_ranks(2)
def test_unusual_tensors(rank):
    weight = laid_out(values(rank.index, 2, 3), rank.device, "transposed").requires_grad_()
    loss = (weight * weight).sum()
    dist.all_reduce(weight)
    loss.backward()  # Autograd would refuse, had it seen the write.
    same(weight.grad, 2 * total(2, 2, 3))

    with torch.inference_mode():
        inferred = laid_out(values(rank.index, 2, 3), rank.device, "strided")
    dist.all_reduce(inferred, async_op=True).get_future().wait()
    same(inferred, total(2, 2, 3))

    scalar = torch.tensor(rank.index + 1.0, device=rank.device)
    dist.all_gather_into_tensor(out := scalar.new_zeros(4), scalar.expand(2))
    same(out, torch.tensor([1.0, 1, 2, 2]))

    lazy = functional.all_reduce(scalar.reshape(1), "sum", dist.group.WORLD)
    dist.all_reduce(lazy)
    same(lazy + 0, torch.tensor([6.0]))


@torch_ranks(3)
def test_sparse_all_reduce(rank):
    def dense(index):
        return values(index, 6, 2) * (torch.arange(6) < 2 * index)[:, None]

    x = dense(rank.index).to(rank.device).to_sparse(1)
    x = x + x  # Uncoalesced, as an embedding's gradient is.
    [result] = dist.all_reduce(x, async_op=True).get_future().wait()
    want = 2 * sum(map(dense, range(3)))
    same([x.to_dense(), result.to_dense()], [want, want])
    dist.all_reduce(x)
    same(x.to_dense(), 3 * want)
    with pytest.raises(RuntimeError, match="ReduceOp"):
        dist.all_reduce(x, ReduceOp.MAX)


@torch_ranks(3)
def test_objects(rank):
    everyone = [{"rank": "r" * r} for r in range(3)]
    mine = everyone[rank.index]
    dist.all_gather_object(gathered := [None] * 3, mine)
    assert gathered == everyone
    dist.gather_object(mine, gathered := [None] * 3 if rank.index == 1 else None, dst=1)
    assert gathered == (everyone if rank.index == 1 else None)
    dist.broadcast_object_list(box := [mine], src=2, device=rank.device)
    assert box == [everyone[2]]
    dist.scatter_object_list(box := [None], everyone if rank.index == 0 else None)
    assert box == [mine]
    if rank.index == 0:
        dist.send_object_list([mine], 2)
    elif rank.index == 2:
        assert dist.recv_object_list(box, 0) == 0
        assert box == [everyone[0]]


@torch_ranks(2)
def test_short_forms_of_the_groups_methods(rank):
    group, x = dist.group.WORLD, values(rank.index, 4).to(rank.device)
    group.allgather(outs := [torch.zeros_like(x), torch.zeros_like(x)], x).wait()
    same(outs, [values(0, 4), values(1, 4)])
    group.allreduce(x, op=ReduceOp.MAX).wait()
    group.allreduce([x]).wait()
    same(x, 2 * torch.maximum(*outs))
    group.broadcast(x.fill_(rank.index), 1).wait()
    group.barrier().wait()
    same(x, torch.ones(4))


@torch_ranks(2)
def test_operators_that_compiled_code_calls(rank):
    x, name = values(rank.index, 2, 4).to(rank.device), dist.group.WORLD.group_name
    both = torch.cat([values(0, 2, 4), values(1, 2, 4)])
    operators = torch.ops._c10d_functional
    operators.all_gather_into_tensor_out(x, 2, name, out=(out := x.new_zeros(4, 4)))
    same(operators.wait_tensor(out), both)
    same(torch.ops._dtensor.shard_dim_alltoall(x, 0, 1, name), both.chunk(2, 1)[rank.index])

    gloo = dist.new_group(backend="gloo").group_name
    operators.all_gather_into_tensor_out(x.cpu(), 2, gloo, out=(out := torch.zeros(4, 4)))
    same(operators.wait_tensor(out), both)


@torch_ranks(2)
def test_bad_arguments_leave_the_group_usable(rank):
    x, group = torch.ones(4, device=rank.device), dist.group.WORLD
    refusals = {
        "must have 8": lambda: dist.all_gather_into_tensor(x.new_zeros(7), x),
        "3 tensors for 2 ranks": lambda: dist.all_gather([x, x, x], x),
        "input_split_sizes": lambda: dist.all_to_all_single(x.clone(), x, [2, 2], [1, 1]),
        "not defined on float32": lambda: dist.all_reduce(x, ReduceOp.BAND),
        "2 tensors on one rank": lambda: group.allreduce([x, x]),
        "sparse_coo": lambda: dist.broadcast(x.to_sparse(), 0),
        "pg_options": lambda: dist.new_group(pg_options=dist.ProcessGroupGloo._Options()),
        "set_timeout": lambda: group.set_timeout(rank.timeout),
    }
    if hasattr(dist.AllreduceOptions, "config"):
        refusals["config"] = lambda: dist.all_reduce(x, config={})
    for text, call in refusals.items():
        with pytest.raises(RuntimeError, match=text):
            call()
    dist.all_reduce(x)
    same(x, torch.full((4,), 2.0))


@torch_ranks(2)
def test_calls_have_names_in_the_profiler(rank):
    x = torch.ones(4, device=rank.device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        dist.all_reduce(x)
        dist.broadcast(x, 0, async_op=True).wait()
    names = [event.name for event in profile.events() if event.name.startswith("dfccl:")]
    assert names == ["dfccl:all_reduce", "dfccl:broadcast"]
