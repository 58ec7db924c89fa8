"""Operations captured in CUDA graphs."""

import numpy as np
import pytest

import dfccl
from harness import DEVICES, cuda, ranks, reference
from harness.operation import KINDS, Operation
from harness.slab import Slab

# One hop, two hops, staged, and behind a gate.
ALL_REDUCES = [Operation("all_reduce", count) for count in (1001, 80_001, 200_001, 1_100_001)]


def capture_blocking(rank, slab):
    with cuda.Graph(rank.stream) as graph:
        for number in slab.numbers:
            slab.submit(number, stream=rank.stream)
    return graph


def capture_in_disorder(rank, slab):
    order = slab.numbers[:: -1 if rank.index % 2 else 1]
    order = order[rank.index // 2 :] + order[: rank.index // 2]
    with cuda.Graph(rank.stream) as graph:
        works = [work for number in order for work in slab.start(number, stream=rank.stream)]
        for work in works:
            work.wait(rank.stream)
    return graph


def replay_and_check(rank, graph, slab, seed):
    slab.fill(seed)
    graph.launch()
    rank.stream.synchronize()
    slab.check()


either_capture = pytest.mark.parametrize("capture", [capture_blocking, capture_in_disorder])


@ranks(3, on=DEVICES)
@either_capture
def test_replays_with_changing_data(rank, capture):
    slab = Slab(rank, ALL_REDUCES)
    graph = capture(rank, slab)
    for seed in range(4 if rank.slow else 30):
        replay_and_check(rank, graph, slab, seed)
    graph.destroy()


@ranks(2, on=DEVICES)
@either_capture
def test_every_kind(rank, capture):
    chosen = [Operation(kind, count, root=1) for count in (501, 80_001) for kind in KINDS]
    slab = Slab(rank, [*chosen, Operation("barrier", 0)])
    graph = capture(rank, slab)
    for seed in range(3):
        replay_and_check(rank, graph, slab, seed)
    graph.destroy()


@ranks(3, on=DEVICES)
@pytest.mark.parametrize("async_op", [False, True])
def test_replays_back_to_back(rank, async_op):
    """Each replay triples the sums, so one that is lost, repeated or wrong shows at the end."""
    comm, replays = rank.comm, 10 if rank.slow else 500
    sources = [
        [reference.values("uint32", count, peer) for peer in range(rank.size)]
        for count in (1001, 140_001)
    ]
    buffers = [rank.buffer(source[rank.index]) for source in sources]
    with cuda.Graph(rank.stream) as graph:
        for buffer in buffers:
            if work := comm.all_reduce(buffer.array, async_op=async_op, stream=rank.stream):
                work.wait(rank.stream)
    for _ in range(replays):
        graph.launch()
    rank.stream.synchronize()
    factor = np.uint32(pow(rank.size, replays - 1, 2**32))
    for buffer, source in zip(buffers, sources, strict=True):
        reference.assert_same(buffer.read(), reference.reduce(source) * factor)
    graph.destroy()


@ranks(2, on=DEVICES)
def test_replays_among_uncaptured_operations(rank):
    captured, plain = Slab(rank, ALL_REDUCES[:3]), Slab(rank, ALL_REDUCES[:3])
    graph, side = capture_blocking(rank, captured), rank.new_stream()
    for seed in range(3 if rank.slow else 20):
        captured.fill(seed)
        plain.fill(f"plain {seed}")
        plain.submit(0, stream=rank.stream)
        # Rank 0 has this one pending during the replay, and rank 1 submits it afterwards.
        works = plain.start(2, stream=side) if rank.index == 0 else []
        graph.launch()
        plain.submit(1, stream=rank.stream)
        for work in works or plain.start(2, stream=side):
            work.wait(rank.stream)
        rank.stream.synchronize()
        captured.check()
        plain.check()
    graph.destroy()


@ranks(2, on=DEVICES)
def test_destroy_and_capture_again(rank):
    slab = Slab(rank, ALL_REDUCES[:3])
    for turn in range(6):
        graph = (capture_in_disorder if turn % 2 else capture_blocking)(rank, slab)
        # Some graphs are never launched.
        for replay in range(turn % 3):
            replay_and_check(rank, graph, slab, (turn, replay))
        graph.destroy()


@ranks(2, on=DEVICES)
def test_captured_work_is_only_waited_for_in_its_capture(rank):
    slab = Slab(rank, ALL_REDUCES[:1])
    with cuda.Graph(rank.stream) as graph:
        [work] = slab.start(0, stream=rank.stream)
        work.wait(rank.stream)
    for stream in (rank.stream, dfccl.NO_STREAM):
        with pytest.raises(dfccl.Error, match="captured in a graph"):
            work.wait(stream)
    replay_and_check(rank, graph, slab, 1)
    graph.destroy()
