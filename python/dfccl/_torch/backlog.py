"""The asynchronous calls that later calls of the same group may depend on.

The core orders its own operations. It knows nothing of the copies around them, so:

- a copy in waits for the earlier calls that write its source;
- a call waits for the earlier copies back to its tensors;
- a wait on a collective without a key makes the copies back of those before it.

A call whose tensors overlap no earlier result waits for nothing. Nor does any call wait for a
receive or a collective with a key: their tensors may interleave, as the columns of a halo do.
"""

import threading
from collections import deque

from torch import Tensor

from dfccl._torch import tensors
from dfccl._torch.pending import Pending
from dfccl._torch.tensors import overlap


class Backlog:
    """There is one for host memory and one for the GPU, as the core orders them separately."""

    def __init__(self) -> None:
        self.issued = 0  # Collective calls without a key, which is the same number on every rank.
        self.direct: deque[Pending] = deque()  # Collectives with no key and no copy back.
        self.copying: list[Pending] = []
        self._lock = threading.Lock()  # Never held across a wait.

    def add(self, pending: Pending) -> None:
        with self._lock:
            if pending.copies_back:
                self.copying = [*self.copying, pending]  # Readers walk it without the lock.
            elif pending.number is not None:
                self.direct.append(pending)

    def prune(self) -> None:
        while self.direct:
            with self._lock:
                oldest = self.direct[0] if self.direct else None
            # Retiring frees tensors, which can run the program's code, so it is not locked.
            if oldest is None or not oldest.retire():
                break
            with self._lock:
                if self.direct and self.direct[0] is oldest:
                    self.direct.popleft()
        if self.copying and (retired := {p for p in self.copying if p.retire()}):
            with self._lock:
                self.copying = [pending for pending in self.copying if pending not in retired]

    def wait_for_writers(self, tensor: Tensor, direct_too: bool) -> None:
        writers = self.copying
        if direct_too and self.direct:
            with self._lock:
                writers = [*self.direct, *writers]
        if writers:
            span = tensors.span(tensor)
            for pending in writers:
                if pending.number is not None and any(overlap(span, w) for w in pending.written):
                    pending.wait()

    def copying_before(self, number: int | None) -> list[Pending]:
        if number is None or not self.copying:
            return []
        return [p for p in self.copying if p.number is not None and p.number < number]

    def clear(self) -> None:
        self.prune()
        with self._lock:
            dropped = self.direct, self.copying
            self.direct, self.copying = deque(), []
        del dropped
