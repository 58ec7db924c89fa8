"""A group's communicator, with what its calls share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dfccl._communicator import Communicator
from dfccl._torch.backlog import Backlog
from dfccl._torch.callbacks import Origin
from dfccl._torch.work import Work


class Channel:
    def __init__(self, communicator: Communicator, name: str, members: Sequence[int]) -> None:
        self.communicator = communicator
        self.name = name  # The same on every member, and no other group's.
        self.members = frozenset(members)  # Global ranks.
        self._futures: Counter[str] = Counter()  # By key.
        self.member = communicator._member
        self.rank, self.size = communicator.rank, communicator.size
        self.device = communicator.device
        self.host, self.gpu = Backlog(), Backlog()
        # The calls in an open coalescing block, all of which are asynchronous.
        self.coalesced: list[Work] | None = None
        # False only if there is no backlog and no coalescing block.
        self.busy = False
        OPEN.add(self)

    def prune(self) -> None:
        self.host.prune()
        self.gpu.prune()
        if self._idle():
            self.busy = False
            if not self._idle():  # Another thread added a call in between.
                self.busy = True

    def _idle(self) -> bool:
        host, gpu = self.host, self.gpu
        backlog = host.direct or host.copying or gpu.direct or gpu.copying
        return not backlog and self.coalesced is None

    def origin(self, call: str) -> Origin:
        return Origin(f"{call} of {self.name}", self.members)

    def origin_of_key(self, key: str) -> Origin:
        self._futures[key] += 1
        return self.origin(f"future {self._futures[key]} with key {key}")

    def close(self) -> None:
        OPEN.discard(self)
        try:
            self.communicator.close()
        finally:
            self.host.clear()
            self.gpu.clear()


OPEN: set[Channel] = set()
