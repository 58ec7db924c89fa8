"""Asynchronous operations: callbacks, and how long they keep their arrays."""

import gc
import queue
import threading
import weakref

import pytest

import dfccl
from harness import ranks, reference
from harness.operation import Operation
from harness.rank import until
from harness.slab import Slab


@ranks(2)
@pytest.mark.parametrize("ending", ["waited", "polled", "dropped"])
def test_arrays_live_until_the_operation_ends(rank, ending):
    comm = rank.comm
    sources = [reference.values("float32", 50_001, peer) for peer in range(rank.size)]
    buffer = rank.buffer(sources[rank.index])
    if rank.index == 1:
        rank.expect("checked")
        comm.all_reduce(buffer.array, stream=dfccl.NO_STREAM)
    else:
        x = buffer.memory.view(buffer.dtype, buffer.count)
        alive = weakref.ref(x)
        work = comm.all_reduce(x, async_op=True, stream=rank.stream)
        del x
        if ending == "dropped":
            del work
        gc.collect()
        assert alive() is not None
        rank.post("checked")
        if ending == "dropped":
            until(lambda: alive() is None)
        elif ending == "waited":
            work.synchronize()
        else:
            until(work.done)
        assert alive() is None
    reference.assert_same(buffer.read(), reference.reduce(sources))


@ranks(2)
def test_callbacks_run_once_on_another_thread(rank):
    slab, calls = Slab(rank, [Operation("all_reduce", 1001)]), queue.Queue()

    def note(work):
        calls.put((work, work.done(), threading.get_ident()))

    [work] = slab.start(0, stream=rank.stream)
    work.add_done_callback(note)
    early = calls.get()
    slab.check()
    work.add_done_callback(note)
    for given, done, thread in (early, calls.get()):
        assert given is work
        assert done
        assert thread != threading.get_ident()
    assert calls.empty()


@ranks(2)
def test_callback_may_wait_for_another_operation(rank):
    slab, finished = Slab(rank, [Operation("all_reduce", 1001)] * 2), threading.Event()

    def run_the_second(_):
        slab.submit(1, keyed=True, stream=dfccl.NO_STREAM)
        finished.set()

    [work] = slab.start(0, stream=rank.stream)
    work.add_done_callback(run_the_second)
    finished.wait()
    slab.check()
