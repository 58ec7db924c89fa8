"""The command line of run.py."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from measure.cases import COLLECTIVES, WIDTHS, Case, parse_size
from measure.one_host import NCCL_LIBRARY

GPU_SUITES = (
    "costs",
    "collectives",
    "shareable",
    "late",
    "polled",
    "gradients",
    "no-mps",
    "drop-in",
)
HOSTS_SUITES = ("hosts", "hosts-pytorch", "hosts-gpu")
SUITES = (*GPU_SUITES, "host", "pytorch", "pytorch-host", "crowded", "training", *HOSTS_SUITES)
MODELS = ("resnet", "gpt")

T = TypeVar("T")


@dataclass
class Options:
    """A list that is empty leaves the choice to each suite."""

    suite: list[str]
    collective: list[str]
    ranks: list[int]
    sizes: list[int]
    model: list[str]
    dtype: str
    offset: int
    repetitions: int | None
    dfccl_only: bool
    skip: list[str]
    tiny: bool
    nccl: Path | None
    mpi: list[Path]
    timeout: int
    build_dir: Path
    build_only: bool
    json: Path | None
    plots: Path | None
    load: Path | None

    def cases(
        self,
        suite: str,
        ranks: int,
        sizes: Sequence[int],
        *,
        collectives: Sequence[str] = ("all_reduce",),
        mode: str = "back_to_back",
        repetitions: int = 7,
        calls: int = 0,
    ) -> list[Case]:
        """Return a suite's cases. The user's sizes and repetitions override the suite's."""
        repetitions = self.repetitions or repetitions
        return [
            Case(suite, ranks, mode, collective, self.dtype, size, self.offset, repetitions, calls)
            for collective in collectives
            for size in self.sizes or sizes
        ]

    def admit(self, contenders: Sequence[str]) -> list[str]:
        return [
            contender
            for contender in contenders
            if (contender.startswith("dfccl") or not self.dfccl_only)
            and not any(word in contender for word in self.skip)
        ]


def list_of(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    def parse_list(text: str) -> list[T]:
        try:
            return list(dict.fromkeys(map(parse, text.split(","))))
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from error

    return parse_list


def one_of(names: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for name in names:
            if name.replace("-", "_") == text.strip().lower().replace("-", "_"):
                return name
        message = f"{text!r} is not one of {', '.join(names)}"
        raise argparse.ArgumentTypeError(message)

    return parse


def between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) <= most:
            message = f"{text!r} is not a number from {least} to {most}"
            raise argparse.ArgumentTypeError(message)
        return int(text)

    return parse


def holding(*files: str) -> Callable[[str], Path]:
    def parse(text: str) -> Path:
        for file in files:
            if not Path(text, file).is_file():
                message = f"{text} has no {file}"
                raise argparse.ArgumentTypeError(message)
        return Path(text).resolve()

    return parse


def parse_options(description: str | None, arguments: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(description=description)

    def add_list(flag: str, parse: Callable[[str], object], text: str) -> None:
        add(flag, type=list_of(parse), action="extend", default=[], metavar="LIST", help=text)

    add = parser.add_argument_group("what to measure (lists take commas)").add_argument
    suites = f"{', '.join(SUITES)}, or gpu for the first {len(GPU_SUITES)}"
    add_list("--suite", one_of([*SUITES, "gpu"]), f"{suites} (default: all that can run here)")
    add_list("--collective", one_of(COLLECTIVES), ", ".join(COLLECTIVES))
    add_list("--ranks", between(2, 64), "default: 2,4,8 for most suites")
    add_list("--sizes", parse_size, "of a rank's larger buffer, such as 1K,1000004,16MiB")
    add_list("--model", one_of(MODELS), f"to train: {', '.join(MODELS)}")
    add("--dtype", choices=WIDTHS, default="float32")
    add("--offset", type=between(0, 1 << 20), default=0, metavar="N", help="misalign by N elements")
    add("--repetitions", type=between(1, 1000), metavar="N", help="timed turns (usually 7)")
    add("--dfccl-only", action="store_true", help="leave the peers out")
    add_list("--skip", str, "leave out contenders with these in their names, such as :registered")
    add("--tiny", action="store_true", help="try training out: tiny models on the CPU, beside gloo")

    add = parser.add_argument_group("peers and programs").add_argument
    add("--nccl", type=holding(NCCL_LIBRARY), metavar="DIR", help=f"holds {NCCL_LIBRARY}")
    add_list("--mpi", holding("bin/mpiexec", "include/mpi.h"), "prefixes of MPI installations")
    timeout = "for one turn; start-up and PyTorch get several times as long (default: 10)"
    add("--timeout", type=between(1, 86400), default=10, metavar="SECONDS", help=timeout)
    programs = Path(__file__).resolve().parents[2] / "build" / "benchmarks"
    prebuilt = "keeps the programs, which may have been built elsewhere (default: build/benchmarks)"
    add("--build-dir", type=Path, default=programs, metavar="DIR", help=prebuilt)
    add("--build-only", action="store_true", help="build the suites' programs; needs no GPU")

    add = parser.add_argument_group("results").add_argument
    add("--json", type=Path, metavar="FILE", help="write every sample")
    add("--plots", type=Path, metavar="DIR", help="draw plots, with matplotlib")
    add("--load", type=Path, metavar="FILE", help="show what --json wrote, and measure nothing")

    options = Options(**vars(parser.parse_args(arguments)))
    if "gpu" in options.suite:
        options.suite = [name for name in SUITES if name in GPU_SUITES or name in options.suite]
    options.ranks.sort()
    options.sizes.sort()
    options.build_dir = options.build_dir.resolve()
    return options
