"""An asynchronous call, from its submission until its result is in place."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import torch
from torch import Tensor

from dfccl import _native
from dfccl._errors import Error
from dfccl._torch import tensors


def capturing() -> bool:
    return bool(torch.cuda.is_current_stream_capturing())


class Pending:
    """Any thread may wait, on any stream, any number of times. The first one copies back."""

    def __init__(
        self,
        operations: list[_native.Work],
        buffers: list[Tensor],
        copies: list[tuple[Tensor, Tensor]],
        written: list[tensors.Span],
        number: int | None,
        device: int | None,
    ) -> None:
        self.operations = operations
        self.written = written
        # Its place among the group's collectives without a key, which end in that order.
        self.number = number
        self.device = device
        self.copies_back = bool(copies)
        self.captured = device is not None and capturing()
        self._capture_stream = torch.cuda.current_stream(device) if self.captured else None
        # Once these have ended, all have.
        self.decisive = operations if number is None else operations[-1:]
        self._buffers = buffers
        self._copies = copies  # Pairs of the program's tensor and its temporary.
        self._lock = threading.Lock()  # Makes copying back and recording _event one step.
        self._event: torch.cuda.Event | None = None
        self._event_captured = False

    def ended(self) -> bool:
        """Tell whether the operations have finished or failed. This does not count as a wait."""
        try:
            return all(operation._peek() for operation in self.decisive)
        except Error:
            return True

    def failure(self) -> Error | None:
        try:
            for operation in self.decisive:
                operation._peek()
        except Error as error:
            return error
        return None

    def block(self) -> None:
        """Hold the thread until the operations have ended, on a GPU too."""
        for operation in self.decisive:
            operation.synchronize()

    def wait(self) -> None:
        """Hold the thread, or on a GPU the current stream, until the result is in place."""
        if self.device is None:
            self.block()
        elif not self.captured:
            for operation in self.decisive:
                operation._order(None)
        elif self._event is None:
            self._order_in_capture()
        self._release_buffers()
        self.copy_back()

    def _order_in_capture(self) -> None:
        # The core waits for a captured operation only on the stream that submitted it.
        submitter, current = self._capture_stream, torch.cuda.current_stream(self.device)
        for operation in self.decisive:
            operation._order(submitter)
        if current != submitter:
            current.wait_stream(submitter)

    def _release_buffers(self) -> None:
        """Leave the memory to the caching allocator, which reuses it in stream order.

        To hold it until the end would cost as much memory as the host runs ahead of the GPU.
        """
        buffers, self._buffers = self._buffers, []
        if not buffers:
            return
        if self.device is not None and not self.ended():
            self._record(buffers)
        for operation in self.operations:
            operation._drop_arrays()

    def _record(self, buffers: Sequence[Tensor]) -> None:
        stream = torch.cuda.current_stream(self.device)
        for buffer in buffers:
            buffer.record_stream(stream)

    def copy_back(self) -> None:
        """The operations must have succeeded, or the current stream be behind them."""
        if not (self.copies_back or self.captured or self._event):
            return
        with self._lock:
            if self._event is not None:
                # CUDA refuses to join work inside a capture with work outside it.
                if self._event_captured == capturing():
                    torch.cuda.current_stream(self.device).wait_event(self._event)
                return
            targets = [target for target, _ in self._copies]
            sources = [source for _, source in self._copies]
            tensors.copy(targets, sources)
            if self.device is not None:
                self._record(targets + sources)
                self.mark_result()
            self._copies = []

    def mark_result(self) -> None:
        """Have later waits follow the current stream, which is where the result is made."""
        self._event_captured = capturing()
        self._event = torch.cuda.current_stream(self.device).record_event()

    def result_in_place(self) -> bool:
        """After a wait, tell whether the GPU has run the copy back."""
        event = self._event
        return event is None or self._event_captured or capturing() or bool(event.query())

    def retire(self) -> bool:
        """Copy back if that needs no wait. Tell whether later calls can ignore this one."""
        if self.captured:
            return self._event is not None or not capturing()
        if not self.ended():
            return False
        if self._copies:
            if self.failure():
                return True
            if self.device is not None and capturing():
                return False
            self.copy_back()
        self._buffers = []
        return self.result_in_place()
