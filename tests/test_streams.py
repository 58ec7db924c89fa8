"""How operations are ordered with a stream's other work, and with the calling thread."""

import numpy as np
import pytest

import dfccl
from harness import DEVICES, cuda, ranks, reference
from harness.operation import KINDS, Operation
from harness.slab import Slab

# One hop, staged, and behind a gate.
COUNTS = (1001, 200_001, 1_100_001)


class Pipeline:
    """A producer and a consumer, both copies, for either side of an all-reduce."""

    def __init__(self, rank, count):
        sources = [reference.values("float32", count, peer) for peer in range(rank.size)]
        self._expected, self._source = reference.reduce(sources), rank.buffer(sources[rank.index])
        self._x, self._result = (rank.buffer(np.zeros(count, np.float32)) for _ in range(2))
        self.array = self._x.array
        # The driver may load its copying kernel now, which it could not behind a held stream.
        self.consume(rank.stream)
        rank.stream.synchronize()

    def produce(self, stream):
        stream.copy(self._x.memory.address, self._source.memory.address, self._expected.nbytes)

    def consume(self, stream):
        stream.copy(self._result.memory.address, self._x.memory.address, self._expected.nbytes)

    def check(self):
        reference.assert_same(self._result.read(), self._expected)


@ranks(2, on=DEVICES)
@pytest.mark.parametrize("which", ["own", "default"])
def test_blocking_call_runs_between_its_neighbours(rank, which):
    comm, stream = rank.comm, rank.stream if which == "own" else cuda.Stream(0)
    for count in COUNTS:
        pipeline = Pipeline(rank, count)
        with stream.held():
            pipeline.produce(stream)
            comm.all_reduce(pipeline.array, stream=stream if which == "own" else None)
            pipeline.consume(stream)
            rank.meet()
        stream.synchronize()
        pipeline.check()


@ranks(2, on=DEVICES)
def test_async_call_follows_one_stream_and_holds_up_another(rank):
    comm, producer, consumer = rank.comm, rank.stream, rank.new_stream()
    for count in COUNTS:
        pipeline = Pipeline(rank, count)
        with producer.held():
            pipeline.produce(producer)
            work = comm.all_reduce(pipeline.array, async_op=True, stream=producer)
            work.wait(consumer)
            pipeline.consume(consumer)
            rank.meet()
            assert not work.done()
            rank.meet()
        consumer.synchronize()
        pipeline.check()
        work.synchronize()


@ranks(2, on=DEVICES)
def test_async_call_does_not_hold_up_its_stream(rank):
    slab = Slab(rank, [Operation("all_reduce", count) for count in COUNTS])
    if rank.index == 1:
        rank.expect("the stream has drained")
    works = [work for n in slab.numbers for work in slab.start(n, stream=rank.stream)]
    rank.stream.synchronize()
    rank.post("the stream has drained")
    for work in works:
        work.synchronize()
    slab.check()


@ranks(3, on=DEVICES)
def test_no_stream_blocks_the_thread(rank):
    chosen = [Operation(kind, 1001, root=1) for kind in KINDS]
    slab = Slab(rank, chosen + [Operation("all_reduce", count) for count in COUNTS])
    for number in slab.numbers:
        slab.submit(number, stream=dfccl.NO_STREAM)
    slab.check()


@ranks(3)
def test_batch_of_blocking_calls_in_any_order(rank):
    other = rank.own(rank.comm.split(0))
    chosen = [Operation(kind, count, root=1) for count in (7, 90_001) for kind in KINDS[::3]]
    slab = Slab(rank, chosen, [rank.comm, other] * (len(chosen) // 2))
    with dfccl.batch():
        for number in slab.numbers[rank.index :] + slab.numbers[: rank.index]:
            slab.submit(number, keyed=True, stream=rank.stream)
    rank.stream.synchronize()
    slab.check()


@ranks(2, on=("gpu",), mps=True)
def test_credits_survive_the_wrap_of_their_use_count(rank):
    """Flags that a long message left in an inbox must not pass for those of a lap later."""
    # Blocking calls of two ranks use two credits at most, and a lap is 2**18 uses of one.
    per_graph, rounds, replays = 512, 13, 80
    assert per_graph * rounds * replays > 2 * 2**18
    long = Slab(rank, [Operation("all_reduce", 50_001)] * 4)
    short = Slab(rank, [Operation("all_reduce", 8)] * per_graph)
    with cuda.Graph(rank.stream) as graph:
        for number in short.numbers:
            short.submit(number, stream=rank.stream)

    def run_long(seed):
        long.fill(seed)
        for number in long.numbers:
            long.submit(number, stream=rank.stream)
        rank.stream.synchronize()
        long.check()

    run_long("before")
    for seed in range(rounds):
        short.fill(seed)
        for _ in range(replays):
            graph.launch()
        rank.stream.synchronize()
        short.check()
    run_long("after")
    graph.destroy()
