"""A communicator's operations. Each only puts its arguments in the extension's order."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from dfccl import _native
from dfccl._native import Work

# A C-contiguous NumPy, PyTorch or CuPy array, or any other that has __dlpack__.
Array: TypeAlias = Any
# A handle, an object with __cuda_stream__, cuda_stream or ptr, NO_STREAM, or None for the
# current stream of the array's library.
Stream: TypeAlias = Any


class Operations:
    """Every operation returns None, or with `async_op=True` a Work.

    Collectives with a `key` match by that key, in any order, and the others by their order
    in the communicator. Among operations that can run, the higher `priority` goes first.
    An operation on GPU memory is ordered on `stream`, and blocks that and not the thread.
    """

    _member: tuple[int, int, int]  # The handle, the rank and the size.

    def all_reduce(
        self,
        x: Array,
        op: str = "sum",
        out: Array | None = None,
        *,
        scale: float | None = None,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Reduce every rank's `x` into every rank's `out`, which defaults to `x`."""
        out = x if out is None else out
        return _native.submit(
            self._member, _native.ALL_REDUCE, x, out, key, async_op, priority, stream, 0, op, scale
        )

    def all_gather(
        self,
        x: Array,
        out: Array,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Concatenate every rank's `x`, in rank order, into every rank's `out`."""
        return _native.submit(
            self._member, _native.ALL_GATHER, x, out, key, async_op, priority, stream
        )

    def reduce_scatter(
        self,
        x: Array,
        out: Array,
        op: str = "sum",
        *,
        scale: float | None = None,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Reduce every rank's `x`, and put the result's r-th part into rank r's `out`."""
        return _native.submit(
            self._member,
            _native.REDUCE_SCATTER,
            x,
            out,
            key,
            async_op,
            priority,
            stream,
            0,
            op,
            scale,
        )

    def broadcast(
        self,
        x: Array,
        root: int = 0,
        out: Array | None = None,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Copy the root's `x` into every rank's `out`, which defaults to `x`."""
        out = x if out is None else out
        return _native.submit(
            self._member, _native.BROADCAST, x, out, key, async_op, priority, stream, root
        )

    def reduce(
        self,
        x: Array,
        root: int = 0,
        op: str = "sum",
        out: Array | None = None,
        *,
        scale: float | None = None,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Reduce every rank's `x` into the root's `out`, which defaults to `x`."""
        out = x if out is None else out
        return _native.submit(
            self._member, _native.REDUCE, x, out, key, async_op, priority, stream, root, op, scale
        )

    def gather(
        self,
        x: Array,
        out: Array | None = None,
        root: int = 0,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Concatenate every rank's `x` into the root's `out`. Other ranks need no `out`."""
        return _native.submit(
            self._member, _native.GATHER, x, out, key, async_op, priority, stream, root
        )

    def scatter(
        self,
        x: Array | None,
        out: Array,
        root: int = 0,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Copy the r-th part of the root's `x` into rank r's `out`. Other ranks need no `x`."""
        return _native.submit(
            self._member, _native.SCATTER, x, out, key, async_op, priority, stream, root
        )

    def all_to_all(
        self,
        x: Array,
        out: Array | None = None,
        in_counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Send the r-th part of `x` to rank r, and receive the r-th part of `out` from it.

        The parts are equal, and `out` defaults to `x`, unless `in_counts` and `out_counts`
        give each part's number of elements.
        """
        if in_counts is None and out_counts is None:
            out = x if out is None else out
            return _native.submit(
                self._member, _native.ALL_TO_ALL, x, out, key, async_op, priority, stream
            )
        counts = (in_counts, out_counts)
        return _native.submit(
            self._member,
            _native.ALL_TO_ALL_V,
            x,
            out,
            key,
            async_op,
            priority,
            stream,
            0,
            None,
            None,
            counts,
        )

    def barrier(
        self,
        device: bool = False,
        *,
        key: str | None = None,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Wait for every rank. With `device`, the stream waits in place of the thread."""
        return _native.submit(
            self._member,
            _native.BARRIER,
            None,
            None,
            key,
            async_op,
            priority,
            stream,
            0,
            None,
            None,
            device,
        )

    def send(
        self,
        x: Array,
        peer: int,
        tag: int = 0,
        *,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Send `x` to `peer`. Sends and receives match in order per pair and tag."""
        return _native.submit(
            self._member,
            _native.SEND,
            x,
            None,
            None,
            async_op,
            priority,
            stream,
            peer,
            None,
            None,
            tag,
        )

    def recv(
        self,
        x: Array,
        peer: int | None,
        tag: int = 0,
        *,
        async_op: bool = False,
        priority: int = 0,
        stream: Stream = None,
    ) -> Work | None:
        """Receive from `peer` into `x`, which must have the size and type that was sent.

        A `peer` of None is whichever rank sends with this tag. `Work.peer` then tells which.
        """
        return _native.submit(
            self._member,
            _native.RECV,
            None,
            x,
            None,
            async_op,
            priority,
            stream,
            peer,
            None,
            None,
            tag,
        )
