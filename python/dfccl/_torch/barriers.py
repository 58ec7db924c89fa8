"""barrier and monitored_barrier."""

from datetime import timedelta

import torch

from dfccl import _native
from dfccl._errors import Error, Status
from dfccl._torch.call import Call
from dfccl._torch.channel import Channel
from dfccl._torch.errors import BackendError, translated
from dfccl._torch.work import Work, poll

_CPU = torch.device("cpu")
_MONITOR_TAG = -(1 << 40)  # PyTorch's own tags have 32 bits.


def barrier(channel: Channel) -> Work:
    """As on NCCL, to wait for it blocks the thread until every rank's stream has got there.

    It is a barrier on each kind of memory, so that it follows all the earlier collectives.
    """
    with Call(channel, "barrier", _CPU) as call:
        call.add(_native.BARRIER, None, None, detail=False)
        works = [call.start([])]
    if channel.device is not None:
        device = torch.device("cuda", channel.device)
        with Call(channel, "barrier", device) as call:
            stream = torch.cuda.current_stream(device)
            call.add(_native.BARRIER, None, None, detail=True, stream=stream)
            works.append(call.start([]))
    return Work.of_all("barrier", works, blocks_thread=True)


def monitored_barrier(channel: Channel, timeout: timedelta) -> None:
    """Every rank hears from every other, so each can name those that are missing."""
    comm = channel.communicator
    peers = [peer for peer in range(channel.size) if peer != channel.rank]
    nothing = torch.empty(0, device=_CPU)
    try:
        sends = [comm.send(nothing, peer, _MONITOR_TAG, async_op=True) for peer in peers]
        receives = [comm.recv(nothing, peer, _MONITOR_TAG, async_op=True) for peer in peers]
        transfers = list(zip(peers, sends, receives, strict=True))

        def missing() -> list[int]:
            return [peer for peer, *works in transfers if not all(w and w.done() for w in works)]

        poll(lambda: not missing(), timeout)
        late = missing()
    except Error as error:
        raise translated(error) from None
    if late:
        raise BackendError(
            Status.TIMEOUT,
            f"[Rank {channel.rank}]: Rank{'s' * (len(late) > 1)} {', '.join(map(str, late))} "
            f"failed to pass monitoredBarrier in {timeout / timedelta(milliseconds=1):.0f} ms",
        )
