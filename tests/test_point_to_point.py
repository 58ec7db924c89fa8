"""Sends and receives: buffering, tags, and a rank as its own peer."""

import numpy as np
import pytest

from harness import ranks, reference
from harness.operation import Operation
from harness.slab import run_and_check


class Mail:
    """Messages between two ranks, each with a buffer to send and one to receive into."""

    def __init__(self, rank, counts):
        self._rank, self._comm, self._peer = rank, rank.comm, 1 - rank.index
        self._sent = [rank.buffer(self._text(rank.index, *item)) for item in enumerate(counts)]
        self._received = [rank.buffer(np.zeros(count, np.int32)) for count in counts]

    @staticmethod
    def _text(sender, number, count):
        return reference.values("int32", count, (sender, number))

    def send(self, number, **options):
        x = self._sent[number].array
        return self._comm.send(x, self._peer, stream=self._rank.stream, **options)

    def recv(self, number, **options):
        x = self._received[number].array
        return self._comm.recv(x, self._peer, stream=self._rank.stream, **options)

    def check(self, works=()):
        for work in works:
            work.wait(self._rank.stream)
        self._rank.stream.synchronize()
        for number, buffer in enumerate(self._received):
            expected = self._text(self._peer, number, buffer.count)
            reference.assert_same(buffer.read(), expected, f"message {number}")


@ranks(2)
@pytest.mark.parametrize("counts", [[1, 7, 100, 1000] * 4, [0]], ids=["sixteen", "empty"])
def test_small_sends_are_buffered(rank, counts):
    mail = Mail(rank, counts)
    # More than one round, since the buffers have to come back.
    for _ in range(3):
        for number in range(len(counts)):
            mail.send(number)
        rank.stream.synchronize()
        rank.meet()
        for number in range(len(counts)):
            mail.recv(number)
        mail.check()
        rank.meet()


@ranks(2)
def test_large_async_sends_come_first(rank):
    mail = Mail(rank, [20_001, 700_001])
    works = [mail.send(number, async_op=True) for number in range(2)]
    for number in range(2):
        mail.recv(number)
    mail.check(works)


@ranks(2)
def test_tags_out_of_order(rank):
    """There are more small sends than buffers, and the last is received first."""
    counts = [50_001, *[100] * 20, 30_001]
    tags = [-(2**63), *range(20), 2**63 - 1]
    mail = Mail(rank, counts)
    works = [mail.send(number, tag=tag, async_op=True) for number, tag in enumerate(tags)]
    for number, tag in reversed(list(enumerate(tags))):
        mail.recv(number, tag=tag)
    mail.check(works)


@ranks(2)
def test_one_tag_keeps_its_order(rank):
    counts = [100, 100, 40_001, 40_001, 100]
    mail = Mail(rank, counts)
    works = [mail.recv(number, tag=5, async_op=True) for number in range(len(counts))]
    for number in range(len(counts)):
        mail.send(number, tag=5)
    mail.check(works)


@ranks(2)
def test_send_to_oneself(rank):
    run_and_check(rank, [Operation("shift", count, root=0) for count in (0, 5, 700_001)])
    text = reference.values("int32", 9, rank.index)
    sent, received = rank.buffer(text), rank.buffer(np.zeros_like(text))
    rank.comm.send(sent.array, rank.index, stream=rank.stream)
    rank.comm.recv(received.array, rank.index, stream=rank.stream)
    rank.stream.synchronize()
    reference.assert_same(received.read(), text)


@ranks(2)
def test_buffered_send_outlives_its_sender(rank):
    comm, text = rank.comm, reference.values("int32", 9, "farewell")
    buffer = rank.buffer(text if rank.index == 0 else np.zeros_like(text))
    if rank.index == 0:
        comm.send(buffer.array, 1, stream=rank.stream)
        comm.close()
    rank.meet()
    if rank.index == 1:
        comm.recv(buffer.array, 0, stream=rank.stream)
    rank.stream.synchronize()
    reference.assert_same(buffer.read(), text)
