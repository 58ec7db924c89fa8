"""Cases, the jobs that run them, and sizes as people write them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
COLLECTIVES = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "all_to_all",
    "send_recv",
)
WIDTHS = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2, "int32": 4}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:([kmg])i?)?b?\s*", text.lower())
    if not match:
        message = f"{text!r} is not a size such as 1000, 4K or 16MiB"
        raise ValueError(message)
    return int(match[1]) * {None: 1, "k": KIB, "m": MIB, "g": GIB}[match[2]]


def format_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


@dataclass(frozen=True)
class Case:
    suite: str
    ranks: int
    mode: str = "back_to_back"
    collective: str = "all_reduce"
    dtype: str = "float32"
    size: int = 0  # Bytes in a rank's larger buffer, as in nccl-tests.
    offset: int = 0  # Of the buffers from a page boundary, in elements.
    repetitions: int = 7
    calls: int = 0  # In each turn, or 0 for as many as take a few milliseconds.

    @property
    def table(self) -> str:
        """The title that the case shares with those of other sizes."""
        what = self.collective if self.size else self.mode
        return f"{self.suite}: {what} on {self.ranks} ranks"

    def __str__(self) -> str:
        return f"{self.table}, {format_size(self.size)}" if self.size else self.table

    def line(self, contenders: Sequence[str]) -> str:
        """Return the line of a plan that native/case.cc and `read_line` read."""
        fields = [self.mode, self.collective, self.dtype, self.size, self.offset]
        return " ".join(map(str, [*fields, self.repetitions, self.calls, *contenders])) + "\n"


def read_line(line: str, ranks: int) -> tuple[Case, list[str]]:
    mode, collective, dtype, *words = line.split()
    return Case("", ranks, mode, collective, dtype, *map(int, words[:4])), words[4:]


# The contenders of each case, in the order to run them.
Plan = dict[Case, list[str]]


class Sharing(Enum):
    NONE = "on separate GPUs"
    MPS = "under MPS"
    TIME_SLICES = "without MPS"


@dataclass(frozen=True)
class Job:
    name: str
    ranks: int
    plan: Plan
    # It is given the job's directory, the number of ranks and, unless it starts them all, a rank.
    command: Sequence[str]
    starts_all_ranks: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    sharing: Sharing = Sharing.NONE
    patience: float = 1  # Times the timeout.
    two_hosts: bool = False  # The ranks are told that their halves are on different hosts.
    optional: bool = False  # It is no failure if it cannot start.
