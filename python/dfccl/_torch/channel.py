"""A group's communicator, with what its calls share."""

from __future__ import annotations

from dfccl._communicator import Communicator
from dfccl._torch.backlog import Backlog
from dfccl._torch.work import Work


class Channel:
    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator
        self.member = communicator._member
        self.rank, self.size = communicator.rank, communicator.size
        self.device = communicator.device
        self.host, self.gpu = Backlog(), Backlog()
        self.issued = 0  # Collective calls without a key, which is the same number on every rank.
        # The calls in an open coalescing block, all of which are asynchronous.
        self.coalesced: list[Work] | None = None
        # False only if there is no backlog and no coalescing block.
        self.busy = False
        OPEN.add(self)

    def prune(self) -> None:
        # Cleared first, so that a call that another thread adds meanwhile leaves it set.
        self.busy = False
        for backlog in (self.host, self.gpu):
            if backlog.direct or backlog.copying:
                self.busy = True
                backlog.prune()
        if self.coalesced is not None:
            self.busy = True

    def close(self) -> None:
        OPEN.discard(self)
        try:
            self.communicator.close()
        finally:
            self.host.clear()
            self.gpu.clear()


OPEN: set[Channel] = set()
