"""Making PyTorch's device sync cover what it covers on NCCL.

A stalled operation leaves the GPU, so the driver's sync does not wait for it, nor for the copy
back and the future's callbacks that follow it.
"""

import time
from collections.abc import Callable
from typing import Any

from dfccl._communicator import synchronize
from dfccl._errors import Error
from dfccl._torch import channel, futures
from dfccl._torch.dynamo import untraced
from dfccl._torch.errors import translated


def covering_operations(device_sync: Callable[..., Any]) -> Callable[..., Any]:
    @untraced
    def sync(*given: Any) -> Any:
        channels = [each for each in list(channel.OPEN) if each.device is not None]
        if channels:
            try:
                _drain(lambda: device_sync(*given))
            except Error as error:
                raise translated(error) from None
            if any(each.gpu.copying for each in channels):
                device_sync(*given)
            for each in channels:
                each.gpu.prune()
        return device_sync(*given)

    return sync


def _drain(device_sync: Callable[[], object]) -> None:
    """The core leaves to the device sync those operations that a stream is already behind."""
    # A callback may submit more operations, or block in a cycle, so each round asks the core.
    while watched := futures.unfinished():
        if synchronize():
            return
        device_sync()
        if not any(all(pending.ended() for pending in pendings) for pendings in watched):
            return
        time.sleep(100e-6)
    synchronize()
