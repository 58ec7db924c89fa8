"""Runs one test function on several ranks, each a process, on each backend.

    @ranks(2, 3)
    def test_barrier(rank):
        rank.comm.barrier()

The backends are `host` (NumPy), `emulated` (device memory through tests/emulator) and `gpu`.

    pytest -m "host or emulated"
    pytest -m gpu          # ranks take turns on the GPU
    pytest -m gpu --mps    # ranks run side by side
    pytest --hosts abab    # ranks count as being on two hosts

A test's other arguments are pickled. Its communicators, streams and memory end with it, and its
processes serve the next test. `torch_ranks` does the same for torch.distributed.
"""

from dataclasses import dataclass, field

import pytest

BACKENDS = ("host", "emulated", "gpu")
DEVICES = ("emulated", "gpu")


@dataclass(frozen=True)
class Job:
    """How a test's ranks are run."""

    sizes: tuple
    on: tuple = BACKENDS
    # Variables for the processes, or a function from a rank's number to them.
    env: object = field(default_factory=dict)
    # The command that each process runs under.
    prefix: tuple = ()
    # A letter for each rank's simulated host, repeated as needed. By default that of --hosts.
    hosts: str = ""
    # Keeps the processes apart from those of other tests.
    pool: str = ""
    # True or False if, on a GPU, the test runs only with or only without MPS.
    mps: bool | None = None
    # Seconds without progress that count as a hang, if more than the backend's.
    patience: float = 0
    # By rank: the exit status that its process must end with, and a pattern for its output.
    ends: dict = field(default_factory=dict)
    says: str = ""
    # The class of the test's `rank`, and further arguments for it.
    kind: str = "harness.rank:Rank"
    options: dict = field(default_factory=dict)
    # How many processes to start side by side, if they are slow to start and later tests need them.
    warm: int = 0


def ranks(*sizes, **how):
    """Mark a test to run on every rank, once for each size and backend. See `Job`."""
    return pytest.mark.ranks(Job(sizes, **how))


def torch_ranks(*sizes, init=True, on=("host", "gpu"), patience=20, **how):
    """Like `ranks`, with a `TorchRank`, and inside a default process group unless init is false."""
    kind, options = "harness.pytorch:TorchRank", {"init": init}
    warm = 0 if how.keys() & {"env", "pool", "prefix", "ends"} else 4
    return ranks(*sizes, on=on, patience=patience, kind=kind, options=options, warm=warm, **how)
